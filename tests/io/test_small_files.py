"""The short cuts that make many small files quick give what uproot gives."""

import os
import pickle

import awkward as ak
import pytest
import uproot
from numpy.testing import assert_array_equal
from support import files

from tcvn_reco.io import ReadError, kept_open, open_reader
from tcvn_reco.io.root.baskets import read_plain


def assert_read_as_by_uproot(path):
    """Return how many branches took the short cut."""
    taken = 0
    with uproot.open(path) as file:
        for tree in file.values(filter_classname="TTree"):
            for branch in tree.values():
                if tree.num_entries and (values := read_plain(branch, 0, branch.num_entries)):
                    found, expected = ak.Array(values.to_array()), branch.array()
                    assert found.type == expected.type
                    assert ak.array_equal(found, expected, equal_nan=True)
                    taken += 1
    return taken


def test_baskets_are_read_as_uproot_reads_them(tmp_path):
    grid = ak.to_regular(ak.Array([[[1, 2]] * (n % 3) for n in range(24)]), axis=2)
    path = files.write_ttree(tmp_path / "a.root", files.sample(), step=5, grid=grid)
    assert assert_read_as_by_uproot(path) > 30
    assert assert_read_as_by_uproot(files.DATA / "vectors.root") > 5


@pytest.mark.parametrize("name", ["ttree.root", "rntuple.root", "prod5.h5"])
@pytest.mark.parametrize("room", [0, 1 << 30])
def test_a_closed_reader_holds_no_descriptor_and_reads_on(tmp_path, monkeypatch, name, room):
    monkeypatch.setattr(kept_open, "_MOST_BYTES", room)
    path, maps = files.write(tmp_path, name), files.sample().prong_maps
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with open_reader(path) as reader:
        reader.read(0, 2).maps()
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208
    for each in (reader, pickle.loads(pickle.dumps(reader))):
        with each:
            assert_array_equal(each.read().maps().prongs.to_dense(), maps)
    files.write(tmp_path, name, 24, 48).replace(path)
    with pytest.raises(ReadError, match="replaced"):
        reader.read().maps()
