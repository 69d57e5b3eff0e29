"""How well an output estimates a number: bias, resolution, and whether its error covers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.evaluation.cut_flow import Kept
from tcvn_reco.analysis.evaluation.outcomes import Outcomes
from tcvn_reco.analysis.statistics import (
    Bootstrap,
    Estimate,
    Floats,
    Resampled,
    effective_entries,
    quantiles,
    share,
)

EXPECTED_COVERAGE = {"coverage": 0.6827, "coverage_2": 0.9545}
"""The shares of Gaussian residuals within one and within two stated errors."""

_ENERGY_UNITS = ("GeV", "MeV", "keV", "TeV")
_BINS = 8
_LEVELS = np.array([0.15866, 0.5, 0.84134])
_TAILS_CORRELATION = _LEVELS[0] / _LEVELS[2]


@dataclass(frozen=True, repr=False)
class Residuals(Brief):
    """The weighted residuals of some entries."""

    entries: float
    """How many entries of equal weight they are worth."""
    centre: float
    """Their mean true value."""
    bias: Estimate
    """The median."""
    resolution: Estimate
    """Half the width of the central 68%."""
    mean: float
    deviation: float
    """The standard deviation."""
    coverage: Estimate
    """The share within one stated error of the truth; `coverage_2` is that within two."""
    coverage_2: Estimate

    @classmethod
    def of(cls, residuals: Floats, pulls: Floats, true: Floats, weights: Floats) -> Residuals:
        """The arrays are in order of the `residuals`. `pulls` are in units of the stated error."""
        entries = effective_entries(weights)
        low, median, high = quantiles(residuals, weights, _LEVELS)
        # Woodruff's errors: the binomial error of each level, carried through the quantiles.
        reach = 2 * np.sqrt(_LEVELS * (1 - _LEVELS) / entries)
        below, middle, above = (
            quantiles(residuals, weights, _LEVELS + reach)
            - quantiles(residuals, weights, _LEVELS - reach)
        ) / 4
        width_error = np.sqrt(below**2 + above**2 - 2 * _TAILS_CORRELATION * below * above)
        mean = np.average(residuals, weights=weights)
        return cls(
            entries,
            float(np.average(true, weights=weights)),
            Estimate(float(median), float(middle)),
            Estimate(float(high - low) / 2, float(width_error) / 2),
            float(mean),
            float(np.sqrt(np.average((residuals - mean) ** 2, weights=weights))),
            *(share(weights[np.abs(pulls) <= n], weights[np.abs(pulls) > n]) for n in (1, 2)),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Brief):
    """One estimator's residuals."""

    overall: Residuals
    by_class: dict[str, Residuals]
    against_truth: dict[str, list[Residuals]]
    """For each true class, in bins of the true value that hold equally many entries."""


@dataclass(frozen=True, eq=False, repr=False)
class NumberResult(Brief):
    """The figures of an output that is a number, for the entries that pass the cuts."""

    per: str
    unit: str
    is_relative: bool
    """Whether a residual is (estimate − truth) / truth, or else the plain difference."""
    entries: int
    without_truth: int
    unscored: dict[str, int]
    cut_flow: list[Kept]
    metrics: dict[str, Estimate]
    """The overall `bias`, `resolution`, `coverage` and `coverage_2`, with bootstrap errors."""
    difference_from_first: dict[str, Estimate] | None
    residuals: Breakdown
    calorimetric: Breakdown | None
    """For an energy: the same for the calorimetric sum times `calorimetric_scale`."""
    calorimetric_scale: float
    """The one factor that takes the sum's overall bias away."""


def judge_number(
    outcomes: Outcomes, flow: list[Kept], bootstrap: Bootstrap
) -> tuple[NumberResult, Resampled] | None:
    """The result, and its `metrics` on each replica. None if nothing can be judged."""
    number, true = outcomes.spec.number, outcomes.true_number
    assert number is not None
    is_energy = number.unit in _ENERGY_UNITS
    is_relative = number.logarithmic or is_energy
    known = outcomes.take(true > 0 if is_relative else np.isfinite(true))
    usable = known.take(np.isfinite(known.answer[:, 0]) & (known.weights > 0))
    if not len(usable.weights):
        return None
    ours = _Estimator(usable, usable.answer[:, 0], usable.detail[:, 0], is_relative)
    resampled, summed = bootstrap(ours.measure), usable.take(usable.visible_energy > 0)
    calorimetric, scale = None, np.nan
    if is_energy and len(summed.weights):
        factors = summed.true_number / summed.visible_energy
        order, no_errors = np.argsort(factors), np.full(len(factors), np.nan)
        (scale,) = quantiles(factors[order], summed.weights[order], [0.5])
        calorimetric = _Estimator(
            summed, scale * summed.visible_energy, no_errors, True
        ).breakdown()
    names = ("bias", "resolution", *EXPECTED_COVERAGE)
    result = NumberResult(
        per=outcomes.spec.per,
        unit=number.unit,
        is_relative=is_relative,
        entries=len(true),
        without_truth=len(true) - len(known.weights),
        unscored=known.unscored(),
        cut_flow=flow,
        metrics=dict(zip(names, resampled.estimates, strict=True)),
        difference_from_first=None,
        residuals=ours.breakdown(),
        calorimetric=calorimetric,
        calorimetric_scale=float(scale),
    )
    return result, resampled


class _Estimator:
    """Holds the entries in order of their residuals, so that quantiles need no sorting."""

    def __init__(self, entries: Outcomes, values: NDArray, errors: NDArray, relative: bool) -> None:
        misses = values - entries.true_number
        residuals = misses / entries.true_number if relative else misses
        order = np.argsort(residuals)
        self._entries, self._residuals = entries.take(order), residuals[order]
        self._pulls = (misses / np.maximum(errors, np.finfo(np.float32).tiny))[order]
        self._within = np.array([np.abs(self._pulls) <= n for n in (1, 2, np.inf)], float)

    def measure(self, draws: Floats) -> Floats:
        weights = draws.take(self._entries.slices) * self._entries.weights
        low, median, high = quantiles(self._residuals, weights, _LEVELS)
        one, two, stated = self._within @ weights
        return np.array(
            [median, (high - low) / 2, one / (stated or np.nan), two / (stated or np.nan)]
        )

    def breakdown(self) -> Breakdown:
        entries, true = self._entries, self._entries.true_number

        def of(which: slice | np.ndarray) -> Residuals:
            arrays = self._residuals, self._pulls, true, entries.weights
            return Residuals.of(*(array[which] for array in arrays))

        def binned(members: np.ndarray) -> list[Residuals]:
            edges = np.quantile(true[members], np.arange(1, _BINS) / _BINS)
            bins = edges.searchsorted(true[members], "right")
            return [of(members[bins == position]) for position in np.unique(bins)]

        groups = {
            name: members
            for position, name in enumerate(entries.classes.coarse)
            if len(members := np.flatnonzero(entries.true_class == position))
        } or {"all": np.arange(len(true))}
        return Breakdown(
            of(slice(None)),
            {name: of(members) for name, members in groups.items()},
            {name: binned(members) for name, members in groups.items()},
        )
