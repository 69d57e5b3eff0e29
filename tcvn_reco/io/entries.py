"""Sort the hits and prongs of whole entries, such as art events, into their slices."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.columns import Column
from tcvn_reco.io.ntuple import NtupleReader
from tcvn_reco.maps import as_integers
from tcvn_reco.selection import Status
from tcvn_reco.values import Values, offsets_of, positions_of

Integers = NDArray[np.int64]


class Members:
    """The rows of one kind of list, such as the entries' hits, that are in a range of slices.

    Args:
        stored_counts: How many rows each entry has.
        slices: For each row, its slice's position in the range. Any other number means none.
        length: How many slices the range has.

    Attributes:
        rows: Those in the range, slice after slice, and in stored order within a slice.
        counts: How many of them each slice has.
    """

    def __init__(self, stored_counts: Integers, slices: Integers, length: int) -> None:
        self.stored_counts = stored_counts
        # With no slice as the last, and in the smallest type, which numpy sorts by counting.
        outside = (slices < 0) | (slices >= length)
        self.slices = np.where(outside, length, slices).astype(np.min_scalar_type(length))
        self.counts = np.bincount(self.slices, minlength=length + 1)[:length]
        self.rows = np.argsort(self.slices, kind="stable")[: self.counts.sum()]

    @cached_property
    def ranks(self) -> Integers:
        """For each stored row, its position within its slice, or -1."""
        ranks = np.full(len(self.slices), -1)
        ranks[self.rows] = positions_of(self.counts)
        return ranks


class Entries:
    """The entries that hold the slices `start` to `stop`, and the empty ones before each.

    Empty entries at the end of a file go with its last slice.
    """

    def __init__(self, reader: NtupleReader, start: int, stop: int) -> None:
        offsets = reader.slice_offsets
        assert offsets is not None
        first, last = np.searchsorted(offsets, [start, stop]).tolist()
        first -= offsets[first] > start
        self.chunk = reader.read(first, len(reader) if stop == offsets[-1] else last)
        self.start, self.stop, self._length = start, stop, stop - start
        self.slice_counts = reader.slice_counts(self.chunk.start, self.chunk.stop)
        self._firsts = offsets[self.chunk.start : self.chunk.stop] - start

    @cached_property
    def slices(self) -> Members:
        """The rows of a list with an element for each slice."""
        slices = positions_of(self.slice_counts) + np.repeat(self._firsts, self.slice_counts)
        return Members(self.slice_counts, slices, self._length)

    @cached_property
    def hits(self) -> Members:
        return self._members("hit_slice")

    @cached_property
    def prongs(self) -> Members:
        return self._members("prong_slice")

    @cached_property
    def owners(self) -> Integers:
        """For each slice, the position of its entry."""
        return np.repeat(np.arange(len(self.chunk)), self.slice_counts)[self.slices.rows]

    @cached_property
    def numbers(self) -> Integers:
        """For each slice, its number within its entry."""
        return np.arange(self._length) - self._firsts[self.owners]

    @cached_property
    def pairs(self) -> tuple[Values, Values]:
        """The prong and the hit of each association, as positions within the slice."""
        counts = self.chunk.list_lengths("assn_prong")
        prongs = self._rows_named("assn_prong", counts, self.prongs)
        hits = self._rows_named("assn_hit", counts, self.hits)
        pairs = Members(counts, self.prongs.slices[prongs], self._length)
        prongs, hits = prongs[pairs.rows], hits[pairs.rows]
        if len(astray := np.flatnonzero(self.prongs.slices[prongs] != self.hits.slices[hits])):
            raise self._error(
                pairs.rows[astray[0]],
                counts,
                "a prong owns a hit that is not in its slice; positions of hits and prongs must "
                "count within the entry",
            )
        return (
            Values(self.prongs.ranks[prongs], pairs.counts),
            Values(self.hits.ranks[hits], pairs.counts),
        )

    @cached_property
    def hit_prongs(self) -> Values:
        """For each hit, its prong's position within the slice, or -1."""
        prong, hit = self.pairs
        prongs = np.full(len(self.hits.rows), -1)
        prongs[offsets_of(self.hits.counts)[hit.owners] + hit.data] = prong.data
        return Values(prongs, self.hits.counts)

    def as_stored(self, column: Column, data: NDArray) -> NDArray:
        """An added column's rows in the order of the entries' own slices or prongs."""
        if not column.per_prong:
            return data
        stored = column.unfilled(int(self.chunk.prong_counts.sum()), Status.NO_SLICE)
        stored[self.prongs.rows] = data
        return stored

    def _members(self, name: str) -> Members:
        if name not in self.chunk:
            return Members(np.zeros_like(self._firsts), np.empty(0, np.int64), self._length)
        counts = self.chunk.list_lengths(name)
        numbers = as_integers(self.chunk.numbers(name, counts), name)
        if len(beyond := np.flatnonzero(numbers >= np.repeat(self.slice_counts, counts))):
            cause = f"{name} holds {numbers[beyond[0]]}, which is not below the entry's nslice"
            raise self._error(beyond[0], counts, cause)
        slices = np.where(numbers < 0, -1, numbers + np.repeat(self._firsts, counts))
        return Members(counts, slices, self._length)

    def _rows_named(self, name: str, counts: Integers, members: Members) -> Integers:
        """Positions within each entry's hits or prongs, as positions within all of them."""
        named = as_integers(self.chunk.numbers(name, counts), name)
        limits = np.repeat(members.stored_counts, counts)
        if len(outside := np.flatnonzero((named < 0) | (named >= limits))):
            at, what = outside[0], name.removeprefix("assn_")
            cause = f"an association names {what} {named[at]}, but there are {limits[at]}"
            raise self._error(at, counts, cause)
        return named + np.repeat(offsets_of(members.stored_counts)[:-1], counts)

    def _error(self, row: int, counts: Integers, cause: str) -> InputError:
        entry = self.chunk.start + np.searchsorted(np.cumsum(counts), row, side="right")
        return InputError(f"entry {entry}: {cause}")
