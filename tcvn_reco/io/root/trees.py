"""A TTree or an RNTuple as named columns, read in whole baskets or clusters."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from tcvn_reco.io.values import Values

TREE_CLASSES = {
    "TTree": "TTree",
    "TNtuple": "TTree",
    "TNtupleD": "TTree",
    "ROOT::RNTuple": "RNTuple",
}
_TREE_EXTRAS = {
    "fAliases": "aliases",
    "fUserInfo": "user info",
    "fFriends": "friends",
    "fTreeIndex": "index",
}


def open_file(path: Path, **options: Any) -> Any:
    # Plain reads and no caches: a memory map would make resident memory grow with the file.
    options |= {"object_cache": None, "array_cache": None, "use_threads": False}
    return uproot.open(path.open("rb"), **options)


def extras_of(path: Path, name: str) -> list[str]:
    """What a TTree holds besides its branches."""
    with open_file(path, minimal_ttree_metadata=False) as file:
        try:
            tree = file[name]
        except (uproot.DeserializationError, NotImplementedError):
            return ["user info"]  # the one part that may be of any class
    held = [what for key, what in _TREE_EXTRAS.items() if tree.member(key, none_if_missing=True)]
    return held if tree.member("fWeight") == 1 else [*held, "weight"]


def class_names(file: Any) -> dict[str, str]:
    """The class of every object, by path. Of several cycles, the highest counts."""
    return {name: file.classname_of(name) for name in file.keys(cycle=False)}


class Tree:
    def __init__(self, file: Any, name: str) -> None:
        self.name = name
        self.format = TREE_CLASSES[file.classname_of(name)]
        self.source = file[name]
        self.entries = int(self.source.num_entries)
        nested = self.format == "TTree"
        self.branches = {branch.name: branch for branch in self.source.values(recursive=nested)}
        self._blocks: dict[str, _Block] = {}

    @property
    def title(self) -> str:
        return self.source.title if self.format == "TTree" else self.source.description

    def counter_of(self, name: str) -> str | None:
        """The branch that holds the lengths of a counted array."""
        counter = self.branches[name].count_branch if self.format == "TTree" else None
        return counter.name if counter is not None else None

    def type_of(self, name: str) -> Any:
        """A column's awkward type for one entry; None for a C++ object or a leaf list."""
        branch = self.branches[name]
        if self.format == "RNTuple":
            return branch.to_akform()[0].content(name).type
        kinds = (uproot.interpretation.numerical.Numerical, uproot.AsJagged, uproot.AsStrings)
        if branch.branches or not isinstance(branch.interpretation, kinds):
            return None
        try:
            return branch.interpretation.awkward_form(branch.file).type
        except uproot.interpretation.objects.CannotBeAwkward:
            return None

    def read(self, name: str, start: int, stop: int) -> Values:
        """Keeps the rest of the last basket, so that the next range need not decompress it."""
        if start == stop:
            return to_values(self._array(name, start, stop))
        block = self._blocks.get(name)
        if block is None or not block.start <= start < block.stop:
            edges = self._edges(name)
            first = edges[bisect_right(edges, start) - 1]
            block = _Block(first, [self._read_on(name, first, stop)])
        elif stop > block.stop:
            rest = block.cut(start, block.stop)
            block = _Block(start, [rest, self._read_on(name, block.stop, stop)])
        self._blocks[name] = block
        return block.cut(start, stop)

    def _read_on(self, name: str, start: int, stop: int) -> Values:
        edges = self._edges(name)
        stop = min(edges[bisect_left(edges, stop)], self.entries)
        array = self._array(name, start, stop)
        if len(array) != stop - start:
            raise ValueError(f"{name} has {len(array)} of the entries {start} to {stop}")
        return to_values(array)

    def _edges(self, name: str) -> list[int]:
        if self.format == "RNTuple":
            return [*(c.num_first_entry for c in self.source.cluster_summaries), self.entries]
        return self.branches[name].entry_offsets

    def _array(self, name: str, start: int, stop: int) -> Any:
        return self.branches[name].array(entry_start=start, entry_stop=stop, array_cache=None)


class _Block:
    """Decompressed entries of one column."""

    def __init__(self, start: int, parts: Sequence[Values]) -> None:
        self.values = concatenate(parts)
        self.offsets = None if self.values.counts is None else self.values.offsets
        self.start = start
        self.stop = start + len(self.values.data if self.offsets is None else self.offsets[1:])

    def cut(self, start: int, stop: int) -> Values:
        data, counts = self.values
        first, last = start - self.start, stop - self.start
        if counts is None or self.offsets is None:
            return Values(data[first:last])
        return Values(data[self.offsets[first] : self.offsets[last]], counts[first:last])


def concatenate(parts: Sequence[Values]) -> Values:
    if len(parts) == 1:
        return parts[0]
    data, counts = zip(*parts, strict=True)
    join = np.concatenate if isinstance(data[0], np.ndarray) else ak.concatenate
    return Values(join(data), None if counts[0] is None else np.concatenate(counts))


def is_numeric(type_: Any) -> bool:
    """Whether an awkward type is a number or a fixed-size array of numbers."""
    while isinstance(type_, ak.types.RegularType):
        type_ = type_.content
    return isinstance(type_, ak.types.NumpyType) and not type_.parameter("__array__")


def is_numeric_list(type_: Any) -> bool:
    return isinstance(type_, ak.types.ListType) and is_numeric(type_.content)


def to_values(array: Any) -> Values:
    type_ = array.type.content
    if is_numeric(type_):
        return Values(array.to_numpy())
    if not is_numeric_list(type_):
        return Values(array)
    lists = array.layout.to_ListOffsetArray64(True)
    offsets = np.asarray(lists.offsets)
    return Values(ak.to_numpy(lists.content)[: offsets[-1]], np.diff(offsets))
