"""NOvA's map rule, and what its standard record calls our columns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

from tcvn_reco.maps import NOVA_SHAPE
from tcvn_reco.settings import Settings, one_of, positive, setting

MAP_PIXELS = math.prod(NOVA_SHAPE)
VERTEX_PREFIXES = ("rec.vtx.mlvertex", "rec.vtx.elastic")
SLICE_MAP_TABLE = "rec.training.cvnmaps"

_PRONGS = "{vertex}.fuzzyk.png"
_RECORD = {
    "run": "rec.hdr/run",
    "subrun": "rec.hdr/subrun",
    "event": "rec.hdr/evt",
    "slice": "rec.hdr/subevt",
    "cycle": "rec.hdr/cycle",
    "batch": "rec.hdr/batch",
    "nhit": "rec.slc/nhit",
    "ptp": "rec.sel.nuecosrej/partptp",
    "map": f"{SLICE_MAP_TABLE}/cvnmap",
    "first_plane": f"{SLICE_MAP_TABLE}/firstplane",
    "first_cell_x": f"{SLICE_MAP_TABLE}/firstcellx",
    "first_cell_y": f"{SLICE_MAP_TABLE}/firstcelly",
    **{f"vertex_{axis}": f"{{vertex}}/vtx.{axis}" for axis in "xyz"},
    "true_interaction": "rec.training.trainingdata/interaction",
    "true_ncosmic": "rec.mc/ncosmic",
    "true_pdg": "rec.mc.nu/pdg",
    "true_iscc": "rec.mc.nu/iscc",
    "true_mode": "rec.mc.nu/mode",
    "true_energy": "rec.training.trainingdata/nuenergy rec.mc.nu/E",
    "prong_energy": f"{_PRONGS}/calE",
    "prong_length": f"{_PRONGS}/len",
    **{f"prong_start_{axis}": f"{_PRONGS}/start.{axis}" for axis in "xyz"},
    **{f"prong_dir_{axis}": f"{_PRONGS}/dir.{axis}" for axis in "xyz"},
    "prong_map": f"{_PRONGS}.cvnmaps/cvnmap",
    "prong_true_pdg": f"{_PRONGS}.truth/pdg",
    "prong_true_mother_pdg": f"{_PRONGS}.truth/motherpdg",
    "prong_true_purity": f"{_PRONGS}.truth/pur",
    "prong_true_label3d": f"{_PRONGS}.prongtrainingdata/label3d",
}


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


def record_names(vertex: str) -> dict[str, list[str]]:
    """For each of our names, the `table/column`s of NOvA's record that may hold it, best first."""
    return {ours: own.format(vertex=vertex).split() for ours, own in _RECORD.items()}
