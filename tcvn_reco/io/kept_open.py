"""Let a closed reader keep what it has decoded of its file's structure.

A job opens each input several times, and that decoding is most of the cost of a small file.
"""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary

from tcvn_reco.storage.stamps import Stamp

_MOST_BYTES = 80 << 20
_LEAST_BYTES = 100 << 10
_kept: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


def may_keep(reader: Any, size: int) -> bool:
    """Whether there is room for about `size` bytes. They count until the reader is gone."""
    size = max(size, _LEAST_BYTES)
    if reader not in _kept and size + sum(_kept.values()) <= _MOST_BYTES:
        _kept[reader] = size
    return reader in _kept


class PausingFile(io.RawIOBase):
    """A file that is opened again when it is read after `pause`, unless it has changed."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp = path.absolute(), Stamp.of(path)
        self._file: BinaryIO | None = None

    def open(self, mode: str) -> PausingFile:
        """Stand in for the path."""
        return self

    def pause(self) -> None:
        """Give up the descriptor. The next call must be `seek`."""
        if self._file is not None:
            self._file.close()
        self._file = None

    def close(self) -> None:
        self.pause()
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._opened().seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        return self._opened().read(size)

    def _opened(self) -> BinaryIO:
        if self._file is None:
            self._stamp.verify()
            self._file = self._path.open("rb")
        return self._file
