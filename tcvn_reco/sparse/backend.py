"""Chooses between our kernels and stock torch operators. All offer the same functions."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import ModuleType

import torch
from torch import Tensor

from tcvn_reco.errors import InputError
from tcvn_reco.sparse import cuda, native, portable
from tcvn_reco.sparse.cuda import runtime

_asked_for: ContextVar[ModuleType | None] = ContextVar("asked_for", default=None)


def use_portable() -> AbstractContextManager[None]:
    """Within this block the layers run on stock torch operators."""
    return _asking_for(portable)


def use_cuda_kernels() -> AbstractContextManager[None]:
    """Within this block CUDA tensors go through our kernels, as with TCVN_CUDA_KERNELS=1.

    They are not the default, because they have not yet run on a GPU. See docs/gpu.md.
    """
    return _asking_for(cuda)


def backend_for(features: Tensor) -> ModuleType:
    """Our kernels for float32 on a CPU, and on a GPU if asked. A trace could not record them."""
    asked_for = _asked_for.get()
    if asked_for is portable or torch.jit.is_tracing():
        return portable
    suits_cuda = features.device.type == runtime.DEVICE_TYPE and features.dtype in runtime.DTYPES
    if suits_cuda and (asked_for is cuda or _switched_on()):
        return cuda
    return native if features.is_cpu and features.dtype == torch.float32 else portable


@contextmanager
def _asking_for(backend: ModuleType) -> Iterator[None]:
    token = _asked_for.set(backend)
    try:
        yield
    finally:
        _asked_for.reset(token)


def _switched_on() -> bool:
    value = os.environ.get("TCVN_CUDA_KERNELS", "")
    if value not in ("", "0", "1"):
        raise InputError(f"TCVN_CUDA_KERNELS must be 0 or 1, got {value!r}")
    return value == "1"
