"""Read a tree that has several slices in an entry, with a record for each slice."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io import names
from tcvn_reco.io.entries import Entries, Integers
from tcvn_reco.io.errors import ReadError
from tcvn_reco.io.ntuple import NtupleReader
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.root.trees import to_values
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import SliceBatch, as_integers
from tcvn_reco.values import Values, items_of, offsets_of

MAX_SLICES = 10_000
_HITS_AT_ONCE = 1_000_000
_NUMBER, _ENTRY = "the slice's number", "the entry's number"
_SHARED = ("format", "provenance", "description", "has_hits", "has_prong_maps", "stamp")
_STRUCTURE = (
    *names.ASSOCIATIONS,
    "hit_prong",
    "hit_slice",
    "prong_slice",
    "nslice",
    "nprong",
    "nhit",
)
_PER_VIEW = ("vertex_wire", "vertex_tick")  # a flat list may hold three for each slice
_KINDS = {"hits": "hit_slice", "prongs": "prong_slice", "slices": None}


class SplitReader(Reader):
    """The slices of all entries, in order. `hit_slice` and `prong_slice` tell them apart.

    A list with an element for each hit, prong or slice is shared out among the slices. Any other
    column is the entry's, and each of its slices sees all of it.

    Attributes:
        whole: The reader that has a record for each entry.
    """

    def __init__(self, whole: NtupleReader) -> None:
        super().__init__(whole.path, None)
        self.whole = whole
        for name in (*_SHARED, "_formulas", "_hidden"):
            setattr(self, name, getattr(whole, name))
        self._offsets = whole.slice_offsets = offsets_of(_count_slices(whole))
        self.entries = int(self._offsets[-1])
        self.aliases = dict(whole.aliases)
        if "slice" not in whole or whole.read(0, 0).values("slice").counts is None:
            self.aliases["slice"] = _NUMBER
        self.aliases.setdefault("event", _ENTRY)
        kinds = {ours: kind for ours in self.aliases if (kind := _kind_of(ours, whole))}
        self._kinds = {self.aliases[ours]: kind for ours, kind in kinds.items()}
        needed = ["hit_slice", *["prong_slice"] * self.has_prong_maps]
        self._no_maps = whole._no_maps or self.lack_of(needed)
        # A skim may have dropped what shares out its hits or prongs. Its slices can still be read.
        lost = _lost_numbers(whole) if self._no_maps else {}
        self._unshared = {ours: lost[kind] for ours, kind in kinds.items() if kind in lost}
        self._hidden = {*self._hidden, *self._unshared}
        self.aliases = {k: own for k, own in self.aliases.items() if k not in self._unshared}

    @property
    def columns(self) -> Collection[str]:
        return self.whole.columns

    def own_name(self, name: str) -> str:
        if lost := self._unshared.get(name):
            raise ReadError(f"{self.path}: it has no {lost}, to share out {name} among the slices")
        return super().own_name(name)

    def place(self, position: int | np.integer) -> str:
        entry = self.entry_of(position)
        return f"entry {entry}, slice {position - self._offsets[entry]}"

    def entry_of(self, position: int | np.integer) -> int:
        """The entry that holds a slice."""
        return int(np.searchsorted(self._offsets, position, side="right")) - 1

    def boundary(self, position: int) -> int:
        return int(self._offsets[np.searchsorted(self._offsets, position)])

    def start_of_entry(self, position: int) -> int:
        """The first slice of the entry that holds a slice; the end of the file stays as it is."""
        return int(self._offsets[self.entry_of(position)])

    def close(self) -> None:
        self.whole.close()
        super().close()

    def column(self, chunk: SliceRange, own_name: str) -> Values:
        entries = self._entries(chunk.start, chunk.stop)
        ours = {name for name in _STRUCTURE if self.aliases.get(name) == own_name}
        if own_name == _NUMBER:
            return Values(entries.numbers)
        if own_name == _ENTRY:
            return Values(entries.chunk.start + entries.owners)
        if self.has_prong_maps and ours & {*names.ASSOCIATIONS, "hit_prong"}:
            return entries.hit_prongs if "hit_prong" in ours else entries.pairs["assn_hit" in ours]
        if ours & {"nprong", "nhit"} and _stored(own_name, entries).counts is None:
            return Values((entries.hits if "nhit" in ours else entries.prongs).counts)
        formula = self._formulas.get(own_name)
        # Stored positions count within the entry, so these are worked out before there are slices.
        if ours or not formula or formula.expression.looks_up:
            return self.read_column(own_name, chunk.start, chunk.stop)
        values = super().column(chunk, own_name)
        counts = values.counts if self._kinds.get(own_name) == "hits" else None
        if counts is not None and not np.array_equal(counts, entries.hits.counts):
            raise InputError(f"{own_name} does not have a value for each element of hit_slice")
        return values

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        entries = self._entries(start, stop)
        stored = _stored(own_name, entries)
        data, counts = stored
        if counts is None:
            return Values(data[entries.owners])
        kind = self._kinds.get(own_name) or self._infer_kind(own_name)
        if kind == "entries":
            return Values(data[items_of(stored.offsets, entries.owners)], counts[entries.owners])
        members = getattr(entries, kind)
        if (
            own_name in map(self.aliases.get, _PER_VIEW)
            and len(data) == 3 * len(members.slices) > 0
        ):
            data, counts = data.reshape(-1, 3, *data.shape[1:]), counts // 3
        if len(wrong := np.flatnonzero(counts != members.stored_counts)):
            at = wrong[0]
            hint = f'; if it has one for each, describe nslice: "len({own_name})"'
            raise InputError(
                f"entry {entries.chunk.start + at}: {own_name} has {counts[at]} values, but there "
                f"are {members.stored_counts[at]} {kind}{hint * (kind == 'slices')}"
            )
        if kind != "slices":
            return Values(data[members.rows], members.counts)
        rows = data[members.rows]
        return to_values(rows) if isinstance(rows, ak.Array) else Values(rows)

    def count_prongs(self, chunk: SliceRange) -> NDArray[np.int64]:
        return self._entries(chunk.start, chunk.stop).prongs.counts

    def read_maps(self, chunk: SliceRange) -> SliceBatch:
        raise InputError("slices that share an entry are made from hits, and have no stored maps")

    @staticmethod
    def _open(path: Path) -> Any:
        return None

    def _read_exposure(self) -> dict[str, float]:
        self.whole.exposure_rule = self.exposure_rule
        return self.whole.exposure()

    def _entries(self, start: int, stop: int) -> Entries:
        """The latest range is kept, since each of a chunk's columns needs it."""
        if (start, stop) not in self._cache:
            self._cache = {(start, stop): Entries(self.whole, start, stop)}
        return self._cache[start, stop]

    def _infer_kind(self, own_name: str) -> str:
        """Tell by its lengths what a list has an element for, alike for every chunk."""
        kinds = [kind for kind, name in _KINDS.items() if name is None or name in self]
        for chunk in self.chunks(1000):
            entries = Entries(self.whole, chunk.start, chunk.stop)
            counts = np.diff(_stored(own_name, entries).offsets)
            kinds = [k for k in kinds if np.array_equal(counts, getattr(entries, k).stored_counts)]
            if len(kinds) < 2:
                break
        if len(kinds) > 1 and len(self):
            users = {_kind_of(ours, self.whole) for ours in self.our_names_for(own_name)}
            if len(meant := users.intersection(kinds)) != 1:
                raise InputError(
                    f"{own_name} is as long as the list of {' and as that of '.join(kinds)} in "
                    "every entry; map one of our names to it, to say which it goes with"
                )
            kinds = [str(meant.pop())]
        self._kinds[own_name] = kinds[0] if kinds else "entries"
        return self._kinds[own_name]


