"""Chooses between our kernels and stock torch operators. Both offer the same functions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

import torch
from torch import Tensor

from tcvn_reco.sparse import native, portable

_portable_only = ContextVar("portable_only", default=False)


@contextmanager
def use_portable() -> Iterator[None]:
    """Within this block the layers run on stock torch operators."""
    token = _portable_only.set(True)
    try:
        yield
    finally:
        _portable_only.reset(token)


def backend_for(features: Tensor) -> ModuleType:
    """Our kernels for float32 on a CPU. A trace could not record them."""
    ours = features.is_cpu and features.dtype == torch.float32
    return native if ours and not (_portable_only.get() or torch.jit.is_tracing()) else portable
