"""Every fault is reported with the file's name and its cause."""

import fcntl
import json
import re

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st
from support import files

from tcvn_reco.io import ReadError, open_reader, read_provenance
from tcvn_reco.io.slice_range import MAX_PRONGS
from tcvn_reco.scoring.inputs import MAX_HITS


def read_all(path):
    with open_reader(path) as reader:
        reader.require_maps((2, 100, 80))
        return [(chunk.select(), chunk.truth, chunk.keys) for chunk in reader.chunks(10)]


def assert_refused(path, cause):
    with pytest.raises(ReadError, match=f"^{re.escape(str(path))}: .*{cause}"):
        read_all(path)


def with_entry_13(name, values):
    lists = files.sample().arrays[name].tolist()
    lists[13] = values(lists[13])
    return {name: lists}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"run,event\n" * 999, "neither a ROOT nor"),
        (b"root\0", "truncated|damaged"),
    ],
    ids=["empty", "foreign", "signature"],
)
def test_files_that_hold_no_events(tmp_path, content, cause):
    (tmp_path / "a.root").write_bytes(content)
    assert_refused(tmp_path / "a.root", cause)


def test_names_that_are_no_files(tmp_path):
    assert_refused(tmp_path / "missing.root", "No such file")
    assert_refused(tmp_path, "not a regular file")


@pytest.mark.parametrize("name", ["ttree.root", "rntuple.root", "prod5.h5", "sparse.h5"])
def test_truncated_files(tmp_path, name):
    path = files.write(tmp_path, name)
    path.write_bytes(path.read_bytes()[:-1000])
    assert_refused(path, "truncated")
    with pytest.raises(ReadError, match="truncated"):
        read_provenance(path)


@pytest.fixture(scope="module", params=["ttree.root", "prod5.h5"])
def intact(request, tmp_path_factory):
    return files.write(tmp_path_factory.mktemp("intact"), request.param)


@given(st.floats(0, 1))
def test_damage_anywhere_raises_nothing_but_a_read_error(intact, where):
    content = bytearray(intact.read_bytes())
    at = int(where * (len(content) - 64))
    content[at : at + 64] = bytes(64)
    damaged = intact.with_stem(f"damaged{at}")
    damaged.write_bytes(content)
    try:
        read_all(damaged)
    except ReadError as error:
        assert str(error).startswith(f"{damaged}: ")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (lambda: {"hit_view": None}, r'has no branch hit_view[\s\S]*hit_view: "1 - hit_plane % 2"'),
        (lambda: {"assn_hit": None}, "has no branch assn_hit"),
        (lambda: {"assn_hit": None, "assn_prong": None}, "has no branch assn_prong, assn_hit"),
        (lambda: {"hit_cell": np.zeros(24)}, "hit_cell must hold a list of numbers"),
        (lambda: with_entry_13("hit_energy", lambda e: [np.nan, *e[1:]]), "entry 13: .*(?i:nan)"),
        (lambda: with_entry_13("prong_energy", lambda e: [np.nan, *e[1:]]), "entry 13: .*nan"),
        (lambda: with_entry_13("assn_hit", lambda hits: [9999, *hits[1:]]), "entry 13: .*9999"),
        (lambda: with_entry_13("assn_prong", lambda prongs: [-1, *prongs[1:]]), "entry 13: .*-1"),
        (lambda: with_entry_13("hit_view", lambda views: [2, *views[1:]]), "entry 13: .*view"),
        (lambda: with_entry_13("hit_cell", lambda cells: cells[1:]), "entry 13: hit_cell has"),
        (
            lambda: with_entry_13("prong_energy", lambda _: [1.0] * (MAX_PRONGS + 1)),
            "entry 13: 1001 prongs; the limit is 1,000",
        ),
        (
            lambda: {
                "hit_plane": ak.unflatten(np.zeros(MAX_HITS + 1, "u1"), [MAX_HITS + 1] + [0] * 23)
            },
            "entry 0: 1000001 hits; the limit",
        ),
    ],
)
def test_faults_in_a_tree(tmp_path, changes, cause):
    assert_refused(files.write_ttree(tmp_path / "a.root", files.sample(), **changes()), cause)


