"""The sparse operations on our CPU kernels, behind autograd.

They use as many threads as torch does. Results are reproducible for a given number of threads.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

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

threads = torch.get_num_threads

# The C library keeps arrays of fewer values for reuse by itself.
_LARGE = 1 << 14

# While a data loader shared the kept memory, the next step would have to copy all of it.
os.register_at_fork(after_in_child=_core.release_memory)


def empty(rows: int, columns: int) -> Tensor:
    """An uninitialised float32 matrix, in memory that is kept from step to step."""
    if rows * columns < _LARGE:
        return torch.empty(rows, columns, dtype=torch.float32, device="cpu")
    return torch.from_numpy(_core.empty(rows, columns))


def as_array(tensor: Tensor) -> Array:
    """A view of the tensor's memory; a copy only if it is not contiguous."""
    return tensor.contiguous().numpy(force=True)


def as_rows(matrix: Tensor) -> Array:
    """The same for the kernels' matrices, whose rows may be parts of wider ones."""
    stride, step = matrix.stride()
    return matrix.numpy(force=True) if step == 1 and stride >= matrix.size(1) else as_array(matrix)


def wants_bfloat16() -> bool:
    """Under autocast, products may round their operands. Sums and features stay float32."""
    return torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16


def first_order(backward: Backward) -> Backward:
    """`once_differentiable`, without its overhead when no second derivative is being recorded."""
    guarded = once_differentiable(backward)
    return lambda *arguments: (guarded if torch.is_grad_enabled() else backward)(*arguments)


def _coarsen(sites: Sites, window: Window) -> Sites:
    keys = _core.coarsen(sites.keys.numpy(), window, threads())
    return sites.coarse(torch.from_numpy(keys), window)


def output_sites(sites: Sites, window: Window) -> Sites:
    return sites.cached(_coarsen, window) if window.strided else sites


def _window_blocks(sites: Sites, window: Window) -> _core.Blocks:
    outputs = output_sites(sites, window)
    return _core.Blocks.of_window(sites.keys.numpy(), outputs.keys.numpy(), window, threads())


def _image_blocks(sites: Sites) -> _core.Blocks:
    return _core.Blocks.of_images(sites.keys.numpy(), sites.batch_size, threads())


def blocks_of(sites: Sites, window: Window) -> _core.Blocks | None:
    return None if window.pointwise else sites.cached(_window_blocks, window)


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
    return _Convolve.apply(features, weight, bias, blocks_of(sites, window), transposed, rows)


def linear(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`torch.nn.functional.linear` of a matrix."""
    return _Convolve.apply(features, weight, bias, None, False, features.size(0))


def pool(features: Tensor, sites: Sites, window: Window, reduction: str) -> Tensor:
    rows = output_sites(sites, window).keys.numel()
    return _Pool.apply(features, sites.cached(_window_blocks, window), reduction, rows)


def pool_images(features: Tensor, sites: Sites, reduction: str) -> Tensor:
    return _Pool.apply(features, sites.cached(_image_blocks), reduction, sites.batch_size)


def norm_act(features: Tensor, norm: Normalisation) -> Tensor:
    return _NormAct.apply(features, norm, norm.weight, norm.bias, norm.slope)


def moments(features: Array) -> Array:
    """Each channel's mean, above its biased variance."""
    result = np.empty((2, features.shape[1]), np.float32)
    _core.moments(features, result, threads())
    return result


class Folded(NamedTuple):
    """A norm as it stands for one input."""

    kernel: _core.BatchNorm
    moments: Array | None
    """The input's own, which pass gradients on to it. None if the running ones were used."""

    @classmethod
    def of(cls, norm: Normalisation, features: Array, known: Array | None = None) -> Folded:
        """Also updates the running statistics. The input's moments may be `known` already."""
        rows, own = len(features), None
        if norm.uses_batch(rows):
            mean, variance = own = moments(features) if known is None else known
            norm.track(mean, variance, rows)
        else:
            mean, variance = as_array(norm.running_mean), as_array(norm.running_var)
        learned = (as_array(norm.weight), as_array(norm.bias), as_array(norm.slope))
        return cls(_core.BatchNorm.fold(mean, variance, *learned, norm.eps), own)


def norm_gradients(channels: int) -> tuple[Array, list[Tensor], Array]:
    """Room for a norm's gradients: the whole; its weight, bias and slope; and its two moments."""
    whole = np.empty((5, channels), np.float32)
    return whole, [*map(torch.from_numpy, whole[:3])], whole[3:]


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        blocks: _core.Blocks | None,
        transposed: bool,
        rows: int,
    ) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.geometry, ctx.bfloat16 = (blocks, transposed), wants_bfloat16()
        out = empty(rows, weight.size(0 if weight.dim() == 2 else -1))
        offsets = None if bias is None else as_array(bias)
        x, w = as_array(features), as_array(weight)
        _core.convolve(
            x, w, offsets, blocks, transposed, None, out.numpy(), ctx.bfloat16, threads()
        )
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = ctx.saved_tensors
        blocks, transposed = ctx.geometry
        needs_features, needs_weight, needs_bias = ctx.needs_input_grad[:3]
        d_features = empty(*features.shape) if needs_features else None
        d_weight = weight.new_empty(weight.shape) if needs_weight else None
        _core.convolve_backward(
            as_array(features),
            as_array(weight),
            blocks,
            transposed,
            None,
            as_rows(gradient),
            None if d_features is None else d_features.numpy(),
            False,
            None if d_weight is None else d_weight.numpy().reshape(1, -1),
            None,
            ctx.bfloat16,
            threads(),
        )
        return d_features, d_weight, gradient.sum(0) if needs_bias else None, None, None, None


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, blocks: _core.Blocks, reduction: str, rows: int
    ) -> Tensor:
        out = empty(rows, features.size(1))
        _core.pool(as_array(features), blocks, reduction, out.numpy())
        ctx.blocks, ctx.reduction, ctx.shape = blocks, reduction, features.shape
        if reduction == "max":
            ctx.save_for_backward(features, out)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        d_features = empty(*ctx.shape)
        # Only a maximum reads the input and output, so the others just need their shapes.
        features, out = map(as_array, ctx.saved_tensors or (d_features, gradient))
        _core.pool_backward(
            features, ctx.blocks, ctx.reduction, out, as_rows(gradient), d_features.numpy()
        )
        return d_features, None, None, None


class _NormAct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, norm: Normalisation, *_parameters: Tensor) -> Tensor:
        ctx.save_for_backward(features)
        x, out = as_array(features), empty(*features.shape)
        ctx.folded = Folded.of(norm, x)
        ctx.folded.kernel.forward(x, out.numpy(), threads())
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (features,) = ctx.saved_tensors
        d_features = empty(*features.shape)
        x, d_x = as_array(features), d_features.numpy()
        d_norm, d_parameters, d_moments = norm_gradients(features.size(1))
        ctx.folded.kernel.backward(x, as_rows(gradient), d_x, d_norm, threads())
        if ctx.folded.moments is not None:
            _core.moments_backward(x, ctx.folded.moments, d_moments, d_x, threads())
        return d_features, None, *d_parameters
