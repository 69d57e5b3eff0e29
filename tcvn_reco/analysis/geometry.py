"""Where a map's pixels lie in the detector."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import fhicl
from tcvn_reco.errors import Configuration, InputError
from tcvn_reco.io import Chunk, Reader, ReadError
from tcvn_reco.maps import MapShape, SparseMaps
from tcvn_reco.parameters import Parameters, validate
from tcvn_reco.selection import NOT_FILLED

Floats = NDArray[np.float64]

VIEWS = 2
"""The views interleave, so a map's row spans this many planes."""

MEV_PER_COUNT = 1000 * 2100 * 1.322e-4 / 255

_SLICES_TO_FIT = 200
_TOLERATED_MISFIT = 13.0  # cm, a row


class Geometry(Parameters):
    """A detector of planes along z that measure x and y in turn. Lengths are in cm."""

    planePitch: float = pydantic.Field(gt=0, allow_inf_nan=False)
    cellPitch: float = pydantic.Field(gt=0, allow_inf_nan=False)
    firstPlaneZ: float = pydantic.Field(allow_inf_nan=False, description="Of plane 0's centre")
    centreCell: tuple[pydantic.FiniteFloat, pydantic.FiniteFloat] = pydantic.Field(
        description="The cell numbers at x = 0 and at y = 0"
    )
    xPlanes: Literal["odd", "even"] = "odd"

    def first_planes(self, windows: NDArray[np.integer]) -> NDArray[np.int64]:
        """(maps, views): the plane of each view's row 0."""
        parity = np.array([1, 0] if self.xPlanes == "odd" else [0, 1])
        return windows[:, :1] + (parity - windows[:, :1]) % VIEWS

    def corners(self, windows: NDArray[np.integer]) -> Floats:
        """(maps, views, 2): z, and x or y, of the centre of each view's first pixel."""
        z = self.firstPlaneZ + self.planePitch * self.first_planes(windows)
        return np.stack([z, self.cellPitch * (windows[:, 1:] - np.array(self.centreCell))], -1)

    @property
    def pixel_size(self) -> Floats:
        """Along z, and across."""
        return np.array([VIEWS * self.planePitch, self.cellPitch])

    def planes_and_cells(self, points: Floats) -> Floats:
        """(..., views, 2): the plane and cell numbers of points (..., 3), not rounded."""
        origin = np.array([self.firstPlaneZ, 0])
        numbers = (project(points) - origin) / (self.planePitch, self.cellPitch)
        numbers[..., 1] += self.centreCell
        return numbers


GeometrySource = Geometry | Mapping[str, Any] | str | os.PathLike[str]
"""A geometry, its fields, the name of a known one, or a FHiCL file with the fields."""

KNOWN = {
    "stand-in": Geometry(
        planePitch=6.64, cellPitch=3.97, firstPlaneZ=3.32, centreCell=(191.5, 191.5)
    ),
    "nova-far": Geometry(planePitch=6.664, cellPitch=3.97, firstPlaneZ=0, centreCell=(192, 191)),
}


def load_geometry(source: GeometrySource) -> Geometry:
    if isinstance(source, Geometry):
        return source
    if isinstance(source, str) and source in KNOWN:
        return KNOWN[source]
    if not (isinstance(source, Mapping) or Path(source).is_file()):
        raise InputError(f"the geometry {source} is no file, nor one of {', '.join(KNOWN)}")
    fields = source if isinstance(source, Mapping) else fhicl.load(source)
    try:
        return validate(Geometry, dict(fields))
    except Configuration as error:
        raise InputError(f"the geometry is invalid:\n{error}") from None


def project(points: Floats) -> Floats:
    """(..., views, 2): points or directions (..., 3) as (z, x) and (z, y)."""
    return points[..., [[2, 0], [2, 1]]]


def has_points(reader: Reader, name: str) -> bool:
    return all(f"{name}_{axis}" in reader for axis in "xyz")


def points(chunk: Chunk, name: str) -> Floats:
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


def fitting_geometry(reader: Reader, shape: MapShape | None = None) -> Geometry | None:
    """The known geometry that puts the file's prong starts, or else its vertices, on hits.

    Files do not say which detector they describe, and a wrong guess would move every origin.
    """
    chunk = reader.read(0, _SLICES_TO_FIT)
    try:
        misfits = {name: misfit(geometry, chunk, shape) for name, geometry in KNOWN.items()}
    except ReadError:  # one faulty slice must not keep the others from being displayed
        return None
    best = min(misfits, key=misfits.__getitem__)
    return KNOWN[best] if misfits[best] < _TOLERATED_MISFIT else None


def misfit(geometry: Geometry, chunk: Chunk, shape: MapShape | None = None) -> float:
    """The median distance in a view from a start or vertex to its map's nearest hit, in cm."""
    batch, windows = chunk.maps(shape), chunk.windows(shape)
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
