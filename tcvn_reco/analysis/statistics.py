"""Estimates with their errors: of weighted shares and quantiles, by bootstrap, and of means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief

Floats = NDArray[np.float64]

MIN_COUNT = 20
"""A mean over fewer entries is noise: pictures give the count in its place."""


def ratio(above: NDArray | float, below: NDArray | float) -> Floats:
    """NaN where `below` is 0."""
    return np.asarray(above) / np.where(np.asarray(below) == 0, np.nan, below)


@dataclass(frozen=True)
class Estimate:
    """A value and its standard error. Either is NaN where it is undefined."""

    value: float
    error: float


def effective_entries(weights: Floats) -> float:
    """How many entries of equal weight would give the same relative error of the sum."""
    return float(np.nan_to_num(ratio(weights.sum() ** 2, weights @ weights)))


def share(part: Floats, rest: Floats) -> Estimate:
    """The share of the total weight that the weights in `part` have, with its binomial error."""
    total = part.sum() + rest.sum()
    value = ratio(part.sum(), total)
    return Estimate(float(value), float(share_error(value, part @ part, rest @ rest, total)))


def share_error(value: Floats, part_squares: Floats, rest_squares: Floats, total: Floats) -> Floats:
    """The error of a share, from the sums of squared weights inside and outside it."""
    return ratio(np.sqrt((1 - value) ** 2 * part_squares + value**2 * rest_squares), total)


def quantiles(ascending: Floats, weights: Floats, levels: Sequence[float] | Floats) -> Floats:
    """The first values at which the running weight reaches each of the `levels`, from 0 to 1."""
    running = weights.cumsum()
    if not (len(running) and running[-1]):
        return np.full(np.shape(levels), np.nan)
    return ascending[running.searchsorted(np.clip(levels, 1e-12, 1) * running[-1])]


@dataclass(frozen=True, eq=False)
class Resampled:
    """Some figures, and their values on each bootstrap replica: (replicas, figures)."""

    values: Floats
    replicas: Floats

    def __sub__(self, other: Resampled) -> Resampled:
        return Resampled(self.values - other.values, self.replicas - other.replicas)

    @property
    def estimates(self) -> list[Estimate]:
        """Each error is the standard deviation over the replicas on which the figure is defined."""
        columns = (column[np.isfinite(column)] for column in self.replicas.T)
        errors = (float(column.std(ddof=1)) if len(column) > 1 else np.nan for column in columns)
        return list(map(Estimate, self.values.tolist(), errors))


@dataclass(frozen=True)
class Bootstrap:
    """Draws whole slices, since the prongs of one are correlated.

    A seed draws the same slices every time, so differences between its results are paired.
    """

    slices: int
    replicas: int
    seed: int

    def __call__(self, measure: Callable[[Floats], Floats]) -> Resampled:
        """`measure` gives some figures from the number of times that each slice is drawn."""
        random, values = np.random.default_rng(self.seed), measure(np.ones(self.slices))
        replicas = np.empty((self.replicas, len(values)))
        for row in replicas:
            drawn = random.integers(self.slices, size=self.slices)
            row[:] = measure(np.bincount(drawn, minlength=self.slices).astype(float))
        return Resampled(values, replicas)


class Tally(Brief):
    """The mean of values of shape `value`, for each cell of a table of shape `cells`."""

    def __init__(self, cells: tuple[int, ...], value: tuple[int, ...] = ()) -> None:
        self.count = np.zeros(cells, np.int64)
        self.sum, self._squares = np.zeros(cells + value), np.zeros(cells + value)

    def add(self, cells: Sequence[NDArray[np.integer]], values: NDArray[np.floating]) -> None:
        """`cells` has an array for each of the table's axes. A negative position is skipped."""
        entries = np.flatnonzero(np.min(cells, axis=0) >= 0)
        flat = np.ravel_multi_index([axis[entries] for axis in cells], self.count.shape)
        for position in np.unique(flat):
            cell, rows = (
                np.unravel_index(position, self.count.shape),
                values[entries[flat == position]],
            )
            self.count[cell] += len(rows)
            self.sum[cell] += rows.sum(0, dtype=float)
            self._squares[cell] += np.einsum("i...,i...->...", rows, rows, dtype=float)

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
