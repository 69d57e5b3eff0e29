"""Maps stored as lists of their filled pixels, sorted by slice: NOvA's, and DUNE's for n-nbar."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.detectors import nova
from tcvn_reco.errors import InputError
from tcvn_reco.io import stored_maps
from tcvn_reco.io.hdf5.objects import Role, find, is_dataset
from tcvn_reco.io.hdf5.rows import Ranges, block_rows
from tcvn_reco.io.hdf5.trimmed import TrimmedReader
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import NOVA_SHAPE, SliceBatch, SparseMaps, as_shape
from tcvn_reco.values import Values

_SLICES, _PRONGS = "cvnmap", "png_cvnmap"
_MOST_BLANK_SLICES = 1_000_000

_MASK, _LABELS = "input_png3d_pad_mask", "mc.png_label_split_photons"
_FEATURES = ["energy", "length", *(f"{what}_{axis}" for what in ("start", "dir") for axis in "xyz")]
_NNBAR_COLUMNS = {
    **{key: f"event_id[{i}]" for i, key in enumerate(("run", "subrun", "event"))},
    **{f"vertex_{axis}": f"input_slice[{i}]" for i, axis in enumerate("xyz", 1)},
    **{f"prong_{feature}": f"input_png3d[{i}]" for i, feature in enumerate(_FEATURES)},
    "true_interaction": "mc.inter",
    "true_energy": "trueE",
    "prong_true_target": _LABELS,
}
_COMPONENT = re.compile(r"(event_id|input_slice|input_png3d)\[(\d)\]")


class PixelListReader(TrimmedReader):
    """`cvnmap_index` has rows of (slice, position in the map), and `cvnmap_value` their values."""

    format = "trimmed HDF5 (pixel list)"
    _origin = 0  # the number that the lists give the first slice

    @classmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool:
        return is_dataset(file, f"{_SLICES}_index")

    def role(self, name: str, dataset: Any) -> Role:
        if name.endswith("_shape") and self._counts_slices(name, dataset):
            return Role.SHAPE
        return Role.SLICES if self._list_of(name) else super().role(name, dataset)

    def kept_rows(self, name: str, kept: NDArray[np.bool_]) -> Ranges:
        stem = self._list_of(name)
        return self._pixels[stem][kept] if stem else super().kept_rows(name, kept)

    def holds_positions(self, name: str) -> bool:
        return any(name == f"{stem}_index" for stem in self._pixels)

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
        data = data.astype(np.int64)
        data[:, 0] = self.cache["positions"][data[:, 0] - self._origin] + earlier[""]
        return data

    def _counts_slices(self, name: str, shape: Any) -> bool:
        """Whether a shape is that of all the maps, not of one."""
        is_ours = name == f"{_SLICES}_shape" and shape.ndim == 1
        return is_ours and self._read_whole(name, rank=1)[1:].prod() == nova.MAP_PIXELS

    def _list_of(self, name: str) -> str | None:
        """The list that a dataset has a row for each pixel of."""
        for stem, pixels in self._pixels.items():
            if name.startswith(f"{stem}_") and self._dataset(name).shape[:1] == (len(pixels),):
                return stem
        return None

    def _inspect(self) -> None:
        filled, starts = self._first_pixels(_SLICES, width=2)
        # Slices with blank maps leave no trace in the list, but may in the other datasets.
        columns = [own for own in self.aliases.values() if self._has_column(own)]
        last = int(filled[-1]) if len(filled) else -1
        self.entries = len(self._dataset(columns[0])) if columns else last + 1
        self._pixels, self.map_shape = {_SLICES: self._ranges(_SLICES, filled, starts)}, NOVA_SHAPE

    def _first_pixels(self, stem: str, width: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The slices that have pixels, and the row at which each starts, followed by the end."""
        name, value = f"{stem}_index", f"{stem}_value"
        index = self._require(name, rank=2)
        if index.shape[1] != width or not self._has_column(value):
            raise InputError(f"{name} needs shape (pixels, {width}), and a dataset {value}")
        if self._dataset(value).shape not in ((len(index),), (len(index), 1)):
            raise InputError(f"{name} and {value} differ in length")
        slices, starts, previous = [np.empty(0, np.int64)], [], -1
        for rows in Ranges.whole(len(index)).batches(block_rows(index)):
            owners = self._take(name, rows)[:, 0].astype(np.int64)
            steps = np.diff(owners, prepend=previous)
            if owners[0] < 0 or (steps < 0).any():
                raise InputError(f"{name} must be sorted by slice, from 0")
            slices.append(owners[steps > 0])
            starts.append(rows[steps > 0])
            previous = owners[-1]
        return np.concatenate(slices), np.concatenate([*starts, [len(index)]])

    def _ranges(self, stem: str, filled: NDArray[np.int64], starts: NDArray[np.int64]) -> Ranges:
        """Each slice's rows of a list, from what `_first_pixels` gave."""
        positions = filled - self._origin
        if len(outside := filled[(positions < 0) | (positions >= self.entries)]):
            raise InputError(f"{stem}_index names slice {outside[-1]}, beyond the file's slices")
        # A bare number with no data behind it must not decide the size of any array.
        if stem == _SLICES and self.entries > 2 * starts[-1] + _MOST_BLANK_SLICES:
            raise InputError(f"{stem}_index has too few pixels for {self.entries:,} slices")
        edges = starts[np.searchsorted(positions, np.arange(self.entries + 1))]
        return Ranges(edges[:-1], edges[1:])

    def _slice_maps(self, chunk: SliceRange) -> SparseMaps:
        ranges, name = self._pixels[_SLICES][chunk.start : chunk.stop], f"{_SLICES}_value"
        positions = self._take(f"{_SLICES}_index", ranges)[:, 1]
        values = self._take(name, ranges).reshape(len(ranges), 1)
        return stored_maps.from_pixels(
            name, ranges.owners, positions, values, len(chunk), NOVA_SHAPE
        )


