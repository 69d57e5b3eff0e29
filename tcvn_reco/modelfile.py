"""Model files: safetensors, with a JSON description. The format is in docs/model-file.md."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from tcvn_reco import __version__, _core
from tcvn_reco.classes import Classes
from tcvn_reco.errors import ModelError
from tcvn_reco.scoring.declaration import Declaration

ModelSource = str | os.PathLike[str]
"""A path, or "demo" for the shipped model."""

DEMO = Path(__file__).parent / "data" / "demo.safetensors"
MAX_FILE_BYTES = 2 << 30

# One key holds everything: safetensors writes several in a different order each time, and the
# same model should always have the same hash.
_KEY = "tcvn_reco"
_CHECKSUM = "checksum"
ZIP_START = b"PK\3\4"  # how torch's own files begin


@dataclass(frozen=True)
class ModelInfo(Declaration):
    """A model file's `Declaration`, and what else it says of itself.

    Attributes:
        path: The file.
        sha256: The hash of its bytes.
        format_version: The version that it was written in.
        parameters: The number of trained parameters.
        config: The network's other settings, from which the module is rebuilt.
        notes: The model's notes: any JSON object.
    """

    _: KW_ONLY
    path: Path
    sha256: str
    format_version: int
    parameters: int
    config: dict[str, Any]
    notes: dict[str, Any]

    @property
    def event(self) -> Classes:
        """The event's classes."""
        return self.event_classes

    @property
    def prong(self) -> Classes:
        """The prongs' classes."""
        return self.prong_classes


@dataclass(frozen=True)
class ModelFile:
    """A file's contents, which the engine has checked and loaded."""

    info: ModelInfo
    engine: _core.Engine
    network: dict[str, Any]
    """The operator lists."""
    contents: bytes

    @classmethod
    def read(cls, model: ModelSource, precision: str = "float32") -> ModelFile:
        path = _path_of(model)
        try:
            _check_kind(path)
            # Read once: training may replace the file at any moment.
            return cls.from_bytes(path.read_bytes(), precision, path)
        except (ModelError, OSError) as error:
            raise ModelError(f"{path}: {error}") from None

    @classmethod
    def from_bytes(
        cls, contents: bytes, precision: str = "float32", path: Path = Path()
    ) -> ModelFile:
        engine = _core.Engine.load(contents, str(precision))
        # The engine has checked what it uses, and migrated an older declaration.
        try:
            header = json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])
            description = json.loads(header["__metadata__"][_KEY])
            kinds = {"format_version": int, "parameters": int, "config": dict, "notes": dict}
            for name, kind in kinds.items():
                if not isinstance(description.get(name), kind):
                    raise TypeError(f"expected {kind.__name__} for '{name}'")
            info = ModelInfo(
                **json.loads(engine.declaration),
                **{name: description[name] for name in kinds},
                path=path.absolute(),
                sha256=hashlib.sha256(contents).hexdigest(),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"its description is invalid: {error}") from None
        return cls(info, engine, description["network"], contents)

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        tensors = safetensors.numpy.load(self.contents)
        del tensors[_CHECKSUM]
        return tensors


def read_info(model: ModelSource) -> ModelInfo:
    return ModelFile.read(model).info


def find_model(name: str, here: Path) -> Path:
    """`here` if it exists, or else the first file `name` along FW_SEARCH_PATH, as in art."""
    folders = filter(None, os.environ.get("FW_SEARCH_PATH", "").split(os.pathsep))
    candidates = (here, *(Path(folder, name) for folder in folders))
    return next((path for path in candidates if path.exists()), here)


def is_model_file(model: ModelSource) -> bool:
    """Whether it claims to be one; it may still be damaged."""
    path = _path_of(model)
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"__metadata__":{{"{_KEY}"'.encode() in file.read(64)


def serialise(
    description: Mapping[str, Any], tensors: Mapping[str, NDArray[np.float32]]
) -> ModelFile:
    """A model file, in memory. It refuses a model that `ModelFile.read` would."""
    versions = {"format_version": _core.MODEL_FORMAT_VERSION, "written_by": __version__}
    encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain)
    try:
        text = encoder.encode({**versions, **description})
    except (TypeError, ValueError) as error:
        raise ModelError(f"notes must be JSON values, and finite: {error}") from None
    packed = {name: np.ascontiguousarray(tensors[name], np.float32) for name in sorted(tensors)}
    checksum = zlib.crc32(text.encode())
    for tensor in packed.values():
        checksum = zlib.crc32(tensor.data, checksum)
    stored = {**packed, _CHECKSUM: np.array([checksum], np.uint32).view(np.int32)}
    return ModelFile.from_bytes(safetensors.numpy.save(stored, {_KEY: text}))


def _path_of(model: ModelSource) -> Path:
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f'a model is a path, or "demo" for the shipped one; got {model!r:.60}')
    return DEMO if model == "demo" else Path(model)


def _check_kind(path: Path) -> None:
    """Reads only the header, so that a huge file of another kind is refused at once."""
    if path.is_dir() and (inside := next(path.glob("*.safetensors"), None)):
        raise ModelError(f"it is a folder; name the model file, such as {inside}")
    if not path.is_file():
        raise ModelError('no such model file; give a path, or "demo" for the shipped model')
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ModelError(f"not a tcvn-reco model file: it is over {MAX_FILE_BYTES >> 30} GiB")
    if is_model_file(path):
        return
    with path.open("rb") as file:
        if file.read(len(ZIP_START)) == ZIP_START:
            raise ModelError(
                "not a tcvn-reco model file: it looks like an export or a checkpoint; "
                "give the .safetensors file that goes with it"
            )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise ModelError("not a tcvn-reco model file: it holds other tensors")
    except safetensors.SafetensorError:
        raise ModelError("not a tcvn-reco model file: it is not in safetensors format") from None


def _plain(value: Any) -> Any:
    """Notes often hold numpy's or torch's numbers, and paths."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"{value!r:.60} is not one")
    return value.tolist()
