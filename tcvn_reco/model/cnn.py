"""The sparse DenseNet that turns a map into one token."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from tcvn_reco.errors import InputError
from tcvn_reco.model.config import MAX_WIDTH, ModelConfig
from tcvn_reco.model.inputs import PixelFeatures
from tcvn_reco.model.linear import Linear
from tcvn_reco.sparse import AvgPool2d, BatchNormPReLU, Conv2d, DenseBlock, GlobalPool


class JoinViews(nn.Module):
    """Puts the rows of each map's images side by side."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, self.channels)


class TypeEmbedding(nn.Module):
    """Appends a learned vector, which tells the encoder what kind of map a token came from."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.vector = nn.Parameter(torch.empty(channels))
        if not self.vector.is_meta:  # where drawing would only import sympy
            nn.init.normal_(self.vector)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.vector.expand(x.size(0), -1)], 1)


def _check_width(channels: int) -> None:
    if channels > MAX_WIDTH:
        raise InputError(f"the CNN would have {channels} channels; the limit is {MAX_WIDTH}")


def make_cnn(config: ModelConfig, pixels: PixelFeatures) -> nn.Sequential:
    channels = config.stem_channels
    cnn = nn.Sequential(
        Conv2d(pixels.channels, channels, config.stem_kernel, config.stem_stride, bias=False),
        BatchNormPReLU(channels),
    )
    if config.stem_pool:
        cnn.append(AvgPool2d(3, 2))
    for index, layers in enumerate(config.blocks):
        if index > 0:
            narrower = config.transitions[index - 1] if config.transitions else channels // 2
            # An average commutes with a 1×1 convolution, and leaves it half the sites.
            cnn.extend([AvgPool2d(2), Conv2d(channels, narrower, 1, bias=False)])
            channels = narrower
        _check_width(channels + layers * config.growth)
        block = DenseBlock(channels, layers, config.growth, config.bottleneck)
        channels = block.out_channels
        cnn.extend([block, BatchNormPReLU(channels)])
    channels *= len(config.pooling) * pixels.images_per_map
    _check_width(channels)
    return cnn.extend(
        [
            GlobalPool(*config.pooling),
            JoinViews(channels),
            Linear(channels, config.embedding, bias=False),
            BatchNormPReLU(config.embedding),
            TypeEmbedding(config.type_embedding),
        ]
    )
