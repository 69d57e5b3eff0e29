"""The page of `tcvn evaluate`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial

from tcvn_reco.analysis import evaluation_plots as plots
from tcvn_reco.analysis.evaluation import Evaluation, HeadResult, ModelResult, NumberResult, tables
from tcvn_reco.analysis.evaluation_plots.numbers import MIN_ENTRIES, draw_residuals
from tcvn_reco.analysis.report import Report, Table, amount, number
from tcvn_reco.analysis.style import class_name

_BARS = (
    f"Bars are 68% Wilson intervals; bins worth under {plots.MIN_ENTRIES} entries are not drawn."
)


def fill_report(report: Report, evaluation: Evaluation) -> None:
    """Add all of an evaluation's tables, pictures and numbers."""
    report.numbers = evaluation
    for note in evaluation.notes():
        report.note(note)
    report.heading("Summary")
    report.text(sample_text(evaluation))
    report.text(
        "In the first four figures every class counts equally, as in the paper's Tables 1 and 2, "
        "which makes accuracy equal to recall. ROC AUC is one-versus-one. An unscored entry lowers "
        "accuracy and recall, and is in no other figure here. Errors are standard deviations over "
        f"{evaluation.replicas} bootstrap replicas of the slices."
    )
    outputs = evaluation.by_output()
    for name, results in outputs.items():
        report.table(*tables.summary(results, name))
        report.table(*tables.differences(results))
    numbering = {model.name: position for position, model in enumerate(evaluation.models, 1)}
    for name, results in outputs.items():
        report.heading(f"Output: {name}")
        if len(flow := next(iter(results.values())).cut_flow) > 1:
            report.table(*tables.cut_flow(flow))
        heads = {model: each for model, each in results.items() if isinstance(each, HeadResult)}
        if heads:
            _add_side_by_side(report, name, heads)
        for model, result in results.items():
            stem = f"{name}-{numbering[model]}" if len(numbering) > 1 else name
            report.heading(f"{model}: {name}", 3)
            if isinstance(result, HeadResult):
                _add_classes(report, stem, f"{model}: {name}", result, evaluation)
            else:
                _add_number(report, stem, model, name, result)
    report.heading("Inputs")
    report.table(("File", "Format", "Slices"), (list(row.values()) for row in evaluation.inputs))
    report.table(("Model", "SHA-256", "Files"), map(_origin, evaluation.models))


def terminal_tables(evaluation: Evaluation) -> list[Table]:
    """The main tables, without what is too wide for a terminal."""
    found = []
    for name, results in evaluation.by_output().items():
        first = next(iter(results.values()))
        found += [tables.cut_flow(first.cut_flow)] if len(first.cut_flow) > 1 else []
        found += [tables.summary(results, name), tables.differences(results)]
        if isinstance(first, HeadResult) and name == "event":
            header, rows = tables.best_cuts(first)
            whose = f" of {next(iter(results))}" if len(results) > 1 else ""
            header[0], kept = f"Best cut{whose}", (0, 1, 2, 3, 5, 6)
            header, *rows = ([row[at] for at in kept] for row in (header, *rows))
            found.append(Table(header, rows))
    return [table for table in found if table.rows]


def sample_text(evaluation: Evaluation) -> str:
    """How entries were weighted and cut."""
    weights, own = " × ".join(evaluation.weights), evaluation.models[0].pot_of_files
    text = f"Slices have the weight {weights}." if weights else "Slices have equal weights."
    if evaluation.pot and own:
        text += f" Yields are scaled from the files' {amount(own)} POT to {amount(evaluation.pot)}."
    elif not weights:
        text += " Purities and cuts hold for this mixture of classes alone."
    if evaluation.cuts:
        text += f" Figures are for entries that pass {', and '.join(evaluation.cuts)}."
    return text


def _origin(model: ModelResult) -> list[str]:
    hashes = ", ".join(sha256[:16] for sha256 in model.sha256) or "not recorded"
    more = f" and {len(model.files) - 1} more" if len(model.files) > 1 else ""
    return [model.name, hashes, model.files[0] + more]


