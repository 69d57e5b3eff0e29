"""What every output format does: checks, padding, exposure and the atomic finish."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.columns import KEY_COLUMNS, Column, KeepRules
from tcvn_reco.io.errors import WriteError, reading, writing
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.selection import Status
from tcvn_reco.storage import atomic, exposure, lineage, provenance
from tcvn_reco.storage.stamps import parts_of
from tcvn_reco.storage.written import Written
from tcvn_reco.values import Values

WriterT = TypeVar("WriterT", bound="Writer")

_PADDING_CHUNK = 10_000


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
        self.exposure_rule = inputs[0].exposure_rule
        self._facts: dict[str, Any] = {}  # what the format adds to the provenance
        self._read = dict.fromkeys(inputs, 0)
        self._rejected = 0  # slices that were read, and are not in the output
        self._gaps = False
        self._input, self._entry = 0, 0  # where the next chunk may start
        self._closing = ExitStack()  # the files that are open for writing
        self._refuse_input_as_output(path)
        lineage.refuse_repeats(self.inputs, WriteError)
        self._refuse_mixed_descriptions()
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
        self._gaps = True

    def write(
        self, chunk: SliceRange, values: Mapping[str, ArrayLike], keep: ArrayLike | None = None
    ) -> None:
        """Add a chunk. Chunks come in the order of the inputs and their entries; gaps are fine.

        `values` has an array for each `Column.name`, with a row for every slice of the chunk, or
        every prong (flat), kept or not. Slices where `keep` is false are left out of a full copy,
        and hold -5 and `Status.REJECTED` in a scores-only output.
        """
        kept = np.ones(len(chunk), bool) if keep is None else np.asarray(keep, bool)
        added = [checked(column, values[column.name], chunk) for column in self.columns]
        with writing(self.path):
            self._advance(self.inputs.index(chunk.reader, self._input), chunk.start)
            if self.scores_only and not kept.all():
                added = [rejected(*pair, kept) for pair in zip(self.columns, added, strict=True)]
                kept = np.ones_like(kept)
            self._add(chunk, added, kept)
        self._read[chunk.reader] += len(chunk)
        self._rejected += int(chunk.reader.slice_counts(chunk.start, chunk.stop)[~kept].sum())

    def finish(self, record: Mapping[str, Any], *, partial: bool = False) -> Written:
        """Store the provenance `record` and name the file: `path`, or `path.partial`."""
        path = self.path.with_name(f"{self.path.name}.partial") if partial else self.path
        with self, writing(path):
            self._refuse_input_as_output(path)
            with self._inputs_unchanged():
                if not partial:
                    self._advance(len(self.inputs) - 1, len(self.inputs[-1]))
                used, cut = exposure.sources_of(list(self._read.items()))
                left_out = self._copy_the_rest(used, with_exposure=not cut)
                notes = [*self._notes, *exposure.notes_on(used, cut, left_out)]
            self._close(self._encoded(record, used, notes, complete=not partial))
            atomic.publish(self._temporary, path)
        return Written(path, self.entries, notes)

    def discard(self) -> None:
        """Remove the unfinished file. Does nothing after `finish`."""
        with suppress(Exception):  # on a full disk, closing fails as the write did
            self._closing.close()
        atomic.discard(self._temporary)

    @cached_property
    def key_names(self) -> list[str]:
        """The key columns that every input has, which a scores-only output holds."""
        filled = [reader for reader in self.inputs if len(reader)] or self.inputs
        return [key for key in KEY_COLUMNS if all(key in reader.aliases for reader in filled)]

    @contextmanager
    def _inputs_unchanged(self) -> Iterator[None]:
        """An input that changed spoils what was copied, and is the cause of any other error."""
        try:
            yield
        finally:
            for reader in self.inputs:
                with reading(reader.path):
                    reader.stamp.verify()

    def _encoded(
        self, record: Mapping[str, Any], used: list[Reader], notes: list[str], complete: bool
    ) -> str:
        """`record`, with what later jobs need to know of the columns and of the slices."""
        copied = [] if self.scores_only else used
        labels = {column.label for column in self.columns}
        added = {label: v for label, v in record.get("outputs", {}).items() if label in labels}
        labels.update(*(reader.added_labels for reader in copied))
        facts = {
            "outputs": provenance.outputs_of([reader.provenance for reader in copied]) | added,
            "description": max(copied, key=lambda r: len(r) > 0).description if copied else {},
            "rejected": self._rejected + sum(map(self._rejected_before, used)),
        }
        return provenance.encode(
            {**record, **facts, **self._facts}, complete=complete, notes=notes, labels=labels
        )

    def _rejected_before(self, reader: Reader) -> int:
        """An input's rejected slices, in proportion to how much of it the output covers."""
        share = self._read[reader] / len(reader) if len(reader) and not self.scores_only else 1
        return math.ceil(share * provenance.rejected(reader.provenance, len(reader)))

    def _add(self, chunk: SliceRange, added: list[Values], kept: NDArray[np.bool_]) -> None:
        self._append(chunk, added, kept)
        self.entries += int(kept.sum())
        self._entry = chunk.stop

    def _advance(self, input_: int, entry: int) -> None:
        """Move on to an entry of an input. A scores-only output gets rows for those in between."""
        if (input_, entry) < (self._input, self._entry):
            raise ValueError(f"entry {entry} was written already")
        while self._input < input_:
            if self.scores_only:
                self._pad(len(self.inputs[self._input]))
            self.inputs[self._input].close()
            self._input, self._entry = self._input + 1, 0
        if self.scores_only:
            self._pad(entry)

    def _pad(self, stop: int) -> None:
        """Add the current input's entries up to `stop`, as not read."""
        for chunk in self.inputs[self._input].chunks(_PADDING_CHUNK, self._entry, stop):
            added = []
            for column in self.columns:
                counts, rows = _rows(column, chunk)
                added.append(Values(column.unfilled(rows, Status.NOT_READ), counts))
            self._add(chunk, added, np.ones(len(chunk), bool))

    def _refuse_input_as_output(self, path: Path) -> None:
        with writing(path):
            if not path.exists():
                return
        for reader in self.inputs:
            if reader.path.exists() and path.samefile(reader.path):
                raise WriteError(f"{path}: it is the input {reader.path}; choose another name")
            if any(part.exists() and path.samefile(part) for part in parts_of(reader)):
                raise WriteError(f"{path}: an input has data in it; choose another name")

    def _refuse_mixed_descriptions(self) -> None:
        """A copy remembers one description, so all inputs must be read by the same."""
        filled = [reader for reader in self.inputs if len(reader) and not self.scores_only]
        for first, other in pairwise(filled):
            for key in ("branches", "mapScale"):
                if first.description.get(key) != other.description.get(key):
                    raise WriteError(
                        f"{self.path}: cannot merge {first.path} with {other.path}, whose "
                        f"descriptions differ in {key}; write one output for each input"
                    )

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
    def _append(self, chunk: SliceRange, added: list[Values], kept: NDArray[np.bool_]) -> None: ...

    @abstractmethod
    def _copy_the_rest(self, inputs: list[Reader], with_exposure: bool) -> list[str]:
        """Carry over what `_append` did not, and return the names of the exposure left out."""

    @abstractmethod
    def _close(self, record: str) -> None: ...


def _rows(column: Column, chunk: SliceRange) -> tuple[NDArray[np.int64] | None, int]:
    if column.per_prong:
        return chunk.prong_counts, int(chunk.prong_counts.sum())
    if column.per_slice:
        counts = chunk.reader.slice_counts(chunk.start, chunk.stop)
        return counts, int(counts.sum())
    return None, len(chunk)


def checked(column: Column, values: ArrayLike, chunk: SliceRange) -> Values:
    """An added column in its type, if it has a row for each of the chunk's slices or prongs."""
    data = np.asarray(values, column.dtype)
    counts, rows = _rows(column, chunk)
    if data.shape != (rows, *column.row_shape):
        raise InputError(f"{column.name} needs shape {(rows, *column.row_shape)}, got {data.shape}")
    return Values(data, counts)


def rejected(column: Column, values: Values, kept: NDArray[np.bool_]) -> Values:
    """An added column, with no result for the slices that are not kept."""
    rows = ~kept if values.counts is None else np.repeat(~kept, values.counts)
    data = values.data.copy()
    data[rows] = column.unfilled(1, Status.REJECTED)
    return Values(data, values.counts)
