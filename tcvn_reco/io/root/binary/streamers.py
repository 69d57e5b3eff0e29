"""A file's descriptions of the classes in it, which let a reader do without their libraries."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tcvn_reco.io.root.binary import buffers
from tcvn_reco.io.root.binary.keys import Key
from tcvn_reco.io.root.binary.stored_file import StoredFile


class Streamers:
    """The `TStreamerInfo`s of a file that is being written."""

    def __init__(self) -> None:
        self.key = Key.new("TList", "StreamerInfo", "Doubly linked list")
        self._items = bytearray()
        self._count = 0
        self._described: set[tuple[str, int]] = set()

    def __len__(self) -> int:
        return self._count

    def add_file(self, file: StoredFile) -> None:
        """Take a file's whole list if any of it is new, since its items refer to each other."""
        if not file.header.streamers_seek:
            return
        key = file.key_at(file.header.streamers_seek)
        data = file.data(key)
        size_at = buffers.size_position(data, 0)
        count, first = buffers.word(data, size_at), size_at + 4
        end, described = first, set()
        for _ in range(count):
            described.add(_described_by(data, end))
            end = buffers.read_string(data, buffers.end_of(data, end))[1]
        if not described <= self._described:
            offset = self.key.key_length + len(buffers.tlist(0, b"")) + len(self._items)
            lengths = key.key_length + first, offset
            self._items += buffers.edited(data[first:end], lengths, find_pointers=tuple)
            self._count += count
            self._described |= described

    def add_classes(self, models: Iterable[Any]) -> None:
        """Describe classes as uproot's models of them do."""
        for model in models:
            for _, serialised, name, version in model.class_rawstreamers:
                if (name, version) not in self._described:
                    self._described.add((name, version))
                    self._items += serialised
                    self._count += 1

    def pack(self) -> bytes:
        return buffers.tlist(self._count, bytes(self._items))


def _described_by(data: bytes, start: int) -> tuple[str, int]:
    """The class and version that the item at `start` describes; no name for a list of rules."""
    is_new_class = data.startswith(b"\xff" * 4, start + 4)
    named = (data.index(b"\0", start + 8) + 1 if is_new_class else start + 8) + 6
    if buffers.end_of(data, named) == named + 4:  # a TList starts with no TNamed
        return "", 0
    name = buffers.read_string(data, named + 6 + len(buffers.tobject()))[0]
    return name, buffers.word(data, buffers.end_of(data, named) + 4)
