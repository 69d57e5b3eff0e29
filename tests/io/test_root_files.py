import subprocess
import sys
from collections import Counter

import awkward as ak
import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal
from support import files

from tcvn_reco.io import EXAMPLE_FILE, Column, ReadError, WriteError, open_reader

VECTORS, OBJECTS = files.DATA / "vectors.root", files.DATA / "objects.root"


def pot(protons):
    return np.array([protons]), np.array([0.0, 1.0])


def twin(path, folder):
    """Another file with the same contents."""
    (folder / "twin.root").write_bytes(path.read_bytes() + b"\0")
    return folder / "twin.root"


def contents(path):
    with uproot.open(path) as file:
        return set(file.keys(cycle=False)) - {"tcvn_provenance"}


@pytest.mark.parametrize("name", ["vectors.root", "rntuple.root"])
def test_files_written_by_root_are_read_and_copied_in_their_own_format(name, tmp_path):
    with open_reader(files.DATA / name) as reader:
        hits = reader.read().hits
    assert hits.hit_counts.tolist() == [0, 10, 20, 30, 40, 50]
    assert hits.prong_counts.tolist() == [0, 1, 2, 0, 1, 2]
    assert hits.plane[:3].tolist() == [100, 101, 102]

    written = files.copy(tmp_path / name, [files.DATA / name], keep=lambda entries: entries >= 0)
    assert ("became counted arrays" in str(written.notes)) == (name == "vectors.root")
    with uproot.open(files.DATA / name) as before, uproot.open(tmp_path / name) as after:
        assert after.classname_of("events") == before.classname_of("events")
        original, copied = before["events"].arrays(), after["events"].arrays()
    assert copied[original.fields].tolist() == original.tolist()
    assert ak.num(copied["tcvn_prong_muonid"]).tolist() == [0, 1, 2, 0, 1, 2]


def test_a_copy_keeps_every_branch_with_its_type_and_counter(tmp_path):
    files.copy(tmp_path / "out.root", [EXAMPLE_FILE], stop=30)
    with uproot.open(EXAMPLE_FILE) as before, uproot.open(tmp_path / "out.root") as after:
        assert after.file.compression == uproot.ZSTD(1)
        old, new = before["slices"], after["slices"]
        assert new.keys() == old.keys() + [column.name for column in files.marker_columns()]
        assert [branch.title for branch in old] == [new[name].title for name in old.keys()]  # noqa: SIM118
        assert new.arrays(old.keys()).tolist() == old.arrays(entry_stop=30).tolist()
        assert new["tcvn_prong_muonid"].count_branch.name == "nprong"
        assert new["run"].num_baskets == 1


def test_other_objects_survive_a_filter_whole(tmp_path):
    files.copy(tmp_path / "out.root", [VECTORS], keep=lambda entries: entries == 1)
    assert contents(tmp_path / "out.root") == contents(VECTORS)
    with uproot.open(tmp_path / "out.root") as file:
        assert file["TotalPOT"].values().tolist() == [3e18]
        assert file["cuts"].axis().labels() == ["all", "vertex"]
        assert file["spillTree"].num_entries == 3
        assert file["meta/release"].member("fTitle") == "R19"


def test_merging_gives_what_hadd_gives(tmp_path):
    files.copy(tmp_path / "out.root", [VECTORS, twin(VECTORS, tmp_path)])
    with (
        uproot.open(tmp_path / "out.root") as ours,
        uproot.open(files.DATA / "vectors_twice.root") as hadd,
    ):
        for name in ("TotalPOT", "cuts", "xy", "profile"):
            assert_array_equal(ours[name].values(flow=True), hadd[name].values(flow=True))
            assert_allclose(ours[name].errors(), hadd[name].errors())
            for member in ("fEntries", "fTsumw", "fTsumw2", "fTsumwx", "fTsumwx2"):
                assert ours[name].member(member) == hadd[name].member(member)
        for name in ("events", "spillTree", "thresholds"):
            expected = hadd[name].arrays()
            assert ours[name].arrays(expected.fields).tolist() == expected.tolist()


def test_merging_keeps_texts_that_differ_and_widens_numbers(tmp_path):
    slices = files.sample()
    big = slices["event"].astype(np.uint64) + 2**40
    inputs = [
        files.write_ttree(tmp_path / "a.root", slices, objects={"note": "one", "same": "x"}),
        files.write_ttree(
            tmp_path / "b.root", slices, objects={"note": "two", "same": "x"}, event=big
        ),
    ]
    files.copy(tmp_path / "out.root", inputs)
    with uproot.open(tmp_path / "out.root") as file:
        assert (file["note;1"], file["note;2"], file.keys(filter_name="same")) == (
            "one",
            "two",
            ["same;1"],
        )
        assert file["slices"]["event"].array().tolist() == [*slices["event"], *big]


def test_exposure_is_left_out_when_only_part_was_read(tmp_path):
    written = files.copy(tmp_path / "out.root", [VECTORS], stop=5)
    assert contents(tmp_path / "out.root") == {"events", "thresholds", "meta", "meta/release"}
    note = written.notes[-1]
    assert f"only part of {VECTORS} was read" in note
    assert "TotalPOT" in note
    with open_reader(written.path) as reader:
        assert reader.provenance["notes"] == written.notes


