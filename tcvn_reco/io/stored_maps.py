"""Dense maps as NOvA stores them: a row of 16,000 counts each."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.maps import NOVA_SHAPE, MapShape, SparseMaps, offsets_of

NOVA_PIXELS = math.prod(NOVA_SHAPE)


def shape_of(name: str, stored: tuple[int, ...]) -> MapShape:
    """The shape of one map in an array of shape `stored`."""
    if len(stored) == 4 and all(stored[1:]):
        return stored[1], stored[2], stored[3]
    if stored[1:] in ((NOVA_PIXELS,), (2, NOVA_PIXELS // 2)):
        return NOVA_SHAPE
    cause = f"{name} has shape {stored}, but NOvA's maps are (N, {NOVA_PIXELS})"
    if stored[1:] == (16,):
        cause += (
            "; the public ph5concat sample files were cut down to 16 bytes a row, so their rows "
            "are not maps and cannot be scored"
        )
    raise InputError(cause)


def sparsify(name: str, rows: NDArray, shape: MapShape) -> SparseMaps:
    maps = SparseMaps.from_dense(rows.reshape(-1, *shape))
    check_pixels(name, maps.values)
    return maps


def check_pixels(name: str, values: NDArray) -> None:
    bad = ~np.isfinite(values) | (values < 0)
    if bad.any():
        raise InputError(f"{name} holds the pixel value {values[bad][0]}")


def with_blanks(maps: SparseMaps, present: NDArray[np.bool_]) -> SparseMaps:
    """`maps` placed where `present` is true, with blank ones between."""
    sizes = np.zeros(len(present), np.int64)
    sizes[present] = maps.sizes
    return SparseMaps(maps.shape, offsets_of(sizes), maps.pixels, maps.values)


def from_pixels(
    name: str,
    maps: NDArray[np.int64],
    positions: NDArray[np.int64],
    values: NDArray,
    count: int,
    shape: MapShape,
) -> SparseMaps:
    """From pixels in any order, each with its map and its position in it. Repeats add up."""
    area = math.prod(shape)
    check_pixels(name, values)
    if len(outside := positions[(positions < 0) | (positions >= area)]):
        raise InputError(f"{name} has a pixel at position {outside[0]}, in maps of {area}")
    keys = maps * area + positions
    order = np.argsort(keys, kind="stable")  # merges runs, and files are nearly sorted
    keys, sums = keys[order], values[order].astype(np.float32)
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    if len(firsts) < len(keys):
        keys, sums = keys[firsts], np.add.reduceat(sums, firsts)
    if not sums.all():
        keys, sums = keys[sums != 0], sums[sums != 0]
    offsets = np.searchsorted(keys, np.arange(count + 1) * area)
    return SparseMaps(shape, offsets, (keys % area).astype(np.int32), sums)
