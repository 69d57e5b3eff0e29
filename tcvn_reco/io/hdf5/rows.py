"""Read chosen rows of a dataset in large blocks: h5py is slow at scattered rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.maps import SparseMaps, offsets_of

_BLOCK_BYTES = 2 << 20
_LARGEST_BLOCK_BYTES = 64 << 20
_BLOCK_ROWS = 1 << 15
_CACHE_BYTES = 128 << 20


def row_bytes(dataset: Any) -> int:
    return max(1, dataset.dtype.itemsize * math.prod(dataset.shape[1:]))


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

    def rows(self, first: int, last: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows at these positions of the sequence, and the range that each is in."""
        positions = np.arange(first, last)
        owners = np.searchsorted(self.offsets, positions, side="right") - 1
        return self.starts[owners] + positions - self.offsets[owners], owners

    def batches(self, size: int) -> Iterator[NDArray[np.int64]]:
        for first in range(0, len(self), size):
            yield self.rows(first, min(first + size, len(self)))[0]


class Rows:
    """Decoded blocks of one dataset.

    While rows are asked for in ascending order only the last block is kept. Otherwise blocks
    are kept up to a limit, so that a shuffled table is still decompressed once.
    """

    def __init__(self, dataset: Any, decode: Callable[[NDArray], SparseMaps] | None = None) -> None:
        self._dataset, self._decode = dataset, decode
        self._size = block_rows(dataset)
        self._blocks: dict[int, Any] = {}
        self._bytes = 0
        self._last_row, self._in_order = -1, True

    def take(self, rows: NDArray[np.int64]) -> Any:
        """An array, or `SparseMaps` if there is a decoder."""
        if not len(rows):
            return self._read(0, 0)
        ascending = bool((rows[1:] >= rows[:-1]).all())
        self._in_order &= ascending and rows[0] >= self._last_row - self._size
        self._last_row = int(rows[-1])
        order = None if ascending else np.argsort(rows, kind="stable")
        blocks, within = np.divmod(rows if order is None else rows[order], self._size)
        cuts = np.flatnonzero(np.diff(blocks)) + 1
        pieces = [
            self._pick(self._block(int(block)), positions)
            for block, positions in zip(blocks[np.r_[0, cuts]], np.split(within, cuts), strict=True)
        ]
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
        data = self._dataset[start:stop]
        return self._decode(data) if self._decode else data


def _bytes_of(block: Any) -> int:
    if isinstance(block, SparseMaps):
        return block.pixels.nbytes + block.values.nbytes + block.offsets.nbytes
    return block.nbytes
