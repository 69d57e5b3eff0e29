"""Weighted histograms by class, and the fractions that two of them give."""

from __future__ import annotations

from dataclasses import dataclass

import hist
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.statistics import Floats, ratio, share_error

ENERGY_EDGES = np.geomspace(0.001, 1000, 31)

_COLUMN_BINS = 15
_MOST_WHOLE_NUMBERS = 30


def by_class(
    classes: NDArray[np.int64], x: NDArray, weights: Floats, size: int, edges: Floats
) -> hist.Hist:
    """A histogram of `x` for each of `size` classes. The outer bins take what lies beyond them."""
    axes = hist.axis.Integer(0, size, name="class"), hist.axis.Variable(edges, name="x")
    inside = np.clip(x.astype(float), edges[0], np.nextafter(edges[-1], -np.inf))
    return hist.Hist(*axes, storage=hist.storage.Weight()).fill(classes, inside, weight=weights)


def score_edges(scores: NDArray[np.floating], bins: int) -> Floats:
    """From 0 to 1, or over the whole range of scores that are not probabilities."""
    if are_probabilities(scores):
        return np.linspace(0, 1, bins + 1)
    return _spanning(scores[np.isfinite(scores)].astype(float), bins)


def are_probabilities(scores: NDArray[np.floating]) -> bool:
    """Whether all lie from 0 to 1, to float32's rounding."""
    return not ((scores < 0) | (scores > 1 + 1e-5)).any()


def column_edges(x: Floats) -> Floats:
    """A bin for each value of a small whole number; else equal bins over all but the outliers."""
    x = x[np.isfinite(x)]
    low, high = np.quantile(x, (0.005, 0.995), method="nearest")
    if (x == x.round()).all() and high - low < _MOST_WHOLE_NUMBERS and max(-low, high) < 2**50:
        low, high = (x.min(), x.max()) if np.ptp(x) < _MOST_WHOLE_NUMBERS else (low, high)
        return np.arange(low - 0.5, high + 1)
    return _spanning(np.array([low, high]), _COLUMN_BINS)


def _spanning(x: Floats, bins: int) -> Floats:
    """Equal bins over all of `x`, widened if rounding would merge their edges."""
    least = 1e-9 * np.abs(x).max(initial=0)
    narrow = len(x) and np.ptp(x) < least
    return np.histogram_bin_edges(x, bins, (x.min() - least, x.max() + least) if narrow else None)


@dataclass(frozen=True, eq=False, repr=False)
class Fractions(Brief):
    """The weight that `passed`, of the `total`. All but `edges` are (classes, bins)."""

    edges: Floats
    centre: Floats
    """The mean abscissa of a bin's entries."""
    passed: Floats
    total: Floats
    effective_entries: Floats
    """How many entries of equal weight would give the fraction the same error."""

    @classmethod
    def of(
        cls,
        classes: NDArray[np.int64],
        x: NDArray,
        passed: NDArray[np.bool_],
        weights: Floats,
        size: int,
        edges: Floats,
    ) -> Fractions:
        """From each entry's class, abscissa, outcome and weight."""
        inside, outside, moment = (
            by_class(classes, x, weights * factor, size, edges) for factor in (passed, ~passed, x)
        )
        total, squares = (
            inside.values() + outside.values(),
            (inside.variances(), outside.variances()),
        )
        value = ratio(inside.values(), total)
        entries = ratio(value * (1 - value), share_error(value, *squares, total) ** 2)
        # A fraction of 0 or 1 has no binomial error to go by. What one more entry of the missing
        # kind would do to it depends on that kind's usual weight, which the other bins show.
        usual = [ratio(h.variances().sum(1), h.values().sum(1))[:, None] for h in (inside, outside)]
        heaviest = np.fmax(ratio(sum(squares), total), np.where(value == 0, *usual))
        entries = np.where(np.isfinite(entries), entries, ratio(total, heaviest))
        centre = ratio(moment.values(), total)
        return cls(edges, centre, inside.values(), total, np.nan_to_num(entries))

    @property
    def value(self) -> Floats:
        """NaN in an empty bin."""
        return ratio(self.passed, self.total)

    @property
    def interval(self) -> tuple[Floats, Floats]:
        """Wilson's, at one standard deviation."""
        entries, value = self.effective_entries, self.value
        middle = (entries * value + 0.5) / (entries + 1)
        half = np.sqrt(entries * value * (1 - value) + 0.25) / (entries + 1)
        return middle - half, middle + half


def rates_against(
    x: Floats,
    edges: Floats,
    truth: NDArray[np.int64],
    selected: NDArray[np.bool_],
    weights: Floats,
    has_score: NDArray[np.bool_],
) -> dict[str, Fractions]:
    """Each class's `efficiency` and `purity` in bins of `x`, which is NaN where unknown.

    `selected` is (entries, classes): whether an entry is taken for each class. `has_score` tells
    which classes can be selected at all.
    """
    known, size = np.isfinite(x), selected.shape[1]
    x, truth, selected, weights = x[known], truth[known], selected[known], weights[known]
    found = selected[np.arange(len(truth)), truth]
    # A class that never has this value, as cosmic rays have no true energy, would seem all impure.
    entry, taken = np.nonzero(selected & np.isin(np.arange(size), truth))
    return {
        "efficiency": Fractions.of(truth, x, found, weights * has_score[truth], size, edges),
        "purity": Fractions.of(taken, x[entry], truth[entry] == taken, weights[entry], size, edges),
    }
