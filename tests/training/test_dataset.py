"""The dataset for people who write their own loop."""

import subprocess
import sys

import awkward as ak
import pytest
import torch
from support.files import sample, write_ttree
from support.models import make_model
from torch_geometric.loader import DataLoader

from tcvn_reco.errors import Error
from tcvn_reco.io import open_reader
from tcvn_reco.training import SliceDataset, dataset


def sums(items):
    return [float(item.slice_values.sum()) for item in items]


def test_the_model_scores_a_batch_as_it_scores_the_files_maps(files):
    model = make_model()
    (batch,) = DataLoader(SliceDataset(files.train, model.config), batch_size=96)
    chunk = open_reader(files.train).read()
    torch.testing.assert_close(model(batch).logits, model(chunk.select(model.config).batch).logits)
    assert batch.y.tolist() == sample(0, 96).event_classes.tolist()
    assert (
        batch.prong_y.tolist()
        == sample(0, 96).prong_classes[chunk.select(model.config).prongs].tolist()
    )


@pytest.mark.parametrize("workers", [0, 2])
def test_shuffling_follows_the_seed_and_yields_each_slice_once(files, monkeypatch, workers):
    monkeypatch.setattr(dataset, "_CHUNK_SLICES", 30)

    def order(seed):
        torch.manual_seed(seed)
        slices = SliceDataset([files.train, files.validation], shuffle=60)
        return sums(DataLoader(slices, batch_size=4, num_workers=workers))

    first = order(0)
    assert first == order(0) != order(1)
    assert sum(first) == sample(0, 144).slice_maps.sum()


def test_columns_and_keys_follow_the_cut_and_the_choice_of_prongs(tmp_path):
    slices = sample(0, 48)
    path = write_ttree(tmp_path / "a.root", slices, batch_index=slices["event"])
    columns = ["prong_energy", "true_energy * 2", "batch_index"]
    chosen = SliceDataset(path, max_prongs=1, columns=columns, cut="true_pdg != 0")
    (batch,) = DataLoader(chosen, batch_size=48)
    beam = slices["true_pdg"] != 0
    assert len(chosen) == beam.sum()
    leading = ak.drop_none(ak.max(slices.arrays["prong_energy"][beam], 1))
    assert batch.prong_energy.tolist() == leading.tolist()
    assert batch["true_energy * 2"].tolist() == (2 * slices["true_energy"][beam]).tolist()
    assert batch.event.tolist() == batch.batch_index.tolist() == slices["event"][beam].tolist()


def test_augmentation_follows_the_seed_and_keeps_the_labels(files):
    def drawn(seed, augment=True):
        torch.manual_seed(seed)
        return next(iter(DataLoader(SliceDataset(files.train, augment=augment), batch_size=96)))

    first, plain = drawn(0), drawn(0, False)
    assert sums([first]) == sums([drawn(0)]) != sums([drawn(1)])
    assert sums([first]) == pytest.approx(sums([plain]), rel=0.05)
    assert torch.equal(first.y, plain.y)


@pytest.mark.parametrize("workers", [0, 2])
def test_ranks_read_equal_parts_that_do_not_overlap(files, monkeypatch, workers):
    monkeypatch.setattr(dataset, "_CHUNK_SLICES", 25)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 5)
    seen = []
    for rank in range(5):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        slices = SliceDataset(files.train, shuffle=50)
        batches = list(DataLoader(slices, batch_size=4, num_workers=workers))
        keys = [
            key for it in batches for key in zip(it.event.tolist(), it.slice.tolist(), strict=True)
        ]
        assert len(keys) == len(slices) == 96 // 5
        seen += keys
    assert len(set(seen)) == 95


def test_it_needs_no_extra():
    extras = '{"lightning", "matplotlib", "optuna"}'
    check = "import sys; from tcvn_reco.training import SliceDataset\n"
    check += f"assert not {extras} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("name", ["y_coarse", "prong_y_coarse", "ptr"])
def test_a_column_cannot_replace_a_label_or_be_replaced(files, name):
    with pytest.raises(Error, match=f"the name {name} is taken"):
        SliceDataset(files.train, columns={name: "nhit"})
