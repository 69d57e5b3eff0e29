"""TorchScript in the place of a model file: our own exports, and other people's."""

import pickle
import shutil

import numpy as np
import pytest
import torch
import uproot
from click.testing import CliRunner
from support.models import assert_same_scores, random_slice, random_slices

from tcvn_reco import Classifier
from tcvn_reco.cli import main
from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.io import EXAMPLE_FILE
from tcvn_reco.scoring.script_operators import quietly


class Foreign(torch.nn.Module):
    """Class k's score is in proportion to 1 + k times the number of hits."""

    def __init__(self, area=16000, events=4, prongs=9, normalises=True):
        super().__init__()
        self.area, self.events, self.prongs, self.normalises = area, events, prongs, normalises

    def scores(self, hits, classes: int):
        weights = 1 + hits[:, None] * torch.arange(classes)
        return weights / weights.sum(1, keepdim=True) if self.normalises else weights

    def forward(self, x):
        assert x.dim() == 1 and x.dtype == torch.float32
        hits = (x.view(-1, self.area) > 0).sum(1)
        return self.scores(hits[:1], self.events)[0], self.scores(hits[1:], self.prongs), hits


@pytest.fixture
def foreign(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(module=None, **settings):
        with quietly():
            torch.jit.script(module or Foreign(**settings)).save("theirs.pt")
        return "theirs.pt"

    return write


def run(*arguments):
    command = ["run", "-s", EXAMPLE_FILE, "-n", 20, *arguments]
    return CliRunner().invoke(main, [*map(str, command)], catch_exceptions=False)


@pytest.mark.parametrize("kind", ["portable", "native"])
@pytest.mark.parametrize("embeddings", [False, True])
def test_our_export_scores_as_its_model_does(exported, kind, embeddings):
    file, batch = exported("further", kind), random_slices([2, 0, 3])
    classifier = pickle.loads(pickle.dumps(Classifier(file.path, threads=2)))
    assert classifier.info.declared() == file.classifier.info.declared()
    for maps in (batch, batch.to_dense(), batch.to_dense()[1], batch.take([]), []):
        ours, expected = (each.predict(maps, embeddings) for each in (classifier, file.classifier))
        for name, table in expected.outputs.items():
            np.testing.assert_allclose(ours.outputs[name], table, 1e-4, 1e-4, strict=True)


def test_a_bad_pixel_names_its_slice(exported):
    slices = [random_slice(0, 1), random_slice(1, 1) * 100.0]
    with pytest.raises(InputError, match=r"slice 1: .*from 0 to 255"):
        Classifier(exported("tiny", "portable").path).predict(slices)


def test_a_foreign_model_of_dunes_shape(foreign):
    maps = np.zeros((2, 3, 400, 280), np.float32)
    maps[0, 2, 399, :2] = maps[1, 0, 5, 5] = 1e4
    classifier = Classifier(foreign(area=336_000, prongs=8), preset="dune")
    scores = classifier.predict([maps, maps[:1]])
    np.testing.assert_allclose(scores.event, np.array([[1, 3, 5, 7]] * 2) / 16)
    np.testing.assert_allclose(scores.prongs, [np.arange(1, 9) / 36], 1e-6)
    np.testing.assert_allclose(scores.prongs_coarse, np.array([[1, 2, 3, 4 + 6 + 7, 5]]) / 28, 1e-6)
    assert classifier.info.prong_choice.limit == 20
    assert_same_scores(pickle.loads(pickle.dumps(classifier)).predict([maps, maps[:1]]), scores)
    with pytest.raises(InputError, match="no embeddings"):
        classifier.predict(maps, embeddings=True)


def test_a_job_runs_both(foreign, exported):
    file = exported("tiny", "portable")
    assert run("--model", file.classifier.info.path, "-o", "model.root").exit_code == 0
    assert run("--model", file.path, "-o", "export.root").exit_code == 0
    model, export = (uproot.open(f"{name}.root:slices") for name in ("model", "export"))
    np.testing.assert_allclose(export["tcvn_numuid"].array(), model["tcvn_numuid"].array(), 1e-4)

    assert "--preset" in run("--model", foreign(), "-o", "theirs.root").output
    preset = "--set", 'physics.producers.tcvn.preset: "paper"'
    assert run("--model", foreign(), *preset, "-o", "theirs.root").exit_code == 0
    theirs = uproot.open("theirs.root:slices")
    assert (theirs["tcvn_cosmicid"].array() > theirs["tcvn_ncid"].array()).to_numpy().all()
    assert "tcvn_fine_numu_qe" not in theirs  # it gave only the coarse classes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"area": 336_000}, r"does not answer DUNE's call for maps of \(2, 100, 80\)"),
        ({"area": 8000}, "for 2 prongs it gave scores of shape"),
        ({"prongs": 8}, "8 scores for each prong, and the preset has 9 fine and 5 coarse"),
        ({"normalises": False}, "not probabilities"),
        ({"module": torch.nn.ReLU()}, "must return a tuple"),
    ],
)
def test_a_foreign_model_that_does_not_fit_is_refused_at_once(foreign, settings, message):
    with pytest.raises(ModelError, match=message):
        Classifier(foreign(**settings), preset="paper")


def test_code_runs_only_where_the_user_named_it(foreign, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.jit, "load", lambda *_: pytest.fail("it ran the code"))
    (tmp_path / "shelf").mkdir()
    for name in ("shelf/model.torchscript", "model.safetensors"):
        shutil.copy(foreign(), name)
    monkeypatch.setenv("FW_SEARCH_PATH", str(tmp_path / "shelf"))
    assert "not taken from FW_SEARCH_PATH" in run("--model", "model.torchscript").output
    with pytest.raises(ModelError, match="not a tcvn-reco model file"):
        Classifier("model.safetensors", preset="paper")


def test_a_checkpoint_or_another_precision_is_refused(foreign, exported):
    torch.save({"weight": torch.ones(3)}, "weights.pt")
    with pytest.raises(ModelError, match="checkpoint"):
        Classifier("weights.pt")
    with pytest.raises(InputError, match="runs on the CPU in float32"):
        Classifier(exported("tiny", "native").path, precision="int8")
