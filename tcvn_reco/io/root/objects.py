"""Everything in ROOT inputs but the slices: checked before a job, and carried over after it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tcvn_reco import provenance
from tcvn_reco.errors import InputError
from tcvn_reco.io.errors import cannot_carry, reading
from tcvn_reco.io.names import is_exposure
from tcvn_reco.io.root import histograms
from tcvn_reco.io.root.reader import RootReader
from tcvn_reco.io.root.sink import Schema, TreeSink
from tcvn_reco.io.root.trees import TREE_CLASSES, Tree, class_names

_FOLDERS = ("TDirectory", "TDirectoryFile")
_TEXTS = ("TNamed", "TObjString", "TMacro", "string")
_COUNTS = ("TParameter", "TVector", "THn", "TEfficiency")
_TREE_STEP = 5000


class OtherObjects:
    """Histograms that several inputs hold are summed, and trees joined. The rest is copied."""

    def __init__(self) -> None:
        self._holders: dict[str, list[RootReader]] = {}
        self._classes: dict[str, str] = {}
        self._schemas: dict[str, Schema] = {}
        self._sums: dict[str, Any] = {}

    def check(self, reader: RootReader, merging: bool) -> None:
        """Take note of an input's objects, and refuse those that `copy` could not carry over."""
        for name, class_name in _objects(reader):
            earlier = self._classes.setdefault(name, class_name)
            self._holders.setdefault(name, []).append(reader)
            repeated = len(self._holders[name]) > 1
            if earlier != class_name:
                cause = f"it is a {class_name} here and a {earlier} in an earlier input"
                raise cannot_carry(reader.path, name, cause)
            if class_name in TREE_CLASSES:
                schema = Schema.of(reader.path, Tree(reader.file, name))
                self._schemas.setdefault(name, schema).merge(schema, reader.path, name)
                if not schema.types:
                    raise cannot_carry(reader.path, name, "it is a tree without branches")
            elif histograms.is_histogram(class_name) and merging:
                _accumulate(self._sums, reader, name)
                if repeated:
                    _check_writable(reader, name, self._sums[name])
            elif repeated and class_name not in _FOLDERS + _TEXTS:
                raise cannot_carry(reader.path, name, f"several {class_name}s cannot be merged")

    def copy(self, inputs: Sequence[RootReader], output: Any, with_exposure: bool) -> list[str]:
        """Return the names left out."""
        left_out: dict[str, None] = {}
        sums: dict[str, Any] = {}
        sinks: dict[str, TreeSink] = {}
        texts: set[tuple[str, str, bytes]] = set()
        filled = {reader for reader in inputs if len(reader)}
        for reader in inputs:
            verbatim = set()
            for name, class_name in _objects(reader):
                if class_name in _FOLDERS:
                    output.mkdir(name)
                elif self._misleads(name, filled, with_exposure):
                    left_out[name] = None
                elif class_name in TREE_CLASSES:
                    if name not in sinks:
                        sinks[name] = TreeSink(output, name, self._schemas[name])
                    _copy_tree(reader, name, sinks[name])
                elif len(self._holders[name]) == 1:
                    verbatim.add(name)
                elif histograms.is_histogram(class_name):
                    _accumulate(sums, reader, name)
                elif (text := _identity(reader, name)) not in texts:
                    texts.add(text)
                    verbatim.add(name)  # texts that differ become cycles of the name, as in hadd
            if verbatim:
                output.copy_from(reader.file, filter_name=verbatim.__contains__)
            reader.close()
        for sink in sinks.values():
            sink.flush()
        output.update(sums)
        return list(left_out)

    def _misleads(self, name: str, filled: set[RootReader], with_exposure: bool) -> bool:
        """Whether an object would count something other than the output's exposure."""
        class_name = self._classes[name]
        if class_name in _TEXTS:
            return False
        columns = self._schemas[name].types if name in self._schemas else ()
        if any(map(is_exposure, (name, *columns))):
            return not (with_exposure and filled.issubset(self._holders[name]))
        # Under any name, a histogram or a number describes the whole of its file.
        counts = histograms.is_histogram(class_name) or class_name.startswith(_COUNTS)
        return counts and not with_exposure


def _objects(reader: RootReader) -> Iterator[tuple[str, str]]:
    with reading(reader.path):
        classes = class_names(reader.file)
    return (item for item in classes.items() if item[0] not in (reader.tree_name, provenance.NAME))


def _accumulate(sums: dict[str, Any], reader: RootReader, name: str) -> None:
    with reading(reader.path):
        histogram = reader.file[name]
        try:
            sums[name] = histograms.add(sums[name], histogram) if name in sums else histogram
        except InputError as error:
            raise cannot_carry(reader.path, name, str(error)) from error


def _check_writable(reader: RootReader, name: str, histogram: Any) -> None:
    try:
        histogram.to_writable().serialize()
    except NotImplementedError as error:
        cause = "uproot cannot write the sum, or a function attached to it"
        raise cannot_carry(reader.path, name, cause) from error


def _identity(reader: RootReader, name: str) -> tuple[str, str, bytes]:
    with reading(reader.path):
        key = reader.file.key(name)
        return name, key.fTitle, bytes(key.get_uncompressed_chunk_cursor()[0].raw_data)


def _copy_tree(reader: RootReader, name: str, sink: TreeSink) -> None:
    tree = Tree(reader.file, name)
    for start in range(0, tree.entries, _TREE_STEP):
        stop = min(start + _TREE_STEP, tree.entries)
        with reading(reader.path):
            columns = {column: tree.read(column, start, stop) for column in sink.names}
        sink.append(columns, stop - start)
