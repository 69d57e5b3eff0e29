"""Sparse pixel maps: the form in which readers, the pixel mapper and the network meet."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tcvn_reco import _core
from tcvn_reco.errors import InputError
from tcvn_reco.values import items_of, offsets_of

MapShape = tuple[int, int, int]
"""Views, rows (along the beam) and columns."""

NOVA_SHAPE: MapShape = (2, 100, 80)
MAX_PIXELS = 2**31 - 1


def as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """An array of real numbers, in whatever type they came."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must be an array of real numbers, got {array.dtype}")
    return array


def as_integers(values: ArrayLike, name: str, dtype: DTypeLike = np.int64) -> NDArray[Any]:
    """The same numbers as `dtype`. None is rounded, and none wraps around."""
    array = as_numbers(values, name)
    if np.can_cast(array.dtype, dtype):
        return array.astype(dtype, copy=False)
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if (changed := converted != array).any():
        raise InputError(f"{name} holds {array[changed][0]}, not an integer of {converted.dtype}")
    return converted


def as_shape(shape: Sequence[int]) -> MapShape:
    try:
        views, rows, columns = map(operator.index, shape)
    except (TypeError, ValueError):
        raise InputError(f"a map's shape is views, rows and columns, got {shape!r}") from None
    if min(views, rows, columns) < 1 or views * rows * columns > MAX_PIXELS:
        raise InputError(f"a map has 1-{MAX_PIXELS} pixels, got the shape {shape}")
    return views, rows, columns


