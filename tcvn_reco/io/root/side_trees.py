"""A tree beside the slices, through a filter or a merge."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.errors import WriteError, cannot_carry, reading
from tcvn_reco.io.root.binary import decoding
from tcvn_reco.io.root.binary.keys import Key
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.rntuple import StoredNTuple
from tcvn_reco.io.root.binary.stored_file import StoredFile
from tcvn_reco.io.root.binary.ttree import StoredTree
from tcvn_reco.io.root.reader import RootReader
from tcvn_reco.io.root.schema import Schema, cannot_rewrite
from tcvn_reco.io.root.sinks import Sink, new_tree
from tcvn_reco.io.root.trees import TREE_CLASSES, Tree
from tcvn_reco.storage.exposure import ExposureRule

_STEP = 5000


class SideTree:
    """Moved as bytes if one input has all its entries; otherwise written anew.

    Attributes:
        is_exposure: Whether it records exposure, and so must stay whole.
    """

    def __init__(self, path: tuple[str, ...], rule: ExposureRule) -> None:
        self._path, self._name, self._rule = path, "/".join(path), rule
        self.is_exposure = rule.is_table(self._name)
        self._entries: dict[RootReader, int] = {}
        self._filled: list[RootReader] = []
        self._matches, self._has_many = True, False
        self._schema: Schema | None = None
        self._why_not_rewritten: WriteError | None = None
        self._sink: Sink | None = None

    @property
    def follows_slices(self) -> bool:
        """Whether it has a row for each slice or entry. One row for one proves nothing."""
        return self._matches and self._has_many and not self._rule.is_table(self._name)

    def note(self, reader: RootReader, key: Key) -> None:
        """Look at one input's tree of this name."""
        try:
            tree = Tree(reader.file, self._name)
        except decoding.UNDECODABLE as error:
            raise cannot_rewrite(reader.path, self._name, "uproot cannot decode it") from error
        entries = self._entries[reader] = tree.entries if tree.branches else 0
        self._filled += [reader] if entries else []
        self._matches &= entries in (len(reader), _slices_in(reader))
        self._has_many |= entries > 1
        self.is_exposure |= self._rule.is_table(self._name, tree.branches)
        if entries and not self._why_not_rewritten:
            try:
                self._widen_schema(reader, tree)
            except WriteError as error:
                self._why_not_rewritten = error
        if len(self._filled) > 1 and self._why_not_rewritten:
            raise self._why_not_rewritten
        if len(self._filled) <= 1:
            self._stored(reader, key)

    def check_filter(self) -> None:
        """Refuse a filter that this tree should follow, and cannot."""
        if self.follows_slices and self.is_exposure:
            cause = (
                "it has a row for each slice, which a filter would remove, and exposure, which a "
                "filter must keep"
            )
            raise cannot_carry(self._filled[0].path, self._name, cause)
        if self.follows_slices and self._why_not_rewritten:
            raise self._why_not_rewritten

    def copy(
        self,
        reader: RootReader,
        key: Key,
        file: OutputFile,
        kept: Mapping[RootReader, NDArray[np.bool_]] | None,
        scratch: Path,
    ) -> None:
        """Add one input's entries: all of them, or those that `kept` marks."""
        if kept is None and len(self._filled) <= 1:
            folder = file.make_folder(self._path[:-1])
            if self._entries[reader] or key.name not in folder.keys:
                with reading(reader.path):
                    self._stored(reader, key).copy_to(file, folder)
        elif entries := self._entries[reader]:
            assert self._schema is not None
            self._sink = self._sink or new_tree(file, self._path, self._schema, scratch)
            rows = np.ones(entries, bool) if kept is None else kept[reader]
            if len(rows) != entries:  # an entry has several slices, and this a row for each
                rows = np.repeat(rows, reader.slice_counts(0, len(reader)))
            self._append(self._sink, reader, rows, self._schema)

    def finish(self) -> bool:
        """End the copy, and return whether a `std::vector` became a counted array."""
        if self._sink:
            self._sink.finish()
        return bool(self._sink and self._schema and self._schema.has_vectors)

    def _widen_schema(self, reader: RootReader, tree: Tree) -> None:
        schema = Schema.of(reader.path, tree)
        if self._schema:
            self._schema.merge(schema, reader.path, self._name)
        self._schema = self._schema or schema

    def _stored(self, reader: RootReader, key: Key) -> StoredTree | StoredNTuple:
        try:
            if TREE_CLASSES[key.class_name] == "TTree":
                return StoredTree(reader.file, key)
            ntuple = StoredNTuple(StoredFile.behind(reader.file), key)
            ntuple.check_movable()
        except InputError as error:
            raise cannot_rewrite(reader.path, self._name, str(error)) from error
        return ntuple

    def _append(
        self, sink: Sink, reader: RootReader, rows: NDArray[np.bool_], schema: Schema
    ) -> None:
        with reading(reader.path):
            tree = Tree(reader.file, self._name)
        for start in range(0, len(rows), _STEP):
            kept = rows[start : start + _STEP]
            if kept.any():
                with reading(reader.path):
                    stop = start + len(kept)
                    columns = {name: schema.read(tree, name, start, stop) for name in schema.types}
                sink.append(
                    {n: values.keep(kept) for n, values in columns.items()}, int(kept.sum())
                )


def _slices_in(reader: RootReader) -> int:
    return len(reader) if reader.slice_offsets is None else int(reader.slice_offsets[-1])
