"""An evaluation's figures as tables of text, for the page and the terminal."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from tcvn_reco.analysis.evaluation.classification import HeadResult
from tcvn_reco.analysis.evaluation.curves import Cut
from tcvn_reco.analysis.evaluation.cut_flow import Kept
from tcvn_reco.analysis.evaluation.regression import NumberResult, Residuals
from tcvn_reco.analysis.report import Table, amount, number, threshold
from tcvn_reco.analysis.statistics import Estimate
from tcvn_reco.analysis.style import class_name

Results = Mapping[str, HeadResult | NumberResult]
"""One output's, by the name of the model."""

_METRICS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "auc": "ROC AUC",
    "calibration_error": "Calibration error",
    "bias": "Bias",
    "resolution": "Resolution",
    "coverage": "Within 1 stated error (0.683)",
    "coverage_2": "Within 2 stated errors (0.954)",
}


def summary(results: Results, corner: str = "") -> Table:
    """Each model's figures, and how many entries they are about."""

    def left_out(result: HeadResult | NumberResult) -> int:
        return result.without_class if isinstance(result, HeadResult) else result.without_truth

    def unscored(result: HeadResult | NumberResult) -> str:
        causes = [f"{n:,} ({code.replace('_', ' ')})" for code, n in result.unscored.items()]
        return "; ".join(causes) or "0"

    each = results.values()
    rows = _estimates([result.metrics for result in each], ".3f")
    rows += [
        ["Counted", *(f"{result.entries - left_out(result):,}" for result in each)],
        ["Of those, unscored", *map(unscored, each)],
        ["Left out, without truth", *(f"{left_out(result):,}" for result in each)],
    ]
    return Table([corner, *results], rows)


def differences(results: Results) -> Table:
    """The paired differences from the first model. It has no rows if there are none."""
    paired = {name: d for name, result in results.items() if (d := result.difference_from_first)}
    header = [f"Paired difference from {next(iter(results))}", *paired]
    return Table(header, _estimates(list(paired.values()), "+.4f"))


def _estimates(columns: Sequence[Mapping[str, Estimate]], form: str) -> list[list[str]]:
    names = dict.fromkeys(name for column in columns for name in column)
    order = [name for name in _METRICS if name in names] + [n for n in names if n not in _METRICS]
    return [
        [
            _METRICS.get(name) or f"AUC, {class_name(name.removeprefix('auc_'))} against the rest",
            *(
                _shown(each.get(name), form if name in _METRICS else form[:-2] + "4f")
                for each in columns
            ),
        ]
        for name in order
        if any(name in each and math.isfinite(each[name].value) for each in columns)
    ]


def cut_flow(flow: Sequence[Kept]) -> Table:
    """Each row has the weight that is left, and for each class its share of the start."""
    classes = [name for name, weight in flow[0].by_class.items() if weight]

    def cell(kept: Kept, name: str) -> str:
        share = kept.efficiency[name]
        return amount(kept.by_class[name]) + (f" ({share:.1%})" if math.isfinite(share) else "")

    rows = [
        [
            kept.cut or "Before cuts",
            f"{kept.entries:,}",
            amount(kept.total, kept.total_error),
            *(cell(kept, name) for name in classes),
        ]
        for kept in flow
    ]
    return Table(["Cut", "Entries", "Yield", *map(class_name, classes)], rows)


def best_cuts(head: HeadResult) -> Table:
    """The cut on each score with the largest s/√(s+b)."""
    return _cuts(head, [], [(name, [], curve.best_cut) for name, curve in head.selectivity.items()])


def background_cuts(head: HeadResult) -> Table:
    """The cut on each score for each stated background rate."""
    cuts = [
        (name, [f"{rate:g}"], cut)
        for name, curve in head.selectivity.items()
        for rate, cut in curve.at_background_rate.items()
    ]
    return _cuts(head, ["Background rate"], cuts)


def _cuts(
    head: HeadResult, header: list[str], cuts: Sequence[tuple[str, list[str], Cut | None]]
) -> Table:
    """Each of the `cuts` has its signal's class, and its cells under `header`."""
    columns = ["Score ≥", "s", "b", "s/√(s+b)", "Efficiency", "Purity"]
    has_flow = len(head.cut_flow) > 1
    has_others = any(cut and cut.without_class for *_, cut in cuts)
    columns += ["Efficiency with the cuts"] * has_flow + ["Passing, of no class"] * has_others

    def cells(cut: Cut | None, name: str) -> list[str]:
        if cut is None:
            return ["out of reach", *["–"] * (len(columns) - 1)]
        return [
            threshold(cut.score),
            amount(cut.signal, cut.signal_error),
            amount(cut.background, cut.background_error),
            amount(cut.significance),
            number(cut.efficiency, cut.efficiency_error),
            number(cut.purity, cut.purity_error),
            *[number(cut.efficiency * head.cut_flow[-1].efficiency[name])] * has_flow,
            *[amount(cut.without_class)] * has_others,
        ]

    rows = [[class_name(name), *start, *cells(cut, name)] for name, start, cut in cuts]
    return Table(["Signal", *header, *columns], rows)


def residuals(result: NumberResult) -> Table:
    """A number's figures for each true class, beside the calorimetric sum's."""
    header = ["True class", "Bias", "Resolution", "Mean", "Standard deviation", "Within 1 error"]
    breakdowns = [
        {"all": each.overall, **each.by_class}
        for each in (result.residuals, result.calorimetric)
        if each
    ]
    states_errors = math.isfinite(result.metrics["coverage"].value)

    def cells(name: str, ours: Residuals) -> list[str]:
        row = [class_name(name), _shown(ours.bias, "+.3f"), _shown(ours.resolution)]
        row += [number(ours.mean, form="+.3f"), number(ours.deviation)]
        row += [_shown(ours.coverage if states_errors else None)]
        for summed in (each.get(name) for each in breakdowns[1:]):
            row += [_shown(summed.bias, "+.3f"), _shown(summed.resolution)] if summed else ["–"] * 2
        return row

    header += ["Sum's bias", "Sum's resolution"] if result.calorimetric else []
    return Table(header, [cells(*each) for each in breakdowns[0].items()])


def _shown(estimate: Estimate | None, form: str = ".3f") -> str:
    return number(estimate.value, estimate.error, form) if estimate else number(math.nan)
