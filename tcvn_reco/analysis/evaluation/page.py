"""The page of `tcvn evaluate`."""

from __future__ import annotations

from collections.abc import Mapping

from tcvn_reco.analysis import evaluation_plots as plots
from tcvn_reco.analysis.evaluation import Estimate, Evaluation, HeadResult, ModelResult
from tcvn_reco.analysis.report import STAND_IN, Report, number
from tcvn_reco.analysis.style import class_name

_METRICS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "auc": "ROC AUC",
}
_UNITS = {"event": "Slices", "prong": "Prongs"}

Table = tuple[list[str], list[list[str]]]


def fill_report(report: Report, evaluation: Evaluation) -> None:
    report.numbers = evaluation
    models = evaluation.models
    for note in notes(evaluation):
        report.note(note)
    report.heading("Summary")
    report.text(
        "Every class counts equally, as in the paper's Tables 1 and 2, which makes accuracy equal "
        "to recall. The AUC is one-versus-one. An unscored entry is wrong for accuracy and recall, "
        "and in no other figure of the table. Errors are standard deviations over "
        f"{evaluation.replicas} bootstrap replicas of the slices."
    )
    for kind in _UNITS:
        if heads := heads_of(evaluation, kind):
            report.heading(f"{kind.capitalize()} classification", 3)
            report.table(*metrics_table(heads))
            if any(head.difference_from_first for head in heads.values()):
                report.table(*_differences(heads))
    for kind in _UNITS:
        if heads := heads_of(evaluation, kind):
            report.heading(f"{kind.capitalize()}s")
            report.picture(
                f"{kind}-roc",
                plots.draw_roc(heads, f"{kind.capitalize()} ROC curves"),
                "Each class against all the others, for scored entries (Figures 15 and 16).",
            )
            for position, model in enumerate(models, 1):
                if model.name in heads:
                    stem = f"{kind}-{position}" if len(models) > 1 else kind
                    _add_head(report, stem, kind, model.name, heads[model.name])
    report.heading("Inputs")
    report.table(("File", "Format", "Slices"), (list(row.values()) for row in evaluation.inputs))
    report.table(("Model", "SHA-256", "Files"), map(_origin, models))


def heads_of(evaluation: Evaluation, kind: str) -> dict[str, HeadResult]:
    """Each model's results for `event` or `prong`."""
    return {m.name: head for m in evaluation.models if (head := getattr(m, kind))}


def notes(evaluation: Evaluation) -> list[str]:
    models = evaluation.models
    found = [STAND_IN] if any(model.is_demo for model in models) else []
    if any(model.files != models[0].files for model in models):
        found.append("The files were scored by different models, so each is judged on its own.")
    for model in models:
        if len(model.sha256) > 1:
            found.append(f"{model.name}: the files merge the scores of {len(model.sha256)} models.")
        if model.slices_not_read:
            found.append(
                f"{model.name}: {model.slices_not_read:,} slices that the job never read are "
                "left out."
            )
        if not model.prong:
            found.append(f"{model.name}: no prong has both scores and a true class.")
        for kind, head in (("event", model.event), ("prong", model.prong)):
            totals = (
                zip(head.coarse.classes, head.coarse.counts.sum(1), strict=True) if head else ()
            )
            if absent := [class_name(name) for name, total in totals if not total]:
                found.append(
                    f"{model.name}: no {kind} is truly {' or '.join(absent)}; the averages are "
                    "over the other classes."
                )
    return found


def metrics_table(heads: Mapping[str, HeadResult]) -> Table:
    def unscored(head: HeadResult) -> str:
        causes = [f"{n:,} ({code.replace('_', ' ')})" for code, n in head.unscored.items()]
        return "; ".join(causes) or "0"

    results = heads.values()
    rows = [
        [name, *(_shown(head.metrics[metric]) for head in results)]
        for metric, name in _METRICS.items()
    ]
    rows += [
        ["Counted", *(f"{head.entries - head.without_class:,}" for head in results)],
        ["Of those, unscored", *map(unscored, results)],
        ["Left out, of no class", *(f"{head.without_class:,}" for head in results)],
    ]
    return ["", *heads], rows


def _differences(heads: Mapping[str, HeadResult]) -> Table:
    paired = {name: d for name, head in heads.items() if (d := head.difference_from_first)}
    rows = [
        [name, *(_shown(difference[metric], "+.4f") for difference in paired.values())]
        for metric, name in _METRICS.items()
    ]
    return [f"Paired difference from {next(iter(heads))}", *paired], rows


def _shown(estimate: Estimate, form: str = ".3f") -> str:
    return number(estimate.value, estimate.error, form)


def _origin(model: ModelResult) -> list[str]:
    hashes = ", ".join(sha256[:16] for sha256 in model.sha256) or "not recorded"
    more = f" and {len(model.files) - 1} more" if len(model.files) > 1 else ""
    return [model.name, hashes, model.files[0] + more]


def _add_head(report: Report, stem: str, kind: str, model: str, head: HeadResult) -> None:
    report.heading(f"{model}: {kind}s", 3)
    for matrices in filter(None, (head.coarse, head.fine)):
        size = len(matrices.classes)
        report.picture(
            f"{stem}-matrices-{'coarse' if matrices is head.coarse else 'fine'}",
            plots.draw_matrices(matrices, f"{model}: {size} {kind} classes"),
            "The likeliest class against the truth (Figures 4 and 8–12). Purity depends on this "
            "sample's mixture of classes; the summary's precision is for an equal mixture. Grey "
            "classes never occur, or are never predicted.",
        )
    report.picture(
        f"{stem}-scores",
        plots.draw_scores(head, _UNITS[kind], f"{model}: {kind} scores"),
        "Signal, filled, and each background (Figures 13 and 14). The dotted cut maximises "
        "s/√(s+b) for this sample's own counts, with no weights for exposure or oscillation.",
    )
    cuts = {name: curve.best_cut for name, curve in head.selectivity.items()}
    report.table(
        ("Signal", "Score at least", "s", "b", "s/√(s+b)", "Efficiency", "Purity"),
        (
            [
                *(class_name(name), number(cut.score), f"{cut.signal:,}", f"{cut.background:,}"),
                *(number(cut.significance, form=".1f"), number(cut.efficiency), number(cut.purity)),
            ]
            for name, cut in cuts.items()
        ),
    )
    errors = f"Bars are 68% Wilson intervals; bins under {plots.MIN_ENTRIES} entries are not drawn."
    if head.against_energy:
        report.picture(
            f"{stem}-energy",
            plots.draw_against_energy(head, kind, f"{model}: {kind}s against energy"),
            "Taking the likeliest class. An entry without the energy in question, such as a "
            f"cosmic ray without a true one, is neither signal nor background there. {errors}",
        )
    else:
        report.text("The files give no energies, so nothing is shown against energy.")
    report.picture(
        f"{stem}-calibration",
        plots.draw_calibration(head, f"{model}: {kind} calibration"),
        "On the diagonal, a score is the probability of its class in this sample. Training with "
        f"class weights or a focal loss moves scores off it. {errors}",
    )
