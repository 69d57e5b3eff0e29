"""Add fields to an RNTuple, and move a whole one to another file.

New fields go into the footer's schema extension, as ROOT's own late fields do. Names here are
those of ROOT's "RNTuple Binary Format Specification", version 1.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import xxhash

from tcvn_reco.errors import InputError
from tcvn_reco.io.root.binary.compression import Codec, compress, decompress
from tcvn_reco.io.root.binary.keys import Key
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.stored_file import Folder, StoredFile

_FOOTER, _PAGE_LIST = 2, 3
_LINKS_AT, _LINKS = 14, struct.Struct(">6Q")  # in the anchor: the header's and the footer's
_GROUP, _LINK = struct.Struct("<QQI"), struct.Struct("<QiQ")
_PAGE = struct.Struct("<iiQ")
_DEFERRED = 0x1
_SUPPRESSED = struct.pack("<q", -(2**63))


class Page(NamedTuple):
    """`elements` is negative if a checksum follows the `size` bytes at `seek`."""

    elements: int
    size: int
    seek: int


@dataclass
class ColumnRange:
    """A column's pages in one cluster. `ending` holds its first element and its compression."""

    ending: bytes
    pages: list[Page] = field(default_factory=list)

    @classmethod
    def starting_at(cls, element: int, compression: int) -> ColumnRange:
        return cls(struct.pack("<qI", element, compression))


@dataclass
class Cluster:
    summary: bytes
    columns: list[ColumnRange]

    @property
    def entries(self) -> int:
        return int.from_bytes(self.summary[8:15], "little")


class StoredNTuple:
    """An RNTuple's description, with its pages left where they are.

    Attributes:
        clusters: In the order of their entries.
        field_count: Of fields at any depth. The next to be added gets this number.
    """

    def __init__(self, source: StoredFile, key: Key) -> None:
        self._source, self._key = source, key
        self._anchor = source.data(key)
        self._links = list(_LINKS.unpack_from(self._anchor, _LINKS_AT))
        header, footer = self._envelope(*self._links[:3]), self._envelope(*self._links[3:])
        if self._anchor[6:8] != b"\0\1" or any(header[:8] + footer[:8]):
            raise InputError("it uses RNTuple features newer than format 1.0")

        position = 8
        for _ in ("name", "description", "writer"):
            position += 4 + int.from_bytes(header[position : position + 4], "little")
        fields, columns, *_ = map(_items, _frames(header[position:]))
        self._header_checksum = footer[8:16]
        extension, groups, *self._attribute_sets = _frames(footer[16:])
        self._extension = list(map(_items, _frames(extension)))
        self.field_count = len(fields) + len(self._extension[0])
        self._groups = [(group[: _GROUP.size], self._clusters(group)) for group in _items(groups)]
        self.clusters = [cluster for _, clusters in self._groups for cluster in clusters]
        self._columns = columns + self._extension[1]

    def add_schema(self, fields: Sequence[bytes], columns: Sequence[bytes]) -> None:
        """Describe new fields. Each cluster then needs a range for each new column."""
        # A cluster does not list columns that were added after it, but ours must follow those.
        for cluster in self.clusters:
            cluster.columns += map(_absent, self._columns[len(cluster.columns) :])
        self._extension[0] += fields
        self._extension[1] += columns
        self.field_count += len(fields)

    def check_movable(self) -> None:
        if any(map(_items, self._attribute_sets)):
            raise InputError("its attribute sets cannot be moved")

    def copy_to(self, file: OutputFile, folder: Folder) -> None:
        """Write the pages, each with a checksum, and the description to another file."""
        for column in (column for cluster in self.clusters for column in cluster.columns):
            column.pages = [self._copy_page(page, file) for page in column.pages]
        self._links[0] = _append_blob(file, self._source.read(*self._links[:2]))
        self._key = replace(self._key, cycle=1)
        self.describe_in(file, folder)

    def describe_in(self, file: OutputFile, folder: Folder) -> None:
        """Write the page lists, the footer and the anchor, in the place of the anchor's cycle."""
        groups = []
        for group, clusters in self._groups:
            summaries = _list([_record(cluster.summary) for cluster in clusters])
            ranges = _list([_list(list(map(_packed_range, c.columns))) for c in clusters])
            content = self._header_checksum + summaries + ranges
            seek, size, length = _append_envelope(file, _PAGE_LIST, content)
            groups.append(_record(group + _LINK.pack(length, size, seek)))
        extension = b"".join(_list(list(map(_record, items))) for items in self._extension)
        rest = [_list(list(map(_record, _items(frame)))) for frame in self._attribute_sets]
        parts = bytes(8), self._header_checksum, _record(extension), _list(groups), *rest
        links = _LINKS.pack(*self._links[:3], *_append_envelope(file, _FOOTER, b"".join(parts)))
        anchor = self._anchor[:_LINKS_AT] + links + self._anchor[_LINKS_AT + _LINKS.size : -8]
        file.put(folder, self._key.widened(), anchor + xxhash.xxh3_64_digest(anchor[6:]))

    def _envelope(self, seek: int, size: int, length: int) -> bytes:
        data = decompress(self._source.read(seek, size), length)
        if _checksum(data[:-8]) != data[-8:]:
            raise InputError("the file is corrupt: an RNTuple's description fails its checksum")
        return data[8:-8]

    def _clusters(self, group: bytes) -> list[Cluster]:
        length, size, seek = _LINK.unpack_from(group, _GROUP.size)
        summaries, clusters = map(_items, _frames(self._envelope(seek, size, length)[8:])[:2])
        return [
            Cluster(summary, list(map(_unpacked_range, _items(columns))))
            for summary, columns in zip(summaries, clusters, strict=True)
        ]

    def _copy_page(self, page: Page, file: OutputFile) -> Page:
        if page.elements > 0:
            return append_page(file, self._source.read(page.seek, page.size), page.elements)
        return page._replace(seek=_append_blob(file, self._source.read(page.seek, page.size + 8)))


