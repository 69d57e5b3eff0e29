"""ROOT outputs: a full copy with columns added, or a friend tree of keys and scores."""

from __future__ import annotations

from functools import partial
from typing import Any, cast

import awkward as ak
import numpy as np
import uproot
from numpy.typing import NDArray

from tcvn_reco import provenance
from tcvn_reco.io.chunk import Chunk
from tcvn_reco.io.errors import WriteError, reading
from tcvn_reco.io.names import KEYS
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.root.objects import OtherObjects
from tcvn_reco.io.root.reader import RootReader
from tcvn_reco.io.root.sink import Schema, TreeSink
from tcvn_reco.io.root.trees import is_numeric_list
from tcvn_reco.io.values import Values
from tcvn_reco.io.writer import Writer

_COMPRESSION = uproot.ZSTD(1)


class RootWriter(Writer):
    def _check(self) -> None:
        first = self.inputs[0]
        self._tree_name = first.tree_name if isinstance(first, RootReader) else "slices"
        self._others = OtherObjects()
        self._schema = self._key_schema() if self.scores_only else self._copied_schema()
        self._copied = set(self._schema.types)
        counter = self._prong_counter()
        for column in self.columns:
            if column.name in self._schema.types:
                raise self._name_taken(first, column.name)
            type_ = ak.types.NumpyType(np.dtype(column.dtype).name)
            if column.size is not None:
                type_ = ak.types.RegularType(type_, column.size)
            if column.per_prong:
                type_ = ak.types.ListType(type_)
                self._schema.counters[column.name] = counter
            self._schema.types[column.name] = type_
        if not self._schema.types:
            raise WriteError(f"{self.path}: the rules drop every column")

    def _key_schema(self) -> Schema:
        """Always a TTree, which can be the friend of anything."""
        schema = Schema("TTree")
        for key in KEYS:
            if all(key in reader for reader in self.inputs):
                dtypes = []
                for reader in self.inputs:
                    with reader:
                        dtypes.append(reader.read(0, 0).flat(key).dtype)
                schema.types[key] = ak.types.NumpyType(np.result_type(*dtypes).name)
        return schema

    def _copied_schema(self) -> Schema:
        schemas: list[Schema] = []
        for reader in cast("list[RootReader]", self.inputs):
            with reading(reader.path):
                schema = Schema.of(reader.path, reader.tree, partial(self.rules.copies, reader))
                self._others.check(reader, merging=len(self.inputs) > 1)
            if schemas:
                schemas[0].merge(schema, reader.path, reader.tree_name)
                reader.close()
            else:
                schemas.append(schema)
        self._note_vectors(schemas[0])
        return schemas[0]

    def _note_vectors(self, schema: Schema) -> None:
        """Say so, because a macro that calls `SetBranchAddress` on them must change."""
        lists = (name for name, type_ in schema.types.items() if is_numeric_list(type_))
        if schema.format == "TTree" and any(name not in schema.counters for name in lists):
            self._notes.append("std::vector branches became counted arrays, with the same values")

    def _prong_counter(self) -> str:
        """The input's own counter of prongs, if it is copied; otherwise a new one."""
        lists = (cast(RootReader, self.inputs[0]).prong_list,) if not self.scores_only else ()
        shared = [self._schema.counters[name] for name in lists if name in self._schema.counters]
        return shared[0] if shared else self._schema.free_name("nprong")

    def _create(self) -> None:
        # An open file, because uproot would take some characters in a name for a URL.
        stream = self._closing.enter_context(self._temporary.open("r+b"))
        self._file: Any = uproot.recreate(stream, compression=_COMPRESSION)
        self._sink = TreeSink(self._file, self._tree_name, self._schema)
        self._copied &= set(self._sink.names)

    def _append(self, chunk: Chunk, added: list[Values], kept: NDArray[np.bool_]) -> None:
        if not kept.any():
            return
        read = chunk.values if self.scores_only else chunk.own_values
        columns = {name: read(name) for name in self._copied}
        columns |= {column.name: values for column, values in zip(self.columns, added, strict=True)}
        if not kept.all():
            columns = {name: values.keep(kept) for name, values in columns.items()}
        self._sink.append(columns, int(kept.sum()))

    def _copy_the_rest(self, inputs: list[Reader], with_exposure: bool) -> list[str]:
        self._sink.flush()
        if self.scores_only:
            return []
        return self._others.copy(cast("list[RootReader]", inputs), self._file, with_exposure)

    def _close(self, record: str) -> None:
        self._file[provenance.NAME] = record
        self._file.close()
        self._closing.close()
