"""The filter that comes before the network."""

from __future__ import annotations

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.framework import Chunk, Filter, Parameters

_DIRECTIONS = ("prong_dir_x", "prong_dir_y", "prong_dir_z")


class Preselection(Filter):
    """Passes slices with enough hits and prongs, whose momentum is not too far from the beam.

    pT/p is the file's `ptp`, or else that of the sum of the prongs' directions weighted by their
    energies, with the beam along z. A slice that has neither passes that cut. An input
    that lacks what a cut needs is refused.
    """

    class Config(Parameters):
        minHits: int = pydantic.Field(15, ge=0, description="0 turns the cut off")
        minProngs: int = pydantic.Field(1, ge=0, description="0 turns the cut off")
        maxPtP: float | None = pydantic.Field(
            0.95, gt=0, description="pT/p must be below this; @nil turns the cut off"
        )

    config: Config

    def check_input(self, input_: io.Reader) -> None:
        if self.config.minHits and not (input_.has_hits or "nhit" in input_):
            raise InputError(f"{input_.path} does not count its hits; set minHits: 0")
        if self.config.minProngs and not (input_.has_prong_maps or "prong_energy" in input_):
            raise InputError(f"{input_.path} has no prongs; set minProngs: 0")
        has_prongs = all(name in input_ for name in ("prong_energy", *_DIRECTIONS))
        if self.config.maxPtP and not (has_prongs or "ptp" in input_):
            raise InputError(
                f"{input_.path} has neither ptp nor prongs' energies and directions; set "
                "maxPtP: @nil"
            )

    def filter(self, chunk: Chunk) -> NDArray[np.bool_]:
        passed = chunk.item_counts >= self.config.minProngs
        if self.config.minHits:
            passed &= _hit_counts(chunk) >= self.config.minHits
        if self.config.maxPtP:
            passed &= ~(_transverse_fraction(chunk) >= self.config.maxPtP)
        return passed


def _hit_counts(chunk: Chunk) -> NDArray[np.integer]:
    if chunk.input.has_hits:
        return chunk.records.list_lengths("hit_view")[chunk.rows]
    return chunk["nhit"]


def _transverse_fraction(chunk: Chunk) -> NDArray[np.floating]:
    if "ptp" in chunk:
        return chunk["ptp"]
    owners = np.repeat(np.arange(len(chunk)), chunk.item_counts)
    energies = chunk.flat("prong_energy")
    x, y, z = (np.bincount(owners, energies * chunk.flat(d), len(chunk)) for d in _DIRECTIONS)
    with np.errstate(invalid="ignore"):
        return np.hypot(x, y) / np.sqrt(x**2 + y**2 + z**2)