def test_root_files_without_hits_or_maps(tmp_path):
    caf = files.write_flat_caf(tmp_path / "caf.root", files.sample(), with_maps=False)
    assert_refused(caf, "CAF without hits or pixel maps; scoring needs")
    with uproot.recreate(tmp_path / "art.root") as file:
        for name in ("Events", "MetaData", "Runs"):
            file.mktree(name, {"x": "int32"})
    assert_refused(tmp_path / "art.root", "an art file.*scoring needs")
    with uproot.recreate(tmp_path / "histograms.root") as file:
        file["energy"] = np.histogram([1.0])
    assert_refused(tmp_path / "histograms.root", "no TTree or RNTuple")


@pytest.mark.parametrize(
    ("maps", "cause"),
    [
        (None, "no known layout"),
        (np.ones((24, 16), "u1"), r"\(24, 16\).*public ph5concat sample"),
        (np.ones((24, 800), "u1"), r"\(24, 800\), but NOvA's maps are \(N, 16000\)"),
        (np.ones((24, 3, 4, 5), "u1"), r"shape \(3, 4, 5\), but \(2, 100, 80\) is needed"),
        (np.full((24, 16000), np.nan, "f2"), "pixel value nan"),
        (np.ones((5, 16000), "u1"), r"interaction has shape \(24, 1\), but there are 5 slices"),
    ],
)
def test_faults_in_stored_maps(tmp_path, maps, cause):
    assert_refused(files.write_trimmed(tmp_path / "a.h5", files.sample(), cvnmap=maps), cause)


@pytest.mark.parametrize(
    ("dataset", "where", "value", "cause"),
    [
        ("event_compressed_index", (13, 1), 10**9, "entry 13: event_compressed_index gives rows"),
        ("prong_pixels_coordinates", (0, 2), 80, r"entry 0: .* outside \(20, 100, 80\)"),
        ("event_pixels_values", (0, 0), np.inf, "pixel value inf"),
        ("full_pixels_shape", 0, 3, r"event_pixels_values has shape \(\d+, 2\), expected"),
    ],
)
def test_faults_in_the_sparse_layout(tmp_path, dataset, where, value, cause):
    path = files.write(tmp_path, "sparse.h5")
    with h5py.File(path, "r+") as file:
        file[dataset][where] = value
    assert_refused(path, cause)


def test_faults_in_an_h5caf(tmp_path):
    tables = files.h5caf_tables(files.sample())
    tables["rec.training.cvnmaps"]["cvnmap"] = files.sample().slice_maps.reshape(-1, 16000)[1:]
    assert_refused(files.write_tables(tmp_path / "a.h5", tables), "its table has 24 rows")
    del tables["rec.training.cvnmaps"]
    assert_refused(files.write_tables(tmp_path / "b.h5", tables), "h5caf without pixel maps")


def test_the_public_nova_sample(test_data):
    assert_refused(test_data / "formats/real/nova/sample_r11981_s06.h5", "public ph5concat sample")


def test_outputs_of_a_newer_version(tmp_path):
    record = {"tcvn_provenance": json.dumps({"format_version": 99})}
    root = files.write_ttree(tmp_path / "a.root", files.sample(), objects=record)
    with h5py.File(hdf5 := files.write(tmp_path, "sparse.h5"), "r+") as file:
        file.attrs.update(record)
    for path in (root, hdf5):
        assert_refused(path, "version 99.*upgrade")


def test_a_file_that_is_being_written_is_not_called_corrupt(tmp_path):
    path = files.write(tmp_path, "trimmed.h5")
    with path.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # as HDF5 does for a writer
        assert_refused(path, "cannot read: .*unable to lock")
