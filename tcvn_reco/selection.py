"""Which slices and prongs are scored: one rule for the producer, training and analysis."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.maps import SliceBatch, offsets_of

NOT_FILLED = -5
"""NOvA's value for a field that holds no result."""

MAX_SCORED_PRONGS = 10
STATUS_DTYPE = np.int32


class Status(IntEnum):
    """Why a slice or prong has, or lacks, scores. The numbers are stored in output files."""

    SCORED = 0
    NO_MAP = 1  # its map is missing or blank
    BEYOND_LIMIT = 2  # a prong that is not among the most energetic
    SLICE_NOT_SCORED = 3  # a prong whose slice has no map
    SCORED_WITHOUT_PRONGS = 4  # a slice from a file that holds no prong maps
    REJECTED = 5  # by a filter, or skipped after an error
    NOT_READ = 6  # outside the entries that the job read
    OTHER_VERTEX = 7  # a prong of a vertex other than the slice's first


def is_scored(status: NDArray[np.integer]) -> NDArray[np.bool_]:
    return (status == Status.SCORED) | (status == Status.SCORED_WITHOUT_PRONGS)


@dataclass(frozen=True, eq=False)
class Selection:
    """The maps to score, and a status for every slice and prong that they were chosen from."""

    batch: SliceBatch
    slice_status: NDArray[np.int32]
    prong_status: NDArray[np.int32]

    @property
    def slices(self) -> NDArray[np.bool_]:
        """Which of the original slices are in `batch`."""
        return is_scored(self.slice_status)

    @property
    def prongs(self) -> NDArray[np.bool_]:
        """Which of the original prongs are in `batch`."""
        return is_scored(self.prong_status)


def spread(values: NDArray, chosen: NDArray[np.bool_]) -> NDArray:
    """Rows of `values` placed where `chosen` is true, with `NOT_FILLED` elsewhere."""
    result = np.full((len(chosen), *values.shape[1:]), NOT_FILLED, values.dtype)
    result[chosen] = values
    return result


def select(
    batch: SliceBatch,
    energies: NDArray[np.floating] | None = None,
    *,
    max_prongs: int = MAX_SCORED_PRONGS,
    has_prong_maps: bool = True,
) -> Selection:
    """Leave out blank maps, then keep each slice's most energetic prongs, in stored order.

    Ties, and all prongs if `energies` is None, are ranked by stored order.
    """
    filled = batch.slices.sizes > 0
    scored = Status.SCORED if has_prong_maps else Status.SCORED_WITHOUT_PRONGS
    slice_status = np.where(filled, scored, Status.NO_MAP).astype(STATUS_DTYPE)

    owners = batch.prong_owners
    prong_status = np.full(len(owners), Status.SCORED, STATUS_DTYPE)
    prong_status[~filled[owners]] = Status.SLICE_NOT_SCORED
    prong_status[batch.prongs.sizes == 0] = Status.NO_MAP

    ranked = np.flatnonzero(prong_status == Status.SCORED)
    if energies is not None:
        ranked = ranked[np.lexsort((-energies[ranked].astype(np.float64), owners[ranked]))]
    firsts = offsets_of(np.bincount(owners[ranked], minlength=len(batch)))
    ranks = np.arange(len(ranked)) - firsts[owners[ranked]]
    prong_status[ranked[ranks >= max_prongs]] = Status.BEYOND_LIMIT

    if prong_status.any():
        batch = batch.keep_prongs(prong_status == Status.SCORED)
    return Selection(batch if filled.all() else batch.take(filled), slice_status, prong_status)
