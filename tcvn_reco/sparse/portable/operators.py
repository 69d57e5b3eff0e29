"""Convolution, pooling and batch norm on stock torch operators."""

from __future__ import annotations

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from tcvn_reco.sparse.portable import tables
from tcvn_reco.sparse.portable.levels import next_level
from tcvn_reco.sparse.portable.segments import reduce
from tcvn_reco.sparse.statistics import Normalisation
from tcvn_reco.sparse.tensor import Sites
from tcvn_reco.sparse.window import Window

# With fewer input channels or sites, multiplying by zeros costs less than leaving them out.
_WIDE = 16
_MANY = 128
# A grid of at most this area has so few sites that fetching the weights costs more than using them.
_SMALL = 160


def convolve(
    features: Tensor,
    sites: Sites,
    window: Window,
    weight: Tensor,
    bias: Tensor | None,
    transposed: bool = False,
) -> Tensor:
    """`sites` are the window's inputs; a transposed convolution writes to them."""
    inputs, outputs = (int(extent) for extent in weight.shape[2:])
    if window.pointwise:
        out = features.mm(weight.view(inputs, outputs))
    elif inputs >= _WIDE and features.is_cpu and features.size(0) >= _MANY:
        # A product for each tap skips the absent neighbours. For a GPU it is too many launches.
        source, target, counts = sites.cached(tables.pairs_by_tap, window, transposed)
        parts = features.index_select(0, source).split(counts)
        products = torch.cat([*map(torch.mm, parts, weight.reshape(-1, inputs, outputs))])
        written = sites.cached(tables.table, window, transposed).size(0)
        out = products.new_zeros(written, outputs).index_add_(0, target, products)
    elif torch.jit.is_tracing() and sites.shape[0] * sites.shape[1] <= _SMALL and not transposed:
        # Each output is a sum of rows of the weight. Those of absent neighbours are never fetched.
        source, rows, firsts = sites.cached(tables.weight_bags, window, inputs)
        factors = features.index_select(0, source).view(-1)
        out = weighted_sums(weight.reshape(-1, outputs), rows, firsts, factors)
    elif outputs < inputs and _suits_bags(features) and not (transposed or window.strided):
        # Multiplying first moves the narrower rows.
        products = features.mm(weight.permute(2, 0, 1, 3).reshape(inputs, -1))
        rows, firsts = sites.cached(tables.product_bags, window)
        out = F.embedding_bag(rows, products.view(-1, outputs), firsts, mode="sum")
    else:
        gathered = _gather(features, sites.cached(tables.table, window, transposed), 0)
        out = gathered.view(-1, window.taps * inputs).mm(weight.reshape(-1, outputs))
    return out if bias is None else out + bias


def pool(features: Tensor, sites: Sites, window: Window, reduction: str) -> Tensor:
    if window.strided and window.size == window.stride:
        return reduce(features, next_level(sites, window).cells, reduction)
    if reduction == "mean" and _suits_bags(features) and features.element_size() >= 4:
        rows, _, firsts = sites.cached(tables.pairs, window)
        return F.embedding_bag(rows, features, firsts, mode="mean")
    table = sites.cached(tables.table, window, False)
    gathered = _gather(features, table, -torch.inf if reduction == "max" else 0)
    gathered = gathered.view(-1, window.taps, features.size(1))
    if reduction == "max":
        return gathered.amax(1)
    return gathered.sum(1) / (table != 0).sum(1, keepdim=True)


def pool_images(features: Tensor, sites: Sites, reduction: str) -> Tensor:
    return reduce(features, sites.cached(tables.images), reduction)


def weighted_sums(matrix: Tensor, rows: Tensor, firsts: Tensor, factors: Tensor) -> Tensor:
    """Sums of `matrix[rows] * factors`, over the ranges that start at `firsts`."""
    return F.embedding_bag(rows, matrix, firsts, mode="sum", per_sample_weights=factors)


def _suits_bags(features: Tensor) -> bool:
    """Their backward pass is slow, and the host would wait for a GPU to list their rows."""
    return features.is_cpu and not torch.is_grad_enabled()


def _gather(features: Tensor, table: Tensor, absent: float) -> Tensor:
    # Unlike padding, this is one launch, and none in the backward pass.
    row = _row(absent, int(features.size(1)), features.dtype, features.device)
    return torch.cat([row, features]).index_select(0, table.flatten())


@cache
def _row(value: float, channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.full((1, channels), value, dtype=dtype, device=device)


def norm_act(features: Tensor, norm: Normalisation) -> Tensor:
    if torch.jit.is_tracing() and not norm.training:
        # Freezing computes these once. It would fold a `batch_norm` into the linear layer before
        # it, and so change the results of any other reader of that layer.
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = norm.bias - norm.running_mean * scale
        return torch.prelu(torch.addcmul(shift, features, scale), norm.slope)
    normalised = torch.batch_norm(
        features,
        norm.weight,
        norm.bias,
        norm.running_mean,
        norm.running_var,
        norm.uses_batch(features.size(0)),
        norm.momentum,
        norm.eps,
        False,
    )
    slope = norm.slope.to(normalised.dtype)
    if normalised.is_cpu and normalised.requires_grad and normalised.size(0) >= _MANY:
        # The same function, but unlike PReLU's its backward pass is vectorised.
        return normalised.relu().lerp(normalised, slope)
    return torch.prelu(normalised, slope)
