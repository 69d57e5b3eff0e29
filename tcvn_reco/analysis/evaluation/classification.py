"""How well one output tells its classes apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.evaluation import binning
from tcvn_reco.analysis.evaluation.binning import Fractions
from tcvn_reco.analysis.evaluation.calibration import Calibration
from tcvn_reco.analysis.evaluation.curves import Selectivity, selectivity
from tcvn_reco.analysis.evaluation.cut_flow import Kept
from tcvn_reco.analysis.evaluation.metrics import METRICS, BalancedMetrics, Matrices
from tcvn_reco.analysis.evaluation.outcomes import Outcomes
from tcvn_reco.analysis.statistics import Bootstrap, Estimate, Floats, Resampled
from tcvn_reco.classes import NO_CLASS

Rates = dict[str, Fractions]
"""`efficiency` and `purity`."""


@dataclass(frozen=True, eq=False, repr=False)
class HeadResult(Brief):
    """The figures of an output of classes, for the entries that pass the cuts.

    All but `fine` is about the coarse classes.
    """

    per: str
    """`slice` or `prong`."""
    classes: tuple[str, ...]
    entries: int
    without_class: int
    """Entries whose truth is none of the classes. They are in no figure."""
    unscored: dict[str, int]
    """Those with a class but no scores, by status."""
    cut_flow: list[Kept]
    metrics: dict[str, Estimate]
    """`accuracy`, `precision`, `recall`, `auc` and `calibration_error`, and for each class
    `auc_CLASS`, against all the others."""
    difference_from_first: dict[str, Estimate] | None
    """Paired, and given if the first model with this output was judged on the same entries."""
    coarse: Matrices | None
    """None for a classifier that gives only some classes a score."""
    fine: Matrices | None
    selectivity: dict[str, Selectivity]
    prior: tuple[float, ...] | None
    """The mixture of classes that `calibration` is for; None for the sample's own."""
    calibration: Fractions | None
    against_energy: dict[str, Rates]
    """For `true` and `reconstructed` energy."""
    against: dict[str, Rates]
    """For each column that was asked for."""

    def without_efficiencies(self) -> HeadResult:
        """What still holds if a filter has removed entries: yields and purities."""

        def purities(tables: dict[str, Rates]) -> dict[str, Rates]:
            return {name: {"purity": rates["purity"]} for name, rates in tables.items()}

        def blanked(matrices: Matrices | None) -> Matrices | None:
            return matrices and replace(matrices, efficiency=matrices.efficiency * np.nan)

        return replace(
            self,
            metrics=dict.fromkeys(self.metrics, Estimate(np.nan, np.nan)),
            difference_from_first=None,
            coarse=blanked(self.coarse),
            fine=blanked(self.fine),
            selectivity={name: c.without_efficiencies() for name, c in self.selectivity.items()},
            calibration=None,
            against_energy=purities(self.against_energy),
            against=purities(self.against),
        )


@dataclass(frozen=True)
class Selections:
    """The selections to describe, as `evaluate` takes them."""

    background_rates: Sequence[float]
    min_score: float | None
    against: tuple[str, ...]


def judge_classes(
    outcomes: Outcomes, flow: list[Kept], bootstrap: Bootstrap, asked: Selections, in_gev: bool
) -> tuple[HeadResult, Resampled] | None:
    """The result, and its `metrics` on each replica. None if nothing can be judged.

    `in_gev` tells whether the visible energy has a known unit.
    """
    classes, known = outcomes.classes, outcomes.take(outcomes.true_class != NO_CLASS)
    truth, scores, weights = known.true_class, known.answer, known.weights
    if np.isnan(scores[weights > 0]).all():
        return None
    has_score = ~np.isnan(scores).all(0)
    is_complete = has_score.all()
    shares = outcomes.spec.prior
    prior = np.array([shares[name] for name in classes.coarse]) if shares else None
    balanced, calibration = BalancedMetrics(truth, scores), None
    has_rivals = np.count_nonzero(np.bincount(truth, weights)) > 1
    if is_complete and has_rivals and binning.are_probabilities(scores):
        calibration = Calibration(truth, scores, weights, prior)

    def measure(draws: Floats) -> Floats:
        drawn = draws.take(known.slices) * weights
        return np.append(balanced(drawn), calibration.error(drawn) if calibration else np.nan)

    def curve(signal: int) -> Selectivity | None:
        every = outcomes.true_class, outcomes.answer
        return selectivity(*every, signal, outcomes.weights, asked.background_rates)

    def rates(axes: dict[str, Floats], edges: Floats | None = None) -> dict[str, Rates]:
        return {
            name: binning.rates_against(
                x,
                binning.column_edges(x) if edges is None else edges,
                truth,
                selected,
                weights,
                has_score,
            )
            for name, x in axes.items()
            if np.isfinite(x).any() and (is_complete or asked.min_score is not None)
        }

    resampled, selected = bootstrap(measure), known.selected(asked.min_score)
    names = [*METRICS, *(f"auc_{name}" for name in classes.coarse), "calibration_error"]
    energies = {"true": known.true_energy} | (
        {"reconstructed": known.visible_energy} if in_gev else {}
    )
    fine = outcomes.true_fine_class, outcomes.detail, outcomes.weights
    has_fine = classes.fine != classes.coarse and np.isfinite(fine[1][fine[0] != NO_CLASS]).any()
    result = HeadResult(
        per=outcomes.spec.per,
        classes=classes.coarse,
        entries=len(outcomes.weights),
        without_class=len(outcomes.weights) - len(weights),
        unscored=known.unscored(),
        cut_flow=flow,
        metrics=dict(zip(names, resampled.estimates, strict=True)),
        difference_from_first=None,
        coarse=Matrices.of(classes.coarse, truth, scores, weights) if is_complete else None,
        fine=Matrices.of(classes.fine, *fine) if has_fine else None,
        selectivity={name: c for at, name in enumerate(classes.coarse) if (c := curve(at))},
        prior=None if prior is None else tuple(prior.tolist()),
        calibration=calibration.curves(weights) if calibration else None,
        against_energy=rates(
            {name: np.where(x > 0, x, np.nan) for name, x in energies.items()}, binning.ENERGY_EDGES
        ),
        against=rates(dict(zip(asked.against, known.columns.T, strict=True))),
    )
    return result, resampled
