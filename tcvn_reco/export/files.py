"""Writing and reading exported files."""

from __future__ import annotations

import io
import json
import os
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from tcvn_reco import __version__
from tcvn_reco.atomic import replacing
from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.export.interface import PUBLIC, Interface
from tcvn_reco.export.native import NativeScorer
from tcvn_reco.export.portable import PortableScorer
from tcvn_reco.export.tracing import freeze, quietly
from tcvn_reco.export.verify import verify
from tcvn_reco.io.formats import is_event_file
from tcvn_reco.model import TransformerCVN
from tcvn_reco.modelfile import ModelFile, ModelInfo, ModelSource, is_model_file
from tcvn_reco.scoring.classifier import Classifier

FORMAT_VERSION = 1

_METADATA = "tcvn_reco.json"


def export(
    model: ModelSource,
    path: str | os.PathLike[str],
    native: bool = False,
    precision: str = "float32",
) -> float:
    """Write a model as TorchScript: on stock operators, or if `native` on the engine.

    The file is first reloaded and compared with `Classifier`. Returns the largest difference in
    a score.
    """
    if precision != "float32" and not native:
        raise InputError(f"only a native export can run in {precision}")
    file = ModelFile.read(model, precision)
    if kind := _other_work(Path(path)):
        raise InputError(f"{path} is {kind}, which an export must not replace")
    with replacing(path) as temporary, quietly():
        scorer = (
            NativeScorer(file, precision) if native else PortableScorer(TransformerCVN.load(model))
        )
        module = freeze(torch.jit.script(Interface(scorer, file.info)), PUBLIC)
        metadata = json.dumps(_describe(file.info, native, precision))
        # Through memory, so that a full disk is an ordinary OSError.
        contents = io.BytesIO()
        torch.jit.save(module, contents, {_METADATA: metadata})
        temporary.write_bytes(contents.getbuffer())
        return verify(load(temporary), Classifier(model, precision=precision))


def _other_work(path: Path) -> str | None:
    """What a file is, if only a slip could have named it as the output."""
    if is_model_file(path):
        return "a model file"
    if is_event_file(path):
        return "a ROOT or HDF5 file"
    if path.is_file() and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = {Path(name).name for name in archive.namelist()}
        if "data.pkl" in names and "constants.pkl" not in names:
            return "a checkpoint"
    return None


def _describe(info: ModelInfo, native: bool, precision: str) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "kind": "native" if native else "portable",
        "precision": precision,
        "map_shape": info.map_shape,
        "max_pixel": info.max_pixel,
        "event": asdict(info.event),
        "prong": asdict(info.prong),
        "model": {
            "name": info.path.name,
            "sha256": info.sha256,
            "format_version": info.format_version,
            "notes": info.notes,
        },
        "versions": {"tcvn-reco": __version__, "torch": str(torch.__version__)},
    }


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What an exported file records about itself."""
    try:
        with zipfile.ZipFile(path) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith(f"/extra/{_METADATA}"))
            metadata = json.loads(archive.read(name))
            version = int(metadata["format_version"])
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError):
        raise ModelError(f"{path}: not a file from tcvn export, or a damaged one") from None
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{path}: its format, version {version}, is newer than this tcvn-reco reads "
            f"({FORMAT_VERSION}); upgrade tcvn-reco"
        )
    return metadata


def load(path: str | os.PathLike[str]) -> torch.jit.ScriptModule:
    """An exported file of either kind. Like any TorchScript it is code, so trust its source."""
    read_metadata(path)
    with quietly(), Path(path).open("rb") as file:
        try:
            return torch.jit.load(file)
        except RuntimeError as error:
            raise ModelError(f"{path}: {error}") from None