def test_exposure_is_summed_only_if_every_input_with_slices_gives_it(tmp_path):
    def made(name, stop, **objects):
        return files.write_ttree(tmp_path / name, files.sample(0, stop), objects=objects)

    whole, empty = made("a.root", 24, TotalPOT=pot(1.0)), made("b.root", 0, TotalPOT=pot(2.0))
    files.copy(tmp_path / "out.root", [whole, empty])
    with uproot.open(tmp_path / "out.root") as file:
        assert file["TotalPOT"].values().tolist() == [3.0]
    written = files.copy(tmp_path / "out.root", [whole, made("c.root", 24)])
    assert contents(written.path) == {"slices"}
    assert "not every input gave it: TotalPOT" in written.notes[0]


def test_what_cannot_be_copied_is_refused_with_the_way_out(tmp_path):
    output, drop = tmp_path / "out.root", ["drop momentum"]
    with pytest.raises(WriteError, match=r"branch momentum .*TLorentzVector.*scoresOnly"):
        files.copy(output, [OBJECTS], stop=3)
    assert list(tmp_path.iterdir()) == []

    assert files.copy(output, [OBJECTS], scores_only=True).entries == 6
    files.copy(output, [OBJECTS], rules=drop)
    with uproot.open(output) as file:
        assert file["livetime"].member("fVal") == 2.5
        assert file["slices/nested"].array().tolist() == [[[1, 2], [3]]] * 6


def test_what_a_tree_holds_besides_branches_is_not_dropped_silently(tmp_path):
    with pytest.raises(WriteError, match="index, friends, user info of slices"):
        files.copy(tmp_path / "out.root", [files.DATA / "extras.root"], stop=0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"objects": {"TotalPOT": (np.ones(2), np.arange(3.0))}}, "TotalPOT: its bins differ"),
        ({"vertex_x": None}, "vertex_x of slices: only some of the inputs have it"),
        ({"vertex_x": ["text"] * 24}, "vertex_x of slices: it is string here"),
    ],
)
def test_inputs_that_do_not_fit_together_are_refused(tmp_path, changes, message):
    first = files.write_ttree(tmp_path / "a.root", files.sample(), objects={"TotalPOT": pot(1.0)})
    second = files.write_ttree(tmp_path / "b.root", files.sample(), **changes)
    with pytest.raises(WriteError, match=f"b.root: .*{message}"):
        files.copy(tmp_path / "out.root", [first, second])


def test_rules_choose_branches_and_maps_must_be_named(tmp_path):
    def branches(*rules):
        columns = [Column("tcvn", "numuid"), Column("mapper", "map", size=4, on_request=True)]
        files.copy(tmp_path / "out.root", [EXAMPLE_FILE], stop=5, columns=columns, rules=rules)
        with uproot.open(tmp_path / "out.root") as file:
            return file["slices"].keys()

    assert "mapper_map" not in branches("keep *")
    assert branches("drop *", "keep hit_?iew", "keep *_map") == ["nhit", "hit_view", "mapper_map"]
    assert branches("keep run", "drop *", "keep tcvn_*") == ["tcvn_numuid"]


def test_other_names_and_widths_give_the_same_maps(tmp_path):
    arrays = files.sample().arrays
    changes = {name: ak.values_astype(arrays[name], np.int64) for name in ("hit_cell", "assn_hit")}
    changes |= {"hit_energy": None, "gev": ak.values_astype(arrays["hit_energy"], np.float64)}
    path = files.write_ttree(tmp_path / "a.root", files.sample(), "ana/hits", **changes)
    with open_reader(path, branches={"hit_energy": "gev"}) as reader:
        assert_array_equal(reader.read().maps().prongs.to_dense(), files.sample().prong_maps)
    with pytest.raises(ReadError, match='did you mean "hit_energy"'):
        open_reader(path, branches={"hit_enrgy": "gev"})
    with pytest.raises(ReadError, match="hit_energy is mapped to mev, which it does not have"):
        open_reader(path, branches={"hit_energy": "mev"})


def test_the_tree_is_chosen_by_name_when_several_could_be_meant(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("near", {"x": np.zeros(1)})
        file.mktree("far", {"x": np.zeros(2)})
        file.mktree("far", {"x": np.zeros(3)})
    with pytest.raises(ReadError, match=r"several trees \(near, far\)"):
        open_reader(tmp_path / "a.root")
    with open_reader(tmp_path / "a.root", tree="far") as reader:
        assert len(reader) == 3


def test_each_basket_is_decompressed_once_and_only_if_needed(tmp_path, monkeypatch):
    path = files.write_ttree(tmp_path / "a.root", files.sample(), step=7)
    reads, basket = Counter(), uproot.models.TBasket.Model_TBasket.read_members

    def counting(self, *arguments):
        basket(self, *arguments)
        reads[self.parent.name, self.basket_num] += 1

    monkeypatch.setattr(uproot.models.TBasket.Model_TBasket, "read_members", counting)
    with open_reader(path) as reader:
        assert sum(len(chunk.flat("hit_cell")) for chunk in reader.chunks(3)) > 0
    assert reads == {("hit_cell", number): 1 for number in range(4)}
    reads.clear()
    files.copy(tmp_path / "out.root", [path])
    assert set(reads.values()) == {1}


def test_root_files_need_neither_h5py_nor_torch():
    script = (
        "import sys; from tcvn_reco import io; io.open_reader(io.EXAMPLE_FILE).read().select();"
        "print({'h5py', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
