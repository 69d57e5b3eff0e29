"""The event display."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tcvn_reco.analysis.display import side_panel
from tcvn_reco.analysis.display.canvas import VERTEX, Canvas
from tcvn_reco.analysis.display.side_panel import listed_prongs, prong_colour
from tcvn_reco.analysis.display.slice_view import (
    SliceView,
    Which,
    find_slice,
    view_maps,
    view_slice,
)
from tcvn_reco.analysis.geometry import GeometrySource, fitting_geometry, has_points, load_geometry
from tcvn_reco.analysis.inputs import Inputs, described, is_demo
from tcvn_reco.analysis.style import FAINT, SEQUENTIAL, class_label, literal, styled
from tcvn_reco.analysis.style.layout import Margins, colour_bar, log_ticks
from tcvn_reco.io import Reader
from tcvn_reco.io.description import Description
from tcvn_reco.modelfile import ModelSource
from tcvn_reco.scoring.classifier import Classifier

_PANEL = 3.4, 2.45
_BAR = 1.0
_KEY: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1.02, 0.97), "fontsize": 9}


def display(
    source: Any, which: Which = 0, model: ModelSource | Classifier | None = None, **options: Any
) -> Figure:
    """Draw one slice. A notebook shows the figure.

    Args:
        source: A file; or columns of hits, as a mapping or an awkward array; or maps, as a
            `SliceBatch` or an array (1 + prongs, views, rows, columns).
        which: The slice's position, from 0; `(entry, slice)`; or `run:subrun:event:slice`.
        model: A model file, `"demo"` or a `Classifier`, whose scores to add.
        **options: Those of `read_slice`.
    """
    return draw_slice(read_slice(source, which, model, **options))


def read_slice(
    source: Any,
    which: Which = 0,
    model: ModelSource | Classifier | None = None,
    *,
    geometry: GeometrySource | None = None,
    description: Description | None = None,
    tree: str | None = None,
    branches: Mapping[str, str] | None = None,
) -> SliceView:
    """What `display` draws. `geometry` is as for `explain`, and the rest as for `Inputs`."""
    classifier = model if model is None or isinstance(model, Classifier) else Classifier(model)
    if isinstance(source, Mapping) or getattr(source, "fields", None):
        source = described(description, tree, branches).wrap(source)
    elif not isinstance(source, str | os.PathLike | Reader):
        return view_maps(source, which, classifier)
    inputs = Inputs(source, description=description, tree=tree, branches=branches)
    detector = None if geometry is None else load_geometry(geometry)
    with inputs.readers[0] as reader:
        if classifier:
            inputs.check_fit(classifier.info)
        position = find_slice(reader, which)
        if detector is None and has_points(reader, "vertex"):
            detector = fitting_geometry(reader, classifier.info if classifier else None)
        return view_slice(inputs, reader.read(position, position + 1), 0, classifier, detector)


@styled
def draw_slice(view: SliceView) -> Figure:
    """The maps of `read_slice`'s result, beside its scores and its prongs."""
    canvas, side = Canvas(view, _PANEL), side_panel.width(view)
    columns, remarks = 2 if view.maps.prongs.sizes.any() else 1, _remarks(view)
    margins = Margins(
        left=0.95,
        right=side + (0.2 if columns > 1 else _BAR),
        top=0.95,
        bottom=0.65 + 0.16 * len(remarks),
        between_columns=_BAR,
    )
    figure, grid = canvas.panels(columns, _title(view), margins)
    _draw_energy(view, canvas, grid[:, 0])
    if columns > 1:
        _draw_prongs(view, canvas, grid[:, 1])
    canvas.finish(grid)
    if side:
        side_panel.draw(view, figure, margins.top)
    place = 0.5, 0.06 / figure.get_figheight()
    figure.text(*place, "\n".join(remarks), size=9, color="#555555", ha="center", va="bottom")
    return figure


def _title(view: SliceView) -> str:
    title = f"{literal(view.path.name)}, {view.place}" if view.path else ""
    title += f" ({view.key})" if view.key else ""
    if true_class := view.truth_of("event"):
        title += f"\nTruth: {class_label(true_class)}"
        title += f", {view.true_energy:.2f} GeV" if view.true_energy > 0 else ""
    return title


def _remarks(view: SliceView) -> list[str]:
    remarks = {
        "The slice's map is missing or blank": not view.maps.slices.sizes.any(),
        f"Hits outside the map: {view.placement.hits_outside}": view.placement.hits_outside,
        "Red pixels are negative": (view.maps.slices.values < 0).any(),
        "No vertex: the file has none, or its geometry is unknown": view.path
        and view.placement.vertex is None,
        "The demo model was trained on a stand-in simulation, not NOvA's": view.model
        and is_demo(view.model.sha256),
    }
    return [remark for remark, applies in remarks.items() if applies]


def _draw_energy(view: SliceView, canvas: Canvas, column: Any) -> None:
    unit, label = view.placement.value_unit
    values = view.maps.slices.values * unit
    high = values[values > 0].max() if (values > 0).any() else 1
    scale = LogNorm(values[values > 0].min(initial=high / 10), high)
    # The scale stops short of yellow, which is faint on white. A negative has no logarithm.
    colours = ListedColormap(mpl.colormaps[SEQUENTIAL](range(220))).with_extremes(bad="red")
    for side, axes in enumerate(column):
        centres, counts = canvas.centres(view.maps.slices, side)
        squares = canvas.pixels(axes, centres, counts * unit, cmap=colours, norm=scale)
    column[0].set_title("Energy")
    bar = colour_bar(squares, column, label)
    log_ticks(bar.ax.yaxis, scale.vmax / scale.vmin)  # type: ignore[operator]
    if view.placement.vertex is not None:
        column[0].legend([Line2D([], [], **VERTEX)], ["vertex"], handletextpad=0.1, **_KEY)


def _draw_prongs(view: SliceView, canvas: Canvas, column: Any) -> None:
    prongs, listed, vertex = view.maps.prongs, listed_prongs(view), view.placement.vertex
    for side, axes in enumerate(column):
        canvas.pixels(axes, canvas.centres(view.maps.slices, side)[0], facecolor=FAINT)
        for prong in np.argsort(-prongs.sizes, kind="stable"):  # small ones on top of shared hits
            centres = canvas.centres(prongs.take([prong]), side)[0]
            canvas.pixels(axes, centres, facecolor=prong_colour(prong))
            if len(centres) and prong in listed:
                start = centres.min(0) if vertex is None else vertex[side]
                away = (centres - start) / view.placement.step * (view.placement.pixel_aspect, 1)
                tip = np.hypot(*away.T).argmax()
                beyond = 10 * away[tip] / np.hypot(*away[tip]) if away[tip].any() else (7, 7)
                place: Any = {"xytext": beyond, "textcoords": "offset points", "zorder": 2}
                axes.annotate(str(prong), centres[tip], size=10, ha="center", va="center", **place)
    column[0].set_title("Prongs")
    column[0].legend([Patch(facecolor=FAINT)], ["in no prong"], handlelength=1, **_KEY)
