"""Layouts without joins, in which row `i` of each dataset is slice `i`."""

from __future__ import annotations

from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.chunk import Chunk
from tcvn_reco.io.columns import Column
from tcvn_reco.io.hdf5.reader import Added, Hdf5Reader, Role
from tcvn_reco.io.hdf5.rows import Ranges
from tcvn_reco.io.names import KEYS, is_exposure
from tcvn_reco.io.values import Values


class AlignedReader(Hdf5Reader):
    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        if not self._is_aligned(self.file[own_name]):
            shape = self.file[own_name].shape
            raise InputError(f"{own_name} has shape {shape}, but there are {len(self)} slices")
        return Values(self._take_column(own_name, np.arange(start, stop)))

    def count_prongs(self, chunk: Chunk) -> NDArray[np.int64]:
        return np.zeros(len(chunk), np.int64)

    def role(self, name: str, dataset: Any) -> Role:
        folder, _, _ = name.rpartition("/")
        if self._is_aligned(dataset) and not is_exposure(folder):
            return Role.SLICES
        return Role.EXPOSURE if is_exposure(name) else Role.FIXED

    def kept_rows(self, name: str, kept: NDArray[np.bool_]) -> Ranges:
        return Ranges.from_mask(kept)

    def added_name(self, column: Column) -> str:
        return f"{column.label}/{column.name.removeprefix(f'{column.label}_')}"

    def added_rows(
        self, chunk: Chunk, added: Added, kept: NDArray[np.bool_], with_keys: bool
    ) -> dict[str, NDArray]:
        rows = {key: chunk.flat(key)[kept] for key in KEYS if with_keys and key in self.aliases}
        return rows | {self.added_name(c): data for c, data in added if not c.per_prong}

    def _is_aligned(self, dataset: Any) -> bool:
        return bool(dataset.shape) and dataset.shape[0] == len(self)

    def _find_scores(self) -> None:
        for label, group in self.file.items():
            if isinstance(group, h5py.Group) and ("status" in group or label in self.added_labels):
                self.aliases |= {f"{label}_{field}": f"{label}/{field}" for field in group}

    def _require(self, name: str, rank: int) -> Any:
        if not self._has_column(name):
            raise InputError(f"the dataset {name} is missing")
        if self.file[name].ndim != rank:
            raise InputError(f"{name} must have {rank} axes, but has shape {self.file[name].shape}")
        return self.file[name]
