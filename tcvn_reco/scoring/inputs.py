"""The one way from a file's slices to a model's input: their maps, then the choice of prongs."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.detectors import MapRule, dune
from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.errors import InputError
from tcvn_reco.maps import SliceBatch
from tcvn_reco.pixelmap import make_maps
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.selection import Selection, select

if TYPE_CHECKING:
    from tcvn_reco.io import Reader, SliceRange

MAX_HITS = 1_000_000
MAX_ASSOCIATIONS = 10_000_000

_NOVA, _DUNE = Declaration(), Declaration(**dune.INPUT)


class Hits(NamedTuple):
    """Flat hits and prong-hit associations: the arguments of `make_maps`."""

    hit_counts: NDArray[np.int64]
    plane: NDArray
    cell: NDArray
    view: NDArray
    energy: NDArray
    prong_counts: NDArray[np.int64]
    assn_counts: NDArray[np.int64]
    assn_prong: NDArray
    assn_hit: NDArray
    vertex_wire: NDArray | tuple[()] = ()
    vertex_tick: NDArray | tuple[()] = ()


def usual_input(reader: Reader) -> Declaration:
    """What a file's slices are made into when there is no model to say."""
    if reader.map_shape:
        return Declaration(reader.map_shape)
    has_wires = _has(reader, dune.DuneRule.hit_columns)
    return _DUNE if has_wires and not _has(reader, NovaRule.hit_columns) else _NOVA


def require_input(reader: Reader, takes: Declaration) -> None:
    """Stop with the cause unless the file has maps of the model's shape, or hits for its rule."""
    reader.require_maps(takes.map_shape)
    if not reader.has_hits:
        return
    rule, usual = takes.map_rule, usual_input(reader).map_rule
    if rule is None:
        raise InputError(
            f"it holds hits, and the model has no rule that makes maps {takes.map_shape}"
        )
    if usual and not _has(reader, rule.hit_columns):
        raise InputError(
            f'it holds hits for the map rule "{usual.name}", but the model\'s is "{rule.name}", '
            f"which needs {', '.join(rule.hit_columns)}"
        )
    reader.require_columns(rule.slice_columns)


def hits_of(chunk: SliceRange, rule: MapRule) -> Hits:
    prong_counts = chunk.checked_prong_counts()
    hit_counts = chunk.limited(chunk.list_lengths(rule.hit_columns[0]), MAX_HITS, "hits")
    plane, cell, view, energy = (chunk.numbers(name, hit_counts) for name in rule.hit_columns)
    if chunk.reader.has_prong_maps:
        counts = chunk.limited(chunk.list_lengths("assn_prong"), MAX_ASSOCIATIONS, "associations")
        prong, hit = chunk.numbers("assn_prong", counts), chunk.numbers("assn_hit", counts)
    else:
        counts, prong, hit = np.zeros_like(hit_counts), np.empty(0, int), np.empty(0, int)
    vertex = [_per_view(chunk, name, rule.views) for name in rule.slice_columns]
    if isinstance(rule, dune.DuneRule):
        cell, vertex[1] = dune.whole_ticks(cell, vertex[1])
    return Hits(hit_counts, plane, cell, view, energy, prong_counts, counts, prong, hit, *vertex)


def maps_of(chunk: SliceRange, takes: Declaration) -> tuple[SliceBatch, NDArray[np.int32] | None]:
    """Every slice's and prong's map, and the windows of those that are made from hits."""
    require_input(chunk.reader, takes)
    if not (chunk.reader.has_hits and takes.map_rule):
        chunk.checked_prong_counts()
        return chunk.reader.stored_maps(chunk), None
    hits = hits_of(chunk, takes.map_rule)
    return make_maps(**hits._asdict(), shape=takes.map_shape, rule=takes.map_rule)


def selection_of(chunk: SliceRange, takes: Declaration) -> Selection:
    choice = takes.shown_prongs
    energies = chunk.per_prong("prong_energy") if choice.order == "energy" else None
    has_prong_maps = chunk.reader.has_prong_maps
    return select(chunk.maps(takes), energies, choice=choice, has_prong_maps=has_prong_maps)


def _has(reader: Reader, columns: Collection[str]) -> bool:
    return all(name in reader for name in columns)


def _per_view(chunk: SliceRange, name: str, views: int) -> NDArray:
    """A fixed-size array in each entry, or a list of that length."""
    values = chunk.values(name)
    if values.counts is not None:
        return chunk.numbers(name, np.full(len(chunk), views))
    if np.shape(values.data) != (len(chunk), views):
        raise InputError(f"{name} must hold a number for each of {views} views")
    return values.data
