"""Scoring through the C++ engine. Only a GPU or a TorchScript file makes it import torch."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.maps import SliceBatch, SparseMaps, as_numbers
from tcvn_reco.modelfile import ModelFile, ModelSource
from tcvn_reco.scoring.devices import check_device
from tcvn_reco.scoring.scores import Scores
from tcvn_reco.scoring.script_file import ScriptFile, is_script_file

Slice = ArrayLike | SparseMaps

# Smaller shares of a batch would even out the threads' loads better, but reuse weights less.
_SLICES_PER_SHARE = 128


class Engine(Protocol):
    """What computes the scores. Both methods give the declaration's tables, in order."""

    def predict_dense(
        self, slices: Sequence[NDArray[Any]], embeddings: bool, /
    ) -> Sequence[NDArray[Any]]: ...
    def predict_sparse(self, batch: SliceBatch, embeddings: bool, /) -> Sequence[NDArray[Any]]: ...


class Classifier:
    """A saved TransformerCVN, ready to score. Any number of threads may call one at once.

    Args:
        model: A model file, or "demo". Or a TorchScript file, which is code: name only one that
            you trust.
        threads: They share the slices of a batch. A GPU takes no notice of it.
        precision: "float32", or "int8", which is faster and moves scores a little. A GPU takes
            float32, and an export runs as it was made.
        device: "cpu", "cuda" or "cuda:N".
        preset: For TorchScript that `tcvn export` did not write, the preset whose maps and
            classes it has. Other files describe themselves, and take no notice of it.
    """

    def __init__(
        self,
        model: ModelSource,
        threads: int = 1,
        precision: str = "float32",
        device: str = "cpu",
        preset: str | None = None,
    ) -> None:
        if not isinstance(threads, int | np.integer) or threads < 1:
            raise InputError(f"threads must be a positive integer, got {threads!r}")
        self.device = check_device(device)
        self.threads, self.precision, self.preset = int(threads), precision, preset
        self._engine: Engine
        if is_script_file(model):
            self._open_script(ScriptFile.read(model))
        else:
            self._open(ModelFile.read(model, precision))

    def _open(self, file: ModelFile) -> None:
        self.info, self._engine = file.info, file.engine
        if self.device != "cpu":
            if self.precision != "float32":
                raise InputError(
                    f'the precision "{self.precision}" is for the CPU; a GPU takes float32'
                )
            from tcvn_reco.scoring import torch_engine

            self._engine = torch_engine.TorchEngine(file, self.device)

    def _open_script(self, file: ScriptFile) -> None:
        from tcvn_reco.scoring.script_engine import open_script

        self._engine = engine = open_script(file, self.preset)
        if self.device != "cpu" or self.precision not in ("float32", engine.precision):
            raise InputError(
                f"{file.path} is TorchScript, which runs on the CPU in {engine.precision}; for "
                "another device or precision, give the model file"
            )
        self.info, self.precision = engine.info, engine.precision

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.info.path, self.threads, self.precision, self.device, self.preset
        return Classifier, arguments, self.info.sha256

    def __setstate__(self, sha256: str) -> None:
        if sha256 != self.info.sha256:
            raise ModelError(f"{self.info.path} has changed since this Classifier was made")

    def predict(
        self, maps: Slice | Sequence[Slice] | SliceBatch, embeddings: bool = False
    ) -> Scores:
        """Score every map given, blank ones too.

        One slice is an array (1 + prongs, views, rows, columns) of unscaled pixel values, or a
        `SparseMaps`, its own map first. A batch is a list of either, or a `SliceBatch`. A slice's
        scores on a CPU are the same, bit for bit, in any batch and with any number of threads.
        """
        if isinstance(maps, SparseMaps):
            return self.predict([maps], embeddings)[0]
        if isinstance(maps, list | tuple) and any(isinstance(s, SparseMaps) for s in maps):
            parts = [s if isinstance(s, SparseMaps) else SparseMaps.from_dense(s) for s in maps]
            maps = SliceBatch.from_sparse(parts)
        if isinstance(maps, SliceBatch):
            if maps.shape != self.info.map_shape:
                raise InputError(f"the model takes maps {self.info.map_shape}, got {maps.shape}")
            return self._predict_batch(maps, embeddings)
        slices: Any = maps
        if isinstance(maps, list | tuple) and (not maps or as_numbers(maps[0], "maps").ndim == 4):
            return self._predict_batch([as_numbers(s, "maps") for s in maps], embeddings)
        dense = as_numbers(slices, "maps")
        if dense.ndim == 5:
            return self._predict_batch(list(dense), embeddings)
        return self._score([dense], embeddings)[0]

    def _score(self, batch: SliceBatch | list[NDArray[Any]], embeddings: bool) -> Scores:
        if isinstance(batch, SliceBatch):
            arrays, counts = self._engine.predict_sparse(batch, embeddings), batch.prong_counts
        else:
            arrays = self._engine.predict_dense(batch, embeddings)
            counts = np.array([len(maps) - 1 for maps in batch], np.int64)
        return Scores.of(self.info.tables, arrays, counts)

    def _predict_batch(self, batch: SliceBatch | list[NDArray[Any]], embeddings: bool) -> Scores:
        threads = min(self.threads, len(batch))
        if threads <= 1 or self.device != "cpu":
            return self._score(batch, embeddings)
        shares = threads * max(1, len(batch) // (threads * _SLICES_PER_SHARE))
        edges = np.linspace(0, len(batch), shares + 1).astype(int)

        def score_share(first: int, end: int) -> Scores:
            which = slice(first, end)
            share = batch.take(which) if isinstance(batch, SliceBatch) else batch[which]
            return self._score(share, embeddings)

        try:
            # The pool lives for this call only, so the process can still fork safely.
            with ThreadPoolExecutor(threads) as pool:
                parts = list(pool.map(score_share, edges[:-1], edges[1:]))
        except InputError:
            # Only a check of the whole batch names the faulty map by its true position.
            return self._score(batch, embeddings)
        return Scores.concatenate(parts)
