"""A few lines of description make another layout give the results of the plain one."""

import re
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import files, layouts
from support.jobs import default_job, flat, read, tcvn
from support.layouts import failure, without

from tcvn_reco import io
from tcvn_reco.framework import Job
from tcvn_reco.io.description import Description
from tcvn_reco.io.suggestions import suggest

ROWS = layouts.rows()
THEIR_NAMES = {
    "hit_plane": "fHitPlane",
    "hit_cell": "fHitCell",
    "hit_energy": "fHitMeV",
    "prong_energy": "trkCalE",
    "prong_hits": "trkHitIdx",
    "event": "evt",
}


def scores(path):
    with io.open_reader(path) as reader:
        stored = reader.read().scores("tcvn")
    return np.concatenate([stored.slices["nueid"], stored.prongs["muonid"]])


def scored(line):
    tcvn(f"run --model demo {line} -o out.root")
    return scores("out.root")


def their_ntuple(objects=None):
    rows = [layouts.with_prong_hits(row) for row in ROWS]
    rows = [row | {"hit_energy": [1000 * e for e in row["hit_energy"]]} for row in rows]
    rows = [{theirs: row[ours] for ours, theirs in THEIR_NAMES.items()} for row in rows]
    return layouts.write("theirs.root", rows, "ana/events", rntuple=True, objects=objects)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (
            lambda row: row | {"hit_energy": [1000 * e for e in row["hit_energy"]]},
            "--branch 'hit_energy=hit_energy / 1000'",
        ),
        (
            lambda row: row | {"hit_plane": [plane // 2 for plane in row["hit_plane"]]},
            "--branch 'hit_plane=2 * hit_plane + 1 - hit_view'",
        ),
        (
            lambda row: without(row, "hit_view", "hit_plane") | {"pl-2": row["hit_plane"]},
            "--branch 'hit_view=hit_plane % 2 == 0' --set 'source.branches.hit_plane: \"pl-2\"'",
        ),
    ],
)
def test_expressions_describe_a_file_and_its_output_remembers_them(change, options):
    expected = scored("in.root")
    path = layouts.write("a.root", [change(row) for row in ROWS])
    failure(f"run --model demo {path}")
    assert_allclose(scored(f"{path} {options}"), expected, atol=1e-6)
    for again in ("", options):  # given again, a description is not applied twice
        tcvn(f"run -c tcvn_rescore.fcl --model demo out.root -o again.root {again}")
        assert read("again.root", "retcvn_nueid") == read("out.root", "tcvn_nueid")


def test_a_skim_forgets_what_it_cannot_work_out():
    job = default_job('outputs.out.outputCommands: ["keep *", "drop hit_energy"]')
    tcvn("run in.root -o out.root --branch 'hit_energy=hit_energy*1' --branch run=1+run", job=job)
    with io.open_reader("out.root") as reader:
        assert reader.description == {"branches": {"run": "1+run"}}
        assert_array_equal(reader.read().keys.run, files.sample()["run"] + 1)


def test_stored_maps_take_a_scale():
    files.write_trimmed("plain.h5", files.sample())
    maps = files.sample().slice_maps.reshape(-1, 16000) / np.float32(255)
    files.write_trimmed("small.h5", files.sample(), cvnmap=maps)
    assert "mapScale multiplies them" in failure("run --model demo small.h5 --branch map=cvnmap*2")
    tcvn("run --model demo plain.h5 -o a.h5")
    tcvn("run --model demo small.h5 -o b.h5 --map-scale 255")
    with io.open_reader("a.h5") as plain, io.open_reader("b.h5") as small:
        assert_allclose(small.read()["tcvn_nueid"], plain.read()["tcvn_nueid"], atol=1e-5)
        assert_allclose(small.read().maps().slices.values, plain.read().maps().slices.values, 1e-6)


