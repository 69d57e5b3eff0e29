"""Slices in memory, read as a tree is."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from tcvn_reco.errors import InputError
from tcvn_reco.io.columns import Column
from tcvn_reco.io.entries import Entries
from tcvn_reco.io.ntuple import NtupleReader
from tcvn_reco.io.renaming import Branches
from tcvn_reco.io.root.trees import to_values
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.io.split_reader import SplitReader
from tcvn_reco.maps import SliceBatch
from tcvn_reco.selection import Status
from tcvn_reco.values import Values


class ArrayReader(NtupleReader):
    """An awkward array of records, or a mapping of columns, with a row for each entry."""

    PATH = Path("<arrays>")
    format = "arrays"
    provenance = None

    def __init__(self, arrays: Any, branches: Branches) -> None:
        super().__init__(self.PATH, None)
        try:
            self._arrays = ak.Array(arrays)
        except (TypeError, ValueError) as error:
            raise InputError(f"expected columns with a row for each slice: {error}") from error
        self.entries = len(self._arrays)
        self._describe(branches, {})
        self._no_maps = self.lack_of(self._needed())

    @property
    def columns(self) -> Collection[str]:
        return self._arrays.fields

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        column = self._arrays[own_name][start:stop]
        if any(ak.any(ak.is_none(column, axis)) for axis in range(column.ndim)):
            raise InputError(f"{own_name} holds None; choose a value for it with ak.fill_none")
        column = ak.drop_none(column)
        if ak.count(column, axis=None) == 0 and "unknown" in str(column.type):  # only empty lists
            column = ak.values_astype(column, "int64", including_unknown=True)
        return to_values(column)

    def read_maps(self, chunk: SliceRange) -> SliceBatch:
        raise InputError("arrays hold hits; give ready maps to a Classifier")

    @staticmethod
    def _open(path: Path) -> None:
        return None


def by_entry(slices: SliceRange, columns: ak.Array, per_prong: Collection[str]) -> ak.Array:
    """Added columns as an output holds them: with a list for each entry, if it has several slices.

    Args:
        slices: The slices of whole entries.
        columns: A row for each of them, which may be None.
        per_prong: The fields that hold a list of prongs.
    """
    if not isinstance(slices.reader, SplitReader):
        return columns
    entries = Entries(slices.reader.whole, slices.start, slices.stop)
    fields = {}
    for name in columns.fields:
        column = columns[name]
        if name not in per_prong:
            fields[name] = ak.unflatten(column, entries.slice_counts)
            continue
        filled = np.repeat(~ak.to_numpy(ak.is_none(column)), slices.prong_counts)
        found = ak.to_numpy(ak.flatten(column), allow_missing=False) if len(column) else np.empty(0)
        size = np.size(found, 1) if found.ndim > 1 else None
        added = Column("", name.rpartition("_prong_")[2], found.dtype.name, True, size)
        data = added.unfilled(len(filled), Status.REJECTED)
        data[filled] = found
        fields[name] = ak.unflatten(entries.as_stored(added, data), entries.chunk.prong_counts)
    return ak.Array(fields)