def _stored(own_name: str, entries: Entries) -> Values:
    """A column of whole entries. Lists of lists are given as lists of awkward rows."""
    data, counts = entries.chunk.own_values(own_name)
    if isinstance(data, ak.Array) and counts is None and data.ndim > 1:
        return Values(ak.flatten(data), ak.to_numpy(ak.num(data)))
    return Values(data, counts)


def _kind_of(ours: str, reader: Reader) -> str | None:
    """What one of our columns, if it is a list, has an element for; None for another's column."""
    labels = (*reader.added_labels, *reader.score_labels)
    label = next((each for each in labels if ours.startswith(f"{each}_")), None)
    if label is None and ours not in names.OURS:
        return None
    name = ours if ours in names.OURS else ours.removeprefix(f"{label}_")
    if name.startswith("prong_"):
        return "prongs"
    return "hits" if ours in names.OURS and name.startswith("hit_") else "slices"


def _lost_numbers(whole: NtupleReader) -> dict[str, str]:
    """For hits and for prongs, the column of slice numbers if the file needs it and lacks it."""
    lost = {kind: name for kind, name in _KINDS.items() if name and name not in whole}
    if "prongs" in lost and not any(chunk.prong_counts.any() for chunk in whole.chunks()):
        del lost["prongs"]
    return lost


def _count_slices(whole: NtupleReader) -> Integers:
    """Each entry's stored scores or `nslice`, or else one more than its highest slice number."""
    stated = [f"len({name})" for name in whole.statuses(listed=True)]
    stated += ["nslice"] * ("nslice" in whole)
    numbers = [name for name in ("hit_slice", "prong_slice") if name in whole]
    counts = np.zeros(len(whole), np.int64)
    for chunk in _scan(whole, [] if stated else numbers):
        part = counts[chunk.start : chunk.stop]
        if stated:
            part[:] = as_integers(chunk.per_slice(stated[0]), "nslice")
        for name in () if stated else numbers:
            lengths = chunk.list_lengths(name)
            filled = np.flatnonzero(lengths)
            highest = np.maximum.reduceat(chunk.numbers(name, lengths), offsets_of(lengths)[filled])
            highest = as_integers(highest.astype(np.float64).clip(-1, 2**31), name)
            part[filled] = np.maximum(part[filled], highest + 1)
    if len(outside := np.flatnonzero((counts < 0) | (counts > MAX_SLICES))):
        raise InputError(
            f"entry {outside[0]}: {counts[outside[0]]} slices; the limit is {MAX_SLICES:,}. Slices "
            "count from 0 within the entry, and a negative number means none"
        )
    return counts


def _scan(whole: NtupleReader, lists: list[str]) -> Iterator[SliceRange]:
    """Chunks of as many entries as keep these lists small in memory."""
    start, size = 0, 64
    while start < len(whole):
        yield (chunk := whole.read(start, start + size))
        rows = sum(len(chunk.flat(name)) for name in lists) + len(chunk)
        start, size = chunk.stop, max(1, min(8 * size, size * _HITS_AT_ONCE // rows))
