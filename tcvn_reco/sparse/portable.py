"""The sparse operations on stock torch operators: any device, any float type, any order of
gradient. The data only choose between equivalent branches, so a trace holds for every input.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from tcvn_reco.sparse.statistics import Normalisation
from tcvn_reco.sparse.tensor import AXIS, Sites, make_keys
from tcvn_reco.sparse.window import Window

# With fewer input channels or sites, multiplying by zeros costs less than leaving them out.
_WIDE = 16
_MANY = 128


def _coarsen(sites: Sites, window: Window) -> tuple[Sites, Tensor]:
    """The output sites, and the one that stands for each input."""
    rows, columns = window.stride
    keys = make_keys(sites.images, sites.rows // rows, sites.columns // columns)
    distinct, parents = torch.unique(keys, return_inverse=True)
    return sites.coarse(distinct, window), parents


def output_sites(sites: Sites, window: Window) -> Sites:
    return sites.cached(_coarsen, window)[0] if window.strided else sites


def _pairs(sites: Sites, window: Window) -> tuple[Tensor, Tensor, Tensor]:
    """The input, output and tap of every neighbour that exists, ordered by output.

    The sites under one line of a window are consecutive, so two searches find them all.
    """
    outputs = output_sites(sites, window)
    centres = outputs.keys
    if window.strided:
        rows, columns = window.stride
        centres = make_keys(outputs.images, outputs.rows * rows, outputs.columns * columns)
    (lines, width), (down, across), (top, left) = window.size, window.dilation, window.padding
    rows_at = torch.arange(lines, device=centres.device) * down - top
    starts = (centres[:, None] + (rows_at * AXIS - left)).view(-1)
    firsts = torch.searchsorted(sites.keys, starts)
    ends = torch.searchsorted(sites.keys, starts + ((width - 1) * across + 1))
    counts = ends - firsts
    line = torch.repeat_interleave(counts)
    inputs = (ends - counts.cumsum(0)).take(line) + torch.arange(line.size(0), device=line.device)
    column = sites.keys.take(inputs) - starts.take(line)
    if across > 1:
        under_tap = column % across == 0
        inputs, line, column = inputs[under_tap], line[under_tap], column[under_tap] // across
    output = line // lines
    return inputs, output, (line - output * lines) * width + column


def _rows_written(sites: Sites, window: Window, transposed: bool) -> int:
    return (sites if transposed else output_sites(sites, window)).keys.size(0)


def _table(sites: Sites, window: Window, transposed: bool) -> Tensor:
    """For each row to write and each tap, 1 + the row to read; 0 where there is none."""
    source, target, tap = _directed(sites, window, transposed)
    rows = _rows_written(sites, window, transposed)
    return source.new_zeros(rows * window.taps).scatter_(0, target * window.taps + tap, source + 1)


def _directed(sites: Sites, window: Window, transposed: bool) -> tuple[Tensor, Tensor, Tensor]:
    inputs, outputs, tap = sites.cached(_pairs, window)
    return (outputs, inputs, tap) if transposed else (inputs, outputs, tap)


def _bags(sites: Sites, window: Window) -> tuple[Tensor, Tensor]:
    """Each pair's row among the products of every input with every tap, and each output's first."""
    inputs, outputs, tap = sites.cached(_pairs, window)
    every = torch.arange(output_sites(sites, window).keys.size(0), device=inputs.device)
    return torch.add(tap, inputs, alpha=window.taps), torch.searchsorted(outputs, every)


def _by_tap(
    sites: Sites, window: Window, transposed: bool
) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
    """The rows to read and to write, tap after tap, and how many each tap has."""
    source, target, tap = _directed(sites, window, transposed)
    order = tap.argsort(stable=True)
    return source[order], target[order], tap.bincount(minlength=window.taps).unbind()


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
        source, target, counts = sites.cached(_by_tap, window, transposed)
        parts = features.index_select(0, source).split(counts)
        products = torch.cat([*map(torch.mm, parts, weight.reshape(-1, inputs, outputs))])
        out = _reduce(products, target, _rows_written(sites, window, transposed), "sum")
    elif outputs < inputs and not (transposed or window.strided or torch.is_grad_enabled()):
        # Multiplying first moves the narrower rows. Its backward pass is the slower one.
        products = features.mm(weight.permute(2, 0, 1, 3).reshape(inputs, -1))
        rows, firsts = sites.cached(_bags, window)
        out = F.embedding_bag(rows, products.view(-1, outputs), firsts, mode="sum")
    else:
        table = sites.cached(_table, window, transposed)
        gathered = F.pad(features, (0, 0, 1, 0)).index_select(0, table)
        out = gathered.view(-1, window.taps * inputs).mm(weight.reshape(-1, outputs))
    return out if bias is None else out + bias


def _reduce(features: Tensor, targets: Tensor, rows: int, reduction: str) -> Tensor:
    if features.element_size() < 4:  # in bfloat16, a sum of ones stops at 256
        return _reduce(features.float(), targets, rows, reduction).to(features.dtype)
    out = features.new_zeros(rows, features.size(1))
    if reduction == "sum":
        return out.index_add_(0, targets, features)
    counts = targets.new_zeros(rows).index_add_(0, targets, torch.ones_like(targets))[:, None]
    if reduction == "mean":
        return out.index_add_(0, targets, features) / counts.clamp(min=1)
    index = targets[:, None].expand_as(features)
    largest = out.fill_(-torch.inf).scatter_reduce(0, index, features, "amax")
    return largest.masked_fill(counts == 0, 0)


def pool(features: Tensor, sites: Sites, window: Window, reduction: str) -> Tensor:
    if window.strided and window.size == window.stride:
        targets = sites.cached(_coarsen, window)[1]
    else:
        inputs, targets, _ = sites.cached(_pairs, window)
        features = features.index_select(0, inputs)
    return _reduce(features, targets, output_sites(sites, window).keys.size(0), reduction)


def pool_images(features: Tensor, sites: Sites, reduction: str) -> Tensor:
    return _reduce(features, sites.images, sites.batch_size, reduction)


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
    if normalised.is_cpu and normalised.requires_grad:
        # The same function, but unlike PReLU's its backward pass is vectorised.
        return normalised.relu().lerp(normalised, slope)
    return torch.prelu(normalised, slope)
