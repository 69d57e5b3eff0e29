import csv
import io
import re
import shutil
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_ind
from support import files
from support.jobs import tcvn
from support.models import make_model

from tcvn_reco import Classifier, Error
from tcvn_reco.analysis import explanation as module
from tcvn_reco.analysis.explanation import Case, explain
from tcvn_reco.analysis.explanation.findings import findings
from tcvn_reco.analysis.explanation.page import _add_gallery, fill_report, notes
from tcvn_reco.analysis.inputs import Inputs
from tcvn_reco.analysis.report import read_numbers, writing_report
from tcvn_reco.analysis.saliency import PLAIN, aligned_study
from tcvn_reco.analysis.saliency.aligned_study import AlignedStudy
from tcvn_reco.analysis.saliency_plots import draw_energy_profiles
from tcvn_reco.classes import Classes
from tcvn_reco.io import EXAMPLE_FILE, open_reader

NOT_FILLED = {n: 0.0 * a - 5 for n, a in files.sample().arrays.items() if "true" in n}


def quickly(inputs, model, **options):
    return explain(inputs, model, smoothing=PLAIN, **options)


def test_the_report_is_whole_and_offline(model):
    printed = tcvn(f"explain {EXAMPLE_FILE} -n 100 --model {model} --gallery 1 -o out")
    page, numbers = Path("out/index.html").read_text("utf-8"), read_numbers("out")
    assert "100/100" in printed
    assert set(re.findall('(?:src|href)="(explain.*?)"', page)) == set(numbers["files"])
    assert all(Path("out", name).stat().st_size for name in numbers["files"])
    assert "://" not in page
    for heading in (
        "findings",
        "Attention",
        "Leaving",
        "Saliency",
        "event mistakes",
        "prong mistakes",
    ):
        assert re.search(f"<h2.*{heading}", page)
    rows = Path("out/explain-prongs.csv").read_text().splitlines()
    assert len(rows) == 1 + numbers["counts"]["scored_prongs"]
    assert numbers["saliency"]["smoothing"]["copies"] == 1


def test_results_do_not_depend_on_chunks(model, monkeypatch):
    whole = quickly("in.root", model)
    monkeypatch.setattr(module, "_CHUNK", 7)
    parts = quickly("in.root", model)
    for name in ("attention.pairs", "leave_one_out.changes", "saliency.smoothed.profiles"):
        ours, theirs = (attrgetter(name)(each) for each in (parts, whole))
        assert (ours.count == theirs.count).all()
        assert np.abs(ours.sum - theirs.sum).max() < 1e-3 * np.abs(theirs.sum).max()
    assert [case.view.entry for case in parts.gallery["prong"]] == [
        c.view.entry for c in whole.gallery["prong"]
    ]


def test_results_do_not_depend_on_threads(model, monkeypatch):
    monkeypatch.setattr(aligned_study, "_PRONGS_AT_ONCE", 8)
    one, three = (explain("in.root", model, threads=count).saliency for count in (1, 3))
    assert one.smoothed.map_sums.any()
    assert (one.smoothed.map_sums == three.smoothed.map_sums).all()


def test_the_gallery_draws_a_slice_once(model):
    found = quickly(Inputs(EXAMPLE_FILE, 1), model, gallery=0)
    case = Case(0.9, "nc", "nue", None, found.example)
    found.gallery = {"event": [case], "prong": [case._replace(prong=0)]}
    with writing_report("out", "explain", "") as report:
        _add_gallery(report, found)
    shown = re.findall('src="(.*?)"', Path("out/index.html").read_text("utf-8"))
    assert shown == 2 * read_numbers("out")["files"] == 2 * ["explain-gallery-event-1.png"]


