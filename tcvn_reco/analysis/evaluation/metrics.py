"""The paper's class-balanced figures, and confusion matrices. Unscored entries hold NaN."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.statistics import Floats, ratio
from tcvn_reco.classes import NO_CLASS
from tcvn_reco.scoring.labels import mean_recall

METRICS = ("accuracy", "precision", "recall", "auc")

_TINY = np.finfo(float).tiny


def predictions(scores: NDArray[np.floating]) -> NDArray[np.int64]:
    """The likeliest class. An entry that lacks a score gets one past the last."""
    return np.where(np.isnan(scores).any(1), scores.shape[1], scores.argmax(1))


def confusion(
    truth: NDArray[np.int64], predicted: NDArray[np.int64], size: int, weights: Floats | None = None
) -> NDArray:
    """Rows are true classes and columns predicted ones; a last column counts unscored entries."""
    return np.bincount(truth * (size + 1) + predicted, weights, size * (size + 1)).reshape(size, -1)


@dataclass(frozen=True, eq=False, repr=False)
class Matrices(Brief):
    """Rows are true classes, and columns predicted ones."""

    classes: tuple[str, ...]
    counts: Floats
    """Sums of weights, with one more column for unscored entries."""
    entries: NDArray[np.int64]
    """The same without weights."""
    efficiency: Floats
    purity: Floats

    @classmethod
    def of(
        cls, classes: tuple[str, ...], truth: NDArray[np.int64], scores: NDArray, weights: Floats
    ) -> Matrices:
        """From each entry's true class, its scores (entries, classes), and its weight."""
        known = truth != NO_CLASS
        cells = truth[known], predictions(scores[known]), len(classes)
        counts = confusion(*cells, weights[known])
        scored = counts[:, :-1]
        efficiency = ratio(scored, counts.sum(1, keepdims=True))
        return cls(classes, counts, confusion(*cells), efficiency, ratio(scored, scored.sum(0)))


class BalancedMetrics:
    """Gives its figures for any weights of the entries, in linear time once it has sorted.

    Every class that occurs counts equally. An unscored entry is wrong for accuracy and recall;
    it predicts nothing, so it enters neither the precision nor an AUC.
    """

    def __init__(self, truth: NDArray[np.int64], scores: NDArray[np.floating]) -> None:
        self._truth, self._size, self._predicted = truth, scores.shape[1], predictions(scores)
        has_score = ~np.isnan(scores)
        self._is_complete = has_score.any(0).all()
        self._rankings = {}
        for signal in np.flatnonzero(has_score.any(0)):
            order = np.argsort(scores[:, signal])[: has_score[:, signal].sum()]
            ranked = order[truth[order] == signal], order[truth[order] != signal]
            ours, theirs = (scores[entries, signal] for entries in ranked)
            beaten = theirs.searchsorted(ours, "left"), theirs.searchsorted(ours, "right")
            self._rankings[signal] = (*ranked, *beaten)
        # The unscored come last, so that they have no total among the classes.
        self._scored_truth = np.where(has_score.any(1), truth, self._size)

    def __call__(self, weights: Floats) -> Floats:
        """`METRICS`, then each class's AUC against all the others.

        `METRICS` are NaN for a classifier that gives only some classes a score.
        """
        auc, against_rest = self._areas(weights)
        counts = confusion(self._truth, self._predicted, self._size, weights)
        present = np.flatnonzero(counts.sum(1))
        if not (len(present) and self._is_complete):
            return np.concatenate([np.full(len(METRICS), np.nan), against_rest])
        scored = counts[present, :-1]
        balanced = (scored / np.maximum(scored.sum(1, keepdims=True), _TINY))[:, present]
        precision = (balanced.diagonal() / np.maximum(balanced.sum(0), _TINY)).mean()
        recall = mean_recall(np.stack([counts.diagonal(), counts.sum(1)]))
        # With equal class weights, the share of right answers is the mean recall.
        return np.array([recall, precision, recall, auc, *against_rest])

    def _areas(self, weights: Floats) -> tuple[float, Floats]:
        """Hand and Till's AUC, the mean over ordered pairs of classes; and each class's own."""
        totals = np.bincount(self._scored_truth, weights, self._size + 1)
        # One running sum serves both: of the weights, and of their shares in their classes.
        both = weights * (1 + 1j / np.where(totals > 0, totals, np.inf)).take(self._scored_truth)
        won, totals = np.full(self._size, np.nan, complex), totals[:-1]
        for at, (signal, background, beaten, beaten_or_tied) in self._rankings.items():
            below = np.zeros(len(background) + 1, complex)
            both.take(background).cumsum(out=below[1:])
            won[at] = both.take(signal).imag @ (below.take(beaten) + below.take(beaten_or_tied)) / 2
        present = int(np.count_nonzero(totals))
        against_rest = ratio(won.real, (totals.sum() - totals) * (totals > 0))
        return float(ratio(won.imag.sum(), present * (present - 1))), against_rest
