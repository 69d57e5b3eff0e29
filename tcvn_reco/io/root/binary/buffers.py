"""Build and edit serialised ROOT objects.

An object refers to classes and objects that came earlier in its buffer by their offset, which
includes the length of its key. Whatever moves bytes must therefore move these references too.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NULL = bytes(4)
"""A pointer to nothing."""

_BYTE_COUNT = 0x4000_0000
_KNOWN_CLASS = 0x8000_0000
_NEW_CLASS = 0xFFFF_FFFF
_FIRST_REFERENCE = 2  # 0 and 1 mean nothing and the enclosing object
_LONG_STRING = 255
_OBJECT_IN_USE = 0x0300_0000

FindPointers = Callable[[], Collection[int]]
"""Gives the positions of a buffer's references to objects. Called only if some may have moved."""


class Edit(NamedTuple):
    """Puts `data` in the place of the bytes from `start` up to `stop`."""

    start: int
    stop: int
    data: bytes


def string(text: str) -> bytes:
    """A `TString`."""
    data = text.encode(errors="surrogateescape")
    if len(data) < _LONG_STRING:
        return bytes([len(data)]) + data
    return struct.pack(">BI", _LONG_STRING, len(data)) + data


def read_string(data: bytes, start: int) -> tuple[str, int]:
    """The `TString` at `start`, and the position after it."""
    length, start = data[start], start + 1
    if length == _LONG_STRING:
        length, start = word(data, start), start + 4
    return data[start : start + length].decode(errors="surrogateescape"), start + length


def word(data: bytes, start: int) -> int:
    """The unsigned 32-bit number at `start`."""
    return int.from_bytes(data[start : start + 4], "big")


def end_of(data: bytes, start: int) -> int:
    """The position after the object or the pointer at `start`."""
    first = word(data, start)
    return start + 4 + (first - _BYTE_COUNT if first >> 30 == 1 else 0)


def class_names(data: bytes) -> list[str]:
    """The classes of the objects that a buffer holds behind pointers."""
    return [name.decode() for name in re.findall(rb"\xff{4}([A-Za-z][ -~]*)\0", data)]


def versioned(version: int, *members: bytes) -> bytes:
    """An object or a base class, behind its byte count and class version."""
    return _counted(struct.pack(">H", version), *members)


def pointed_to(class_name: str, serialised: bytes) -> bytes:
    """An object behind a pointer. It names its class, so it can stand anywhere in a buffer."""
    return _counted(struct.pack(">I", _NEW_CLASS), class_name.encode(), b"\0", serialised)


def pointer(offset: int) -> bytes:
    """A reference to the `pointed_to` object that starts `offset` bytes after its key does."""
    return struct.pack(">I", offset + _FIRST_REFERENCE)


def tobject(bits: int = 0) -> bytes:
    """The base class `TObject`, which has no byte count."""
    return struct.pack(">HII", 1, 0, _OBJECT_IN_USE | bits)


def tnamed(name: str, title: str, bits: int = 0) -> bytes:
    """A `TNamed`."""
    return versioned(1, tobject(bits), string(name), string(title))


def tobjarray(*items: bytes) -> bytes:
    """A `TObjArray` of `pointed_to` objects or pointers."""
    return versioned(3, tobject(), string(""), struct.pack(">ii", len(items), 0), *items)


def tlist(count: int, items: bytes) -> bytes:
    """A `TList` of `count` objects, each of which is followed by an option string."""
    return versioned(5, tobject(), string(""), struct.pack(">i", count), items)


def size_position(data: bytes, start: int) -> int:
    """Where the `TObjArray` or `TList` at `start` keeps its number of items."""
    return read_string(data, start + 6 + len(tobject()))[1]


def span(model: Any, key_length: int) -> tuple[int, int]:
    """Where an object that uproot has read starts and ends in its buffer."""
    start = int(model.cursor.displacement()) - key_length
    return start, start + int(model.num_bytes or 0)


def edited(
    data: bytes,
    key_lengths: tuple[int, int],
    find_pointers: FindPointers,
    edits: Sequence[Edit] = (),
    enclosing: Iterable[int] = (),
) -> bytes:
    """A buffer with some bytes replaced, and its references and byte counts kept true.

    Args:
        data: The uncompressed object.
        key_lengths: The length of its key before and after.
        find_pointers: Tells references to objects from numbers that look like them.
        edits: In order, and not overlapping.
        enclosing: The starts of all objects that may hold an edit.
    """
    before, after = key_lengths
    stops = [edit.stop for edit in edits]
    growth = np.cumsum([0, *(len(new) - (stop - start) for start, stop, new in edits)])

    def shift(targets: Any) -> Any:
        return growth[np.searchsorted(stops, targets, side="right")] + after - before

    changed = bytearray(data)
    if growth.any() or before != after:
        for position, target in _moving_references(data, before, shift, find_pointers):
            struct.pack_into(">I", changed, position, word(data, position) + shift(target))
    for start in set(enclosing):
        end = end_of(data, start)
        inside = (edit for edit in edits if start < edit.start and edit.stop <= end)
        more = sum(len(edit.data) - (edit.stop - edit.start) for edit in inside)
        struct.pack_into(">I", changed, start, word(data, start) + more)
    for start, stop, new in reversed(edits):
        changed[start:stop] = new
    return bytes(changed)


def _counted(*parts: bytes) -> bytes:
    return b"".join([struct.pack(">I", _BYTE_COUNT | sum(map(len, parts))), *parts])


def _moving_references(
    data: bytes, key_length: int, shift: Callable[[Any], Any], find_pointers: FindPointers
) -> list[tuple[int, int]]:
    """The position and target of each reference whose target moves.

    A reference to a class follows a byte count and points at a class's name, so it is found by
    its looks in objects of any class. One to an object is a bare number, which needs a decoder.
    """
    origin = key_length + _FIRST_REFERENCE
    words: NDArray[np.uint32] = np.ndarray(max(len(data) - 3, 0), ">u4", data, strides=(1,))
    counted = np.flatnonzero(words[:-4] >> 30 == 1)
    counted = counted[words[counted] - _BYTE_COUNT <= len(data) - 4 - counted]
    tags = words[counted + 4].astype(np.int64)
    classes = tags - _KNOWN_CLASS - origin
    new = tags == _NEW_CLASS
    known = np.isin(classes, counted[new] + 4)
    moving = known & (shift(classes) != 0)
    references = list(zip((counted[moving] + 4).tolist(), classes[moving].tolist(), strict=True))

    objects = counted[new | known]
    objects = objects[shift(objects) != 0]
    candidates = np.flatnonzero(np.isin(words, objects + origin)).tolist()
    candidates = [at for at in candidates if word(data, at) - origin < at]
    if candidates:
        pointers = set(find_pointers()).intersection(candidates)
        references += [(at, word(data, at) - origin) for at in pointers]
    return references
