"""Write branches: numbers, arrays of them, C strings, and containers as they were stored."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
from numpy.typing import NDArray
from uproot.models import TBranch, TLeaf

from tcvn_reco.io.root.binary import buffers
from tcvn_reco.io.root.binary.buffers import pointed_to, tnamed, tobjarray, versioned
from tcvn_reco.io.root.binary.compression import compress
from tcvn_reco.io.root.binary.keys import Key
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.stored_file import Folder
from tcvn_reco.values import Values, offsets_of

TEXT = "text"
LEAF_CODES = {
    "bool": "O",
    "int8": "B",
    "uint8": "b",
    "int16": "S",
    "uint16": "s",
    "int32": "I",
    "uint32": "i",
    "int64": "L",
    "uint64": "l",
    "float32": "F",
    "float64": "D",
    TEXT: "C",
}
"""The letter in a leaf list for each type that a branch can hold."""

FILL_STYLE = versioned(2, struct.pack(">hh", 0, 1001))
NO_IO_FEATURES = versioned(0, struct.pack(">IB", 0x1AA12F10, 0))

_BASKET_HEADER = struct.Struct(">hiiiiB")
_WHOLE_OBJECT = -1  # in the place of a member's number
_BASKET_SIZE, _OFFSETS_LENGTH, _FEWEST_BASKETS = 32_000, 1000, 10


class Container(NamedTuple):
    """The class of an unsplit `TBranchElement`, whose entries are given as their bytes."""

    class_name: str
    checksum: int
    version: int
    streamer_type: int


@dataclass(frozen=True)
class Branch:
    """A branch with one leaf.

    Attributes:
        primitive: A key of `LEAF_CODES`.
        shape: The fixed dimensions of an entry, or of one element of a list.
        counter: For a list, the name of the leaf that holds its length.
        description: The title, if that is not to be the leaf list.
        container: If there is one, `primitive` is `uint8` and there is no counter.
    """

    name: str
    leaf: str
    primitive: str
    shape: tuple[int, ...] = ()
    counter: str | None = None
    description: str | None = None
    container: Container | None = None

    @property
    def leaf_title(self) -> str:
        dimensions = (self.counter, *self.shape) if self.counter else self.shape
        return self.leaf + "".join(f"[{size}]" for size in dimensions)


class BranchWriter:
    """Appends the baskets of one branch to a file, and then describes them.

    Attributes:
        counter: For a list, the writer of its lengths; or their leaf's number in the old tree.
        is_counter: Whether other leaves take their lengths from this one.
        baskets: The keys of those written.
    """

    def __init__(self, file: OutputFile, folder: Folder, tree_name: str, branch: Branch) -> None:
        self.branch = branch
        self.counter: BranchWriter | int | None = None
        self.is_counter = False
        self.baskets: list[Key] = []
        self._file, self._folder = file, folder
        self._key = Key.new("TBasket", branch.name, tree_name, _BASKET_HEADER.size)
        self._code = LEAF_CODES[branch.primitive]
        self._leaf_class = f"TLeaf{self._code.upper()}"
        self._is_text = branch.primitive == TEXT
        self._dtype = np.dtype("uint8" if self._is_text else branch.primitive).newbyteorder(">")
        self._edges = [0]
        self._largest = 0  # ROOT sizes its buffers by the longest list or string
        leaf_model = getattr(TLeaf, f"Model_{self._leaf_class}_v1")
        file.streamers.add_classes([TBranch.Model_TBranch_v13, leaf_model])

    def write(self, values: Values) -> None:
        """Append a basket of one or more entries."""
        row_size = self._dtype.itemsize * math.prod(self.branch.shape)
        offsets: NDArray[np.int64] | None
        if self._is_text:
            data, offsets = self._strings(values.data)
        else:
            data = np.asarray(values.data, self._dtype).tobytes()
            offsets = None if values.counts is None else values.offsets * row_size
        if self.is_counter:
            self._largest = max(self._largest, int(values.data.max()))
        last = self._key.key_length + len(data)
        if offsets is None:
            entries, entry_size = len(values.data), row_size
            data, stored = self._padded_to_shrink(data)
        else:
            entries, entry_size = len(offsets) - 1, len(offsets)
            table = np.concatenate([[len(offsets)], offsets[:-1] + self._key.key_length, [0]])
            data += table.astype(">i4").tobytes()
            stored = compress(data, self._file.codec)
        header = _BASKET_HEADER.pack(3, max(last, _BASKET_SIZE), entry_size, entries, last, 0)
        self.baskets.append(self._file.append(self._folder, self._key, stored, len(data), header))
        self._edges.append(self._edges[-1] + entries)

    @property
    def sizes(self) -> tuple[int, int]:
        """The bytes of all baskets, before and after compression."""
        plain = sum(key.key_length + key.length for key in self.baskets)
        return plain, sum(key.total_length for key in self.baskets)

    def pack(self, counter: bytes) -> tuple[bytes, int]:
        """The serialised branch, and its leaf's position in it, given a pointer to its counter."""
        branch, entries = self.branch, self._edges[-1]
        slots = max(len(self._edges), _FEWEST_BASKETS)
        varies = branch.counter or branch.container or self._is_text
        offsets_length = _OFFSETS_LENGTH if varies else 0
        title = branch.name if branch.container else f"{branch.leaf_title}/{self._code}"
        settings = self._file.codec, _BASKET_SIZE, offsets_length, len(self.baskets), entries
        leaf = self._leaf(counter)
        after_leaf = [
            tobjarray(),  # no basket is kept in the header
            _table([key.total_length for key in self.baskets], slots, ">i4"),
            _table(self._edges, slots, ">i8"),
            _table([key.seek for key in self.baskets], slots, ">i8"),
            buffers.string(""),  # nor in another file
        ]
        members = [
            tnamed(branch.name, branch.description or title),
            FILL_STYLE,
            struct.pack(">iiiiq", *settings),
            NO_IO_FEATURES,
            struct.pack(">iIiqqqq", 0, slots, 0, entries, 0, *self.sizes),
            tobjarray(),
            tobjarray(leaf),
        ]
        base = versioned(13, *members, *after_leaf)
        if branch.container:
            after_leaf.append(_element_members(branch.container))
            packed = pointed_to("TBranchElement", versioned(10, base, after_leaf[-1]))
        else:
            packed = pointed_to("TBranch", base)
        return packed, len(packed) - sum(map(len, after_leaf)) - len(leaf)

    def _leaf(self, counter: bytes) -> bytes:
        length = max(self._largest, 1) if self._is_text else math.prod(self.branch.shape)
        layout = length, self._dtype.itemsize, 0, self.is_counter, self._code.islower()
        name = tnamed(self.branch.leaf, self.branch.leaf_title)
        if container := self.branch.container:
            leaf = versioned(2, name, struct.pack(">iii??", 1, 0, 0, False, False), counter)
            own = struct.pack(">ii", _WHOLE_OBJECT, container.streamer_type)
            return pointed_to("TLeafElement", versioned(1, leaf, own))
        leaf = versioned(2, name, struct.pack(">iii??", *layout), counter)
        limits = np.array([0, self._largest], ">i4" if self._is_text else self._dtype)
        return pointed_to(self._leaf_class, versioned(1, leaf, limits.tobytes()))

    def _strings(self, texts: Any) -> tuple[bytes, NDArray[np.int64]]:
        packed = [buffers.string(text) for text in ak.to_list(texts)]
        lengths = list(map(len, packed))
        self._largest = max(self._largest, *lengths)
        return b"".join(packed), offsets_of(lengths)

    def _padded_to_shrink(self, data: bytes) -> tuple[bytes, bytes]:
        """Only compressed baskets have checksums. Readers ignore zeros after fixed-size entries."""
        padded, padding = data, 64
        while len(stored := compress(padded, self._file.codec)) == len(padded):
            if padding > _BASKET_SIZE:
                return data, data
            padded, padding = data + bytes(padding), 4 * padding
        return padded, stored


def _element_members(container: Container) -> bytes:
    """What a `TBranchElement` adds to a `TBranch`: it has no parent and no counter."""
    names = map(buffers.string, (container.class_name, "", ""))
    numbers = container.checksum, container.version, _WHOLE_OBJECT, 0, container.streamer_type, 0
    return b"".join([*names, struct.pack(">Ihiiii", *numbers), buffers.NULL * 2])


def _table(numbers: list[int], slots: int, dtype: str) -> bytes:
    return b"\1" + np.array(numbers + [0] * (slots - len(numbers)), dtype).tobytes()
