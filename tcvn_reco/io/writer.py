"""What every output format does: checks, padding, exposure and the atomic finish."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco import atomic, provenance
from tcvn_reco.errors import InputError
from tcvn_reco.io.chunk import Chunk
from tcvn_reco.io.columns import Column, KeepRules
from tcvn_reco.io.errors import WriteError, writing
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.values import Values
from tcvn_reco.selection import Status

WriterT = TypeVar("WriterT", bound="Writer")

_PADDING_CHUNK = 10_000


class Written(NamedTuple):
    """A finished output. Show `notes` to the user: they say what was left out."""

    path: Path
    entries: int
    notes: list[str]


class Writer(ABC):
    """One output. It is a hidden temporary file until `finish`; leaving a `with` discards it."""

    def __init__(
        self,
        path: Path,
        inputs: Sequence[Reader],
        columns: Sequence[Column],
        rules: KeepRules,
        scores_only: bool,
    ) -> None:
        self.path, self.rules, self.scores_only = path, rules, scores_only
        self.inputs: Sequence[Reader] = list(inputs)
        self.columns = [c for c in columns if rules.keeps(c.name, on_request=c.on_request)]
        """The added columns that the rules keep: the ones that `write` needs."""
        self.entries = 0
        self._notes: list[str] = []
        self._read = [0] * len(inputs)
        self._input, self._entry = 0, 0  # where the next chunk may start
        self._closing = ExitStack()  # the files that are open for writing
        self._refuse_input_as_output(path)
        self._check()
        with writing(path):
            self._temporary = atomic.temporary_beside(path)
            try:
                self._create()
            except BaseException:
                self.discard()
                raise

    def __enter__(self: WriterT) -> WriterT:
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()

    def expect_gaps(self) -> None:
        """Say that slices may be left out, to have refused now what such a copy would lose."""
        return

    def write(
        self, chunk: Chunk, values: Mapping[str, ArrayLike], keep: ArrayLike | None = None
    ) -> None:
        """Add a chunk. Chunks come in the order of the inputs and their entries; gaps are fine.

        `values` has an array for each `Column.name`, with a row for every slice of the chunk, or
        every prong (flat), kept or not. Slices where `keep` is false are left out of a full copy,
        and hold -5 and `Status.REJECTED` in a scores-only output.
        """
        kept = np.ones(len(chunk), bool) if keep is None else np.asarray(keep, bool)
        added = [self._checked(column, values[column.name], chunk) for column in self.columns]
        with writing(self.path):
            self._advance(self.inputs.index(chunk.reader, self._input), chunk.start)
            if self.scores_only and not kept.all():
                added = [_rejected(*pair, kept) for pair in zip(self.columns, added, strict=True)]
                kept = np.ones_like(kept)
            self._add(chunk, added, kept)
        self._read[self._input] += len(chunk)

    def finish(self, record: Mapping[str, Any], *, partial: bool = False) -> Written:
        """Store the provenance `record` and name the file: `path`, or `path.partial`."""
        path = self.path.with_name(f"{self.path.name}.partial") if partial else self.path
        with self, writing(path):
            self._refuse_input_as_output(path)
            if not partial:
                self._advance(len(self.inputs) - 1, len(self.inputs[-1]))
            counts = list(zip(self.inputs, self._read, strict=True))
            used = list(_used(counts))
            cut = [reader for reader, read in counts if 0 < read < len(reader)]
            notes = list(self._notes)
            if left_out := self._copy_the_rest(used, with_exposure=not cut):
                cause = f"only part of {cut[0].path} was read" if cut else "not every input gave it"
                notes.append(f"exposure was left out, because {cause}: {', '.join(left_out)}")
            labels = {column.label for column in self.columns}
            if not self.scores_only:
                labels.update(*(reader.added_labels for reader in used))
            self._close(provenance.encode(record, complete=not partial, notes=notes, labels=labels))
            atomic.publish(self._temporary, path)
        return Written(path, self.entries, notes)

    def discard(self) -> None:
        """Remove the unfinished file. Does nothing after `finish`."""
        with suppress(Exception):  # on a full disk, closing fails as the write did
            self._closing.close()
        self._temporary.unlink(missing_ok=True)

    def _add(self, chunk: Chunk, added: list[Values], kept: NDArray[np.bool_]) -> None:
        self._append(chunk, added, kept)
        self.entries += int(kept.sum())
        self._entry = chunk.stop

    def _advance(self, input_: int, entry: int) -> None:
        """Move on to an entry of an input. A scores-only output gets rows for those in between."""
        if (input_, entry) < (self._input, self._entry):
            raise ValueError(f"entry {entry} was written already")
        while self._input < input_:
            self._pad(len(self.inputs[self._input]))
            self.inputs[self._input].close()
            self._input, self._entry = self._input + 1, 0
        self._pad(entry)

    def _pad(self, stop: int) -> None:
        if not self.scores_only:
            return
        for chunk in self.inputs[self._input].chunks(_PADDING_CHUNK, self._entry, stop):
            added = []
            for column in self.columns:
                counts, rows = _rows(column, chunk)
                added.append(Values(column.unfilled(rows, Status.NOT_READ), counts))
            self._add(chunk, added, np.ones(len(chunk), bool))

    def _checked(self, column: Column, values: ArrayLike, chunk: Chunk) -> Values:
        data = np.asarray(values, column.dtype)
        counts, rows = _rows(column, chunk)
        if data.shape != (rows, *column.row_shape):
            raise InputError(
                f"{column.name} needs shape {(rows, *column.row_shape)}, got {data.shape}"
            )
        return Values(data, counts)

    def _refuse_input_as_output(self, path: Path) -> None:
        with writing(path):
            if not path.exists():
                return
        for reader in self.inputs:
            if reader.path.exists() and path.samefile(reader.path):
                raise WriteError(f"{path}: it is the input {reader.path}; choose another name")

    def _name_taken(self, reader: Reader, name: str) -> WriteError:
        return WriteError(
            f"{reader.path}: it already holds {name}; give the module another label, or drop "
            "the old column with a rule"
        )

    @abstractmethod
    def _check(self) -> None:
        """Refuse, before anything is scored, what cannot be carried over."""

    @abstractmethod
    def _create(self) -> None: ...

    @abstractmethod
    def _append(self, chunk: Chunk, added: list[Values], kept: NDArray[np.bool_]) -> None: ...

    @abstractmethod
    def _copy_the_rest(self, inputs: list[Reader], with_exposure: bool) -> list[str]:
        """Carry over what `_append` did not, and return the names of the exposure left out."""

    @abstractmethod
    def _close(self, record: str) -> None: ...


def _used(counts: Sequence[tuple[Reader, int]]) -> Iterator[Reader]:
    """The inputs that were read. An empty one, such as a skim that nothing passed, has exposure
    too: it goes with the entries before it, so that it counts once however a list is split."""
    was_read = next((read > 0 for reader, read in counts if len(reader)), True)
    for reader, read in counts:
        was_read = read > 0 if len(reader) else was_read
        if was_read:
            yield reader


def _rows(column: Column, chunk: Chunk) -> tuple[NDArray[np.int64] | None, int]:
    if column.per_prong:
        return chunk.prong_counts, int(chunk.prong_counts.sum())
    return None, len(chunk)


def _rejected(column: Column, values: Values, kept: NDArray[np.bool_]) -> Values:
    rows = ~kept if values.counts is None else np.repeat(~kept, values.counts)
    data = values.data.copy()
    data[rows] = column.unfilled(1, Status.REJECTED)
    return Values(data, values.counts)
