"""The paper's class-balanced figures, with bootstrap errors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.statistics import Floats, ratio
from tcvn_reco.io import NO_CLASS
from tcvn_reco.labels import mean_recall

METRICS = ("accuracy", "precision", "recall", "auc")


def predictions(scores: NDArray[np.floating]) -> NDArray[np.int64]:
    """The likeliest class. An unscored entry, whose scores are negative, gets one past the last."""
    return np.where(scores[:, 0] < 0, scores.shape[1], scores.argmax(1))


def confusion(
    truth: NDArray[np.int64],
    predicted: NDArray[np.int64],
    size: int,
    weights: NDArray | None = None,
) -> NDArray:
    """Rows are true classes and columns predicted ones; a last column counts unscored entries."""
    return np.bincount(truth * (size + 1) + predicted, weights, size * (size + 1)).reshape(size, -1)


class BalancedMetrics:
    """Gives `METRICS` for any weighting of the slices, in linear time once it has sorted.

    Every class that occurs counts equally. An unscored entry is wrong for accuracy and recall;
    it predicts nothing, so it enters neither the precision nor the AUC.
    """

    def __init__(
        self, truth: NDArray[np.int64], scores: NDArray[np.floating], slices: NDArray[np.int64]
    ) -> None:
        known = truth != NO_CLASS
        self._truth, scores, self._slices = truth[known], scores[known], slices[known]
        self._size, self._predicted = scores.shape[1], predictions(scores)
        scored = self._predicted < self._size
        members = [np.flatnonzero(scored & (self._truth == c)) for c in range(self._size)]
        self._pairs = []
        for signal, background in permutations(range(self._size), 2):
            ranked = [
                entries[np.argsort(scores[entries, signal])]
                for entries in (members[signal], members[background])
            ]
            ours, theirs = (scores[entries, signal] for entries in ranked)
            beaten = theirs.searchsorted(ours, "left"), theirs.searchsorted(ours, "right")
            self._pairs.append((*(self._slices[entries] for entries in ranked), *beaten))

    def __call__(self, weights: Floats) -> Floats:
        counts = confusion(self._truth, self._predicted, self._size, weights[self._slices])
        present = np.flatnonzero(counts.sum(1))
        if not len(present):
            return np.full(len(METRICS), np.nan)
        scored = counts[present, :-1]
        balanced = np.nan_to_num(ratio(scored, scored.sum(1, keepdims=True)))[:, present]
        recall = mean_recall(np.stack([counts.diagonal(), counts.sum(1)]))
        precision = np.nan_to_num(ratio(balanced.diagonal(), balanced.sum(0))).mean()
        # With equal class weights, the share of right answers is the mean recall.
        return np.array([recall, precision, recall, self._auc(weights)])

    def _auc(self, weights: Floats) -> float:
        """Hand and Till's: the mean, over ordered pairs of classes, of P(signal ranks higher)."""
        areas = []
        for signal, background, beaten, beaten_or_tied in self._pairs:
            ours, below = weights[signal], np.concatenate([[0], weights[background].cumsum()])
            if pairs := ours.sum() * below[-1]:
                areas.append(ours @ (below[beaten] + below[beaten_or_tied]) / (2 * pairs))
        return float(np.mean(areas)) if areas else np.nan


def bootstrap(metrics: Sequence[BalancedMetrics], slices: int, replicas: int, seed: int) -> Floats:
    """(metrics, replicas, `METRICS`). Whole slices are drawn, since their prongs are correlated.

    A seed draws the same slices for every model, so differences between models are paired.
    """
    random = np.random.default_rng(seed)
    results = np.empty((len(metrics), replicas, len(METRICS)))
    for replica in range(replicas):
        weights = np.bincount(random.integers(slices, size=slices), minlength=slices).astype(float)
        results[:, replica] = [measure(weights) for measure in metrics]
    return results


def spread_of(replicas: Floats) -> Floats:
    """The standard deviation of each column's defined values."""
    columns = (column[np.isfinite(column)] for column in replicas.T)
    return np.array([column.std(ddof=1) if len(column) > 1 else np.nan for column in columns])
