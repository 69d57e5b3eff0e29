"""Where a slice's maps lie: in planes and cells, in wires and ticks, or just in pixels."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.geometry import points
from tcvn_reco.analysis.statistics import Floats
from tcvn_reco.detectors.dune import DuneRule
from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.detectors.nova_geometry import KNOWN, VIEWS, Geometry
from tcvn_reco.io import SliceRange
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.scoring.inputs import hits_of
from tcvn_reco.values import offsets_of


@dataclass(frozen=True, eq=False)
class Placement:
    """Coordinates are pairs: along a map's rows, and across them."""

    first_pixels: NDArray
    """(views, 2): the centre of each view's first pixel."""
    along: str
    across: tuple[str, ...]
    """The names of the coordinates; the second for each view."""
    step: NDArray = field(default_factory=lambda: np.ones(2))
    """A pixel's size."""
    pixel_aspect: float = 1.0
    """Its true length over its width, so that angles look as they are."""
    views_share_rows: bool = True
    value_unit: tuple[float, str] = (1.0, "Pixel value")
    vertex: Floats | None = None
    """(views, 2)."""
    hits_outside: int = 0
    """Those beyond the map's edges, which the network does not see."""

    @classmethod
    def in_pixels(cls, views: int) -> Placement:
        across = tuple(f"View {view}: column (pixels)" for view in range(views))
        return cls(np.zeros((views, 2)), "Row (pixels)", across)

    @classmethod
    def of(
        cls, chunk: SliceRange, at: int, takes: Declaration, geometry: Geometry | None
    ) -> Placement:
        """For the slice at the position `at`. In NOvA, only a geometry gives a vertex."""
        rule, windows = takes.map_rule, chunk.windows(takes)
        window = None if windows is None else windows[at].astype(np.int64)
        if isinstance(rule, NovaRule):
            placement = _in_nova(rule, window, geometry, points(chunk, "vertex")[at])
        elif isinstance(rule, DuneRule) and chunk.reader.has_hits and window is not None:
            placement = _in_dune(rule, window)
        else:
            return cls.in_pixels(takes.map_shape[0])
        if not chunk.reader.has_hits:
            return placement
        hits = hits_of(chunk, rule)
        own = slice(*offsets_of(hits.hit_counts)[at : at + 2])
        firsts = placement.first_pixels[hits.view[own].astype(np.int64)]
        offsets = np.stack([hits.plane[own], hits.cell[own]], 1) - firsts
        inside = (offsets >= 0) & (offsets / placement.step + 0.5 < takes.map_shape[1:])
        return replace(placement, hits_outside=int((~inside.all(1)).sum()))


def _in_nova(
    rule: NovaRule, window: NDArray | None, geometry: Geometry | None, vertex: Floats
) -> Placement:
    known, where = geometry or KNOWN["nova-far"], " in the map" if window is None else ""
    firsts = np.zeros((VIEWS, 2))
    if window is not None:
        firsts = np.stack([known.first_planes(window[None])[0], window[1:]], 1)
    has_vertex = geometry and window is not None and np.isfinite(vertex).all()
    return Placement(
        firsts,
        f"Plane{where}",
        tuple(f"{view} view: cell{where}" for view in "XY"),
        step=np.array([VIEWS, 1]),
        pixel_aspect=float(np.divide(*known.pixel_size)),
        value_unit=(1000 * rule.energy_per_count, "Energy (MeV)"),
        vertex=known.planes_and_cells(vertex) if has_vertex else None,
    )


def _in_dune(rule: DuneRule, window: NDArray) -> Placement:
    firsts = window.reshape(2, rule.views).T
    before = np.column_stack([rule.wires_before, np.full(rule.views, rule.ticks_before)])
    return Placement(
        firsts,
        "Wire",
        tuple(f"View {view}: tick" for view in range(rule.views)),
        step=np.array([rule.wires_per_pixel, rule.ticks_per_pixel]),
        views_share_rows=False,
        value_unit=(1.0, "Charge"),
        vertex=(firsts + before).astype(float),
    )
