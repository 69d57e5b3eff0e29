"""What the HDF5 layouts share, and what the writer needs to know of each."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io import stored_maps
from tcvn_reco.io.columns import Column
from tcvn_reco.io.errors import reading
from tcvn_reco.io.hdf5 import storage
from tcvn_reco.io.hdf5.exposure import Total, counted_fields, totals
from tcvn_reco.io.hdf5.objects import (
    Role,
    empty_columns,
    find,
    group_of,
    is_dataset,
    is_numeric,
    walk,
)
from tcvn_reco.io.hdf5.rows import Ranges, Rows
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import SparseMaps
from tcvn_reco.storage import provenance
from tcvn_reco.storage.stamps import Stamp

Added = Sequence[tuple[Column, NDArray]]


def open_file(path: Path) -> Any:
    # `Rows` reads whole chunks and keeps what it needs, so HDF5's own cache would only add memory.
    return h5py.File(path if isinstance(path, Path) else path.open("rb"), "r", rdcc_nbytes=0)


def provenance_of(file: Any) -> dict[str, Any] | None:
    return provenance.decode(file.attrs.get(provenance.NAME))


class Hdf5Reader(Reader):
    _open = staticmethod(open_file)

    def __init__(self, path: Path, file: Any) -> None:
        super().__init__(path, file)
        self.provenance = provenance_of(file)
        self.aliases = {}
        self._datasets: dict[str, bool] = {}  # whether each name that was asked for is one
        self._parts: dict[str, dict[Path, Stamp]] = {}

    @classmethod
    @abstractmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool: ...

    @cached_property
    def columns(self) -> Collection[str]:
        with reading(self.path):
            return [name for name, item in walk(self.file) if isinstance(item, h5py.Dataset)]

    @cached_property
    def empty_tables(self) -> dict[str, list[str] | None]:
        """For each name in the root, what `empty_columns` gives."""
        return {name: empty_columns(self.file, name) for name in self.file}

    @cached_property
    def totals(self) -> dict[str, Total]:
        """Its exposure, with the place of each total."""
        return dict(totals(self))

    def require_readable(self, name: str, dataset: Any) -> None:
        """Refuse a dataset that lacks a filter or a part, and note its other files."""
        for path in storage.require_readable(dataset, name):
            if self.stamp.location not in (None, path):
                self._parts.setdefault(name, {}).setdefault(path, Stamp.of(path))

    def verify_parts(self, name: str) -> None:
        """Raise `InputChanged` if another file with values of the dataset `name` has changed."""
        for stamp in self._parts.get(name, {}).values():
            stamp.verify()

    @property
    def parts(self) -> set[Path]:
        """The other files from which values have been read."""
        return {path for stamps in self._parts.values() for path in stamps}

    def rows(self, name: str, decode: Callable[[NDArray], SparseMaps] | None = None) -> Rows:
        """A new reader of a dataset's rows."""
        self.verify_parts(name)
        self.require_readable(name, dataset := find(self.file, name))
        return Rows(dataset, decode, partial(self.verify_parts, name))

    @abstractmethod
    def role(self, name: str, dataset: Any) -> Role:
        """What filtering and merging do to the dataset at the path `name`."""

    def holds_only_slices(self, name: str) -> bool:
        """Whether a name in the root need not be searched for exposure."""
        return False

    def is_memory_mapped(self, name: str) -> bool:
        """Whether other programs need a contiguous dataset to stay so, without a checksum."""
        return False

    @abstractmethod
    def kept_rows(self, name: str, kept: NDArray[np.bool_]) -> Ranges:
        """The rows of a `SLICES` dataset that belong to the kept slices."""

    @abstractmethod
    def added_name(self, column: Column) -> str:
        """The dataset that holds an added column."""

    @abstractmethod
    def added_rows(
        self, chunk: SliceRange, added: Added, kept: NDArray[np.bool_], with_keys: bool
    ) -> dict[str, NDArray]:
        """The rows to append to each dataset for a chunk. `added` covers only the kept slices."""

    def can_extend(self, group: str) -> bool:
        """Whether a group came from an earlier job, and has the rows that `added_rows` gives."""
        columns = (
            Column(label, "", per_prong=p) for label in self.added_labels for p in (False, True)
        )
        return group in self.file and any(
            self.added_name(c).startswith(f"{group}/") for c in columns
        )

    def holds_positions(self, name: str) -> bool:
        """Whether a dataset holds row numbers, which filtering and merging change."""
        return False

    def renumber(
        self,
        name: str,
        data: NDArray,
        rows: NDArray[np.int64],
        kept: NDArray[np.bool_],
        earlier: Mapping[str, int],
    ) -> NDArray:
        """Such a dataset's `rows` for an output in which each dataset has `earlier` rows.

        `earlier[""]` is the number of slices.
        """
        return data

    def is_key(self, name: str) -> bool:
        """Whether a dataset only joins its group to others, so lives as long as the group."""
        return False

    def is_essential(self, name: str) -> bool:
        """Whether a key stays even if the rest of its group is dropped."""
        return False

    def may_lack(self, name: str) -> bool:
        """Whether this file can be merged with one that has rows in the dataset `name`."""
        return not len(self)

    def identities(self) -> dict[str, NDArray]:
        """The slices' keys, if they must stay unique in a merged file."""
        return {}

    def _read_exposure(self) -> dict[str, float]:
        return {name: total.value for name, total in self.totals.items()}

    def _is_aligned_by_chance(self, name: str) -> bool:
        """Whether the job that wrote the file knew a dataset's rows not to be those of slices."""
        return name in (self.provenance or {}).get("unaligned", ())

    def _aligned_role(self, name: str, dataset: Any) -> Role:
        """The role of a dataset with as many rows as there are slices."""
        rule, folder = self.exposure_rule, group_of(name)
        fields = counted_fields(dataset, name, rule)
        # There may be as many spills as slices, or one slice beside a total of shape (1,).
        per_period = (fields and rule.lists_periods(name)) or (
            rule.lists_periods(folder) and self._has_counted_column(folder, len(dataset))
        )
        is_total = dataset.size == 1 and (fields or rule.counts(name))
        if per_period or is_total or self._is_aligned_by_chance(name):
            return self._side_role(name, dataset)
        return Role.SLICES

    def _side_role(self, name: str, dataset: Any) -> Role:
        """The role of a dataset whose rows are not those of slices."""
        rule, folder = self.exposure_rule, group_of(name)
        if dataset.shape and folder and self._is_exposure_table(folder, len(dataset)):
            return Role.EXPOSURE
        if counted_fields(dataset, name, rule):
            return Role.EXPOSURE
        if rule.counts(name) and is_numeric(dataset):
            return Role.TOTAL if dataset.size == 1 else Role.EXPOSURE
        is_list = dataset.shape and len(dataset) != 1
        return Role.EXPOSURE if is_list and rule.is_table(name) else Role.FIXED

    def _is_exposure_table(self, folder: str, rows: int) -> bool:
        """Whether a group's datasets with so many rows have one for each spill or subrun."""
        if rows == 1:  # settings and totals are stored like this too
            return self.exposure_rule.is_table(folder) and self._has_counted_column(folder, rows)
        return self.exposure_rule.is_table(folder) or self._has_counted_column(folder, rows)

    def _has_counted_column(self, folder: str, rows: int) -> bool:
        if (folder, "counted") not in self.cache:
            group = find(self.file, folder) if folder else {}
            keys = [key for key in group if self.exposure_rule.counts(f"{folder}/{key}")]
            shapes = (getattr(group.get(key), "shape", None) for key in keys)
            self.cache[folder, "counted"] = {shape[0] for shape in shapes if shape}
        return rows in self.cache[folder, "counted"]

    def _has_column(self, own_name: str) -> bool:
        if own_name not in self._datasets:
            self._datasets[own_name] = is_dataset(self.file, own_name)
        return self._datasets[own_name]

    def _dataset(self, name: str) -> Any:
        if (name, "dataset") not in self.cache:
            self.cache[name, "dataset"] = self.file[name]
        return self.cache[name, "dataset"]

    def _take(self, name: str, rows: NDArray[np.int64] | Ranges) -> NDArray:
        if name not in self.cache:
            self.cache[name] = self.rows(name)
        return self.cache[name].take(rows)

    def _take_column(self, name: str, rows: NDArray[np.int64]) -> NDArray:
        """Like `_take`, with NOvA's shape (N, 1) made (N,)."""
        data = self._take(name, rows)
        return data[:, 0] if data.shape[1:] == (1,) else data

    def _take_maps(self, name: str, rows: NDArray[np.int64]) -> SparseMaps:
        """Blank where a row is -1."""
        if (name, "maps") not in self.cache:
            assert self.map_shape
            decode = partial(stored_maps.sparsify, shape=self.map_shape)
            self.cache[name, "maps"] = self.rows(name, decode)
        maps = self.cache[name, "maps"].take(rows[rows >= 0])
        stored_maps.check_pixels(name, maps.values)  # only now: a bad map must not fail its block
        return stored_maps.with_blanks(maps, rows >= 0)

    def _inspect_maps(self, *names: str) -> None:
        try:
            shapes = {stored_maps.shape_of(name, self._dataset(name).shape) for name in names}
            if len(shapes) > 1:
                raise InputError(f"the maps in {' and '.join(names)} differ in shape")
            (self.map_shape,) = shapes
            for name in names:
                self.require_readable(name, self._dataset(name))
        except InputError as error:
            self._no_maps = str(error)
