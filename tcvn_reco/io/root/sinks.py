"""Take columns chunk by chunk, and write them as a new tree or as more of an old one."""

from __future__ import annotations

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot
from uproot.models.TTree import Model_TTree_v20

from tcvn_reco.io.columns import Column
from tcvn_reco.io.root.binary.branches import BranchWriter
from tcvn_reco.io.root.binary.compression import CheckedZstd
from tcvn_reco.io.root.binary.fields import FieldWriter
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.rntuple import StoredNTuple
from tcvn_reco.io.root.binary.stored_file import StoredFile
from tcvn_reco.io.root.binary.ttree import TreeHeader
from tcvn_reco.io.root.schema import Schema
from tcvn_reco.io.root.trees import concatenate, is_numeric_list
from tcvn_reco.values import Values

Columns = Mapping[str, Values]

# Large baskets compress well and read fast; the byte limit bounds memory when rows are wide.
_BASKET_ENTRIES = 5000
_BASKET_BYTES = 32 << 20


class Sink(ABC):
    """Gathers chunks into baskets or pages of a good size."""

    def __init__(self) -> None:
        self.entries = 0
        self._pending: list[Columns] = []
        self._pending_entries = self._pending_bytes = 0

    def append(self, columns: Columns, entries: int) -> None:
        """Take the next `entries` rows of every column."""
        if entries:
            self._pending.append(columns)
            self._pending_entries += entries
            self._pending_bytes += sum(values.data.nbytes for values in columns.values())
        if self._pending_entries >= _BASKET_ENTRIES or self._pending_bytes >= _BASKET_BYTES:
            self._flush()

    def finish(self) -> None:
        """Write what is left, and list the tree in its folder."""
        self._flush()
        self._describe()

    def _flush(self) -> None:
        if parts := self._pending:
            joined = {name: concatenate([part[name] for part in parts]) for name in parts[0]}
            self._write(joined, self._pending_entries)
        self.entries += self._pending_entries
        self._pending, self._pending_entries, self._pending_bytes = [], 0, 0

    @abstractmethod
    def _write(self, columns: Columns, entries: int) -> None: ...

    @abstractmethod
    def _describe(self) -> None: ...


def new_tree(file: OutputFile, path: Sequence[str], schema: Schema, scratch: Path) -> Sink:
    """The sink for a tree that is not in the file yet. `scratch` is a folder for temporary data."""
    if schema.format == "RNTuple":
        return NewNTuple(file, path, schema, scratch)
    file.streamers.add_classes([Model_TTree_v20])
    header = TreeHeader.blank(path[-1], schema.title, schema.weight, schema.aliases)
    return MoreBranches(file, path, header, schema)


class MoreBranches(Sink):
    """Adds branches to a TTree.

    Args:
        file: It holds the tree's baskets, if there are any.
        path: The tree's.
        header: The tree as it is.
        schema: The branches to add. A list without a counter gets a new one.
        old_counters: The number of each leaf of `header` that `schema` names as a counter.
        without_last: How many branches to leave off the end of `header`.
    """

    def __init__(
        self,
        file: OutputFile,
        path: Sequence[str],
        header: TreeHeader,
        schema: Schema,
        old_counters: Mapping[str, int] | None = None,
        without_last: int = 0,
    ) -> None:
        super().__init__()
        self._file, self._folder = file, file.make_folder(path[:-1])
        self._header, self._schema, self._without_last = header, schema, without_last
        self._writers: dict[str, BranchWriter] = {}
        self._counted: dict[str, str] = {}  # for a counter that is no column, one of its lists
        if old_counters is not None:
            # Counters go first, so that a later job can leave this one's columns off the end.
            for counter in (name for name in schema.counters.values() if name not in old_counters):
                self._writer(counter)
        for name, type_ in schema.types.items():
            if not is_numeric_list(type_):
                self._writer(name)
                continue
            counter = schema.counters.get(name) or schema.free_name(f"n{name}")
            if old_counters and counter in old_counters:
                self._writer(name, counter).counter = old_counters[counter]
                continue
            lengths = self._writer(counter)
            lengths.is_counter = True
            self._writer(name, lengths.branch.leaf).counter = lengths
            if counter not in schema.types:
                self._counted[counter] = name

    def _writer(self, name: str, counter: str | None = None) -> BranchWriter:
        if name not in self._writers:
            where = self._file, self._folder, self._header.key.name
            self._writers[name] = BranchWriter(*where, self._schema.branch(name, counter))
        return self._writers[name]

    def _write(self, columns: Columns, entries: int) -> None:
        for name, writer in self._writers.items():
            counted = self._counted.get(name)
            writer.write(columns[name] if counted is None else Values(columns[counted].counts))

    def _describe(self) -> None:
        writers = list(self._writers.values())
        self._header.extend(self._file, self._folder, writers, self.entries, self._without_last)


class MoreFields(Sink):
    """Adds a job's columns to the RNTuple at `path`, whose pages `file` holds."""

    def __init__(self, file: OutputFile, path: str, columns: Sequence[Column]) -> None:
        super().__init__()
        self._file, (self._folder, key) = file, file.find(path)
        self._ntuple = StoredNTuple(file, key)
        self._writers = {}
        for column in columns:
            layout = np.dtype(column.dtype).name, column.size, column.per_prong or column.per_slice
            self._writers[column.name] = FieldWriter(file, self._ntuple, column.name, *layout)
        self._clusters = iter(self._ntuple.clusters)
        self._room = 0  # entries that the present cluster still lacks

    def _write(self, columns: Columns, entries: int) -> None:
        start = 0
        while start < entries:
            if not self._room:
                self._start(next(self._clusters))
            stop = min(start + self._room, entries)
            rows = np.zeros(entries, bool)
            rows[start:stop] = True
            for name, writer in self._writers.items():
                writer.write(columns[name].keep(rows))
            self._room, start = self._room - (stop - start), stop

    def _start(self, cluster: Any) -> None:
        self._room = cluster.entries
        for writer in self._writers.values():
            cluster.columns += writer.start_cluster()

    def _describe(self) -> None:
        for empty in self._clusters:
            self._start(empty)
        self._ntuple.describe_in(self._file, self._folder)


class NewNTuple(Sink):
    """uproot writes it, in a file of its own from which the pages are then moved."""

    def __init__(
        self, file: OutputFile, path: Sequence[str], schema: Schema, scratch: Path
    ) -> None:
        super().__init__()
        self._file, self._path, self._types = file, path, schema.types
        self._stream = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._scratch = uproot.recreate(self._stream, compression=CheckedZstd(1))
        record = ak.types.RecordType(list(self._types.values()), list(self._types))
        self._ntuple = self._scratch.mkrntuple(path[-1], ak.forms.from_type(record), schema.title)

    def _write(self, columns: Columns, entries: int) -> None:
        self._ntuple.extend({name: self._typed(name, columns[name]) for name in self._types})

    def _typed(self, name: str, values: Values) -> Any:
        type_ = self._types[name]
        if isinstance(values.data, np.ndarray):
            while not isinstance(type_, ak.types.NumpyType):
                type_ = type_.content
            values = Values(values.data.astype(type_.primitive, copy=False), values.counts)
        return values.to_array()

    def _describe(self) -> None:
        with self._stream:
            written = StoredFile.of_stream(self._stream)
            ntuple = StoredNTuple(written, written.find(self._path[-1])[1])
            ntuple.copy_to(self._file, self._file.make_folder(self._path[:-1]))
