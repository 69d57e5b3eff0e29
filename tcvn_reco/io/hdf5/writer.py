"""HDF5 outputs. Added columns gather aside, and join the copy at the end."""

from __future__ import annotations

import shutil
from collections import ChainMap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.io.errors import WriteError, reading
from tcvn_reco.io.hdf5.exposure import write_totals
from tcvn_reco.io.hdf5.keys import KeyIndex
from tcvn_reco.io.hdf5.output import OutputFile
from tcvn_reco.io.hdf5.reader import Hdf5Reader
from tcvn_reco.io.hdf5.rebuild import Rebuild
from tcvn_reco.io.hdf5.storage import create, points_elsewhere
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.io.writer import Writer
from tcvn_reco.selection import Status
from tcvn_reco.storage import atomic, exposure, provenance
from tcvn_reco.storage.urls import Url
from tcvn_reco.values import Values

_PENDING_BYTES = 4 << 20  # a write to a dataset costs as much as thousands of rows


class Hdf5Writer(Writer):
    inputs: Sequence[Hdf5Reader]

    def expect_gaps(self) -> None:
        was_ready = self._gaps or self.scores_only or len(self.inputs) > 1
        super().expect_gaps()
        if not was_ready:
            self._rehearse()

    def _check(self) -> None:
        self._kept = {reader: np.zeros(len(reader), bool) for reader in self.inputs}
        self._can_copy_bytes = False  # if every slice is kept
        self._whole: Rebuild | None = None  # the plan for a rebuilt copy of every slice
        first = self.inputs[0]
        self._empty = self._no_rows(first)
        for reader in self.inputs[1:]:
            with reader:
                if _layout(empty := self._no_rows(reader)) != _layout(self._empty):
                    raise WriteError(
                        f"{self.path}: cannot merge {first.path} with {reader.path}, whose keys or "
                        "prongs are laid out differently; write one output for each input"
                    )
            # A later input's keys may be of a wider type.
            self._empty = {
                name: np.concatenate([a, empty[name]]) for name, a in self._empty.items()
            }
        if len(self.inputs) > 1:
            self._check_keys_differ()
        self._user_block = b""
        if self.scores_only:
            return
        with reading(first.path):
            if size := first.file.userblock_size:
                with first.path.open("rb") as file:
                    self._user_block = file.read(size)
        if len(self.inputs) == 1 and not self.rules.may_drop:
            with reading(first.path):
                self._can_copy_bytes = not points_elsewhere(first.file)
        copy = first.file if self._can_copy_bytes else self._rehearse()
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
        everything = {reader: np.ones(len(reader), bool) for reader in self.inputs}
        self._whole = Rebuild(everything, self.rules, with_exposure=True, gaps=self._gaps)
        self._refuse_input_as_output(self.path)  # the plan has found the inputs' other files
        return self._whole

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
        self._spool: OutputFile | None = None
        self._pending = [self._empty]
        self._pending_bytes = 0

    def _append(self, chunk: SliceRange, added: list[Values], kept: NDArray[np.bool_]) -> None:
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
        """Move the pending rows to a file of their own, which joins the output at the end."""
        if self._spool is None:
            path = atomic.temporary_beside(self.path)
            self._closing.callback(atomic.discard, path)
            self._spool = OutputFile(path, "w")
            self._closing.callback(self._spool.close)
        with self._spool.access() as spool:
            self._write_pending(spool, self._empty)

    def _write_pending(self, file: Any, names: Iterable[str]) -> None:
        # No dataset stays open: HDF5 crashes when it copies checksummed chunks from its cache.
        slices = sum(map(len, self.inputs))
        for name in names:
            rows = np.concatenate([each[name] for each in self._pending])
            if self._spool and name in file:
                dataset = file[name]
                dataset.resize(len(dataset) + len(rows), axis=0)
                dataset[len(dataset) - len(rows) :] = rows
            else:
                # Scores are noise to a compressor; keys, statuses and maps are not.
                level = None if rows.dtype.kind == "f" else 1
                create(file, name, rows.shape, rows.dtype, slices, data=rows, compression=level)
        self._pending, self._pending_bytes = [self._empty], 0

    def _write_added(self, output: Any) -> None:
        # A table that is extended has its keys already.
        names = [name for name in self._empty if name not in output]
        if self._spool is None:
            self._write_pending(output, names)
            return
        self._flush()
        with self._spool.access() as spool:
            for name in names:
                output.copy(spool[name], name)

    def _copy_the_rest(self, inputs: list[Reader], with_exposure: bool) -> list[str]:
        used = cast("list[Hdf5Reader]", inputs)
        whole = len(used) == len(self.inputs) and all(mask.all() for mask in self._kept.values())
        verbatim = whole and self._can_copy_bytes
        if verbatim:
            _copy(used[0].stamp.location or used[0].path, self._temporary)
            self._facts["unaligned"] = (used[0].provenance or {}).get("unaligned", [])
        self._output = OutputFile(
            self._temporary, "r+" if verbatim else "w", b"" if verbatim else self._user_block
        )
        self._closing.callback(self._output.close)
        left_out: list[str] = []
        with self._output.access() as output:
            if self.scores_only:
                sums, left_out = exposure.summed(used, with_exposure)
                write_totals(output, sums, ChainMap(*(reader.totals for reader in used)))
            elif not verbatim:
                # If nothing was read, the first input still lends the output its layout.
                kept = {reader: self._kept[reader] for reader in used or self.inputs[:1]}
                plan = self._whole if whole else None
                plan = plan or Rebuild(kept, self.rules, with_exposure and bool(used), gaps=True)
                plan.write(output)
                left_out, self._facts["unaligned"] = plan.left_out, plan.unaligned
            self._write_added(output)
        return left_out

    def _close(self, record: str) -> None:
        with self._output.access() as output:
            output.attrs[provenance.NAME] = record
        self._closing.close()


def _layout(datasets: dict[str, NDArray]) -> dict[str, tuple[int, ...]]:
    return {name: empty.shape for name, empty in datasets.items()}


def _copy(source: Path | Url, target: Path) -> None:
    if isinstance(source, Path):
        shutil.copyfile(source, target)  # by the kernel, where it can
        return
    with source.open() as stream, target.open("wb") as file:
        shutil.copyfileobj(stream, file)
