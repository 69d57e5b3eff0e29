"""Inputs on a server, which are streamed through fsspec and otherwise used as paths are."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from tcvn_reco.errors import Configuration, Error, require_extra

TIMEOUT_SECONDS = 60
_SCHEMES = ("root", "roots", "xroot", "http", "https")
# The baskets of a range of entries lie close together, so one request serves many branches.
_BLOCKS = {"cache_type": "blockcache", "block_size": 1 << 20, "cache_options": {"maxblocks": 16}}


class Unreachable(Error):
    """A server did not give a file, or stopped giving it."""


class Status(NamedTuple):
    """What a server tells of a file."""

    st_size: int


def locate(name: str | os.PathLike[str] | Url, directory: Path = Path()) -> Path | Url:
    """The file or URL that a user's name stands for. A relative path starts at `directory`."""
    if isinstance(name, Url):
        return name
    if isinstance(name, str) and (scheme := re.match(r"(\w+)://", name)):
        if scheme[1].lower() != "file":
            return Url(name)
        name = unquote(urlsplit(name).path)
    return directory / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for ~nobody)


class Url:
    """A `root://` or `https://` address, with the calls of `Path` that a reader needs.

    As text it lacks any password and query, since those may be secrets.
    """

    def __init__(self, address: str) -> None:
        self.address = address
        self._shown = re.sub(r"(?<=://)[^/]*@|\?.*", "", address)
        scheme, _, rest = self._shown.partition("://")
        self._scheme = scheme.lower()
        if self._scheme not in _SCHEMES:
            raise Configuration(f"{self}: a URL must start with root://, https:// or http://")
        path = PurePosixPath(unquote(rest.partition("/")[2]))
        self.name, self.stem, self.suffix = path.name, path.stem, path.suffix
        self._size: int | None = None
        self._failure: str | None = None

    def __str__(self) -> str:
        return self._shown

    def __repr__(self) -> str:
        return f"Url({self._shown!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and other.address == self.address

    def __hash__(self) -> int:
        return hash(self.address)

    def __rtruediv__(self, directory: Path) -> Url:
        """Like an absolute path, it does not depend on the folder."""
        return self

    def absolute(self) -> Url:
        return self

    def exists(self) -> bool:
        """False, since it is no file of this machine."""
        return False

    def stat(self) -> Status:
        if self._size is None:
            self.open().close()
        return Status(self._size or 0)

    def open(self, mode: str = "rb") -> io.RawIOBase:
        """A stream of the file's bytes, whose failures are all `Unreachable`."""
        options = self._options()
        with self.watching("cannot open it"):
            import fsspec

            address = re.sub(r"^\w+", self._scheme.replace("xroot", "root"), self.address)
            system, path = fsspec.url_to_fs(address, **options)
            if not (size := system.size(path)) and size != 0:
                raise ValueError("the server does not tell the file's size")
            if self._size not in (None, size):
                raise ValueError("the file was replaced while it was being read")
            self._size = size
            return _Stream(self, system.open(path, mode, **_BLOCKS), size)

    def verify(self) -> None:
        """Raise `Unreachable` if any read has failed, even one whose error was let pass."""
        if self._failure:
            raise Unreachable(self._failure)

    @contextmanager
    def watching(self, what: str) -> Iterator[None]:
        """Remember a failure, so that the server is not waited for again."""
        self.verify()
        try:
            yield
        except Exception as error:  # each protocol's library has classes of its own
            cause = _cause(error.__cause__ or error).replace(self.address, "it")
            query = urlsplit(self.address).query
            self._failure = f"{self}: {what}: {cause.replace(query, '...') if query else cause}"
            raise Unreachable(self._failure) from None

    def _options(self) -> dict[str, Any]:
        if self._scheme.startswith("http"):
            from aiohttp import ClientTimeout

            timeout = ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
            return {"client_kwargs": {"timeout": timeout}}
        require_extra("xrootd", "fsspec_xrootd", "XRootD")
        return {"timeout": TIMEOUT_SECONDS}


class _Stream(io.RawIOBase):
    def __init__(self, url: Url, file: Any, size: int) -> None:
        self._url, self._file, self._size = url, file, size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        wanted = max(0, min(len(view), self._size - self._file.tell()))
        with self._url.watching("the connection was lost"):
            data = self._file.read(wanted)
            if len(data) != wanted:
                raise ValueError(f"{len(data):,} of {wanted:,} bytes came")
        view[:wanted] = data
        return wanted

    def close(self) -> None:
        with suppress(Exception):  # nothing was written, so nothing can be lost
            self._file.close()
        self._file.closed = True  # or fsspec tries again when it is collected, with a traceback
        super().close()


def _cause(error: BaseException) -> str:
    if isinstance(status := getattr(error, "status", None), int):
        return f"the server answered {status} {getattr(error, 'message', '')}"
    if isinstance(error, FileNotFoundError):
        return "the server has no such file"
    return str(error).strip().partition("\n")[0] or type(error).__name__
