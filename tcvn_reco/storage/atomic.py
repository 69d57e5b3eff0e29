"""Replace a file in one step, so that a crash leaves either the old file or the whole new one.

Every command writes through here, so this is also where the user's files are protected.
"""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tcvn_reco.storage import provenance
from tcvn_reco.storage.containers import container_of

_locks: dict[Path, BinaryIO] = {}
"""Our temporary files. The lock on each tells other processes that its writer is alive."""


class Irreplaceable(OSError):
    """An output's name is taken by something that must stay."""

    def __str__(self) -> str:
        return f"{self.filename}: cannot write: {self.strerror}"


def require_replaceable(path: str | os.PathLike[str]) -> None:
    """Raise `Irreplaceable` if writing to `path` would destroy something of the user's.

    That is anything but a regular file, a write-protected file, and a ROOT or HDF5 file that this
    program did not write.
    """
    target = Path(path)
    if not target.exists():
        return
    if not target.is_file():
        raise Irreplaceable(errno.EINVAL, "it exists and is not a regular file", os.fspath(path))
    # The mode is asked too, since the superuser may write to anything.
    if not (target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise Irreplaceable(errno.EACCES, "it is write-protected", os.fspath(path))
    container = container_of(target)
    if container and not provenance.is_ours(target, container):
        kind = "a ROOT" if container == "root" else "an HDF5"
        cause = f"it is {kind} file that tcvn did not write; delete it, or choose another name"
        raise Irreplaceable(errno.EEXIST, cause, os.fspath(path))


def temporary_beside(path: str | os.PathLike[str]) -> Path:
    """A new, empty, hidden file, to `publish` as `path` or to `discard`. Makes the folder."""
    require_replaceable(path)
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f"{_stem(target)}.{os.urandom(4).hex()}.tmp")
    _locks[temporary] = temporary.open("x+b")
    with suppress(OSError):  # some network file systems have no locks
        fcntl.flock(_locks[temporary], fcntl.LOCK_SH)
    _copy_permissions(target, temporary)
    return temporary


def publish(temporary: Path, path: str | os.PathLike[str]) -> None:
    """Flush a finished file to disk and give it its name. A symbolic link is written through."""
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    require_replaceable(path)
    target = Path(os.path.realpath(path))
    _copy_permissions(target, temporary)
    temporary.replace(target)
    discard(temporary)


def discard(temporary: Path) -> None:
    """Remove a temporary file, if it is still there."""
    if lock := _locks.pop(temporary, None):
        lock.close()
    temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file that becomes `path` if the block succeeds, and is removed if not."""
    temporary = temporary_beside(path)
    try:
        yield temporary
        publish(temporary, path)
    finally:
        discard(temporary)


def write_text(path: str | os.PathLike[str], text: str, errors: str = "strict") -> None:
    """Replace `path` with `text` in UTF-8. A device or pipe, such as /dev/stdout, is written to."""
    target = Path(path)
    if target.is_char_device() or target.is_fifo():
        target.write_text(text, "utf-8", errors)
        return
    with replacing(target) as temporary:
        temporary.write_text(text, "utf-8", errors)


def remove_leftovers(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Delete the temporary files that killed processes left on their way to these names."""
    stems = defaultdict(set)
    for path in paths:
        target = Path(os.path.realpath(path))
        stems[target.parent].add(_stem(target))
    for folder, wanted in stems.items():
        for temporary in folder.glob(".*.tmp"):
            if temporary.name.rsplit(".", 2)[0] in wanted:
                with suppress(OSError), temporary.open("rb+") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # fails while its writer lives
                    temporary.unlink()


def _copy_permissions(source: Path, temporary: Path) -> None:
    with suppress(OSError):  # there is no earlier file, or its file system has no modes
        status = source.stat()
        with suppress(OSError):  # only a member can give a file to a group
            os.chown(temporary, -1, status.st_gid)
        temporary.chmod(stat.S_IMODE(status.st_mode))


def _stem(target: Path) -> str:
    """Short enough for any file system, and distinct for long names that start alike."""
    return f".{target.name[:50]}.{zlib.crc32(os.fsencode(target.name)):08x}"
