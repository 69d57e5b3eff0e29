"""Prongs' maps turned onto a common axis, and their saliency averaged by class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.geometry import VIEWS, Floats, Geometry, pixel_places, project
from tcvn_reco.analysis.statistics import Tally, ratio
from tcvn_reco.errors import InputError
from tcvn_reco.maps import SparseMaps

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


def align(maps: SparseMaps, frames: Frames) -> NDArray[np.float32]:
    """(prongs, views, `ALONG`, `ACROSS`): each bin's mean pixel value, with empty pixels as 0."""
    if maps.shape[0] != VIEWS or len(maps) != len(frames.axes):
        raise InputError(
            f"expected {len(frames.axes)} maps of two views, got {len(maps)} {maps.shape}"
        )
    owner, view, place = pixel_places(maps)
    usable = frames.defined[owner, view]
    owner, view, place, values = owner[usable], view[usable], place[usable], maps.values[usable]
    parts = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in _PARTS))
    centre = frames.corners[owner, view] + place * frames.pixel_size
    z, t = (centre[:, i, None] + parts[i].ravel() * frames.pixel_size[i] for i in (0, 1))
    cosine, sine = frames.axes[owner, view].T[..., None]
    row = np.floor((z * cosine + t * sine - ALONG_EDGES[0]) / _STEPS[0])
    column = np.floor((t * cosine - z * sine - ACROSS_EDGES[0]) / _STEPS[1])
    inside = (row >= 0) & (row < len(ALONG)) & (column >= 0) & (column < len(ACROSS))
    bins = ((owner * VIEWS + view)[:, None] * len(ALONG) + row) * len(ACROSS) + column
    share = frames.pixel_size.prod() / _STEPS.prod() / np.prod(_PARTS)
    weights = np.broadcast_to(values[:, None] * share, inside.shape)[inside]
    shape = len(maps), VIEWS, len(ALONG), len(ACROSS)
    sums = np.bincount(bins[inside].astype(np.int64), weights, int(np.prod(shape)))
    return sums.reshape(shape).astype(np.float32)


def integrate(aligned: NDArray[np.floating], gaussian: bool = False) -> Floats:
    """Over the last axis, across the prong: in the values' unit × cm."""
    weights = np.exp(-0.5 * (ACROSS / PROFILE_WIDTH) ** 2) if gaussian else np.ones(len(ACROSS))
    return aligned @ weights * _STEPS[1]


class SaliencyByClass:
    """The paper's last step. The tables' first axis is the prong's class, and the next the score.

    An extra last row holds all prongs together.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes, size = tuple(classes), len(classes)
        self.maps = Tally((size + 1, VIEWS), (size, len(ALONG), len(ACROSS)))
        """For each view."""
        self.profiles = Tally((size + 1,), (size, 2, len(ALONG)))
        """Flat and Gaussian-weighted, each prong's views averaged."""
        self.energy = Tally((size + 1,), (len(ALONG),))
        """The flat profile of the prongs' own counts, which no model enters."""
        self.first_hit = Tally((size + 1,))
        """Where that profile begins, in cm."""

    def add(
        self,
        gradients: Sequence[SparseMaps],
        maps: SparseMaps,
        frames: Frames,
        classes: NDArray[np.int64],
    ) -> None:
        aligned = np.stack([align(each, frames) for each in gradients], 2)
        defined = frames.defined
        views = np.maximum(defined.sum(1), 1)
        profiles = np.stack([integrate(aligned), integrate(aligned, gaussian=True)], -2).sum(1)
        energy = integrate(align(maps, frames)).sum(1)
        own = np.where(defined.any(1), classes, -1)
        for rows in (own, np.where(own < 0, -1, len(self.classes))):
            for view in range(VIEWS):
                self.maps.add((rows, np.where(defined[:, view], view, -1)), aligned[:, view])
            self.profiles.add([rows], profiles / views[:, None, None, None])
            self.energy.add([rows], energy / views[:, None])
            self.first_hit.add([np.where(energy.any(1), rows, -1)], ALONG[(energy > 0).argmax(1)])

    def grid(self, own_class: bool) -> Floats:
        """(positive, negative, `ALONG`, `ACROSS`): Figure 6, with both views averaged.

        The diagonal holds each score's map, and the rest the row's less the column's. With
        `own_class`, a row is over the prongs of its class; otherwise over all.
        """
        size = len(self.classes)
        means = ratio(self.maps.sum.sum(1), self.maps.count.sum(1)[:, None, None, None])
        means = means[:size] if own_class else means[[size] * size]
        positive = means[range(size), range(size)]
        return positive[:, None] - means * (1 - np.eye(size))[..., None, None]

    def numbers(self) -> dict[str, object]:
        return {
            "classes": self.classes,
            "along_cm": ALONG,
            "profiles": {"values": ["flat", "gaussian"], **self.profiles.numbers()},
            "energy": self.energy.numbers(),
            "first_hit_cm": self.first_hit.numbers(),
        }
