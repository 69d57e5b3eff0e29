"""Gather the slices of a `SplitReader` into whole entries, for a writer of those."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco.io.columns import Column
from tcvn_reco.io.entries import Entries
from tcvn_reco.io.errors import WriteError, reading
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.io.split_reader import SplitReader
from tcvn_reco.io.writer import Writer, checked, rejected
from tcvn_reco.selection import Status
from tcvn_reco.storage.written import Written


class SplitWriter:
    """Has the calls of a `Writer`. A slice's column becomes a list for each entry.

    Args:
        open_whole: Opens the writer of entries, given its inputs and columns.
        inputs: Readers of slices.
        columns: The columns to add.
        filtered: Whether a filter chooses the slices. It keeps an entry if it keeps one of its
            slices. Without one, an entry that has no slice stays too.
    """

    def __init__(
        self,
        open_whole: Callable[[Sequence[Reader], Sequence[Column]], Writer],
        inputs: Sequence[Reader],
        columns: Sequence[Column],
        filtered: bool,
    ) -> None:
        for reader in inputs:
            if reader.columns and not isinstance(reader, SplitReader):
                raise WriteError(
                    f"cannot merge {reader.path}, which has a slice in each entry, with files that "
                    "have several; write one output for each input"
                )
        self.inputs, self._filtered = list(inputs), filtered
        listed = {replace(column, per_slice=not column.per_prong): column for column in columns}
        self._writer = open_whole([getattr(each, "whole", each) for each in inputs], list(listed))
        self.columns = [listed[column] for column in self._writer.columns]
        self._input = 0
        self._begin(0)

    def __enter__(self) -> SplitWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()

    @property
    def entries(self) -> int:
        return self._writer.entries

    def expect_gaps(self) -> None:
        self._writer.expect_gaps()

    def discard(self) -> None:
        self._writer.discard()

    def write(
        self, chunk: SliceRange, values: Mapping[str, ArrayLike], keep: ArrayLike | None = None
    ) -> None:
        kept = np.ones(len(chunk), bool) if keep is None else np.asarray(keep, bool)
        added = [checked(column, values[column.name], chunk) for column in self.columns]
        if self._writer.scores_only:
            added = [rejected(*pair, kept) for pair in zip(self.columns, added, strict=True)]
        if not len(chunk):
            return
        self._move_to(self.inputs.index(chunk.reader, self._input), follows=chunk.start == 0)
        if chunk.start < self._stop:
            raise ValueError(f"{self._reader.place(chunk.start)} was written already")
        if (first := self._reader.start_of_entry(chunk.start)) > self._stop:
            self._pad(self._reader.boundary(self._stop))
            self._begin(first)
        self._pad(chunk.start)
        self._add([each.data for each in added], kept)

    def finish(self, record: Mapping[str, Any], *, partial: bool = False) -> Written:
        with self:
            self._move_to(self._input + 1 if partial else len(self.inputs), follows=False)
            return self._writer.finish(record, partial=partial)

    @property
    def _reader(self) -> SplitReader:
        reader = self.inputs[self._input]
        assert isinstance(reader, SplitReader)
        return reader

    def _begin(self, start: int) -> None:
        """The slices from `_start` to `_stop` wait for the rest of their entry."""
        self._start = self._stop = start
        self._kept = np.empty(0, bool)
        self._waiting = [column.unfilled(0, Status.NOT_READ) for column in self.columns]

    def _move_to(self, input_: int, follows: bool) -> None:
        """An input with no slice is copied if the job read up to it, as its exposure is."""
        was_read = follows or not any(map(len, self.inputs))
        while self._input < input_:
            reader = self.inputs[self._input]
            if len(reader):
                was_read = self._stop == len(reader)
                self._pad(reader.boundary(self._stop))
            elif was_read and reader.columns:
                self._emit(0)
            self._input += 1
            self._begin(0)

    def _pad(self, stop: int) -> None:
        """Fill in for slices that were not read, in an entry of which others were."""
        if stop > self._stop:
            gap = self._reader.read(self._stop, stop)
            rows = {False: len(gap), True: int(gap.prong_counts.sum())}
            unread = [c.unfilled(rows[c.per_prong], Status.NOT_READ) for c in self.columns]
            self._add(unread, np.zeros(len(gap), bool))

    def _add(self, added: list[NDArray], kept: NDArray[np.bool_]) -> None:
        self._waiting = [np.concatenate(pair) for pair in zip(self._waiting, added, strict=True)]
        self._kept, self._stop = np.concatenate([self._kept, kept]), self._stop + len(kept)
        if (complete := self._reader.start_of_entry(self._stop)) > self._start:
            self._emit(complete)

    def _emit(self, stop: int) -> None:
        slices, values = stop - self._start, {}
        with reading(self._reader.path):
            entries = Entries(self._reader.whole, self._start, stop)
            for at, column in enumerate(self.columns):
                rows = len(entries.prongs.rows) if column.per_prong else slices
                data, self._waiting[at] = np.split(self._waiting[at], [rows])
                values[column.name] = entries.as_stored(column, data)
        kept = np.zeros(len(entries.chunk), bool) if self._filtered else entries.slice_counts == 0
        kept[entries.owners[self._kept[:slices]]] = True
        self._start, self._kept = stop, self._kept[slices:]
        self._writer.write(entries.chunk, values, None if self._writer.scores_only else kept)
