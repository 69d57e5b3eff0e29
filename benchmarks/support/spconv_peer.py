"""spconv as a peer. It runs the submanifold convolutions, and the portable form all the rest.

Its CPU results are right on one thread only.
"""

from __future__ import annotations

import copy

import spconv.pytorch as spconv
import torch
from torch import Tensor, nn

from tcvn_reco.model import TransformerCVN
from tcvn_reco.sparse import Conv2d, DenseBlock, SparseTensor

# Its backward pass asks for a CUDA stream even on a CPU.
spconv.ops.get_current_stream = lambda: 0


def convolution_like(ours: Conv2d) -> nn.Module:
    channels = ours.in_channels, ours.out_channels
    theirs = spconv.SubMConv2d(
        *channels, ours.window.size, bias=False, indice_key="table", algo=spconv.ConvAlgo.Native
    )
    theirs.weight.data = ours.weight.detach().permute(3, 0, 1, 2).contiguous()
    return theirs


def tensor_like(x: SparseTensor) -> spconv.SparseConvTensor:
    sites = x.sites
    return spconv.SparseConvTensor(x.features, x.coordinates.int(), sites.shape, sites.batch_size)


class _Block(nn.Module):
    def __init__(self, block: DenseBlock) -> None:
        super().__init__()
        layers = [list(layer) for layer in block.dense_layers()]
        self.bottlenecks = nn.ModuleList(nn.Sequential(*layer[:-1]) for layer in layers)
        self.convolutions = nn.ModuleList(convolution_like(layer[-1]) for layer in layers)

    def forward(self, x: SparseTensor) -> SparseTensor:
        shared = tensor_like(x)  # carries the table from layer to layer
        for bottleneck, convolution in zip(self.bottlenecks, self.convolutions, strict=True):
            narrowed: Tensor = bottleneck(x).features
            shared = convolution(shared.replace_feature(narrowed))
            x = x.with_features(torch.cat([x.features, shared.features], 1))
        return x


def on_spconv(model: TransformerCVN) -> TransformerCVN:
    """The same function. Call it under `use_portable()`."""
    model = copy.deepcopy(model)
    for cnn in (model.slice_cnn, model.prong_cnn):
        for index, module in enumerate(cnn):
            if isinstance(module, DenseBlock):
                cnn[index] = _Block(module)
    return model
