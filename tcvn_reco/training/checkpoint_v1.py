"""Reads a version 1 checkpoint, which `torch.save` wrote.

`torch.load` skips the archive's CRCs, and in older releases of torch a crafted file can run code
through it. This reader verifies them, and can build only containers and float32 tensors.
"""

from __future__ import annotations

import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

NAME = "checkpoint.pt"


def read(path: Path) -> dict[str, Any]:
    """The saved dictionary. Raises whatever `zipfile` or `pickle` do for a damaged file."""
    with zipfile.ZipFile(path) as archive:
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    return _Unpickler(members).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, members: dict[str, bytes]) -> None:
        super().__init__(io.BytesIO(members["data.pkl"]))
        self._members = members

    def find_class(self, module: str, name: str) -> Any:
        return {
            "collections.OrderedDict": OrderedDict,
            "torch.FloatStorage": "<f4",
            "torch._utils._rebuild_tensor_v2": _tensor,
        }[f"{module}.{name}"]

    def persistent_load(self, storage: Any) -> Tensor:
        _, _, key, _device, _size = storage
        return torch.from_numpy(np.frombuffer(self._members[f"data/{key}"], "<f4").copy())


def _tensor(storage: Tensor, offset: int, size: Any, stride: Any, *_flags: Any) -> Tensor:
    return storage.as_strided(size, stride, offset).clone()
