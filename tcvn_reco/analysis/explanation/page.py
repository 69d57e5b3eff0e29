"""The page of `tcvn explain`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from tcvn_reco.analysis import attention_plots, saliency_plots
from tcvn_reco.analysis.attention import attention
from tcvn_reco.analysis.display import draw_slice
from tcvn_reco.analysis.explanation import Explanation
from tcvn_reco.analysis.explanation.findings import findings
from tcvn_reco.analysis.explanation.gallery import Case
from tcvn_reco.analysis.inputs import is_demo
from tcvn_reco.analysis.leave_one_out import leave_one_out
from tcvn_reco.analysis.report import STAND_IN, Report
from tcvn_reco.analysis.saliency import saliency
from tcvn_reco.analysis.statistics import MIN_COUNT
from tcvn_reco.analysis.style import class_label, class_name
from tcvn_reco.scoring.outputs import STANDARD

_COUNTS = f"Counts are in brackets; a cell with under {MIN_COUNT} shows only its count."


def fill_report(report: Report, explanation: Explanation, table: Path | None = None) -> None:
    """`table` is an attachment that `explain` has written its CSV rows to."""
    info, counts, found = explanation.classifier.info, explanation.counts, findings(explanation)
    verdicts = [each._asdict() | {"verdict": each.verdict} for each in found]
    report.numbers = _numbers(explanation) | {"findings": verdicts}
    event, prong = (
        "True" if truth else "Predicted" for truth in map(explanation.has_truth.get, STANDARD)
    )
    report.text(
        f"The model {info.path.name} (SHA-256 {info.sha256[:16]}) scored "
        f"{counts['scored_slices']:,} of {counts['slices']:,} slices, and "
        f"{counts['scored_prongs']:,} of {counts['prongs']:,} prongs."
    )
    for note in notes(explanation):
        report.note(note)
    if found:
        report.heading("The paper's findings")
        report.text(
            "A class is compared with the best of the others. The margin is by how many standard "
            "errors a rule is met, and within two it is undecided. A rule with too few prongs is "
            "not listed."
        )
        report.table(
            ("Claim", "Rule", "Measured", "Margin", "Verdict"),
            ((*each[:3], each.margin, each.verdict) for each in found),
        )
    if explanation.attention.pairs.count.any():
        _add_attention(report, explanation, (event, prong))
        _add_leave_one_out(report, explanation, (event, prong), table)
    if explanation.saliency.used:
        _add_saliency(report, explanation, prong)
    _add_example(report, explanation)
    _add_gallery(report, explanation)
    report.heading("Inputs")
    files = enumerate(explanation.inputs.describe())
    report.table(("", "File", "Format", "Slices"), ([n, *row.values()] for n, row in files))


def notes(explanation: Explanation) -> list[str]:
    found = [STAND_IN] if is_demo(explanation.classifier.info.sha256) else []
    if heads := [f"{head}s" for head, truth in explanation.has_truth.items() if not truth]:
        which = "The file has no" if len(explanation.inputs.readers) == 1 else "Not every file has"
        found.append(f"{which} truth for {' and '.join(heads)}, so they go by predicted class.")
    if not explanation.relates_prongs:
        found.append("The model sees each prong alone, so there is no attention to study.")
    elif not explanation.classifier.info.shown_prongs.limit:
        found.append("The model is shown no prongs, so there is no attention to study.")
    elif not explanation.counts["scored_prongs"]:
        found.append(
            "No prong has a map, so there is no attention to study, and none to leave out."
        )
    files: dict[str, list[str]] = {}
    for path, cause in explanation.not_aligned.items():
        files.setdefault(cause, []).append(Path(path).name)
    for cause, (first, *more) in files.items():
        others = f", nor from {len(more)} more such files" if more else ""
        found.append(f"No aligned saliency from {first}{others}: it {cause}.")
    if not explanation.saliency.used and len(explanation.not_aligned) < len(explanation.geometries):
        found.append(f"No aligned saliency: no prong is left. {_left_out(explanation)}")
    return found


def _numbers(explanation: Explanation) -> dict[str, object]:
    def case(one: Case) -> dict[str, object]:
        fields = one._asdict()
        view = fields.pop("view")
        return {"file": str(view.path), "entry": view.entry, "slice": view.slice, **fields}

    info = explanation.classifier.info
    return {
        "model": {"path": str(info.path), "sha256": info.sha256},
        "inputs": [
            about | {"geometry": geometry and geometry.model_dump()}
            for about, geometry in zip(
                explanation.inputs.describe(), explanation.geometries.values(), strict=True
            )
        ],
        "counts": explanation.counts,
        "has_truth": explanation.has_truth,
        "attention": explanation.attention.numbers(),
        "attention_with_residuals": explanation.residual.numbers(),
        "leave_one_out": explanation.leave_one_out.numbers(),
        "saliency": explanation.saliency.numbers() if explanation.saliency.used else None,
        "not_aligned": explanation.not_aligned,
        "gallery": {head: list(map(case, cases)) for head, cases in explanation.gallery.items()},
    }


def _add_attention(report: Report, explanation: Explanation, by: tuple[str, str]) -> None:
    report.heading("Attention")
    report.text(
        "Total attention is the product of the layers' matrices, each averaged over its heads. It "
        "shows what the network consults, not which way that moves a score. A slice with few "
        "prongs has more to give to each, so the right-hand panels divide by an even share: red "
        "is more than that."
    )
    report.picture(
        "attention",
        partial(attention_plots.draw_attention_by_class, explanation.attention, False, by),
        f"Figure 5: event against prong, and prong against prong. Slices are counted. {_COUNTS}",
    )
    report.picture(
        "attention-per-prong",
        partial(attention_plots.draw_attention_by_class, explanation.attention, True, by),
        f"Figure 17: the same with nothing summed. Pairs of tokens are counted. {_COUNTS}",
    )


def _add_leave_one_out(
    report: Report, explanation: Explanation, by: tuple[str, str], table: Path | None
) -> None:
    study = explanation.leave_one_out
    report.heading("Leaving a prong out")
    if (slices := study.agreement.count[0]) >= MIN_COUNT:
        observed, chance = study.agreement.mean[0]
        report.text(
            f"In {observed:.0%} of the {slices:,} slices with several prongs, the prong that gets "
            "the most attention is the one whose withholding moves the event scores most. By "
            f"chance it would be {chance:.0%}."
        )
    if study.changes.count.any():
        report.picture(
            "leave-one-out",
            partial(attention_plots.draw_leave_one_out_by_class, study, by),
            "Blue prongs support the slice's class: its score falls without them. The two panels "
            f"have their own scales. Prongs are counted. {_COUNTS}",
        )
    if table:
        report.link(table, "Every prong's attention and changes, as CSV")


def _left_out(explanation: Explanation) -> str:
    causes = [
        f"{count:,} {cause}" for cause, count in explanation.saliency.left_out.items() if count
    ]
    return f"Left out: {', '.join(causes) or 'none'}."


def _add_saliency(report: Report, explanation: Explanation, by: str) -> None:
    study, smoothing = explanation.saliency, explanation.saliency.smoothing
    copies = "one copy" if smoothing.copies == 1 else f"the mean of {smoothing.copies} copies"
    report.heading("Saliency")
    report.text(
        f"The gradient of a prong's scores with respect to its own map, for {study.used:,} prongs. "
        f"{_left_out(explanation)} Each has {copies}, with noise of "
        f"±{smoothing.noise:g} counts on its hits and a blur of σ = {smoothing.blur:g} pixels. A "
        "sparse network has gradients only at active sites: those that hold "
        f"{smoothing.threshold:g} counts or more after the blur. Elsewhere the gradient counts as "
        "zero, so the maps fade where prongs seldom reach."
    )
    report.note(
        f"{study.unmoved / study.used:.0%} of these prongs keep their likeliest class when "
        "smoothed. The lower that is, the less the smoothed maps say about real prongs, and the "
        "more the unblurred ones below them matter."
    )
    reading = "More energy in a red place raises the first score, against the second if any."
    for plain, own, name, caption in (
        (False, False, "all", f"Figure 6a, with both views averaged. {reading}"),
        (False, True, "by-class", f"Figure 6b. {reading}"),
        (True, True, "by-class-unblurred", "The same at the hits themselves, without smoothing."),
    ):
        report.picture(
            f"saliency-{name}", partial(saliency_plots.draw_grid, study, own, plain, by), caption
        )
    for plain, name, caption in (
        (False, "profiles", "Figures 7 and 18: the grids' diagonals, integrated across the prong."),
        (True, "profiles-unblurred", "The same without smoothing."),
    ):
        draw = partial(saliency_plots.draw_profiles, study, plain, by)
        report.picture(f"saliency-{name}", draw, f"{caption} Bands are standard errors.")
    report.picture(
        "energy-profiles",
        partial(saliency_plots.draw_energy_profiles, study, by),
        "The same prongs' unblurred maps, aligned in the same way: what there is to be seen.",
    )


def _add_example(report: Report, explanation: Explanation) -> None:
    view, network = explanation.example, explanation.network
    assert view and view.model
    batch, classes = view.selection.batch, view.model.event_classes.coarse
    prongs = list(map(str, np.flatnonzero(view.selection.prongs)))
    best = classes[view.tables["event"][0].argmax()]
    report.heading("One slice")
    report.picture(
        "example", partial(draw_slice, view), "The slice that the pictures below are about."
    )
    if not explanation.relates_prongs:
        return
    report.picture(
        "example-saliency",
        partial(
            saliency_plots.draw_saliency,
            view,
            saliency(network, batch, best),
            f"Saliency of the {class_label(best)} score",
        ),
        "The plain gradient with respect to the slice's maps, with no noise or blur.",
    )
    if prongs:
        report.picture(
            "example-attention",
            partial(attention_plots.draw_attention, attention(network, batch), prongs=prongs),
            "Each layer's attention, and the product. Prongs are numbered as in the display.",
        )
        report.picture(
            "example-leave-one-out",
            partial(
                attention_plots.draw_leave_one_out,
                leave_one_out(network, batch),
                classes,
                prongs=prongs,
            ),
            "How the event scores change without each prong.",
        )


def _add_gallery(report: Report, explanation: Explanation) -> None:
    drawn: dict[object, Path] = {}  # a slice is often wrong together with its prongs
    for head, cases in explanation.gallery.items():
        if cases:
            judged = explanation.has_truth[head]
            report.heading(f"Confident {head} mistakes" if judged else f"Least certain {head}s")
        for rank, case in enumerate(cases, 1):
            subject = "The slice" if case.prong is None else f"Prong {case.prong}"
            truth = f"; it is truly {class_name(case.truth)}" if case.truth else ""
            if (place := (case.view.path, case.view.place)) not in drawn:
                draw = partial(draw_slice, case.view)
                drawn[place] = report.store(f"gallery-{head}-{rank}", draw)
            report.show(
                drawn[place],
                f"{subject} is called {class_name(case.predicted)}, with a score of "
                f"{case.score:.3f}{truth}.",
            )
