"""DenseNet's block, in which every layer sees the outputs of all earlier ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from tcvn_reco import _core
from tcvn_reco.sparse import native
from tcvn_reco.sparse.backend import backend_for
from tcvn_reco.sparse.layers import BatchNormPReLU, Conv2d, prepared
from tcvn_reco.sparse.native import Array, as_array
from tcvn_reco.sparse.tensor import Sites, SparseTensor


class DenseLayer(nn.Sequential):
    """Pairs of a norm and a convolution: an optional 1×1 bottleneck, then the window."""

    def __init__(self, channels: int, growth: int, bottleneck: int | None, kernel: int) -> None:
        super().__init__()
        for width, size in [(bottleneck, 1), (growth, kernel)]:
            if width is not None:
                self.extend([BatchNormPReLU(channels), Conv2d(channels, width, size, bias=False)])
                channels = width

    def pairs(self) -> Iterator[tuple[BatchNormPReLU, Conv2d]]:
        modules: Iterator[Any] = iter(self)
        return zip(modules, modules, strict=True)


class DenseBlock(nn.Module):
    """DenseNet's block: each layer sees all earlier channels, and appends its own.

    On our kernels the block is one autograd node, which copies nothing to concatenate, measures
    each channel's statistics once and stores no activation that is cheap to recompute. The
    layers' own hooks then do not run; they do under `use_portable()`.

    Args:
        in_channels: The input's channels. The output has `out_channels`.
        layers: The number of layers.
        growth: The channels that each appends.
        bottleneck: The channels of a 1×1 convolution before each window, or None for none.
        kernel_size: Each window's size.
    """

    def __init__(
        self,
        in_channels: int,
        layers: int,
        growth: int,
        bottleneck: int | None = None,
        kernel_size: int = 3,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = in_channels + layers * growth
        self.layers = nn.ModuleList(
            DenseLayer(channels, growth, bottleneck, kernel_size)
            for channels in range(in_channels, self.out_channels, growth)
        )

    def forward(self, x: SparseTensor) -> SparseTensor:
        parameters = [
            parameter
            for layer in self.dense_layers()
            for norm, conv in layer.pairs()
            for parameter in (conv.weight, norm.weight, norm.bias, norm.slope)
        ]
        if not parameters:
            return x
        features = prepared(x.features, parameters[0], self.in_channels)
        if backend_for(features) is native:
            return x.with_features(_FusedBlock.apply(features, self, x.sites, *parameters))
        for layer in self.layers:
            features = torch.cat([features, layer(x.with_features(features)).features], 1)
        return x.with_features(features)

    def dense_layers(self) -> list[DenseLayer]:
        return cast("list[DenseLayer]", list(self.layers))


class _Step(NamedTuple):
    """One norm and convolution. Each end is a range of the block's columns, or None for the
    layer's bottleneck."""

    norm: native.Folded
    blocks: _core.Blocks | None
    reads: slice | None
    writes: slice | None


class _FusedBlock(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, block: DenseBlock, sites: Sites, *parameters: Tensor
    ) -> Tensor:
        rows, filled = features.shape
        result = native.empty(rows, block.out_channels)
        result[:, :filled] = features
        columns = result.numpy()
        ctx.moments = moments = np.zeros((2, block.out_channels), np.float32)
        measured = 0
        ctx.steps, bottlenecks = [], []
        ctx.settings = native.wants_bfloat16(), native.threads()
        for layer in block.dense_layers():
            pairs = list(layer.pairs())
            if pairs[0][0].uses_batch(rows):
                moments[:, measured:filled] = native.moments(columns[:, measured:filled])
                measured = filled
            reads: slice | None = slice(filled)
            x: Array = columns[:, :filled]
            for norm, conv in pairs:
                folded = native.Folded.of(norm, x, moments[:, reads] if reads else None)
                if conv is pairs[-1][1]:
                    writes = slice(filled, filled + conv.out_channels)
                    out, filled = columns[:, writes], writes.stop
                else:
                    bottlenecks.append(native.empty(rows, conv.out_channels))
                    writes, out = None, bottlenecks[-1].numpy()
                blocks, weight = native.blocks_of(sites, conv.window), as_array(conv.weight)
                _core.convolve(x, weight, None, blocks, False, folded.kernel, out, *ctx.settings)
                ctx.steps.append(_Step(folded, blocks, reads, writes))
                reads, x = None, out
        ctx.save_for_backward(result, *parameters[::4], *bottlenecks)
        ctx.in_channels, ctx.measured = block.in_channels, measured
        return result

    @staticmethod
    @native.first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        result, *saved = ctx.saved_tensors
        weights, bottlenecks = saved[: len(ctx.steps)], saved[len(ctx.steps) :]
        d_result = native.empty(*gradient.shape).copy_(gradient)
        columns, d_columns = as_array(result), d_result.numpy()
        threads = ctx.settings[1]
        # All layers share a column's moments, so their gradients reach the rows in one pass.
        d_shared = np.zeros_like(ctx.moments)

        def finish(part: slice) -> Array:
            if (part.start or 0) < ctx.measured:
                arrays = columns, ctx.moments, d_shared, d_columns
                x, moments, d_moments, d_x = (array[:, part] for array in arrays)
                _core.moments_backward(x, moments, d_moments, d_x, threads)
            return d_columns[:, part]

        d_parameters: list[Tensor | None] = []
        d_in = d_columns
        for index in reversed(range(len(weights))):
            step, weight = ctx.steps[index], weights[index]
            d_out = finish(step.writes) if step.writes else d_in
            if step.reads:
                x, d_in = columns[:, step.reads], d_columns[:, step.reads]
            else:
                x = as_array(bottlenecks.pop())
                d_in = native.empty(*x.shape).numpy()
            needs_weight = ctx.needs_input_grad[3 + 4 * index]
            d_weight = weight.new_empty(weight.shape) if needs_weight else None
            d_norm, d_learned, d_moments = native.norm_gradients(x.shape[1])
            _core.convolve_backward(
                x,
                as_array(weight),
                step.blocks,
                False,
                step.norm.kernel,
                d_out,
                d_in,
                step.reads is not None,
                None if d_weight is None else d_weight.numpy().reshape(1, -1),
                d_norm,
                *ctx.settings,
            )
            if step.norm.moments is not None and step.reads:
                d_shared[:, step.reads] += d_moments
            elif step.norm.moments is not None:
                _core.moments_backward(x, step.norm.moments, d_moments, d_in, threads)
            d_parameters[:0] = d_weight, *d_learned
        finish(slice(ctx.in_channels))
        return d_result[:, : ctx.in_channels], None, None, *d_parameters
