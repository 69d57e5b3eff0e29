"""The paper's CNN as other libraries would run it. These are for timing: their scores differ."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn

from tcvn_reco import sparse
from tcvn_reco.model import TransformerCVN
from tcvn_reco.sparse import SparseTensor


class DenseCNN(nn.Module):
    """The same layers on whole images, channels last, as cuDNN prefers."""

    def __init__(self, cnn: nn.Sequential) -> None:
        super().__init__()
        end = next(i for i, layer in enumerate(cnn) if isinstance(layer, sparse.GlobalPool))
        self.layers = nn.ModuleList(map(self.translate, cnn[:end]))
        self.tail = nn.Sequential(*cnn[end + 1 :])

    def translate(self, layer: nn.Module) -> nn.Module:
        if isinstance(layer, sparse.DenseBlock):
            return nn.ModuleList(self.chain(*map(self.translate, part)) for part in layer.layers)
        if isinstance(layer, sparse.BatchNormPReLU):
            return self.norm_act(len(layer.weight))
        return self.convolution(layer) if isinstance(layer, sparse.Conv2d) else self.pool(layer)

    def forward(self, images: SparseTensor) -> Tensor:
        x = self.enter(images)
        for layer in self.layers:
            if isinstance(layer, nn.ModuleList):
                for part in layer:
                    x = self.join(x, part(x))
            else:
                x = layer(x)
        return self.tail(self.average(x))

    def chain(self, *layers: nn.Module) -> nn.Module:
        return nn.Sequential(*layers)

    def norm_act(self, channels: int) -> nn.Module:
        return self.chain(nn.BatchNorm2d(channels), nn.PReLU(channels))

    def convolution(self, layer: Any) -> nn.Module:
        window, channels = layer.window, (layer.in_channels, layer.out_channels)
        dense = nn.Conv2d(*channels, window.size, window.stride, window.padding, bias=False)
        return dense.to(memory_format=torch.channels_last)

    def pool(self, layer: Any) -> nn.Module:
        return nn.AvgPool2d(layer.window.size, layer.window.stride, layer.window.padding)

    def enter(self, images: SparseTensor) -> Any:
        return images.to_dense().contiguous(memory_format=torch.channels_last)

    def join(self, x: Any, grown: Any) -> Any:
        return torch.cat([x, grown], 1)

    def average(self, x: Any) -> Tensor:
        return x.mean((2, 3))


class SpconvCNN(DenseCNN):
    """On our sites. spconv's strided windows would add sites, which would not be fair to it, so
    every stride is a 2×2 maximum."""

    def __init__(self, cnn: nn.Sequential) -> None:
        import spconv.pytorch

        self.library = spconv.pytorch
        self.level = 0
        super().__init__(cnn)

    def chain(self, *layers: nn.Module) -> nn.Module:
        return self.library.SparseSequential(*layers)

    def norm_act(self, channels: int) -> nn.Module:
        return self.chain(nn.BatchNorm1d(channels), nn.PReLU(channels))

    def convolution(self, layer: Any) -> nn.Module:
        size = layer.window.size[0]
        table = f"level {self.level}, size {size}"  # shared within a level
        convolution = self.library.SubMConv2d(
            layer.in_channels, layer.out_channels, size, bias=False, indice_key=table
        )
        return self.chain(convolution, self.pool(layer)) if layer.window.strided else convolution

    def pool(self, layer: Any) -> nn.Module:
        self.level += 1
        return self.library.SparseMaxPool2d(2, 2)

    def enter(self, images: SparseTensor) -> Any:
        even = [1 << (extent - 1).bit_length() for extent in images.sites.shape]
        return self.library.SparseConvTensor(
            images.features, images.coordinates.int(), even, images.sites.batch_size
        )

    def join(self, x: Any, grown: Any) -> Any:
        return grown.replace_feature(torch.cat([x.features, grown.features], 1))

    def average(self, x: Any) -> Tensor:
        image, features = x.indices[:, :1].long().expand_as(x.features), x.features
        out = features.new_zeros(x.batch_size, features.size(1))
        return out.scatter_reduce(0, image, features, "mean", include_self=False)


def with_cnns(model: TransformerCVN, kind: type[DenseCNN]) -> TransformerCVN:
    peer: Any = copy.deepcopy(model)
    peer.slice_cnn, peer.prong_cnn = kind(peer.slice_cnn), kind(peer.prong_cnn)
    return peer
