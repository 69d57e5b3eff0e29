"""Everything about one slice that a display shows, as arrays."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.display.placement import Placement
from tcvn_reco.analysis.inputs import (
    Inputs,
    entry_and_slice,
    measured,
    most_specific,
    plain_declaration,
    specific_names,
)
from tcvn_reco.analysis.statistics import Floats
from tcvn_reco.detectors.nova_geometry import Geometry
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, SliceRange
from tcvn_reco.maps import SliceBatch, as_numbers
from tcvn_reco.modelfile import ModelInfo
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.scoring.slices import score
from tcvn_reco.selection import Selection, Status
from tcvn_reco.values import offsets_of

_KEYS_AT_ONCE = 100_000

Which = int | tuple[int, int] | str
"""A slice's position; its entry and its number in that; or `run:subrun:event:slice`."""


@dataclass(frozen=True, eq=False, repr=False)
class SliceView(Brief):
    maps: SliceBatch
    """The slice's map and those of all its prongs."""
    selection: Selection
    placement: Placement
    model: ModelInfo | None
    tables: dict[str, NDArray[np.float32]]
    """The model's, with a row for the slice or for each prong; -5 where unscored."""
    prong_energies: Floats
    truth: dict[str, list[Any]] = field(default_factory=dict)
    """For each output, the slice's or each prong's most specific class, or its number. What is
    unknown is None or NaN."""
    true_energy: float = np.nan
    path: Any = None
    """None for arrays."""
    entry: int = 0
    slice: int = 0
    """Its number in that entry."""
    place: str = ""
    """Where the slice is in its file, in words."""
    key: str | None = None
    """`run:subrun:event:slice`, if the file has keys."""

    def truth_of(self, output: str, row: int = 0) -> Any:
        return self.truth[output][row] if output in self.truth else None


def find_slice(reader: Reader, which: Which) -> int:
    """The position of a slice among all of a file's."""
    if isinstance(which, tuple):
        address = partial(entry_and_slice, reader)
        position = bisect_left(range(len(reader)), which, key=address)
        if position < len(reader) and address(position) == which:
            return position
        entries = address(len(reader) - 1)[0] + 1
        if 0 <= which[0] < entries:
            raise InputError(f"{reader.path}: entry {which[0]} has no slice {which[1]}")
        raise InputError(
            f"{reader.path} has slices in {entries} entries, from 0; not in {which[0]}"
        )
    if not isinstance(which, str):
        if not 0 <= which < len(reader):
            raise InputError(f"{reader.path} has {len(reader)} slices, from 0; there is no {which}")
        return which
    try:
        run, subrun, event, number = map(int, which.split(":"))
    except ValueError:
        raise InputError(f"expected run:subrun:event:slice, four integers, got {which}") from None
    found: list[int] = []
    for chunk in reader.chunks(_KEYS_AT_ONCE):
        matches = [
            key == n for key, n in zip(chunk.keys, (run, subrun, event, number), strict=True)
        ]
        found += (chunk.start + np.flatnonzero(np.all(matches, axis=0))).tolist()
    if len(found) > 1:
        places = "; ".join(map(reader.place, found[:10]))
        raise InputError(f"{reader.path}: {places} all have the key {which}; choose one")
    if not found:
        first = f"; its first is {_key(reader.read(0, 1)) or 'not stored'}" if len(reader) else ""
        raise InputError(f"{reader.path} has no slice with the key {which}{first}")
    return found[0]


def view_slice(
    inputs: Inputs, chunk: SliceRange, at: int, model: Classifier | None, geometry: Geometry | None
) -> SliceView:
    """The slice at the position `at` in a chunk of `inputs`."""
    takes = model.info if model else plain_declaration(chunk.reader)
    maps, chosen = chunk.maps(takes).take([at]), chunk.select(takes)
    rows = {
        "slice": slice(at, at + 1),
        "prong": slice(*offsets_of(chunk.prong_counts)[at : at + 2]),
    }
    shown = maps.keep_prongs(chosen.prongs[rows["prong"]]).take(chosen.slices[rows["slice"]])
    own = Selection(shown, chosen.slice_status[rows["slice"]], chosen.prong_status[rows["prong"]])
    truth, (entry, number) = {}, entry_and_slice(chunk.reader, chunk.start + at)
    for spec in takes.outputs:
        true = inputs.truth(chunk, spec)[rows[spec.per]]
        if spec.classes:
            names = (*specific_names(spec.classes), None)
            true = [names[position] for position in most_specific(true, spec.classes)]
        truth[spec.name] = list(true)
    return SliceView(
        maps=maps,
        selection=own,
        placement=Placement.of(chunk, at, takes, geometry),
        model=model.info if model else None,
        tables=score(model, own) if model else {},
        prong_energies=measured(chunk.per_prong("prong_energy"), len(chosen.prongs))[rows["prong"]],
        truth=truth,
        true_energy=float(measured(chunk.get("true_energy"), len(chunk))[at]),
        path=chunk.reader.path,
        entry=entry,
        slice=number,
        place=chunk.reader.place(chunk.start + at),
        key=_key(chunk, at),
    )


def view_maps(maps: ArrayLike | SliceBatch, which: Which, model: Classifier | None) -> SliceView:
    """One slice of a batch, or from its dense maps. A model scores all that it is given."""
    if not isinstance(maps, SliceBatch):
        dense = as_numbers(maps, "maps")
        if not 3 <= dense.ndim <= 5:
            raise InputError(
                "expected maps (1 + prongs, views, rows, columns), or one (views, rows, columns), "
                f"got the shape {dense.shape}"
            )
        maps = SliceBatch.from_dense(list(dense[(None,) * (5 - dense.ndim)]))
    if isinstance(which, str | tuple) or not 0 <= which < len(maps):
        raise InputError(f"the maps are of {len(maps)} slices, from 0; there is no {which}")
    one = maps.take([which])
    if not all(np.isfinite(each.values).all() for each in (one.slices, one.prongs)):
        raise InputError("a pixel's value is not finite")
    statuses = (np.full(count, Status.SCORED, np.int32) for count in (1, len(one.prongs)))
    everything, info = Selection(one, *statuses), model.info if model else None
    tables, energies = score(model, everything) if model else {}, np.full(len(one.prongs), np.nan)
    return SliceView(one, everything, Placement.in_pixels(one.shape[0]), info, tables, energies)


def _key(chunk: SliceRange, at: int = 0) -> str | None:
    return ":".join(str(key[at]) for key in chunk.keys) if "event" in chunk else None
