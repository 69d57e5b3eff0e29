"""Which rows of an h5caf's tables belong to each slice and prong."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.hdf5.keys import SLICE_KEYS, KeyIndex, position_in
from tcvn_reco.io.hdf5.objects import find
from tcvn_reco.io.hdf5.storage import read, require_readable
from tcvn_reco.values import offsets_of

_JOIN_ROWS = 1 << 18


class Contents:
    """What an h5caf's tables hold. Each thing is looked up once, since h5py is slow at that.

    Args:
        file: Gives the open file.
    """

    def __init__(self, file: Callable[[], Any]) -> None:
        self._file = file
        self._columns: dict[str, list[str]] = {}
        self._lengths: dict[str, int] = {}

    def columns(self, table: str) -> list[str]:
        """The names in a group; none if there is no such group."""
        if table not in self._columns:
            group = find(self._file(), table)
            self._columns[table] = list(group) if isinstance(group, h5py.Group) else []
        return self._columns[table]

    def is_keyed(self, table: str) -> bool:
        """Whether a group is a table whose rows name a slice."""
        return "evt" in self.columns(table) and "subevt" in self.columns(table)

    def length(self, table: str) -> int:
        """The rows of a keyed table; 0 for anything else."""
        if table not in self._lengths:
            self._lengths[table] = len(self._file()[f"{table}/evt"]) if self.is_keyed(table) else 0
        return self._lengths[table]

    def dataset(self, table: str, name: str) -> Any:
        """A column, if it has a row for each row of its table."""
        dataset, expected = self._file()[f"{table}/{name}"], self.length(table)
        if dataset.shape[:1] != (expected,):
            raise InputError(
                f"{table}/{name} has shape {dataset.shape}, but its table has {expected} rows"
            )
        return dataset


class Tables:
    """The slices are the rows of one table, and the prongs those of another.

    Of a vector, such as the vertices or a slice's maps, only the element with index 0 is joined.
    """

    def __init__(
        self, contents: Contents, slice_table: str, prong_table: str | None, vertex: str
    ) -> None:
        self._contents, self._slice_table, self._prong_table = contents, slice_table, prong_table
        self._prong_index, self._vertex_index = f"{vertex}.fuzzyk.png_idx", f"{vertex}_idx"
        self.slice_keys = {
            key: self._column(slice_table, key)
            for key in SLICE_KEYS
            if key in contents.columns(slice_table)
        }
        self._entries = len(self.slice_keys["evt"])
        self._indices: dict[tuple[str, ...], KeyIndex] = {}
        self._rows: dict[str, NDArray[np.int64]] = {}

    def is_per_prong(self, table: str) -> bool:
        return self._prong_index in self._contents.columns(table)

    def owners(self, table: str) -> NDArray[np.int64]:
        """The slice of each of a table's rows, or -1."""
        if table == self._slice_table:
            return np.arange(self._entries)
        keys = tuple(key for key in self.slice_keys if key in self._contents.columns(table))
        parts = [np.empty(0, np.int64)]
        for start in range(0, self._contents.length(table), _JOIN_ROWS):
            columns = [self._column(table, key, slice(start, start + _JOIN_ROWS)) for key in keys]
            parts.append(self._index(keys, table).find(columns))
        return np.concatenate(parts)

    def rows(self, table: str) -> NDArray[np.int64]:
        """A table's row for each slice, or for each prong; -1 where it has none."""
        if table not in self._rows:
            self._rows[table] = self._join(table)
        return self._rows[table]

    @cached_property
    def all_prongs(self) -> tuple[NDArray[np.int64], NDArray[np.int64], dict[str, NDArray]]:
        """The prongs of every vertex, in order: their table's rows, slices and index columns."""
        table = self._prong_table
        if table is None:
            return np.empty(0, np.int64), np.empty(0, np.int64), {}
        owners = self.owners(table)
        names = [
            n for n in (self._vertex_index, self._prong_index) if n in self._contents.columns(table)
        ]
        indices = {name: self._column(table, name) for name in names}
        rows = np.flatnonzero((owners >= 0) & self._is_first(table, but=names))
        rows = rows[np.lexsort([key[rows] for key in (*reversed(indices.values()), owners)])]
        return rows, owners[rows], {name: column[rows] for name, column in indices.items()}

    @cached_property
    def of_first_vertex(self) -> NDArray[np.bool_]:
        """Which of `all_prongs` are the ones that readers give."""
        rows, _, indices = self.all_prongs
        return indices.get(self._vertex_index, np.zeros(len(rows))) == 0

    @cached_property
    def prong_offsets(self) -> NDArray[np.int64]:
        owners = self.all_prongs[1][self.of_first_vertex]
        return offsets_of(np.bincount(owners, minlength=self._entries))

    @cached_property
    def _prong_codes(self) -> NDArray[np.int64]:
        _, owners, indices = self.all_prongs
        codes = _code(owners, indices.get(self._prong_index, owners))[self.of_first_vertex]
        if (np.diff(codes) == 0).any():
            raise self._ambiguous(str(self._prong_table), codes[np.argmin(np.diff(codes))] >> 32)
        return codes

    def _join(self, table: str) -> NDArray[np.int64]:
        if table == self._prong_table:
            return self.all_prongs[0][self.of_first_vertex][: len(self._prong_codes)]
        owners = self.owners(table)
        targets, count = owners, self._entries
        if self.is_per_prong(table):
            codes = _code(owners, self._column(table, self._prong_index))
            targets, count = position_in(self._prong_codes, codes), len(self._prong_codes)
        joined = np.flatnonzero((targets >= 0) & self._is_first(table, but=[self._prong_index]))
        rows = np.full(count, -1)
        rows[targets[joined]] = joined
        if len(lost := joined[rows[targets[joined]] != joined]):
            raise self._ambiguous(table, owners[lost[0]])
        return rows

    def _is_first(self, table: str, but: list[str]) -> NDArray[np.bool_]:
        first = np.ones(self._contents.length(table), bool)
        for name in self._contents.columns(table) if table != self._slice_table else ():
            if name.endswith("_idx") and name not in but:
                first &= self._column(table, name) == 0
        return first

    def _index(self, keys: tuple[str, ...], table: str) -> KeyIndex:
        if keys not in self._indices:
            self._indices[keys] = KeyIndex([self.slice_keys[key] for key in keys])
        if len(repeated := self._indices[keys].repeated):
            raise InputError(
                f"{table} cannot be joined to {self._slice_table}, where several slices have "
                f"{self._describe(repeated[0], keys)}; were files with the same keys concatenated?"
            )
        return self._indices[keys]

    def _ambiguous(self, table: str, entry: np.integer) -> InputError:
        key = self._describe(entry, tuple(self.slice_keys))
        return InputError(f"{table} has several rows with the same key, for {key}")

    def _describe(self, entry: np.integer, keys: tuple[str, ...]) -> str:
        return ", ".join(f"{key} {self.slice_keys[key][entry]}" for key in keys)

    def _column(self, table: str, name: str, rows: slice = slice(None)) -> NDArray:
        require_readable(dataset := self._contents.dataset(table, name), f"{table}/{name}")
        return read(dataset, rows).reshape(-1)


def _code(owners: NDArray[np.int64], indices: NDArray[np.integer]) -> NDArray[np.int64]:
    """One number for a slice and a position in it, which sorts as the pair does."""
    return (owners << 32) + indices.astype(np.uint32)
