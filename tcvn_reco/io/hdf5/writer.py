"""HDF5 outputs. Added columns gather in a file of their own, and join the copy at the end."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tcvn_reco import atomic, provenance
from tcvn_reco.io.chunk import Chunk
from tcvn_reco.io.errors import WriteError, reading
from tcvn_reco.io.hdf5.keys import KeyIndex
from tcvn_reco.io.hdf5.output import OutputFile
from tcvn_reco.io.hdf5.reader import Hdf5Reader
from tcvn_reco.io.hdf5.rebuild import Rebuild
from tcvn_reco.io.hdf5.rows import row_bytes
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.values import Values
from tcvn_reco.io.writer import Writer
from tcvn_reco.selection import Status
from tcvn_reco.urls import Url

_CHUNK_BYTES = 64 << 10
_PENDING_BYTES = 4 << 20  # a write to a dataset costs as much as thousands of rows


class Hdf5Writer(Writer):
    inputs: Sequence[Hdf5Reader]

    def expect_gaps(self) -> None:
        super().expect_gaps()
        if self._unchecked:  # a copy byte for byte would have lost nothing
            self._rehearse()

    def _check(self) -> None:
        self._kept = {reader: np.zeros(len(reader), bool) for reader in self.inputs}
        self._unchecked = not self.scores_only
        first = self.inputs[0]
        self._empty = self._no_rows(first)
        for reader in self.inputs[1:]:
            with reader:
                if _layout(self._no_rows(reader)) != _layout(self._empty):
                    raise WriteError(
                        f"{self.path}: cannot merge {first.path} with {reader.path}, whose keys or "
                        "prongs are laid out differently; write one output for each input"
                    )
        if len(self.inputs) > 1:
            self._check_keys_differ()
        if self.scores_only:
            return
        simple = len(self.inputs) == 1 and not self.rules.may_drop
        copy = first.file if simple else self._rehearse()
        for name in self._empty:
            if name in copy and not first.is_key(name):
                raise self._name_taken(first, name)
        for group in {name.partition("/")[0] for name in self._empty}:
            for reader in self.inputs if group in copy else ():
                with reader, reading(reader.path):
                    if not reader.can_extend(group):
                        raise self._name_taken(first, group)

    def _rehearse(self) -> Rebuild:
        """Plan a copy object by object, which refuses whatever it would lose."""
        self._unchecked = False
        everything = {reader: np.ones(len(reader), bool) for reader in self.inputs}
        return Rebuild(everything, self.rules, with_exposure=True)

    def _no_rows(self, reader: Hdf5Reader) -> dict[str, NDArray]:
        """The added datasets, as empty arrays of their type and shape."""
        added = [(column, column.unfilled(0, Status.SCORED)) for column in self.columns]
        with reading(reader.path):
            return reader.added_rows(reader.read(0, 0), added, np.zeros(0, bool), self.scores_only)

    def _check_keys_differ(self) -> None:
        """Tables are joined by key, so two slices with one key would be mixed up."""
        keys = []
        for reader in self.inputs:
            with reader, reading(reader.path):
                keys.append(reader.identities())
        shared = [name for name in keys[0] if all(name in columns for columns in keys)]
        if not shared:
            return
        merged = [np.concatenate([k[name].astype(np.int64) for k in keys]) for name in shared]
        if len(repeated := KeyIndex(merged).repeated):
            ends = np.cumsum([len(reader) for reader in self.inputs])
            reader = self.inputs[np.searchsorted(ends, repeated[0], side="right")]
            key = ", ".join(f"{n} {c[repeated[0]]}" for n, c in zip(shared, merged, strict=True))
            raise WriteError(
                f"{reader.path}: its slice with {key} occurs again in the inputs, and a merged "
                "h5caf could not tell the two apart; write one output for each input"
            )

    def _create(self) -> None:
        self._spool_path = atomic.temporary_beside(self.path)
        self._spool = OutputFile(self._spool_path, "w")
        self._closing.callback(atomic.discard, self._spool_path)
        self._closing.callback(self._spool.close)
        self._pending: list[dict[str, NDArray]] = []
        self._pending_bytes = 0
        slices = sum(map(len, self.inputs))
        with self._spool.access() as spool:
            self._datasets = {
                name: _growing_dataset(spool, name, empty, slices)
                for name, empty in self._empty.items()
            }

    def _append(self, chunk: Chunk, added: list[Values], kept: NDArray[np.bool_]) -> None:
        reader = cast(Hdf5Reader, chunk.reader)
        if chunk.start != self._entry or not kept.all():
            self.expect_gaps()
        pairs = [(c, values.keep(kept).data) for c, values in zip(self.columns, added, strict=True)]
        with reading(reader.path):
            tables = reader.added_rows(chunk, pairs, kept, self.scores_only)
        self._kept[reader][chunk.start : chunk.stop] = kept
        self._pending.append(tables)
        self._pending_bytes += sum(rows.nbytes for rows in tables.values())
        if self._pending_bytes >= _PENDING_BYTES:
            self._flush()

    def _flush(self) -> None:
        with self._spool.access():
            for name in self._pending[0] if self._pending else ():
                dataset = self._datasets[name]
                start, rows = len(dataset), np.concatenate([each[name] for each in self._pending])
                dataset.resize(start + len(rows), axis=0)
                dataset[start:] = rows
        self._pending, self._pending_bytes = [], 0

    def _copy_the_rest(self, inputs: list[Reader], with_exposure: bool) -> list[str]:
        self._flush()
        # If nothing was read, the first input still lends the output its layout.
        kept = {r: self._kept[r] for r in cast("list[Hdf5Reader]", inputs) or self.inputs[:1]}
        whole = len(kept) == 1 and all(mask.all() for mask in kept.values())
        verbatim = whole and not self.rules.may_drop and not self.scores_only
        if verbatim:
            _copy(next(iter(kept)).path, self._temporary)
        self._output = OutputFile(self._temporary, "r+" if verbatim else "w")
        self._closing.callback(self._output.close)
        left_out = []
        with self._output.access() as output, self._spool.access() as spool:
            if not verbatim and not self.scores_only:
                plan = Rebuild(kept, self.rules, with_exposure and bool(inputs))
                plan.write(output)
                left_out = plan.left_out
            spool.flush()
            for name, dataset in self._datasets.items():
                if name not in output:  # a table that is extended has its keys already
                    output.copy(dataset, name)
        return left_out

    def _close(self, record: str) -> None:
        with self._output.access() as output:
            output.attrs[provenance.NAME] = record
        self._closing.close()


def _growing_dataset(file: Any, name: str, empty: NDArray, slices: int) -> Any:
    rows = max(1, min(_CHUNK_BYTES // row_bytes(empty), slices))
    return file.create_dataset(
        name,
        data=empty,
        maxshape=(None,) * empty.ndim,
        chunks=(rows, *np.maximum(empty.shape[1:], 1)),
        # Scores are noise to a compressor; keys, statuses and maps are not.
        compression=None if empty.dtype.kind == "f" else 1,
    )


def _layout(datasets: dict[str, NDArray]) -> dict[str, tuple[int, ...]]:
    return {name: empty.shape for name, empty in datasets.items()}


def _copy(source: Path | Url, target: Path) -> None:
    if isinstance(source, Path):
        shutil.copyfile(source, target)  # by the kernel, where it can
        return
    with source.open() as stream, target.open("wb") as file:
        shutil.copyfileobj(stream, file)
