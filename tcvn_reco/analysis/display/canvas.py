"""Draws a slice's maps in the detector's coordinates, with every panel on one scale."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from tcvn_reco.analysis.display.slice_view import SliceView
from tcvn_reco.analysis.geometry import pixel_places
from tcvn_reco.analysis.statistics import Floats
from tcvn_reco.analysis.style.layout import Margins, label_outer, panels
from tcvn_reco.maps import SparseMaps

VERTEX: dict[str, Any] = {
    "marker": "*",
    "ms": 12,
    "mfc": "none",
    "mec": "#000000a0",
    "ls": "",
}

_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
_MARGIN = 1.2
_LEAST_ROWS = 12
_LEAST_PIXEL = 1 / 70  # inches: more than one dot of a screen


class Canvas:
    """`size` is a panel's width and height in inches."""

    def __init__(self, view: SliceView, size: tuple[float, float]) -> None:
        self.views, self.size, self._maps = view.maps.shape[0], size, view.maps
        self._place = view.placement
        self._first, self._step = self._place.first_pixels, self._place.step
        self._limits = self._frame()

    def panels(self, columns: int, title: str, margins: Margins) -> tuple[Figure, Any]:
        """A figure with a row of panels for each view."""
        if not self._place.views_share_rows:
            margins = replace(margins, between_rows=0.35)
        return panels(self.views, columns, self.size, title, margins)

    def finish(self, grid: Any) -> None:
        """Give those panels their limits, labels and the vertex."""
        for (side, _), axes in np.ndenumerate(grid):
            x, y = self._limits[side]
            along = self._place.along if side == self.views - 1 else ""
            axes.set(xlim=x, ylim=y, xlabel=along, ylabel=self._place.across[side])
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(6, integer=True, steps=(1, 2, 5, 10)))
            axes.ticklabel_format(useOffset=False)
            if self._place.vertex is not None:
                axes.plot(*self._place.vertex[side], zorder=4, **VERTEX)
        label_outer(grid, x=self._place.views_share_rows)

    def centres(self, maps: SparseMaps, side: int) -> tuple[Floats, NDArray[np.float32]]:
        """The coordinates of the filled pixels in the view `side`, and their values."""
        _, view, place = pixel_places(maps)
        return self._first[side] + place[view == side] * self._step, maps.values[view == side]

    def pixels(
        self, axes: Axes, centres: Floats, values: NDArray | None = None, **look: Any
    ) -> PolyCollection:
        """Draw pixels, coloured by `values` if those are given, the largest on top.

        A pixel too small to see is drawn larger, so that none vanishes from a large map.
        """
        if values is not None:
            order = np.argsort(np.abs(values), kind="stable")
            centres, look = centres[order], look | {"array": values[order]}
        per_inch = np.diff(self._limits[0]).ravel() / self.size
        corners = centres[:, None] + _CORNERS * np.maximum(self._step, _LEAST_PIXEL * per_inch)
        squares = PolyCollection(corners, linewidths=0, antialiased=False, zorder=3, **look)
        axes.add_collection(squares, autolim=False)
        return squares

    def _frame(self) -> Floats:
        """(views, x and y, low and high): around the hits, and the vertex if it is near."""
        size, vertex, bounds = self._step * self._maps.shape[1:], self._place.vertex, []
        for side in range(self.views):
            filled = (
                self.centres(each, side)[0] for each in (self._maps.slices, self._maps.prongs)
            )
            shown, middle = np.vstack(list(filled)), self._first[side] + size / 2
            if vertex is not None and (abs(vertex[side] - middle) < size).all():
                shown = np.vstack([shown, vertex[side]])
            bounds.append([shown.min(0), shown.max(0)] if len(shown) else [middle, middle])
        low, high = np.array(bounds).transpose(1, 0, 2)
        if self._place.views_share_rows:
            low[:, 0], high[:, 0] = low[:, 0].min(), high[:, 0].max()
        panel = self._step * (1, self._place.pixel_aspect * self.size[1] / self.size[0])
        rows = max(_LEAST_ROWS, _MARGIN * ((high - low + self._step) / panel).max())
        return (low + high)[..., None] / 2 + rows * panel[:, None] * (-0.5, 0.5)
