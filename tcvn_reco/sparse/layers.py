"""The sparse layers. None of them grows the set of active sites."""

from __future__ import annotations

import math
from typing import TypeVar

import torch
from torch import Tensor, nn

from tcvn_reco.errors import InputError
from tcvn_reco.sparse.backend import backend_for
from tcvn_reco.sparse.statistics import Normalisation
from tcvn_reco.sparse.tensor import Sites, SparseTensor
from tcvn_reco.sparse.window import Pair, Window

Rows = TypeVar("Rows", Tensor, SparseTensor)

REDUCTIONS = ("mean", "sum", "max")


def prepared(features: Tensor, weight: Tensor, channels: int) -> Tensor:
    """The features as a layer with this weight can take them, or an error that says why not."""
    if torch.jit.is_tracing():
        return features
    if features.dim() != 2 or features.size(1) != channels:
        raise InputError(f"expected rows of {channels} channels, got {tuple(features.shape)}")
    if features.device != weight.device:
        raise InputError(f"the input is on {features.device}, the weight on {weight.device}")
    if features.dtype == weight.dtype:
        return features
    if not torch.is_autocast_enabled(features.device.type):
        raise InputError(f"the input is {features.dtype}, the weight {weight.dtype}")
    return features.to(weight.dtype) if features.is_cpu else features


class _Convolution(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        dilation: int | Pair = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if min(in_channels, out_channels) < 1:
            raise InputError(f"channel counts must be positive: {in_channels}, {out_channels}")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.window = Window.of(kernel_size, stride, dilation)
        self.weight = nn.Parameter(torch.empty(*self.window.size, in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """As `torch.nn.Conv2d` does."""
        bound = 1 / math.sqrt(self.window.taps * self.in_channels)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {self.window}"


class Conv2d(_Convolution):
    """Submanifold convolution: without a stride, the outputs are the input's sites.

    With one, they are the distinct `coordinate // stride`. The weight has the shape (rows,
    columns, in_channels, out_channels); `weight.permute(3, 2, 0, 1)` is torch's layout.

    Args:
        in_channels: The input's channels.
        out_channels: The output's channels.
        kernel_size: An integer, or (rows, columns). It is odd along an axis without a stride.
        stride: An integer, or (rows, columns).
        dilation: An integer, or (rows, columns). It is 1 along an axis with a stride.
        bias: Whether to add a learned vector.
    """

    def forward(self, x: SparseTensor) -> SparseTensor:
        features = prepared(x.features, self.weight, self.in_channels)
        backend = backend_for(features)
        out = backend.convolve(features, x.sites, self.window, self.weight, self.bias)
        return SparseTensor(out, backend.output_sites(x.sites, self.window))


class ConvTranspose2d(_Convolution):
    """Goes back to the sites that a layer with the same stride started from, as in a U-Net.

    It takes the arguments of `Conv2d`. Call it as `layer(x, finer.sites)`.
    """

    def forward(self, x: SparseTensor, sites: Sites) -> SparseTensor:
        features = prepared(x.features, self.weight, self.in_channels)
        backend = backend_for(features)
        if not backend.output_sites(sites, self.window).same_as(x.sites):
            raise InputError(f"a stride of {self.window.stride} does not take `sites` to x's")
        out = backend.convolve(features, sites, self.window, self.weight, self.bias, True)
        return SparseTensor(out, sites)


class _Pool(nn.Module):
    reduction: str

    def __init__(self, kernel_size: int | Pair, stride: int | Pair | None = None) -> None:
        super().__init__()
        self.window = Window.of(kernel_size, kernel_size if stride is None else stride)
        if any(size < step for size, step in zip(*self.window[:2], strict=True)):
            raise InputError(f"the stride {stride} is larger than the window {kernel_size}")

    def extra_repr(self) -> str:
        return str(self.window)

    def forward(self, x: SparseTensor) -> SparseTensor:
        backend = backend_for(x.features)
        out = backend.pool(x.features, x.sites, self.window, self.reduction)
        return SparseTensor(out, backend.output_sites(x.sites, self.window))


class AvgPool2d(_Pool):
    """The mean over the window's active sites.

    Args:
        kernel_size: An integer, or (rows, columns).
        stride: At most the kernel size, which is the default.
    """

    reduction = "mean"


class MaxPool2d(_Pool):
    """The maximum over the window's active sites. Ties share the gradient.

    It takes the arguments of `AvgPool2d`.
    """

    reduction = "max"


class GlobalPool(nn.Module):
    """Reduces each image to a row of a plain (batch, channels × reductions) matrix; 0 if blank.

    Args:
        reductions: "mean" (the default), "sum" or "max". Several go side by side.
    """

    def __init__(self, *reductions: str) -> None:
        super().__init__()
        self.reductions = reductions or ("mean",)
        if not set(self.reductions) <= set(REDUCTIONS):
            raise InputError(f"expected reductions among {REDUCTIONS}, got {reductions}")

    def extra_repr(self) -> str:
        return ", ".join(self.reductions)

    def forward(self, x: SparseTensor) -> Tensor:
        backend = backend_for(x.features)
        parts = [backend.pool_images(x.features, x.sites, name) for name in self.reductions]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


class BatchNormPReLU(Normalisation):
    """`BatchNorm1d` over active sites, or over a matrix's rows, then `PReLU` per channel.

    With fewer than two rows it uses the running statistics, even in training.

    Args:
        channels: The input's channels.
        eps: Added to the variance.
        momentum: A batch's share in the running statistics.
    """

    def forward(self, x: Rows) -> Rows:
        if isinstance(x, SparseTensor):
            return x.with_features(self.forward(x.features))
        features = prepared(x, self.weight, self.weight.size(0))
        return backend_for(features).norm_act(features, self)


class Residual(nn.Sequential):
    """Adds its input to the output of its modules, which must keep the sites and the channels.

    It takes a sparse tensor or a matrix.
    """

    def forward(self, x: Rows) -> Rows:
        return x + super().forward(x)


class Pointwise(nn.Sequential):
    """Applies ordinary modules, such as `LayerNorm` or `Linear`, to each site."""

    def forward(self, x: SparseTensor) -> SparseTensor:
        return x.with_features(super().forward(x.features))
