"""Byte copies and rewrites of ROOT files, read back with uproot."""

import awkward as ak
import numpy as np
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st
from support import files
from support.root import number, numbers, odd

from tcvn_reco.io import EXAMPLE_FILE, Column, ReadError, WriteError, open_reader, open_writer
from tcvn_reco.io.root.binary import output_file
from tcvn_reco.selection import Status

ODD_BRANCHES, ODD_HEADER = files.DATA / "odd_branches.root", files.DATA / "odd_header.root"
ODD_RNTUPLE = files.DATA / "odd_rntuple.root"
MERGE = files.DATA / "merge_a.root", files.DATA / "merge_b.root"


def read(path, name):
    with open_reader(path) as reader:
        return ak.to_list(reader.read()[name])


@pytest.mark.parametrize("source", [ODD_BRANCHES, ODD_HEADER, ODD_RNTUPLE, EXAMPLE_FILE])
def test_a_whole_copy_changes_only_the_headers_of_the_file_and_its_folders(source, tmp_path):
    written = number(tmp_path / "out.root", source, size=100)
    before = np.fromfile(source, np.uint8)
    after = np.fromfile(written.path, np.uint8, len(before))
    assert np.count_nonzero(before != after) < 60
    assert written.notes == []
    assert read(written.path, "tcvn_numuid")[:3] == [0.5, 1.5, 2.5]


def test_a_whole_copy_reads_no_branch_that_the_job_does_not(tmp_path, monkeypatch):
    read_from, basket = set(), uproot.models.TBasket.Model_TBasket.read_members

    def noting(self, *arguments):
        basket(self, *arguments)
        read_from.add(self.parent.name)

    monkeypatch.setattr(uproot.models.TBasket.Model_TBasket, "read_members", noting)
    number(tmp_path / "out.root", EXAMPLE_FILE, size=100)
    assert read_from == {"prong_energy", "nprong"}


@pytest.mark.parametrize("size", [1, 4, 6])
def test_scores_follow_the_clusters_of_an_rntuple_with_a_late_field(tmp_path, size):
    path = number(tmp_path / "out.root", ODD_RNTUPLE, size=size).path
    assert read(path, "tcvn_prong_muonid") == [[i + 0.25] * (i % 3) for i in range(6)]
    assert read(path, "tcvn_prong_embedding")[5] == [[5.25] * 3] * 2
    assert read(path, "late") == [[], [], [], [], [4], [4, 5]]


def test_a_second_scoring_shares_the_counter_and_may_replace_the_first(tmp_path):
    first = number(tmp_path / "first.root", ODD_HEADER).path
    with pytest.raises(WriteError, match="it already holds tcvn_numuid"):
        number(tmp_path / "second.root", first)
    number(tmp_path / "second.root", first, label="new", rules=["drop tcvn_*"])
    with uproot.open(first) as before, uproot.open(tmp_path / "second.root") as after:
        renamed = [name.replace("tcvn_", "new_") for name in before["slices"].keys()]  # noqa: SIM118
        assert sorted(after["slices"].keys()) == sorted(renamed)
        assert after["slices"].aliases == {"next": "event + 1", "last": "event - 1"}
        assert after.keys(filter_name="tcvn_provenance") == ["tcvn_provenance;1"]
    assert read(tmp_path / "second.root", "new_prong_muonid") == read(first, "tcvn_prong_muonid")


@given(st.lists(st.booleans(), min_size=6, max_size=6), st.integers(1, 6))
@settings(max_examples=6)
def test_an_unannounced_gap_turns_a_copy_into_a_rewrite(tmp_path_factory, keep, size):
    output, columns = tmp_path_factory.mktemp("gap") / "out.root", files.marker_columns()
    with open_reader(ODD_BRANCHES) as reader, open_writer(output, [reader], columns) as writer:
        for chunk in reader.chunks(size):
            writer.write(chunk, numbers(chunk, columns), keep[chunk.start : chunk.stop])
        writer.finish({})
    kept = np.flatnonzero(keep).tolist()
    assert read(output, "tcvn_numuid") == [i + 0.5 for i in kept]
    assert read(output, "weight;2") == [-i for i in kept]
    assert read(output, "process") == ["abcdef"[i] * (i % 3 * 150) for i in kept]
    with uproot.open(output) as file:
        assert file["ana/deep/truth/energy"].array().tolist() == [i + 0.5 for i in kept]
        assert file["ana/deep/detector"].num_entries == 4


