"""The filters, the histograms, and the selection job that joins them."""

import awkward as ak
import numpy as np
import pytest
import uproot
from numpy.testing import assert_array_equal
from support import files
from support.jobs import ENTRIES, expected_scores, flat, pot_of, read, tcvn

from tcvn_reco import Error, io
from tcvn_reco.framework import Job


def verdicts(module_type, arrays, **parameters):
    physics = {"filters": {"f": {"module_type": module_type, **parameters}}, "p": ["f"]}
    job = Job({"process_name": "T", "physics": physics})
    return job.process(arrays).TriggerResults_T_p.tolist()


def slices_with(hits, prongs):
    """Each prong is an energy and a direction."""
    arrays = {"nhit": hits, "prong_energy": [[prong[0] for prong in each] for each in prongs]}
    for index, axis in enumerate("xyz", start=1):
        arrays[f"prong_dir_{axis}"] = [[prong[index] for prong in each] for each in prongs]
    return arrays


ALONG, ACROSS = (1.0, 0.0, 0.0, 1.0), (1.0, 0.6, 0.8, 0.0)


def test_preselection():
    # Three times the energy across the beam is pT/p = 0.9487; 3.1 times is 0.9517.
    prongs = [
        [ALONG],
        [ALONG],
        [],
        [ACROSS],
        [ALONG, (3, *ACROSS[1:])],
        [ALONG, (3.1, *ACROSS[1:])],
    ]
    arrays = slices_with([15, 14, 20, 20, 20, 20], prongs)
    assert verdicts("Preselection", arrays) == [1, 0, 0, 0, 1, 0]
    assert verdicts("Preselection", arrays, minHits=0, minProngs=0) == [1, 1, 1, 0, 1, 0]
    assert verdicts("Preselection", arrays, minProngs=2, maxPtP=None) == [0, 0, 0, 0, 1, 1]
    stored = arrays | {"ptp": [0.96, 0, 0, 0.94, 0, 0]}
    assert verdicts("Preselection", stored) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [
        ({}, "set minHits: 0"),
        ({"minHits": 0}, "set minProngs: 0"),
        ({"minHits": 0, "minProngs": 0}, "set maxPtP: @nil"),
    ],
)
def test_preselection_refuses_a_cut_that_the_input_cannot_answer(parameters, advice):
    with pytest.raises(Error, match=advice):
        verdicts("Preselection", {"event": [1]}, **parameters)


def test_score_cut():
    arrays = {
        "tcvn_nueid": np.array([-5, 0, 0.5, 0.75, 1.0000001], np.float32),
        "tcvn_prong_muonid": [[], [-5.0], [0.1, 0.9], [0.1], [0.5]],
    }
    assert verdicts("ScoreCut", arrays, score="nueid") == [0, 1, 1, 1, 1]
    assert verdicts("ScoreCut", arrays, score="nueid", min=0.5, max=0.75) == [0, 0, 1, 1, 0]
    on_prongs = {"scores": "tcvn:prong", "score": "muonid"}
    assert verdicts("ScoreCut", arrays, **on_prongs, min=0.5) == [0, 0, 1, 0, 1]
    with pytest.raises(Error, match='did you mean "nueid"'):
        verdicts("ScoreCut", arrays, score="nue")
    with pytest.raises(Error, match="is above max"):
        verdicts("ScoreCut", arrays, score="nueid", min=0.9, max=0.1)


def test_the_selection_job():
    scores = np.array([each.event for each in expected_scores(files.sample())])
    numu_cut, nue_cut = np.median(scores[:, :2], axis=0)
    job = f"""#include "tcvn_selection.fcl"
        source.chunkSize: 10
        physics.filters.presel: {{ module_type: Preselection minHits: 60 maxPtP: @nil }}
        physics.filters.nuecut.min: {float(nue_cut)}
        physics.filters.numucut.min: {float(numu_cut)}
    """
    output = tcvn("run --model demo in.root -o nue:nue.root -o numu:numu.root -T h.root", job=job)

    before = read("in.root")
    preselected = flat((before.nhit >= 60) & (before.nprong > 0))
    assert 0 < preselected.sum() < ENTRIES
    assert f"tcvn: slices scored = {preselected.sum()}\n" in output
    for path, passed in (("nue", scores[:, 1] >= nue_cut), ("numu", scores[:, 0] >= numu_cut)):
        assert read(f"{path}.root", "hit_cell") == before.hit_cell[preselected & passed].tolist()
        assert pot_of(f"{path}.root") == 3e20
    with uproot.open("h.root") as file:
        expected, edges = np.histogram(scores[preselected, 1].astype(float), 50, (0, 1))
        assert_array_equal(file["scores/nueid"].values(), expected)
        assert_array_equal(file["scores/nueid"].axis().edges(), edges)
        prongs = files.sample().prong_maps.any(axis=(1, 2, 3))
        scored = (prongs & preselected[files.sample().prong_owners]).sum()
        assert file["scores/prong_muonid"].values().sum() == scored
    assert "TCVNSelection" in tcvn("info h.root")


def test_selecting_an_h5caf_and_then_selecting_it_again(folder):
    source = files.write(folder, "prod5.h5")
    job = """#include "tcvn_selection.fcl"
        physics.filters.presel: { module_type: Preselection minHits: 60 maxPtP: @nil }
        physics.filters.nuecut.min: 0
    """
    tcvn(f"run --model demo {source} -o nue:first.h5", job=job)
    again = """
        process_name: Again
        physics.filters.presel: { module_type: Preselection minProngs: 3 maxPtP: @nil }
        physics.p: [presel]
        physics.e: [out]
        outputs.out: { module_type: RootOutput SelectEvents: [p] }
    """
    tcvn("run first.h5 -o second.h5", job=again)
    before = read("in.root")
    with io.open_reader("second.h5") as reader:
        wanted = before[(before.nhit >= 60) & (before.nprong >= 3)]
        assert reader.read()["nhit"].tolist() == wanted.nhit.tolist()
        assert ak.all(reader.read()["tcvn_nueid"] >= 0)


def test_histograms_of_stored_scores_are_merged_or_one_for_each_input():
    tcvn("run --model demo in.root -o a.root")
    tcvn("run --model demo in.root -n 5 -o b.root")
    job = "physics.analyzers.h: { module_type: ScoreHistograms bins: 2 }  physics.e: [h]"
    assert "name a file for them with -T" in tcvn("run a.root", 30, job)
    tcvn("run a.root b.root -T both.root", job=job)
    tcvn("run a.root b.root -T %ifb.h.root", job=job)
    for name, entries in (("both.root", ENTRIES + 5), ("a.h.root", ENTRIES), ("b.h.root", 5)):
        with uproot.open(name) as file:
            assert file["h/ncid"].values().sum() == file["h/ncid"].member("fEntries") == entries
