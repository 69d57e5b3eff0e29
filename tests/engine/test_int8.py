"""int8 against float32, on every instruction set, and on weights that make rounding hard."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import TINY, assert_same_scores, make_model, random_slices
from support.sparse import instruction_set

from tcvn_reco import Classifier, SliceBatch, io, sparse
from tcvn_reco.errors import InputError

WIDE = TINY.replace(
    dict.fromkeys(("stem_channels", "bottleneck", "embedding", "feed_forward"), 40)
    | {"growth": 18, "width": 32}
)
BATCH = random_slices([2, 0, 5, 1])


@pytest.fixture(params=sparse.instruction_sets(), scope="module", autouse=True)
def isa(request):
    with instruction_set(request.param):
        yield


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(model):
        model.save(path := tmp_path_factory.mktemp("int8") / "model.safetensors")
        return path

    return save


def both(source, batch=BATCH):
    precisions = ("float32", "int8")
    return (Classifier(source, precision=it).predict(batch, embeddings=True) for it in precisions)


def assert_rounded_well(source):
    exact, rounded = both(source)
    for name in ("event_embedding", "prong_embeddings"):
        error = np.linalg.norm(rounded.outputs[name] - exact.outputs[name])
        assert 0 < error < 0.03 * np.linalg.norm(exact.outputs[name]), name


def test_the_shipped_model_keeps_its_scores_and_numbers():
    info = Classifier("demo").info
    with io.open_reader(io.EXAMPLE_FILE) as reader:
        exact, rounded = both("demo", reader.read().select(info).batch)
    for spec in info.outputs:
        moves = abs(rounded.outputs[spec.name] - exact.outputs[spec.name])
        if spec.number:
            assert np.percentile(moves / exact.outputs[f"{spec.name}_error"], 95) < 0.25
        else:
            assert np.percentile(moves.max(axis=1), 95) < 0.025


@settings(max_examples=3)
@given(st.lists(st.integers(16, 83), min_size=6, max_size=6))
def test_layers_of_any_width_are_close_and_do_not_depend_on_the_batch(saved, widths):
    names = ("stem_channels", "growth", "bottleneck", "embedding", "feed_forward", "width")
    path = saved(make_model(heads=1, **dict(zip(names, widths, strict=True))))
    assert_rounded_well(path)
    classifier = Classifier(path, precision="int8")
    together = classifier.predict(BATCH, embeddings=True)
    for index, maps in enumerate(BATCH.to_dense()):
        assert_same_scores(classifier.predict(maps, embeddings=True), together[index])


@pytest.mark.parametrize("sign", [1, -1])
@torch.no_grad()
def test_the_largest_bytes_on_both_sides_do_not_saturate(saved, sign):
    model = make_model(WIDE)
    for cnn in (model.slice_cnn, model.prong_cnn):
        *_, projection, norm, _ = cnn
        *_, last_norm = (part for part in cnn[:-3] if isinstance(part, sparse.BatchNormPReLU))
        last_norm.weight *= 0.01
        last_norm.bias.fill_(1)
        projection.weight.fill_(sign / projection.in_features)
        norm.running_mean.zero_()
        norm.running_var.fill_(1)
    assert_rounded_well(saved(model))


@torch.no_grad()
def test_channels_may_differ_in_size_by_any_factor(saved):
    """A norm that is c times larger, before weights c times smaller, is the same network."""
    model = make_model(WIDE)
    factors = 10 ** torch.linspace(-4, 4, WIDE.bottleneck)
    for block in model.modules():
        for *_, norm, convolution in block.layers if isinstance(block, sparse.DenseBlock) else ():
            norm.weight *= factors
            norm.bias *= factors
            convolution.weight /= factors[:, None]
    assert_rounded_well(saved(model))


@torch.no_grad()
def test_weights_and_rows_of_zeros(saved):
    model = make_model(WIDE)
    model.encoder.layers[0].mix.weight.zero_()
    model.encoder.project.weight[:, ::3] = 0
    model.encoder.project.weight[::3] = 0
    blank = SliceBatch.from_dense([np.zeros((2, *WIDE.map_shape), np.uint8)])
    exact, rounded = both(saved(model), blank)
    assert_same_scores(rounded, exact, 0.04)


def test_an_overflow_does_not_become_a_score(saved):
    path = saved(make_model(WIDE, max_pixel=None, pixel_scale=1e3))
    with pytest.raises(InputError, match="overflowed"):
        Classifier(path, precision="int8").predict(BATCH.to_dense()[0] * np.float32(1e36))
