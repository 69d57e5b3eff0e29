"""The sparse operations on our CPU kernels, behind autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from tcvn_reco import _core
from tcvn_reco.sparse.statistics import Normalisation
from tcvn_reco.sparse.tensor import Sites
from tcvn_reco.sparse.window import Window

Array = NDArray[np.float32]
Backward = Callable[..., tuple[Tensor | None, ...]]


def as_array(tensor: Tensor) -> Array:
    """A view of the tensor's memory; a copy only if it is not contiguous."""
    return tensor.contiguous().numpy(force=True)


def wants_bfloat16() -> bool:
    """Under autocast, products may round their operands. Sums and features stay float32."""
    return torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16


def first_order(backward: Backward) -> Backward:
    """`once_differentiable`, without its overhead when no second derivative is being recorded."""
    guarded = once_differentiable(backward)
    return lambda *arguments: (guarded if torch.is_grad_enabled() else backward)(*arguments)


def _coarsen(sites: Sites, window: Window) -> Sites:
    return sites.coarse(torch.from_numpy(_core.coarsen(sites.keys.numpy(), window)), window)


def output_sites(sites: Sites, window: Window) -> Sites:
    return sites.cached(_coarsen, window) if window.strided else sites


def _window_rules(sites: Sites, window: Window) -> _core.Rulebook:
    outputs = output_sites(sites, window)
    return _core.Rulebook.of_window(sites.keys.numpy(), outputs.keys.numpy(), window)


def _image_rules(sites: Sites) -> _core.Rulebook:
    return _core.Rulebook.of_images(sites.keys.numpy(), sites.batch_size)


def rules_of(sites: Sites, window: Window) -> _core.Rulebook | None:
    return None if window.pointwise else sites.cached(_window_rules, window)


def convolve(
    features: Tensor,
    sites: Sites,
    window: Window,
    weight: Tensor,
    bias: Tensor | None,
    transposed: bool = False,
) -> Tensor:
    """`sites` are the window's inputs; a transposed convolution writes to them."""
    rows = (sites if transposed else output_sites(sites, window)).keys.numel()
    return _Convolve.apply(features, weight, bias, rules_of(sites, window), transposed, rows)


def linear(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`torch.nn.functional.linear` of a matrix."""
    return _Convolve.apply(features, weight, bias, None, False, features.size(0))


def pool(features: Tensor, sites: Sites, window: Window, reduction: str) -> Tensor:
    rows = output_sites(sites, window).keys.numel()
    return _Pool.apply(features, sites.cached(_window_rules, window), reduction, rows)


def pool_images(features: Tensor, sites: Sites, reduction: str) -> Tensor:
    return _Pool.apply(features, sites.cached(_image_rules), reduction, sites.batch_size)


def norm_act(features: Tensor, norm: Normalisation) -> Tensor:
    return _NormAct.apply(features, norm, norm.weight, norm.bias, norm.slope)


def moments(features: Array) -> Array:
    """Each channel's mean, above its biased variance."""
    result = np.empty((2, features.shape[1]), np.float32)
    _core.moments(features, result)
    return result


def fold(norm: Normalisation, features: Array, known: Array | None = None) -> _core.NormAct:
    """The kernels' form of `norm` for this input, whose moments may be `known` already."""
    rows = len(features)
    from_batch = norm.uses_batch(rows)
    if from_batch:
        mean, variance = moments(features) if known is None else known
        norm.track(mean, variance, rows)
    else:
        mean, variance = as_array(norm.running_mean), as_array(norm.running_var)
    learned = (as_array(norm.weight), as_array(norm.bias), as_array(norm.slope))
    return _core.NormAct.fold(mean, variance, *learned, norm.eps, from_batch)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        rules: _core.Rulebook | None,
        transposed: bool,
        rows: int,
    ) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.geometry, ctx.bfloat16 = (rules, transposed), wants_bfloat16()
        out = features.new_empty(rows, weight.size(0 if weight.dim() == 2 else -1))
        offsets = None if bias is None else as_array(bias)
        x, w = as_array(features), as_array(weight)
        _core.convolve(x, w, offsets, rules, transposed, None, out.numpy(), ctx.bfloat16)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = ctx.saved_tensors
        rules, transposed = ctx.geometry
        needs_features, needs_weight, needs_bias = ctx.needs_input_grad[:3]
        d_features = features.new_empty(features.shape) if needs_features else None
        d_weight = weight.new_empty(weight.shape) if needs_weight else None
        _core.convolve_backward(
            as_array(features),
            as_array(weight),
            rules,
            transposed,
            None,
            as_array(gradient),
            None if d_features is None else d_features.numpy(),
            False,
            None if d_weight is None else d_weight.numpy().reshape(1, -1),
            None,
            ctx.bfloat16,
        )
        return d_features, d_weight, gradient.sum(0) if needs_bias else None, None, None, None


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, rules: _core.Rulebook, reduction: str, rows: int
    ) -> Tensor:
        out = features.new_empty(rows, features.size(1))
        _core.pool(as_array(features), rules, reduction, out.numpy())
        ctx.rules, ctx.reduction, ctx.shape = rules, reduction, features.shape
        if reduction == "max":
            ctx.save_for_backward(features, out)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        d_features = gradient.new_empty(ctx.shape)
        # Only a maximum reads the input and output, so the others just need their shapes.
        features, out = map(as_array, ctx.saved_tensors or (d_features, gradient))
        _core.pool_backward(
            features, ctx.rules, ctx.reduction, out, as_array(gradient), d_features.numpy()
        )
        return d_features, None, None, None


class _NormAct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, norm: Normalisation, *_parameters: Tensor) -> Tensor:
        ctx.save_for_backward(features)
        x, out = as_array(features), features.new_empty(features.shape)
        ctx.folded = fold(norm, x)
        ctx.folded.forward(x, out.numpy())
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (features,) = ctx.saved_tensors
        d_features = features.new_zeros(features.shape)
        d_parameters = features.new_empty(3, features.size(1))
        ctx.folded.backward(
            as_array(features), as_array(gradient), d_features.numpy(), d_parameters.numpy()
        )
        return d_features, None, *d_parameters.unbind()
