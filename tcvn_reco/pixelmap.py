"""Pixel maps from hits, by a detector's rule."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco import _core
from tcvn_reco.detectors import MapRule
from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.maps import (
    NOVA_SHAPE,
    MapShape,
    SliceBatch,
    SparseMaps,
    as_integers,
    as_numbers,
    as_shape,
)


def make_maps(
    *,
    hit_counts: ArrayLike,
    plane: ArrayLike,
    cell: ArrayLike,
    view: ArrayLike,
    energy: ArrayLike,
    prong_counts: ArrayLike,
    assn_counts: ArrayLike,
    assn_prong: ArrayLike,
    assn_hit: ArrayLike,
    shape: MapShape = NOVA_SHAPE,
    rule: MapRule | None = None,
    vertex_wire: ArrayLike = (),
    vertex_tick: ArrayLike = (),
) -> tuple[SliceBatch, NDArray[np.int32]]:
    """A map for every slice and prong, and each slice's window.

    The counts have one value a slice, and the other columns are flat, slice after slice.

    Args:
        hit_counts: The hits in each slice.
        plane: Each hit's plane, or wire.
        cell: Its cell, or tick.
        view: Its view. For NOvA, 0 is XZ and 1 is YZ.
        energy: Its energy in GeV, or its charge.
        prong_counts: The prongs in each slice.
        assn_counts: The associations in each slice. Each pairs a prong with one of its hits.
        assn_prong: The prong's position within the slice.
        assn_hit: The hit's.
        shape: A model's `info.map_shape`.
        rule: A model's `info.map_rule`. The default is NOvA's.
        vertex_wire: For DUNE's rule, (slices, views).
        vertex_tick: Likewise.

    Returns:
        The maps, and a row for each slice that says where its window starts. For NOvA that is
        the first plane, and the first cell of each view. For DUNE it is the first wire of each
        view, and then the first tick of each.
    """
    counts = _whole(hit_counts=hit_counts, prong_counts=prong_counts, assn_counts=assn_counts)
    slices, prongs, windows = _core.make_maps(
        counts,
        _whole(plane=plane, cell=cell, view=view),
        as_numbers(energy, "energy"),
        _whole(assn_prong=assn_prong, assn_hit=assn_hit),
        [each.ravel() for each in _whole(vertex_wire=vertex_wire, vertex_tick=vertex_tick)],
        as_shape(shape),
        rule or NovaRule(),
    )
    return SliceBatch(SparseMaps(shape, *slices), SparseMaps(shape, *prongs), counts[1]), windows


def _whole(**columns: ArrayLike) -> list[NDArray[np.int64]]:
    return [as_integers(values, name) for name, values in columns.items()]
