"""Add ROOT histograms and profiles, with their errors and statistics, as hadd does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import uproot

from tcvn_reco.errors import InputError

_CLASSES = re.compile(r"TH[123][CSIFD]|TProfile([23]D)?")


def is_histogram(class_name: str) -> bool:
    return bool(_CLASSES.fullmatch(class_name))


def add(total: Any, other: Any) -> Any:
    """Add `other` to `total`, in place, and return it."""
    if total.classname != other.classname:
        raise InputError(f"it is a {other.classname} here and a {total.classname} before")
    for ours, theirs in zip(total.axes, other.axes, strict=True):
        if not np.array_equal(ours.edges(), theirs.edges()) or ours.labels() != theirs.labels():
            raise InputError("its bins differ between the inputs")

    # An empty sum of squared weights stands for weights of 1, whose squares sum as they do.
    is_profile = total.has_member("fBinEntries")
    squares = "fBinSumw2" if is_profile else "fSumw2"
    if len(total.member(squares)) or len(other.member(squares)):
        for histogram in (total, other):
            if not len(histogram.member(squares)):
                weights = histogram.member("fBinEntries") if is_profile else _contents(histogram)
                histogram.member(squares)._data = np.array(weights, ">f8")

    for part in _with_bases(total):
        for name, value in part.members.items():
            if name == "fEntries" or name.startswith("fTsumw"):
                part.members[name] = value + other.member(name)
            elif name in ("fSumw2", "fBinEntries", "fBinSumw2"):
                _add_array(value, other.member(name))
    _add_array(_contents(total), _contents(other))
    return total


def _add_array(total: Any, other: Any) -> None:
    dtype = np.asarray(total).dtype
    sums = np.asarray(total, np.float64) + np.asarray(other)
    if dtype.kind == "i" and np.abs(sums).max() > np.iinfo(dtype).max:
        raise InputError("the sum overflows its integer bins")
    total._data = sums.astype(dtype)  # uproot has no public way to change a TArray


def _contents(histogram: Any) -> Any:
    return histogram.base(uproot.models.TArray.Model_TArray)[0]


def _with_bases(model: Any) -> Iterator[Any]:
    yield model
    for base in model.bases:
        yield from _with_bases(base)
