"""The intermediate HDF5 file of DUNE's n-nbar analysis, against dense maps made with numpy."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import files

from tcvn_reco.io import ReadError, open_reader

SHAPE, SLOTS = (3, 35, 30), 20


def made(seed=0, events=4):
    """The datasets, with each event's dense map and each prong's. The first has no prong."""
    rng = np.random.default_rng(seed)
    mask = rng.random((events, SLOTS)) < 0.2
    mask[0] = False
    dense = rng.random((events, 1 + SLOTS, *SHAPE), np.float32) * 500
    dense[dense < 490] = 0
    slices, prongs = dense[:, 0], dense[:, 1:] * mask[..., None, None, None]
    datasets = {
        "input_png3d_pad_mask": mask.astype(np.int8),
        "input_png3d": rng.random((events, 8, SLOTS), np.float32),
        "mc.png_label_split_photons": np.where(mask, rng.integers(0, 8, mask.shape), -1),
        "mc.inter": np.resize([0, 5, 13, 1], events),
        "event_id": np.c_[np.full(events, 7), np.full(events, seed), np.arange(events)],
    }
    for stem, maps in (("cvnmap", slices), ("png_cvnmap", prongs)):
        index = rng.permutation(np.argwhere(maps))
        index = index[np.argsort(index[:, 0], kind="stable")]
        datasets |= {f"{stem}_index": index, f"{stem}_value": maps[tuple(index.T)]}
        datasets[f"{stem}_shape"] = maps.shape
    return datasets, slices, prongs[mask]


def cut_from_a_longer_file(datasets):
    for stem in ("cvnmap", "png_cvnmap"):
        datasets[f"{stem}_index"][:, 0] += 1000


def without_a_mask(datasets):
    datasets["input_png3d_pad_mask"] = 0 * datasets["input_png3d_pad_mask"]


@pytest.mark.parametrize("change", [dict, cut_from_a_longer_file, without_a_mask])
def test_maps_keys_and_truth_are_read(tmp_path, change):
    datasets, slices, prongs = made()
    mask = datasets["input_png3d_pad_mask"] == 1
    change(datasets)
    with open_reader(files.write_datasets(tmp_path / "a.h5", datasets)) as reader:
        chunk = reader.read()
        assert_array_equal(chunk.maps().slices.to_dense(), slices)
        assert_array_equal(chunk.maps().prongs.to_dense(), prongs)
        assert_array_equal(reader.read(2, 3).maps().slices.to_dense(), slices[2:3])
        assert_array_equal(chunk.prong_counts, mask.sum(axis=1))
        assert_array_equal(chunk.flat("prong_length"), datasets["input_png3d"][:, 1][mask])
        assert_array_equal(chunk.truth.prongs.fine, datasets["mc.png_label_split_photons"][mask])
        assert chunk.truth.event.coarse.tolist() == [0, 1, 2, 0]
        assert (chunk.keys.run.tolist(), chunk.keys.event.tolist()) == ([7] * 4, [0, 1, 2, 3])


def test_a_filtered_merge_is_a_file_of_the_same_layout(tmp_path):
    parts = [made(seed, events) for seed, events in ((0, 4), (1, 5))]
    cut_from_a_longer_file(parts[1][0])
    inputs = [files.write_datasets(tmp_path / f"{n}.h5", p[0]) for n, p in enumerate(parts)]
    files.copy(tmp_path / "out.h5", inputs, keep=lambda entries: entries != 1)
    with open_reader(tmp_path / "out.h5") as reader:
        chunk = reader.read()
        kept = np.concatenate([np.delete(slices, 1, axis=0) for _, slices, _ in parts])
        assert_array_equal(chunk.maps().slices.to_dense(), kept)
        assert_array_equal(chunk.flat("tcvn_prong_muonid"), files.map_sums(chunk.maps().prongs))
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["png_cvnmap_shape"][:].tolist() == [7, SLOTS, *SHAPE]
        assert file["tcvn/prong_muonid"].shape == (7, SLOTS)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("cvnmap_index", lambda index: index + np.array([0, 0, 35, 0]), r"entry 0: .* outside"),
        ("cvnmap_index", lambda index: index[::-1], "must be sorted by slice"),
        ("png_cvnmap_index", lambda index: index + 1, "names slice 4"),
        ("png_cvnmap_value", lambda values: values[1:], "differ in length"),
        ("png_cvnmap_shape", lambda shape: (4, 20, 3, 9, 9), "the other datasets give"),
        ("cvnmap_shape", lambda shape: (10**12, *SHAPE), "too few pixels"),
        ("input_png3d_pad_mask", lambda mask: None, "input_png3d_pad_mask is missing"),
    ],
)
def test_faults_are_named(tmp_path, name, change, cause):
    datasets = made()[0]
    path = files.write_datasets(tmp_path / "a.h5", datasets | {name: change(datasets[name])})
    with pytest.raises(ReadError, match=cause), open_reader(path) as reader:
        reader.read().maps()