def test_an_interrupted_copy_that_cannot_be_cut_short_keeps_its_scores(tmp_path):
    columns = files.marker_columns()
    with (
        open_reader(ODD_HEADER) as reader,
        open_writer(tmp_path / "out.root", [reader], columns) as writer,
    ):
        writer.write(reader.read(0, 2), numbers(reader.read(0, 2), columns))
        written = writer.finish({}, partial=True)
    assert read(written.path, "tcvn_numuid") == [0.5, 1.5, -5, -5, -5, -5]
    assert read(written.path, "tcvn_status")[2:] == [Status.NOT_READ] * 4
    assert "those from 2 on were not read" in written.notes[0]


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ({"pot": np.ones(24)}, "side: it has a row for each slice.* and exposure"),
        ({"x": np.ones(24)}, None),
    ],
)
def test_a_filter_is_refused_if_a_side_tree_must_both_follow_it_and_stay(tmp_path, side, message):
    source = files.write_ttree(tmp_path / "in.root", files.sample())
    with uproot.update(source) as file:
        file.mktree("side", side)
    if message:
        with pytest.raises(WriteError, match=message):
            number(tmp_path / "out.root", source, keep=odd, size=24)
    else:
        written = number(tmp_path / "out.root", source, keep=odd, size=24)
        assert written.notes == ["filtered like the slices: side"]


def test_a_side_tree_with_a_row_for_each_slice_follows_entries_of_several(tmp_path):
    numbers = ak.Array([[0, 1], [0], [0, 1, 2]])
    hits = {"hit_slice": numbers, "hit_plane": numbers * 0 + 1, "hit_view": numbers * 0}
    hits |= {"hit_cell": numbers, "hit_energy": numbers + 0.5}
    with uproot.recreate(tmp_path / "in.root") as file:
        file.mktree("slices", hits)
        file.mktree("truth", {"number": np.arange(6)})
    with (
        open_reader(tmp_path / "in.root") as reader,
        open_writer(tmp_path / "out.root", [reader]) as writer,
    ):
        writer.write(reader.read(), {}, np.arange(6) != 2)
        writer.finish({})
    with uproot.open(tmp_path / "out.root") as file:
        assert file["slices/hit_slice"].array().tolist() == [[0, 1], [0, 1, 2]]
        assert file["truth/number"].array().tolist() == [0, 1, 3, 4, 5]


def test_cycles_of_a_merge_survive_the_next_rewrite(tmp_path):
    merged = number(tmp_path / "merged.root", *MERGE)
    assert "kept as cycles, because the inputs' differ: mass_hypothesis" in merged.notes
    number(tmp_path / "skim.root", merged.path, label="again", keep=odd)
    with uproot.open(tmp_path / "skim.root") as file:
        assert [file[f"release;{cycle}"].member("fTitle") for cycle in (1, 2)] == ["R1", "R2"]
        assert file["plots/TotalPOT"].values().tolist() == [3e18]
        assert file["livetime"].member("fVal") == 7.5


def test_histograms_in_a_collection_are_never_taken_for_the_total(tmp_path):
    twin = tmp_path / "twin.root"
    twin.write_bytes(ODD_BRANCHES.read_bytes() + b"\0")
    with pytest.raises(WriteError, match="plots: several TLists cannot be added"):
        number(tmp_path / "out.root", ODD_BRANCHES, twin)
    written = files.copy(tmp_path / "out.root", [ODD_BRANCHES], stop=3)
    assert written.notes[-1].endswith("was read: plots")


def test_a_tree_without_branches_adds_nothing_to_a_merge(tmp_path):
    empty = files.DATA / "no_branches.root"
    for scores_only in (False, True):
        written = number(tmp_path / "out.root", empty, MERGE[0], scores_only=scores_only)
        assert read(written.path, "event") == list(range(100, 106))
    assert number(tmp_path / "alone.root", empty).entries == 0


@pytest.mark.parametrize("source", [ODD_BRANCHES, ODD_HEADER, EXAMPLE_FILE])
@pytest.mark.parametrize("options", [{}, {"scores_only": True}])
def test_a_flipped_bit_in_the_scores_never_passes(source, options, tmp_path):
    """Random bits, which do not compress, in ZLIB and ZSTD files."""
    path, random = tmp_path / "out.root", np.random.default_rng(1)
    with open_reader(source) as reader:
        noise = random.integers(2**32, size=len(reader), dtype=np.uint32)
        with open_writer(path, [reader], [Column("x", "y", "uint32")], **options) as writer:
            writer.write(reader.read(), {"x_y": noise})
            writer.finish({})
    with open_reader(path) as reader:
        key = reader.tree.branches["x_y"].basket_key(0)
    whole, refused = path.read_bytes(), 0
    for position in random.integers(key.fKeylen + 9, key.fNbytes, size=6):
        damaged = bytearray(whole)
        damaged[key.fSeekKey + position] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            assert read(path, "x_y") == noise.tolist()
        except ReadError:
            refused += 1
    assert refused >= 4


def test_a_copy_that_grows_beyond_two_gigabytes_is_still_read(tmp_path, monkeypatch):
    monkeypatch.setattr(output_file, "NARROW_LIMIT", ODD_HEADER.stat().st_size + 100)
    path = number(tmp_path / "out.root", ODD_HEADER).path
    with uproot.open(path, minimal_ttree_metadata=False) as file:
        assert file.file.is_64bit
        assert file.key("slices").is_64bit
        pot, _, again = file["slices"].member("fUserInfo")[0]
        assert pot is again
        assert file["slices"]["event"].array().tolist() == list(range(6))
