"""From files to batches: labels, splits, the cache and the shuffle."""

import tracemalloc
from collections import Counter

import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import files as formats
from support.files import sample, write_ttree
from support.training import make_job

from tcvn_reco.errors import Error
from tcvn_reco.io import Keys, open_reader
from tcvn_reco.scoring.declaration import Declaration, ProngChoice
from tcvn_reco.training import store as storage
from tcvn_reco.training.batches import PlainBatches, Rank, TrainingBatches
from tcvn_reco.training.config import Schedule
from tcvn_reco.training.examples import Examples, Labelling
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.store import Block, Store, event_draws, prepare
from tcvn_reco.training.stream import Shuffle

NOVA = Labelling(Declaration())
COSMIC = 9


def stores_of(path, labelling=NOVA, held=0):
    return prepare([open_reader(path)], labelling, path.parent / "cache", held)


def everything(store):
    return Examples.concatenate([store.load(block) for block in store.blocks])


def identities(examples):
    return [image.tobytes() for image in examples.maps.slices.to_dense()]


@pytest.fixture(scope="module")
def small_blocks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage, "BLOCK_SLICES", 7)
        return stores_of(write_ttree(tmp_path_factory.mktemp("blocks") / "a.root", sample(0, 96)))[
            0
        ]


@pytest.mark.parametrize("name", formats.FORMATS)
def test_every_format_gives_the_same_examples(tmp_path, name):
    slices, examples = sample(), everything(stores_of(formats.write(tmp_path, name))[0])
    assert (examples.maps.slices.to_dense() == slices.slice_maps).all()
    assert examples.slices["event"][:, 0].tolist() == slices.event_classes.tolist()
    if name not in formats.WITHOUT_PRONGS:
        filled = slices.prong_maps.any(axis=(1, 2, 3))
        assert (examples.maps.prongs.to_dense() == slices.prong_maps[filled]).all()
        assert examples.prongs["prong"][:, 0].tolist() == slices.prong_classes[filled].tolist()


def test_antineutrinos_keep_their_class_and_taus_are_left_out_and_counted(tmp_path):
    slices = sample()
    pdg, taus = -slices["true_pdg"], np.flatnonzero(slices.event_classes < 8)[:3]
    pdg[taus] = 16
    particles = -slices.arrays["prong_true_pdg"]
    store, _ = stores_of(
        write_ttree(tmp_path / "a.root", slices, true_pdg=pdg, prong_true_pdg=particles)
    )
    examples = everything(store)
    assert examples.slices["event"][:, 0].tolist() == np.delete(slices.event_classes, taus).tolist()
    kept = ~np.isin(slices.prong_owners, taus) & slices.prong_maps.any(axis=(1, 2, 3))
    assert examples.prongs["prong"][:, 0].tolist() == slices.prong_classes[kept].tolist()
    assert store.left_out()["slices without a class"] == 3


def test_the_most_energetic_prongs_are_kept(tmp_path):
    slices = sample()
    store, _ = stores_of(
        write_ttree(tmp_path / "a.root", slices),
        Labelling(Declaration(prong_choice=ProngChoice(1))),
    )
    starts = np.cumsum(slices.prong_counts) - slices.prong_counts
    leading = ak.to_numpy(ak.drop_none(starts + ak.argmax(slices.arrays["prong_energy"], 1)))
    assert (everything(store).maps.prongs.to_dense() == slices.prong_maps[leading]).all()


def test_a_split_never_divides_an_event(tmp_path):
    slices = sample(0, 96)
    event_of = dict(
        zip(map(np.ndarray.tobytes, slices.slice_maps.astype("f")), slices["event"], strict=True)
    )
    splits = stores_of(write_ttree(tmp_path / "a.root", slices), held=0.3)
    kept, held = ({event_of[each] for each in identities(everything(it))} for it in splits)
    assert kept and held and not kept & held
    assert sum(map(len, splits)) == 96 > len(kept | held)


def test_the_held_share_is_as_asked_for_consecutive_events():
    zeros, events = np.zeros(50_000, np.int64), np.arange(50_000)
    draws = event_draws(Keys(zeros, zeros, events, zeros))
    assert (draws < 0.05).mean() == pytest.approx(0.05, abs=0.004)
    assert abs(np.corrcoef(draws, event_draws(Keys(zeros + 1, zeros, events, zeros)))[0, 1]) < 0.02


