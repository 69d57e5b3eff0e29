"""The page of `tcvn evaluate --sample`."""

from __future__ import annotations

from functools import partial

from tcvn_reco.analysis.evaluation import tables
from tcvn_reco.analysis.evaluation.samples import Comparison
from tcvn_reco.analysis.evaluation.yields import OutputComparison
from tcvn_reco.analysis.evaluation_plots.samples import draw_samples
from tcvn_reco.analysis.report import Report, Table, amount, number
from tcvn_reco.analysis.style import class_name


def fill_report(report: Report, comparison: Comparison) -> None:
    """Add all of a comparison's tables, pictures and numbers."""
    report.numbers, first = comparison, comparison.samples[0].name
    for note in comparison.notes():
        report.note(note)
    report.heading("Samples")
    report.table(*samples_table(comparison))
    report.text(selection_text(comparison))
    for position, (classifier, outputs) in enumerate(comparison.classifiers.items(), 1):
        for name, output in outputs.items():
            title = f"{classifier}: {name}"
            report.heading(title)
            report.picture(
                f"{name}-{position}-samples",
                partial(draw_samples, output, title, same_area=not comparison.is_absolute),
                f"Each sample, and its ratio to {first}. A ratio's bar has the errors of both, "
                "less what the slices that they share cancel. The outer bins take what lies "
                "beyond them.",
            )
            report.table(*yields_table(output))
            for sample, flow in output.cut_flow.items() if comparison.cuts else ():
                header, rows = tables.cut_flow(flow)
                report.table([f"Cut on {sample}", *header[1:]], rows)
    report.heading("Inputs")
    files = (
        [sample.name, *file.values()] for sample in comparison.samples for file in sample.inputs
    )
    report.table(("Sample", "File", "Format", "Slices"), files)


def terminal_tables(comparison: Comparison) -> list[Table]:
    """The samples, and the yields of each classifier's first output."""
    firsts = {name: next(iter(each.values())) for name, each in comparison.classifiers.items()}
    return [samples_table(comparison), *(yields_table(o, name) for name, o in firsts.items())]


def selection_text(comparison: Comparison) -> str:
    """What a selected yield is."""
    lowest = comparison.min_score
    rule = "it is the likeliest" if lowest is None else f"its score is at least {lowest:g}"
    exposure = f" Yields are for {amount(comparison.pot)} POT." if comparison.pot else ""
    return f"A class is selected where {rule}.{exposure}"


def samples_table(comparison: Comparison) -> Table:
    rows = [
        [
            sample.name,
            f"{sample.slices:,}",
            f"{sample.slices_shared_with_first:,}" if position else "–",
            amount(sample.pot_of_files) if sample.pot_of_files else "–",
            " × ".join(sample.weights) or "1",
        ]
        for position, sample in enumerate(comparison.samples)
    ]
    return Table(["Sample", "Slices", "Paired with the first", "POT", "Weight"], rows)


def yields_table(output: OutputComparison, corner: str = "Selected") -> Table:
    first, rows = next(iter(output.selected)), []
    for at, selection in enumerate(output.selections):
        for sample, each in output.selected.items():
            change = amount(each.difference[at], each.difference_error[at])
            percent = number(100 * (each.ratio[at] - 1), 100 * each.ratio_error[at], "+.2f")
            start = [class_name(selection), sample] if sample == first else ["", sample]
            changes = ["", ""] if sample == first else [change, percent]
            rows.append([*start, amount(each.value[at], each.error[at]), *changes])
    return Table([corner, "Sample", "Yield", "Change", "Change (%)"], rows)
