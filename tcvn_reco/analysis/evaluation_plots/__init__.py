"""The pictures of `tcvn evaluate` for outputs of classes. `numbers` and `samples` have the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from tcvn_reco.analysis.evaluation import HeadResult, Matrices
from tcvn_reco.analysis.evaluation.binning import Fractions
from tcvn_reco.analysis.evaluation.classification import Rates
from tcvn_reco.analysis.report import threshold
from tcvn_reco.analysis.style import (
    DASHES,
    FAINT,
    INK,
    MARKERS,
    SERIES,
    class_colour,
    class_label,
    literal,
    styled,
)
from tcvn_reco.analysis.style.layout import (
    Margins,
    class_legend,
    colour_bar,
    draw_histograms,
    draw_points,
    label_outer,
    legend_width,
    log_axis,
    panels,
    text_width,
)
from tcvn_reco.analysis.style.matrix import MOST_ANNOTATED, draw_matrix

MIN_ENTRIES = 10
"""A bin with fewer effective entries is not drawn."""

MOST_PANELS = 10
"""Pictures with a panel for each class show only the first classes."""

_ENERGIES = {
    ("slice", "true"): "True neutrino energy",
    ("slice", "reconstructed"): "Visible energy",
    ("prong", "true"): "True kinetic energy",
    ("prong", "reconstructed"): "Reconstructed prong energy",
}


@styled
def draw_matrices(matrices: Matrices | Mapping[str, Matrices], title: str) -> Figure:
    """The paper's Figures 4 and 8-12: one model's matrices, or a row for each of several."""
    models = matrices if isinstance(matrices, Mapping) else {"": matrices}
    first = next(iter(models.values()))
    names = [class_label(name) for each in models.values() for name in each.classes]
    size, room = max(len(each.classes) for each in models.values()), text_width(names)
    slanted, width = size * room > 3.6, float(np.clip(0.5 * size, 3.6, 8))
    below = 0.35 + 0.7 * room if slanted else 0.3
    margins = Margins(
        left=0.6 + room + text_width([f" ({first.entries.sum(1).max():,})"]),
        right=1 if size >= MOST_ANNOTATED else 0.25,
        bottom=below + 0.35,
        between_columns=0.4 + room,
        between_rows=below + 0.45,
    )
    figure, grid = panels(len(models), 2, (width, 0.85 * width), literal(title), margins)
    for row, (model, each) in zip(grid, models.items(), strict=True):
        image = _draw_matrix_pair(row, each, f"{literal(model)}: " if model else "", slanted)
    for axes in grid[-1]:
        axes.set_xlabel("Predicted class")
    if size >= MOST_ANNOTATED:
        colour_bar(image, grid[:, -1], "Fraction")
    return figure


def _draw_matrix_pair(
    row: Sequence[Axes], matrices: Matrices, prefix: str, slanted: bool
) -> AxesImage:
    labels = [class_label(name) for name in matrices.classes]
    rows = [f"{label} ({n:,})" for label, n in zip(labels, matrices.entries.sum(1), strict=True)]
    efficiency, columns = matrices.efficiency, labels
    if matrices.entries[:, -1].any():
        efficiency = np.column_stack([efficiency, 1 - efficiency.sum(1)]).clip(0)
        columns = [*labels, "unscored"]
    kind = "no efficiency after a filter" if np.isnan(efficiency).all() else "efficiency, by row"
    shown = {
        kind: (efficiency, rows, columns),
        "purity, by column": (matrices.purity, labels, labels),
    }
    look: Any = {"size": 8.5 if len(labels) > 6 else 11, "slanted": slanted, "blank_below": 0.005}
    for axes, (name, cells) in zip(row, shown.items(), strict=True):
        image = draw_matrix(axes, *cells, cmap="Blues", norm=Normalize(0, 1), **look)
        axes.set_title(prefix + name if prefix else name.capitalize())
    row[0].set_ylabel("True class (entries)")
    return image


@styled
def draw_roc(models: Mapping[str, HeadResult], title: str) -> Figure:
    """The paper's Figures 15 and 16, down to the lowest background rate that the sample shows."""
    curves = {
        (name, model): curve
        for model, head in models.items()
        for name, curve in head.selectivity.items()
        if np.isfinite(curve.auc)
    }
    classes = list(dict.fromkeys(name for name, _ in curves))[:MOST_PANELS]
    leaks = np.concatenate([[0.1], *(curve.background_efficiency for curve in curves.values())])
    margins = Margins(between_columns=0.25)
    figure, grid = panels(1, max(1, len(classes)), (2.65, 2.8), literal(title), margins)
    for axes, name in zip(grid[0], classes, strict=False):
        legend = []
        for model, dashes, colour in zip(models, cycle(DASHES), cycle(SERIES)):
            if curve := curves.get((name, model)):
                x, y, alone = curve.background_efficiency, curve.efficiency, len(models) == 1
                look = {"color": class_colour(name) if alone else colour, "linestyle": dashes}
                (line,) = axes.plot(x[x > 0], y[x > 0], **look)
                legend.append((line, f"{curve.auc:.4f} {'' if alone else literal(model)}"))
        axes.legend(*zip(*legend, strict=True), title="AUC", loc="lower right", fontsize=9)
        axes.set(ylim=(0, 1.03), title=class_label(name), xlabel="Background efficiency")
        log_axis(axes, "x", max(0.7 * leaks[leaks > 0].min(), 1e-12), 1)
    grid[0, 0].set_ylabel("Signal efficiency")
    label_outer(grid)
    return figure


