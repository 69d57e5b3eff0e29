"""NOvA's map rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tcvn_reco.settings import Settings, one_of, positive, setting


@dataclass(frozen=True)
class NovaRule(Settings):
    """Maps of planes by cells, in 8-bit counts, in a window that follows the hits.

    Attributes:
        energy_per_count: In the unit of `hit_energy`. NOvA's is 1.0887 MeV, in GeV.
    """

    hit_columns: ClassVar = ("hit_plane", "hit_cell", "hit_view", "hit_energy")
    slice_columns: ClassVar[tuple[str, ...]] = ()
    views: ClassVar = 2

    energy_per_count: float = setting(positive, 2100 * 1.322e-4 / 255)
    name: str = setting(one_of("nova"), "nova")
