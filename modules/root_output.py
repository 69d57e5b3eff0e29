"""The output of slices with their products."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.framework import Chunk, Output, Parameters, Product, Written
from tcvn_reco.selection import Status

if TYPE_CHECKING:
    from tcvn_reco.io.split_writer import SplitWriter

_ART_PATTERN = re.compile(r"\*_(?P<label>[^_]+)_(?P<instance>[^_]+)_\*")


class RootOutput(Output):
    """Writes a copy of the input, in its format, with a column added for each product's field."""

    class Config(Parameters):
        outputCommands: list[str] = pydantic.Field(
            ["keep *"],
            description='"keep PATTERN" or "drop PATTERN"; the last that matches a column decides',
        )
        scoresOnly: bool = pydantic.Field(
            False, description="Write only keys and products, for every entry: a friend tree"
        )

        @pydantic.field_validator("outputCommands")
        @classmethod
        def _well_formed(cls, commands: list[str]) -> list[str]:
            io.KeepRules(commands)
            return commands

    config: Config
    _writer: io.Writer | SplitWriter | None = None

    def open(
        self, path: Path, inputs: Sequence[io.Reader], products: Sequence[Product], gaps: bool
    ) -> None:
        self._origins = {
            column: (product.tag, field)
            for product in products
            for field, column in _columns(product)
        }
        self._idle: list[str] = []
        rules = [self._translated(rule, inputs) for rule in self.config.outputCommands]
        selection = cast(Output.Common, self.config)
        self._writer = io.open_writer(
            path,
            inputs,
            list(self._origins),
            rules=rules,
            scores_only=self.config.scoresOnly,
            filtered=bool(selection.SelectEvents or selection.RejectEvents),
        )
        try:
            if gaps:
                self._writer.expect_gaps()
        except BaseException:
            self.discard()
            raise

    def write(self, chunk: Chunk, selected: NDArray[np.bool_]) -> None:
        assert self._writer is not None
        records = chunk.records
        if len(chunk) < len(records):  # the job fails at the next record
            records = chunk.input.read(records.start, records.start + len(chunk))
        values = {column.name: self._filled(column, chunk) for column in self._writer.columns}
        try:
            self._writer.write(records, values, selected)
        except io.ReadError:
            raise  # nothing of the chunk was written, so what came before can be kept
        except Exception:
            self.discard()
            raise

    def close(self, provenance: Mapping[str, Any], complete: bool) -> Written:
        if self._writer is None:
            raise io.WriteError("the last write to it failed")
        written = self._writer.finish(provenance, partial=not complete)
        return written._replace(notes=[*self._idle, *written.notes])

    def discard(self) -> None:
        if self._writer is not None:
            self._writer.discard()
        self._writer = None

    def _filled(self, column: io.Column, chunk: Chunk) -> NDArray:
        """A column for every slice, with "not filled" where its producer did not run."""
        tag, field = self._origins[column]
        produced = chunk.has(tag)
        if produced.all():
            return chunk.get(tag).flat(field)
        rows = np.repeat(produced, chunk.item_counts) if column.per_prong else produced
        values = column.unfilled(len(rows), Status.REJECTED)
        values[rows] = chunk.select(produced).get(tag).flat(field)
        return values

    def _translated(self, rule: str, inputs: Sequence[io.Reader]) -> str:
        """The rule for columns that is meant, where art's `*_label_instance_*` is written."""
        verb, pattern = rule.split()
        if pattern in ("*", "*_*_*_*"):
            return f"{verb} *"
        candidates = [pattern]
        if art := _ART_PATTERN.fullmatch(pattern):
            candidates.append(f"{art['label']}_{art['instance']}_*".replace("_*_*", "_*"))
        for candidate in candidates:
            rules = io.KeepRules([f"drop {candidate}"])
            if not all(map(rules.keeps, self._names(inputs))):
                return f"{verb} {candidate}"
        if pattern.count("_") == 3 and pattern.endswith("_*"):
            raise InputError(
                f'"{rule}" matches no column; rules name columns, as in "{verb} tcvn_prong_*", '
                "not art's products"
            )
        self._idle.append(f'"{rule}" matches no column')
        return rule

    def _names(self, inputs: Sequence[io.Reader]) -> Iterator[str]:
        yield from (column.name for column in self._origins)
        for reader in inputs:
            with closing(reader):
                yield from (*reader.aliases, *reader.columns)


def _columns(product: Product) -> Iterator[tuple[str, io.Column]]:
    instance = "" if product.per_item or not product.instance else f"{product.instance}_"
    for name, field in product.fields.items():
        if field.is_array:
            kind = np.dtype(field.dtype).name, product.per_item, field.size, field.on_request
            yield name, io.Column(product.label, instance + name, *kind)
