from pathlib import Path

import numpy as np
import pytest
import torch
from support.models import assert_same_scores, make_model, module_scores, random_slices

from tcvn_reco import Classifier, sparse
from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG
from tcvn_reco.errors import ModelError
from tcvn_reco.model import PRESETS, TransformerCVN


class Doubled(torch.nn.Sequential):
    def forward(self, x):
        return super().forward(super().forward(x))


def swapped(embed):
    return lambda maps: tuple(tokens.flip(1) for tokens in embed(maps))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("preset", PRESETS)
def test_a_loaded_model_is_the_saved_one(preset, path):
    model = make_model(PRESETS[preset]).train()
    model.save(path)
    assert model.training
    generator = torch.get_rng_state()
    loaded = TransformerCVN.load(path)
    assert torch.equal(torch.get_rng_state(), generator)
    assert loaded.config == model.config and not loaded.training
    assert all(parameter.requires_grad for parameter in loaded.parameters())
    batch = random_slices([2, 0], model.config.map_shape)
    assert_same_scores(module_scores(loaded, batch), module_scores(model.eval(), batch))


def test_saving_a_loaded_model_gives_the_same_bytes(path):
    model = make_model(
        map_shape=(3, 400, 280), max_pixel=None, event_classes=DUNE_EVENT, prong_classes=DUNE_PRONG
    )
    model.notes = {"text": 'νμ "CC"\n\\', "runs": [1, 2.5, None]}
    model.save(path)
    loaded = TransformerCVN.load(path)
    assert (loaded.config, loaded.notes) == (model.config, model.notes)
    loaded.save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_notes_take_numpy_and_torch_numbers_and_paths(path):
    model = make_model()
    model.notes = {"a": np.float32(0.5), "b": torch.arange(2), "c": Path("train.root")}
    model.save(path)
    assert Classifier(path).info.notes == {"a": 0.5, "b": [0, 1], "c": "train.root"}


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_any_precision_is_saved_as_float32(dtype, path):
    model = make_model().to(dtype)
    model.save(path)
    torch.testing.assert_close(
        TransformerCVN.load(path).state_dict(), model.float().state_dict(), rtol=0, atol=0
    )


def plain(head):
    return torch.nn.Linear(head.in_features, head.out_features)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda model: model.event_head.bias.data.fill_(torch.nan), "event_head.bias.* NaN"),
        (lambda model: model.notes.update(loss=float("nan")), "notes must be JSON"),
        (lambda model: model.notes.update(what=object()), "notes must be JSON"),
        (lambda model: model.notes.update(log="x" * 2**23), "header is over 8 MiB"),
        (lambda model: setattr(model, "notes", "text"), "expected dict for 'notes'"),
        (lambda model: model.slice_cnn.append(torch.nn.Tanh()), "no operator for Tanh"),
        (lambda model: model.slice_cnn.insert(2, Doubled(torch.nn.ReLU())), "Doubled.* of its own"),
        (lambda model: setattr(model, "energy", torch.nn.Linear(6, 1)), "energy.bias is no part"),
        (lambda model: setattr(model, "event_head", plain(model.event_head)), "by a Linear"),
        (lambda model: model.prong_cnn.register_forward_hook(lambda *call: -call[2]), "differs"),
        (lambda model: setattr(model, "embed", swapped(model.embed)), "differs"),
    ],
)
def test_a_model_that_could_not_be_read_back_leaves_the_old_file(spoil, cause, path):
    path.write_text("earlier")
    model = make_model()
    spoil(model)
    with pytest.raises(ModelError, match=cause):
        model.save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_the_engine_runs_relu_dropout_and_residual_blocks(path):
    model, batch = make_model(), random_slices([2, 1])
    block = sparse.Residual(sparse.Conv2d(5, 5, 3), torch.nn.ReLU(), torch.nn.Dropout(0.5))
    model.slice_cnn.insert(2, block)
    model.train().save(path)
    expected = module_scores(model.eval(), batch)
    assert_same_scores(Classifier(path).predict(batch, True), expected, 1e-4)


def test_a_changed_layer_runs_in_the_engine_but_is_not_rebuilt_as_another(path):
    model, batch = make_model(), random_slices([2, 1])
    model.slice_cnn[2] = sparse.MaxPool2d(3, 2)
    model.save(path)
    assert_same_scores(Classifier(path).predict(batch, True), module_scores(model, batch), 1e-4)
    with pytest.raises(ModelError, match="layers were changed"):
        TransformerCVN.load(path)
