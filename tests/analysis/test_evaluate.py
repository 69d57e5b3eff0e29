import re
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from sklearn.metrics import recall_score
from support import files
from support.jobs import default_job, read, tcvn
from support.models import make_model

from tcvn_reco import Error
from tcvn_reco.analysis.evaluation import Estimate, evaluate
from tcvn_reco.analysis.evaluation.page import fill_report
from tcvn_reco.analysis.inputs import Inputs
from tcvn_reco.analysis.report import plain, read_numbers, writing_report
from tcvn_reco.classes import NOVA_EVENT
from tcvn_reco.scoring.outputs import OutputSpec


def result(*arguments, **options):
    return evaluate(*arguments, replicas=5, **options).models[0]


def summary(head):
    return plain([head.metrics, head.coarse, head.fine, head.unscored, head.without_class])


def test_recall_is_that_of_the_scored_files_columns():
    files.write_ttree("many.root", files.sample(0, 300))
    tcvn("run --model demo -s many.root -o out.root")
    found = result("out.root")
    names = {11: "electron", 13: "muon", 2212: "proton", 22: "photon", 211: "pion"}
    pdg = abs(ak.to_numpy(ak.ravel(read("out.root", "prong_true_pdg"))))
    scores = np.stack([ak.ravel(read("out.root", f"tcvn_prong_{n}id")) for n in names.values()], 1)
    predicted = np.where(scores[:, 0] < 0, 0, np.array(list(names))[np.argmax(scores, 1)])
    counted = np.isin(pdg, list(names))
    expected = recall_score(pdg[counted], predicted[counted], labels=list(names), average="macro")
    assert found.prong.metrics["recall"].value == pytest.approx(expected)
    assert found.prong.without_class == (~counted).sum()
    assert found.is_demo


@pytest.mark.parametrize("name", files.FORMATS)
def test_every_format_gives_the_same_numbers_scored_or_not(name, folder, model):
    path, output = files.write(folder, name), f"out{Path(name).suffix}"
    tcvn(f"run --model {model} -s {path} -o {output}")
    direct, stored = result(path, model), result(output)
    assert summary(stored.event) == summary(direct.event)
    if name in files.WITHOUT_PRONGS:
        assert direct.prong is stored.prong is None
        return
    expected = result("in.root", model)
    assert summary(direct.event) == summary(expected.event)
    assert summary(direct.prong) == summary(stored.prong) == summary(expected.prong)


def test_several_files_are_one_sample(folder, model):
    parts = [files.write(folder, "ttree.root", 0, 9), files.write(folder, "prod5.h5", 9, 40)]
    joined, whole = result(Inputs(parts, 24), model), result("in.root", model)
    assert summary(joined.prong) == summary(whole.prong)


def test_blank_slices_are_counted_and_wrong(model):
    slices = files.sample()
    energy = slices.arrays["hit_energy"] * (np.arange(24) >= 3)
    head = result(files.write_ttree("blank.root", slices, hit_energy=energy), model).event
    assert head.unscored == {"no_map": 3}
    assert head.coarse.counts[:, -1].sum() == 3
    assert head.coarse.counts.sum() == 24


def test_slices_that_the_job_never_read_are_no_part_of_the_sample(folder, model):
    path = files.write(folder, "prod5.h5")
    tcvn(f"run --model {model} -s {path} -n 10 -o out.h5")
    found = result("out.h5")
    assert summary(found.event) == summary(result(Inputs(path, 10), model).event)
    assert found.slices_not_read + 10 == len(Inputs("out.h5"))


def test_files_scored_by_different_models_are_not_pooled(model):
    tcvn("run --model demo -s in.root -o a.root")
    tcvn(f"run --model {model} -s in.root -o b.root")
    evaluation = evaluate(["a.root", "b.root"], replicas=5)
    first, second = evaluation.models
    assert (first.name, second.name) == ("tcvn in a.root", "tcvn in b.root")
    recalls = [each.event.metrics["recall"].value for each in (first, second)]
    assert second.event.difference_from_first["recall"].value == recalls[1] - recalls[0]
    assert any("different models" in note for note in evaluation.notes())


