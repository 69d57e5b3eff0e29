"""What a cut on one class's score achieves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.evaluation.binning import by_class, score_edges
from tcvn_reco.analysis.statistics import Floats, effective_entries, ratio, share
from tcvn_reco.classes import NO_CLASS

_SCORE_BINS = 40
_CURVE_POINTS = 200
_ROUNDING = 1 + 1e-9  # so that 1 entry in 1,000 meets a rate of 0.001


@dataclass(frozen=True, repr=False)
class Cut(Brief):
    """Entries pass if their score is at least `score`. Unscored ones fail."""

    score: float
    signal: float
    """The sum of the weights that pass, as are `background` and `without_class`."""
    signal_error: float
    background: float
    background_error: float
    without_class: float
    """Entries whose truth is none of the classes. They are not in `background`."""
    significance: float
    """s/√(s+b)."""
    efficiency: float
    efficiency_error: float
    purity: float
    purity_error: float
    background_rate: float
    """The share of the background that passes."""
    background_rate_error: float

    @classmethod
    def at(
        cls, score: float, values: Floats, truth: NDArray[np.int64], signal: int, weights: Floats
    ) -> Cut:
        """The cut at `score` on `values`, to select the true class `signal`."""
        passes, is_signal, known = values >= score, truth == signal, truth != NO_CLASS
        s, lost = weights[is_signal & passes], weights[is_signal & ~passes]
        b, rejected = weights[known & ~is_signal & passes], weights[known & ~is_signal & ~passes]
        numbers = [score, s.sum(), np.sqrt(s @ s), b.sum(), np.sqrt(b @ b)]
        numbers += [weights[~known & passes].sum(), ratio(s.sum(), np.sqrt(s.sum() + b.sum()))]
        for each in (share(s, lost), share(s, b), share(b, rejected)):
            numbers += [each.value, each.error]
        return cls(*map(float, numbers))


@dataclass(frozen=True, eq=False, repr=False)
class Selectivity(Brief):
    """One class against all others, at falling cuts. The arrays are thinned; the rest is exact."""

    cuts: Floats
    efficiency: Floats
    """Among scored entries, as are `background_efficiency` and `auc`."""
    background_efficiency: Floats
    significance: Floats
    auc: float
    best_cut: Cut
    """The one with the largest s/√(s+b)."""
    at_background_rate: dict[float, Cut | None]
    """For each rate, the cut that keeps most signal and at most that share of the background.
    None if the background has too few entries to measure so low a rate, or no cut reaches it."""
    edges: Floats
    histograms: Floats
    """(true classes, bins of `edges`): sums of weights."""

    def without_efficiencies(self) -> Selectivity:
        """What still holds if a filter has removed entries."""
        rates = ("efficiency", "efficiency_error", "background_rate", "background_rate_error")
        unknown = np.full(len(self.cuts), np.nan)
        return replace(
            self,
            efficiency=unknown,
            background_efficiency=unknown,
            auc=np.nan,
            best_cut=replace(self.best_cut, **dict.fromkeys(rates, np.nan)),
            at_background_rate={},
        )


def selectivity(
    truth: NDArray[np.int64],
    scores: NDArray[np.floating],
    signal: int,
    weights: Floats,
    background_rates: Sequence[float] = (),
) -> Selectivity | None:
    """Scan the score of the class `signal`. None if no entry of that class has one."""
    values = scores[:, signal].astype(float)
    order = np.flatnonzero(~np.isnan(values) & (truth != NO_CLASS) & (weights > 0))
    order = order[np.argsort(-values[order])]
    ranked, is_signal = values[order], truth[order] == signal
    if not is_signal.any():
        return None
    last_of_value = np.flatnonzero(np.diff(ranked, append=-np.inf))
    cuts = ranked[last_of_value]
    s, b = ((weights[order] * kind).cumsum()[last_of_value] for kind in (is_signal, ~is_signal))
    significance, efficiency, leak = s / np.sqrt(s + b), s / s[-1], ratio(b, b[-1])
    area = np.diff(leak, prepend=0) @ (efficiency - np.diff(efficiency, prepend=0) / 2)
    background = weights[(truth != signal) & (truth != NO_CLASS)]

    def cut(position: int | np.integer) -> Cut:
        return Cut.at(cuts[position], values, truth, signal, weights)

    def cut_for(rate: float) -> Cut | None:
        allowed = b.searchsorted(rate * background.sum() * _ROUNDING, "right")
        measurable = rate * effective_entries(background) * _ROUNDING >= 1
        return cut(s[:allowed].argmax()) if measurable and allowed and s[allowed - 1] else None

    # Even steps along the curve as it is drawn: against log(background), and against the cut.
    edges, leaked = score_edges(ranked, _SCORE_BINS), (~is_signal).cumsum()[last_of_value]
    path = efficiency + np.log1p(leaked) / np.log1p(max(leaked[-1], 1)) - cuts / np.ptp(edges)
    best, steps = significance.argmax(), np.linspace(path[0], path[-1], _CURVE_POINTS)
    shown = np.unique([best, np.argmax(b > 0), *path.searchsorted(steps)])
    return Selectivity(
        cuts=cuts[shown],
        efficiency=efficiency[shown],
        background_efficiency=leak[shown],
        significance=significance[shown],
        auc=float(area),
        best_cut=cut(best),
        at_background_rate={rate: cut_for(rate) for rate in background_rates},
        edges=edges,
        histograms=by_class(truth[order], ranked, weights[order], scores.shape[1], edges).values(),
    )
