"""A TTree or an RNTuple as named columns, read in whole baskets or clusters."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from tcvn_reco.io.kept_open import PausingFile
from tcvn_reco.io.root.baskets import read_plain
from tcvn_reco.values import Values

TREE_CLASSES = {
    "TTree": "TTree",
    "TNtuple": "TTree",
    "TNtupleD": "TTree",
    "ROOT::RNTuple": "RNTuple",
}


def open_file(path: Path | PausingFile, **options: Any) -> Any:
    # Plain reads and no caches: a memory map would make resident memory grow with the file.
    options |= {"object_cache": None, "array_cache": None, "use_threads": False}
    return uproot.open(path.open("rb"), **options)


def class_names(file: Any) -> dict[str, str]:
    """The class of every object, by path. Of several cycles, the highest counts."""
    listed = [(*path.rsplit(";", 1), class_name) for path, class_name in file.classnames().items()]
    classes = dict.fromkeys((name for name, _, _ in listed), "")
    by_cycle = sorted(listed, key=lambda item: abs(int(item[1])))
    return classes | {name: class_name for name, _, class_name in by_cycle}


class Tree:
    """The tree at the path `name` of an uproot file.

    Attributes:
        format: `TTree` or `RNTuple`.
        source: uproot's object.
        branches: uproot's branches or fields by name. A repeated name becomes `name;2`.
    """

    def __init__(self, file: Any, name: str) -> None:
        self.name = name
        self.source = file[name] if name else file.key(name).get()
        self.format = "TTree" if isinstance(self.source, uproot.TTree) else "RNTuple"
        self.entries = int(self.source.num_entries)
        self.branches = _by_name(self.source, nested=self.format == "TTree")
        self._blocks: dict[tuple[str, bool], _Block] = {}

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
        if len(branch.member("fLeaves")) != 1:
            return None
        try:
            return branch.interpretation.awkward_form(branch.file).type
        except uproot.interpretation.objects.CannotBeAwkward:
            return None

    def read(self, name: str, start: int, stop: int, *, as_bytes: bool = False) -> Values:
        """A column's values; or, for one or more entries of a branch, each entry's bytes.

        Keeps the rest of the last basket, so that the next range need not decompress it.
        """
        if start == stop:
            return to_values(self._array(name, start, stop))
        read_on = partial(self._read_on, name, as_bytes)
        block = self._blocks.get((name, as_bytes))
        if block is None or not block.start <= start < block.stop:
            edges = self._edges(name)
            first = edges[bisect_right(edges, start) - 1]
            block = _Block(first, [read_on(first, stop)])
        elif stop > block.stop:
            rest = block.cut(start, block.stop)
            block = _Block(start, [rest, read_on(block.stop, stop)])
        self._blocks[name, as_bytes] = block
        return block.cut(start, stop)

    def forget_values(self) -> None:
        """Free what `read` has kept."""
        self._blocks = {}

    def _read_on(self, name: str, as_bytes: bool, start: int, stop: int) -> Values:
        edges = self._edges(name)
        stop = min(edges[bisect_left(edges, stop)], self.entries)
        if as_bytes:
            numbers = range(bisect_left(edges, start), bisect_left(edges, stop))
            baskets = map(self.branches[name].basket, numbers)
            return concatenate([Values(b.data, np.diff(b.byte_offsets)) for b in baskets])
        if self.format == "TTree" and (values := read_plain(self.branches[name], start, stop)):
            return values
        array = self._array(name, start, stop)
        if len(array) != stop - start:
            raise ValueError(f"{name} has {len(array)} of the entries {start} to {stop}")
        return to_values(array)

    def _edges(self, name: str) -> list[int]:
        if self.format == "RNTuple":
            return [*(c.num_first_entry for c in self.source.cluster_summaries), self.entries]
        return self.branches[name].entry_offsets

    def _array(self, name: str, start: int, stop: int) -> Any:
        branch = self.branches[name]
        if self.format == "TTree" and _holds_c_strings(branch):
            return _c_strings(branch, start, stop)
        if self.format == "TTree" and start < stop and _omits_offsets(branch):
            return _lists_by_counter(branch, start, stop)
        return branch.array(entry_start=start, entry_stop=stop, array_cache=None)


def _by_name(tree: Any, nested: bool) -> dict[str, Any]:
    """As in ROOT, a name means the first branch that has it, and one at the top if there is one."""
    branches = tree.values(recursive=nested)
    names, seen = {}, Counter[str]()
    for branch in sorted(branches, key=lambda branch: nested and not branch.top_level):
        seen[branch.name] += 1
        repeat = seen[branch.name]
        names[id(branch)] = branch.name if repeat == 1 else f"{branch.name};{repeat}"
    return {names[id(branch)]: branch for branch in branches}


def _omits_offsets(branch: Any) -> bool:
    """Whether it is a counted array that was written with ROOT's `kGenerateOffsetMap`."""
    features = branch.member("fIOFeatures", none_if_missing=True)
    omits = features is not None and features.member("fIOBits") & 1
    return bool(omits and branch.classname == "TBranch" and branch.count_branch is not None)


def _lists_by_counter(branch: Any, start: int, stop: int) -> Any:
    """uproot's own decoding assumes that the counter's baskets end where the array's do."""
    edges, content = branch.entry_offsets, branch.interpretation.content
    first, last = bisect_right(edges, start) - 1, bisect_left(edges, stop)
    counts = branch.count_branch.array(entry_start=edges[first], entry_stop=edges[last])
    data = np.concatenate([branch.basket(number).data for number in range(first, last)])
    numpy = uproot.interpretation.library.NumPy()
    numbers = content.basket_array(data, None, branch.basket(first), branch, {}, 0, numpy, {})
    lists = ak.unflatten(numbers.astype(numbers.dtype.newbyteorder("=")), counts)
    return lists[start - edges[first] : stop - edges[first]]


def _holds_c_strings(branch: Any) -> bool:
    return [leaf.classname for leaf in branch.member("fLeaves")] == ["TLeafC"]


def _c_strings(branch: Any, start: int, stop: int) -> Any:
    """ROOT stores no length for an empty string, which uproot's own decoding expects."""
    edges, parts = branch.entry_offsets, [ak.Array([""])[:0]]
    for number in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        basket = branch.basket(number)
        data, offsets = np.asarray(basket.data), basket.byte_offsets
        if offsets is None:  # uproot takes a basket with no bytes for one of fixed-size entries
            offsets = np.linspace(0, len(data), basket.num_entries + 1)
        offsets = offsets[max(start - edges[number], 0) : stop - edges[number] + 1].astype(np.int64)
        starts, stops = offsets[:-1].copy(), offsets[1:]
        filled = starts < stops
        starts[filled] += np.where(data[starts[filled]] == 255, 5, 1)
        characters = ak.contents.NumpyArray(data, parameters={"__array__": "char"})
        indices = ak.index.Index64(starts), ak.index.Index64(stops)
        parts.append(
            ak.contents.ListArray(*indices, characters, parameters={"__array__": "string"})
        )
    return ak.concatenate(parts)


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
