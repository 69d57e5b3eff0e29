"""Compress records so that ROOT and uproot notice damage when they read them."""

from __future__ import annotations

import zlib
from enum import IntEnum

import cramjam
import uproot
import xxhash

_LARGEST_BLOCK = 0xFF_FFFF
_ZSTD_FLAGS, _ZSTD_HAS_CHECKSUM = 4, 0b100


class Codec(IntEnum):
    """ROOT's code for an algorithm and its level. ROOT reads ZSTD from version 6.20 on."""

    ZLIB = 101
    ZSTD = 501


def compress(data: bytes, codec: Codec) -> bytes:
    """Blocks with checksums; or `data` itself if it does not shrink, as the format demands."""
    blocks = []
    for start in range(0, len(data), _LARGEST_BLOCK):
        block = data[start : start + _LARGEST_BLOCK]
        if codec is Codec.ZSTD:
            signature, packed = b"ZS\x01", _zstd(block)
        else:
            signature, packed = b"ZL\x08", zlib.compress(block, 1)
        if len(packed) > _LARGEST_BLOCK:
            return data
        sizes = len(packed).to_bytes(3, "little") + len(block).to_bytes(3, "little")
        blocks += [signature, sizes, packed]
    return b"".join(blocks) if sum(map(len, blocks)) < len(data) else data


def decompress(stored: bytes, length: int) -> bytes:
    """The `length` bytes that were stored, with any of ROOT's algorithms or none."""
    if len(stored) >= length:
        return stored[:length]
    chunk = uproot.source.chunk.Chunk.wrap(None, stored)
    cursor = uproot.source.cursor.Cursor(0)
    return bytes(uproot.compression.decompress(chunk, cursor, {}, len(stored), length).raw_data)


class CheckedZstd(uproot.ZSTD):
    """For what uproot writes itself."""

    code_pair = divmod(Codec.ZSTD, 100)

    def compress(self, data: bytes) -> bytes:
        return _zstd(bytes(data))


def _zstd(block: bytes) -> bytes:
    """A frame with the format's optional checksum, which cramjam verifies but does not write."""
    frame = bytearray(cramjam.zstd.compress(block, level=1))
    if not frame[_ZSTD_FLAGS] & _ZSTD_HAS_CHECKSUM:
        frame[_ZSTD_FLAGS] |= _ZSTD_HAS_CHECKSUM
        frame += xxhash.xxh64_intdigest(block).to_bytes(8, "little")[:4]
    return bytes(frame)
