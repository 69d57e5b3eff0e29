"""The pictures of `tcvn evaluate`."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle

import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from tcvn_reco.analysis.evaluation import HeadResult, Matrices
from tcvn_reco.analysis.evaluation.curves import SCORE_EDGES, Fractions
from tcvn_reco.analysis.style import (
    DASHES,
    FAINT,
    INK,
    class_colour,
    class_label,
    literal,
    styled,
    subplots,
)
from tcvn_reco.analysis.style.matrix import draw_matrix

MIN_ENTRIES = 10
"""A bin with fewer is not drawn."""

_MARKERS = "osD^vP"
_ENERGIES = {
    ("event", "true"): "True neutrino energy",
    ("event", "reconstructed"): "Visible energy",
    ("prong", "true"): "True kinetic energy",
    ("prong", "reconstructed"): "Reconstructed prong energy",
}


@styled
def draw_matrices(matrices: Matrices, title: str) -> Figure:
    """The paper's Figures 4 and 8-12."""
    size, counts = len(matrices.classes), matrices.counts
    large = size > 6
    figure, grid = subplots(1, 2, size=(13, 6) if large else (10.5, 4.4))
    labels = [class_label(name) for name in matrices.classes]
    efficiency, columns = matrices.efficiency, labels
    if counts[:, -1].any():
        efficiency = np.column_stack([efficiency, 1 - efficiency.sum(1)]).clip(0)
        columns = [*labels, "unscored"]
    rows = [f"{label} ({total:,})" for label, total in zip(labels, counts.sum(1), strict=True)]
    panels = {
        "Efficiency: rows sum to 1": (efficiency, rows, columns),
        "Purity: columns sum to 1": (matrices.purity, labels, labels),
    }
    for axes, (name, cells) in zip(grid[0], panels.items(), strict=True):
        scale = Normalize(0, 1)
        image = draw_matrix(
            axes, *cells, cmap="Blues", norm=scale, size=8.5 if large else 11, slanted=large
        )
        axes.set(title=name, xlabel="Predicted class")
    grid[0, 0].set_ylabel("True class (entries)")
    figure.colorbar(image, ax=grid[0, 1], label="Fraction")
    figure.suptitle(literal(title))
    return figure


@styled
def draw_roc(models: Mapping[str, HeadResult], title: str) -> Figure:
    """The paper's Figures 15 and 16, for every class and model."""
    classes = list(dict.fromkeys(name for head in models.values() for name in head.selectivity))
    figure, grid = subplots(1, len(classes), size=(1 + 2.9 * len(classes), 4), sharey=True)
    for axes, name in zip(grid[0], classes, strict=True):
        legend = []
        for (model, head), dashes in zip(models.items(), cycle(DASHES)):
            if (curve := head.selectivity.get(name)) and np.isfinite(curve.auc):
                x, y = curve.background_efficiency, curve.efficiency
                (line,) = axes.plot(x, y, color=class_colour(name), linestyle=dashes)
                legend.append(
                    (line, f"{curve.auc:.3f} {literal(model) if len(models) > 1 else ''}")
                )
        if legend:
            axes.legend(*zip(*legend, strict=True), title="AUC", loc="lower right", fontsize=9)
        axes.set(xlim=(1e-3, 1), ylim=(0, 1.03), xscale="log", title=class_label(name))
        axes.set_xlabel("Background efficiency")
        _plain_log_ticks(axes)
    grid[0, 0].set_ylabel("Signal efficiency")
    figure.suptitle(literal(title))
    return figure


