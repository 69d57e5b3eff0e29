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
    """Each token's slot in the flattened batch, followed by any unused slots."""

    @classmethod
    def of(cls, prong_counts: Tensor) -> Padding:
        """For the tokens of all slices, followed by those of all prongs."""
        slices, device = len(prong_counts), prong_counts.device
        slot = torch.arange(1 + (int(prong_counts.max()) if slices else 0), device=device)
        filled = slot <= prong_counts[:, None]
        tokens = (prong_counts.cumsum(0) - prong_counts + (slices - 1))[:, None] + slot
        tokens[:, 0] = torch.arange(slices, device=device)
        slots = tokens.masked_fill(~filled, torch.iinfo(tokens.dtype).max).flatten().argsort()
        return cls(tokens * filled, filled, slots)

    @classmethod
    def of_pairs(cls, prongs: Tensor) -> Padding:
        """As `of`, with one prong a slice and a slice for each row. Unlike that, it traces."""
        tokens = (
            torch.arange(2 * prongs.size(0), device=prongs.device)
            .view(2, prongs.size(0))
            .t()
            .contiguous()
        )
        return cls(tokens, torch.ones_like(tokens, dtype=torch.bool), tokens.flatten().argsort())


def attend(qkv: Tensor, heads: int, padding: Padding | None) -> tuple[Tensor, Tensor]:
    """The attended values, and the weights. Without padding, `qkv` is a single slice's."""
    if padding is not None and backend_for(qkv) is native:
        return _Attend.apply(qkv, heads, padding)
    tokens, width = qkv.size(0), int(qkv.size(1)) // 3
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
    if padding is not None:
        attended = attended.index_select(0, padding.slots[:tokens])
    return attended, weights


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
