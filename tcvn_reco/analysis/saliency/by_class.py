"""Aligned saliency, averaged by class."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.csr import on_common_pixels
from tcvn_reco.analysis.saliency.alignment import ACROSS, ALONG, MAX_LENGTH, Frames, Points
from tcvn_reco.analysis.statistics import Floats, Tally, ratio
from tcvn_reco.maps import SparseMaps

NEAR = 20.0
"""How far from the origin, in cm, a gap before a photon's first hit is looked for."""

REACH = 0.9
"""A profile's reach is the distance within which this share of its magnitude lies."""


class SaliencyByClass(Brief):
    """The paper's last step. The tables' first axis is the prong's class, and the next the score.

    An extra last row holds all prongs together.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes, size = tuple(classes), len(classes)
        self.map_sums = np.zeros((size + 1, size, len(ALONG), len(ACROSS)))
        self.map_counts = np.zeros(size + 1, np.int64)
        """Each view of a prong counts as a map."""
        self.profiles = Tally((size + 1,), (size, 2, len(ALONG)))
        """Flat and Gaussian-weighted, each prong's views averaged."""
        self.energy = Tally((size + 1,), (len(ALONG),))
        """The flat profile of the prongs' own counts, which no model enters."""
        self.first_hit = Tally((size + 1,))
        """Where that profile begins, in cm."""
        # Each of these is measured prong by prong, so its mean has an ordinary standard error.
        self.near_origin = Tally((size + 1,), (size, size))
        """One score's flat profile less another's, averaged within `NEAR` of the origin."""
        self.reach = Tally((size + 1,))
        """The reach, in cm, of the flat profile of the prong's own class's score."""
        self.middle = Tally((size + 1,), (4,))
        """That profile's mean over the near and the far half of the middle third of
        `MAX_LENGTH`; then each of those less half of the other."""

    def add(
        self,
        gradients: Sequence[SparseMaps],
        maps: SparseMaps,
        frames: Frames,
        classes: NDArray[np.int64],
    ) -> None:
        """`gradients` has a map of each prong for each score. `classes` may not be negative."""
        filled, values = on_common_pixels(gradients)
        points, size, views = Points.of(filled, frames), len(self.classes), frames.defined.sum(1)
        cells, shape = (
            (classes[points.prong], points.row, points.column),
            (size, len(ALONG), len(ACROSS)),
        )
        sums = np.moveaxis(points.sums(cells, shape, values), -1, 1)
        counts = np.bincount(classes.repeat(views), minlength=size)
        self.map_sums += np.concatenate([sums, sums.sum(0, keepdims=True)])
        self.map_counts += np.append(counts, counts.sum())

        own, views = np.where(views > 0, classes, -1), np.maximum(views, 1)
        profiles = np.stack([points.profiles(len(own), values, g) for g in (False, True)], -2)
        profiles /= views[:, None, None, None]
        energy = Points.of(maps, frames).profiles(len(own), maps.values)
        own_score = profiles[np.arange(len(own)), own, 0]
        running = np.abs(own_score).cumsum(1)
        reach = ALONG[(running >= REACH * running[:, -1:]).argmax(1)]
        at_origin = _band(profiles[:, :, 0], -NEAR, NEAR)
        near, far = (_band(own_score, n * MAX_LENGTH / 6, (n + 1) * MAX_LENGTH / 6) for n in (2, 3))
        for rows in (own, np.where(own < 0, -1, len(self.classes))):
            self.profiles.add([rows], profiles)
            self.energy.add([rows], energy / views[:, None])
            self.first_hit.add([np.where(energy.any(1), rows, -1)], ALONG[(energy > 0).argmax(1)])
            self.near_origin.add([rows], at_origin[:, :, None] - at_origin[:, None])
            self.reach.add([np.where(running[:, -1] > 0, rows, -1)], reach)
            self.middle.add([rows], np.stack([near, far, near - far / 2, far - near / 2], 1))

    def grid(self, own_class: bool) -> Floats:
        """(positive, negative, `ALONG`, `ACROSS`): Figure 6, with both views averaged.

        The diagonal holds each score's map, and the rest the row's less the column's. With
        `own_class`, a row is over the prongs of its class; otherwise over all.
        """
        size = len(self.classes)
        means = ratio(self.map_sums, self.map_counts[:, None, None, None])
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
            "reach_cm": self.reach.numbers(),
        }


def _band(profiles: Floats, low: float, high: float) -> Floats:
    """The mean over a range of distances, which are the last axis."""
    return profiles[..., (low <= ALONG) & (high > ALONG)].mean(-1)
