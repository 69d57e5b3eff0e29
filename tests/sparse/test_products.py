"""Linear layers and bfloat16 products, on every instruction set."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support.sparse import (
    as_reference,
    assert_close,
    assert_same_function,
    instruction_set,
    random_sparse,
)

from tcvn_reco import sparse
from tcvn_reco.sparse import native


@pytest.fixture(params=sparse.instruction_sets(), scope="module", autouse=True)
def isa(request):
    with instruction_set(request.param):
        yield request.param


def small_integers(*shape):
    """bfloat16 holds these exactly, so both formats must give the exact result."""
    return torch.randint(-8, 9, shape).float().requires_grad_()


def assert_exactly_the_same_function(ours, reference, inputs, bfloat16):
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        out = ours(*inputs)
    with sparse.use_portable():
        expected = reference(*inputs)
    gradient = small_integers(*out.shape)
    assert torch.equal(out, expected)
    gradients = (torch.autograd.grad(y, inputs, gradient) for y in (out, expected))
    assert all(map(torch.equal, *gradients))


@settings(max_examples=40)
@given(st.integers(0, 300), st.integers(1, 140), st.integers(1, 140), st.booleans())
def test_linear_layers_of_any_size(rows, inputs, outputs, bfloat16):
    tensors = small_integers(rows, inputs), small_integers(outputs, inputs), small_integers(outputs)
    assert_exactly_the_same_function(native.linear, F.linear, tensors, bfloat16)


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(16, 70), st.integers(16, 70), st.sampled_from([1, 2]))
def test_convolutions_under_autocast(seed, inputs, outputs, stride):
    x = random_sparse(seed, channels=1, density=0.7)
    layer = sparse.Conv2d(inputs, outputs, 3, stride, bias=False)

    def convolve(features, weight):
        y = torch.func.functional_call(layer, {"weight": weight}, x.with_features(features))
        return y.features

    tensors = small_integers(len(x.features), inputs), small_integers(3, 3, inputs, outputs)
    assert_exactly_the_same_function(convolve, convolve, tensors, bfloat16=True)


def test_autocast_rounds_operands_to_nearest_and_only_where_that_is_faster(isa):
    x, weight = torch.randn(50, 40), torch.randn(30, 40)
    with torch.autocast("cpu", torch.bfloat16):
        out = native.linear(x, weight, None)
    if isa == "avx512bf16":
        x, weight = x.bfloat16(), weight.bfloat16()
    assert out.dtype == torch.float32
    assert_close(out, F.linear(*as_reference(x, weight)))


def test_a_dense_block_under_autocast_stays_close_to_float32():
    x = random_sparse(0, channels=24, density=0.6)
    block = sparse.DenseBlock(24, 2, 17, bottleneck=33)
    # With no kink in the activation, rounding cannot flip a gradient.
    for name, parameter in block.named_parameters():
        if name.endswith("slope"):
            torch.nn.init.ones_(parameter)
    inputs = [x.features.requires_grad_(), *(p for p in block.parameters() if p.dim() == 4)]
    with torch.autocast("cpu", torch.bfloat16):
        out = block(x).features
    assert_same_function(out, inputs, block(x).features, inputs, tolerance=0.02)