def test_a_model_differs_from_its_own_stored_scores_by_nothing(model):
    tcvn(f"run --model {model} -s in.root -o out.root")
    second = evaluate("out.root", model, labels=["tcvn"], replicas=9).models[1]
    assert set(second.prong.difference_from_first.values()) == {Estimate(0, 0)}


def test_a_column_of_truth_replaces_the_files(model):
    files.write_ttree("own.root", files.sample(), true_pdg=None, mine=np.arange(24) % 2 + 8)
    head = result(Inputs("own.root", event_truth="mine"), model).event
    assert head.coarse.counts.sum(1).tolist() == [0, 0, 12, 12]


def test_the_truth_that_a_model_was_trained_on_is_obeyed_from_it_or_from_its_scores():
    event = OutputSpec("event", "slice", NOVA_EVENT, truth="mine", where="slice == 1")
    make_model(outputs=[event]).save("own.safetensors")
    files.write_ttree("own.root", files.sample(), mine=np.full(24, 9))
    tcvn("run --model own.safetensors -s own.root -o out.root")
    for found in (result("own.root", "own.safetensors"), result("out.root")):
        assert found.event.coarse.counts.sum(1).tolist() == [0, 0, 0, 12]
    with pytest.raises(Error, match="lacks mine, the truth that own was trained on"):
        evaluate("in.root", "own.safetensors")
    standard = result(Inputs("in.root", event_truth="standard"), "own.safetensors")
    assert standard.event.coarse.counts.sum() == 24


def test_a_model_is_shown_the_prongs_that_it_declares(model):
    make_model(prong_choice={"limit": 1}).save("one.safetensors")
    make_model(saw_prongs=False).save("none.safetensors")
    _, one, none = evaluate(
        "in.root", [model, "one.safetensors", "none.safetensors"], replicas=5
    ).models
    assert one.prong.unscored["beyond_limit"] > 10
    assert none.prong is None
    assert np.isfinite(none.event.difference_from_first["auc"].error)


def test_an_output_that_was_never_trained_is_not_judged(model):
    untrained = OutputSpec("event", "slice", NOVA_EVENT, prior=dict.fromkeys(NOVA_EVENT.coarse, 0))
    make_model(outputs=[untrained], prong_choice={"alone": True}).save("prongs.safetensors")
    _, baseline = evaluate("in.root", [model, "prongs.safetensors"], replicas=5).models
    assert list(baseline.outputs) == ["prong"]
    assert np.isfinite(baseline.prong.difference_from_first["recall"].error)


def test_every_output_is_judged_alike_from_the_model_and_from_its_scores(further):
    tcvn(f"run --model {further.path} -s in.root -o out.root")
    direct, stored = evaluate("out.root", further.path, labels=["tcvn"], replicas=3).models
    assert list(direct.outputs) == ["event", "prong", "energy", "prong_energy", "shape"]
    for name, ours in direct.outputs.items():
        assert plain(stored.outputs[name].metrics) == plain(ours.metrics)
    pdg = abs(files.sample()["prong_true_pdg"])
    assert direct.outputs["shape"].coarse.counts[1].sum() == np.isin(pdg, (11, 22)).sum()


def test_results_print_briefly(further):
    evaluation = evaluate("in.root", further.path, replicas=3)
    assert "energy: bias" in repr(evaluation)
    event, energy = (evaluation.models[0].outputs[name] for name in ("event", "energy"))
    parts = evaluation, event, event.coarse, event.selectivity["nue"], event.calibration, energy
    assert max(len(repr(part)) for part in parts) < 700


def test_dune_classes_come_from_the_model(dune):
    with writing_report("out", "evaluate", "") as report:
        fill_report(report, evaluate(*dune, replicas=0))
    (found,) = read_numbers("out")["models"]
    assert found["event"]["coarse"]["classes"] == ["numu", "nue", "nc", "other"]
    assert len(found["prong"]["fine"]["classes"]) == 8
    assert found["event"]["against_energy"] == {}


