"""What `Classifier` runs for a TorchScript file, behind the C++ engine's interface."""

from __future__ import annotations

import dataclasses
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tcvn_reco.classes import Classes
from tcvn_reco.errors import InputError, ModelError, SliceError, did_you_mean
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.model import PRESETS
from tcvn_reco.model.agreement import trial_slices
from tcvn_reco.modelfile import ModelInfo
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.scoring.outputs import EMBEDDINGS, OutputSpec
from tcvn_reco.scoring.script_file import ScriptFile
from tcvn_reco.scoring.script_operators import load_script

Array = NDArray[np.float32]

# Loose enough for probabilities that were computed in half precision.
_SUM_TOLERANCE = 1e-2


def open_script(file: ScriptFile, preset: str | None) -> ScriptEngine:
    """Run the file's code. `preset` describes it if it is not one of our exports."""
    if file.metadata is not None:
        return _Export(file, file.metadata)
    if preset is None:
        raise ModelError(
            f"{file.path}: this TorchScript file does not say what it takes; name the preset whose "
            f"maps and classes it has ({', '.join(PRESETS)}), as in --preset dune"
        )
    if preset not in PRESETS:
        raise InputError(f'unknown preset "{preset}"; {did_you_mean(preset, PRESETS)}')
    return _Foreign(file, PRESETS[preset])


class ScriptEngine(ABC):
    """Calls a module once for each slice."""

    info: ModelInfo
    precision = "float32"

    def __init__(self, file: ScriptFile) -> None:
        self._file, self._module = file, load_script(file)

    def predict_dense(self, slices: Sequence[NDArray[Any]], embeddings: bool) -> list[Array]:
        return self._predict([*map(SparseMaps.from_dense, slices)], embeddings)

    def predict_sparse(self, batch: SliceBatch, embeddings: bool) -> list[Array]:
        maps = SparseMaps.concatenate([batch.slices, batch.prongs])
        prongs = np.split(np.arange(len(batch), len(maps)), batch.prong_counts.cumsum())
        slices = [maps.take(np.r_[index, prongs[index]]) for index in range(len(batch))]
        return self._predict(slices, embeddings)

    @abstractmethod
    def _call(self, maps: SparseMaps) -> Mapping[str, Array]:
        """One slice's tables, by name."""

    def _predict(self, slices: Sequence[SparseMaps], embeddings: bool) -> list[Array]:
        results = []
        # An empty batch still needs the tables' widths.
        for position, maps in enumerate(slices or [_trial_slice(self.info)]):
            if maps.shape != self.info.map_shape:
                raise InputError(f"the model takes maps {self.info.map_shape}, got {maps.shape}")
            try:
                results.append(self._call(maps))
            except InputError as error:
                raise SliceError(position, str(error)) from None
        tables = []
        for table in self.info.tables:
            if table in EMBEDDINGS and not embeddings:
                rows = sum(len(maps) - 1 if table.per_prong else 1 for maps in slices)
                tables.append(np.empty((rows, 0), np.float32))
            elif table.name in results[0]:
                parts = [result[table.name] for result in results]
                joined = np.concatenate(parts) if table.per_prong else np.stack(parts)
                tables.append(joined if slices else joined[:0])
            else:
                raise InputError(f"{self._file.path} gives no embeddings")
        return tables

    def _run(self, method: Any, *arrays: NDArray[Any]) -> Any:
        try:
            with torch.no_grad(), torch.jit.optimized_execution(False):
                return method(*map(torch.from_numpy, arrays))
        except (RuntimeError, torch.jit.Error) as error:
            cause = str(error).strip().rpartition("\n")[2]  # it follows TorchScript's traceback
            raise InputError(f"{self._file.path} failed: {cause}") from None

    def _describe(self, declared: Mapping[str, Any], version: int, notes: Any) -> ModelInfo:
        return ModelInfo(
            **declared,
            path=self._file.path.absolute(),
            sha256=hashlib.sha256(self._file.contents).hexdigest(),
            format_version=version,
            parameters=sum(parameter.numel() for parameter in self._module.parameters()),
            config={},
            notes=notes,
        )


