"""A training file written from arrays gives back what it was given."""

import awkward as ak
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import files

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.maps import SliceBatch, SparseMaps

SAMPLE = files.sample()
HITS = {name: array for name, array in SAMPLE.arrays.items() if "true" not in name}
BATCH = SliceBatch(
    *map(SparseMaps.from_dense, (SAMPLE.slice_maps, SAMPLE.prong_maps)), SAMPLE.prong_counts
)


def with_lists_of_hits(hits):
    lists = [
        [[h for p, h in zip(owners, own, strict=True) if p == prong] for prong in range(count)]
        for owners, own, count in zip(
            hits["assn_prong"].tolist(), hits["assn_hit"].tolist(), SAMPLE.prong_counts, strict=True
        )
    ]
    return {k: v for k, v in hits.items() if "assn" not in k} | {"prong_hits": lists}


@pytest.mark.parametrize(
    ("name", "slices"),
    [("a.h5", BATCH), ("a.root", HITS), ("a.root", ak.Array(with_lists_of_hits(HITS)))],
    ids=["maps", "hits", "records"],
)
def test_maps_and_labels_come_back(tmp_path, name, slices):
    labels = {
        **{name: SAMPLE[name] for name in ("true_pdg", "true_iscc", "true_mode", "prong_true_pdg")},
        "prong_true_mother_pdg": SAMPLE.arrays["prong_true_mother_pdg"],
        "is_first": ak.unflatten(SAMPLE.prong_positions == 0, SAMPLE.prong_counts).tolist(),
        "direction": np.arange(72.0).reshape(24, 3),
        "features": np.arange(48).reshape(24, 2),
    }
    io.write_training_file(tmp_path / name, slices)  # and ours may be replaced
    with io.open_reader(io.write_training_file(tmp_path / name, slices, labels)) as reader:
        chunk = reader.read()
        assert_array_equal(chunk.maps().slices.to_dense(), SAMPLE.slice_maps)
        assert_array_equal(chunk.maps().prongs.to_dense(), SAMPLE.prong_maps)
        assert_array_equal(chunk.truth.event.fine, SAMPLE.event_classes)
        assert_array_equal(chunk.truth.prongs.fine, SAMPLE.prong_classes)
        assert_array_equal(chunk.per_prong("is_first"), SAMPLE.prong_positions == 0)
        for name in ("direction", "features"):
            assert_array_equal(chunk[name], labels[name])


@settings(max_examples=15, deadline=None)
@given(st.lists(st.integers(0, 3), max_size=4), st.integers(0, 2**32))
def test_any_batch_comes_back(tmp_path_factory, counts, seed):
    rng = np.random.default_rng(seed)
    dense = [rng.choice([0, 0, 0, 2.5], (n, 3, 2, 1)) for n in (len(counts), sum(counts))]
    batch = SliceBatch(*map(SparseMaps.from_dense, dense), np.array(counts, int))
    path = tmp_path_factory.mktemp("any") / "a.h5"
    io.write_training_file(path, batch, {"prong_x": np.arange(sum(counts))})
    with io.open_reader(path) as reader:
        chunk = reader.read()
        assert_array_equal(chunk.maps().slices.to_dense(), dense[0])
        assert_array_equal(chunk.maps().prongs.to_dense(), dense[1])
        assert (chunk.prong_counts.tolist(), chunk.flat("prong_x").tolist()) == (
            counts,
            list(range(sum(counts))),
        )


@pytest.mark.parametrize(
    ("name", "slices", "labels", "cause"),
    [
        ("a.root", BATCH, {}, "ends in .h5"),
        ("a.h5", HITS, {}, "ends in .root"),
        ("a.root", {"hit_plane": [[1]]}, {}, "no branch hit_cell"),
        ("a.root", HITS, {"run": SAMPLE["run"]}, "both a column"),
        ("a.h5", BATCH, {"pid": SAMPLE.prong_classes}, "starts with prong_"),
        ("a.h5", BATCH, {"pid": [[1]] * 24}, "a value for each prong"),
        ("a.h5", BATCH, {"kind": ["numu"] * 24}, "numbers"),
        ("a.h5", BATCH, {"kind": [None] + [1] * 23}, "numbers"),
        ("a.h5", BATCH, {"kind": 1}, "numbers"),
        ("a.h5", BATCH, {"a/b": np.arange(24)}, "letters, digits"),
        ("a.h5", BATCH, {"prong_mask": SAMPLE.prong_classes}, "the layout itself"),
    ],
)
def test_what_does_not_fit_is_refused_and_leaves_nothing(tmp_path, name, slices, labels, cause):
    with pytest.raises(InputError, match=cause):
        io.write_training_file(tmp_path / name, slices, labels)
    assert not list(tmp_path.iterdir())
