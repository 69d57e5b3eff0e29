"""An analysis's weights, cuts and exposure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.statistics import Floats
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, ReadError, SliceRange
from tcvn_reco.storage.exposure import total_pot

Expressions = str | Sequence[str]
"""Columns, or expressions over columns."""


def listed(expressions: Expressions) -> tuple[str, ...]:
    return (expressions,) if isinstance(expressions, str) else tuple(expressions)


def is_per_prong(chunk: SliceRange, expression: str) -> bool:
    """Whether it gives a list for each slice. One that is not of the slice's prongs is refused."""
    counts = chunk.values(expression).counts
    if counts is not None and (counts != chunk.prong_counts).any():
        raise ReadError(
            f"{chunk.reader.path}: {expression} gives a list that is not one for each prong; make "
            "one number of it, as with any(...) or sum(...)"
        )
    return counts is not None


def for_entries(chunk: SliceRange, expression: str, per: str) -> NDArray:
    """A number for each `slice` or `prong`. A prong takes its slice's, if it has none."""
    values = chunk.per_prong(expression) if per == "prong" else chunk.per_slice(expression)
    assert values is not None, "`Reader.require` comes first"
    return values


@dataclass(frozen=True)
class Weighting:
    """Which entries count, and how much. A slice's weight is the product of `weights`."""

    weights: tuple[str, ...] = ()
    cuts: tuple[str, ...] = ()

    def cuts_passed(self, chunk: SliceRange, per: str) -> NDArray[np.int64]:
        """How many cuts in a row each `slice` or `prong` passes. One on prongs passes any slice."""
        count = len(chunk) if per == "slice" else int(chunk.prong_counts.sum())
        passed = np.zeros(count, np.int64)
        for position, cut in enumerate(self.cuts):
            passes = passed == position
            if per == "prong" or not is_per_prong(chunk, cut):
                passes &= np.nan_to_num(for_entries(chunk, cut, per)) != 0
            passed += passes
        return passed

    def of_slices(self, chunk: SliceRange) -> Floats:
        """Each slice's weight; NaN for one that has no valid weight, and that the cuts remove."""
        product = np.ones(len(chunk))
        for weight in self.weights:
            values = chunk.per_slice(weight).astype(float)
            invalid = ~np.isfinite(values) | (values < 0)
            for at in np.flatnonzero(
                invalid & (self.cuts_passed(chunk, "slice") == len(self.cuts))
            ):
                raise ReadError(
                    f"{chunk.reader.path}: slice {chunk.start + at} has the weight {values[at]:g} "
                    f"from {weight}; a weight must be finite and not negative, so cut such slices "
                    "away, or give them one with where(CONDITION, WEIGHT, OTHERWISE)"
                )
            product *= np.where(invalid, np.nan, values)
        return product


def check_options(pot: float | None, min_score: float | None) -> None:
    """Refuse an exposure or a score that means nothing."""
    if pot is not None and not 0 < pot < math.inf:
        raise InputError(f"the exposure must be a positive number of POT, got {pot}")
    if min_score is not None and not math.isfinite(min_score):
        raise InputError(f"the minimum score must be a finite number, got {min_score}")


def recorded_pot(reader: Reader) -> float | None:
    """A file's protons on target, if it records them."""
    with reader:
        totals = reader.exposure()
    try:
        return total_pot(totals)
    except InputError as error:
        raise InputError(f"{reader.path}: {error}") from None


def pot_of(used: Mapping[Reader, int]) -> float:
    """The protons on target of the slices used from each file, taken to be a fair share of it.

    Raises:
        InputError: A file records none.
    """
    total = 0.0
    for reader, slices in used.items():
        pot = recorded_pot(reader)
        if len(reader) and not (pot and 0 < pot < math.inf):
            raise InputError(f"{reader.path} records no POT, so it cannot be scaled to an exposure")
        total += (pot or 0) * (slices / len(reader) if len(reader) else 1)
    return total
