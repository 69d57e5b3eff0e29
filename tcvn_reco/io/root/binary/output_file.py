"""Add records to the end of a ROOT file."""

from __future__ import annotations

import struct
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from uproot.models.TObjString import Model_TObjString

from tcvn_reco.errors import InputError
from tcvn_reco.io.errors import writing
from tcvn_reco.io.root.binary import buffers
from tcvn_reco.io.root.binary.compression import Codec, compress, decompress
from tcvn_reco.io.root.binary.keys import WIDE, Key
from tcvn_reco.io.root.binary.stored_file import (
    FILE_HEADERS,
    FOLDER_HEADERS,
    WIDE_FILE,
    FileHeader,
    Folder,
    FolderHeader,
    StoredFile,
    read_at,
)
from tcvn_reco.io.root.binary.streamers import Streamers

NARROW_LIMIT = 2_000_000_000
"""Beyond this position, ROOT expects positions of 64 bits."""

_ROOT_VERSION = 62400  # the release whose class versions we write
_BEGIN = 100
_FOLDER_VERSION = 5


class OutputFile(StoredFile):
    """A ROOT file that only grows, so that every record in it stays valid where it is.

    Nothing that was added can be found before `finish`.

    Args:
        stream: A whole ROOT file, open for reading and writing.
        path: Its name in errors.

    Attributes:
        codec: ZSTD if the file uses it already, so that whatever could read it still can.
    """

    def __init__(self, stream: BinaryIO, path: Path) -> None:
        self._stream, self._path = stream, path
        super().__init__(partial(read_at, stream))
        self.codec = Codec.ZSTD if self.header.compression // 100 == 5 else Codec.ZLIB
        self.streamers = Streamers()
        self.streamers.add_file(self)
        self._stored_streamers = len(self.streamers)
        self._end = self.header.end
        self._changed: dict[Folder, None] = {}

    @classmethod
    def create(cls, stream: BinaryIO, path: Path) -> OutputFile:
        """Start a new file in an empty stream."""
        key, names = Key.new("TFile", path.name), buffers.string(path.name) + buffers.string("")
        name_length = key.key_length + len(names)
        folder = _new_folder(key, name_length, _BEGIN, 0)
        data = names + _packed(folder, wide=False)
        key = replace(key, seek=_BEGIN, length=len(data), stored_length=len(data))
        end = _BEGIN + key.total_length
        sizes = _BEGIN, end, 0, 0, 0, name_length, 4
        header = FileHeader(b"root", _ROOT_VERSION, *sizes, Codec.ZSTD, 0, 0, folder.uuid)
        stream.write(FILE_HEADERS[False].pack(*header).ljust(_BEGIN, b"\0") + key.pack() + data)
        return cls(stream, path)

    def make_folder(self, path: Sequence[str], title: str = "") -> Folder:
        """The folder at a path, which is made if it is missing."""
        if not path:
            return self.top
        parent, name = self.make_folder(path[:-1]), path[-1]
        if name not in parent.keys:
            key = Key.new("TDirectory", name, title or name)
            header = _new_folder(key, key.key_length, self._end, parent.key.seek)
            data = _packed(header, wide=self._end > NARROW_LIMIT)
            key = self.append(parent, key, data, len(data))
            self.enter(parent, key)
            self._changed[self.folder(key)] = None
        return self.folder(parent.keys[name][0])

    def fitted(self, key: Key) -> Key:
        """A key in the form that it needs to be appended next."""
        return key.widened() if self._end > NARROW_LIMIT else key

    def append(
        self, folder: Folder, key: Key, stored: bytes, length: int, extra: bytes = b""
    ) -> Key:
        """Write a record, which no folder lists, and return its key.

        Args:
            folder: The one that it belongs to.
            key: Its names. The sizes and positions are filled in here.
            stored: The object, compressed or not.
            length: Its size when decompressed.
            extra: What its class adds to the key.
        """
        if self.fitted(key) != key:
            raise InputError(f"{key.name} was written for a file of less than 2 GB")
        key = replace(
            key,
            seek=self._end,
            folder_seek=folder.key.seek,
            stored_length=len(stored),
            length=length,
        )
        self._write(self._end, (key.pack() + extra).ljust(key.key_length, b"\0"), stored)
        self._end += key.total_length
        return key

    def enter(self, folder: Folder, key: Key) -> None:
        """List a record in its folder, in the place of any with that name and cycle."""
        others = [old for old in folder.keys.get(key.name, ()) if old.cycle != key.cycle]
        folder.keys[key.name] = [key, *others]  # ROOT takes the first for the newest
        self._changed[folder] = None

    def put(self, folder: Folder, key: Key, data: bytes) -> None:
        """Compress, write and list an object whose references suit the `fitted` key."""
        self.enter(folder, self.append(folder, key, compress(data, self.codec), len(data)))

    def carry(
        self, folder: Folder, key: Key, stored: bytes, find_pointers: buffers.FindPointers
    ) -> None:
        """Write and list an object of another file, as it was stored there."""
        fitted = self.fitted(key)
        if fitted == key:
            self.enter(folder, self.append(folder, key, stored, key.length))
        else:
            data, lengths = decompress(stored, key.length), (key.key_length, fitted.key_length)
            self.put(folder, fitted, buffers.edited(data, lengths, find_pointers))

    def put_text(self, name: str, text: str) -> None:
        """Make a `TObjString` the only object of its name in the top folder."""
        self.top.keys.pop(name, None)
        self.streamers.add_classes([Model_TObjString])
        key = Key.new("TObjString", name, "Collectable string class")
        self.put(self.top, key, buffers.versioned(1, buffers.tobject(), buffers.string(text)))

    def finish(self) -> None:
        """Write the lists of keys, streamers and free space, and the header that leads to them."""
        header = self.header
        for folder in self._changed:
            self._write_keys(folder)
        if len(self.streamers) > self._stored_streamers:
            data = self.streamers.pack()
            key = self.append(self.top, self.streamers.key, compress(data, self.codec), len(data))
            header = header._replace(streamers_seek=key.seek, streamers_length=key.total_length)
        free = self._write_free_space()
        wide = self._end > NARROW_LIMIT
        header = header._replace(
            version=header.version % WIDE_FILE + WIDE_FILE * wide,
            end=self._end,
            free_seek=free.seek,
            free_length=free.total_length,
            free_count=1,
            seek_bytes=8 if wide else 4,
        )
        self._write(0, FILE_HEADERS[wide].pack(*header)[: header.begin])  # Geant4 has no UUID
        self._stream.truncate(self._end)
        self._stream.flush()

    def _write_keys(self, folder: Folder) -> None:
        keys = [key.pack() for cycles in folder.keys.values() for key in cycles]
        data = struct.pack(">i", len(keys)) + b"".join(keys)
        names = folder.key.class_name, folder.key.name, folder.key.title
        key = self.append(folder, Key.new(*names), data, len(data))
        header = folder.header._replace(
            modified=key.time, keys_seek=key.seek, keys_length=key.total_length
        )
        wide = key.seek > NARROW_LIMIT or header.version > WIDE
        room = folder.key.seek + folder.key.total_length - folder.header_seek
        if wide and room < FOLDER_HEADERS[True].size - len(header.uuid):
            raise InputError("it was written by a ROOT that knew no files beyond 2 GB")
        self._write(folder.header_seek, _packed(header, wide)[:room])

    def _write_free_space(self) -> Key:
        """One segment, from the end on. Gaps inside the file are given up."""
        key = Key.new("TFile", self.top.key.name, self.top.key.title)
        layout, version = struct.Struct(">hii"), 1
        if self._end + key.key_length + layout.size > NARROW_LIMIT:
            layout, version = struct.Struct(">hqq"), 1 + WIDE
        end = self._end + key.key_length + layout.size
        data = layout.pack(version, end, NARROW_LIMIT if version == 1 else end + NARROW_LIMIT)
        return self.append(self.top, key, data, len(data))

    def _write(self, seek: int, *parts: bytes) -> None:
        with writing(self._path):  # a caller may be reading an input too
            self._stream.seek(seek)
            self._stream.writelines(parts)
            self._stream.flush()


def _new_folder(key: Key, name_length: int, seek: int, parent_seek: int) -> FolderHeader:
    identity = b"\0\1" + uuid.uuid4().bytes
    times = key.time, key.time
    return FolderHeader(_FOLDER_VERSION, *times, 0, name_length, seek, parent_seek, 0, identity)


def _packed(header: FolderHeader, wide: bool) -> bytes:
    """Always of the wide form's size, so that a folder can become wide where it lies."""
    header = header._replace(version=header.version % WIDE + WIDE * wide)
    return FOLDER_HEADERS[wide].pack(*header).ljust(FOLDER_HEADERS[True].size, b"\0")
