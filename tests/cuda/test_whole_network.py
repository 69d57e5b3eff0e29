"""TransformerCVN and Classifier as a GPU runs them."""

import copy
import pickle

import numpy as np
import pytest
import torch
from support.sparse import assert_close, assert_same_function

from tcvn_reco import Classifier, SliceBatch, SparseMaps
from tcvn_reco.errors import InputError
from tcvn_reco.model import TransformerCVN
from tcvn_reco.scoring import classifier, torch_engine

pytest.importorskip("torch_geometric")

SHAPE = (2, 100, 80)
SMALL = {"stem_channels": 8, "growth": 4, "embedding": 16, "width": 16, "feed_forward": 16}


def small_model(preset, **changes):
    narrow = {"blocks": (1, 2, 1, 1, 1), "bottleneck": 6} if preset == "paper" else {}
    return TransformerCVN.from_preset(preset, **SMALL, **narrow, encoder_layers=1, **changes)


def random_slices(prong_counts=(2, 0, 5, 1, 3, 1)):
    random, slices = np.random.default_rng(0), []
    for count in prong_counts:
        maps, patch = np.zeros((1 + count, *SHAPE), np.float32), (1 + count, 2, 20, 12)
        maps[:, :, 5:25, 34:46] = random.integers(1, 256, patch) * (random.random(patch) < 0.1)
        slices.append(maps)
    slices[0][1] = 0
    return slices


def logits(model, batch):
    out = model(batch)
    return torch.cat([out.event_logits.flatten(), out.prong_logits.flatten()])


@pytest.mark.parametrize("preset", ["paper", "compact"])
def test_a_training_step_matches_float64(device, preset):
    model, batch = small_model(preset), SliceBatch.from_dense(random_slices())
    for name, parameter in model.named_parameters():
        if name.endswith("slope"):  # at a kink, rounding decides which gradient a value gets
            parameter.data.fill_(1)
    reference = copy.deepcopy(model).double()
    out, expected = logits(model.to(device), batch), logits(reference, batch)
    assert_same_function(out, [*model.parameters()], expected, [*reference.parameters()], 1e-4)


@pytest.mark.parametrize("preset", ["paper", "compact"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_stays_near_float32(device, preset, dtype):
    model, batch = small_model(preset).to(device).eval(), SliceBatch.from_dense(random_slices())
    with torch.autocast(device.type, dtype):
        out = logits(model, batch)
    assert_close(out, logits(model, batch), 8 * torch.finfo(dtype).eps)
    out.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("preset", ["paper", "compact"])
def test_no_tensor_is_made_on_the_default_device(device, preset):
    """That would be the CPU when the model is on a GPU."""
    model = small_model(preset).to(device)
    maps = model.tensors_of(SliceBatch.from_dense(random_slices()))
    with torch.device("meta"):
        out = model(maps)
        coarse = model.event_head.coarse(out.event_logits)
        (coarse.sum() + out.prong_logits.sum()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.fixture
def classifiers(device, tmp_path, monkeypatch):
    """Makes one on the C++ engine, and one that takes a GPU's route."""

    def make(model):
        model.save(tmp_path / "model.safetensors")
        on_cpu = Classifier(tmp_path / "model.safetensors")
        if device.type == "cpu":  # torch takes this name for the CPU, and Classifier does not
            monkeypatch.setattr(classifier, "check_device", lambda _: "cpu:0")
        return on_cpu, Classifier(tmp_path / "model.safetensors", threads=2, device="cuda")

    return make


def assert_same_scores(actual, expected):
    for name, table in expected.outputs.items():
        np.testing.assert_allclose(actual.outputs[name], table, atol=2e-5, strict=True)


@pytest.mark.parametrize("preset", ["paper", "compact"])
@pytest.mark.parametrize("embeddings", [False, True])
def test_classifier_gives_the_engines_scores(classifiers, preset, embeddings):
    on_cpu, on_gpu = classifiers(small_model(preset))
    slices = random_slices()
    batch = SliceBatch.from_dense(slices)
    for maps in (slices, slices[0], slices[1], slices[1] * 0, batch, batch.take([]), []):
        with torch.autocast("cpu"):  # the caller's, which must not lower the precision
            actual = on_gpu.predict(maps, embeddings)
        assert_same_scores(actual, on_cpu.predict(maps, embeddings))
    assert_same_scores(pickle.loads(pickle.dumps(on_gpu)).predict(batch), on_cpu.predict(batch))


@pytest.mark.parametrize("limit", ["_PIXELS_AT_ONCE", "_MAPS_AT_ONCE", "_ATTENTION_AT_ONCE"])
def test_a_large_batch_is_scored_in_groups(classifiers, monkeypatch, limit):
    on_cpu, on_gpu = classifiers(small_model("compact"))
    monkeypatch.setattr(torch_engine, limit, 12)
    calls = []
    on_gpu._engine._network.register_forward_hook(lambda *_: calls.append(1))
    assert_same_scores(on_gpu.predict(random_slices()), on_cpu.predict(random_slices()))
    assert len(calls) > 1


def test_classifier_refuses_what_the_engine_refuses(classifiers):
    def one_map(pixels, values):
        maps = SparseMaps(SHAPE, np.array([0, len(pixels)]), np.array(pixels), np.array(values))
        return SliceBatch(maps, SparseMaps.blank(0, SHAPE), np.array([0]))

    on_cpu, on_gpu = classifiers(small_model("paper"))
    bad = [one_map([3], [value]) for value in (-1, 256, np.nan, np.inf)]
    bad += [one_map(pixels, [1, 1]) for pixels in ([3, 3], [4, 3], [-1, 3], [3, 16000])]
    for maps in (*bad, np.ones((1, 2, 80, 100)), np.ones((0, *SHAPE)), np.ones(SHAPE)):
        with pytest.raises(InputError) as expected:
            on_cpu.predict(maps)
        with pytest.raises(InputError) as actual:
            on_gpu.predict(maps)
        assert str(actual.value) == str(expected.value)
    with pytest.raises(InputError, match='"int8" is for the CPU'):
        Classifier(on_cpu.info.path, precision="int8", device="cuda")


def test_classifier_refuses_an_overflow(classifiers):
    _, on_gpu = classifiers(small_model("paper", max_pixel=None, pixel_scale=1e3))
    with pytest.raises(InputError, match="overflowed"):
        on_gpu.predict(random_slices()[0] * 1e36)
