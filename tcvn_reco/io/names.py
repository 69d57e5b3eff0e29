"""Our names for the quantities in an event file, and what NOvA's record calls them."""

import re

KEYS = ("run", "subrun", "event", "slice")
HITS = ("hit_plane", "hit_cell", "hit_view", "hit_energy")
WIRE_HITS = ("hit_view", "hit_wire", "hit_tick", "hit_charge")
HIT_KINDS = (HITS, WIRE_HITS)
MAPS = ("map", "prong_map")
ASSOCIATIONS = ("assn_prong", "assn_hit")
WINDOW = ("first_plane", "first_cell_x", "first_cell_y")

VERTEX_PREFIXES = ("rec.vtx.mlvertex", "rec.vtx.elastic")
SLICE_MAP_TABLE = "rec.training.cvnmaps"

_EXPOSURE = re.compile(r"(?<!s)pot(?!en)|live_?time|exposure|spill|^nuTree$", re.IGNORECASE)
_PRONGS = "{vertex}.fuzzyk.png"
_NOVA_RECORD = {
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

OURS = (
    *HITS,
    *WIRE_HITS[1:],
    *("hit_prong", "hit_slice", "nslice", "nprong", "vertex_wire", "vertex_tick"),
    *ASSOCIATIONS,
    *_NOVA_RECORD,
    *("prong_hits", "prong_slice", "prong_true_energy", "prong_map_count"),
    *("true_event_target", "prong_true_target"),
)
"""The names that a description can map."""
PRONG_LISTS = tuple(
    name for name in OURS if name.startswith("prong_") and name not in ("prong_map", "prong_hits")
)
"""The columns with one number for each prong."""


def nova_names(vertex: str) -> dict[str, list[str]]:
    """For each of our names, the `table/column`s that may hold it, best first."""
    return {ours: own.format(vertex=vertex).split() for ours, own in _NOVA_RECORD.items()}


def is_exposure(name: str) -> bool:
    """Whether a name tells of protons on target, live time, or a record kept for every spill."""
    return bool(_EXPOSURE.search(name))
