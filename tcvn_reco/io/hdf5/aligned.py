"""Layouts without joins, in which row `i` of each dataset is slice `i`."""

from __future__ import annotations

from functools import cached_property
from itertools import product
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io import stored_maps
from tcvn_reco.io.columns import KEY_COLUMNS, Column
from tcvn_reco.io.hdf5.objects import Role
from tcvn_reco.io.hdf5.reader import Added, Hdf5Reader
from tcvn_reco.io.hdf5.rows import Ranges
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import SparseMaps
from tcvn_reco.selection import Status
from tcvn_reco.values import Values

_FEW_ROWS = 8
_MASK_ROWS = 100_000

PER_PRONG = "per_prong"
"""An attribute that says whether a dataset has a value for each prong slot, whatever its name."""


class AlignedReader(Hdf5Reader):
    """Prongs, if there are any, lie in a fixed number of slots, and a mask marks those in use."""

    _mask: str | None = None

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        dataset = self._dataset(own_name)
        if not self._is_aligned(dataset):
            shape = dataset.shape
            raise InputError(f"{own_name} has shape {shape}, but there are {len(self)} slices")
        rows = np.arange(start, stop)
        if not self._mask or dataset.ndim < 2 or not self._slot_axis(own_name):
            return Values(self._take_column(own_name, rows))
        used, axis = self._used(start, stop), self._slot_axis(own_name)
        if dataset.shape[axis] != used.shape[1]:
            raise InputError(
                f"{own_name} has shape {dataset.shape}, but there are {used.shape[1]} prong slots"
            )
        return Values(np.moveaxis(self._take(own_name, rows), axis, 1)[used], used.sum(axis=1))

    def count_prongs(self, chunk: SliceRange) -> NDArray[np.int64]:
        return self._used(chunk.start, chunk.stop).sum(axis=1)

    def role(self, name: str, dataset: Any) -> Role:
        if self._is_aligned(dataset):
            return self._aligned_role(name, dataset)
        role = self._side_role(name, dataset)
        may_list_prongs = role is Role.FIXED and not self._is_aligned_by_chance(name)
        return Role.SLICES if may_list_prongs and self._lists_prongs(dataset) else role

    def kept_rows(self, name: str, kept: NDArray[np.bool_]) -> Ranges:
        is_aligned = self._is_aligned(self.file[name])
        return Ranges.from_mask(kept if is_aligned else np.repeat(kept, self._all_prong_counts))

    def added_name(self, column: Column) -> str:
        return f"{column.label}/{column.name.removeprefix(f'{column.label}_')}"

    def added_rows(
        self, chunk: SliceRange, added: Added, kept: NDArray[np.bool_], with_keys: bool
    ) -> dict[str, NDArray]:
        keys = [key for key in KEY_COLUMNS if with_keys and key in self.aliases]
        rows = {key: chunk.flat(key)[kept] for key in keys}
        used = self._used(chunk.start, chunk.stop)[kept]
        for column, data in added:
            if not column.per_prong:
                rows[self.added_name(column)] = data
            elif self._mask:
                slots = column.unfilled(used.size, Status.NO_MAP)
                slots[used.ravel()] = data
                rows[self.added_name(column)] = slots.reshape(*used.shape, *column.row_shape)
        return rows

    def _slot_axis(self, name: str) -> int:
        """The axis of a dataset that runs over the prong slots; 0 if it has none."""
        return int(self._dataset(name).attrs.get(PER_PRONG, self._is_named_for_prongs(name)))

    def _is_named_for_prongs(self, name: str) -> bool:
        return name.rpartition("/")[2].startswith("prong_")

    def _used(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Which prong slots are in use, as (slices, slots)."""
        if self._mask is None:
            return np.zeros((stop - start, 0), bool)
        if self.cache.get("used range") != (start, stop):
            self.cache["used"] = self._in_use(self._take(self._mask, np.arange(start, stop)))
            self.cache["used range"] = start, stop
        return self.cache["used"]

    def _in_use(self, mask: NDArray) -> NDArray[np.bool_]:
        return mask != 0

    def _listed_maps(
        self,
        chunk: SliceRange,
        used: NDArray[np.bool_],
        ranges: Ranges,
        where: NDArray,
        names: tuple[str, str],
    ) -> SparseMaps:
        """The maps of the slots in use, from a list of their filled pixels.

        Args:
            chunk: The slices.
            used: Their slots in use, as (slices, slots).
            ranges: Each slice's rows of the list.
            where: For those rows (slot, view, row, column), or without the view if the values have
                a column for each.
            names: The datasets of the coordinates and of the values.
        """
        assert self.map_shape
        where = np.ascontiguousarray(where.T)
        limits = (used.shape[1], *self.map_shape[1 - len(where) :])
        if where.size and not (where.min() >= 0 and (where.max(axis=1) < limits).all()):
            bad = ((where.T >= 0) & np.less(where.T, limits)).all(axis=1).argmin()
            raise InputError(
                f"entry {chunk.start + ranges.owners[bad]}: {names[0]} holds "
                f"{where[:, bad].tolist()}, outside {limits}"
            )
        slots, places, *coordinates = where.astype(np.int32, copy=False)
        for coordinate, limit in zip(coordinates, limits[2:], strict=True):
            places = places * limit + coordinate
        maps, values = ranges.owners, self._take(names[1], ranges)
        values = values if values.ndim == 2 else values[:, None]
        if limits[0] > 1 or not used.all():
            maps = np.where(used.ravel(), np.cumsum(used) - 1, -1).take(maps * limits[0] + slots)
            if not (in_use := maps >= 0).all():
                maps, places, values = maps[in_use], places[in_use], values[in_use]
        count = int(used.sum())
        return stored_maps.from_pixels(names[1], maps, places, values, count, self.map_shape)

    @cached_property
    def _all_prong_counts(self) -> NDArray[np.int64]:
        counts = [self.count_prongs(chunk) for chunk in self.chunks(_MASK_ROWS)]
        return np.concatenate([np.empty(0, np.int64), *counts])

    def _lists_prongs(self, dataset: Any) -> bool:
        """Whether it has a row for each prong in use. A few rows would prove nothing."""
        is_long = self._mask and dataset.shape and len(dataset) > _FEW_ROWS
        return bool(is_long and len(dataset) == self._all_prong_counts.sum())

    def _is_aligned(self, dataset: Any) -> bool:
        return bool(dataset.shape) and dataset.shape[0] == len(self)

    def _find_further_keys(self, *folders: str) -> None:
        """`cycle` and `batch`, unless they are settings of the same name."""
        for key, folder in product(("cycle", "batch"), ("", *folders)):
            if self._has_column(name := folder + key) and self._is_aligned(self._dataset(name)):
                self.aliases.setdefault(key, name)

    def _find_scores(self) -> None:
        for label, group in self.file.items():
            if isinstance(group, h5py.Group) and ("status" in group or label in self.added_labels):
                self.aliases |= {f"{label}_{field}": f"{label}/{field}" for field in group}

    def _require(self, name: str, rank: int) -> Any:
        if not self._has_column(name):
            raise InputError(f"the dataset {name} is missing")
        if (dataset := self._dataset(name)).ndim != rank:
            raise InputError(f"{name} must have {rank} axes, but has shape {dataset.shape}")
        return dataset

    def _read_whole(self, name: str, rank: int) -> NDArray:
        """A small dataset, such as a shape."""
        return self._take(name, np.arange(min(len(self._require(name, rank)), 8)))