def test_prongs_own_their_hits_in_three_ways():
    layouts.write("lists.root", list(map(layouts.with_prong_hits, ROWS)), rntuple=True)
    assert_array_equal(scored("lists.root"), scored("in.root"))
    layouts.write("numbers.root", list(map(layouts.with_hit_prong, ROWS)))
    layouts.write("pairs.root", list(map(layouts.with_one_owner, ROWS)))
    assert_array_equal(scored("numbers.root"), scored("pairs.root"))


@pytest.mark.parametrize("owned", [dict, layouts.with_prong_hits, layouts.with_hit_prong])
def test_arrays_keep_prongs_that_have_no_energy(owned):
    rows = [owned(row) | {"nprong": len(row["prong_energy"])} for row in ROWS]
    bare = [{k: v for k, v in r.items() if k == "prong_hits" or k[:6] != "prong_"} for r in rows]
    job = Job("tcvn_reco.fcl", model="demo")
    found, expected = job.process(bare), job.process(rows)
    assert ak.num(found.tcvn_prong_muonid).tolist() == [row["nprong"] for row in rows]
    assert_allclose(flat(found.tcvn_prong_muonid), flat(expected.tcvn_prong_muonid), atol=1e-5)


@pytest.mark.parametrize("command", ["info", "run --model demo"])
def test_the_suggested_description_works(command):
    their_ntuple({"ana/pot": {"pot": np.ones(1)}} if command == "info" else None)
    output = (tcvn if command == "info" else failure)(f"{command} theirs.root")
    Path("mine.fcl").write_text(re.search(r"(?s)#include.*?}", output)[0])
    expected = scored("in.root")
    assert_allclose(scored("theirs.root -c mine.fcl"), expected, atol=1e-6)
    assert_allclose(scored("theirs.root --description mine.fcl"), expected, atol=1e-6)
    assert "hit_energy: fHitMeV / 1000" in tcvn("info out.root")


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        (
            "nhits hit.plane hit.cell hit.view hit.gev hit.time hit.slc png.calE png.slc "
            "png.truth.pdg png.truth.E hit.png SubRun",
            "hit_plane=hit.plane hit_cell=hit.cell hit_view=hit.view hit_energy=hit.gev "
            "hit_slice=hit.slc prong_energy=png.calE prong_slice=png.slc hit_prong=hit.png "
            "prong_true_pdg=png.truth.pdg subrun=SubRun",
        ),
        (
            "hitPlane hitWire hitPeakT hitIntegral hitTrkID ntrk vtxWire vtxTick nuPDG ccnc",
            "hit_view=hitPlane hit_wire=hitWire hit_tick=hitPeakT hit_charge=hitIntegral "
            "hit_prong=hitTrkID nprong=ntrk vertex_wire=vtxWire vertex_tick=vtxTick "
            "true_pdg=nuPDG true_iscc=ccnc==0",
        ),
        ("plane cell view e", "hit_plane=plane hit_cell=cell hit_view=view hit_energy=e"),
    ],
)
def test_likely_branches(theirs, expected):
    found = suggest(Description().wrap({name: [[1]] for name in theirs.split()}))
    assert {f"{k}={v}".replace(" ", "") for k, v in found.items()} == set(expected.split())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--branch hit_energy", "expected OURS=THEIRS"),
        ("--branch run=1 --branch run=2", "run is given twice"),
        ("--branch gev=hit_energy", "write our name first"),
        ("--branch hit_energy=hit_enrgy/2", "mapped to hit_enrgy, .* did you mean hit_energy"),
        ("--branch hit_energy=?", r"in place of the \? after hit_energy"),
        ("--branch ptp=nhit_x --branch hit_wire=hit_tick", "mapped to nhit_x"),
        ("--branch hit_wire=hit_tick --branch hit_tick=hit_wire", "described by each other"),
        ("--branch hit_energy=prong_energy*hit_cell", "lists of different lengths"),
        ("--branch hit_prong=hit_energy", "hit_prong holds 0.0"),
        ("--branch prong_hits=hit_cell", "must hold a list of hits' positions for each prong"),
        ("--map-scale 2", "mapScale is a positive factor for stored maps"),
        ("--set source.tree=a", "write NAME: VALUE"),
        ("--description typo.fcl", 'unknown parameter "branch"; did you mean "branches"'),
    ],
)
def test_a_faulty_description(options, cause):
    Path("typo.fcl").write_text("source.branch: { run: subrun }")
    assert re.search(cause, failure(f"run --model demo in.root -o out.root {options}"))
    assert not Path("out.root").exists()


