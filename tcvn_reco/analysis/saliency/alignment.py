"""Prongs' maps turned onto a common axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from tcvn_reco.analysis.geometry import pixel_places
from tcvn_reco.analysis.statistics import Floats, ratio
from tcvn_reco.detectors.nova_geometry import VIEWS, Geometry, project
from tcvn_reco.errors import InputError
from tcvn_reco.maps import SparseMaps
from tcvn_reco.values import offsets_of

MAX_LENGTH = 488.0
MAX_ENERGY = 4.0
"""The paper's limits on a prong, in cm and GeV."""

ALONG_EDGES = np.arange(-20.0, 561.0, 10.0)
ACROSS_EDGES = np.arange(-102.0, 103.0, 4.0)
ALONG, ACROSS = ((edges[1:] + edges[:-1]) / 2 for edges in (ALONG_EDGES, ACROSS_EDGES))
"""The centres of the aligned grid's bins, in cm from the origin."""

PROFILE_WIDTH = 10.0
"""The standard deviation, in cm, of the Gaussian weight across the axis."""

_STEPS = np.array([ALONG[1] - ALONG[0], ACROSS[1] - ACROSS[0]])
_PARTS = (6, 2)  # a pixel is spread over this many points, so that turning it leaves no holes


@dataclass(frozen=True, eq=False)
class Frames:
    """Each prong's axis in each view. Arrays are (prongs, views, 2), as (z, x) or (z, y)."""

    corners: Floats
    """From the origin to the centre of the map's first pixel, in cm."""
    axes: Floats
    """Unit vectors; NaN if the prong points straight out of the view."""
    pixel_size: Floats

    @classmethod
    def of(
        cls, geometry: Geometry, windows: NDArray[np.integer], origins: Floats, directions: Floats
    ) -> Frames:
        """From each prong's window (its slice's), origin (x, y, z) and direction."""
        flat = project(np.asarray(directions, float))
        axes = ratio(flat, np.linalg.norm(flat, axis=-1, keepdims=True))
        corners = geometry.corners(np.asarray(windows)) - project(np.asarray(origins, float))
        return cls(corners, axes, geometry.pixel_size)

    @property
    def defined(self) -> NDArray[np.bool_]:
        """(prongs, views)."""
        return np.isfinite((self.corners + self.axes).sum(-1))


class Points(NamedTuple):
    """The points over which some maps' pixels are spread, and the bins that they fall in."""

    pixel: NDArray[np.int64]
    prong: NDArray[np.int64]
    view: NDArray[np.int64]
    row: NDArray[np.int64]
    column: NDArray[np.int64]
    share: float
    """A point's area, over a bin's."""

    @classmethod
    def of(cls, maps: SparseMaps, frames: Frames) -> Points:
        if maps.shape[0] != VIEWS or len(maps) != len(frames.axes):
            raise InputError(
                f"expected {len(frames.axes)} maps of two views, got {len(maps)} {maps.shape}"
            )
        owner, view, place = pixel_places(maps)
        parts = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in _PARTS))
        centre = frames.corners[owner, view] + place * frames.pixel_size
        z, t = (centre[:, i, None] + parts[i].ravel() * frames.pixel_size[i] for i in (0, 1))
        cosine, sine = frames.axes[owner, view].T[..., None]
        row = (z * cosine + t * sine - ALONG_EDGES[0]) / _STEPS[0]
        column = (t * cosine - z * sine - ACROSS_EDGES[0]) / _STEPS[1]
        inside = (row >= 0) & (row < len(ALONG)) & (column >= 0) & (column < len(ACROSS))
        pixel = np.repeat(np.arange(len(owner)), inside.sum(1))
        share = frames.pixel_size.prod() / _STEPS.prod() / np.prod(_PARTS)
        bins = (each[inside].astype(np.int64) for each in (row, column))
        return cls(pixel, owner[pixel], view[pixel], next(bins), next(bins), share)

    def sums(
        self,
        cells: Sequence[NDArray[np.int64]],
        shape: tuple[int, ...],
        values: NDArray[np.floating],
        weights: Floats | float = 1.0,
    ) -> Floats:
        """Add the pixels' `values` (pixels, ...) into a table, where each point has its `cells`."""
        shares = np.full(len(self.pixel), self.share) * weights
        places = (
            np.ravel_multi_index(cells, shape),
            offsets_of(np.bincount(self.pixel, None, len(values))),
        )
        spread = csc_array((shares, *places), (math.prod(shape), len(values)))
        return (spread @ values.astype(float)).reshape(shape + values.shape[1:])

    def profiles(self, prongs: int, values: NDArray[np.floating], gaussian: bool = False) -> Floats:
        """(prongs, ..., `ALONG`): integrated across the prong, and summed over its views."""
        across = np.exp(-0.5 * (ACROSS / PROFILE_WIDTH) ** 2) if gaussian else np.ones(len(ACROSS))
        weights = _STEPS[1] * across[self.column]
        sums = self.sums((self.prong, self.row), (prongs, len(ALONG)), values, weights)
        return np.moveaxis(sums, 1, -1)
