"""The sparse training layout of the TransformerCVN paper's authors, in any map shape."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io import names
from tcvn_reco.io.hdf5.aligned import AlignedReader
from tcvn_reco.io.hdf5.objects import Role, is_dataset
from tcvn_reco.io.hdf5.rows import Ranges
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import SliceBatch, SparseMaps

_KINDS = ("event", "prong")
_MASK = "prong_mask"
_SHAPE = "full_pixels_shape"
_LABELS = {"true_event_target": "event_target", "prong_true_target": "prong_target"}


class SparseReader(AlignedReader):
    """Pixels are listed with a value for each view, and an index gives each slice's rows."""

    format = "sparse HDF5"
    has_prong_maps = True
    _mask = _MASK

    @classmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool:
        return any(is_dataset(file, name) for name in (_MASK, _SHAPE, "event_compressed_index"))

    def __init__(
        self, path: Path, file: Any, tree: str | None, branches: Mapping[str, str]
    ) -> None:
        super().__init__(path, file)
        self.entries = len(self._require(_MASK, rank=2))
        own = _LABELS | {key: key for key in names.KEYS}
        self.aliases = {ours: name for ours, name in own.items() if self._has_column(name)}
        self._rename(branches)
        self._find_scores()
        self._find_further_keys()
        try:
            self._inspect()
        except InputError as error:
            self._no_maps = str(error)

    def read_maps(self, chunk: SliceRange) -> SliceBatch:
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

    def is_memory_mapped(self, name: str) -> bool:
        return bool(self._pixel_kind(name))

    def _is_named_for_prongs(self, name: str) -> bool:
        is_structure = name in (_MASK, "prong_compressed_index")
        return name == "features" or (super()._is_named_for_prongs(name) and not is_structure)

    def _inspect(self) -> None:
        shape = tuple(int(size) for size in self._read_whole(_SHAPE, rank=1))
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

    def _ranges(self, kind: str, start: int, stop: int, kept: NDArray | bool = True) -> Ranges:
        """Each slice's rows of pixels. A slice that is not kept has none, so it may be faulty."""
        name, pixels = f"{kind}_compressed_index", len(self._dataset(f"{kind}_pixels_coordinates"))
        starts, stops = self._take(name, np.arange(start, stop)).astype(np.int64).T * kept
        if len(bad := np.flatnonzero((starts < 0) | (stops < starts) | (stops > pixels))):
            raise InputError(
                f"entry {start + bad[0]}: {name} gives rows {starts[bad[0]]} to {stops[bad[0]]}, "
                f"of {pixels}"
            )
        return Ranges(starts, stops)

    def _maps(self, kind: str, chunk: SliceRange, used: NDArray[np.bool_]) -> SparseMaps:
        """The maps of the slots in use."""
        ranges, name = self._ranges(kind, chunk.start, chunk.stop), f"{kind}_pixels_coordinates"
        where = self._take(name, ranges)
        return self._listed_maps(chunk, used, ranges, where, (name, self._values_name(kind)))
