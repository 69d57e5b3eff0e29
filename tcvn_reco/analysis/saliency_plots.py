"""Pictures of saliency."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tcvn_reco.analysis.display.canvas import Canvas
from tcvn_reco.analysis.display.slice_view import SliceView
from tcvn_reco.analysis.geometry import Floats
from tcvn_reco.analysis.saliency.aligned_study import AlignedStudy
from tcvn_reco.analysis.saliency.alignment import ACROSS_EDGES, ALONG, ALONG_EDGES, PROFILE_WIDTH
from tcvn_reco.analysis.statistics import MIN_COUNT
from tcvn_reco.analysis.style import (
    DASHES,
    DIVERGING,
    FAINT,
    INK,
    Picture,
    class_colour,
    class_label,
    styled,
    subplots,
)
from tcvn_reco.analysis.style.matrix import centred_on_zero
from tcvn_reco.maps import SparseMaps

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
    scale = centred_on_zero(grid, 0.995)
    # Laid out by hand: the automatic layout takes seconds for this many axes.
    figure = Picture(figsize=(10, 11))
    frame = {
        "left": 0.09,
        "right": 0.85,
        "bottom": 0.06,
        "top": 0.92,
        "wspace": 0.05,
        "hspace": 0.05,
    }
    panels = figure.subplots(size, size, squeeze=False, gridspec_kw=frame)
    extent = (*ACROSS_EDGES[[0, -1]], *ALONG_EDGES[[-1, 0]])
    for (row, column), axes in np.ndenumerate(panels):
        image = axes.imshow(
            grid[row, column], cmap=DIVERGING, norm=scale, extent=extent, aspect="auto"
        )
        axes.minorticks_off()
        axes.set_xlim(-_SHOWN_ACROSS, _SHOWN_ACROSS)
        axes.set_xticks([-40, 0, 40] if row == size - 1 else [])
        axes.set_yticks([0, 200, 400] if column == 0 else [])
        axes.tick_params(top=False, right=False, direction="out", length=3)
        axes.plot(0, 0, "+", color=INK, markersize=6, markeredgewidth=0.8)
        name = labels[row] if row == column else f"{labels[row]} − {labels[column]}"
        axes.text(0.05, 0.04, name, transform=axes.transAxes, size=12)
        if row == column:
            axes.spines[:].set(color=class_colour(classes[row]), linewidth=2.2, zorder=5)
            axes.set_zorder(1)
            count = f"{counts[row]:,}" + ("\ntoo few" if counts[row] < MIN_COUNT else "")
            axes.text(0.95, 0.04, f"({count})", transform=axes.transAxes, ha="right", size=8.5)
    bar = figure.colorbar(image, figure.add_axes((0.88, 0.25, 0.02, 0.5)), extend="both")
    bar.set_label("Mean gradient of the score (per count)")
    bar.formatter.set_powerlimits((-2, 2))  # type: ignore[attr-defined]
    figure.supxlabel("Across the prong (cm)", x=0.47)
    figure.supylabel(f"Along the prong, from {_ORIGINS[study.origin]} (cm)")
    sample = (
        f"each row over the prongs of its {by.lower()} class" if own_class else "over all prongs"
    )
    figure.suptitle(
        f"{_VARIANTS[plain]}, {sample}\nDiagonal: one score. Elsewhere: a difference of two", x=0.47
    )
    return figure


@styled
def draw_profiles(study: AlignedStudy, plain: bool = False, by: str = "True") -> Figure:
    """The paper's Figures 7 and 18."""
    tally, classes = (study.plain if plain else study.smoothed).profiles, study.plain.classes
    figure, grid = subplots(2, 2, size=(12, 7), sharex=True)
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
    figure.suptitle(f"{_VARIANTS[plain]} along the prong")
    return figure


@styled
def draw_energy_profiles(study: AlignedStudy, by: str = "True") -> Figure:
    tally = study.plain.energy
    figure, ((axes,),) = subplots(size=(7, 4))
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
    shown = {"The slice's map": gradient[0]}
    shown |= {names[at].capitalize(): gradient[at + 1] for at in sorted(strongest)}
    canvas, scale = Canvas(view, 0.9), centred_on_zero(gradient, 0.98)
    figure, grid = subplots(
        canvas.views, len(shown), size=(2 + 2.7 * len(shown), 1 + 2.4 * canvas.views)
    )
    for column, (name, values) in zip(grid.T, shown.items(), strict=True):
        maps = SparseMaps.from_dense(np.abs(values[None]))
        for side, axes in enumerate(column):
            axes.set_facecolor("#dcdcdc")
            signed = values[side][values[side] != 0]
            squares = canvas.pixels(
                axes, canvas.centres(maps, side)[0], array=signed, cmap=DIVERGING, norm=scale
            )
            canvas.finish(axes, side)
        column[0].set_title(name)
    bar = figure.colorbar(squares, ax=grid, label="Gradient (per count)", extend="both", pad=0.02)
    bar.formatter.set_powerlimits((-2, 2))  # type: ignore[attr-defined]
    figure.suptitle(title)
    return figure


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
    curves = axes.lines[1:]
    axes.legend(curves, [str(curve.get_label()) for curve in curves], title=title, ncols=2)
