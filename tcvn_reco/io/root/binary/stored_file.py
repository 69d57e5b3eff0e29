"""The folders and records of a ROOT file, as bytes."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from tcvn_reco.errors import InputError
from tcvn_reco.io.root.binary.buffers import word
from tcvn_reco.io.root.binary.compression import decompress
from tcvn_reco.io.root.binary.keys import WIDE, Key

WIDE_FILE = 1_000_000
"""Added to the version of a file whose header has 64-bit positions."""

FILE_HEADERS = {False: struct.Struct(">4siiiiiiiBiii18s"), True: struct.Struct(">4siiqqiiiBiqi18s")}
FOLDER_HEADERS = {False: struct.Struct(">hIIiiiii18s"), True: struct.Struct(">hIIiiqqq18s")}


class FileHeader(NamedTuple):
    magic: bytes
    version: int
    begin: int
    end: int
    free_seek: int
    free_length: int
    free_count: int
    name_length: int
    seek_bytes: int
    compression: int
    streamers_seek: int
    streamers_length: int
    uuid: bytes


class FolderHeader(NamedTuple):
    version: int
    created: int
    modified: int
    keys_length: int
    name_length: int
    seek: int
    parent_seek: int
    keys_seek: int
    uuid: bytes


@dataclass(eq=False)
class Folder:
    """A `TDirectory`. `key` is that of its own record, in which `header` lies at `header_seek`."""

    key: Key
    header_seek: int
    header: FolderHeader
    keys: dict[str, list[Key]]

    def cycles(self, name: str) -> list[Key]:
        """The keys of a name, oldest first."""
        return sorted(self.keys.get(name, ()), key=lambda key: abs(key.cycle))


def read_at(stream: BinaryIO, seek: int, size: int) -> bytes:
    stream.seek(seek)
    return stream.read(size)


class StoredFile:
    """A ROOT file whose objects stay undecoded.

    Args:
        read: Gives a number of bytes from a position.
    """

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self.read = read
        start = read(0, FILE_HEADERS[True].size)
        self.header = FileHeader(*FILE_HEADERS[word(start, 4) >= WIDE_FILE].unpack_from(start))
        self._folders: dict[int, Folder] = {}
        self.top = self._folder_at(self.header.begin, self.header.name_length)

    @staticmethod
    def behind(directory: Any) -> StoredFile:
        """The bytes of a file that uproot has open."""
        source = directory.file.source
        return StoredFile(lambda seek, size: bytes(source.chunk(seek, seek + size).raw_data))

    @staticmethod
    def of_stream(stream: BinaryIO) -> StoredFile:
        return StoredFile(partial(read_at, stream))

    def folder(self, key: Key) -> Folder:
        return self._folder_at(key.seek, key.key_length)

    def walk(self) -> Iterator[tuple[tuple[str, ...], list[Key]]]:
        """Each name's path and cycles, oldest first. A folder comes before what it holds."""
        pending: list[tuple[tuple[str, ...], Folder]] = [((), self.top)]
        seen = set()
        for path, folder in pending:
            for name in folder.keys:
                keys = folder.cycles(name)
                yield (*path, name), keys
                if keys[-1].is_folder and keys[-1].seek not in seen:
                    seen.add(keys[-1].seek)
                    pending.append(((*path, name), self.folder(keys[-1])))

    def find(self, path: str) -> tuple[Folder, Key]:
        """The newest key at a path, and its folder."""
        *folders, name = path.split("/")
        folder = self.top
        for step in folders:
            folder = self.folder(folder.cycles(step)[-1])
        return folder, folder.cycles(name)[-1]

    def key_at(self, seek: int) -> Key:
        key_length = word(self.read(seek + 14, 4), 0) >> 16
        key = Key.unpack(self.read(seek, key_length))[0]
        if key.seek != seek:
            raise InputError(f"the file is corrupt: no record starts at byte {seek:,}")
        return key

    def stored(self, key: Key) -> bytes:
        """An object's bytes as they lie in the file."""
        return self.read(key.seek + key.key_length, key.stored_length)

    def data(self, key: Key) -> bytes:
        """An object's bytes, decompressed."""
        return decompress(self.stored(key), key.length)

    def _folder_at(self, seek: int, name_length: int) -> Folder:
        if seek not in self._folders:
            key, header_seek = self.key_at(seek), seek + name_length
            data = self.read(header_seek, seek + key.total_length - header_seek)
            layout = FOLDER_HEADERS[word(data, 0) >> 16 > WIDE]
            header = FolderHeader(*layout.unpack_from(data.ljust(layout.size, b"\0")))
            self._folders[seek] = Folder(key, header_seek, header, self._keys(header))
        return self._folders[seek]

    def _keys(self, header: FolderHeader) -> dict[str, list[Key]]:
        keys: dict[str, list[Key]] = {}
        if not header.keys_seek:
            return keys
        data = self.read(header.keys_seek, header.keys_length)
        start = Key.unpack(data)[1]
        position = start + 4
        for _ in range(word(data, start)):
            key, position = Key.unpack(data, position)
            keys.setdefault(key.name, []).append(key)
        return keys