def append_page(file: OutputFile, stored: bytes, elements: int) -> Page:
    """Write a page, compressed or not, with its checksum."""
    return Page(-elements, len(stored), _append_blob(file, stored + _checksum(stored)))


def _absent(column: bytes) -> ColumnRange:
    """A range without pages, as ROOT writes one for a column that is yet to start."""
    flags, first_element = struct.unpack_from("<8xH2xq", column.ljust(20, b"\0"))
    first_element *= flags & _DEFERRED
    if first_element < 0:
        return ColumnRange(_SUPPRESSED)
    return ColumnRange.starting_at(first_element, Codec.ZSTD)


def _unpacked_range(frame: bytes) -> ColumnRange:
    end = 4 + int.from_bytes(frame[:4], "little") * _PAGE.size
    pages = list(map(Page._make, _PAGE.iter_unpack(frame[4:end])))
    if any(page.size < 0 for page in pages):
        raise InputError("it has pages beyond 2 GB in size, or outside the file")
    return ColumnRange(frame[end:], pages)


def _packed_range(column: ColumnRange) -> bytes:
    return _list([_PAGE.pack(*page) for page in column.pages], column.ending)


def _frames(data: bytes) -> list[bytes]:
    """The contents of consecutive frames. That of a list starts with its number of items."""
    frames, start = [], 0
    while start < len(data):
        size = max(abs(struct.unpack_from("<q", data, start)[0]), 8)
        frames.append(data[start + 8 : start + size])
        start += size
    return frames


def _items(list_frame: bytes) -> list[bytes]:
    return _frames(list_frame[4:])


def _record(content: bytes) -> bytes:
    return struct.pack("<q", 8 + len(content)) + content


def _list(items: Sequence[bytes], ending: bytes = b"") -> bytes:
    content = b"".join(items) + ending
    return struct.pack("<qI", -12 - len(content), len(items)) + content


def _checksum(data: bytes) -> bytes:
    return xxhash.xxh3_64_intdigest(data).to_bytes(8, "little")


def _append_envelope(file: OutputFile, kind: int, content: bytes) -> tuple[int, int, int]:
    """Its position, its stored size and its length."""
    data = struct.pack("<Q", (len(content) + 16) << 16 | kind) + content
    stored = compress(data + _checksum(data), file.codec)
    return _append_blob(file, stored), len(stored), len(data) + 8


def _append_blob(file: OutputFile, stored: bytes) -> int:
    key = file.append(file.top, Key.new("RBlob"), stored, len(stored))
    return key.seek + key.key_length
