"""Model files: safetensors, with a JSON description. The format is in docs/model-file.md."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from tcvn_reco import __version__, _core
from tcvn_reco.classes import Classes
from tcvn_reco.errors import ModelError
from tcvn_reco.maps import MapShape

ModelSource = str | os.PathLike[str]
"""A path, or "demo" for the shipped model."""

DEMO = Path(__file__).parent / "data" / "demo.safetensors"

# One key holds everything: safetensors writes several in a different order each time, and the
# same model should always have the same hash.
_KEY = "tcvn_reco"
_CHECKSUM = "checksum"


@dataclass(frozen=True)
class ModelInfo:
    path: Path
    sha256: str
    format_version: int
    map_shape: MapShape
    max_pixel: float | None
    event: Classes
    prong: Classes
    parameters: int
    config: dict[str, Any]
    notes: dict[str, Any]


@dataclass(frozen=True)
class ModelFile:
    """A file's contents, which the engine has checked and loaded."""

    info: ModelInfo
    engine: _core.Engine
    contents: bytes

    @classmethod
    def read(cls, model: ModelSource, precision: str = "float32") -> ModelFile:
        path = DEMO if model == "demo" else Path(model)
        try:
            text = _description_of(path)
            contents = path.read_bytes()
            engine = _core.Engine.load(contents, precision)
            return cls(_info(path, json.loads(text), contents), engine, contents)
        except (ModelError, OSError) as error:
            raise ModelError(f"{path}: {error}") from None

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        tensors = safetensors.numpy.load(self.contents)
        del tensors[_CHECKSUM]
        return tensors


def read_info(model: ModelSource) -> ModelInfo:
    return ModelFile.read(model).info


def is_model_file(model: ModelSource) -> bool:
    """Whether it claims to be one; it may still be damaged."""
    path = DEMO if model == "demo" else Path(model)
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"__metadata__":{{"{_KEY}"'.encode() in file.read(64)


def serialise(description: Mapping[str, Any], tensors: Mapping[str, NDArray[np.float32]]) -> bytes:
    """The bytes of a model file. It refuses a model that the engine would."""
    versions = {"format_version": _core.MODEL_FORMAT_VERSION, "written_by": __version__}
    text = json.dumps({**versions, **description}, separators=(",", ":"), allow_nan=False)
    packed = {name: np.ascontiguousarray(tensors[name], np.float32) for name in sorted(tensors)}
    checksum = zlib.crc32(text.encode())
    for tensor in packed.values():
        checksum = zlib.crc32(tensor.data, checksum)
    stored = {**packed, _CHECKSUM: np.array([checksum], np.uint32).view(np.int32)}
    contents = safetensors.numpy.save(stored, {_KEY: text})
    _core.Engine.load(contents, "float32")
    return contents


def _description_of(path: Path) -> str:
    """Reads only the header, so that a huge file of another kind is refused at once."""
    if not path.is_file():
        raise ModelError('no such model file; give a path, or "demo" for the shipped model')
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return (file.metadata() or {})[_KEY]
    except KeyError:
        raise ModelError("not a tcvn-reco model file: it holds other tensors") from None
    except safetensors.SafetensorError as error:
        cause = "is truncated or damaged" if is_model_file(path) else "is not a tcvn-reco model"
        raise ModelError(f"the file {cause} ({error})") from None


def _info(path: Path, description: dict[str, Any], contents: bytes) -> ModelInfo:
    def classes(name: str) -> Classes:
        return Classes(**{key: tuple(names) for key, names in description[name].items()})

    try:
        return ModelInfo(
            path=path,
            sha256=hashlib.sha256(contents).hexdigest(),
            format_version=description["format_version"],
            map_shape=tuple(description["map_shape"]),
            max_pixel=description["max_pixel"],
            event=classes("event_classes"),
            prong=classes("prong_classes"),
            parameters=description["parameters"],
            config=description["config"],
            notes=description["notes"],
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"its description is invalid: {error}") from None