def _add_side_by_side(report: Report, name: str, heads: Mapping[str, HeadResult]) -> None:
    if any(math.isfinite(c.auc) for head in heads.values() for c in head.selectivity.values()):
        report.picture(
            f"{name}-roc",
            partial(plots.draw_roc, heads, f"ROC curves: {name}"),
            "Each class against all the others, for scored entries (Figures 15 and 16). A curve "
            "starts where the first background entry passes.",
        )
    for kind in ("coarse", "fine"):
        if shown := {model: m for model, head in heads.items() if (m := getattr(head, kind))}:
            (model, first), *others = shown.items()
            title = f"{len(first.classes)} {name} classes"
            report.picture(
                f"{name}-matrices-{kind}",
                partial(
                    plots.draw_matrices, *(shown, title) if others else (first, f"{model}: {title}")
                ),
                "The likeliest class against the truth (Figures 4 and 8–12). Purity is for this "
                "sample's weighted mixture of classes; the summary's precision is for an equal "
                "one. Blank cells are under 0.005. Grey classes never occur, or are never "
                "predicted.",
            )


def _add_classes(
    report: Report, stem: str, title: str, head: HeadResult, evaluation: Evaluation
) -> None:
    is_weighted = evaluation.weights or evaluation.pot
    unit = f"Weighted {head.per}s" if is_weighted else f"{head.per.capitalize()}s"
    if head.selectivity:
        report.picture(
            f"{stem}-scores",
            partial(plots.draw_scores, head, unit, f"{title} scores"),
            "Signal, filled, and each background (Figures 13 and 14). The dotted cut maximises "
            "s/√(s+b).",
        )
        report.table(*tables.best_cuts(head))
    if (table := tables.background_cuts(head)).rows:
        report.text(
            "These cuts keep most signal for a stated share of the background. A rate is out of "
            "reach if the background is worth too few entries to measure it, or no cut meets it."
        )
        report.table(*table)
    lowest = evaluation.min_score
    selection = "the likeliest class" if lowest is None else f"scores of at least {lowest:g}"
    if head.against_energy:
        report.picture(
            f"{stem}-energy",
            partial(plots.draw_against_energy, head, f"{title} against energy"),
            f"Selecting {selection}. An entry without the energy in question, such as a cosmic "
            f"ray without a true one, is neither signal nor background there. {_BARS}",
        )
    for position, (column, rates) in enumerate(head.against.items(), 1):
        report.picture(
            f"{stem}-against-{position}",
            partial(plots.draw_against, {column: rates}, head.classes, title),
            f"Selecting {selection}. The outer bins take what lies beyond them. {_BARS}",
        )
    if head.calibration:
        shares = zip(map(class_name, head.classes), head.prior or (), strict=False)
        prior = ", ".join(f"{name} {share:.0%}" for name, share in shares)
        mixture = f"reweighted to the model's prior ({prior})" if prior else "as they are here"
        report.picture(
            f"{stem}-calibration",
            partial(plots.draw_calibration, head, f"{title} calibration"),
            f"On the diagonal a score is a probability, with the classes {mixture}. The "
            "calibration error is the mean gap between the top score and the share of right "
            f"answers, over ten bins. {_BARS}",
        )


def _add_number(report: Report, stem: str, model: str, name: str, result: NumberResult) -> None:
    residual = "(estimate − truth) / truth" if result.is_relative else "estimate − truth"
    text = f"The bias is the median of {residual}, and the resolution half its central 68%."
    if result.calorimetric:
        scale = number(result.calorimetric_scale, form=".4g")
        text += (
            f" The calorimetric sum is multiplied by {scale}, which takes its overall bias away."
        )
    report.text(text)
    report.table(*tables.residuals(result))
    report.picture(
        f"{stem}-residuals",
        partial(draw_residuals, result, name, f"{model}: {name}"),
        f"A class's bins hold equally many entries; those worth under {MIN_ENTRIES} are not "
        "drawn. A Gaussian error covers 68%.",
    )
