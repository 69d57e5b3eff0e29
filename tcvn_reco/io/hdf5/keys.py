"""Join NOvA's tables by key, whatever the order of their rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SLICE_KEYS = ("run", "subrun", "cycle", "batch", "evt", "subevt")


def position_in(ordered: NDArray[np.int64], values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each value is in an ascending array, or -1."""
    if not len(ordered):
        return np.full(len(values), -1)
    at = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.where(ordered[at] == values, at, -1)


class KeyIndex:
    """Finds a table's rows by the values in several columns.

    Each column in turn refines a dense numbering of the distinct keys, so that no combination of
    values can overflow.
    """

    def __init__(self, columns: Sequence[NDArray[np.integer]]) -> None:
        self._levels = []
        codes = np.zeros(len(columns[0]), np.int64)
        for column in columns:
            values, ranks = np.unique(column.astype(np.int64), return_inverse=True)
            pairs, codes = np.unique(codes * len(values) + ranks, return_inverse=True)
            self._levels.append((values, pairs))
        self._rows = np.full(len(codes) + 1, -1)  # the last answers for a code of -1
        self._rows[codes] = np.arange(len(codes))
        self.repeated: NDArray[np.int64] = np.flatnonzero(
            self._rows[codes] != np.arange(len(codes))
        )
        """Rows whose key a later row has too."""

    def find(self, columns: Sequence[NDArray[np.integer]]) -> NDArray[np.int64]:
        """The row that has each key, or -1."""
        codes = np.zeros(len(columns[0]), np.int64)
        for column, (values, pairs) in zip(columns, self._levels, strict=True):
            ranks = position_in(values, column.astype(np.int64))
            known = (codes >= 0) & (ranks >= 0)
            codes = np.where(known, position_in(pairs, codes * len(values) + ranks), -1)
        return self._rows[codes]
