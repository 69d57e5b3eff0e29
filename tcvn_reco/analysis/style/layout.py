"""Places panels by their sizes in inches. Matplotlib's automatic layout doubles drawing time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal

import mplhep
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from numpy.typing import NDArray

from tcvn_reco.analysis.style import MARKERS, Picture, class_colour, class_label

_INCHES_PER_LETTER = 0.087
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Margins:
    """The room around and between panels, in inches."""

    left: float = 0.85
    right: float = 0.25
    top: float = 0.75
    bottom: float = 0.6
    between_columns: float = 0.12
    between_rows: float = 0.12


def panels(
    rows: int,
    columns: int,
    size: tuple[float, float | Sequence[float]],
    title: str = "",
    margins: Margins = Margins(),
) -> tuple[Picture, Any]:
    """A figure that holds a grid of panels.

    Args:
        rows: The number of rows.
        columns: The number of columns.
        size: A panel's width and height in inches. The height may be given for each row.
        title: Goes above all panels. The figure is widened if it would not fit.
        margins: The room for titles, labels and legends.

    Returns:
        The figure, and its axes as an array (rows, columns).
    """
    width, heights = size[0], np.broadcast_to(size[1], rows)
    lefts = margins.left + np.arange(columns) * (width + margins.between_columns)
    bottoms = margins.top + np.cumsum(heights) + np.arange(rows) * margins.between_rows
    needed = lefts[-1] + width + margins.right
    spare = max(0, 1.15 * text_width(title.splitlines()) + 0.3 - needed)
    figure = Picture(figsize=(needed + spare, bottoms[-1] + margins.bottom))
    grid = np.empty((rows, columns), object)
    for row, column in np.ndindex(grid.shape):
        top = bottoms[row] - heights[row]
        grid[row, column] = add_panel(
            figure, float(lefts[column] + spare / 2), top, width, heights[row]
        )
    if title:
        figure.suptitle(title, y=1 - 0.1 / figure.get_figheight())
    return figure, grid


def add_panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Axes at this distance in inches from the figure's top left corner."""
    across, down = figure.get_size_inches()
    return figure.add_axes(
        (left / across, 1 - (top + height) / down, width / across, height / down)
    )


def label_outer(grid: Any, x: bool = True, y: bool = True) -> None:
    """Leave the labels of `x` to the last row, and those of `y` to the first column."""
    for (row, column), axes in np.ndenumerate(grid):
        if x and row < len(grid) - 1:
            axes.tick_params(labelbottom=False)
            axes.set_xlabel("")
        if y and column:
            axes.tick_params(labelleft=False)
            axes.set_ylabel("")


def colour_bar(image: ScalarMappable, column: Sequence[Axes], label: str, **look: Any) -> Colorbar:
    """A bar to the right of a `column` of panels. It needs about an inch of margin."""
    figure: Any = column[0].figure
    top, bottom, across = column[0].get_position(), column[-1].get_position(), figure.get_figwidth()
    place = top.x1 + 0.1 / across, bottom.y0, 0.14 / across, top.y1 - bottom.y0
    return figure.colorbar(image, figure.add_axes(place), label=label, **look)


def legend_width(labels: Iterable[str]) -> float:
    """The right margin that `side_legend` needs, in inches."""
    return 0.85 + text_width(labels)


def side_legend(
    figure: Figure, handles: Sequence[Artist], labels: Sequence[str], title: str = ""
) -> None:
    """A legend in the right margin, where it hides nothing."""
    figure.legend(handles, labels, title=title, loc="center right")


def class_legend(figure: Figure, classes: Sequence[str], title: str, markers: bool = True) -> None:
    """A `side_legend` of classes."""
    handles = [
        Line2D([], [], color=class_colour(name), marker=marker if markers else "")
        for name, marker in zip(classes, cycle(MARKERS))
    ]
    side_legend(figure, handles, list(map(class_label, classes)), title)


def draw_histograms(axes: Axes, sums: NDArray, edges: NDArray, **look: Any) -> None:
    """Histograms without error bars. `sums` is (bins,) or (histograms, bins)."""
    # With `yerr=False`, mplhep would import scipy.stats for intervals that it does not draw.
    mplhep.histplot(list(np.atleast_2d(sums)), edges, ax=axes, **look)


def draw_points(
    axes: Axes,
    x: NDArray,
    y: NDArray,
    low: NDArray,
    high: NDArray,
    colour: str,
    marker: str,
    joined: bool = True,
) -> None:
    """Points with bars from `low` to `high`. It is several times quicker than `errorbar`."""
    bars = np.stack([low, high, np.full(len(x), np.nan)], 1)
    axes.plot(x.repeat(3), bars.ravel(), color=colour, linewidth=1.2)
    axes.plot(x, y, color=colour, marker=marker, markersize=4.2, linewidth=1.2 * joined)


def text_width(texts: Iterable[str]) -> float:
    """About the width of the longest label, in inches."""
    shown = (re.sub(r"\\[a-z]+|[${}_^]+(?=.*\$)|\$$", "", text) for text in texts)
    return _INCHES_PER_LETTER * max(map(len, shown), default=0)


def log_axis(axes: Axes, which: Literal["x", "y"], low: float, high: float) -> None:
    """A logarithmic axis with few ticks and plain labels, which are quick to draw."""
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    log_ticks(axes.xaxis if which == "x" else axes.yaxis, high / low)


def log_ticks(axis: Axis, span: float) -> None:
    """The ticks of `log_axis`, where the upper limit is `span` times the lower."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 300 else (1,), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_log_label))


def _log_label(value: float, _position: int) -> str:
    if 0.01 <= value <= 1000:
        return f"{value:g}"
    digits, exponent = f"{value:.0e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if digits == "1" else f"{digits}×{power}"