def test_a_file_that_kept_only_some_scores_is_judged_on_those(model):
    keep = '["keep *", "drop tcvn_fine_*", "drop tcvn_ncid", "drop tcvn_prong_*"]'
    tcvn(
        f"run in.root --model {model} -o out.root",
        job=default_job(f"outputs.out.outputCommands: {keep}"),
    )
    stored, whole = result("out.root"), result("in.root", model)
    assert list(stored.event.selectivity) == ["numu", "nue", "cosmic"]
    assert stored.event.metrics["auc_nue"] == whole.event.metrics["auc_nue"]
    assert stored.event.coarse is stored.event.fine is stored.prong is None


def test_the_report_is_whole_offline_and_keeps_names_as_text(further):
    name = r"<b>$\nope$[red]"
    options = "--cut 'nhit < 150' --weight true_energy --against nprong --scores 'B:nue=-nhit'"
    printed = tcvn(f"evaluate in.root --model '{name}:{further.path}' {options} -o out")
    assert name in printed
    page, numbers = Path("out/index.html").read_text("utf-8"), read_numbers("out")
    assert [each["name"] for each in numbers["models"]] == [name, "B"]
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert set(re.findall('src="(.*?)"', page)) == set(numbers["files"])
    assert {path.name for path in Path("out").iterdir()} == {
        *numbers["files"],
        "index.html",
        "report.json",
    }
    assert "://" not in page
    assert "nhit &lt; 150" in page
    assert {"evaluate-energy-1-residuals.png", "evaluate-shape-roc.png"} < set(numbers["files"])
    assert numbers["models"][0]["event"]["metrics"]["recall"]["value"] > 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("in.root", "holds no scores; give --model"),
        ("in.root --label other", "no scores are labelled other"),
        ("in.root ./in.root --model demo", "given twice"),
        ("in.root --model demo --model demo", "given twice"),
        ("in.root --model a:demo --model a:demo", "the same name"),
        ("in.root --model gone.safetensors", "no such model file"),
        ("gone.root --model demo", "No such file"),
        ("in.root --model demo --event-truth true_mod", "did you mean true_mode"),
        ("data.root --model demo", "no truth"),
        ("mev.root --model demo", "does not fit the model"),
        ("in.root --model demo --weight true_energi", "did you mean true_energy"),
        ("in.root --model demo --weight 1/true_energy", "has the weight inf from 1/true_energy"),
        ("in.root --model demo --weight prong_energy", "must hold one number"),
        ("in.root --model demo --cut 'nhit < 0'", "no slice passes the cuts"),
        ("in.root --scores X:nue=1 --cut 'hit_energy > 0'", "not one for each prong"),
        ("--sample a:in.root --sample b:in.root --scores X:nue=1 --cut 0", "pass the cuts"),
        ("in.root --model demo --pot nan", "positive number of POT"),
        ("tau.root --model demo --pot 1e20", "tau.root records no POT"),
        ("in.root --model demo --background-rate 5", "at most 1"),
        ("in.root --scores X:nu_e=nhit", 'did you mean "nue"'),
        ("in.root --scores X:nue=prong_energy", "no class or number of prongs"),
        ("--sample a:in.root --model demo", "two or more samples"),
        ("--sample a:in.root --sample b:in.root --weight c:1 --model demo", 'no sample "c"'),
        ("tau.root --scores X:nue=1", "no scored slice has one of its classes"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(line, cause):
    files.write_ttree("data.root", files.sample(), true_pdg=None)
    files.write_ttree(
        "tau.root", files.sample(), true_pdg=[16] * 24, true_iscc=[1] * 24, prong_true_pdg=None
    )
    files.write_ttree(
        "mev.root", files.sample(), hit_energy=files.sample().arrays["hit_energy"] * 1e3
    )
    assert cause in tcvn(f"evaluate {line} -o out/report", status=1)
    assert not Path("out").exists()


def test_evaluation_and_display_need_no_torch():
    imports = "import tcvn_reco.analysis.evaluation.page, tcvn_reco.analysis.display, sys"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; sys.exit('torch' in sys.modules)"], check=True
    )
