"""One dataset of an output that is rebuilt, and what each input gives it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.io.errors import cannot_carry, reading
from tcvn_reco.io.hdf5 import storage
from tcvn_reco.io.hdf5.attributes import add_up, same
from tcvn_reco.io.hdf5.objects import EXPOSURE_ROLES, Role, holds_references
from tcvn_reco.io.hdf5.reader import Hdf5Reader
from tcvn_reco.io.hdf5.rows import Ranges, block_rows

_PENDING_ROWS = 1024


class MergedDataset:
    """Takes each input's dataset `name` through `add`, then writes them through `write`.

    Args:
        name: Its path.
        kept: For each input, which of its slices the output keeps.
        gaps: Whether to be ready for slices being left out, although `kept` may leave out none.
    """

    def __init__(self, name: str, kept: Mapping[Hdf5Reader, NDArray[np.bool_]], gaps: bool) -> None:
        self.name, self._kept, self._gaps = name, kept, gaps
        self.roles: dict[Hdf5Reader, Role] = {}
        """For each input that has it."""
        self.parts: dict[Hdf5Reader, Ranges | None] = {}
        """The rows that each input gives; None is all of them."""
        self.length: int | None = None
        """Its number of rows in the output."""
        self._dtype, self._row_shape = np.dtype(float), tuple[int, ...]()
        self._values: list[Any] = []  # of inputs that give no rows, but a value to compare or sum
        self._pending: list[NDArray] = []
        self._written = self._step = 0

    @property
    def first(self) -> Hdf5Reader:
        """The input that lends it its form. An empty dataset's does not bind the other inputs."""
        return next(iter(self.parts or self.roles))

    @property
    def role(self) -> Role:
        return self.roles[self.first]

    def add(self, reader: Hdf5Reader, dataset: Any, role: Role) -> None:
        """Take in the next input's dataset, or refuse it."""
        if holds_references(dataset.dtype):
            raise cannot_carry(reader.path, self.name, "its object references would point nowhere")
        if role is Role.EXPOSURE and not dataset.shape and self.roles:
            raise cannot_carry(reader.path, self.name, "one record cannot hold a sum of exposure")
        merging = len(self._kept) > 1
        if merging or (self._gaps and role is Role.SLICES) or storage.is_stored_elsewhere(dataset):
            reader.require_readable(self.name, dataset)
        has_rows = bool(dataset.shape) and role not in (Role.FIXED, Role.SHAPE)
        if has_rows and len(dataset):
            self._add_rows(reader, dataset, role)
        elif not has_rows and not self.parts:
            self.length = dataset.shape[0] if dataset.shape else None
        self.roles[reader] = role
        if role in (Role.TOTAL, Role.SHAPE) or (merging and not has_rows):
            self._add_value(reader, storage.read(dataset), role)
        if self.parts and self._values and not self._is_total and not self._all_give_rows:
            raise cannot_carry(reader.path, self.name, "it differs between the inputs")

    def write(self, output: Any, reader: Hdf5Reader, earlier: Mapping[str, int]) -> int:
        """Write an input's share, after `earlier[name]` rows of each dataset. Return its rows."""
        if reader is not self.first and (reader not in self.parts or self._is_total):
            return 0
        with reading(reader.path):
            source = reader.file[self.name]
        if (value := self._new_value(source)) is not None:
            checked = {"fletcher32": True} if np.ndim(value) else {}
            output.create_dataset(self.name, data=value, **checked)
            return 0
        unchanged = list(self.parts.values()) in ([], [None])
        if unchanged and not (storage.is_stored_elsewhere(source) or self._renumbers):
            output.copy(source, self.name, without_attrs=True)  # chunks stay compressed
            reader.verify_parts(self.name)
            return len(source) if self.parts else 0
        if reader is self.first:
            self._step = block_rows(self._create(output, reader, source))
        ranges = self.parts.get(reader)
        for data in self._blocks(reader, source, ranges, earlier):
            self._pending.append(data)
            # Small inputs wait for each other, or a chunk would be compressed once for each.
            if sum(map(len, self._pending)) >= min(self._step, _PENDING_ROWS):
                self._flush(output)
        if not self.parts or reader is next(reversed(self.parts)):
            self._flush(output)
        return len(source if ranges is None else ranges)

    def _blocks(
        self, reader: Hdf5Reader, source: Any, ranges: Ranges | None, earlier: Mapping[str, int]
    ) -> Iterator[NDArray]:
        with reading(reader.path):
            if ranges is None and len(source) <= self._step and not self._renumbers:
                data = storage.read(source)
                reader.verify_parts(self.name)
                yield data
                return
            blocks = reader.rows(self.name)
            for rows in (Ranges.whole(len(source)) if ranges is None else ranges).batches(
                self._step
            ):
                data = blocks.take(rows)
                if self._renumbers:
                    data = reader.renumber(self.name, data, rows, self._kept[reader], earlier)
                yield data

    def _flush(self, output: Any) -> None:
        if self._pending:
            rows = self._pending[0] if len(self._pending) == 1 else np.concatenate(self._pending)
            output[self.name][self._written : self._written + len(rows)] = rows
            self._pending, self._written = [], self._written + len(rows)

    @property
    def _renumbers(self) -> bool:
        return self.first.holds_positions(self.name)

    @property
    def _is_total(self) -> bool:
        return all(role is Role.TOTAL for role in self.roles.values())

    @property
    def _all_give_rows(self) -> bool:
        """Whether the values are only totals of one row, which can join the others' rows."""
        totals = [reader for reader in self.parts if self.roles[reader] is Role.TOTAL]
        return len(totals) == len(self._values)

    def _add_value(self, reader: Hdf5Reader, value: Any, role: Role) -> None:
        if self._values and role is Role.TOTAL and Role.FIXED not in self.roles.values():
            self._values.append(value)
            return
        rest = np.s_[1:] if role is Role.SHAPE else ()
        if self._values and not same(*(np.asarray(v)[rest] for v in (self._values[0], value))):
            raise cannot_carry(reader.path, self.name, "it differs between the inputs")
        self._values = [value]

    def _add_rows(self, reader: Hdf5Reader, dataset: Any, role: Role) -> None:
        if not self.parts:
            self._dtype, self._row_shape, self.length = dataset.dtype, dataset.shape[1:], 0
        dtype = _common_type(self._dtype, dataset.dtype, role)
        if dataset.shape[1:] != self._row_shape or dtype is None:
            found, before = (dataset.dtype, dataset.shape[1:]), (self._dtype, self._row_shape)
            cause = "its rows are {} {} here, and {} {} in an earlier input".format(*found, *before)
            raise cannot_carry(reader.path, self.name, cause)
        if self.parts and reader.holds_positions(self.name):
            dtype = np.dtype(np.int64)  # HDF5 would clip the numbers that outgrow a narrow type
        kept = self._kept[reader]
        rows = reader.kept_rows(self.name, kept) if role is Role.SLICES and not kept.all() else None
        self.parts[reader], self._dtype = rows, dtype
        self.length = (self.length or 0) + len(dataset if rows is None else rows)

    def _new_value(self, source: Any) -> Any:
        """What it holds, if that is worked out or a lone value that lies elsewhere; else None."""
        if self._is_total and len(self._values) > 1:
            return add_up(self._values)
        if self.role is Role.SHAPE:
            slices = sum(int(kept.sum()) for kept in self._kept.values())
            return np.array([slices, *self._values[0][1:]], np.int64)
        return source[()] if not source.shape and storage.is_stored_elsewhere(source) else None

    def _create(self, output: Any, reader: Hdf5Reader, source: Any) -> Any:
        shape = (self.length or 0, *self._row_shape) if self.parts else source.shape
        dtype = self._dtype if self.parts else source.dtype
        if reader.is_memory_mapped(self.name) and not (source.chunks or source.is_virtual):
            return output.create_dataset(self.name, shape, dtype)
        options = storage.options_like(source)
        return storage.create(output, self.name, shape, dtype, shape[0], **options)


def _common_type(first: np.dtype, second: np.dtype, role: Role) -> np.dtype | None:
    """The type that holds the values of both unchanged; None if there is none."""
    if h5py.check_enum_dtype(first) != h5py.check_enum_dtype(second):
        return None
    if first == second:
        return first if h5py.check_vlen_dtype(first) == h5py.check_vlen_dtype(second) else None
    kinds = {first.kind, second.kind}
    if kinds != {"S"} and not kinds <= set("iuf"):
        return None
    common = np.result_type(first, second)
    rounds = common.kind == "f" and any(t.kind != "f" and t.itemsize > 4 for t in (first, second))
    return None if rounds and role not in EXPOSURE_ROLES else common
