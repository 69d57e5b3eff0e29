"""Weights, cuts, exposure, skims and copies, mostly on cases worked by hand."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import uproot
from support import files
from support.jobs import default_job, read, tcvn

from tcvn_reco import Error
from tcvn_reco.analysis.evaluation import evaluate
from tcvn_reco.analysis.evaluation.page import fill_report
from tcvn_reco.analysis.inputs import Inputs
from tcvn_reco.analysis.report import plain, read_numbers, writing_report

SCORES = {"mine": {"nue": "pid"}}
# Three νe CC and three νμ CC slices.
SIX = {
    "true_pdg": [12, 12, 12, 14, 14, 14],
    "true_iscc": [1] * 6,
    "pid": [0.9, 0.6, 0.2, 0.7, 0.3, 0.1],
    "w": [2, 1, 1, 8, 4, 4.0],
    "z": [1, 1, 9, 1, 9, 1],
}


def event(*arguments, **options):
    return evaluate(*arguments, scores=SCORES, replicas=3, **options).models[0].event


def test_weights_move_the_best_cut_and_multiply(write_columns):
    path = write_columns("six.root", **SIX)
    plain_cut, weighted = (
        event(path, weight=w).selectivity["nue"].best_cut for w in ((), ["w", "3"])
    )
    assert (plain_cut.score, plain_cut.signal, plain_cut.background) == (0.2, 3, 2)
    assert (weighted.score, weighted.signal, weighted.background) == (0.9, 6, 0)
    assert (weighted.efficiency, weighted.significance) == pytest.approx((0.5, 6**0.5))


def test_the_cut_flow_and_the_figures_after_it(write_columns):
    head = event(write_columns("six.root", **SIX), weight="w", cuts=["z < 5", "pid > 0.15"])
    assert [(row.cut, row.entries, row.total) for row in head.cut_flow] == [
        *((None, 6, 20), ("z < 5", 4, 15), ("pid > 0.15", 3, 11))
    ]
    assert head.cut_flow[-1].total_error == pytest.approx(np.sqrt(4 + 1 + 64))
    assert [head.cut_flow[-1].efficiency[name] for name in ("nue", "numu")] == [0.75, 0.5]
    assert head.metrics["auc_nue"].value == pytest.approx(2 / 3)


def test_efficiency_against_any_column_at_a_stated_score(write_columns):
    head = event(write_columns("six.root", **SIX), weight="w", against="z - 1", min_score=0.65)
    assert head.against["z - 1"]["efficiency"].value[1, [0, 8]].tolist() == [2 / 3, 0]
    assert head.against["z - 1"]["purity"].value[1, 0] == 0.2
    assert not head.against["z - 1"]["efficiency"].total[0].any(), "νμ has no score to fail by"


def test_exposure_counts_every_file_even_an_empty_one_and_only_what_is_read(write_columns):
    paths = [
        write_columns("six.root", 1e20, **SIX),
        write_columns(
            "none.root", 3e20, **{name: np.array(each)[:0] for name, each in SIX.items()}
        ),
    ]
    assert event(paths, pot=2e20).cut_flow[0].total == pytest.approx(3)
    assert event(Inputs(paths, 3), pot=2e20).cut_flow[0].total == pytest.approx(12)


def test_a_slice_that_is_cut_away_needs_no_weight(write_columns):
    path = write_columns("six.root", **SIX | {"w": [1, 1, np.nan, 1, -5, 1]})
    with pytest.raises(Error, match="has the weight nan"):
        event(path, weight="w")
    evaluation = evaluate(path, scores=SCORES, weight="w", cuts="z < 5", replicas=0)
    assert evaluation.models[0].event.cut_flow[0].total == 4
    assert "2 slices that the cuts remove have no valid weight" in repr(evaluation)


def test_whole_weights_equal_repeated_slices_for_prongs_too(model):
    slices, times = files.sample(), np.arange(24) % 3
    repeated = {name: each[np.repeat(range(24), times)] for name, each in slices.arrays.items()}
    files.write_ttree("many.root", slices, **repeated | {"event": np.arange(24)})
    files.write_ttree("weighted.root", slices, times=times)
    ours, theirs = (
        evaluate(path, model, weight=weight, replicas=0).models[0].prong
        for path, weight in (("weighted.root", "times"), ("many.root", ()))
    )
    assert ours.fine.counts == pytest.approx(theirs.fine.counts)
    for name, estimate in theirs.metrics.items():
        assert ours.metrics[name].value == pytest.approx(estimate.value, nan_ok=True)


def test_a_cut_on_prongs_removes_only_prongs(model):
    evaluation = evaluate("in.root", model, cuts=["prong_energy > 0.3", "slice == 1"], replicas=0)
    found = evaluation.models[0]
    slices = files.sample()
    passing = (slices["prong_energy"] > 0.3) & (slices["slice"][slices.prong_owners] == 1)
    assert [row.cut for row in found.event.cut_flow] == [None, "slice == 1"]
    assert "on prongs, and removes no slice" in evaluation.notes()[0]
    assert (found.event.entries, found.prong.entries) == (12, passing.sum())


def test_a_skim_has_purities_but_no_efficiency(model):
    job = """physics.filters.cut: { module_type: Preselection minHits: 60 }
    physics.reco: [cut, pixelmap, tcvn]  outputs.out.SelectEvents: [reco]"""
    tcvn(f"run in.root --model {model} -o skim.root", job=default_job(job))
    evaluation = evaluate("skim.root", model, labels=["tcvn"], cuts="slice < 9", replicas=3)
    with writing_report("out", "evaluate", "") as report:
        fill_report(report, replace(evaluation, models=evaluation.models[:1]))

    def rates(tree, name=""):
        if isinstance(tree, dict | list):
            pairs = tree.items() if isinstance(tree, dict) else (("", each) for each in tree)
            return [found for key, each in pairs for found in rates(each, f"{name}/{key}")]
        return (
            [tree] if any(word in name for word in ("efficien", "auc", "recall", "_rate")) else []
        )

    numbers = read_numbers("out")["models"]
    assert set(rates(plain(evaluation))) == {None}
    assert numbers[0]["slices_filtered_out"] == 24 - len(read("skim.root")) > 0
    assert numbers[0]["event"]["selectivity"]["nue"]["best_cut"]["purity"] > 0
    assert "a filter removed" in repr(evaluation)


@pytest.mark.parametrize(
    ("other", "count"), [("copy.root", 24), ("scored.root", 24), ("part.h5", 4), ("", 24)]
)
def test_a_slice_that_is_given_twice_is_refused_in_any_form(other, count, model):
    shutil.copy("in.root", "copy.root")
    tcvn(f"run in.root --model {model} -o scored.root")
    files.write_h5caf("part.h5", files.sample(20, 40))
    twice = {name: each[np.tile(range(24), 2)] for name, each in files.sample().arrays.items()}
    files.write_ttree("merged.root", files.sample(), **twice)
    with pytest.raises(Error, match=f"{count} slices are given twice.*{other}"):
        evaluate(["in.root", other] if other else "merged.root", model, replicas=0)


def test_different_slices_with_the_same_keys_are_one_sample(model):
    keys = {name: files.sample().arrays[name] for name in ("run", "subrun", "event", "slice")}
    files.write_ttree("other.root", files.sample(24, 48), **keys)
    assert evaluate(["in.root", "other.root"], model, replicas=0).models[0].slices == 48


@pytest.mark.parametrize("levels", [2, 1000, 10**9])
def test_files_without_keys_are_not_copies_by_chance(levels, write_columns):
    rng, truth = np.random.default_rng(0), {"true_pdg": [12, 14] * 2000, "true_iscc": [1] * 4000}
    paths = [
        write_columns(f"{n}.root", pid=rng.integers(levels, size=4000) / levels, **truth)
        for n in "ab"
    ]
    assert event(paths).entries == 8000
    with pytest.raises(Error, match="4,000 slices are given twice"):
        event([paths[0], shutil.copy(paths[0], "copy.root")])
    with pytest.raises(Error, match=r"given twice.*copy\.root is a copy of .*b\.root"):
        event([*paths, shutil.copy(paths[1], "copy.root")])


def test_a_monotonic_change_of_another_classifiers_scores_differs_by_nothing(model):
    tcvn(f"run in.root --model {model} -o out.root")
    scores = {"logs": {"nue": "log(tcvn_nueid)", "muon": "tcvn_prong_muonid"}}
    ours, theirs = evaluate("out.root", scores=scores, weight="1 + slice", replicas=9).models
    assert plain(theirs.event.difference_from_first["auc_nue"]) == {"value": 0, "error": 0}
    assert theirs.prong.selectivity["muon"].best_cut == ours.prong.selectivity["muon"].best_cut
    assert np.isnan(theirs.event.metrics["recall"].value)


def test_a_paired_error_is_that_of_the_differences(write_columns):
    rng = np.random.default_rng(0)
    is_nue, x = rng.random(2000) < 0.5, rng.normal(size=2000)
    a, b = x + is_nue, x + is_nue + rng.normal(0, 0.1, 2000)
    path = write_columns("two.root", true_pdg=14 - 2 * is_nue, true_iscc=np.ones(2000), a=a, b=b)
    scores = {n: {"nue": n, "numu": "0.5", "nc": "-99", "cosmic": "-99"} for n in "ab"}
    first, second = (model.event for model in evaluate(path, scores=scores).models)
    gain = ((b > 0.5) == is_nue).astype(float) - ((a > 0.5) == is_nue)
    expected = np.hypot(*(gain[each].std() / np.sqrt(each.sum()) for each in (is_nue, ~is_nue))) / 2
    assert second.difference_from_first["recall"].error == pytest.approx(expected, rel=0.15)
    assert expected < first.metrics["recall"].error / 2


def test_score_histograms_take_a_weight(model):
    job = 'physics.analyzers.h: { module_type: ScoreHistograms weight: "2 * true_energy" }'
    tcvn(
        f"run in.root --model {model} -o out.root -T h.root",
        job=default_job(f"{job} physics.e: [h]"),
    )
    out, histograms = read("out.root"), uproot.open("h.root")
    weights, prongs = (
        2 * out.true_energy.to_numpy().astype(float),
        np.sum(out.tcvn_prong_muonid >= 0, 1),
    )
    expected = np.histogram(out.tcvn_nueid.to_numpy(), np.linspace(0, 1, 51), weights=weights)[0]
    assert histograms["h/nueid"].values() == pytest.approx(expected)
    assert histograms["h/nueid"].variances().sum() == pytest.approx(weights @ weights)
    assert histograms["h/prong_muonid"].values().sum() == pytest.approx(weights @ prongs.to_numpy())
    mistyped = default_job(job.replace("true_", "tru_") + " physics.e: [h]")
    assert "did you mean true_energy" in tcvn("run in.root -o b.root -T h.root", 9, mistyped)