class _Export(ScriptEngine):
    """One of ours, which describes itself and checks its input."""

    def __init__(self, file: ScriptFile, metadata: Mapping[str, Any]) -> None:
        super().__init__(file)
        self.precision = metadata["precision"]
        version, notes = metadata["format_version"], metadata["model"]["notes"]
        self.info = self._describe(metadata["declaration"], version, notes)

    def _call(self, maps: SparseMaps) -> Mapping[str, Array]:
        tables = self._run(self._module.predict_sparse, maps.offsets, maps.pixels, maps.values)
        # Version 1 has the prongs' tables under these names alone.
        tables |= {"prong": tables["prongs_coarse"], "prong_fine": tables["prongs"]}
        return {name: table.numpy() for name, table in tables.items()}


class _Foreign(ScriptEngine):
    """One that only answers DUNE's call. A trial shows whether its classes are fine or coarse."""

    def __init__(self, file: ScriptFile, preset: Declaration) -> None:
        super().__init__(file)
        self._module.eval()
        try:
            tables = self._forward(_trial_slice(preset))
            outputs = [*map(_with_width, preset.outputs, (table.shape[1] for table in tables))]
        except InputError as error:
            raise ModelError(
                f"{file.path} does not answer DUNE's call for maps of {preset.map_shape}: {error}"
            ) from None
        self.info = self._describe({**preset.declared(), "outputs": outputs}, 0, {})

    def _call(self, maps: SparseMaps) -> Mapping[str, Array]:
        event, prongs = self._forward(maps)
        tables = {}
        for name, classes, fine in (
            ("event", self.info.event, event[0]),
            ("prong", self.info.prong, prongs.reshape(-1, len(self.info.prong.fine))),
        ):
            tables[name], tables[f"{name}_fine"] = _coarse(fine, classes), fine
        return tables

    def _forward(self, maps: SparseMaps) -> tuple[Array, Array]:
        """The event's one row of probabilities, and the prongs' rows."""
        result = self._run(self._module, maps.to_dense().reshape(-1))
        pair = result[:2] if isinstance(result, tuple | list) else ()
        if len(pair) < 2 or not all(isinstance(table, Tensor) for table in pair):
            raise InputError("it must return a tuple that starts with two tensors: (event, prongs)")
        event, prongs = (table.float().numpy() for table in pair)
        if len(maps) == 1:
            prongs = np.empty((0, 0), np.float32)  # DUNE's module does not read it then
        if prongs.ndim != 2 or len(prongs) != len(maps) - 1:
            raise InputError(f"for {len(maps) - 1} prongs it gave scores of shape {prongs.shape}")
        event = event.reshape(1, -1)
        for table in (event, prongs):
            if not ((table >= 0).all() and (np.abs(table.sum(1) - 1) < _SUM_TOLERANCE).all()):
                raise InputError(
                    f"its scores, such as {table[0]}, are not probabilities; the softmax belongs "
                    "inside the model"
                )
        return event, prongs


def _trial_slice(takes: Declaration) -> SparseMaps:
    return next(maps for maps in trial_slices(takes) if len(maps) > 2)


def _with_width(spec: OutputSpec, width: int) -> OutputSpec:
    assert spec.classes is not None
    if width == len(spec.classes.fine):
        return spec
    if width == len(spec.classes.coarse):
        return dataclasses.replace(spec, classes=Classes.flat(spec.classes.coarse))
    raise InputError(
        f"it gives {width} scores for each {spec.per}, and the preset has "
        f"{len(spec.classes.fine)} fine and {len(spec.classes.coarse)} coarse classes"
    )


def _coarse(fine: Array, classes: Classes) -> Array:
    if classes.fine == classes.coarse:
        return fine
    members = classes.coarse_index[:, None] == np.arange(len(classes.coarse))
    # The least number makes it a tie where all of a row lies outside the coarse classes.
    sums = fine @ members.astype(np.float32) + np.finfo(np.float32).tiny
    return sums / sums.sum(-1, keepdims=True)
