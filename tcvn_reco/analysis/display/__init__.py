"""The event display."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke

from tcvn_reco.analysis.display.canvas import VERTEX, Canvas
from tcvn_reco.analysis.display.slice_view import SliceView, find_entry, view_slice
from tcvn_reco.analysis.geometry import (
    MEV_PER_COUNT,
    GeometrySource,
    fitting_geometry,
    has_points,
    load_geometry,
)
from tcvn_reco.analysis.inputs import File, Inputs, is_demo
from tcvn_reco.analysis.style import (
    FAINT,
    INK,
    SEQUENTIAL,
    SERIES,
    Picture,
    class_colour,
    class_label,
    literal,
    styled,
)
from tcvn_reco.modelfile import ModelSource
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.selection import Status

_LISTED_PRONGS = 12
_PANEL_SHAPE = 0.72
_KEY = {"frameon": True, "facecolor": "#f0f0f0", "edgecolor": "none", "fontsize": 9}
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}


def display(
    file: File, which: int | str, model: ModelSource | Classifier | None = None, **options: Any
) -> Figure:
    """Draw the slice with this entry, or this `run:subrun:event:slice`. A notebook shows it.

    `options` are those of `read_slice`.
    """
    return draw_slice(read_slice(file, which, model, **options))


def read_slice(
    file: File,
    which: int | str,
    model: ModelSource | Classifier | None = None,
    *,
    geometry: GeometrySource | None = None,
    tree: str | None = None,
    branches: Mapping[str, str] | None = None,
) -> SliceView:
    """What `display` draws."""
    inputs = Inputs(file, tree=tree, branches=branches)
    classifier = model if model is None or isinstance(model, Classifier) else Classifier(model)
    detector = None if geometry is None else load_geometry(geometry)
    with inputs.readers[0] as reader:
        entry = find_entry(reader, which)
        if detector is None and has_points(reader, "vertex"):
            detector = fitting_geometry(reader, classifier.info.map_shape if classifier else None)
        return view_slice(inputs, reader, entry, classifier, detector)


@styled
def draw_slice(view: SliceView) -> Figure:
    canvas = Canvas(view, _PANEL_SHAPE)
    columns = 2 if view.maps.prongs.sizes.any() else 1
    side = (4.4 if view.model else 2.3) if view.model or len(view.maps.prongs) else 0
    width = 1.5 + 3.7 * columns
    figure = Picture(figsize=(width + side, 1.2 + 2.65 * canvas.views), layout="constrained")
    parts: Any = figure.subfigures(1, 2, width_ratios=(width, side)) if side else (figure, None)
    maps, panel = parts
    grid = maps.subplots(canvas.views, columns, squeeze=False)
    _draw_energy(view, canvas, grid[:, 0])
    if columns > 1:
        _draw_prongs(view, canvas, grid[:, 1])
    if panel and view.model:
        above, below = panel.subplots(2, height_ratios=(1, 2.6))
        _draw_event_scores(view, above)
        _list_prongs(view, below)
    elif panel:
        _list_prongs(view, panel.subplots())
    figure.suptitle(_title(view))
    if remarks := _remarks(view):
        figure.supxlabel(". ".join(remarks) + ".", size=9, color="#555555", wrap=True)
    return figure


def prong_colour(prong: int) -> Any:
    if prong < len(SERIES):
        return SERIES[prong]
    return mpl.colormaps["turbo"](prong * 0.618 % 1)  # golden-ratio steps never repeat


def _title(view: SliceView) -> str:
    title = f"{literal(view.path.name)}, entry {view.entry}" + (
        f" ({view.key})" if view.key else ""
    )
    if view.true_class:
        title += f"\nTruth: {class_label(view.true_class)}"
        title += f", {view.true_energy:.2f} GeV" if view.true_energy > 0 else ""
    return title


def _remarks(view: SliceView) -> list[str]:
    remarks = {
        "The slice's map is missing or blank": not view.selection.slices[0],
        f"Hits outside the map: {view.hits_outside}": view.hits_outside,
        "No vertex: the file has none, or its geometry is unknown": view.vertex is None,
        "The demo model was trained on a stand-in simulation, not NOvA's": view.model
        and is_demo(view.model.sha256),
    }
    return [remark for remark, applies in remarks.items() if applies]


def _draw_energy(view: SliceView, canvas: Canvas, column: Any) -> None:
    unit = MEV_PER_COUNT if canvas.interleaved else 1
    values = view.maps.slices.values * unit
    scale = LogNorm(values.min(initial=1), values.max(initial=100))
    for side, axes in enumerate(column):
        centres, counts = canvas.centres(view.maps.slices, side)
        squares = canvas.pixels(axes, centres, array=counts * unit, cmap=SEQUENTIAL, norm=scale)
        canvas.finish(axes, side)
    column[0].set_title("Energy")
    label = "Energy (MeV)" if canvas.interleaved else "Pixel value"
    column[0].figure.colorbar(
        squares, ax=list(column), label=label, format="%g", aspect=32, pad=0.02
    )
    if view.vertex is not None:
        column[0].legend([Line2D([], [], **VERTEX)], ["vertex"], handletextpad=0.1, **_KEY)


def _draw_prongs(view: SliceView, canvas: Canvas, column: Any) -> None:
    prongs, listed = view.maps.prongs, _listed(view)
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for side, axes in enumerate(column):
        canvas.pixels(axes, canvas.centres(view.maps.slices, side)[0], facecolor=FAINT)
        for prong in np.argsort(-prongs.sizes, kind="stable"):  # small ones on top of shared hits
            centres = canvas.centres(prongs.take([prong]), side)[0]
            canvas.pixels(axes, centres, facecolor=prong_colour(prong))
            if len(centres) and prong in listed:
                start = centres.min(0) if view.vertex is None else view.vertex[side]
                tip = centres[np.hypot(*(centres - start).T).argmax()]
                place = {"xytext": (7, 7), "textcoords": "offset points", **_CENTRED}
                axes.annotate(str(prong), tip, size=10, path_effects=halo, **place)
        canvas.finish(axes, side)
    column[0].set_title("Prongs")
    column[0].legend([Patch(facecolor=FAINT)], ["in no prong"], handlelength=1, **_KEY)


def _listed(view: SliceView) -> list[int]:
    """The prongs that the table has room for: scored ones first, then by energy."""
    order = np.lexsort((-np.nan_to_num(view.prong_energies), ~view.selection.prongs))
    return order[:_LISTED_PRONGS].tolist()


def _draw_event_scores(view: SliceView, axes: Axes) -> None:
    assert view.model and view.event_scores is not None
    classes, scores = view.model.event.coarse, view.event_scores
    axes.set_title(f"Scores of {literal(view.model.path.stem)}")
    if not view.selection.slices[0]:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "not scored", _CENTRED)
        return
    bars = axes.barh(range(len(classes)), scores, color=list(map(class_colour, classes)))
    axes.bar_label(bars, fmt="%.3f", padding=3, size=10)
    axes.set_yticks(range(len(classes)), map(class_label, classes))
    axes.set(xlim=(0, 1.2), xticks=[])
    axes.invert_yaxis()
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _list_prongs(view: SliceView, axes: Axes) -> None:
    listed, classes = _listed(view), view.model.prong.coarse if view.model else ()
    left = 3.6
    axes.set(xlim=(0, left + len(classes)), ylim=(max(9 if classes else 14, len(listed) + 2), -0.7))
    axes.set_axis_off()

    def write(x: float, row: int, text: str, **look: Any) -> None:
        axes.text(x, row, text, **{"size": 10, "color": INK, **_CENTRED, **look})

    def fill(x: float, row: int, width: float, **look: Any) -> None:
        axes.add_patch(Rectangle((x, row - 0.42), width, 0.84, linewidth=0, **look))

    if not listed:
        write(left / 2, 0, "No prongs")
        return
    for x, text in ((0.55, "Prong"), (1.85, "GeV"), (3.0, "Truth")):
        write(x, 0, text)
    for column, name in enumerate(classes):
        write(left + column + 0.5, 0, class_label(name), size=12)
    axes.axhline(0.5, color=INK, linewidth=0.8)
    for row, prong in enumerate(listed, 1):
        energy, truth = view.prong_energies[prong], view.prong_true_classes[prong]
        fill(0.1, row, 0.4, color=prong_colour(prong))
        write(0.85, row, str(prong))
        write(1.85, row, f"{energy:.2f}" if np.isfinite(energy) else "–")
        write(3.0, row, class_label(truth) if truth else "–")
        if view.prong_scores is None:
            continue
        if not view.selection.prongs[prong]:
            reason = Status(view.selection.prong_status[prong]).name.lower().replace("_", " ")
            write(left + len(classes) / 2, row, f"not scored: {reason}", size=9)
            continue
        scores = view.prong_scores[prong]
        for column, (name, score) in enumerate(zip(classes, scores, strict=True)):
            shade = 0.6 * float(score)
            fill(left + column + 0.03, row, 0.94, color=class_colour(name), alpha=shade)
            weight = "bold" if score == scores.max() else "normal"
            write(left + column + 0.5, row, f"{score:.2f}", weight=weight, size=9.5)
    if more := len(view.maps.prongs) - len(listed):
        write(0.1, len(listed) + 1, f"and {more} more", ha="left")
