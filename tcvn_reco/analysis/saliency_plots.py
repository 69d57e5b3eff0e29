"""Pictures of saliency."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import ScalarFormatter
from numpy.typing import NDArray

from tcvn_reco.analysis.display.canvas import Canvas
from tcvn_reco.analysis.display.slice_view import SliceView
from tcvn_reco.analysis.saliency.aligned_study import AlignedStudy
from tcvn_reco.analysis.saliency.alignment import ACROSS, ALONG, ALONG_EDGES, PROFILE_WIDTH
from tcvn_reco.analysis.statistics import MIN_COUNT, Floats
from tcvn_reco.analysis.style import (
    DASHES,
    DIVERGING,
    FAINT,
    INK,
    class_colour,
    class_label,
    styled,
)
from tcvn_reco.analysis.style.layout import Margins, colour_bar, label_outer, panels
from tcvn_reco.analysis.style.matrix import centred_on_zero

_ORIGINS = {"vertex": "the vertex", "start": "the prong's start"}
_VARIANTS = {False: "Smoothed saliency", True: "Unblurred saliency"}
_MOST_MAPS = 5
_SHOWN_ACROSS = 62  # cm


@styled
def draw_grid(
    study: AlignedStudy, own_class: bool, plain: bool = False, by: str = "True"
) -> Figure:
    """The paper's Figure 6a, or with `own_class` its Figure 6b. `plain` is without smoothing."""
    tables = study.plain if plain else study.smoothed
    classes, grid = tables.classes, tables.grid(own_class)
    size, labels = len(classes), list(map(class_label, classes))
    counts = tables.profiles.count[np.arange(size) if own_class else [size] * size]
    grid[counts < MIN_COUNT] = np.nan
    sample = (
        f"each row over the prongs of its {by.lower()} class" if own_class else "over all prongs"
    )
    title = f"{_VARIANTS[plain]}, {sample}\nDiagonal: one score. Elsewhere: a difference of two"
    figure, ((axes,),) = panels(1, 1, (1.5 * size, 1.75 * size), title, Margins(right=1.1))
    # One image, in which each map is a unit square: axes for each would take ten times as long.
    mosaic = np.block([list(row) for row in grid[..., np.abs(ACROSS) < _SHOWN_ACROSS]])
    look: Any = {
        "cmap": DIVERGING,
        "norm": centred_on_zero(grid, 0.995),
        "interpolation": "nearest",
    }
    image = axes.imshow(mosaic, extent=(0, size, size, 0), aspect="auto", **look)
    across, along = np.array([-40, 0, 40]), np.array([0, 200, 400])
    x = np.arange(size)[:, None] + 0.5 + across / (2 * _SHOWN_ACROSS)
    y = np.arange(size)[:, None] + (along - ALONG_EDGES[0]) / np.ptp(ALONG_EDGES)
    axes.set_xticks(x.ravel(), [f"{cm}".replace("-", "−") for cm in across] * size)
    axes.set_yticks(y.ravel(), list(map(str, along)) * size)
    axes.tick_params(top=False, right=False, direction="out", length=3)
    axes.plot(np.repeat(x[:, 1], size), np.tile(y[:, 0], size), "+", color=INK, mew=0.8)
    for rule in (axes.hlines, axes.vlines):
        rule(range(1, size), 0, size, color=INK, linewidth=0.8)
    for row, column in np.ndindex(size, size):
        name = labels[row] if row == column else f"{labels[row]} − {labels[column]}"
        axes.text(column + 0.05, row + 0.95, name, size=12)
    for row, (name, count) in enumerate(zip(classes, counts, strict=True)):
        frame: Any = {"fill": False, "color": class_colour(name), "linewidth": 2.2, "zorder": 5}
        axes.add_patch(Rectangle((row, row), 1, 1, clip_on=False, **frame))
        text = f"{count:,}" + ("\ntoo few" if count < MIN_COUNT else "")
        axes.text(row + 0.95, row + 0.95, f"({text})", ha="right", size=8.5)
    axes.set_xlabel("Across the prong (cm)")
    axes.set_ylabel(f"Along the prong, from {_ORIGINS[study.origin]} (cm)")
    _gradient_bar(image, [axes], "Mean gradient of the score (per count)")
    return figure


