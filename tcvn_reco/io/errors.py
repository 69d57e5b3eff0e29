"""Errors about files. Each message starts with the file's name."""

from __future__ import annotations

import errno
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cramjam

from tcvn_reco.errors import Error, InputError
from tcvn_reco.storage.stamps import InputChanged
from tcvn_reco.storage.urls import Unreachable

_CODEC_ERRORS = (zlib.error, lzma.LZMAError, cramjam.DecompressionError)


class ReadError(Error):
    """An input is missing, damaged, foreign, or holds impossible values."""


class WriteError(Error):
    """An output cannot be written, or would lose or overwrite something."""


def cannot_carry(path: Path, name: str, cause: str) -> WriteError:
    return WriteError(
        f"{path}: a full copy cannot carry over {name}: {cause}. A scores-only output "
        "(scoresOnly: true) copies nothing and avoids this"
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    try:
        yield
    except InputError as error:
        raise ReadError(f"{path}: {error}") from error
    except (InputChanged, Unreachable) as error:
        raise ReadError(str(error)) from error
    except Error:
        raise
    except _CODEC_ERRORS as error:
        raise ReadError(f"{path}: the file is corrupt ({_first_line(error)})") from error
    except MemoryError as error:
        raise ReadError(f"{path}: there is not enough memory to read it") from error
    except Exception as error:
        # A damaged offset gives EINVAL. Any other refusal by the system is not the file's fault.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise ReadError(f"{path}: cannot read: {error.strerror}") from error
        # uproot and h5py raise the same classes for damage as for what they do not support.
        cause = f"{type(error).__name__}: {_first_line(error)}"
        raise ReadError(
            f"{path}: cannot read: it is damaged, or holds something unsupported ({cause})"
        ) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the output when the disk refuses it."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or _first_line(error)
        raise WriteError(f"{path}: cannot write: {cause}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
