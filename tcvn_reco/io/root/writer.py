"""ROOT outputs: a byte copy with columns added if it can be, or else a new file."""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.io.errors import WriteError, writing
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.root.binary.branches import LEAF_CODES
from tcvn_reco.io.root.byte_copy import ByteCopy, keeps_all
from tcvn_reco.io.root.reader import RootReader
from tcvn_reco.io.root.rewrite import Rewrite
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.io.writer import Writer
from tcvn_reco.storage import provenance
from tcvn_reco.values import Values


class RootWriter(Writer):
    """Starts as a byte copy if it may be one, and becomes a rewrite at the first gap."""

    _plan: ByteCopy | Rewrite

    def expect_gaps(self) -> None:
        # Even if no entry is left out after all: the files of one production must be alike.
        super().expect_gaps()
        if not self.scores_only:
            with writing(self.path):
                self._rewriting().others.expect_gaps()

    def _check(self) -> None:
        for column in self.columns:
            if np.dtype(column.dtype).name not in LEAF_CODES:
                raise WriteError(f"{self.path}: ROOT cannot hold {column.name}, of {column.dtype}")
        for reader in () if self.scores_only else self.inputs:
            for name in (column.name for column in self.columns):
                if name in reader.columns and self.rules.copies(reader, name):
                    raise self._name_taken(reader, name)
        first = cast(RootReader, self.inputs[0])
        if self.scores_only:
            self._plan = Rewrite.of_keys(
                self.inputs, self.columns, self.key_names, self.exposure_rule
            )
        elif len(self.inputs) == 1 and keeps_all(first, self.rules):
            self._plan = ByteCopy(first, self.columns, self.rules)
        else:
            self._plan = self._full_rewrite()
        if isinstance(self._plan, Rewrite) and not self._plan.schema.types:
            raise WriteError(f"{self.path}: the rules drop every column")

    def _create(self) -> None:
        self._stream = self._closing.enter_context(self._temporary.open("r+b"))
        self._plan.open(self._stream, self.path, self._temporary.parent)
        if isinstance(self._plan, ByteCopy):
            self._closing.callback(self._plan.close)

    def _append(self, chunk: SliceRange, added: list[Values], kept: NDArray[np.bool_]) -> None:
        columns = {column.name: values for column, values in zip(self.columns, added, strict=True)}
        if isinstance(self._plan, ByteCopy) and chunk.start == self._plan.entries and kept.all():
            self._plan.append(chunk, columns)
        else:
            self._rewriting().append(chunk, columns, kept)

    def _copy_the_rest(self, inputs: list[Reader], with_exposure: bool) -> list[str]:
        if isinstance(self._plan, ByteCopy) and self._plan.entries < len(self.inputs[0]):
            self._end_early()
        if isinstance(self._plan, ByteCopy):
            self._file = self._plan.finish()
            return []
        left_out = self._plan.finish(inputs, with_exposure)
        self._file = self._plan.file
        self._notes += self._plan.notes
        return left_out

    def _close(self, record: str) -> None:
        self._file.put_text(provenance.NAME, record)
        self._file.finish()
        self._closing.close()

    def _end_early(self) -> None:
        """An interrupted job keeps its scores even if its input cannot be cut short."""
        try:
            rewrite = self._full_rewrite()
        except WriteError:
            note = f"it holds every entry, but those from {self._entry} on were not read"
            self._pad(len(self.inputs[0]))
            self._notes.append(note)
        else:
            self._change_to(rewrite)

    def _full_rewrite(self) -> Rewrite:
        inputs = cast("list[RootReader]", self.inputs)
        return Rewrite.of_everything(inputs, self.columns, self.rules, self.exposure_rule)

    def _rewriting(self) -> Rewrite:
        if isinstance(self._plan, ByteCopy):
            self._change_to(self._full_rewrite())
        return cast(Rewrite, self._plan)

    def _change_to(self, rewrite: Rewrite) -> None:
        copy, start = cast(ByteCopy, self._plan), 0
        copy.stop()
        self._stream.seek(0)
        self._stream.truncate()
        self._plan = rewrite
        rewrite.open(self._stream, self.path, self._temporary.parent)
        for columns, entries in copy.appended():
            chunk = self.inputs[0].read(start, start + entries)
            rewrite.append(chunk, columns, np.ones(entries, bool))
            start += entries
