"""Dense references for the sparse layers: torch's own operators in float64, with a mask."""

from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import nn

from tcvn_reco import sparse
from tcvn_reco.sparse import AvgPool2d, SparseTensor


def random_images(seed, batch, channels, shape, density):
    generator = torch.Generator().manual_seed(seed)
    active = torch.rand(batch, 1, *shape, generator=generator) < density
    return torch.randn(batch, channels, *shape, generator=generator) * active


def random_sparse(seed, batch=3, channels=4, shape=(12, 9), density=0.3):
    return SparseTensor.from_dense(random_images(seed, batch, channels, shape, density))


def mask_of(images):
    return (images != 0).any(1, keepdim=True).double()


def coarse_mask(mask, stride):
    return F.max_pool2d(mask, stride, stride, ceil_mode=True)


def padded(images, window, value=0.0):
    """So that unpadded windows, at the stride, lie where the docs say that ours do."""
    edges = []
    for extent, size, stride, dilation in zip(images.shape[2:], *window, strict=True):
        before = dilation * max(0, min((size - 1) // 2, size - stride))
        needed = (-(-extent // stride) - 1) * stride + dilation * (size - 1) + 1
        edges = [before, needed - before - extent, *edges]
    return F.pad(images, edges, value=value)


def dense_conv(images, mask, window, weight, bias=None):
    kernel = weight.permute(3, 2, 0, 1)
    out = F.conv2d(padded(images * mask, window), kernel, bias, window.stride, 0, window.dilation)
    return out * coarse_mask(mask, window.stride)


def dense_pool(images, mask, window, reduction):
    active = coarse_mask(mask, window.stride) > 0
    if reduction == "max":
        filled = padded(images.masked_fill(mask == 0, -1e30), window, -1e30)
        return F.max_pool2d(filled, window.size, window.stride) * active
    total, count = (
        F.avg_pool2d(padded(x, window), window.size, window.stride, divisor_override=1)
        for x in (images * mask, mask)
    )
    return total / count.clamp(min=1) * active


def assert_close(actual, expected, tolerance=2e-5):
    """Relative to the largest value, since a sum's error follows its terms and not its result."""
    scale = 1 + (float(expected.detach().abs().max()) if expected.numel() else 0)
    torch.testing.assert_close(
        actual.cpu().double(), expected.cpu().double(), rtol=0, atol=tolerance * scale
    )


def assert_same_function(out, inputs, expected, expected_inputs, tolerance=2e-5):
    """The values agree, and so do the gradients of a random projection of them."""
    assert_close(out, expected, tolerance)
    projection = torch.randn(out.shape, generator=torch.Generator().manual_seed(0))
    ours = torch.autograd.grad(out, inputs, projection.to(out))
    theirs = torch.autograd.grad(expected, expected_inputs, projection.to(expected))
    for actual, reference in zip(ours, theirs, strict=True):
        assert_close(actual, reference, tolerance)


def as_reference(*tensors):
    return [tensor.detach().cpu().double().requires_grad_() for tensor in tensors]


def check_against_dense(device, images, layer):
    images, layer = images.to(device).requires_grad_(), layer.to(device)
    ours = [images, layer.weight, layer.bias]
    theirs = as_reference(*ours)
    expected = dense_conv(theirs[0], mask_of(theirs[0]), layer.window, *theirs[1:])
    assert_same_function(layer(SparseTensor.from_dense(images)).to_dense(), ours, expected, theirs)


def check_pooling(device, images, layer):
    images = images.to(device).requires_grad_()
    (reference,) = as_reference(images)
    expected = dense_pool(reference, mask_of(reference), layer.window, layer.reduction)
    out = layer(SparseTensor.from_dense(images)).to_dense()
    assert_same_function(out, [images], expected, [reference])


def network():
    return nn.Sequential(
        sparse.Conv2d(4, 8, 5, stride=2),
        sparse.BatchNormPReLU(8),
        sparse.DenseBlock(8, 2, 4, bottleneck=6),
        sparse.Pointwise(nn.Tanh()),
        sparse.AvgPool2d(3, 2),
        sparse.MaxPool2d(2),
        sparse.GlobalPool("mean", "max"),
    )


def results(model, x, gradient=None):
    leaf = x.features.detach().requires_grad_()
    out = model(x.with_features(leaf))
    out = out if isinstance(out, torch.Tensor) else out.features
    gradient = torch.ones_like(out) if gradient is None else gradient
    return [out, *torch.autograd.grad(out, [leaf, *model.parameters()], gradient)]


def pool_in_worker(seeds):
    """A collate function. It is here because a spawned worker must be able to import it."""
    x = random_sparse(seeds[0])
    return x, AvgPool2d(3, 2)(x)


@contextmanager
def instruction_set(name):
    """A `Classifier` keeps the instruction set that it was made under."""
    usual = sparse.instruction_set()
    sparse.use_instruction_set(name)
    try:
        yield
    finally:
        sparse.use_instruction_set(usual)
