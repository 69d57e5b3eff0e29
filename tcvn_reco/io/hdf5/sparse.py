"""The sparse training layout of the TransformerCVN paper's authors, in any map shape."""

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
from tcvn_reco.io.hdf5.reader import Added, Role, is_dataset
from tcvn_reco.io.hdf5.rows import Ranges
from tcvn_reco.io.values import Values
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.selection import Status

_KINDS = ("event", "prong")
_MASK = "prong_mask"
_SHAPE = "full_pixels_shape"
_LABELS = {"true_event_target": "event_target", "prong_true_target": "prong_target"}


class SparseReader(AlignedReader):
    """Each slice has a fixed number of prong slots, and `prong_mask` marks those in use."""

    format = "sparse HDF5"
    has_prong_maps = True

    @classmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool:
        return any(is_dataset(file, name) for name in (_MASK, _SHAPE, "event_compressed_index"))

    def __init__(
        self, path: Path, file: Any, tree: str | None, branches: Mapping[str, str]
    ) -> None:
        super().__init__(path, file)
        self.entries, self._slots = self._require(_MASK, rank=2).shape
        own = _LABELS | {key: key for key in names.KEYS}
        self.aliases = {ours: name for ours, name in own.items() if self._has_column(name)}
        self._rename(branches, names.OURS)
        self._find_scores()
        try:
            self._inspect()
        except InputError as error:
            self._no_maps = str(error)

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        values = super().read_column(own_name, start, stop)
        shape = self.file[own_name].shape
        in_slots = own_name == "features" or own_name.rpartition("/")[2].startswith("prong_")
        if not in_slots or len(shape) < 2 or own_name in (_MASK, "prong_compressed_index"):
            return values
        used = self._used(start, stop)
        if shape[1:2] != (self._slots,):
            raise InputError(
                f"{own_name} has shape {shape}, but there are {self._slots} prong slots"
            )
        return Values(values.data.reshape(*used.shape, *shape[2:])[used], used.sum(axis=1))

    def count_prongs(self, chunk: Chunk) -> NDArray[np.int64]:
        return self._used(chunk.start, chunk.stop).sum(axis=1)

    def read_maps(self, chunk: Chunk) -> SliceBatch:
        one_each = np.ones((len(chunk), 1), bool)
        return SliceBatch(
            self._maps("event", chunk, one_each),
            self._maps("prong", chunk, self._used(chunk.start, chunk.stop)),
            chunk.prong_counts,
        )

    def role(self, name: str, dataset: Any) -> Role:
        if name.endswith("_pixels_shape"):
            return Role.FIXED
        return Role.SLICES if self._pixel_kind(name) else super().role(name, dataset)

    def kept_rows(self, name: str, kept: NDArray[np.bool_]) -> Ranges:
        kind = self._pixel_kind(name)
        return self._ranges(kind, 0, len(self), kept) if kind else super().kept_rows(name, kept)

    def holds_positions(self, name: str) -> bool:
        return name in (f"{kind}_compressed_index" for kind in _KINDS)

    def renumber(
        self,
        name: str,
        data: NDArray,
        rows: NDArray[np.int64],
        kept: NDArray[np.bool_],
        earlier: Mapping[str, int],
    ) -> NDArray:
        kind = name.partition("_")[0]
        if self.cache.get((kind, "kept")) is not kept:
            edges = self._ranges(kind, 0, len(self), kept).offsets
            packed = np.stack([edges[:-1], edges[1:]], axis=1)
            self.cache[kind, "kept"] = kept
            self.cache[kind, "packed"] = None if kept.all() else packed
        packed = self.cache[kind, "packed"]
        moved = data.astype(np.int64) if packed is None else packed[rows]
        return moved + earlier.get(f"{kind}_pixels_coordinates", 0)

    def added_rows(
        self, chunk: Chunk, added: Added, kept: NDArray[np.bool_], with_keys: bool
    ) -> dict[str, NDArray]:
        rows = super().added_rows(chunk, added, kept, with_keys)
        used = self._used(chunk.start, chunk.stop)[kept]
        for column, data in added:
            if column.per_prong:
                slots = column.unfilled(used.size, Status.NO_MAP)
                slots[used.ravel()] = data
                rows[self.added_name(column)] = slots.reshape(*used.shape, *column.row_shape)
        return rows

    def _inspect(self) -> None:
        shape = tuple(int(size) for size in self._require(_SHAPE, rank=1)[:4])
        if len(shape) != 3 or min(shape) < 1 or shape[0] * shape[1] * shape[2] >= 2**31:
            raise InputError(f"{_SHAPE} must be (views, rows, columns), but is {shape}")
        for kind in _KINDS:
            pixels = len(self._require(f"{kind}_pixels_coordinates", rank=2))
            for name, expected in (
                (f"{kind}_compressed_index", (len(self), 2)),
                (f"{kind}_pixels_coordinates", (pixels, 3)),
                (self._values_name(kind), (pixels, shape[0])),
            ):
                if (found := self._require(name, rank=2).shape) != expected:
                    raise InputError(f"{name} has shape {found}, expected {expected}")
        self.map_shape = shape

    def _values_name(self, kind: str) -> str:
        # The authors' README spells it without the final s; their code has it.
        name = f"{kind}_pixels_value"
        return name if self._has_column(name) and not self._has_column(f"{name}s") else f"{name}s"

    def _pixel_kind(self, name: str) -> str | None:
        kind, _, rest = name.partition("_pixels_")
        return kind if kind in _KINDS and rest in ("coordinates", "values", "value") else None

    def _used(self, start: int, stop: int) -> NDArray[np.bool_]:
        if self.cache.get("used range") != (start, stop):
            self.cache["used"] = self._take(_MASK, np.arange(start, stop)) != 0
            self.cache["used range"] = start, stop
        return self.cache["used"]

    def _ranges(self, kind: str, start: int, stop: int, kept: NDArray | bool = True) -> Ranges:
        """Each slice's rows of pixels. A slice that is not kept has none, so it may be faulty."""
        name, pixels = f"{kind}_compressed_index", len(self.file[f"{kind}_pixels_coordinates"])
        starts, stops = self._take(name, np.arange(start, stop)).astype(np.int64).T * kept
        if len(bad := np.flatnonzero((starts < 0) | (stops < starts) | (stops > pixels))):
            raise InputError(
                f"entry {start + bad[0]}: {name} gives rows {starts[bad[0]]} to {stops[bad[0]]}, "
                f"of {pixels}"
            )
        return Ranges(starts, stops)

    def _maps(self, kind: str, chunk: Chunk, used: NDArray[np.bool_]) -> SparseMaps:
        """The maps of the slots in use."""
        assert self.map_shape
        limits = (used.shape[1], *self.map_shape[1:])
        ranges, name = self._ranges(kind, chunk.start, chunk.stop), f"{kind}_pixels_coordinates"
        where = np.ascontiguousarray(self._take(name, ranges).T)
        if where.size and not (where.min() >= 0 and (where.max(axis=1) < limits).all()):
            bad = ((where.T >= 0) & np.less(where.T, limits)).all(axis=1).argmin()
            raise InputError(
                f"entry {chunk.start + ranges.owners[bad]}: {name} holds "
                f"{where[:, bad].tolist()}, outside {limits}"
            )
        slots, rows, columns = where.astype(np.int32, copy=False)
        maps, places = ranges.owners, rows * limits[2] + columns
        name = self._values_name(kind)
        values = self._take(name, ranges)
        if kind == "prong":
            maps = np.where(used.ravel(), np.cumsum(used) - 1, -1).take(maps * limits[0] + slots)
            if not (in_use := maps >= 0).all():
                maps, places, values = maps[in_use], places[in_use], values[in_use]
        return stored_maps.from_pixels(name, maps, places, values, int(used.sum()), self.map_shape)
