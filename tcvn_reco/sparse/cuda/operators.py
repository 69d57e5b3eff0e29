"""Convolution and pooling on the CUDA kernels, behind autograd."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from tcvn_reco.sparse import portable
from tcvn_reco.sparse.cuda import runtime
from tcvn_reco.sparse.cuda.tables import Tables, image_tables, window_tables
from tcvn_reco.sparse.tensor import Sites
from tcvn_reco.sparse.window import Window


def convolve(
    features: Tensor,
    sites: Sites,
    window: Window,
    weight: Tensor,
    bias: Tensor | None,
    transposed: bool = False,
) -> Tensor:
    """`sites` are the window's inputs; a transposed convolution writes to them."""
    if torch.is_autocast_enabled(features.device.type):
        dtype = torch.get_autocast_dtype(features.device.type)
        features, weight = features.to(dtype), weight.to(dtype)
        bias = None if bias is None else bias.to(dtype)
    if window.pointwise:
        return portable.convolve(features, sites, window, weight, bias)
    forward, reverse = sites.cached(window_tables, window)
    tables = Tables(reverse, forward) if transposed else Tables(forward, reverse)
    return _Convolve.apply(features.contiguous(), weight, bias, tables)


def pool(features: Tensor, sites: Sites, window: Window, reduction: str) -> Tensor:
    return _Pool.apply(features.contiguous(), sites.cached(window_tables, window), reduction)


def pool_images(features: Tensor, sites: Sites, reduction: str) -> Tensor:
    return _Pool.apply(features.contiguous(), sites.cached(image_tables), reduction)


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.size(-1)).contiguous()


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor | None, tables: Tables
    ) -> Tensor:
        ctx.save_for_backward(features, weight, *tables)
        offsets = None if bias is None else _as_matrix(bias)
        with runtime.launcher(features) as kernels:
            return kernels.convolve(features, tables.forward, _as_matrix(weight), offsets)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, forward, reverse = ctx.saved_tensors
        needs_features, needs_weight, needs_bias, _ = ctx.needs_input_grad
        gradient, d_features, d_weight = gradient.contiguous(), None, None
        with runtime.launcher(gradient) as kernels:
            if needs_features:
                d_features = kernels.convolve(gradient, reverse, _as_matrix(weight.mT), None)
            if needs_weight:
                d_weight = kernels.weight_gradient(features, forward, gradient).view(weight.shape)
        return d_features, d_weight, gradient.sum(0) if needs_bias else None, None


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, tables: Tables, reduction: str) -> Tensor:
        with runtime.launcher(features) as kernels:
            out = kernels.pool(features, tables.forward, reduction)
        ctx.reduction = reduction
        ctx.save_for_backward(*tables, *((features, out) if reduction == "max" else (None, None)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        forward, reverse, features, out = ctx.saved_tensors
        with runtime.launcher(gradient) as kernels:
            d_features = kernels.pool_backward(
                gradient.contiguous(), forward, reverse, ctx.reduction, features, out
            )
        return d_features, None, None
