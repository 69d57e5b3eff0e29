"""NOvA files that users have cut down to the slices' maps, with or without labels."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io import names, stored_maps
from tcvn_reco.io.chunk import Chunk
from tcvn_reco.io.hdf5.aligned import AlignedReader
from tcvn_reco.io.hdf5.reader import Role, is_dataset
from tcvn_reco.io.hdf5.rows import Ranges, block_rows
from tcvn_reco.maps import NOVA_SHAPE, SliceBatch, SparseMaps

_FOLDERS = ("", "neutrino/", f"{names.SLICE_MAP_TABLE}/", "rec.training.trainingdata/")
_COLUMNS = {
    "map": ("cvnmap",),
    "run": ("run",),
    "subrun": ("subrun",),
    "event": ("event", "evt"),
    "slice": ("slice", "subevt"),
    "first_plane": ("firstplane",),
    "first_cell_x": ("firstcellx",),
    "first_cell_y": ("firstcelly",),
    "true_interaction": ("interaction",),
    "true_energy": ("nuenergy",),
}


def _find(file: Any, ours: str) -> str | None:
    candidates = (folder + name for folder in _FOLDERS for name in _COLUMNS[ours])
    return next((name for name in candidates if is_dataset(file, name)), None)


class TrimmedReader(AlignedReader):
    format = "trimmed HDF5"

    @classmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool:
        return "map" in branches or _find(file, "map") is not None

    def __init__(
        self, path: Path, file: Any, tree: str | None, branches: Mapping[str, str]
    ) -> None:
        super().__init__(path, file)
        self.aliases = {ours: own for ours in _COLUMNS if (own := _find(file, ours))}
        self._rename(branches, names.OURS)
        self._find_scores()
        self._inspect()

    def read_maps(self, chunk: Chunk) -> SliceBatch:
        slices = self._slice_maps(chunk)
        return SliceBatch(slices, SparseMaps.blank(0, slices.shape), chunk.prong_counts)

    def _inspect(self) -> None:
        self.entries = (self.file[self.aliases["map"]].shape or (0,))[0]
        self._inspect_maps(self.aliases["map"])

    def _slice_maps(self, chunk: Chunk) -> SparseMaps:
        return self._take_maps(self.aliases["map"], np.arange(chunk.start, chunk.stop))


class PixelListReader(TrimmedReader):
    """A list of filled pixels: `cvnmap_index` has rows of (slice, position in the map)."""

    format = "trimmed HDF5 (pixel list)"
    _INDEX, _VALUE = "cvnmap_index", "cvnmap_value"

    @classmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool:
        return is_dataset(file, cls._INDEX)

    def role(self, name: str, dataset: Any) -> Role:
        return Role.SLICES if self._per_pixel(name) else super().role(name, dataset)

    def kept_rows(self, name: str, kept: NDArray[np.bool_]) -> Ranges:
        return self._pixels[kept] if self._per_pixel(name) else super().kept_rows(name, kept)

    def holds_positions(self, name: str) -> bool:
        return name == self._INDEX

    def renumber(
        self,
        name: str,
        data: NDArray,
        rows: NDArray[np.int64],
        kept: NDArray[np.bool_],
        earlier: Mapping[str, int],
    ) -> NDArray:
        if self.cache.get("kept") is not kept:
            self.cache["kept"], self.cache["positions"] = kept, np.cumsum(kept) - 1
        return np.stack([self.cache["positions"][data[:, 0]] + earlier[""], data[:, 1]], axis=1)

    def _per_pixel(self, name: str) -> bool:
        return name.startswith("cvnmap_") and self.file[name].shape[:1] == (len(self._pixels),)

    def _inspect(self) -> None:
        index = self._require(self._INDEX, rank=2)
        if index.shape[1] != 2 or not self._has_column(self._VALUE):
            raise InputError(f"{self._INDEX} needs shape (pixels, 2), and a dataset {self._VALUE}")
        if len(self.file[self._VALUE]) != len(index):
            raise InputError(f"{self._INDEX} and {self._VALUE} differ in length")
        filled, starts = self._first_pixels(index)
        # Slices with blank maps leave no trace in the list, but may in the other datasets.
        columns = [own for ours, own in self.aliases.items() if "_prong_" not in ours]
        last = int(filled[-1]) if len(filled) else -1
        self.entries = len(self.file[columns[0]]) if columns else last + 1
        if last >= self.entries or last >= 2 * len(index) + 1_000_000:
            raise InputError(f"{self._INDEX} names slice {last}, beyond the file's slices")
        edges = np.append(starts, len(index))[np.searchsorted(filled, np.arange(self.entries + 1))]
        self._pixels, self.map_shape = Ranges(edges[:-1], edges[1:]), NOVA_SHAPE

    def _first_pixels(self, index: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The slices that have pixels, and the row at which each starts."""
        slices, starts, previous = [np.empty(0, np.int64)], [np.empty(0, np.int64)], -1
        for first in range(0, len(index), size := block_rows(index)):
            owners = index[first : first + size][:, 0].astype(np.int64)
            steps = np.diff(owners, prepend=previous)
            if owners[0] < 0 or (steps < 0).any():
                raise InputError(f"{self._INDEX} must be sorted by slice, from 0")
            slices.append(owners[steps > 0])
            starts.append(first + np.flatnonzero(steps))
            previous = owners[-1]
        return np.concatenate(slices), np.concatenate(starts)

    def _slice_maps(self, chunk: Chunk) -> SparseMaps:
        ranges = self._pixels[chunk.start : chunk.stop]
        positions = self._take(self._INDEX, ranges)[:, 1]
        values = self._take(self._VALUE, ranges).reshape(len(ranges), 1)
        return stored_maps.from_pixels(
            self._VALUE, ranges.owners, positions, values, len(chunk), NOVA_SHAPE
        )
