"""NOvA's HDF5 analysis files: a group for each table, joined by key."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.detectors import nova
from tcvn_reco.errors import InputError
from tcvn_reco.io.columns import KEY_COLUMNS, Column
from tcvn_reco.io.hdf5.keys import SLICE_KEYS
from tcvn_reco.io.hdf5.objects import Role, group_of
from tcvn_reco.io.hdf5.reader import Added, Hdf5Reader
from tcvn_reco.io.hdf5.rows import Ranges
from tcvn_reco.io.hdf5.tables import Contents, Tables
from tcvn_reco.io.kept_open import may_keep
from tcvn_reco.io.reader import pick
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.selection import Status
from tcvn_reco.values import Values

_SLICE_TABLES = ("rec.hdr", "rec.slc", nova.SLICE_MAP_TABLE)
_PER_SPILL = ("spill", "neutrino")
_BYTES_A_SLICE = 500  # of keys and joins
_DECODED = ("tables", "_contents")
_SPILL_ROW = "evt.seq"


class H5cafReader(Hdf5Reader):
    format = "h5caf"

    @classmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool:
        contents = Contents(lambda: file)
        if nova.SLICE_MAP_TABLE in file:
            return contents.is_keyed(nova.SLICE_MAP_TABLE)
        return "cvnmap" not in file and any(contents.is_keyed(table) for table in _SLICE_TABLES)

    def __init__(
        self, path: Path, file: Any, tree: str | None, branches: Mapping[str, str]
    ) -> None:
        super().__init__(path, file)
        keyed = [table for table in _SLICE_TABLES if self._contents.is_keyed(table)]
        self._slice_table = max(keyed, key=lambda table: self._contents.length(table) > 0)
        self.entries = self._contents.length(self._slice_table)
        self._vertex = self._choose_vertex(tree)
        self._prongs = f"{self._vertex}.fuzzyk.png"
        tables = (self._prongs, f"{self._prongs}.cvnmaps")
        keyed = [
            t
            for t in tables
            if self._contents.is_keyed(t) and f"{self._prongs}_idx" in self._contents.columns(t)
        ]
        self._prong_table = max(keyed, key=lambda t: self._contents.length(t) > 0, default=None)
        self._find_columns()
        self._find_scores()
        self._rename(branches)
        self._inspect()

    @cached_property
    def tables(self) -> Tables:
        return Tables(self._contents, self._slice_table, self._prong_table, self._vertex)

    @cached_property
    def _contents(self) -> Contents:
        reader = weakref.proxy(self)  # a cycle would keep the file open after the reader's last use
        return Contents(lambda: reader.file)

    def close(self) -> None:
        super().close()
        for name in () if may_keep(self, _BYTES_A_SLICE * len(self)) else _DECODED:
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k not in _DECODED}

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        table, _, column = own_name.rpartition("/")
        if table == self._slice_table and column in SLICE_KEYS:
            return Values(self.tables.slice_keys[column][start:stop])
        rows, counts = self._rows_for(own_name, start, stop)
        if table == self._vertex and column.startswith("vtx.") and f"{table}/IsValid" in self:
            rows = np.where(self.read_column(f"{table}/IsValid", start, stop).data > 0, rows, -1)
        data = self._take_column(own_name, rows[rows >= 0])
        if table not in (self._slice_table, self._prong_table) and data.dtype.kind in "biuf":
            data = pick(data, np.where(rows >= 0, np.cumsum(rows >= 0) - 1, -1))
        elif (rows < 0).any():
            raise InputError(f"{own_name} is not numeric, and lacks rows for some slices")
        return Values(data, counts)

    def count_prongs(self, chunk: SliceRange) -> NDArray[np.int64]:
        return np.diff(self.tables.prong_offsets[chunk.start : chunk.stop + 1])

    def read_maps(self, chunk: SliceRange) -> SliceBatch:
        def maps(ours: str) -> SparseMaps:
            name = self.aliases[ours]
            return self._take_maps(name, self._rows_for(name, chunk.start, chunk.stop)[0])

        slices, counts = maps("map"), chunk.prong_counts
        if self.has_prong_maps:
            return SliceBatch(slices, maps("prong_map"), counts)
        return SliceBatch(slices, SparseMaps.blank(int(counts.sum()), slices.shape), counts)

    def role(self, name: str, dataset: Any) -> Role:
        table = group_of(name)
        if dataset.shape and table.startswith(_PER_SPILL):
            return Role.EXPOSURE
        if dataset.shape and self._keys_for(table, len(dataset)):
            return Role.SLICES
        if table.startswith("rec."):
            return Role.TABLE if dataset.shape else Role.FIXED
        is_table = dataset.shape and table and "evt" in self._contents.columns(table)
        if not is_table and dataset.shape and len(dataset) == len(self) > 1:
            return self._aligned_role(name, dataset)
        role = self._side_role(name, dataset)
        return Role.TABLE if is_table and role is Role.FIXED else role

    def holds_only_slices(self, name: str) -> bool:
        return name.startswith("rec.")

    def kept_rows(self, name: str, kept: NDArray[np.bool_]) -> Ranges:
        table = self._keys_for(group_of(name), len(self.file[name])) or self._slice_table
        last_table, last_kept, rows = self.cache.get("kept", (None, None, None))
        if table != last_table or kept is not last_kept:
            # A row of no slice is no filter's to remove.
            rows = Ranges.from_mask(np.append(kept, True)[self.tables.owners(table)])
            self.cache["kept"] = table, kept, rows
        return rows

    def added_name(self, column: Column) -> str:
        return f"{self._added_table(column.label, column.per_prong)}/{column.field}"

    def can_extend(self, group: str) -> bool:
        if not super().can_extend(group):
            return False
        tables = self.tables
        written = tables.all_prongs[1] if tables.is_per_prong(group) else np.arange(len(self))
        return np.array_equal(tables.owners(group), written)

    def added_rows(
        self, chunk: SliceRange, added: Added, kept: NDArray[np.bool_], with_keys: bool
    ) -> dict[str, NDArray]:
        tables = self.tables
        _, owners, indices = tables.all_prongs
        prongs = np.arange(*np.searchsorted(owners, [chunk.start, chunk.stop]))
        prongs = prongs[kept[owners[prongs] - chunk.start]]
        slices = chunk.start + np.flatnonzero(kept)
        slice_keys = {key: column[slices] for key, column in tables.slice_keys.items()}
        prong_keys = {key: column[owners[prongs]] for key, column in tables.slice_keys.items()}
        prong_keys |= {name: column[prongs] for name, column in indices.items()}
        rows = {}
        for column, data in added:
            if column.per_prong and self._prong_table is None:
                continue
            if column.per_prong:
                given, data = data, column.unfilled(len(prongs), Status.OTHER_VERTEX)
                data[tables.of_first_vertex[prongs]] = given
            table, _, field = self.added_name(column).rpartition("/")
            keys = prong_keys if column.per_prong else slice_keys
            for name, values in (keys | {field: data}).items():
                rows[f"{table}/{name}"] = values[:, None] if values.ndim == 1 else values
        return rows

    def holds_positions(self, name: str) -> bool:
        return name.endswith(f"/{_SPILL_ROW}")

    def renumber(
        self,
        name: str,
        data: NDArray,
        rows: NDArray[np.int64],
        kept: NDArray[np.bool_],
        earlier: Mapping[str, int],
    ) -> NDArray:
        return data + earlier.get("spill/evt", 0)

    def is_key(self, name: str) -> bool:
        column = name.rpartition("/")[2]
        return column in (*SLICE_KEYS, _SPILL_ROW) or column.endswith("_idx")

    def is_essential(self, name: str) -> bool:
        table = name.rpartition("/")[0]
        return self.is_key(name) and table in (self._slice_table, self._prong_table)

    def may_lack(self, name: str) -> bool:
        table = name.rpartition("/")[0]
        return not len(self) or not any(item.shape[0] for item in self.file.get(table, {}).values())

    def identities(self) -> dict[str, NDArray]:
        # A key that the maps lack cannot tell their slices apart.
        maps = self._contents.columns(nova.SLICE_MAP_TABLE) or SLICE_KEYS
        return {key: column for key, column in self.tables.slice_keys.items() if key in maps}

    def _keys_for(self, table: str, rows: int) -> str | None:
        """The keyed table that tells the slice of each row of `table`."""
        if (table, rows) not in self.cache:
            self.cache[table, rows] = self._find_keys_for(table, rows)
        return self.cache[table, rows]

    def _find_keys_for(self, table: str, rows: int) -> str | None:
        if self._contents.is_keyed(table):
            return table if self._contents.length(table) == rows else None
        # A member whose keys were trimmed away still has a row for each row of its parent.
        parent = self._prong_table if table.startswith(self._prongs) else self._slice_table
        aligned = table.startswith("rec.") and parent and self._contents.length(parent) == rows
        return parent if aligned else None

    def _rows_for(
        self, name: str, start: int, stop: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64] | None]:
        table, _, column = name.rpartition("/")
        if not self._contents.is_keyed(table):
            raise InputError(f"{name} cannot be joined to slices: its table has no evt and subevt")
        self._contents.dataset(table, column)
        if not self.tables.is_per_prong(table):
            return self.tables.rows(table)[start:stop], None
        offsets = self.tables.prong_offsets[start : stop + 1]
        return self.tables.rows(table)[offsets[0] : offsets[-1]], np.diff(offsets)

    def _choose_vertex(self, wanted: str | None) -> str:
        def contents(vertex: str) -> list[bool]:
            tables = [f"{vertex}.fuzzyk.png.cvnmaps", f"{vertex}.fuzzyk.png", vertex]
            filled = [self._contents.length(table) > 0 for table in tables]
            return filled + [table in self.file for table in tables]

        if wanted and wanted.startswith("rec.vtx."):
            if not any(contents(wanted)):
                raise InputError(f"it has no tables under {wanted}")
            return wanted
        return max(nova.VERTEX_PREFIXES, key=contents)

    def _find_columns(self) -> None:
        for ours, candidates in nova.record_names(self._vertex).items():
            for name in candidates if ours not in KEY_COLUMNS else ():
                table = name.rpartition("/")[0]
                # Real data has the truth tables too, without rows.
                wanted = self._contents.length(table) or (
                    "true_" not in ours and self._contents.is_keyed(table)
                )
                if wanted and self._has_column(name):
                    self.aliases.setdefault(ours, name)
        for ours, key in zip(KEY_COLUMNS, SLICE_KEYS, strict=True):
            if key in self._contents.columns(self._slice_table):
                self.aliases[ours] = f"{self._slice_table}/{key}"

    def _find_scores(self) -> None:
        selectors = (t.removeprefix("rec.sel.") for t in self.file if t.startswith("rec.sel."))
        scored = (label for label in selectors if self._has_column(f"rec.sel.{label}/status"))
        for label in dict.fromkeys([*self.added_labels, *scored]):
            for per_prong in (False, True):
                table = self._added_table(label, per_prong)
                for field in self._contents.columns(table):
                    if not self.is_key(field):
                        column = Column(label, field, per_prong=per_prong)
                        self.aliases[column.name] = f"{table}/{field}"

    def _added_table(self, label: str, per_prong: bool) -> str:
        return f"{self._prongs}.{label}part" if per_prong else f"rec.sel.{label}"

    def _inspect(self) -> None:
        if "map" not in self.aliases:
            self._no_maps = (
                f"it is an h5caf without pixel maps; scoring needs {nova.SLICE_MAP_TABLE}/cvnmap"
            )
            return
        maps = [self.aliases["map"]]
        if name := self.aliases.get("prong_map"):
            if not self._contents.is_keyed(table := name.rpartition("/")[0]) or (
                f"{self._prongs}_idx" not in self._contents.columns(table)
            ):
                raise InputError(f"{name} cannot be joined to prongs: it lacks {self._prongs}_idx")
            filled = len(self.file[name]) > 0
            self.has_prong_maps = filled or not self._contents.length(self._prongs)
            maps += [name] if filled else []
        self._inspect_maps(*maps)
