"""A new file whose tree is written entry by entry: a skim, a merge, or the scores alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.io.columns import Column, KeepRules
from tcvn_reco.io.errors import reading
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.objects import OtherObjects
from tcvn_reco.io.root.reader import RootReader
from tcvn_reco.io.root.schema import Schema, counter_stem
from tcvn_reco.io.root.sinks import Columns, new_tree
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.storage.exposure import ExposureRule
from tcvn_reco.values import Values


class Rewrite:
    """Made by `of_everything` or `of_keys`, which refuse what could not be written.

    Attributes:
        schema: The tree of slices.
        others: Everything else that goes into the file.
        notes: What the user should know of the result.
    """

    def __init__(
        self, inputs: Sequence[Reader], schema: Schema, others: OtherObjects, by_our_names: bool
    ) -> None:
        self.schema, self.others, self._by_our_names = schema, others, by_our_names
        self.notes: list[str] = []
        self._first = _first_with_columns(inputs)
        self._copied = list(schema.types)

    @classmethod
    def of_everything(
        cls,
        inputs: Sequence[RootReader],
        columns: Sequence[Column],
        rules: KeepRules,
        exposure: ExposureRule,
    ) -> Rewrite:
        """A full copy of the columns that the rules keep."""
        first = cast(RootReader, _first_with_columns(inputs))
        schema, others = None, OtherObjects(exposure, merging=len(inputs) > 1)
        for reader in inputs:
            with reading(reader.path):
                if reader.columns or reader is first:
                    own = Schema.of(reader.path, reader.tree, partial(rules.copies, reader))
                    if schema:
                        schema.merge(own, reader.path, reader.tree_name)
                    schema = schema or own
                others.check(reader, first.tree_name)
            if reader is not inputs[0]:
                reader.close()
        assert schema is not None
        rewrite = cls(inputs, schema, others, by_our_names=False)
        if schema.has_vectors:  # a macro that calls SetBranchAddress on them must change
            rewrite.notes.append("std::vector branches became counted arrays, with the same values")
        counter = schema.counters.get(first.prong_list or "")
        is_32_bits = counter not in schema.types or "int32" in str(schema.types[counter])
        rewrite._add(columns, counter if is_32_bits else None)
        return rewrite

    @classmethod
    def of_keys(
        cls,
        inputs: Sequence[Reader],
        columns: Sequence[Column],
        keys: Sequence[str],
        exposure: ExposureRule,
    ) -> Rewrite:
        """Keys, added columns and exposure. Always a TTree, which can be any tree's friend."""
        first = _first_with_columns(inputs)
        others = OtherObjects(exposure, merging=len(inputs) > 1, only_exposure=True)
        # With several slices in an entry, a key may be a list, and prongs need their slices.
        filled = [reader for reader in inputs if len(reader)] or [first]
        split = all(it.slice_offsets is not None and "prong_slice" in it for it in filled)
        found: dict[str, list[Values]] = {key: [] for key in (*keys, *["prong_slice"] * split)}
        for reader in inputs:
            for key in (key for key in found if key in reader):
                found[key].append(reader.read(0, 0).values(key))
            if all(isinstance(other, RootReader) for other in (reader, first)):
                with reading(reader.path):
                    others.check(cast(RootReader, reader), _tree_name(first))
            if reader is not inputs[0]:
                reader.close()
        schema = Schema("TTree")
        for key, each in found.items():
            type_ = ak.types.NumpyType(np.result_type(*(it.data.dtype for it in each)).name)
            if all(it.counts is None for it in each):
                schema.types[key] = type_
            elif all(it.counts is not None for it in each):
                schema.types[key] = ak.types.ListType(type_)
        rewrite = cls(inputs, schema, others, by_our_names=True)
        rewrite._add(columns, None)
        return rewrite

    def open(self, stream: BinaryIO, path: Path, scratch: Path) -> None:
        """Write the output `path` to an empty stream, with temporary data in `scratch`."""
        self.file, self._scratch = OutputFile.create(stream, path), scratch
        self.others.prepare(self.file)
        self._sink = new_tree(self.file, _tree_name(self._first).split("/"), self.schema, scratch)

    def append(self, chunk: SliceRange, added: Columns, kept: NDArray[np.bool_]) -> None:
        """Write the entries of a chunk where `kept` is true."""
        if not kept.any():
            return
        columns = {name: self._read(chunk, name) for name in self._copied} | dict(added)
        if not kept.all():
            columns = {name: values.keep(kept) for name, values in columns.items()}
        self._sink.append(columns, int(kept.sum()))
        self.others.note_kept(chunk, kept)

    def finish(self, inputs: Sequence[Reader], with_exposure: bool) -> list[str]:
        """Carry over the other objects, and return the names of the exposure left out."""
        self._sink.finish()
        left_out = self.others.copy(inputs, self.file, with_exposure, self._scratch)
        self.notes += self.others.notes
        return left_out

    def _read(self, chunk: SliceRange, name: str) -> Values:
        if name not in self.schema.containers:
            return chunk.values(name) if self._by_our_names else chunk.own_values(name)
        with reading(chunk.reader.path):
            tree = cast(RootReader, chunk.reader).tree
            return self.schema.read(tree, name, chunk.start, chunk.stop)

    def _add(self, columns: Sequence[Column], prong_counter: str | None) -> None:
        counters = {stem: self.schema.free_name(stem) for stem in ("nprong", "nslice")}
        counters["nprong"] = prong_counter or counters["nprong"]
        for column in columns:
            self.schema.add(column, counters.get(counter_stem(column) or ""))


def _first_with_columns(inputs: Sequence[Reader]) -> Reader:
    """A tree without branches says nothing of the output's form."""
    return next((r for r in inputs if not isinstance(r, RootReader) or r.columns), inputs[0])


def _tree_name(reader: Reader) -> str:
    return reader.tree_name if isinstance(reader, RootReader) else "slices"
