"""Tell ROOT and HDF5 files by their content."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

_ROOT_SIGNATURE = b"root\0"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def container_of(path: Path) -> Literal["root", "hdf5"] | None:
    """The kind of the regular file at `path`; None if it is neither."""
    with path.open("rb") as file:
        found, offset = file.read(8), 512
        if found.startswith(_ROOT_SIGNATURE):
            return "root"
        # HDF5 allows a user block of 512 bytes, or any doubling of it, before its signature.
        while found and found != _HDF5_SIGNATURE:
            file.seek(offset)
            found, offset = file.read(8), 2 * offset
    return "hdf5" if found else None
