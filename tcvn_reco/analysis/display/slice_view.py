"""Everything about one slice that a display shows, as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.geometry import KNOWN, VIEWS, Floats, Geometry, points
from tcvn_reco.analysis.inputs import Inputs, measured, most_specific, specific_names
from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.errors import InputError
from tcvn_reco.io import Chunk, Labels, Reader
from tcvn_reco.maps import SliceBatch
from tcvn_reco.modelfile import ModelInfo
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.selection import Selection, spread

_KEYS_AT_ONCE = 100_000


@dataclass(frozen=True, eq=False)
class SliceView:
    path: Path
    entry: int
    key: str | None
    """`run:subrun:event:slice`, if the file has keys."""
    maps: SliceBatch
    """The slice's map and those of all its prongs."""
    selection: Selection
    first_pixels: NDArray[np.int64] | None
    """(views, 2): the plane and cell of each view's first pixel."""
    vertex: Floats | None
    """(views, 2): its plane and cell."""
    hits_outside: int
    """Those beyond the map's edges, which the network does not see."""
    prong_energies: Floats
    true_class: str | None
    true_energy: float
    prong_true_classes: list[str | None]
    model: ModelInfo | None
    event_scores: NDArray[np.float32] | None
    prong_scores: NDArray[np.float32] | None
    """Of the coarse classes; -5 where `selection` left something out."""


def find_entry(reader: Reader, which: int | str) -> int:
    """`which` is an entry, or `run:subrun:event:slice`."""
    if not isinstance(which, str):
        if not 0 <= which < len(reader):
            raise InputError(
                f"{reader.path} has {len(reader)} entries, from 0; there is no {which}"
            )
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
        entries = ", ".join(map(str, found[:10]))
        raise InputError(f"{reader.path}: entries {entries} all have the key {which}; choose one")
    if not found:
        first = f"; its first is {_key(reader.read(0, 1)) or 'not stored'}" if len(reader) else ""
        raise InputError(f"{reader.path} has no slice with the key {which}{first}")
    return found[0]


def view_slice(
    inputs: Inputs, reader: Reader, entry: int, model: Classifier | None, geometry: Geometry | None
) -> SliceView:
    """`reader` is one of `inputs`. Without a geometry there is no vertex."""
    chunk, info = reader.read(entry, entry + 1), model.info if model else None
    shape = info.map_shape if info else None
    maps, chosen, windows = chunk.maps(shape), chunk.select(shape), chunk.windows(shape)
    event_scores = prong_scores = first_pixels = vertex = None
    if model:
        scores = model.predict(chosen.batch)
        event_scores = spread(scores.event, chosen.slices)[0]
        prong_scores = spread(scores.prongs_coarse, chosen.prongs)
    if windows is not None and maps.shape[0] == VIEWS and chosen.slices[0]:
        planes = (geometry or KNOWN["nova-far"]).first_planes(windows)
        first_pixels = np.stack([planes[0], windows[0, 1:]], 1)
        if geometry and np.isfinite(place := points(chunk, "vertex")[0]).all():
            vertex = geometry.planes_and_cells(place)
    events, prongs = (info.event, info.prong) if info else (NOVA_EVENT, NOVA_PRONG)
    return SliceView(
        path=reader.path,
        entry=entry,
        key=_key(chunk),
        maps=maps,
        selection=chosen,
        first_pixels=first_pixels,
        vertex=vertex,
        hits_outside=_hits_outside(chunk, maps) if reader.has_hits else 0,
        prong_energies=measured(chunk.prong_energies, len(maps.prongs)),
        true_class=_names(inputs.event_labels(chunk, events), events)[0],
        true_energy=float(measured(chunk.get("true_energy"), 1)[0]),
        prong_true_classes=_names(inputs.prong_labels(chunk, prongs), prongs),
        model=info,
        event_scores=event_scores,
        prong_scores=prong_scores,
    )


def _key(chunk: Chunk) -> str | None:
    return ":".join(str(key[0]) for key in chunk.keys) if "event" in chunk else None


def _names(labels: Labels, classes: Classes) -> list[str | None]:
    names = (*specific_names(classes), None)
    return [names[position] for position in most_specific(labels, classes)]


def _hits_outside(chunk: Chunk, maps: SliceBatch) -> int:
    hits, windows = chunk.hits, chunk.windows(maps.shape)
    assert windows is not None
    row = (hits.plane.astype(int) - windows[0, 0]) // VIEWS
    column = hits.cell.astype(int) - windows[0, 1 + hits.view.astype(int)]
    _, rows, columns = maps.shape
    return int(((row < 0) | (row >= rows) | (column < 0) | (column >= columns)).sum())