@styled
def draw_profiles(study: AlignedStudy, plain: bool = False, by: str = "True") -> Figure:
    """The paper's Figures 7 and 18."""
    tally, classes = (study.plain if plain else study.smoothed).profiles, study.plain.classes
    margins = Margins(left=1, between_columns=0.75, between_rows=0.45)
    figure, grid = panels(2, 2, (4.9, 2.6), f"{_VARIANTS[plain]} along the prong", margins)
    each, every = np.arange(len(classes)), np.full(len(classes), len(classes))
    samples = {f"prongs of the {by.lower()} class": each, "all prongs": every}
    weights = "Flat", f"Gaussian, σ = {PROFILE_WIDTH:g} cm"
    for row, (sample, prongs) in zip(grid, samples.items(), strict=True):
        for weight, axes in enumerate(row):
            mean, error = (a[prongs, each, weight] for a in (tally.reliable_mean, tally.error))
            _draw_curves(axes, classes, mean, error, tally.count[prongs])
            axes.set_title(f"{weights[weight]}: {sample}")
        row[0].set_ylabel("Integrated saliency (cm per count)")
    for axes in grid[-1]:
        axes.set_xlabel(f"Distance from {_ORIGINS[study.origin]} (cm)")
    for axes in grid[:, 1]:
        _add_legend(axes, "Score (prongs)")
    label_outer(grid, y=False)
    return figure


@styled
def draw_energy_profiles(study: AlignedStudy, by: str = "True") -> Figure:
    tally = study.plain.energy
    figure, ((axes,),) = panels(1, 1, (6, 3.1), margins=Margins(top=0.4))
    _draw_curves(axes, study.plain.classes, tally.reliable_mean, tally.error, tally.count)
    axes.set(xlabel=f"Distance from {_ORIGINS[study.origin]} (cm)", title="The prongs' own hits")
    axes.set_ylabel("Integrated pixel value (counts × cm)")
    _add_legend(axes, f"{by} class (prongs)")
    return figure


@styled
def draw_saliency(
    view: SliceView, gradient: NDArray[np.floating], title: str, prongs: Sequence[str] | None = None
) -> Figure:
    """What `saliency` gives for `view.selection.batch`. `prongs` labels the scored prongs."""
    names = [f"prong {name}" for name in prongs or map(str, np.flatnonzero(view.selection.prongs))]
    # If there are many prongs, those with the largest gradients.
    strongest = np.argsort(-np.abs(gradient[1:]).sum((1, 2, 3)))[: _MOST_MAPS - 1]
    batch = view.selection.batch
    shown = {"The slice's map": (batch.slices, gradient[0])}
    shown |= {
        names[at].capitalize(): (batch.prongs.take([at]), gradient[at + 1])
        for at in sorted(strongest)
    }
    canvas, scale = Canvas(view, (2.6, 2.3)), centred_on_zero(gradient, 0.98)
    figure, grid = canvas.panels(len(shown), title, Margins(right=1.1))
    for column, (name, (maps, values)) in zip(grid.T, shown.items(), strict=True):
        at_hits = replace(maps, values=values.ravel()[maps.pixels])
        for side, axes in enumerate(column):
            axes.set_facecolor("#d0d0d0")
            centres, signed = canvas.centres(at_hits, side)
            squares = canvas.pixels(axes, centres, signed, cmap=DIVERGING, norm=scale)
        column[0].set_title(name)
    canvas.finish(grid)
    _gradient_bar(squares, grid[:, -1], "Gradient (per count)")
    return figure


def _gradient_bar(image: ScalarMappable, column: Sequence[Axes], label: str) -> None:
    formatter = ScalarFormatter()
    formatter.set_powerlimits((-2, 2))
    colour_bar(image, column, label, extend="both", format=formatter)


def _draw_curves(
    axes: Axes, classes: Sequence[str], means: Floats, errors: Floats, counts: NDArray[np.int64]
) -> None:
    axes.axhline(0, color=FAINT, linewidth=1)
    for name, mean, error, count, dashes in zip(classes, means, errors, counts, cycle(DASHES)):
        label = f"{class_label(name)} ({count:,}{', too few' if count < MIN_COUNT else ''})"
        axes.plot(ALONG, mean, color=class_colour(name), linestyle=dashes, label=label)
        axes.fill_between(
            ALONG, mean - error, mean + error, color=class_colour(name), alpha=0.2, lw=0
        )
    axes.set_xlim(ALONG_EDGES[0], ALONG_EDGES[-1])


def _add_legend(axes: Axes, title: str) -> None:
    """Left to find the curves itself, matplotlib would drop a class whose name begins with `_`."""
    curves, (low, high) = axes.lines[1:], axes.get_ylim()
    axes.set_ylim(low, max(high, 0.6 * -low))  # the curves fade to zero below the legend
    axes.legend(
        curves,
        [str(curve.get_label()) for curve in curves],
        title=title,
        ncols=2,
        loc="upper right",
    )
