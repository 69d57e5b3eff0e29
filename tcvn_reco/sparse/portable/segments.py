"""Sums, means and maxima over groups of rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Segments(NamedTuple):
    """Groups of a matrix's rows."""

    owners: Tensor
    """(rows,): each row's group."""
    sizes: Tensor
    """(groups, 1): each group's rows, or 1 if it has none."""
    starts: Tensor | None = None
    """(groups + 1,): each group's first row, if the rows are in the order of their groups."""


def reduce(features: Tensor, segments: Segments, reduction: str) -> Tensor:
    """Each group's "sum", "mean" or "max"; 0 for a group without rows."""
    if features.element_size() < 4:  # in bfloat16, a sum of ones stops at 256
        return reduce(features.float(), segments, reduction).to(features.dtype)
    if reduction == "mean":
        return reduce(features, segments, "sum") / segments.sizes
    if not torch.jit.is_tracing():
        return _Reduce.apply(features, segments, reduction)
    # A trace must run where there is only libtorch.
    out = features.new_zeros(segments.sizes.size(0), features.size(1))
    if reduction == "sum":
        return out.index_add_(0, segments.owners, features)
    index = segments.owners[:, None].expand_as(features)
    return out.scatter_reduce_(0, index, features, "amax", include_self=False)


class _Reduce(torch.autograd.Function):
    """Through torch-geometric, which uses torch-scatter where that is installed.

    The gradient is ours: theirs treat tied maxima in different ways, and some have no derivative.
    """

    @staticmethod
    def forward(features: Tensor, segments: Segments, reduction: str) -> Tensor:
        from torch_geometric.utils import scatter, segment  # takes over a second

        if segments.starts is not None and reduction == "sum":  # its maximum drops infinities
            return segment(features.detach(), segments.starts, reduction)
        return scatter(features.detach(), segments.owners, 0, len(segments.sizes), reduction)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Segments, str], output: Tensor) -> None:
        features, ctx.segments, reduction = inputs
        ctx.save_for_backward(*((features, output) if reduction == "max" else ()))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        owners = ctx.segments.owners
        if not (saved := ctx.saved_tensors):
            return gradient.index_select(0, owners), None, None
        features, out = saved
        tied = (features == out.index_select(0, owners)).to(gradient.dtype)
        ties = reduce(tied, ctx.segments, "sum").clamp(min=1)
        return (gradient / ties).index_select(0, owners) * tied, None, None
