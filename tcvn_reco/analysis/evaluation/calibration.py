"""Whether scores are probabilities, for the mixture of classes that they assume."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.evaluation.binning import Fractions
from tcvn_reco.analysis.statistics import Floats, ratio

EDGES = np.linspace(0, 1, 11)


class Calibration:
    """Sets scores against the truth, with the classes reweighted to the scores' prior.

    Args:
        truth: Each entry's true class.
        scores: (entries, classes), with NaN in unscored rows.
        weights: Each entry's weight, which only shows here which classes occur.
        prior: The share of each class that the scores assume. None takes the sample as it is.
    """

    def __init__(
        self, truth: NDArray[np.int64], scores: NDArray, weights: Floats, prior: Floats | None
    ) -> None:
        self._size, self._prior = scores.shape[1], prior
        scored = ~np.isnan(scores).any(1)
        # Given that a class does not occur, its probability is shared among the others.
        occurs = np.bincount(truth[scored], weights[scored], self._size) > 0
        possible = np.where(scored[:, None], scores, 0).astype(float) * occurs
        self._entries = np.flatnonzero(possible.sum(1) > 0)
        possible = possible[self._entries]
        self._truth, self._scores = truth[self._entries], possible / possible.sum(1, keepdims=True)
        self._occurs, confidence = np.flatnonzero(occurs), self._scores.max(1)
        self._bins = EDGES[1:-1].searchsorted(confidence, "right")
        self._excess = confidence - (self._scores.argmax(1) == self._truth)

    def curves(self, weights: Floats) -> Fractions:
        """In bins of each class's score, the share that truly belongs to the class."""
        classes, count = np.tile(self._occurs, len(self._truth)), len(self._occurs)
        right, scores = self._truth.repeat(count) == classes, self._scores[:, self._occurs].ravel()
        weights = self._reweighted(weights).repeat(count)
        return Fractions.of(classes, scores, right, weights, self._size, EDGES)

    def error(self, weights: Floats) -> float:
        """The expected calibration error: the mean over bins of |top score − share right|."""
        weights = self._reweighted(weights)
        gaps = np.bincount(self._bins, weights * self._excess)
        return float(ratio(np.abs(gaps).sum(), weights.sum()))

    def _reweighted(self, weights: Floats) -> Floats:
        weights = weights.take(self._entries)
        if self._prior is None:
            return weights
        totals = np.bincount(self._truth, weights, self._size)
        factors = totals.sum() * self._prior / np.where(totals > 0, totals, np.inf)
        return weights * factors.take(self._truth)
