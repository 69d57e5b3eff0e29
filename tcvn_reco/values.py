"""A column's values for consecutive records, with the records' lists joined."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Values(NamedTuple):
    """A column: one row for each record, or `counts[i]` consecutive rows for record `i`.

    Attributes:
        data: A numpy array, or an awkward array for strings, records and deeper lists.
        counts: The length of each record's list, or None if the column holds no lists.
    """

    data: Any
    counts: NDArray[np.int64] | None = None

    def to_array(self) -> Any:
        """The data itself, or an awkward array of lists."""
        if self.counts is None:
            return self.data
        import awkward as ak

        content = ak.to_layout(self.data)
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(self.offsets), content))

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each list starts, followed by the total."""
        assert self.counts is not None
        return offsets_of(self.counts)

    @property
    def owners(self) -> NDArray[np.int64]:
        """For each element of a list, the position of its record."""
        assert self.counts is not None
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def keep(self, records: NDArray[np.bool_]) -> Values:
        """The values of the records where `records` is true."""
        if self.counts is None:
            return Values(self.data[records])
        return Values(self.data[np.repeat(records, self.counts)], self.counts[records])


def offsets_of(counts: ArrayLike) -> NDArray[np.int64]:
    """Where each run of `counts` items starts, followed by the total."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def items_of(offsets: NDArray[np.int64], runs: NDArray[np.integer]) -> NDArray[np.int64]:
    """The positions of all items in the given runs, run after run."""
    counts = offsets[runs + 1] - offsets[runs]
    packed = offsets_of(counts)
    return np.repeat(offsets[runs] - packed[:-1], counts) + np.arange(packed[-1])


def positions_of(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each item's position within its run, for runs of `counts` items."""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], counts)