@styled
def draw_scores(head: HeadResult, unit: str, title: str) -> Figure:
    """The paper's Figures 13 and 14, above the figure of merit of a cut. `unit` is of a bin."""
    curves = dict(list(head.selectivity.items())[:MOST_PANELS])
    margins = Margins(right=legend_width(map(class_label, head.classes)))
    figure, grid = panels(2, len(curves), (2.5, (2.7, 1.35)), literal(title), margins)
    filled = np.concatenate([curve.histograms.ravel() for curve in curves.values()])
    best = max(curve.best_cut.significance for curve in curves.values())
    colours = list(map(class_colour, head.classes))
    for (above, below), (name, curve) in zip(grid.T, curves.items(), strict=True):
        draw_histograms(above, curve.histograms, curve.edges, color=colours)
        signal, fill = (
            curve.histograms[head.classes.index(name)],
            {"histtype": "fill", "alpha": 0.25},
        )
        draw_histograms(above, signal, curve.edges, color=class_colour(name), **fill)
        log_axis(
            above, "y", max(filled[filled > 0].min() / 2, filled.max() / 1e7), 2 * filled.max()
        )
        above.set_title(f"{class_label(name)}: cut at {threshold(curve.best_cut.score, 2)}")
        below.plot(curve.cuts, curve.significance, color=class_colour(name))
        below.set(xlabel=f"{class_label(name)} score", ylim=(0, 1.15 * best))
        below.yaxis.set_major_locator(MaxNLocator(3))
        for axes in (above, below):
            axes.axvline(curve.best_cut.score, color=INK, linestyle=":", linewidth=1.2)
            axes.set_xlim(curve.edges[0], curve.edges[-1])
            axes.xaxis.set_major_locator(MaxNLocator(5, prune="both"))
    grid[0, 0].set_ylabel(f"{unit} per bin")
    grid[1, 0].set_ylabel("s/√(s+b)")
    label_outer(grid)
    class_legend(figure, head.classes, "True class", markers=False)
    return figure


def draw_against_energy(head: HeadResult, title: str) -> Figure:
    """Efficiency and purity against the true and the reconstructed energy."""
    named = {f"{_ENERGIES[head.per, name]} (GeV)": r for name, r in head.against_energy.items()}
    return draw_against(named, head.classes, title, logarithmic=True)


@styled
def draw_against(
    columns: Mapping[str, Rates], classes: Sequence[str], title: str, logarithmic: bool = False
) -> Figure:
    """Efficiency and purity against some columns, such as those of `HeadResult.against`."""
    margins = Margins(top=0.5, right=legend_width(map(class_label, classes)), between_columns=0.3)
    rows = len(next(iter(columns.values())))
    figure, grid = panels(rows, len(columns), (4.3, 2.4), literal(title), margins)
    for column, (name, rates) in zip(grid.T, columns.items(), strict=True):
        shown = [each.centre[each.effective_entries >= MIN_ENTRIES] for each in rates.values()]
        x, edges = np.concatenate(shown), rates["purity"].edges
        for axes, (rate, fractions) in zip(column, rates.items(), strict=True):
            _draw_fractions(axes, fractions, classes)
            axes.set(ylabel=rate.capitalize(), ylim=(0, 1.05), xlabel=literal(name))
            if logarithmic and len(x):
                log_axis(axes, "x", x.min() / 1.3, x.max() * 1.3)
            else:
                low, high, pad = (
                    x.min(initial=edges[0]),
                    x.max(initial=edges[-1]),
                    np.ptp(edges) / 50,
                )
                axes.set_xlim(low - pad, high + pad)
    label_outer(grid)
    class_legend(figure, classes, "Class")
    return figure


@styled
def draw_calibration(head: HeadResult, title: str) -> Figure:
    """Each class's score against the share of entries that truly belong to it."""
    assert head.calibration
    margins = Margins(top=0.5, right=legend_width(map(class_label, head.classes)))
    figure, ((axes,),) = panels(1, 1, (4.2, 3.7), literal(title), margins)
    axes.plot([0, 1], [0, 1], color=FAINT, linestyle="--")
    _draw_fractions(axes, head.calibration, head.classes)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Mean score", ylabel="Fraction truly of the class")
    class_legend(figure, head.classes, "Class")
    return figure


def _draw_fractions(axes: Axes, fractions: Fractions, classes: Sequence[str]) -> None:
    values, (low, high) = fractions.value, fractions.interval
    for row, (name, marker) in enumerate(zip(classes, cycle(MARKERS))):
        at = row, fractions.effective_entries[row].round(6) >= MIN_ENTRIES
        draw_points(
            axes, fractions.centre[at], values[at], low[at], high[at], class_colour(name), marker
        )
