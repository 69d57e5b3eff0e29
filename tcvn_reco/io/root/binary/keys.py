"""The key in front of every record of a ROOT file."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field, replace
from datetime import datetime

from tcvn_reco.io.root.binary.buffers import read_string, string

WIDE = 1000
"""Added to the version of a key, a folder or a free segment whose positions have 64 bits."""

_FIXED = struct.Struct(">ihiIhh")
_SEEKS = {False: struct.Struct(">ii"), True: struct.Struct(">qq")}


def _now() -> int:
    time = datetime.now()
    date = (time.year - 1995) << 26 | time.month << 22 | time.day << 17
    return date | time.hour << 12 | time.minute << 6 | time.second


@dataclass(frozen=True)
class Key:
    """What a record holds, and where it lies.

    Attributes:
        key_length: The bytes before the object. References in the object count them.
        stored_length: The object's bytes in the file.
        length: Its bytes when decompressed.
        seek: The key's position in the file.
        folder_seek: The position of its folder's key.
    """

    class_name: str
    name: str
    title: str
    key_length: int
    stored_length: int = 0
    length: int = 0
    cycle: int = 1
    seek: int = 0
    folder_seek: int = 0
    version: int = WIDE + 4
    time: int = field(default_factory=_now)

    @classmethod
    def new(cls, class_name: str, name: str = "", title: str = "", extra: int = 0) -> Key:
        """A key that can stand anywhere in a file, with room for `extra` bytes of its class's."""
        key = cls(class_name, name, title, 0)
        return replace(key, key_length=len(key.pack()) + extra)

    @classmethod
    def unpack(cls, data: bytes, start: int = 0) -> tuple[Key, int]:
        """The key at `start`, and the position after its title."""
        total, version, length, time, key_length, cycle = _FIXED.unpack_from(data, start)
        seeks = _SEEKS[version > WIDE]
        seek, folder_seek = seeks.unpack_from(data, start + _FIXED.size)
        class_name, end = read_string(data, start + _FIXED.size + seeks.size)
        name, end = read_string(data, end)
        title, end = read_string(data, end)
        sizes = key_length, total - key_length, length
        return cls(class_name, name, title, *sizes, cycle, seek, folder_seek, version, time), end

    @property
    def is_wide(self) -> bool:
        return self.version > WIDE

    @property
    def is_folder(self) -> bool:
        return self.class_name in ("TDirectory", "TDirectoryFile")

    @property
    def total_length(self) -> int:
        return self.key_length + self.stored_length

    def widened(self) -> Key:
        """With 64-bit positions, which make it longer."""
        if self.is_wide:
            return self
        more = _SEEKS[True].size - _SEEKS[False].size
        return replace(self, version=self.version + WIDE, key_length=self.key_length + more)

    def pack(self) -> bytes:
        fixed = self.total_length, self.version, self.length, self.time, self.key_length, self.cycle
        names = map(string, (self.class_name, self.name, self.title))
        seeks = _SEEKS[self.is_wide].pack(self.seek, self.folder_seek)
        return b"".join([_FIXED.pack(*fixed), seeks, *names])
