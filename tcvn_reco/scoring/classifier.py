"""Scoring through the C++ engine. Only a `Classifier` on a GPU imports torch."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.maps import SliceBatch, SparseMaps, as_numbers
from tcvn_reco.modelfile import ModelFile, ModelSource
from tcvn_reco.scoring.devices import check_device
from tcvn_reco.scoring.scores import Scores

if TYPE_CHECKING:
    from tcvn_reco._core import Engine
    from tcvn_reco.scoring.torch_engine import TorchEngine

Slice = ArrayLike | SparseMaps

# Smaller shares of a batch would even out the threads' loads better, but reuse weights less.
_SLICES_PER_SHARE = 128


class Classifier:
    """A saved TransformerCVN, ready to score. Any number of threads may call one at once.

    `model` is a path, or "demo". `threads` share the slices of a batch. `precision` is "float32",
    or "int8" for 8-bit weights, which is faster and moves scores a little. `device` is "cpu",
    "cuda" or "cuda:N"; a GPU computes in float32, and takes no notice of `threads`.
    """

    def __init__(
        self, model: ModelSource, threads: int = 1, precision: str = "float32", device: str = "cpu"
    ) -> None:
        if not isinstance(threads, int | np.integer) or threads < 1:
            raise InputError(f"threads must be a positive integer, got {threads!r}")
        self.device = check_device(device)
        file = ModelFile.read(model, precision)
        self.info = file.info
        self.threads = int(threads)
        self.precision = precision
        self._engine: Engine | TorchEngine = file.engine
        if self.device != "cpu":
            if precision != "float32":
                raise InputError(f'the precision "{precision}" is for the CPU; a GPU takes float32')
            from tcvn_reco.scoring import torch_engine

            self._engine = torch_engine.TorchEngine(file, self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.info.path, self.threads, self.precision, self.device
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
