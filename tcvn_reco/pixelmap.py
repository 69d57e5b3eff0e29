"""Pixel maps from hits, by NOvA's rule."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco import _core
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
) -> tuple[SliceBatch, NDArray[np.int32]]:
    """A map for every slice and prong, and each slice's window.

    The counts have one value a slice; the other columns are flat, slice after slice. Energies
    are in GeV. An association pairs a prong with a hit, by their positions within the slice.
    A window is the first plane, and the first cell of each view.
    """
    counts = _whole(hit_counts=hit_counts, prong_counts=prong_counts, assn_counts=assn_counts)
    slices, prongs, windows = _core.make_maps(
        counts,
        _whole(plane=plane, cell=cell, view=view),
        as_numbers(energy, "energy"),
        _whole(assn_prong=assn_prong, assn_hit=assn_hit),
        as_shape(shape),
    )
    return SliceBatch(SparseMaps(shape, *slices), SparseMaps(shape, *prongs), counts[1]), windows


def _whole(**columns: ArrayLike) -> list[NDArray[np.int64]]:
    return [as_integers(values, name) for name, values in columns.items()]