def test_the_gallery_holds_the_most_confident_mistakes(model):
    chunk = open_reader("in.root").read()
    scores = Classifier(model).predict(chunk.select().batch).event
    confidence = scores.max(1) * (scores.argmax(1) != chunk.truth.event.coarse)
    found = quickly("in.root", model)
    assert [case.view.entry for case in found.gallery["event"]] == np.argsort(-confidence)[
        :3
    ].tolist()
    for case in found.gallery["prong"]:
        assert case.view.tables["prong"][case.prong].max() == pytest.approx(case.score, abs=1e-5)
        assert case.view.truth_of("prong", case.prong).startswith(case.truth)


def test_rows_name_prongs_by_their_stored_position(model):
    slices, table = files.sample(), io.StringIO()
    later = slices.arrays["assn_prong"] > 0
    pairs = {name: slices.arrays[name][later] for name in ("assn_prong", "assn_hit")}
    files.write_ttree("gaps.root", files.Sample(slices.arrays | pairs, slices.slice_maps, None))
    quickly("gaps.root", model, table=table)
    rows = list(csv.DictReader(table.getvalue().splitlines()))
    expected = np.stack([slices.prong_owners, slices.prong_positions], 1)
    assert [[int(r["entry"]), int(r["prong"])] for r in rows] == expected[
        expected[:, 1] > 0
    ].tolist()


def test_saliency_keeps_the_papers_prongs_and_starts_where_asked(model):
    slices = files.sample(0, 100)
    kept = np.isin(abs(slices["prong_true_pdg"]), (11, 13, 2212, 22, 211))
    kept &= (slices["prong_length"] < 488) & (slices["prong_energy"] < 4)
    kept &= slices.prong_maps.any((1, 2, 3))
    vertex, start = (
        quickly(Inputs(EXAMPLE_FILE, 100), model, origin=origin).saliency
        for origin in ("vertex", "start")
    )
    assert vertex.used == start.used == kept.sum()
    photon = vertex.plain.classes.index("photon")
    assert start.plain.first_hit.mean[photon] < 5 < 15 < vertex.plain.first_hit.mean[photon]


@pytest.mark.parametrize("name", ["prod5.h5", "flatcaf.root", "sparse.h5"])
def test_a_file_without_directions_gets_the_other_studies_and_a_reason(name, folder, model):
    found, expected = quickly(files.write(folder, name), model), quickly("in.root", model)
    assert found.attention.pairs.sum == pytest.approx(expected.attention.pairs.sum, rel=1e-4)
    assert not found.saliency.used
    assert notes(found) == [f"No aligned saliency from 0_24_{name}: it has no prong directions."]


def test_h5caf_gives_the_saliency_that_hits_give(test_data, model):
    names = "formats/test300.h5caf.h5", "sample/test.root"
    stored, made = (
        quickly(Inputs(test_data / n, 30), model).saliency.plain.map_sums for n in names
    )
    assert stored.any()
    assert np.abs(stored - made).max() < 1e-3 * np.abs(made).max()


@pytest.mark.parametrize("truth", [dict.fromkeys(NOT_FILLED), NOT_FILLED])
def test_without_truth_it_goes_by_predicted_class_and_says_so(truth, model):
    slices = files.sample()
    arrays = {name: a for name, a in (slices.arrays | truth).items() if a is not None}
    found = quickly(files.write_ttree("data.root", replace(slices, arrays=arrays)), model)
    batch = open_reader("in.root").read().select().batch
    scores = Classifier(model).predict(batch).event
    expected = np.bincount(scores.argmax(1)[batch.prong_counts > 0], minlength=4)
    assert found.attention.event.count[:, 0].tolist() == expected.tolist()
    assert found.gallery["event"][0].view.entry == scores.max(1).argmin()
    assert "no truth for events and prongs, so they go by predicted class" in notes(found)[0]
    assert findings(found) == []


def test_a_file_of_bare_maps_still_gets_a_report(model):
    path = files.write_trimmed("bare.h5", files.sample(), **{"neutrino/interaction": None})
    printed = tcvn(f"explain {path} --model {model} --gallery 1 -o out")
    assert "predicted class" in printed
    assert "No prong has a map" in printed
    assert "Least certain events" in Path("out/index.html").read_text("utf-8")


