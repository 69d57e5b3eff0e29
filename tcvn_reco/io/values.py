"""A column's values for a range of slices."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.maps import offsets_of
from tcvn_reco.selection import NOT_FILLED


class Values(NamedTuple):
    """A column: a row a slice, or `counts[i]` consecutive rows for slice `i`.

    `data` is a numpy array, or an awkward array for strings, records and deeper lists.
    """

    data: Any
    counts: NDArray[np.int64] | None = None

    def to_array(self) -> Any:
        if self.counts is None:
            return self.data
        import awkward as ak

        content = ak.to_layout(self.data)
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(self.offsets), content))

    @property
    def offsets(self) -> NDArray[np.int64]:
        assert self.counts is not None
        return offsets_of(self.counts)

    def keep(self, slices: NDArray[np.bool_]) -> Values:
        if self.counts is None:
            return Values(self.data[slices])
        return Values(self.data[np.repeat(slices, self.counts)], self.counts[slices])


def pick(data: NDArray, rows: NDArray[np.int64]) -> NDArray:
    """`data[rows]`, with NaN or -5 where a row is -1. Integers become int64, to hold -5."""
    floating = data.dtype.kind == "f"
    blank, dtype = (np.nan, data.dtype) if floating else (NOT_FILLED, np.dtype(np.int64))
    picked = np.full((len(rows), *data.shape[1:]), blank, dtype)
    picked[rows >= 0] = data[rows[rows >= 0]]
    return picked
