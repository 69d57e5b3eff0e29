"""The transformer encoder, through which a slice and its prongs inform each other."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tcvn_reco.model.config import ModelConfig
from tcvn_reco.model.linear import Linear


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


class EncoderLayer(nn.Module):
    """The original post-norm layer."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.heads = config.heads
        self.head_width = width // config.heads
        self.qkv = Linear(width, 3 * width)
        self.mix = Linear(width, width)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            Linear(width, config.feed_forward), nn.GELU(), Linear(config.feed_forward, width)
        )
        self.feed_forward_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, padding: Padding | None) -> tuple[Tensor, Tensor]:
        """The tokens, and the attention weights. Without padding, `x` is a single slice."""
        qkv = self.qkv(x)
        # On a CPU, converting these small matrices would take longer than multiplying them.
        with torch.autocast("cpu", enabled=False):
            attended, weights = self._attend(qkv, padding)
        x = self.attention_norm(x + self.dropout(self.mix(attended)))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x))), weights

    def _attend(self, qkv: Tensor, padding: Padding | None) -> tuple[Tensor, Tensor]:
        if padding is None:
            qkv = qkv.view(1, -1, 3, self.heads, self.head_width)
        else:
            qkv = qkv.index_select(0, padding.tokens.flatten())
            qkv = qkv.view(*padding.tokens.shape, 3, self.heads, self.head_width)
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind()
        affinity = queries @ keys.transpose(2, 3) * self.head_width**-0.5
        if padding is not None:
            affinity = affinity.masked_fill(~padding.filled[:, None, None], -torch.inf)
        weights = affinity.softmax(-1)
        attended = (weights @ values).transpose(1, 2).reshape(-1, self.heads * self.head_width)
        if padding is not None:
            attended = attended.index_select(0, padding.slots)
        return attended, weights


class Encoder(nn.Module):
    """There is no position embedding: prongs have no order."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.project = Linear(config.embedding + config.type_embedding, config.width)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))

    def forward(self, tokens: Tensor, padding: Padding | None) -> tuple[Tensor, list[Tensor]]:
        x, attention = self.project(tokens), []
        for layer in self.layers:
            x, weights = layer(x, padding)
            attention.append(weights)
        return x, attention
