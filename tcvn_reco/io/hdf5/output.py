"""An HDF5 file that survives a full disk.

After a failed write, the HDF5 library cannot close the file, and crashes the process when it tries
again. So it is never told: the failure is kept here, and raised once the library has returned.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class OutputFile:
    """Writes to `path`, which exists.

    Args:
        path: The file.
        mode: `w` starts it afresh, and `r+` adds to it.
        user_block: What comes before the HDF5 signature in a new file.
    """

    def __init__(self, path: Path, mode: str, user_block: bytes = b"") -> None:
        self._disk = _Disk(path, "r+")
        # The format of HDF5 1.8 has checksums on a file's structure, and attributes of any size.
        new = {"libver": ("v108", "latest"), "userblock_size": len(user_block)}
        self._file = h5py.File(self._disk, mode, **(new if mode == "w" else {}))
        self._disk.seek(0)
        self._disk.write(user_block)

    @contextmanager
    def access(self) -> Iterator[Any]:
        """Yield the `h5py.File`, and raise afterwards if the disk has refused anything."""
        try:
            yield self._file
        finally:
            if self._disk.failure:
                raise self._disk.failure

    def close(self) -> None:
        with self._disk, self.access() as file:
            file.close()


class _Disk(io.FileIO):
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._remember(error)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._remember(error)
            return 0

    def _remember(self, error: OSError) -> None:
        # Without its traceback, whose frames hold the library's buffer.
        self.failure = self.failure or error.with_traceback(None)