class NnbarReader(PixelListReader):
    """The intermediate file of DUNE's n-nbar analysis.

    `cvnmap_index` has rows of (event, plane, wire, tick), and `png_cvnmap_index` of (event, prong
    slot, plane, wire, tick). Each comes with a `_value` and a `_shape`.
    """

    format = "n-nbar HDF5"

    @classmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool:
        return getattr(find(file, f"{_SLICES}_index"), "shape", ())[1:] == (4,)

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        if not (component := _COMPONENT.fullmatch(own_name)):
            return super().read_column(own_name, start, stop)
        data, counts = super().read_column(component[1], start, stop)
        return Values(data[:, int(component[2])], counts)

    def read_maps(self, chunk: SliceRange) -> SliceBatch:
        slices = self._maps(_SLICES, chunk, np.ones((len(chunk), 1), bool))
        used = self._used(chunk.start, chunk.stop)
        if self.has_prong_maps:
            return SliceBatch(slices, self._maps(_PRONGS, chunk, used), chunk.prong_counts)
        return SliceBatch(
            slices, SparseMaps.blank(int(used.sum()), slices.shape), chunk.prong_counts
        )

    def _find_columns(self) -> dict[str, str]:
        has_prongs = self._has_column(_MASK)
        wanted = {k: v for k, v in _NNBAR_COLUMNS.items() if has_prongs or "prong" not in k}
        return {ours: own for ours, own in wanted.items() if self._has_column(own)}

    def _has_column(self, own_name: str) -> bool:
        if not (component := _COMPONENT.fullmatch(own_name)):
            return super()._has_column(own_name)
        shape: Any = self._dataset(component[1]).shape if super()._has_column(component[1]) else ()
        return len(shape) > 1 and int(component[2]) < shape[1]

    def _slot_axis(self, name: str) -> int:
        is_theirs = name.removeprefix("mc.").startswith(("png_", "input_png"))
        return -1 if is_theirs and name != _MASK else super()._slot_axis(name)

    def _counts_slices(self, name: str, shape: Any) -> bool:
        return name in (f"{_SLICES}_shape", f"{_PRONGS}_shape")

    def _in_use(self, mask: NDArray) -> NDArray[np.bool_]:
        return mask >= 0 if self._mask == _LABELS else mask != 0

    def _inspect(self) -> None:
        self.entries, *shape = self._read_whole(f"{_SLICES}_shape", rank=1).astype(int).tolist()
        self.map_shape = as_shape(shape)
        filled, starts = self._first_pixels(_SLICES, width=4)
        if len(filled) and filled[-1] >= self.entries:  # cut from a longer file
            self._origin = int(filled[0])
        self._pixels = {_SLICES: self._ranges(_SLICES, filled, starts)}
        self.has_prong_maps = self._has_column(f"{_PRONGS}_index")
        if self.has_prong_maps or self._has_column(_MASK):
            self._mask = _MASK
            if len(mask := self._require(_MASK, rank=2)) != self.entries:
                raise InputError(f"{_MASK} has {len(mask)} rows, for {self.entries} slices")
        if self.has_prong_maps:
            self._inspect_prongs((*mask.shape, *self.map_shape))

    def _inspect_prongs(self, expected: tuple[int, ...]) -> None:
        if (shape := tuple(self._read_whole(f"{_PRONGS}_shape", rank=1).tolist())) != expected:
            raise InputError(f"{_PRONGS}_shape is {shape}, but the other datasets give {expected}")
        self._pixels[_PRONGS] = self._ranges(_PRONGS, *self._first_pixels(_PRONGS, width=5))
        blocks = Ranges.whole(self.entries).batches(block_rows(self._dataset(_MASK)))
        if len(self._pixels[_PRONGS]) and not any(self._take(_MASK, b).any() for b in blocks):
            # The analysis has files whose mask was never filled, and goes by their labels.
            if not self._has_column(_LABELS):
                raise InputError(f"it has prongs' pixels, but {_MASK} marks no prong")
            self._mask = _LABELS

    def _maps(self, stem: str, chunk: SliceRange, used: NDArray[np.bool_]) -> SparseMaps:
        ranges = self._pixels[stem][chunk.start : chunk.stop]
        where = self._take(f"{stem}_index", ranges)[:, -4:]
        if stem == _SLICES:
            where = where * np.array([0, 1, 1, 1])  # a slice has one slot, in its number's place
        return self._listed_maps(chunk, used, ranges, where, (f"{stem}_index", f"{stem}_value"))
