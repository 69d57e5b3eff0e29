"""Further outputs, weights and cuts, against what the engine gives for the saved model."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from support.files import sample, write_ttree
from support.training import make_job, rows_of, run

from tcvn_reco import Classifier
from tcvn_reco.errors import Error
from tcvn_reco.io import open_reader
from tcvn_reco.training.batches import Batch
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.objective import Objective

OUTPUTS = {
    "visible": {"truth": "sum(hit_energy)", "unit": "GeV", "share": 3, "symmetric": True},
    "offset": {"truth": "true_energy - 2", "where": "true_iscc"},
    "prong_long": {"per": "prong", "truth": "prong_length > 100", "classes": ["no", "yes"]},
}


def scored(folder, path):
    classifier = Classifier(folder / "model.safetensors")
    chunk = open_reader(path).read()
    chosen = chunk.select(classifier.info)
    return classifier.info, chunk, chosen, classifier.predict(chosen.batch).outputs


def test_outputs_are_learned_declared_and_calibrated(files, tmp_path):
    validation = write_ttree(tmp_path / "validation.root", sample(96, 296))
    changes = {"outputs": OUTPUTS, "data.validation": [str(validation)], "schedule.passes": 8}
    changes |= {"optimizer.learningRate": 0.03, "optimizer.averageSteps": 5, "optimizer.clip": 5}
    best = run(files, tmp_path, changes | {"model.settings.width": 16})["best"]
    info, chunk, chosen, tables = scored(tmp_path, validation)

    assert (
        info.output("visible").number.logarithmic and not info.output("offset").number.logarithmic
    )
    assert (info.output("offset").truth, info.output("offset").where) == (
        "true_energy - 2",
        "true_iscc",
    )
    assert info.saw_prongs and info.pixel_spread.median == pytest.approx(9, abs=1)

    truth = np.array([sum(hits) for hits in chunk["hit_energy"].tolist()])
    low, median, high = np.percentile(tables["visible"] / truth, [15.87, 50, 84.13])
    assert median == pytest.approx(1, abs=0.01)
    assert best["visible_resolution"] == pytest.approx((high - low) / 2 / median, rel=0.05)
    assert best["visible_resolution"] < 0.7 * info.output("visible").number.spread
    covered = np.abs(tables["visible"] - truth) <= tables["visible_error"]
    assert covered.mean() == pytest.approx(0.68, abs=0.015)

    guess = np.full(len(chosen.prongs), 2)
    guess[chosen.prongs] = tables["prong_long"].argmax(1)
    long = chunk.flat("prong_length") > 100
    recall = np.mean([np.mean(guess[long == kind] == kind) for kind in (0, 1)])
    assert best["prong_long_recall"] == pytest.approx(recall)


def test_a_class_named_nutau_finds_its_slices(tmp_path):
    def with_taus(name, slices):
        pdg = np.where(slices["true_pdg"] == 12, -16, slices["true_pdg"])
        return write_ttree(tmp_path / name, slices, true_pdg=pdg)

    files = SimpleNamespace(
        train=with_taus("a.root", sample(0, 48)), validation=with_taus("b.root", sample(48, 64))
    )
    classes = ["numu", "nue", "nutau", "nc", "cosmic"]
    job = make_job(files, {"model.settings.event_classes": classes})
    prior = Inputs.of(job, tmp_path).network.config.outputs[0].prior
    assert prior == {"numu": 0.25, "nue": 0, "nutau": 0.25, "nc": 0.25, "cosmic": 0.25}


def test_a_weight_of_two_is_a_slice_given_twice(files, tmp_path):
    changes = {"data.weight": "1 + (true_energy > 2)", "outputs": {"e": {"truth": "true_energy"}}}
    job = make_job(files, changes)
    inputs = Inputs.of(job, tmp_path)
    objective, declaration = Objective(job, inputs).eval(), inputs.network.config
    examples = inputs.train.load(inputs.train.blocks[0])
    weighted = Batch.of(examples, declaration, inputs.train.mean_weight)
    repeats = np.repeat(np.arange(96), 1 + (sample(0, 96)["true_energy"] > 2))
    repeated = Batch.of(examples.take(repeats), declaration)
    for weights in repeated.weights.values():
        weights.fill_(1)
    ours, expected = objective(weighted)[1], objective(repeated)[1]
    for name in ("event_loss", "e_loss", "alone_e_loss"):
        assert ours[name].item() == pytest.approx(expected[name].item(), rel=1e-4)


def test_validation_takes_the_weights_and_the_cut(files, tmp_path):
    changes = {"data.weight": "1e-38 * (0.1 + true_energy)", "data.cut": "nhit > 40"}
    changes |= {"optimizer.learningRate": 0.03, "schedule.passes": 4}
    summary = run(files, tmp_path, changes)
    _, chunk, _, tables = scored(tmp_path, files.validation)
    kept, weights = chunk["nhit"] > 40, 0.1 + chunk["true_energy"]
    true, guess = chunk.truth.event.coarse, tables["event"].argmax(1)
    expected = balanced_accuracy_score(true[kept], guess[kept], sample_weight=weights[kept])
    assert summary["best"]["event_recall"] == pytest.approx(expected, rel=1e-5)
    assert (
        summary["left_out"]["validation"]["slices that fail the cut or have no weight"]
        == (~kept).sum()
    )
    assert float(rows_of(tmp_path / "steps.csv")[0]["event_loss"]) > 1


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"alone_e": {"truth": "nhit"}, "e": {"truth": "true_energy"}}, "alone_e. is a standard"),
        ({"size": {"truth": "nhit", "classes": ["small", "large"]}}, "size has nothing to learn"),
        ({"size": {"classes": ["small", "large"]}}, "size has nothing to learn"),
    ],
)
def test_an_output_that_would_stay_untrained_is_refused(files, tmp_path, outputs, message):
    with pytest.raises(Error, match=message):
        Inputs.of(make_job(files, {"outputs": outputs}), tmp_path)
