"""A column's values for a range of slices."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.selection import NOT_FILLED
from tcvn_reco.values import Values

__all__ = ["Values", "pick"]


def pick(data: NDArray, rows: NDArray[np.int64]) -> NDArray:
    """`data[rows]`, with NaN or -5 where a row is -1. Integers become int64, to hold -5."""
    floating = data.dtype.kind == "f"
    blank, dtype = (np.nan, data.dtype) if floating else (NOT_FILLED, np.dtype(np.int64))
    picked = np.full((len(rows), *data.shape[1:]), blank, dtype)
    picked[rows >= 0] = data[rows[rows >= 0]]
    return picked
