"""What a cut on one class's score achieves. All counts are the sample's own, without weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc

from tcvn_reco.analysis.evaluation.metrics import predictions
from tcvn_reco.analysis.statistics import Floats, ratio

SCORE_EDGES = np.linspace(0, 1, 41)
CALIBRATION_EDGES = np.linspace(0, 1, 11)
ENERGY_EDGES = np.geomspace(0.001, 1000, 31)

_CURVE_POINTS = 200


@dataclass(frozen=True)
class Cut:
    """Entries pass if their score is at least `score`."""

    score: float
    signal: int
    background: int
    significance: float
    """s/√(s+b)."""
    efficiency: float
    purity: float


@dataclass(frozen=True, eq=False)
class Selectivity:
    """One class against all others, at falling cuts. The arrays are thinned; the rest is exact."""

    cuts: Floats
    efficiency: Floats
    background_efficiency: Floats
    significance: Floats
    auc: float
    best_cut: Cut
    histograms: NDArray[np.int64]
    """(true classes, bins of `SCORE_EDGES`)."""


@dataclass(frozen=True, eq=False)
class Fractions:
    """(classes, bins): `passed` of `total` entries, whose mean abscissa is `centre`."""

    edges: Floats
    centre: Floats
    passed: NDArray[np.int64]
    total: NDArray[np.int64]

    @property
    def value(self) -> Floats:
        return ratio(self.passed, self.total)

    @property
    def interval(self) -> tuple[Floats, Floats]:
        """Wilson's, at one standard deviation."""
        middle = (self.passed + 0.5) / (self.total + 1)
        half = np.sqrt(self.passed * (1 - self.value) + 0.25) / (self.total + 1)
        return middle - half, middle + half


def selectivity(
    truth: NDArray[np.int64], scores: NDArray[np.floating], signal: int
) -> Selectivity | None:
    """None if no entry of the class was scored. The ROC curve is of scored entries alone."""
    scored, all_signal = scores[:, 0] >= 0, int((truth == signal).sum())
    truth, values = truth[scored], scores[scored, signal].astype(float)
    if not (truth == signal).any():
        return None
    order = np.argsort(-values)
    last_of_value = np.flatnonzero(np.diff(values[order], append=-np.inf))
    cuts, s = values[order][last_of_value], np.cumsum(truth[order] == signal)[last_of_value]
    b = last_of_value + 1 - s
    significance = s / np.sqrt(s + b)
    at = significance.argmax()
    rates = s[at] / all_signal, s[at] / (s[at] + b[at])
    best = Cut(cuts[at], int(s[at]), int(b[at]), significance[at], *rates)
    efficiency, leak = s / s[-1], ratio(b, b[-1])
    area = auc(np.r_[0, leak], np.r_[0, efficiency]) if b[-1] else np.nan
    # Even steps along the curve as it is drawn: against log(background), and against the cut.
    path = efficiency + np.log1p(b) / np.log1p(max(b[-1], 1)) - cuts
    shown = np.unique([at, *path.searchsorted(np.linspace(path[0], path[-1], _CURVE_POINTS))])
    histograms = _counts(truth, _bins(values, SCORE_EDGES), scores.shape[1], SCORE_EDGES)
    thinned = (array[shown] for array in (cuts, efficiency, leak, significance))
    return Selectivity(*thinned, area, best, histograms)  # type: ignore[call-arg]


def calibration(truth: NDArray[np.int64], scores: NDArray[np.floating]) -> Fractions:
    """In bins of each class's score, the entries that truly belong to the class."""
    scored, size = scores[:, 0] >= 0, scores.shape[1]
    classes = np.broadcast_to(np.arange(size), (scored.sum(), size))
    right = truth[scored, None] == classes
    return _fractions(
        classes.ravel(), scores[scored].ravel(), right.ravel(), size, CALIBRATION_EDGES
    )


def against_energy(
    truth: NDArray[np.int64], scores: NDArray[np.floating], energy: Floats
) -> dict[str, Fractions]:
    """The efficiency and the purity of taking the likeliest class."""
    predicted, size = predictions(scores), scores.shape[1]
    right, known = predicted == truth, energy > 0
    # A class that never has this energy, as cosmic rays have no true one, would seem all impure.
    judged = known & np.isin(predicted, truth[known])
    chosen = {"efficiency": (truth, known), "purity": (predicted, judged)}
    return {
        name: _fractions(classes[use], energy[use], right[use], size, ENERGY_EDGES)
        for name, (classes, use) in chosen.items()
    }


def _fractions(
    classes: NDArray[np.int64], x: NDArray, passed: NDArray[np.bool_], size: int, edges: Floats
) -> Fractions:
    bins = _bins(x, edges)
    total = _counts(classes, bins, size, edges)
    centre = ratio(_counts(classes, bins, size, edges, x), total)
    return Fractions(edges, centre, _counts(classes[passed], bins[passed], size, edges), total)


def _bins(x: NDArray, edges: Floats) -> NDArray[np.int64]:
    """The outer bins take what lies beyond them."""
    return edges[1:-1].searchsorted(x, "right")


def _counts(
    classes: NDArray, bins: NDArray, size: int, edges: Floats, weights: NDArray | None = None
) -> NDArray:
    width = len(edges) - 1
    return np.bincount(classes * width + bins, weights, size * width).reshape(size, width)
