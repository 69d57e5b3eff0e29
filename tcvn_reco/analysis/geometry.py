"""Finds a file's geometry, and reads its vertices, starts and directions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.statistics import Floats
from tcvn_reco.detectors.nova_geometry import KNOWN, VIEWS, Geometry, project
from tcvn_reco.errors import Configuration, InputError
from tcvn_reco.io import Reader, ReadError, SliceRange
from tcvn_reco.jobfiles import read_job
from tcvn_reco.maps import SparseMaps
from tcvn_reco.parameters import validate
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.selection import NOT_FILLED

_SLICES_TO_FIT = 200
_TOLERATED_MISFIT = 13.0  # cm, a row


GeometrySource = Geometry | Mapping[str, Any] | str | os.PathLike[str]
"""A geometry, its fields, the name of a known one, or a FHiCL file with the fields."""


def load_geometry(source: GeometrySource) -> Geometry:
    if isinstance(source, Geometry):
        return source
    if isinstance(source, str) and source in KNOWN:
        return KNOWN[source]
    if not (isinstance(source, Mapping) or Path(source).is_file()):
        raise InputError(f"the geometry {source} is no file, nor one of {', '.join(KNOWN)}")
    fields = source if isinstance(source, Mapping) else read_job(source).to_dict()
    try:
        return validate(Geometry, dict(fields))
    except Configuration as error:
        raise InputError(f"the geometry is invalid:\n{error}") from None


def has_points(reader: Reader, name: str) -> bool:
    return all(f"{name}_{axis}" in reader for axis in "xyz")


def points(chunk: SliceRange, name: str) -> Floats:
    """(n, 3): `vertex`, `prong_start` or `prong_dir`; NaN where the file has none."""
    per_prong = name.startswith("prong_")
    count = int(chunk.prong_counts.sum()) if per_prong else len(chunk)
    if not has_points(chunk.reader, name):
        return np.full((count, 3), np.nan)
    read = chunk.per_prong if per_prong else chunk.get
    found = np.stack([np.asarray(read(f"{name}_{axis}"), float) for axis in "xyz"], 1)
    # One coordinate may well be -5 cm; only all three mean "not filled".
    found[(found == NOT_FILLED).all(1) | ~np.isfinite(found).all(1)] = np.nan
    return found


def pixel_places(maps: SparseMaps) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
    """Each filled pixel's map, its view, and its (row, column)."""
    view, row, column = np.unravel_index(maps.pixels, maps.shape)
    owner = np.repeat(np.arange(len(maps)), maps.sizes)
    return owner, view, np.stack([row, column], 1).astype(float)


def fitting_geometry(reader: Reader, takes: Declaration | None = None) -> Geometry | None:
    """The known geometry that puts the file's prong starts, or else its vertices, on hits.

    Files do not say which detector they describe, and a wrong guess would move every origin.
    """
    chunk = reader.read(0, _SLICES_TO_FIT)
    try:
        misfits = {name: misfit(geometry, chunk, takes) for name, geometry in KNOWN.items()}
    except ReadError:  # one faulty slice must not keep the others from being displayed
        return None
    best = min(misfits, key=misfits.__getitem__)
    return KNOWN[best] if misfits[best] < _TOLERATED_MISFIT else None


def misfit(geometry: Geometry, chunk: SliceRange, takes: Declaration | None = None) -> float:
    """The median distance in a view from a start or vertex to its map's nearest hit, in cm."""
    batch, windows = chunk.maps(takes), chunk.windows(takes)
    if windows is None or batch.shape[0] != VIEWS:
        return np.inf
    maps, origins = batch.prongs, points(chunk, "prong_start")
    if maps.sizes.any() and np.isfinite(origins).any():
        windows = windows[batch.prong_owners]
    else:
        maps, origins = batch.slices, points(chunk, "vertex")
    owner, view, place = pixel_places(maps)
    first = (geometry.corners(windows) - project(origins))[owner, view]
    nearest = np.full((len(maps), VIEWS), np.nan)
    np.fmin.at(nearest, (owner, view), np.hypot(*(first + place * geometry.pixel_size).T))
    found = nearest[np.isfinite(nearest)]
    return float(np.median(found)) if len(found) else np.inf
