"""Which slices and prongs are scored: one rule for the producer, training and analysis."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tcvn_reco import _core
from tcvn_reco.maps import SliceBatch
from tcvn_reco.settings import Settings, flag, number, one_of, setting

NOT_FILLED = -5
"""NOvA's value for a field that holds no result."""

MAX_SCORED_PRONGS = 10
STATUS_DTYPE = np.int32


class Status(IntEnum):
    """Why a slice or prong has, or lacks, scores. The numbers are stored in output files."""

    SCORED = 0
    NO_MAP = 1  # its map is missing or blank
    BEYOND_LIMIT = 2  # a prong past the model's limit
    SLICE_NOT_SCORED = 3  # a prong whose slice has no map
    SCORED_WITHOUT_PRONGS = 4  # a slice from a file that holds no prong maps
    REJECTED = 5  # by a filter, or skipped after an error
    NOT_READ = 6  # outside the entries that the job read
    OTHER_VERTEX = 7  # a prong of a vertex other than the slice's first
    NO_SLICE = 8  # a prong that belongs to none of its entry's slices


@dataclass(frozen=True)
class ProngChoice(Settings):
    """Which of a slice's prongs a model is shown.

    Attributes:
        limit: At most this many.
        order: Those with the most "energy", or the first in "stored" order. Ties, and prongs
            without energies, go by stored order.
        blanks: Whether a prong whose map is blank is shown too.
        alone: Whether the network sees each prong with only its slice beside it, and each slice
            with no prong: a baseline that shows what context adds.
    """

    limit: int = setting(number(int, 0, 2**31 - 1), MAX_SCORED_PRONGS)
    order: Literal["energy", "stored"] = setting(one_of("energy", "stored"), "energy")
    blanks: bool = setting(flag, False)
    alone: bool = setting(flag, False)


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
    choice: ProngChoice | None = None,
    max_prongs: int | None = None,
    has_prong_maps: bool = True,
) -> Selection:
    """Leave out slices whose map is blank, and choose the prongs of the others.

    Args:
        batch: A map for every slice and prong.
        energies: One for each prong, flat.
        choice: A model's `info.shown_prongs`. The default keeps the ten most energetic prongs
            that are not blank.
        max_prongs: Replaces the limit of `choice`.
        has_prong_maps: False if the prongs' maps are blank only because the file has none.

    Returns:
        The maps to score, in stored order, and the statuses.
    """
    choice = choice or ProngChoice()
    choice = replace(
        choice,
        limit=choice.limit if max_prongs is None else max_prongs,
        blanks=choice.blanks and has_prong_maps,
    )
    slice_status, prong_status = _core.choose(
        batch.slices.sizes, batch.prongs.sizes, batch.prong_counts, energies, choice
    )
    filled = slice_status == Status.SCORED
    if not has_prong_maps:
        slice_status[filled] = Status.SCORED_WITHOUT_PRONGS
    if prong_status.any():
        batch = batch.keep_prongs(prong_status == Status.SCORED)
    return Selection(batch if filled.all() else batch.take(filled), slice_status, prong_status)
