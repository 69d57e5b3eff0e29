"""The operators through which a native export runs the engine, and the loading of TorchScript.

csrc/torchscript defines them for C++ hosts. This module does for Python, so that neither
exporting nor loading needs a library built against torch.
"""

from __future__ import annotations

import io
import json
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tcvn_reco import _core
from tcvn_reco.errors import ModelError
from tcvn_reco.maps import MAX_PIXELS, SliceBatch, SparseMaps
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.scoring.script_file import ScriptFile

_INPUTS = "Tensor model, str precision, Tensor values, Tensor? offsets, Tensor? pixels"
# What `tcvn::score` gives. Version 1 of the native export calls it.
_SCORE = ("event", "event_fine", "prong_fine", "prong", "event_embedding", "prong_embeddings")


@contextmanager
def quietly() -> Iterator[None]:
    """Without TorchScript's notices of deprecation, which its users can do nothing about."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit", DeprecationWarning)
        yield


def load_script(file: ScriptFile) -> torch.jit.ScriptModule:
    """The file's module, on the CPU. This runs its code."""
    try:
        with quietly():
            return torch.jit.load(io.BytesIO(file.contents), "cpu")
    except RuntimeError as error:
        raise ModelError(f"{file.path}: torch cannot load it: {error}") from None


class _Model:
    def __init__(self, contents: bytes, precision: str) -> None:
        self.engine = _core.Engine.load(contents, precision)
        self.names = [
            table.name for table in Declaration(**json.loads(self.engine.declaration)).tables
        ]


_models: weakref.WeakKeyDictionary[Any, dict[Any, _Model]] = weakref.WeakKeyDictionary()


def _model_in(contents: Tensor, precision: str) -> _Model:
    """Loaded on first use, and kept for as long as the bytes are."""
    loaded = _models.setdefault(contents.untyped_storage(), {})
    key = contents.storage_offset(), contents.numel(), precision
    if key not in loaded:
        loaded[key] = _Model(contents.numpy().tobytes(), precision)
    return loaded[key]


def _tables(
    contents: Tensor,
    precision: str,
    values: Tensor,
    offsets: Tensor | None,
    pixels: Tensor | None,
    names: Sequence[str],
    note: str = "",
) -> list[Tensor]:
    model = _model_in(contents, precision)
    if offsets is None or pixels is None:
        tables = model.engine.predict_dense([values.numpy(force=True)], True)
    else:
        tables = model.engine.predict_sparse(_one_slice(offsets, pixels, values), True)
    by_name = dict(zip(model.names, tables, strict=True))
    return [torch.from_numpy(by_name[name]) for name in names]


def _one_slice(offsets: Tensor, pixels: Tensor, values: Tensor) -> SliceBatch:
    # The engine checks the pixels against the model's own shape.
    maps = SparseMaps((1, 1, MAX_PIXELS), offsets.numpy(), pixels.numpy(), values.numpy(force=True))
    return SliceBatch(maps.take(slice(1)), maps.take(slice(1, None)), np.array([len(maps) - 1]))


def _table_shapes(*arguments: Any) -> list[Tensor]:
    """For `torch.export`. The sizes are in the model's bytes, which it cannot see."""
    values, names, size = arguments[2], arguments[5], torch.library.get_ctx().new_dynamic_size
    return [values.new_empty(size(), size()) for _ in names]


def _score(*arguments: Any) -> tuple[Tensor, ...]:
    return tuple(torch.ops.tcvn.tables(*arguments[:5], _SCORE))


if not hasattr(torch.ops.tcvn, "tables"):  # else libtcvn_torch is loaded
    torch.library.define("tcvn::tables", f"({_INPUTS}, str[] names, str note='') -> Tensor[]")
    torch.library.impl("tcvn::tables", "cpu", _tables)
if not hasattr(torch.ops.tcvn, "score"):
    torch.library.define("tcvn::score", f"({_INPUTS}, str note='') -> ({'Tensor, ' * 5}Tensor)")
    torch.library.impl("tcvn::score", "cpu", _score)
torch.library.register_fake("tcvn::tables", _table_shapes)
torch.library.register_fake("tcvn::score", _score)