@styled
def draw_scores(head: HeadResult, unit: str, title: str) -> Figure:
    """The paper's Figures 13 and 14, above the figure of merit of a cut."""
    count, classes = len(head.selectivity), head.coarse.classes
    figure, grid = subplots(
        2, count, size=(1.5 + 2.8 * count, 5.6), sharex=True, height_ratios=(2, 1), sharey="row"
    )
    for (above, below), (name, curve) in zip(grid.T, head.selectivity.items(), strict=True):
        for true, counts in zip(classes, curve.histograms, strict=True):
            look = {"color": class_colour(true), "ax": above, "yerr": False}
            mplhep.histplot(counts, SCORE_EDGES, **look)
            if true == name:
                mplhep.histplot(counts, SCORE_EDGES, histtype="fill", alpha=0.25, **look)
        below.plot(curve.cuts, curve.significance, color=class_colour(name))
        for axes in (above, below):
            axes.axvline(curve.best_cut.score, color=INK, linestyle=":", linewidth=1.2)
        below.set(xlabel=f"{class_label(name)} score", xlim=(0, 1), xticks=(0.2, 0.4, 0.6, 0.8))
        above.set_title(f"{class_label(name)}: cut at {curve.best_cut.score:.2f}")
    curves = head.selectivity.values()
    tallest = max(curve.histograms.max() for curve in curves)
    grid[0, 0].set(yscale="log", ylim=(0.5, 2 * tallest))
    grid[0, 0].set_ylabel(f"{unit} per {SCORE_EDGES[1]:g}")
    best = max(curve.best_cut.significance for curve in curves)
    grid[1, 0].set(ylabel=r"$s/\sqrt{s+b}$", ylim=(0, 1.15 * best))
    _class_legend(figure, classes, "True class", markers=False)
    figure.suptitle(literal(title))
    return figure


@styled
def draw_against_energy(head: HeadResult, kind: str, title: str) -> Figure:
    """`kind` is `event` or `prong`."""
    count = len(head.against_energy)
    figure, grid = subplots(2, count, size=(1.5 + 4.6 * count, 6), sharex="col", sharey=True)
    for column, (energy, rates) in zip(grid.T, head.against_energy.items(), strict=True):
        for axes, (rate, fractions) in zip(column, rates.items(), strict=True):
            _draw_fractions(axes, fractions, head.coarse.classes)
            axes.set(ylabel=rate.capitalize(), ylim=(0, 1.05))
        if any((each.total >= MIN_ENTRIES).any() for each in rates.values()):
            column[-1].set_xscale("log")
            _plain_log_ticks(column[-1])
        column[-1].set_xlabel(f"{_ENERGIES[kind, energy]} (GeV)")
    _class_legend(figure, head.coarse.classes, "Class")
    figure.suptitle(literal(title))
    return figure


@styled
def draw_calibration(head: HeadResult, title: str) -> Figure:
    figure, ((axes,),) = subplots(size=(6.4, 4.8))
    axes.plot([0, 1], [0, 1], color=FAINT, linestyle="--")
    _draw_fractions(axes, head.calibration, head.coarse.classes)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Mean score", ylabel="Fraction truly of the class")
    _class_legend(figure, head.coarse.classes, "Class")
    figure.suptitle(literal(title))
    return figure


def _draw_fractions(axes: Axes, fractions: Fractions, classes: tuple[str, ...]) -> None:
    values = fractions.value
    errors = np.abs(np.stack(fractions.interval) - values)
    for row, (name, marker) in enumerate(zip(classes, cycle(_MARKERS))):
        shown = fractions.total[row] >= MIN_ENTRIES
        axes.errorbar(
            fractions.centre[row, shown],
            values[row, shown],
            errors[:, row, shown],
            color=class_colour(name),
            marker=marker,
            markersize=4.5,
            linewidth=1.2,
        )


def _class_legend(
    figure: Figure, classes: tuple[str, ...], title: str, markers: bool = True
) -> None:
    handles = [
        Line2D([], [], color=class_colour(name), marker=marker if markers else "")
        for name, marker in zip(classes, cycle(_MARKERS))
    ]
    figure.legend(handles, list(map(class_label, classes)), title=title, loc="outside right center")


def _plain_log_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    low, high = axes.get_xlim()
    if high / low > 100:
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
