"""Self-attention among the tokens of each slice."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tcvn_reco import _core
from tcvn_reco.sparse import native
from tcvn_reco.sparse.backend import backend_for
from tcvn_reco.sparse.native import as_array


class Padding(NamedTuple):
    """Where tokens go in a padded batch. Only attention pays for the padding."""

    tokens: Tensor
    """(slices, longest): the token in each slot; the slice's own comes first."""
    filled: Tensor
    """(slices, longest): whether the slot is in use."""
    slots: Tensor
    """(tokens,): each token's slot in the flattened batch."""

    @classmethod
    def of(cls, prong_counts: Tensor) -> Padding:
        """For the tokens of all slices, followed by those of all prongs."""
        # The import takes seconds, and a single slice needs no padding.
        from torch_geometric.utils import to_dense_batch

        slices = torch.arange(len(prong_counts), device=prong_counts.device)
        owners, order = torch.cat([slices, torch.repeat_interleave(prong_counts)]).sort(stable=True)
        longest = None if len(slices) else 1
        tokens, filled = to_dense_batch(order, owners, 0, longest, len(slices))
        slots = torch.empty_like(order).scatter_(0, order, filled.flatten().nonzero()[:, 0])
        return cls(tokens, filled, slots)


def attend(qkv: Tensor, heads: int, padding: Padding | None) -> tuple[Tensor, Tensor]:
    """The attended values, and the weights. Without padding, `qkv` is a single slice's."""
    if padding is not None and backend_for(qkv) is native:
        return _Attend.apply(qkv, heads, padding)
    width = int(qkv.size(1)) // 3
    if padding is None:
        qkv = qkv.view(1, -1, 3, heads, width // heads)
    else:
        qkv = qkv.index_select(0, padding.tokens.flatten())
        qkv = qkv.view(*padding.tokens.shape, 3, heads, width // heads)
    queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind()
    affinity = queries @ keys.transpose(2, 3) * (width // heads) ** -0.5
    if padding is not None:
        affinity = affinity.masked_fill(~padding.filled[:, None, None], -torch.inf)
    weights = affinity.softmax(-1)
    attended = (weights @ values).transpose(1, 2).reshape(-1, width)
    return attended if padding is None else attended.index_select(0, padding.slots), weights


class _Attend(torch.autograd.Function):
    """Our kernels skip the padding, which is most of a batch."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, heads: int, padding: Padding) -> tuple[Tensor, Tensor]:
        slices, longest = padding.tokens.shape
        ctx.layout = layout = heads, padding.tokens.numpy(), padding.filled.sum(1).numpy()
        out = native.empty(qkv.size(0), qkv.size(1) // 3)
        weights = qkv.new_zeros(slices, heads, longest, longest)
        results = weights.flatten(1).numpy(), out.numpy()
        _core.attend(as_array(qkv), *layout, *results, native.threads())
        ctx.save_for_backward(qkv, weights)
        return out, weights

    @staticmethod
    @native.first_order
    def backward(ctx: Any, gradient: Tensor, d_weights: Tensor) -> tuple[Tensor | None, ...]:
        qkv, weights = ctx.saved_tensors
        layout: tuple[int, Any, Any] = ctx.layout
        d_qkv = native.empty(*qkv.shape).zero_()
        _core.attend_backward(
            as_array(qkv),
            *layout,
            as_array(weights.flatten(1)),
            as_array(gradient),
            as_array(d_weights.flatten(1)).copy(),
            d_qkv.numpy(),
            native.threads(),
        )
        return d_qkv, None, None
