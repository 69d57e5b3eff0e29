"""Tell a file from another, and from an earlier state of itself."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from tcvn_reco.errors import Error
from tcvn_reco.storage.urls import Url

# A digest covers all of a small file, and evenly spaced blocks of a large one, both ends included.
_BLOCKS = 32
_BLOCK_BYTES = 128 << 10


class InputChanged(Error):
    """An input was replaced, rewritten or deleted after it had been opened."""


@dataclass(frozen=True)
class Stamp:
    """A file as it was at one moment. What is no local file has only a name, and never changes."""

    name: str
    location: Path | None = None
    inode: int = 0
    size: int = 0
    mtime_ns: int = 0
    url: Url | None = None

    @classmethod
    def of(cls, path: Any) -> Stamp:
        """The stamp of `path` now."""
        if isinstance(path, Url):
            return cls(str(path), url=path)
        try:
            status = os.stat(path)  # noqa: PTH116
        except (OSError, TypeError):
            return cls(str(path))
        location = Path(path).absolute()
        return cls(str(path), location, status.st_ino, status.st_size, status.st_mtime_ns)

    def verify(self) -> None:
        """Raise `InputChanged` unless the file is still as it was."""
        if self.url:
            self.url.verify()
        if self.location is None:
            return
        now = Stamp.of(self.location)
        if (now.inode, now.size, now.mtime_ns) != (self.inode, self.size, self.mtime_ns):
            what = "deleted or moved" if now.location is None else "replaced or changed"
            raise InputChanged(f"{self.name}: the file was {what} while it was being read")

    def to_json(self) -> dict[str, Any]:
        """What provenance records of the file, apart from its digest."""
        if self.location is None:
            return {"path": self.name}
        return {"path": str(self.location.resolve()), "bytes": self.size, "mtime_ns": self.mtime_ns}

    @property
    def digest(self) -> str | None:
        """Equal for a file and its copies, wherever they lie. Reads at most 4 MB."""
        return _digest(self)


def parts_of(input_: Any) -> set[Path]:
    """The other files that an input's values come from, as far as it has been read."""
    return getattr(input_, "parts", set())


@lru_cache(maxsize=1 << 16)
def _digest(stamp: Stamp) -> str | None:
    if stamp.location is None or not stamp.location.is_file():
        return None
    digest = sha256(str(stamp.size).encode())
    with stamp.location.open("rb") as file:
        if stamp.size <= _BLOCKS * _BLOCK_BYTES:
            digest.update(file.read())
        else:
            for block in range(_BLOCKS):
                file.seek(block * (stamp.size - _BLOCK_BYTES) // (_BLOCKS - 1))
                digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:32]
