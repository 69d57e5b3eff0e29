"""Everything in ROOT inputs but the slices: checked before a job, and carried over after it."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.errors import WriteError, cannot_carry, reading
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.root import sums
from tcvn_reco.io.root.binary import buffers, decoding
from tcvn_reco.io.root.binary.keys import Key
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.stored_file import StoredFile
from tcvn_reco.io.root.reader import RootReader
from tcvn_reco.io.root.side_trees import SideTree
from tcvn_reco.io.root.trees import TREE_CLASSES, Tree
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.storage import exposure, provenance

_TEXTS = ("TNamed", "TObjString", "TMacro", "string")
# hadd adds these up and we cannot, and one input's copy would pass for the total.
_TALLIES = ("THn", "TH1", "TH2", "TH3", "TProfile", "TEfficiency", "THStack", "RooData")
_NUMBERS = ("TParameter", "TVector")
_COLLECTIONS = ("TList", "THashList", "TObjArray", "TClonesArray", "TFolder", "TMap")
_ENTRY_LISTS = ("TEntryList", "TEventList")
_LAST_CYCLE = 2**15 - 1


@dataclass
class _Item:
    """What the inputs hold at one path. A tally counts something over the whole of its file."""

    class_name: str
    is_tally: bool = False
    holders: set[RootReader] = field(default_factory=set)
    tree: SideTree | None = None
    total: sums.Sum | None = None
    carried: set[bytes] = field(default_factory=set)


class OtherObjects:
    """Adds up histograms and exposure, joins trees, and carries the rest over as bytes.

    Args:
        rule: Tells exposure by name.
        merging: Whether there are several inputs.
        only_exposure: Take nothing else, and refuse nothing: write totals where objects fail.

    Attributes:
        notes: What `copy` changed or left out, exposure apart.
    """

    def __init__(
        self, rule: exposure.ExposureRule, merging: bool, only_exposure: bool = False
    ) -> None:
        self._rule, self._merging, self._only_exposure = rule, merging, only_exposure
        self._items: dict[str, _Item] = {}
        self._inputs: list[RootReader] = []
        self._kept: dict[Reader, NDArray[np.bool_]] = {}
        self._failed = False
        self._noted: defaultdict[str, dict[str, None]] = defaultdict(dict)

    @property
    def notes(self) -> list[str]:
        return [f"{what}: {', '.join(names)}" for what, names in self._noted.items()]

    def check(self, reader: RootReader, slices_name: str) -> None:
        """Take note of an input's objects, and refuse those that `copy` could not carry over."""
        self._inputs.append(reader)
        try:
            for path, keys in _objects(reader):
                if "/".join(path) == slices_name:
                    raise cannot_carry(reader.path, slices_name, "the slices take that name")
                self._check(reader, path, keys[-1])
        except WriteError:
            if not self._only_exposure:
                raise
            self._failed = True

    def expect_gaps(self) -> None:
        """Refuse now the trees that could not follow a filter."""
        for item in self._items.values():
            if item.tree:
                item.tree.check_filter()

    def prepare(self, file: OutputFile) -> None:
        """Describe the first input's classes before the file has any, so none comes twice."""
        if self._items or not self._only_exposure:
            with reading(self._inputs[0].path):
                file.streamers.add_file(StoredFile.behind(self._inputs[0].file))

    def note_kept(self, chunk: SliceRange, kept: NDArray[np.bool_]) -> None:
        """Remember which slices are in the output, for the trees that follow them."""
        if self._items:
            if chunk.reader not in self._kept:
                self._kept[chunk.reader] = np.zeros(len(chunk.reader), bool)
            self._kept[chunk.reader][chunk.start : chunk.stop] = kept

    def copy(
        self, inputs: Sequence[Reader], file: OutputFile, with_exposure: bool, scratch: Path
    ) -> list[str]:
        """Write what `inputs` hold, and return the names of the exposure left out."""
        used = set(inputs)
        if self._failed or not used.issubset(self._inputs):
            totals, left_out = exposure.summed(inputs, with_exposure)
            sums.write_totals(file, totals)
            return left_out
        readers = [reader for reader in self._inputs if reader in used]
        kept = {r: self._kept.get(r, np.zeros(len(r), bool)) for r in readers if self._items}
        filled = {reader for reader in readers if len(reader)}
        held = {name: item for name, item in self._items.items() if item.holders & used}
        left_out = [name for name in held if self._misleads(name, filled, with_exposure)]
        misleading = set(left_out)
        filtered = not all(rows.all() for rows in kept.values())
        wanted = {
            name: item
            for name, item in held.items()
            if name not in misleading and self._stays_true(name, filled, filtered)
        }
        for item in wanted.values():
            item.total = None
        for reader in readers if wanted else ():
            self._copy_from(reader, wanted, file, kept if filtered else None, scratch)
            reader.close()
        for name, item in wanted.items():
            if item.total:
                item.total.write(file, file.make_folder(name.split("/")[:-1]))
            if item.tree and item.tree.finish():
                self._note("std::vector branches became counted arrays in", name)
        return left_out

    def _check(self, reader: RootReader, path: tuple[str, ...], key: Key) -> None:
        name, class_name = "/".join(path), "TDirectory" if key.is_folder else key.class_name
        is_tree = class_name in TREE_CLASSES
        if self._only_exposure and not is_tree and (key.is_folder or not self._rule.counts(name)):
            return
        item = self._items.setdefault(name, _Item(class_name))
        item.holders.add(reader)
        if item.class_name != class_name:
            cause = f"it is a {class_name} here and a {item.class_name} in an earlier input"
            raise cannot_carry(reader.path, name, cause)
        item.is_tally |= class_name.startswith(_TALLIES) or self._collects_tallies(reader, key)
        if is_tree:
            item.tree = item.tree or SideTree(path, self._rule)
            if not self._only_exposure or _has_totals(reader, name, self._rule):
                item.tree.note(reader, key)
            else:
                del self._items[name]
        elif self._merging and self._is_summed(name):
            self._add(reader, name, key, repeated=len(item.holders) > 1)
        elif len(item.holders) > 1 and self._should_be_summed(name):
            raise cannot_carry(reader.path, name, f"several {class_name}s cannot be added")

    def _should_be_summed(self, name: str) -> bool:
        class_name = self._items[name].class_name
        is_exposure = self._rule.counts(name) and class_name not in (*_TEXTS, "TDirectory")
        return is_exposure or self._items[name].is_tally

    def _collects_tallies(self, reader: RootReader, key: Key) -> bool:
        """Whether a collection's bytes name a histogram's class, or a number and exposure."""
        if key.class_name not in _COLLECTIONS:
            return False
        data = StoredFile.behind(reader.file).data(key)
        classes = buffers.class_names(data)
        if any(name.startswith(_TALLIES) for name in classes):
            return True
        words = map(bytes.decode, re.findall(rb"[A-Za-z_]{3,}", data))
        has_numbers = any(name.startswith(_NUMBERS) for name in classes)
        return has_numbers and any(map(self._rule.counts, words))

    def _is_summed(self, name: str) -> bool:
        class_name = self._items[name].class_name
        return sums.is_histogram(class_name) or (
            sums.is_number(class_name) and self._rule.counts(name)
        )

    def _add(self, reader: RootReader, name: str, key: Key, repeated: bool) -> None:
        """An object that cannot be added is no fault until a second input has it."""
        item = self._items[name]
        try:
            if not repeated:
                item.total = sums.Sum(reader.file, key)
            elif item.total:
                item.total.add(sums.Sum(reader.file, key))
            else:
                raise InputError("its form in an earlier input is not known here")
        except InputError as error:
            if repeated:
                raise cannot_carry(reader.path, name, str(error)) from error

    def _misleads(self, name: str, filled: set[RootReader], with_exposure: bool) -> bool:
        """Whether an object would count something other than the output's exposure."""
        item = self._items[name]
        if item.class_name in (*_TEXTS, "TDirectory"):
            return False
        if item.tree.is_exposure if item.tree else self._rule.counts(name):
            return not (with_exposure and filled <= item.holders)
        # Under any name, a histogram or a number describes the whole of its file.
        return (item.is_tally or item.class_name.startswith(_NUMBERS)) and not with_exposure

    def _stays_true(self, name: str, filled: set[RootReader], filtered: bool) -> bool:
        """Whether an object that goes by entry numbers still suits the output's."""
        item = self._items[name]
        stale = item.class_name.startswith(_ENTRY_LISTS) and (filtered or len(filled) > 1)
        if item.tree and item.tree.follows_slices and not self._only_exposure:
            stale = not filled <= item.holders
            try:
                if filtered:
                    item.tree.check_filter()
            except WriteError:  # refused before the job, unless that was interrupted
                stale = True
        if stale:
            self._note("left out, because it would not match the slices", name)
        return not stale

    def _copy_from(
        self,
        reader: RootReader,
        wanted: dict[str, _Item],
        file: OutputFile,
        kept: dict[RootReader, NDArray[np.bool_]] | None,
        scratch: Path,
    ) -> None:
        with reading(reader.path):
            source = StoredFile.behind(reader.file)
            file.streamers.add_file(source)
        for path, keys in _objects(reader):
            name = "/".join(path)
            if not (item := wanted.get(name)):
                continue
            if keys[-1].is_folder:
                file.make_folder(path, keys[-1].title)
            elif item.tree:
                follows = kept is not None and item.tree.follows_slices
                item.tree.copy(reader, keys[-1], file, kept if follows else None, scratch)
                if follows:
                    self._note("filtered like the slices", name)
            elif len(item.holders) > 1 and self._is_summed(name):
                with reading(reader.path):
                    self._add(reader, name, keys[-1], repeated=item.total is not None)
            else:
                self._carry(reader, source, path, keys, file)

    def _carry(
        self,
        reader: RootReader,
        source: StoredFile,
        path: tuple[str, ...],
        keys: list[Key],
        file: OutputFile,
    ) -> None:
        """Every cycle, but none that an earlier input gave. New ones follow them, as in hadd."""
        name, folder = "/".join(path), file.make_folder(path[:-1])
        item = self._items[name]
        earlier = set() if self._rule.counts(name) else set(item.carried)
        last = max((abs(key.cycle) for key in folder.keys.get(path[-1], ())), default=0)
        for key in keys:
            with reading(reader.path):
                stored = source.stored(key)
                if len(item.holders) > 1:
                    digest = hashlib.sha256(repr(key.title).encode() + source.data(key)).digest()
                    item.carried.add(digest)
                    if digest in earlier:
                        continue
            if last:
                last += 1
                if last > _LAST_CYCLE:
                    raise cannot_carry(reader.path, name, "ROOT has too few cycles for them all")
                if item.class_name not in _TEXTS:
                    self._note("kept as cycles, because the inputs' differ", name)
            pointers = partial(_pointers, reader, source, key)
            file.carry(folder, replace(key, cycle=last or key.cycle), stored, pointers)

    def _note(self, what: str, name: str) -> None:
        self._noted[what][name] = None


def _objects(reader: RootReader) -> Iterator[tuple[tuple[str, ...], list[Key]]]:
    with reading(reader.path):
        found = list(StoredFile.behind(reader.file).walk())
    return (item for item in found if "/".join(item[0]) not in (reader.tree_name, provenance.NAME))


def _has_totals(reader: RootReader, name: str, rule: exposure.ExposureRule) -> bool:
    try:
        branches = Tree(reader.file, name).branches
    except decoding.UNDECODABLE:
        return False
    return rule.is_table(name, branches) and any(rule.counts(f"{name}/{b}") for b in branches)


def _pointers(reader: RootReader, source: StoredFile, key: Key) -> set[int]:
    with reading(reader.path):
        return decoding.pointer_positions(reader.file, key, source.data(key))
