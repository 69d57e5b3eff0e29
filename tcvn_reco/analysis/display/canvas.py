"""Draws a slice's maps on axes of planes and cells, all with the same limits and scale."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from tcvn_reco.analysis.display.slice_view import SliceView
from tcvn_reco.analysis.geometry import VIEWS, Floats, pixel_places
from tcvn_reco.maps import SparseMaps

VERTEX: dict[str, Any] = {"marker": "*", "ms": 12, "mfc": "none", "mec": "black", "ls": ""}

_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
_CELLS_PER_PLANE = 6.65 / 3.97  # so that angles look as they are
_MARGIN = 1.2
_LEAST_WIDTH = 24


class Canvas:
    """`shape` is a panel's height over its width."""

    def __init__(self, view: SliceView, shape: float) -> None:
        self.views = view.maps.shape[0]
        self.interleaved = self.views == VIEWS
        self._view, self._shape = view, shape
        self._step = np.array([VIEWS if self.interleaved else 1, 1])
        known = view.first_pixels
        self._first = np.zeros((self.views, 2)) if known is None else known
        self._limits = self._frame()

    def centres(self, maps: SparseMaps, side: int) -> tuple[Floats, NDArray[np.float32]]:
        """The plane and cell of the filled pixels in the view `side`, and their values."""
        _, view, place = pixel_places(maps)
        return self._first[side] + place[view == side] * self._step, maps.values[view == side]

    def pixels(self, axes: Axes, centres: Floats, **look: Any) -> PolyCollection:
        squares = PolyCollection(list(centres[:, None] + _CORNERS * self._step), **look)
        axes.add_collection(squares, autolim=False)
        return squares

    def finish(self, axes: Axes, side: int) -> None:
        """Limits, labels and the vertex."""
        x, y = self._limits[side]
        axes.set(xlim=x, ylim=y, box_aspect=self._shape)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(7, integer=True, steps=(1, 2, 5, 10)))
        axes.minorticks_off()
        where = " in the map" if self._view.first_pixels is None else ""
        if self.interleaved:
            axes.set(xlabel=f"Plane{where}", ylabel=f"{'XY'[side]} view: cell{where}")
        else:
            axes.set(xlabel="Row (pixels)", ylabel=f"View {side}: column (pixels)")
        if self._view.vertex is not None:
            axes.plot(*self._view.vertex[side], **VERTEX)
        axes.label_outer()

    def _frame(self) -> Floats:
        """(views, x and y, low and high): around the hits, and the vertex if it is near."""
        size = self._step * self._view.maps.shape[1:]
        bounds = []
        for side in range(self.views):
            shown = self.centres(self._view.maps.slices, side)[0]
            middle = self._first[side] + size / 2
            if (
                self._view.vertex is not None
                and (abs(self._view.vertex[side] - middle) < size).all()
            ):
                shown = np.vstack([shown, self._view.vertex[side]])
            bounds.append([shown.min(0), shown.max(0)] if len(shown) else [middle, middle])
        low, high = np.array(bounds).transpose(1, 0, 2)
        low[:, 0], high[:, 0] = low[:, 0].min(), high[:, 0].max()
        panel = np.array([1, self._shape * (_CELLS_PER_PLANE if self.interleaved else 1)])
        width = max(_LEAST_WIDTH, _MARGIN * ((high - low + self._step) / panel).max())
        return (low + high)[..., None] / 2 + width * panel[:, None] * (-0.5, 0.5)
