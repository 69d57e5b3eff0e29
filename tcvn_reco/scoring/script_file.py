"""TorchScript files, read and verified without running any of their code."""

from __future__ import annotations

import hashlib
import io
import json
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tcvn_reco import _core
from tcvn_reco.errors import ModelError, require_known_version
from tcvn_reco.modelfile import ZIP_START, ModelSource

FORMAT_VERSION = 2
METADATA = "tcvn_reco.json"
"""The extra file in which an export describes itself."""

_SEAL_BYTES = 2 + 64
# What zipfile raises, according to which of an archive's fields is wrong.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def is_script_file(model: ModelSource) -> bool:
    """Whether it claims to be one. A file that is named as a model file never counts as code."""
    if not isinstance(model, str | os.PathLike) or model == "demo":
        return False
    path = Path(model)
    if path.suffix == ".safetensors" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(ZIP_START)) == ZIP_START


def sealed(archive: bytes) -> bytes:
    """With a hash of the whole as its zip comment. The members' own checksums omit the index."""
    body = archive[:-2]  # without the length of its empty comment
    digest = hashlib.sha256(body).hexdigest().encode()
    return body + len(digest).to_bytes(2, "little") + digest


@dataclass(frozen=True)
class ScriptFile:
    """A TorchScript file whose checksums hold."""

    path: Path
    contents: bytes
    metadata: dict[str, Any] | None
    """What `tcvn export` recorded, always with a `declaration`. None in anyone else's file."""

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> ScriptFile:
        with Path(path).open("rb") as file:
            if file.read(len(ZIP_START)) != ZIP_START:
                raise ModelError(f"{path}: not a file from tcvn export, nor other TorchScript")
            contents = ZIP_START + file.read()
        try:
            with zipfile.ZipFile(io.BytesIO(contents)) as archive:
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f"{member} fails its checksum")
                members = {name.partition("/")[2]: name for name in archive.namelist()}
                ours = members.get(f"extra/{METADATA}")
                text = archive.read(ours) if ours else None
        except _DAMAGE as error:
            raise ModelError(f"{path}: it is truncated or damaged: {error}") from None
        if "constants.pkl" not in members:
            raise ModelError(
                f"{path}: not a model file or TorchScript; if it is a checkpoint, give the "
                ".safetensors file that goes with it"
            )
        metadata = None if text is None else _read_metadata(path, text, contents)
        return cls(Path(path), contents, metadata)


def _read_metadata(path: str | os.PathLike[str], text: bytes, contents: bytes) -> dict[str, Any]:
    try:
        metadata = json.loads(text)
        version = int(metadata["format_version"])
        if version == 1:
            metadata["declaration"] = _declaration_of_version_1(metadata)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: its {METADATA} is invalid: {error}") from None
    require_known_version(str(path), version, FORMAT_VERSION, ModelError)
    if version > 1 and sealed(contents[:-_SEAL_BYTES] + bytes(2)) != contents:
        raise ModelError(f"{path}: it is damaged, or was changed after tcvn export wrote it")
    return metadata


def _declaration_of_version_1(metadata: dict[str, Any]) -> Any:
    """That of the model file that it was made from."""
    description = {
        **{key: metadata[key] for key in ("map_shape", "max_pixel")},
        **{f"{name}_classes": metadata[name] for name in ("event", "prong")},
        "notes": metadata["model"]["notes"],
    }
    return json.loads(_core.declaration_of_version_1(json.dumps(description)))
