"""The transformer encoder, through which a slice and its prongs inform each other."""

from __future__ import annotations

from torch import Tensor, nn

from tcvn_reco.model.attention import Padding, attend
from tcvn_reco.model.config import ModelConfig
from tcvn_reco.model.linear import Linear


class EncoderLayer(nn.Module):
    """The original post-norm layer."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.heads = config.heads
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
        attended, weights = attend(self.qkv(x), self.heads, padding)
        x = self.attention_norm(x + self.dropout(self.mix(attended)))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x))), weights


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