def test_a_changed_file_is_prepared_again_and_a_damaged_block_is_noticed(tmp_path):
    assert len(stores_of(write_ttree(tmp_path / "a.root", sample(0, 10)))[0]) == 10
    store, _ = stores_of(write_ttree(tmp_path / "a.root", sample(0, 20)))
    assert len(store) == 20
    path = store.blocks[0].path
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    with pytest.raises(Error, match="is damaged"):
        everything(store)


@given(st.integers(0, 9), st.integers(1, 120), st.sampled_from([0, 0.05, 0.1, 1]))
def test_a_pass_holds_every_beam_slice_once_and_few_cosmics(small_blocks, seed, buffer, fraction):
    source = everything(small_blocks)
    shuffle = Shuffle(small_blocks, seed, buffer, fraction, Schedule())
    drawn = shuffle.take(0, np.arange(len(shuffle)))
    seen, beam = (
        Counter(identities(drawn)),
        source.take(np.flatnonzero(source.slices["event"][:, 0] != COSMIC)),
    )
    assert set(seen.values()) == {1} and seen.keys() >= set(identities(beam))
    cosmics = len(drawn) - len(beam)
    assert cosmics / len(drawn) <= fraction
    assert len(drawn) == len(source) or (cosmics + 1) / (len(drawn) + 1) > fraction


def test_passes_differ_and_a_place_does_not_depend_on_what_was_read_before(small_blocks):
    shuffle, places = Shuffle(small_blocks, 0, 30, 0.05, Schedule()), np.arange(80)
    first, second = (identities(shuffle.take(pass_, places)) for pass_ in (0, 1))
    assert np.mean([a == b for a, b in zip(first, second, strict=True)]) < 0.2
    assert (
        identities(Shuffle(small_blocks, 0, 30, 0.05, Schedule()).take(1, places[50:]))
        == second[50:]
    )


def test_sorted_data_is_mixed_with_one_buffer_in_memory():
    template = NOVA.read(open_reader(formats.EXAMPLE_FILE).read(0, 50)).examples()

    class Generated(Store):
        def load(self, block):
            labels = np.full((50, 2), block.path * 8 // len(self.blocks))
            return Examples(template.maps, {"event": labels}, template.prongs)

    def peak_and_classes(blocks):
        store = Generated(NOVA, [Block(index, "", 50, 0, {}, "") for index in range(blocks)])
        shuffle = Shuffle(store, 0, 2000, 1, Schedule())
        tracemalloc.start()
        batches = np.arange(len(shuffle)).reshape(-1, 500)
        fewest = min(len(set(shuffle.take(0, batch).slices["event"][:, 0])) for batch in batches)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, fewest

    (small, _), (large, fewest) = peak_and_classes(80), peak_and_classes(640)
    assert large < 1.2 * small
    assert fewest >= 7


def test_processes_share_each_batch_without_overlap(small_blocks, files, tmp_path):
    def sums(batch):
        return [
            float(part.sum())
            for part in batch.maps.slice_values.split(batch.maps.slice_sizes.tolist())
        ]

    job = make_job(files, {"augment": {}})
    inputs = Inputs.of(job, tmp_path)

    def batches(share):
        training = TrainingBatches(job, inputs, share)
        plain = PlainBatches(small_blocks, share, 5)
        return [sums(training[3]), *(sums(plain[index]) for index in range(len(plain)))]

    shares = [batches(Rank(rank, 3)) for rank in range(3)]
    for whole, *parts in zip(batches(Rank()), *shares, strict=True):
        assert sorted(value for part in parts for value in part) == sorted(whole)
        assert np.ptp([*map(len, parts)]) <= 1


def test_a_cache_with_a_cut_off_index_is_named(files, tmp_path):
    job = make_job(files, {"data.cache": tmp_path, "data.train": [files.train]})
    assert (job.data.cache, job.data.train) == (str(tmp_path), (str(files.train),))
    Inputs.of(job, tmp_path)
    next(tmp_path.glob("*/index.json")).write_text('[{"spl')
    with pytest.raises(Error, match=r"index\.json is damaged"):
        Inputs.of(job, tmp_path)
