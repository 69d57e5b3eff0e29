"""Joins the compiled kernels to torch's devices and streams."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tcvn_reco.build_info import cuda_kernels
from tcvn_reco.errors import Error

if TYPE_CHECKING:
    from tcvn_reco._cuda import Launcher

DEVICE_TYPE = "cuda"
DTYPES = (torch.float32, torch.float16, torch.bfloat16)


@cache
def extension() -> ModuleType:
    try:
        return import_module("tcvn_reco._cuda")
    except ModuleNotFoundError:
        raise Error(
            f"the CUDA kernels are {cuda_kernels()}; in the tcvn-reco folder, run: "
            "TCVN_CUDA=1 pip install ."
        ) from None


@contextmanager
def launcher(tensor: Tensor) -> Iterator[Launcher]:
    """The kernels, on the tensor's device and that device's current stream."""
    with torch.cuda.device(tensor.device):
        yield extension().Launcher(tensor.get_device(), torch.cuda.current_stream().cuda_stream)
