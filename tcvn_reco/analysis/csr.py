"""Maps as the rows of a SciPy matrix, for arithmetic that stays sparse."""

from __future__ import annotations

import math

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
