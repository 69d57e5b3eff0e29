"""Add branches to a TTree's header, and move a whole TTree to another file."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from tcvn_reco.errors import InputError
from tcvn_reco.io.root.binary import buffers, decoding
from tcvn_reco.io.root.binary.branches import FILL_STYLE, NO_IO_FEATURES, BranchWriter
from tcvn_reco.io.root.binary.buffers import NULL, Edit, pointed_to, tnamed, tobjarray, versioned
from tcvn_reco.io.root.binary.keys import Key
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.stored_file import Folder, StoredFile

_MUST_CLEAN_UP = 0x8
_STYLES = (
    versioned(2, struct.pack(">hhh", 602, 1, 1))
    + FILL_STYLE
    + versioned(2, struct.pack(">hhf", 1, 1, 1))
)
# ROOT's defaults from fTimerInterval to fEstimate, and its empty tables of clusters.
_DEFAULTS = struct.pack(
    ">iiiiiqqqqqqxx", 0, 25, 0, 1000, 0, 10**12, 10**12, 0, -300_000_000, -30_000_000, 10**6
)


@dataclass
class TreeHeader:
    """A serialised TTree, with the places where branches are added.

    Attributes:
        starts: The positions of the object and of its base `TTree`.
        totals: The position of its entries and byte totals.
        totals_format: Their format for `struct`. Geant4 and ROOT 3 write doubles.
        branches: The position of the array of branches. That of the leaves follows it.
    """

    key: Key
    data: bytes
    starts: tuple[int, ...]
    totals: int
    totals_format: str
    branches: int
    find_pointers: buffers.FindPointers = tuple

    @classmethod
    def blank(cls, name: str, title: str, weight: float, aliases: Mapping[str, str]) -> TreeHeader:
        """A tree without branches."""
        bases = tnamed(name, title, _MUST_CLEAN_UP) + _STYLES
        numbers = struct.pack(">qqqqqd", 0, 0, 0, 0, 0, weight) + _DEFAULTS + NO_IO_FEATURES
        items = b"".join(pointed_to("TNamed", tnamed(*pair)) + b"\0" for pair in aliases.items())
        listed = pointed_to("TList", buffers.tlist(len(aliases), items)) if aliases else NULL
        data = versioned(20, bases, numbers, tobjarray(), tobjarray(), listed, NULL * 6)
        totals = len(versioned(20, bases))
        return cls(Key.new("TTree", name, title), data, (0,), totals, ">qqq", totals + len(numbers))

    @classmethod
    def of(cls, directory: Any, path: str, tree: Any) -> TreeHeader:
        """The header of `tree`, which uproot has read at `path` of `directory`."""
        stored = StoredFile.behind(directory)
        key = stored.find(path)[1]
        data, base = stored.data(key), decoding.tree_base(tree)
        start = buffers.span(base, key.key_length)[0]
        totals = buffers.span(base.bases[-1], key.key_length)[1]
        totals_format = ">ddd" if isinstance(base.member("fEntries"), float) else ">qqq"
        branches = buffers.span(base.member("fBranches"), key.key_length)[0]
        pointers = cache(partial(decoding.pointer_positions, directory, key, data))
        return cls(key, data, (0, start), totals, totals_format, branches, pointers)

    def check(self) -> None:
        """Refuse now a header in which `extend` could not move what follows the branches."""
        end = buffers.end_of(self.data, self.branches)
        lengths = self.key.key_length, self.key.key_length
        buffers.edited(self.data, lengths, self.find_pointers, [Edit(end, end, NULL)])

    def extend(
        self,
        file: OutputFile,
        folder: Folder,
        writers: Sequence[BranchWriter],
        entries: int,
        without_last: int = 0,
    ) -> None:
        """Write the header with more branches, in the place of its own cycle.

        Args:
            file: It holds the tree's baskets where the header expects them.
            folder: The tree's.
            writers: The new branches, each counter before its lists.
            entries: In each branch.
            without_last: How many old branches, each of one leaf, to leave off the end.
        """
        key = file.fitted(self.key)
        branches = _Array(self.data, self.branches)
        leaves = _Array(self.data, branches.items[-1])
        widening = key.key_length - self.key.key_length
        pointers: dict[BranchWriter | int | None, bytes] = {None: NULL}
        for number, item in enumerate(leaves.items[:-1]):
            pointers[number] = struct.pack(">I", buffers.word(self.data, item) + widening)
        offset = key.key_length + branches.items[-1 - without_last]
        new_branches, new_leaves = [], []
        for writer in writers:
            packed, leaf = writer.pack(pointers[writer.counter])
            new_branches.append(packed)
            pointers[writer] = buffers.pointer(offset + leaf)
            new_leaves.append(pointers[writer])
            offset += len(packed)

        _, plain, stored = struct.unpack_from(self.totals_format, self.data, self.totals)
        plain += sum(writer.sizes[0] for writer in writers)
        stored += sum(writer.sizes[1] for writer in writers)
        totals = struct.pack(self.totals_format, entries, plain, stored)
        edits = [
            Edit(self.totals, self.totals + len(totals), totals),
            *branches.ending_with(new_branches, without_last),
            *leaves.ending_with(new_leaves, without_last),
        ]
        lengths = self.key.key_length, key.key_length
        enclosing = *self.starts, branches.start, leaves.start
        file.put(
            folder, key, buffers.edited(self.data, lengths, self.find_pointers, edits, enclosing)
        )


class StoredTree:
    """A TTree of any classes, which can be copied to another file basket by basket.

    Args:
        directory: uproot's open file.
        key: The tree's.
    """

    def __init__(self, directory: Any, key: Key) -> None:
        self._directory, self._key = directory, key
        self._source = StoredFile.behind(directory)
        self._data = self._source.data(key)
        try:
            tree = decoding.decode(directory, key)
            branches = list(_branches_of(tree.member("fBranches")))
            if b"TBranchRef\0" in self._data:
                branches.append(decoding.tree_extras(tree)["table of references"])
        except decoding.UNDECODABLE as error:
            raise InputError("uproot cannot decode its header") from error
        self._tables = [self._table_of_seeks(branch) for branch in branches]

    def copy_to(self, file: OutputFile, folder: Folder) -> None:
        edits = []
        for start, seeks in sorted(self._tables, key=lambda table: table[0]):
            moved = [seek and self._copy_basket(int(seek), file, folder) for seek in seeks]
            table = np.array(moved, seeks.dtype)
            edits.append(Edit(start, start + table.nbytes, table.tobytes()))
        key = replace(file.fitted(self._key), cycle=1)
        pointers = partial(decoding.pointer_positions, self._directory, self._key, self._data)
        lengths = self._key.key_length, key.key_length
        file.put(folder, key, buffers.edited(self._data, lengths, pointers, edits))

    def _table_of_seeks(self, branch: Any) -> tuple[int, Any]:
        """The positions of a branch's baskets in the file, and where the header lists them."""
        seeks = branch.member("fBasketSeek")
        after_leaves = buffers.span(branch.member("fLeaves"), self._key.key_length)[1]
        start = buffers.end_of(self._data, after_leaves)
        for table in ("fBasketBytes", "fBasketEntry"):
            start += 1 + branch.member(table).nbytes
        if not self._data.startswith(seeks.tobytes(), start + 1):
            raise InputError("its branches are of a version that is not known here")
        if self._data[start + 1 + seeks.nbytes]:
            raise InputError("some of its baskets lie in another file")
        return start + 1, seeks[: branch.member("fWriteBasket")]

    def _copy_basket(self, seek: int, file: OutputFile, folder: Folder) -> int:
        key = self._source.key_at(seek)
        record = self._source.read(seek, key.total_length)
        extra, stored = record[len(key.pack()) : key.key_length], record[key.key_length :]
        return file.append(folder, key, stored, key.length, extra).seek


class _Array:
    """A serialised `TObjArray`. `items` has the position of each item, and then of the end."""

    def __init__(self, data: bytes, start: int) -> None:
        self.start = start
        self._size_at = buffers.size_position(data, start)
        self.items = [self._size_at + 8]
        for _ in range(buffers.word(data, self._size_at)):
            self.items.append(buffers.end_of(data, self.items[-1]))

    def ending_with(self, items: Collection[bytes], without_last: int) -> list[Edit]:
        size = struct.pack(">i", len(self.items) - 1 - without_last + len(items))
        return [
            Edit(self._size_at, self._size_at + 4, size),
            Edit(self.items[-1 - without_last], self.items[-1], b"".join(items)),
        ]


def _branches_of(branches: Any) -> Iterator[Any]:
    for branch in branches:
        yield branch
        yield from _branches_of(branch.member("fBranches"))
