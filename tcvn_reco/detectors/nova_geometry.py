"""Where the planes and cells of NOvA, or of a detector like it, lie."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.parameters import Parameters

Floats = NDArray[np.float64]

VIEWS = NovaRule.views
"""The views interleave, so a map's row spans this many planes."""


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


KNOWN = {
    "stand-in": Geometry(
        planePitch=6.64, cellPitch=3.97, firstPlaneZ=3.32, centreCell=(191.5, 191.5)
    ),
    "nova-far": Geometry(planePitch=6.664, cellPitch=3.97, firstPlaneZ=0, centreCell=(192, 191)),
}


def project(points: Floats) -> Floats:
    """(..., views, 2): points or directions (..., 3) as (z, x) and (z, y)."""
    return points[..., [[2, 0], [2, 1]]]
