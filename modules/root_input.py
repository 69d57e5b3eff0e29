"""The source of slices."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.framework import Parameters, Source
from tcvn_reco.io import names
from tcvn_reco.io.values import Values
from tcvn_reco.maps import SliceBatch


class RootInput(Source):
    """Reads slices from ROOT and HDF5 files. A file's content tells its format."""

    class Config(Parameters):
        tree: str | None = pydantic.Field(
            None, description="The tree, or an h5caf's vertex prefix, if the file has several"
        )
        branches: dict[str, str] = pydantic.Field(
            {}, description='Our names with the file\'s, as in { hit_energy: "hit_gev" }'
        )

    config: Config
    item = "prong"

    def open(self, path: Path) -> io.Reader:
        return io.open_reader(path, tree=self.config.tree, branches=self.config.branches)

    def wrap(self, arrays: Any) -> io.Reader:
        return _Arrays(arrays, self.config.branches)

    def count_items(self, records: io.Chunk) -> NDArray[np.int64]:
        return records.prong_counts


class _Arrays(io.Reader):
    """Slices in memory, in the layout of a tree: an awkward array, or a mapping of columns."""

    format = "arrays"
    provenance = None

    def __init__(self, arrays: Any, branches: dict[str, str]) -> None:
        import awkward as ak

        super().__init__(Path("<arrays>"), None)
        try:
            self._arrays = ak.Array(arrays)
        except (TypeError, ValueError) as error:
            raise InputError(f"expected columns with a row for each slice: {error}") from error
        self.entries = len(self._arrays)
        self.aliases = {name: name for name in self.columns}
        self._rename(branches, names.OURS)
        self._prong_list = next((name for name in names.PRONG_LISTS if name in self), None)
        self.has_hits = all(name in self for name in names.HITS)
        self.has_prong_maps = self._prong_list is not None
        needed = names.HITS + (names.ASSOCIATIONS if self.has_prong_maps else ())
        if missing := [name for name in needed if name not in self]:
            self._no_maps = f"pixel maps need the columns {', '.join(missing)}"

    @property
    def columns(self) -> Collection[str]:
        return self._arrays.fields

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        import awkward as ak

        column = self._arrays[own_name][start:stop]
        if column.ndim == 1:
            return Values(ak.to_numpy(column, allow_missing=False))
        flat = ak.to_numpy(ak.flatten(column), allow_missing=False)
        return Values(flat, ak.to_numpy(ak.num(column)))

    def count_prongs(self, chunk: io.Chunk) -> NDArray[np.int64]:
        if self._prong_list is None:
            return np.zeros(len(chunk), np.int64)
        return chunk.list_lengths(self._prong_list)

    def read_maps(self, chunk: io.Chunk) -> SliceBatch:
        raise InputError("arrays hold hits; give ready maps to a Classifier")

    @staticmethod
    def _open(path: Path) -> None:
        return None
