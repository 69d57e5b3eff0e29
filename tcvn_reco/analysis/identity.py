"""Recognises slices: to refuse one that is given twice, and to pair those that samples share."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.inputs import measured
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, SliceRange

Digests = NDArray[np.uint64]

_FURTHER_KEYS = ("cycle", "batch")
_ENOUGH_TO_ROUND = 4  # scores
_CHANCE = 1e-4  # at most, that continuous scores agree
_MOSTLY = 0.7
_NO_ACCIDENT = 1e-12  # a chance
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def digest(columns: Iterable[NDArray]) -> Digests:
    """A hash of each row of some columns of numbers."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        bits = column.view(f"i{column.itemsize}") if column.dtype.kind == "f" else column
        hashes = (hashes + bits.astype(np.uint64) + np.uint64(1)) * _MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    return hashes


def true_energies(chunk: SliceRange) -> NDArray[np.float32]:
    """The same in every format: 0 where there is none."""
    energies = measured(chunk.get("true_energy"), len(chunk))
    return np.where(energies > 0, energies, 0).astype(np.float32)


def key_digests(chunk: SliceRange) -> Digests:
    """A hash of each slice's keys."""
    further = (chunk.per_slice(name) if name in chunk else np.zeros(1) for name in _FURTHER_KEYS)
    return digest([*chunk.keys, *(column.astype(np.int64) for column in further)])


class Census:
    """Finds slices that occur twice, whatever the files' names, formats and histories.

    Keys alone do not tell, since simulations reuse them. A slice is the same as another if its
    scores from one classifier are the same too.
    """

    def __init__(self) -> None:
        self._parts: list[tuple[Reader, NDArray[np.int64], Digests, Digests]] = []

    def add(
        self, chunk: SliceRange, slices: NDArray[np.int64], scores: NDArray[np.floating]
    ) -> None:
        """`scores` has rows for scored slices or prongs, and `slices` their places in the chunk."""
        scores = scores[:, ~np.isnan(scores).all(0)].astype(np.float32)
        if scores.shape[1] >= _ENOUGH_TO_ROUND and (np.abs(scores) < 2).all():
            scores = scores.astype(np.float16)  # the last bits differ from one CPU to another
        contents, scored = np.zeros(len(chunk), np.uint64), np.unique(slices)
        if len(scored):
            np.add.at(contents, slices, digest(scores.T))
            keys = digest(chunk.keys)[scored]
            self._parts.append((chunk.reader, chunk.start + scored, keys, contents[scored]))

    def refuse_repeats(self) -> None:
        """Raise `InputError`, naming the files, if any slice was added twice."""
        if not self._parts:
            return
        readers, *columns = zip(*self._parts, strict=True)
        entries, keys, contents = map(np.concatenate, columns)
        both = digest([keys, contents])
        _, firsts, which, counts = np.unique(both, True, True, True)
        repeats = np.flatnonzero(firsts[which] != np.arange(len(keys)))
        # Scores that several different slices have, such as 0 and 1, also agree by chance.
        values, holders = np.unique(contents[firsts], return_counts=True)
        telltale = (holders[values.searchsorted(contents[repeats])] == 1).sum()
        by_chance = _CHANCE * (len(keys) - len(np.unique(keys)))
        is_continuous = (holders == 1).sum() > _MOSTLY * len(firsts)
        telling = (is_continuous and telltale > by_chance) or (counts > 1).all()
        if not len(repeats):
            return
        ends = np.cumsum([len(part) for part in columns[0]])
        if telling:
            first, second = (
                f"slice {entries[at]} of {readers[ends.searchsorted(at, 'right')].path}"
                for at in (firsts[which[repeats[0]]], repeats[0])
            )
            raise _given_twice(len(repeats), second, first)
        # However coarse the scores, a whole file's do not agree with another's by chance.
        chances = holders[values.searchsorted(contents)] / len(firsts)
        start, seen = 0, dict[bytes, Reader]()
        for reader, end in dict(zip(readers, ends, strict=True)).items():
            original = seen.setdefault(both[start:end].tobytes(), reader)
            if original is not reader and chances[start:end].prod() < _NO_ACCIDENT:
                raise _given_twice(end - start, str(reader.path), str(original.path))
            start = end


def _given_twice(count: int, copy: str, original: str) -> InputError:
    return InputError(
        f"{count:,} slices are given twice, and would count double: {copy} is a copy of "
        f"{original}; give each once"
    )


def shared(first: Digests, second: Digests) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions in each of the digests that both hold. Repeated ones pair in order."""

    def numbered(digests: Digests) -> Digests:
        order, ranks = np.argsort(digests, kind="stable"), np.empty(len(digests), np.int64)
        ranks[order] = np.arange(len(digests)) - digests[order].searchsorted(digests[order])
        return digest([digests, ranks])

    return np.intersect1d(numbered(first), numbered(second), return_indices=True)[1:]
