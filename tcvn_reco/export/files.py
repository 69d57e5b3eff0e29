"""Writing and reading exported files."""

from __future__ import annotations

import copy
import io
import json
import os
import tempfile
import zipfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tcvn_reco import __version__
from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.export.interface import PUBLIC, Interface
from tcvn_reco.export.native import NativeScorer
from tcvn_reco.export.portable import PortableScorer
from tcvn_reco.export.tracing import freeze
from tcvn_reco.export.verify import Reference, verify
from tcvn_reco.model import TransformerCVN
from tcvn_reco.model.agreement import module_tables
from tcvn_reco.modelfile import ModelFile, ModelInfo, ModelSource, is_model_file
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.scoring.script_file import FORMAT_VERSION, METADATA, ScriptFile, sealed
from tcvn_reco.scoring.script_operators import load_script, quietly
from tcvn_reco.storage.atomic import replacing
from tcvn_reco.storage.containers import container_of


def export(
    model: ModelSource | TransformerCVN,
    path: str | os.PathLike[str],
    native: bool = False,
    precision: str = "float32",
) -> float:
    """Write a model as TorchScript. The file is first reloaded and compared with the module.

    Args:
        model: A model file, "demo", or a module. For a portable export of a network whose layers
            you changed, give the module.
        path: The file to write.
        native: Run on the engine, which is faster, instead of on stock operators.
        precision: "float32", or for a native export also "int8".

    Returns:
        The largest difference in a score, on made-up slices.
    """
    if precision != "float32" and not native:
        raise InputError(f"only a native export can run in {precision}")
    file, network = _file_and_network(model, precision, native)
    if kind := _other_work(Path(path)):
        raise InputError(f"{path} is {kind}, which an export must not replace")
    with replacing(path) as temporary, quietly():
        scorer = (
            PortableScorer(copy.deepcopy(network))
            if network and not native
            else NativeScorer(file, precision)
        )
        module = freeze(torch.jit.script(Interface(scorer, file.info)), PUBLIC)
        metadata = json.dumps(_describe(file.info, native, precision))
        # Through memory, so that a full disk is an ordinary OSError.
        contents = io.BytesIO()
        torch.jit.save(module, contents, {METADATA: metadata})
        temporary.write_bytes(sealed(contents.getvalue()))
        return verify(load(temporary), file.info, _reference(file, network), precision)


def _file_and_network(
    model: ModelSource | TransformerCVN, precision: str, native: bool
) -> tuple[ModelFile, TransformerCVN | None]:
    """A native export can do without the module, which a file with changed layers cannot give."""
    if isinstance(model, TransformerCVN):
        with tempfile.TemporaryDirectory() as folder:
            model.save(saved := Path(folder, "model.safetensors"))
            return ModelFile.read(saved, precision), copy.deepcopy(model).to("cpu", torch.float32)
    file = ModelFile.read(model, precision)
    try:
        return file, TransformerCVN.load(model)
    except ModelError as error:
        if native:
            return file, None
        raise ModelError(f"{error}; use --native, or give the module to export()") from None


def _reference(file: ModelFile, network: TransformerCVN | None) -> Reference:
    if network:
        return partial(module_tables, network)
    classifier = Classifier(file.info.path)  # `save` compared this with the module
    return lambda batch: classifier.predict(batch, embeddings=True).outputs


def _other_work(path: Path) -> str | None:
    """What a file is, if only a slip could have named it as the output."""
    if is_model_file(path):
        return "a model file"
    if path.is_file() and container_of(path):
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
        "declaration": info.declared(),
        "model": {
            "name": info.path.name,
            "sha256": info.sha256,
            "format_version": info.format_version,
            "notes": info.notes,
        },
        "versions": {"tcvn-reco": __version__, "torch": str(torch.__version__)},
    }


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What an exported file records about itself. It verifies the file, and runs none of it."""
    return _read(path)[1]


def load(path: str | os.PathLike[str]) -> torch.jit.ScriptModule:
    """An exported file of either kind, verified. It is code, so trust its source."""
    return load_script(_read(path)[0])


def _read(path: str | os.PathLike[str]) -> tuple[ScriptFile, dict[str, Any]]:
    file = ScriptFile.read(path)
    if file.metadata is None:
        raise ModelError(f"{path}: it is TorchScript, but not a file from tcvn export")
    return file, file.metadata