def test_three_views_and_other_classes(dune):
    with writing_report("out", "explain", "") as report:
        fill_report(report, explain(*dune, gallery=0))
    assert read_numbers("out")["attention"]["event_classes"] == ["numu", "nue", "nc", "other"]


@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), (-1, "does not hold")])
def test_findings_follow_the_numbers(sign, verdict, model):
    found = quickly(Inputs("in.root", 1), model)
    rows, noise = np.zeros(400, int), np.random.default_rng(0).normal(0, 0.01, (400, 2))
    names = found.leave_one_out.prong_classes
    for prong, change in (("electron", -0.2 * sign), ("proton", 0)):
        found.leave_one_out.changes.add((rows + 1, rows + names.index(prong)), change + noise)
    near, far = (1, 1.3) if sign > 0 else (1, 0.2)
    for tables in (found.saliency.plain, found.saliency.smoothed):
        for position, reach in ((0, 200), (1, 200 + 50 * sign), (3, 100)):
            tables.reach.add([rows + position], reach + 3000 * noise[:, 0])
            tables.first_hit.add([rows + position], sign * position + noise[:, 0])
        tables.near_origin.add([rows + 5], np.full((400, 5, 5), -sign) + noise[:, :1, None])
        tables.middle.add(
            [rows + 1], np.array([near, far, near - far / 2, far - near / 2]) + noise[:, :1]
        )
    assert len(findings(found)) == 8
    assert {each.verdict for each in findings(found)} == {verdict}


def test_a_verdict_has_the_error_of_its_prongs_and_noise_decides_nothing(model):
    found, rng = quickly(Inputs("in.root", 1), model), np.random.default_rng(1)
    reaches = rng.normal(200, 100, (2, 50))
    for tables in (found.saliency.plain, found.saliency.smoothed):
        tables.__init__(tables.classes)
        tables.reach.add([np.repeat([1, 0], 50)], reaches.ravel())
        tables.middle.add([np.ones(50, int)], rng.normal(0, 1, (50, 4)))
    long, *others = findings(found)
    assert long.lead / long.error == pytest.approx(ttest_ind(*reaches, equal_var=False).statistic)
    assert [each.verdict for each in (long, *others)] == ["undecided"] * 4


def test_a_copy_of_a_file_is_refused(model):
    shutil.copy("in.root", "copy.root")
    with pytest.raises(Error, match="24 slices are given twice"):
        quickly(["in.root", "copy.root"], model)


def test_every_output_of_classes_has_a_gallery(further):
    found = quickly("in.root", further.path, gallery=1)
    assert list(found.gallery) == ["event", "prong", "shape"]
    (case,) = found.gallery["shape"]
    assert {case.predicted, case.truth} == {"track", "shower"}
    assert len(repr(found)) < 600


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"saw_prongs": False}, "shown no prongs"),
        ({"prong_choice": {"alone": True}}, "prong alone"),
    ],
)
def test_a_baseline_has_no_attention_to_study(changes, note):
    make_model(**changes).save("baseline.safetensors")
    found = quickly("in.root", "baseline.safetensors")
    assert not found.attention.pairs.count.any()
    assert note in notes(found)[0]


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("in.root", 2, "Missing option '--model'"),
        ("in.root --model demo -n 0", 2, "not in the range"),
        ("in.root --model demo --blur 99", 1, "blur must be 0-5"),
        ("in.root --model in.root", 1, "not a tcvn-reco model"),
        ("blank.root --model demo", 1, "no slice has a map"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(line, status, cause):
    slices = files.sample()
    files.write_ttree("blank.root", slices, hit_energy=slices.arrays["hit_energy"] * 0)
    assert cause in tcvn(f"explain {line} -o out/report", status)
    assert not Path("out").exists()


def test_a_class_may_begin_with_an_underscore():
    network = make_model(prong_classes=Classes.flat(["_track", "shower"]))
    figure = draw_energy_profiles(AlignedStudy(network, "vertex", PLAIN, 0))
    labels = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert labels == ["_track (0, too few)", "shower (0, too few)"]
