"""Dense maps as NOvA stores them: a row of 16,000 counts each."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.detectors import nova
from tcvn_reco.errors import InputError
from tcvn_reco.maps import NOVA_SHAPE, MapShape, SparseMaps
from tcvn_reco.values import items_of, offsets_of


def shape_of(name: str, stored: tuple[int, ...]) -> MapShape:
    """The shape of one map in an array of shape `stored`."""
    if len(stored) == 4 and all(stored[1:]):
        return stored[1], stored[2], stored[3]
    if stored[1:] in ((nova.MAP_PIXELS,), (2, nova.MAP_PIXELS // 2)):
        return NOVA_SHAPE
    cause = f"{name} has shape {stored}, but NOvA's maps are (N, {nova.MAP_PIXELS})"
    if stored[1:] == (16,):
        cause += (
            "; the public ph5concat sample files were cut down to 16 bytes a row, so their rows "
            "are not maps and cannot be scored"
        )
    raise InputError(cause)


def sparsify(rows: NDArray, shape: MapShape) -> SparseMaps:
    return SparseMaps.from_dense(rows.reshape(-1, *shape))


def check_pixels(name: str, values: NDArray) -> None:
    """Negative values pass: what they mean is for the model to say."""
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        raise InputError(f"{name} holds the pixel value {values[~np.isfinite(values)][0]}")


def with_blanks(maps: SparseMaps, present: NDArray[np.bool_]) -> SparseMaps:
    """`maps` placed where `present` is true, with blank ones between."""
    sizes = np.zeros(len(present), np.int64)
    sizes[present] = maps.sizes
    return SparseMaps(maps.shape, offsets_of(sizes), maps.pixels, maps.values)


def from_pixels(
    name: str,
    maps: NDArray[np.int64],
    places: NDArray[np.integer],
    values: NDArray,
    count: int,
    shape: MapShape,
) -> SparseMaps:
    """From rows in any order, each with its map and its place in it. Repeats add up.

    `values` has a column for each view, or just one if places run on from view to view.
    """
    views = values.shape[1]
    area = math.prod(shape) // views
    check_pixels(name, values)
    if len(places) and not 0 <= places.min() <= places.max() < area:
        outside = places[(places < 0) | (places >= area)][0]
        raise InputError(f"{name} has a pixel at position {outside}, in maps of {area}")
    places, values = places.astype(np.int32, copy=False), values.astype(np.float32, copy=False)
    keys = maps * area
    keys += places
    if not (keys[1:] > keys[:-1]).all():
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        values, order = np.add.reduceat(values[order], firsts), order[firsts]
        keys, places = keys[order], places[order]

    # View after view, each map's pixels are now one run. The runs only need to be interleaved.
    view = np.arange(views)[:, None]
    pixels, values = (places + (view * area).astype(np.int32)).ravel(), values.T.ravel()
    filled = np.flatnonzero(values != 0)
    first_rows = np.searchsorted(keys, np.arange(count) * area)
    runs = np.append(np.searchsorted(filled, view * len(keys) + first_rows), len(filled))
    filled = filled.take(items_of(runs, (view * count + np.arange(count)).T.ravel()))
    offsets = offsets_of(np.diff(runs).reshape(views, count).sum(axis=0))
    return SparseMaps(shape, offsets, pixels.take(filled), values.take(filled))
