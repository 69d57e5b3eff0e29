"""Maps as the rows of a SciPy matrix, for arithmetic that stays sparse."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tcvn_reco.maps import MapShape, SparseMaps


def to_csr(maps: SparseMaps) -> csr_array:
    return csr_array((maps.values, maps.pixels, maps.offsets), (len(maps), math.prod(maps.shape)))


def from_csr(matrix: csr_array, shape: MapShape) -> SparseMaps:
    """Zeros are dropped."""
    matrix = csr_array(matrix, copy=True)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return SparseMaps(shape, matrix.indptr, matrix.indices, matrix.data)


def on_common_pixels(sets: Sequence[SparseMaps]) -> tuple[SparseMaps, NDArray[np.float32]]:
    """The pixels that any of the sets fills, and each set's values there: (pixels, sets)."""
    union = from_csr(sum(abs(to_csr(maps)) for maps in sets), sets[0].shape)

    def keys(maps: SparseMaps) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(maps)), maps.sizes) * math.prod(maps.shape) + maps.pixels

    values, known = np.zeros((len(union.pixels), len(sets)), np.float32), keys(union)
    for column, maps in zip(values.T, sets, strict=True):
        filled = maps.values != 0
        column[known.searchsorted(keys(maps)[filled])] = maps.values[filled]
    return union, values
