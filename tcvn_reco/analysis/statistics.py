"""Ratios, and means by class that are built up batch by batch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float64]

MIN_COUNT = 20
"""A mean over fewer entries is noise: pictures give the count in its place."""


def ratio(above: NDArray | float, below: NDArray | float) -> Floats:
    """NaN where `below` is 0."""
    return np.asarray(above) / np.where(np.asarray(below) == 0, np.nan, below)


class Tally:
    """The mean of values of shape `value`, for each cell of a table of shape `cells`."""

    def __init__(self, cells: tuple[int, ...], value: tuple[int, ...] = ()) -> None:
        self.count = np.zeros(cells, np.int64)
        self.sum, self._squares = np.zeros(cells + value), np.zeros(cells + value)

    def add(self, cells: Sequence[NDArray[np.integer]], values: NDArray[np.floating]) -> None:
        """`cells` has an array for each of the table's axes. A negative position is skipped."""
        entries = np.flatnonzero(np.min(cells, axis=0) >= 0)
        if not len(entries):
            return
        flat = np.ravel_multi_index([axis[entries] for axis in cells], self.count.shape)
        members = csr_array((np.ones(len(flat)), (flat, entries)), (self.count.size, len(values)))
        rows = values.reshape(len(values), -1).astype(float)
        self.count += np.bincount(flat, minlength=self.count.size).reshape(self.count.shape)
        self.sum += (members @ rows).reshape(self.sum.shape)
        self._squares += (members @ rows**2).reshape(self.sum.shape)

    @property
    def mean(self) -> Floats:
        """NaN in an empty cell."""
        return ratio(self.sum, self._spread_count)

    @property
    def error(self) -> Floats:
        """The standard error of the mean."""
        variance = (ratio(self._squares, self._spread_count) - self.mean**2).clip(0)
        return np.sqrt(ratio(variance, self._spread_count - 1))

    @property
    def reliable_mean(self) -> Floats:
        """NaN in a cell with fewer than `MIN_COUNT` entries."""
        return np.where(self._spread_count < MIN_COUNT, np.nan, self.mean)

    def numbers(self) -> dict[str, NDArray]:
        return {"count": self.count, "mean": self.mean, "error": self.error}

    @property
    def _spread_count(self) -> NDArray[np.int64]:
        return np.expand_dims(self.count, tuple(range(self.count.ndim, self.sum.ndim)))
