"""A copy of one whole file: its bytes, with the job's columns appended and spliced into its tree.

Nothing is decoded, so whatever the file holds stays as it was.
"""

from __future__ import annotations

import os
import pickle
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tcvn_reco.errors import InputError
from tcvn_reco.io.columns import Column, KeepRules
from tcvn_reco.io.errors import cannot_carry, reading
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.rntuple import StoredNTuple
from tcvn_reco.io.root.binary.stored_file import StoredFile
from tcvn_reco.io.root.binary.ttree import TreeHeader
from tcvn_reco.io.root.reader import RootReader
from tcvn_reco.io.root.schema import Schema, counter_stem, free_name
from tcvn_reco.io.root.sinks import Columns, MoreBranches, MoreFields, Sink
from tcvn_reco.io.slice_range import SliceRange

_COPY_STEP = 4 << 20


def keeps_all(reader: RootReader, rules: KeepRules) -> bool:
    """Whether the rules keep every column, or all but the last ones that a job of ours added."""
    dropped = _dropped(reader, rules)
    if not dropped:
        return True
    ours = all(_is_added(reader, name) for name in dropped)
    last = list(reader.tree.branches)[-len(dropped) :] == dropped
    return ours and last and reader.format == "TTree"


class ByteCopy:
    """Holds the job's columns aside until it is certain that no entry is left out.

    Args:
        reader: The input.
        columns: Those that the job adds.
        rules: They must be ones that `keeps_all`.

    Attributes:
        entries: How many were appended.
    """

    def __init__(self, reader: RootReader, columns: Sequence[Column], rules: KeepRules) -> None:
        self.entries = 0
        self._reader, self._columns = reader, columns
        self._copying: Future[None] | None = None
        self._cancelled = threading.Event()
        with reading(reader.path):
            self._without_last = len(_dropped(reader, rules))
            try:
                if reader.format == "TTree":
                    self._header().check()
                else:
                    stored = StoredFile.behind(reader.file)
                    StoredNTuple(stored, stored.find(reader.tree_name)[1])
            except InputError as error:
                raise cannot_carry(reader.path, reader.tree_name, str(error)) from error
            stems = {stem for column in columns if (stem := counter_stem(column))}
            self._counters = {stem: _old_counter(reader, stem) for stem in stems}

    def open(self, stream: BinaryIO, path: Path, scratch: Path) -> None:
        """Write the output `path` to an empty stream, with temporary data in `scratch`."""
        self._stream, self._path = stream, path
        self._held = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115

    def append(self, chunk: SliceRange, added: Columns) -> None:
        """Take the job's columns for the next entries."""
        for column in self._columns:
            stem = counter_stem(column)
            if stem and (old := self._counters[stem]):
                lengths = chunk.own_values(old).data
                if not np.array_equal(lengths, added[column.name].counts):  # type: ignore[arg-type]
                    self._counters[stem] = None
        self._start_copying()
        pickle.dump((added, len(chunk)), self._held, pickle.HIGHEST_PROTOCOL)
        self.entries += len(chunk)

    def appended(self) -> Iterator[tuple[Columns, int]]:
        """What `append` was given, with each chunk's length."""
        end = self._held.seek(0, os.SEEK_END)
        self._held.seek(0)
        while self._held.tell() < end:
            yield pickle.load(self._held)

    def finish(self) -> OutputFile:
        """The copy with the columns in it. Every entry must have been appended."""
        self._start_copying().result()
        with reading(self._reader.path):
            file = OutputFile(self._stream, self._path)
            sink = self._sink(file)
        for columns, entries in self.appended():
            sink.append(columns, entries)
        sink.finish()
        return file

    def stop(self) -> None:
        """Leave the stream alone from now on."""
        self._cancelled.set()
        if self._copying:
            self._copying.exception()

    def close(self) -> None:
        self.stop()
        self._held.close()

    def _start_copying(self) -> Future[None]:
        """The disk works while the job scores. Not before, since a job forks its workers first."""
        if self._copying is None:
            thread = ThreadPoolExecutor(1)
            self._copying = thread.submit(self._copy)
            thread.shutdown(wait=False)
        elif self._copying.done():
            self._copying.result()
        return self._copying

    def _copy(self) -> None:
        for piece in self._pieces():
            self._stream.write(piece)
        self._stream.flush()
        if not self._cancelled.is_set():
            os.fsync(self._stream.fileno())

    def _pieces(self) -> Iterator[bytes]:
        with reading(self._reader.path), self._reader.open_bytes() as source:
            while not self._cancelled.is_set() and (piece := source.read(_COPY_STEP)):
                yield piece

    def _header(self) -> TreeHeader:
        return TreeHeader.of(self._reader.file, self._reader.tree_name, self._reader.tree.source)

    def _sink(self, file: OutputFile) -> Sink:
        tree = self._reader.tree
        if tree.format == "RNTuple":
            return MoreFields(file, tree.name, self._columns)
        leaves = [leaf.member("fName") for leaf in tree.source.member("fLeaves")]
        taken = {*leaves, *tree.branches, *(column.name for column in self._columns)}
        schema = Schema("TTree")
        for column in self._columns:
            stem = counter_stem(column)
            schema.add(column, stem and (self._counters[stem] or free_name(stem, taken)))
        old = {name: leaves.index(name) for name in self._counters.values() if name}
        path = tree.name.split("/")
        return MoreBranches(file, path, self._header(), schema, old, self._without_last)


def _dropped(reader: RootReader, rules: KeepRules) -> list[str]:
    return [name for name in reader.columns if not rules.copies(reader, name)]


def _is_added(reader: RootReader, name: str) -> bool:
    return name.startswith(tuple(f"{label}_" for label in reader.added_labels))


def _old_counter(reader: RootReader, stem: str) -> str | None:
    """A branch that may hold the lengths of new lists: the prongs' own, or an earlier job's."""
    tree = reader.tree
    earlier = (tree.counter_of(name) for name in tree.branches if _is_added(reader, name))
    own = stem == "nprong" and reader.prong_list in tree.branches
    found = [tree.counter_of(reader.prong_list or "")] if own else []
    found += [counter for counter in earlier if counter and counter.rstrip("_") == stem]
    return next((name for name in found if name and _is_plain_integer(tree.source, name)), None)


def _is_plain_integer(tree: Any, name: str) -> bool:
    """Whether the only leaf of this name is a 32-bit integer with a branch of its own."""
    leaves = [leaf for leaf in tree.member("fLeaves") if leaf.member("fName") == name]
    own = list(tree[name].member("fLeaves"))
    return len(leaves) == len(own) == 1 and leaves[0] is own[0] and own[0].classname == "TLeafI"
