"""The framework's errors, with art's categories and exit codes."""

from __future__ import annotations

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tcvn_reco.errors import Configuration, Error


class LogicError(Error):
    """A module broke the framework's rules."""

    exit_code = 10


class FileOpenError(Error):
    """An input or output could not be opened before the job began."""

    exit_code = 20


class ServiceNotFound(Error):
    """A module needs a service that the job does not configure."""

    exit_code = 30


class ModuleCrash(Error):
    """A module raised an exception of Python's or a library's before the job began."""

    exit_code = 66


class BadOptions(Error):
    """Options contradict each other or the job file."""

    exit_code = 89


class ProductNotFound(Error):
    """No product matches an input tag."""


class JobFailure(Error):
    """Something failed between the beginning and the end of the job."""


class Interrupted(Error):
    """A signal ended the job early."""

    def __init__(self, number: int, is_error: bool = True) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.exit_code = 128 + number if is_error else 0


def explain(error: BaseException) -> str:
    """An exception in one line: its category, its message and, for a bug, where it was raised."""
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, Error):
        return text
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    # The deepest line of the module's own file says more than one inside a library.
    own = [frame for frame in outside if frame.filename == outside[0].filename]
    return f"{text} (at {own[-1].filename}:{own[-1].lineno})" if own else text


@contextmanager
def setting_up(what: str, default: type[Error] = Configuration) -> Iterator[None]:
    """Head any failure with `what`, and give it the exit code of a set-up failure."""
    head = f"{what}: " if what else ""
    try:
        yield
    except Error as error:
        category = default if error.exit_code == Error.exit_code else type(error)
        raise category(f"{head}{error}") from error
    except Exception as error:
        raise ModuleCrash(f"{head}{explain(error)}") from error
