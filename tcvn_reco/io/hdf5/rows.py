"""Read chosen rows of a dataset in large blocks: h5py is slow at scattered rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cramjam
import numpy as np
from h5py.h5z import FILTER_DEFLATE, FILTER_FLETCHER32
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.hdf5.storage import filters_of, read, row_bytes
from tcvn_reco.maps import SparseMaps
from tcvn_reco.values import offsets_of

_BLOCK_BYTES = 2 << 20
_LARGEST_BLOCK_BYTES = 64 << 20
_BLOCK_ROWS = 1 << 15
_CACHE_BYTES = 128 << 20
_LARGE_CHUNK_BYTES = 64 << 10  # below this, a Python call for each chunk costs more than it saves


def block_rows(dataset: Any) -> int:
    """How many rows to read at once: a whole number of the dataset's chunks, within reason."""
    chunk = dataset.chunks[0] if dataset.chunks else 1
    wanted = min(_BLOCK_BYTES // row_bytes(dataset), _BLOCK_ROWS)
    return max(1, min(max(wanted // chunk, 1) * chunk, _LARGEST_BLOCK_BYTES // row_bytes(dataset)))


@dataclass(frozen=True, eq=False)
class Ranges:
    """Rows `starts[i]` up to `stops[i]`, one range after another."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    @classmethod
    def from_mask(cls, mask: NDArray[np.bool_]) -> Ranges:
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
        return cls(edges[::2], edges[1::2])

    @classmethod
    def whole(cls, rows: int) -> Ranges:
        return cls(np.array([0]), np.array([rows]))

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return offsets_of(self.stops - self.starts)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __getitem__(self, which: NDArray | slice) -> Ranges:
        return Ranges(self.starts[which], self.stops[which])

    @property
    def owners(self) -> NDArray[np.int64]:
        """The range that each of `rows` is in."""
        return np.repeat(np.arange(len(self.starts)), self.stops - self.starts)

    @property
    def rows(self) -> NDArray[np.int64]:
        shifts = np.repeat(self.starts - self.offsets[:-1], self.stops - self.starts)
        return shifts + np.arange(len(self))

    def batches(self, size: int) -> Iterator[NDArray[np.int64]]:
        """`rows`, some at a time."""
        for first in range(0, len(self), size):
            positions = np.arange(first, min(first + size, len(self)))
            owners = np.searchsorted(self.offsets, positions, side="right") - 1
            yield self.starts[owners] + positions - self.offsets[owners]


class Rows:
    """Decoded blocks of one dataset.

    While rows are asked for in ascending order only the last block is kept. Otherwise blocks
    are kept up to a limit, so that a shuffled table is still decompressed once.

    Args:
        dataset: One that has passed `require_readable`.
        decode: Turns a block of dense maps into sparse ones.
        verify: Is called after each read, to raise if the values may be wrong.
    """

    def __init__(
        self,
        dataset: Any,
        decode: Callable[[NDArray], SparseMaps] | None = None,
        verify: Callable[[], None] = lambda: None,
    ) -> None:
        self._dataset, self._decode, self._verify = dataset, decode, verify
        self._size = block_rows(dataset)
        self._deflated = _is_deflated_by_rows(dataset)
        # Reading a range by itself repeats the work on the chunks at its ends.
        small = not dataset.chunks or dataset.chunks[0] * row_bytes(dataset) <= _LARGE_CHUNK_BYTES
        self._is_plain = small and not self._deflated
        self._blocks: dict[int, Any] = {}
        self._bytes = 0
        self._last_row, self._in_order = -1, True

    def take(self, rows: NDArray[np.int64] | Ranges) -> Any:
        """An array, or `SparseMaps` if there is a decoder."""
        if not len(rows):
            return self._read(0, 0)
        if isinstance(rows, Ranges):
            if self._is_plain and (rows.starts[1:] == rows.stops[:-1]).all():
                return self._read(rows.starts[0], rows.stops[-1])
            rows = rows.rows
        ascending = bool((rows[1:] >= rows[:-1]).all())
        self._in_order &= ascending and rows[0] >= self._last_row - self._size
        self._last_row = int(rows[-1])
        order = None if ascending else np.argsort(rows, kind="stable")
        rest, pieces = rows if order is None else rows[order], []
        while len(rest):
            index = int(rest[0]) // self._size
            inside, rest = np.split(rest, [np.searchsorted(rest, (index + 1) * self._size)])
            pieces.append(self._pick(self._block(index), inside - index * self._size))
        joined = SparseMaps.concatenate(pieces) if self._decode else np.concatenate(pieces)
        return joined if order is None else self._pick(joined, np.argsort(order))

    def _pick(self, block: Any, positions: NDArray[np.int64]) -> Any:
        return block.take(positions) if self._decode else block.take(positions, axis=0)

    def _block(self, index: int) -> Any:
        if index not in self._blocks:
            while self._blocks and (self._in_order or self._bytes > _CACHE_BYTES):
                self._bytes -= _bytes_of(self._blocks.popitem()[1])
            self._blocks[index] = self._read(index * self._size, (index + 1) * self._size)
            self._bytes += _bytes_of(self._blocks[index])
        return self._blocks[index]

    def _read(self, start: int, stop: int) -> Any:
        try:
            if self._deflated and start < stop:
                data = _inflate(self._dataset, start, stop)
            else:
                data = read(self._dataset, np.s_[start:stop])
        finally:
            self._verify()
        return self._decode(data) if self._decode else data


def _is_deflated_by_rows(dataset: Any) -> bool:
    """Whether every chunk is stored, as a large zlib stream of whole rows: NOvA's maps are."""
    if not dataset.chunks or dataset.chunks[1:] != dataset.shape[1:]:
        return False
    return (
        dataset.chunks[0] * row_bytes(dataset) >= _LARGE_CHUNK_BYTES
        and block_rows(dataset) % dataset.chunks[0] == 0
        and dataset.dtype.kind in "iuf"
        and list(filters_of(dataset)) in ([FILTER_DEFLATE], [FILTER_DEFLATE, FILTER_FLETCHER32])
        and dataset.id.get_num_chunks() == math.ceil(len(dataset) / dataset.chunks[0])
    )


def _inflate(dataset: Any, start: int, stop: int) -> NDArray:
    """Rows of whole chunks. cramjam's zlib is several times as fast as the one that HDF5 calls."""
    stop, shape = min(stop, len(dataset)), dataset.chunks
    firsts = range(start, stop, shape[0])
    chunks = np.empty((len(firsts), *shape), dataset.dtype)
    end = -4 if dataset.fletcher32 else None  # zlib's own checksum covers the same values
    for first, chunk in zip(firsts, chunks, strict=True):
        unfiltered, stored = dataset.id.read_direct_chunk((first, *[0] * (len(shape) - 1)))
        target = chunk.reshape(-1).view(np.uint8)
        if unfiltered:
            rows = read(dataset, np.s_[first : first + shape[0]])
            chunk[: len(rows)] = rows
        elif cramjam.zlib.decompress_into(stored[:end], target) != len(target):
            raise InputError(f"the file is corrupt: a chunk of {dataset.name[1:]} is too short")
    return chunks.reshape(-1, *shape[1:])[: stop - start]


def _bytes_of(block: Any) -> int:
    if isinstance(block, SparseMaps):
        return block.pixels.nbytes + block.values.nbytes + block.offsets.nbytes
    return block.nbytes
