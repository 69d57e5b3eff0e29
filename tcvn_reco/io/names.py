"""Our names for the quantities in an event file."""

from tcvn_reco.detectors import nova

KEYS = ("run", "subrun", "event", "slice")
HITS = ("hit_plane", "hit_cell", "hit_view", "hit_energy")
WIRE_HITS = ("hit_view", "hit_wire", "hit_tick", "hit_charge")
HIT_KINDS = (HITS, WIRE_HITS)
MAPS = ("map", "prong_map")
ASSOCIATIONS = ("assn_prong", "assn_hit")
WINDOW = ("first_plane", "first_cell_x", "first_cell_y")


OURS = (
    *HITS,
    *WIRE_HITS[1:],
    *("hit_prong", "hit_slice", "nslice", "nprong", "vertex_wire", "vertex_tick"),
    *ASSOCIATIONS,
    *nova.record_names(""),
    *("prong_hits", "prong_slice", "prong_true_energy", "prong_map_count"),
    *("true_event_target", "prong_true_target"),
)
"""The names that a description can map."""
PRONG_LISTS = tuple(
    name for name in OURS if name.startswith("prong_") and name not in ("prong_map", "prong_hits")
)
"""The columns with one number for each prong."""
