"""The scorer of a native file: a model file's bytes, and the operator that runs the engine on them.

csrc/torchscript defines that operator for C++ hosts. This module does for Python, so that neither
exporting nor loading needs a library built against torch.
"""

import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tcvn_reco import _core
from tcvn_reco.export.interface import Tables
from tcvn_reco.maps import MAX_PIXELS, SliceBatch, SparseMaps
from tcvn_reco.modelfile import ModelFile

_SCHEMA = (
    "(Tensor model, str precision, Tensor values, Tensor? offsets, Tensor? pixels, str note='')"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"
)


class NativeScorer(nn.Module):
    def __init__(self, file: ModelFile, precision: str) -> None:
        super().__init__()
        self.model = torch.frombuffer(bytearray(file.contents), dtype=torch.uint8)
        self.precision = precision
        self.map_shape = list(file.info.map_shape)

    @torch.jit.export
    def dense(self, maps: Tensor) -> Tables:
        return self._score(maps.unflatten(1, self.map_shape), None, None)

    @torch.jit.export
    def sparse(self, offsets: Tensor, pixels: Tensor, values: Tensor) -> Tables:
        return self._score(values, offsets, pixels)

    def _score(self, values: Tensor, offsets: Tensor | None, pixels: Tensor | None) -> Tables:
        # The operator ignores its last argument. A libtorch that lacks the operator quotes this
        # call in its error, and with it any string of up to 33 characters.
        return torch.ops.tcvn.score(
            self.model,
            self.precision,
            values,
            offsets,
            pixels,
            "link libtcvn_torch (docs/cpp.md)",
        )


_engines: weakref.WeakKeyDictionary[Any, dict[Any, _core.Engine]] = weakref.WeakKeyDictionary()


def _engine_of(model: Tensor, precision: str) -> _core.Engine:
    """Loaded on first use, and kept for as long as the bytes are."""
    loaded = _engines.setdefault(model.untyped_storage(), {})
    key = model.storage_offset(), model.numel(), precision
    if key not in loaded:
        loaded[key] = _core.Engine.load(model.numpy().tobytes(), precision)
    return loaded[key]


def _score(
    model: Tensor,
    precision: str,
    values: Tensor,
    offsets: Tensor | None,
    pixels: Tensor | None,
    note: str = "",
) -> tuple[Tensor, ...]:
    engine = _engine_of(model, precision)
    if offsets is None or pixels is None:
        tables = engine.predict_dense([values.numpy(force=True)], True)
    else:
        tables = engine.predict_sparse(_one_slice(offsets, pixels, values), True)
    return tuple(torch.from_numpy(tables[i]) for i in (0, 1, 3, 2, -2, -1))


def _one_slice(offsets: Tensor, pixels: Tensor, values: Tensor) -> SliceBatch:
    # The engine checks the pixels against the model's own shape.
    maps = SparseMaps((1, 1, MAX_PIXELS), offsets.numpy(), pixels.numpy(), values.numpy(force=True))
    return SliceBatch(maps.take(slice(1)), maps.take(slice(1, None)), np.array([len(maps) - 1]))


def _shapes(
    model: Tensor, precision: str, values: Tensor, offsets: Tensor | None, *_: object
) -> tuple[Tensor, ...]:
    """For `torch.export`. The widths are in the model's bytes, which it cannot see."""
    prongs = values.size(0) - 1 if offsets is None else offsets.size(0) - 2
    width = torch.library.get_ctx().new_dynamic_size
    return tuple(values.new_empty(rows, width()) for rows in (1, 1, prongs, prongs, 1, prongs))


if not hasattr(torch.ops.tcvn, "score"):  # else libtcvn_torch is loaded
    torch.library.define("tcvn::score", _SCHEMA)
    torch.library.impl("tcvn::score", "cpu", _score)
torch.library.register_fake("tcvn::score", _shapes)