def test_a_tree_with_no_branches_is_an_input_with_no_entries():
    shutil.copy(files.DATA / "no_branches.root", "none.root")
    assert_array_equal(scored("none.root in.root --branch run=subrun"), scored("in.root"))


def test_a_file_that_was_never_closed():
    data = bytearray(Path("in.root").read_bytes())
    data[16:20] = bytes(4)  # fSeekFree, which closing a file sets
    Path("open.root").write_bytes(data)
    assert re.search("never closed.*UPDATE", failure("run --model demo open.root"))


@pytest.mark.parametrize("size", [6, 30, 150, 2000])
def test_a_file_cut_anywhere_is_called_truncated(size):
    Path("cut.root").write_bytes(Path("in.root").read_bytes()[:size])
    assert f"the file is truncated: it has {size:,} " in failure("info cut.root")


def test_an_output_without_hits_is_found_among_other_trees():
    layouts.write("a.root", ROWS, "ana/events", objects={"spills": {"spillpot": np.ones(2)}})
    assert_array_equal(scored("a.root -c tcvn_scores_only.fcl"), scored("in.root"))


@pytest.mark.parametrize("entries", [ROWS, layouts.as_events(ROWS)], ids=["slices", "events"])
def test_a_file_without_prongs_can_be_scored_again(entries):
    scored(layouts.write("a.root", [without(entry, "prong_", "assn_") for entry in entries]))
    tcvn("run -c tcvn_rescore.fcl --model demo out.root -o again.root")
    assert read("again.root", "retcvn_nueid") == read("out.root", "tcvn_nueid")


def test_a_file_declares_its_outputs_and_a_skim_by_another_tool_is_recognised():
    tcvn("run --model demo in.root -o out.root")
    rows = [row | {"trk_status": 0, "trk_id": 1} for row in read("out.root").tolist()]
    rows = [{k: v for k, v in row.items() if "prong" not in k or k[0] != "n"} for row in rows]
    for path in ("out.root", layouts.write("skim.root", rows, rntuple=True)):
        with io.open_reader(path) as reader:
            assert reader.score_labels == ["tcvn"]
            event, prong, *_ = reader.declared_outputs("tcvn")
        assert (event.classes.coarse[1], prong.classes.fine[3]) == ("nue", "photon_neutron")


def test_info_shows_what_a_model_takes_and_gives():
    output = tcvn("info demo")
    assert "  event, for each slice:\n    classes: numu, nue, nc, cosmic\n" in output
    assert "prong_choice:\n  limit: 10\n" in output


def test_a_capped_model_refuses_a_negative_pixel():
    maps = files.sample().slice_maps.reshape(-1, 16000).astype(np.float32)
    maps[20, 7] = -1
    files.write_trimmed("a.h5", files.sample(), cvnmap=maps)
    assert re.search(r"entry 20 of a.h5.*-1", failure("run --model demo a.h5"))


def test_an_uncorrected_branch_does_not_stand_in_when_a_skim_drops_the_correction():
    layouts.write("a.root", [row | {"gain": 1.2} for row in layouts.rows()])
    job = default_job('outputs.out.outputCommands: ["keep *", "drop gain"]')
    tcvn("run a.root -o out.root --branch hit_energy=hit_energy*gain", job=job)
    with io.open_reader("out.root") as reader:
        assert "it has no branch hit_energy" in reader.obstacle
        assert len(reader.read()["tcvn_nueid"]) == len(layouts.rows())
    with io.open_reader("out.root", branches={"hit_energy": "hit_energy"}) as reader:
        assert reader.obstacle is None
