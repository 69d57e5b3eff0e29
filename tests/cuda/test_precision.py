import copy

import pytest
import torch
from support.sparse import (
    as_reference,
    assert_close,
    assert_same_function,
    dense_conv,
    dense_pool,
    mask_of,
    network,
    random_images,
    random_sparse,
)

from tcvn_reco import sparse
from tcvn_reco.sparse import SparseTensor

halves = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


@halves
@pytest.mark.parametrize("window", [(3,), (7, 2)], ids=str)
def test_convolution_in_16_bits_rounds_only_its_result(kernels, dtype, window):
    layer = sparse.Conv2d(40, 35, *window).to(kernels, dtype)
    images = random_images(0, 2, 40, (20, 20), 0.5).to(kernels, dtype).requires_grad_()
    ours = [images, *layer.parameters()]
    theirs = as_reference(*ours)
    expected = dense_conv(theirs[0], mask_of(theirs[0]), layer.window, *theirs[1:])
    out = layer(SparseTensor.from_dense(images)).to_dense()
    assert out.dtype == dtype
    assert_same_function(out, ours, expected, theirs, torch.finfo(dtype).eps)


@halves
def test_pooling_in_16_bits_rounds_only_its_result(kernels, dtype):
    images = random_images(0, 2, 9, (12, 12), 0.5).to(kernels, dtype).requires_grad_()
    (reference,), layer = as_reference(images), sparse.AvgPool2d(3, 2)
    expected = dense_pool(reference, mask_of(reference), layer.window, "mean")
    out = layer(SparseTensor.from_dense(images)).to_dense()
    assert_same_function(out, [images], expected, [reference], torch.finfo(dtype).eps)


@halves
def test_long_sums_do_not_stall_in_16_bits(device, dtype):
    x = SparseTensor.from_dense(torch.ones(1, 2, 64, 64, device=device, dtype=dtype))
    assert sparse.GlobalPool("sum", "mean")(x).tolist() == [[4096, 4096, 1, 1]]


@halves
def test_every_16_bit_value_survives_a_maximum(kernels, dtype):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).view(1, -1).to(kernels)
    x = random_sparse(0, 1, 1, (1, 1), 1).to(kernels).with_features(values)
    torch.testing.assert_close(sparse.GlobalPool("max")(x), values, rtol=0, atol=0, equal_nan=True)


def test_float32_keeps_all_its_bits(device):
    layer = sparse.Conv2d(64, 64, 3, bias=False).to(device)
    layer.weight.data.zero_()[1, 1] = torch.eye(64)
    x = random_sparse(0, channels=64).to(device)
    assert torch.equal(layer(x).features, x.features)


@halves
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("half_input", [True, False])
def test_autocast_has_one_rule_for_training_and_evaluation(kernels, dtype, training, half_input):
    model, x = network().train(training), random_sparse(0, shape=(30, 30)).to(dtype)
    expected = copy.deepcopy(model).double()(x.to(torch.float64))
    model, x = model.to(kernels), x.to(kernels, dtype if half_input else torch.float32)
    with torch.autocast(kernels.type, dtype), torch.set_grad_enabled(training):
        assert model[0](x).features.dtype == dtype
        out = model(x)
    assert_close(out, expected, 4 * torch.finfo(dtype).eps)
    if training:
        gradients = torch.autograd.grad(out.sum(), list(model.parameters()))
        assert all(g.dtype == torch.float32 and g.isfinite().all() for g in gradients)
