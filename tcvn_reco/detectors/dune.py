"""DUNE's map rule, which suits other liquid-argon detectors too, and its model settings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG
from tcvn_reco.selection import ProngChoice
from tcvn_reco.settings import Settings, list_of, number, one_of, setting

_size = number(int, 1, 1 << 20)
_distance = number(int, -(1 << 24), 1 << 24)


@dataclass(frozen=True)
class DuneRule(Settings):
    """Maps of wires by ticks, in a window that is fixed to the vertex. Charges add up.

    Attributes:
        wires_per_pixel: The height of a pixel.
        ticks_per_pixel: Its width.
        wires_before: For each view, how many wires before the vertex the window starts. Its
            length is the number of views.
        ticks_before: How many ticks before the vertex it starts.
    """

    hit_columns: ClassVar = ("hit_wire", "hit_tick", "hit_view", "hit_charge")
    slice_columns: ClassVar[tuple[str, ...]] = ("vertex_wire", "vertex_tick")

    wires_per_pixel: int = setting(_size, 7)
    ticks_per_pixel: int = setting(_size, 24)
    wires_before: tuple[int, ...] = setting(list_of(_distance, 1, 64), (392, 2408, 392))
    ticks_before: int = setting(_distance, 3360)
    name: str = setting(one_of("dune"), "dune")

    @property
    def views(self) -> int:
        return len(self.wires_before)


def whole_ticks(hits: NDArray, vertex: NDArray) -> tuple[NDArray, NDArray]:
    """Ticks with fractions, as DUNE takes them: a hit's is rounded, and the vertex's is cut off."""
    if hits.dtype.kind == "f":  # halves go away from zero, as in C
        hits = np.trunc(hits + np.copysign(0.5, hits, dtype=np.float64))
    return hits, np.trunc(vertex) if vertex.dtype.kind == "f" else vertex


INPUT: dict[str, Any] = {
    "map_shape": (3, 400, 280),
    "max_pixel": None,
    "map_rule": DuneRule(),
    "prong_choice": ProngChoice(20, "stored", blanks=True),
}
"""What DUNE's art module passes to a model."""

MODEL_SETTINGS = {**INPUT, "event_classes": DUNE_EVENT, "prong_classes": DUNE_PRONG}
