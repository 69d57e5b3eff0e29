"""Replace a file in one step, so that a crash leaves either the old file or the whole new one."""

from __future__ import annotations

import errno
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def temporary_beside(path: str | os.PathLike[str]) -> Path:
    """A new, empty, hidden file from which `publish` can move to `path`. Makes the folder."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "it exists and is not a regular file", os.fspath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f"{_stem(target)}.{os.urandom(4).hex()}.tmp")
    temporary.touch(exist_ok=False)
    return temporary


def publish(temporary: Path, path: str | os.PathLike[str]) -> None:
    """Flush a finished file to disk and give it its name. A symbolic link is written through."""
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    temporary.replace(os.path.realpath(path))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file that becomes `path` if the block succeeds, and is removed if not."""
    temporary = temporary_beside(path)
    try:
        yield temporary
        publish(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Delete the temporary files that killed processes left on their way to these names."""
    stems = defaultdict(set)
    for path in paths:
        target = Path(os.path.realpath(path))
        stems[target.parent].add(_stem(target))
    for folder, wanted in stems.items():
        for temporary in folder.glob(".*.tmp"):
            if temporary.name.rsplit(".", 2)[0] in wanted:
                temporary.unlink(missing_ok=True)


def _stem(target: Path) -> str:
    """Short enough for any file system, and distinct for long names that start alike."""
    return f".{target.name[:50]}.{zlib.crc32(os.fsencode(target.name)):08x}"