@dataclass(frozen=True, eq=False)
class SparseMaps:
    """Maps of one shape, as the rows of a CSR matrix.

    Map `i` owns `pixels[offsets[i]:offsets[i + 1]]` and the same range of `values`. A pixel is
    a position in the flattened map; within a map they ascend. A blank map owns none.
    """

    shape: MapShape
    offsets: NDArray[np.int64]
    pixels: NDArray[np.int32]
    values: NDArray[np.float32]

    def __post_init__(self) -> None:
        offsets = as_integers(self.offsets, "offsets")
        pixels = as_integers(self.pixels, "pixels", np.int32)
        values = as_numbers(self.values, "values").astype(np.float32, copy=False)
        if pixels.ndim != 1 or pixels.shape != values.shape:
            raise InputError(f"expected a value a pixel, got {values.shape} for {pixels.shape}")
        spans = offsets.ndim == 1 and len(offsets) and (offsets[0], offsets[-1]) == (0, len(pixels))
        if not spans or (offsets[1:] < offsets[:-1]).any():
            raise InputError(f"offsets must ascend from 0 to the number of pixels, {len(pixels)}")
        vars(self).update(shape=as_shape(self.shape), offsets=offsets, pixels=pixels, values=values)

    @classmethod
    def blank(cls, count: int, shape: MapShape) -> SparseMaps:
        """`count` maps with no filled pixel."""
        offsets = np.zeros(count + 1, np.int64)
        return cls(shape, offsets, np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def from_dense(cls, maps: ArrayLike) -> SparseMaps:
        """From an array of shape (maps, views, rows, columns)."""
        dense = as_numbers(maps, "maps")
        if dense.ndim != 4:
            raise InputError(f"expected shape (maps, views, rows, columns), got {dense.shape}")
        count, views, rows, columns = dense.shape
        flat = dense.reshape(count, views * rows * columns)
        return cls((views, rows, columns), *_core.sparsify(flat))

    @classmethod
    def from_coordinates(
        cls, coordinates: ArrayLike, values: ArrayLike, count: int, shape: MapShape
    ) -> SparseMaps:
        """From rows of (map, view, row, column), in any order. Values of one pixel add up."""
        where, amounts = as_numbers(coordinates, "coordinates"), as_numbers(values, "values")
        if not where.size and not amounts.size:
            return cls.blank(count, shape)
        if amounts.ndim != 1 or where.shape != (len(amounts), 4):
            raise InputError(
                f"expected coordinates (n, 4) and values (n,), got {where.shape} and "
                f"{amounts.shape}"
            )
        where, limits = as_integers(where, "coordinates"), (count, *as_shape(shape))
        outside = np.flatnonzero(((where < 0) | (where >= limits)).any(axis=1))
        if len(outside):
            row = outside[0]
            raise InputError(f"coordinate {row} is {where[row].tolist()}, outside {limits}")
        area = math.prod(shape)
        flat = np.ravel_multi_index(tuple(where.T), limits)
        keys, inverse = np.unique(flat, return_inverse=True)
        sums = np.bincount(inverse, amounts).astype(np.float32)
        keys, sums = keys[sums != 0], sums[sums != 0]
        offsets = np.searchsorted(keys, np.arange(count + 1) * area)
        return cls(shape, offsets, (keys % area).astype(np.int32), sums)

    @classmethod
    def concatenate(cls, parts: Sequence[SparseMaps]) -> SparseMaps:
        """The maps of all the parts, in order."""
        shapes = {part.shape for part in parts}
        if len(shapes) != 1:
            raise InputError(f"expected maps of one shape, got {sorted(shapes)}")
        return cls(
            parts[0].shape,
            offsets_of(np.concatenate([part.sizes for part in parts])),
            np.concatenate([part.pixels for part in parts]),
            np.concatenate([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of filled pixels in each map."""
        return np.diff(self.offsets)

    def take(self, which: ArrayLike | slice) -> SparseMaps:
        """The maps chosen by indices, a mask or a slice."""
        chosen = _positions(which, len(self))
        items = items_of(self.offsets, chosen)
        offsets = offsets_of(self.sizes[chosen])
        return SparseMaps(self.shape, offsets, self.pixels[items], self.values[items])

    def to_dense(self) -> NDArray[np.float32]:
        """An array (maps, views, rows, columns)."""
        dense = np.zeros((len(self), math.prod(self.shape)), np.float32)
        dense[np.repeat(np.arange(len(self)), self.sizes), self.pixels] = self.values
        return dense.reshape(len(self), *self.shape)


@dataclass(frozen=True, eq=False)
class SliceBatch:
    """The maps of some slices, and those of their prongs, slice after slice."""

    slices: SparseMaps
    prongs: SparseMaps
    prong_counts: NDArray[np.int64]

    def __post_init__(self) -> None:
        slices, prongs = self.slices, self.prongs
        if slices.shape != prongs.shape:
            raise InputError(f"the slices' maps are {slices.shape}, the prongs' {prongs.shape}")
        counts = as_integers(self.prong_counts, "prong_counts")
        if counts.shape != (len(slices),) or (counts < 0).any() or counts.sum() != len(prongs):
            raise InputError(
                f"prong_counts must share {len(prongs)} prong maps among {len(slices)} slices, "
                f"got {np.array2string(counts, threshold=10)}"
            )
        vars(self).update(prong_counts=counts)

    @classmethod
    def from_dense(cls, slices: Sequence[ArrayLike]) -> SliceBatch:
        """From one array a slice, each (1 + prongs, views, rows, columns), its own map first."""
        return cls.from_sparse([SparseMaps.from_dense(maps) for maps in slices])

    @classmethod
    def from_sparse(cls, slices: Sequence[SparseMaps]) -> SliceBatch:
        """From one `SparseMaps` a slice, each with its own map first."""
        counts = np.array([len(maps) for maps in slices], np.int64)
        if not counts.all():
            raise InputError("every slice needs its own map, before those of its prongs")
        maps = SparseMaps.concatenate(slices)
        is_slice = np.zeros(len(maps), bool)
        is_slice[offsets_of(counts)[:-1]] = True
        return cls(maps.take(is_slice), maps.take(~is_slice), counts - 1)

    @classmethod
    def concatenate(cls, parts: Sequence[SliceBatch]) -> SliceBatch:
        """The slices of all the parts, in order."""
        return cls(
            SparseMaps.concatenate([part.slices for part in parts]),
            SparseMaps.concatenate([part.prongs for part in parts]),
            np.concatenate([part.prong_counts for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.slices)

    @property
    def shape(self) -> MapShape:
        return self.slices.shape

    @property
    def prong_owners(self) -> NDArray[np.int64]:
        """The slice of each prong."""
        return np.repeat(np.arange(len(self)), self.prong_counts)

    def take(self, which: ArrayLike | slice) -> SliceBatch:
        """The slices chosen by indices, a mask or a slice, with their prongs."""
        chosen = _positions(which, len(self))
        prongs = self.prongs.take(items_of(offsets_of(self.prong_counts), chosen))
        return SliceBatch(self.slices.take(chosen), prongs, self.prong_counts[chosen])

    def keep_prongs(self, keep: NDArray[np.bool_]) -> SliceBatch:
        """The same slices with only the prongs where `keep` is true."""
        keep = np.asarray(keep, bool)
        counts = np.bincount(self.prong_owners[keep], minlength=len(self))
        return SliceBatch(self.slices, self.prongs.take(keep), counts)

    def to_dense(self) -> list[NDArray[np.float32]]:
        """The inverse of `from_dense`."""
        prongs = np.split(self.prongs.to_dense(), offsets_of(self.prong_counts)[1:])
        slices = self.slices.to_dense()
        return [np.concatenate([slices[i : i + 1], prongs[i]]) for i in range(len(self))]


def _positions(which: ArrayLike | slice, count: int) -> NDArray[np.int64]:
    index = which if isinstance(which, slice) else np.asarray(which)
    if isinstance(index, np.ndarray) and not index.size:
        return np.empty(0, np.int64)
    return np.atleast_1d(np.arange(count)[index])
