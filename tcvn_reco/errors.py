"""The errors that a user can cause and fix. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class Error(Exception):
    """Base of every such error. The message names the cause."""

    exit_code = 1


class InputError(Error, ValueError):
    """An argument has the wrong shape, type or values."""


class SliceError(InputError):
    """One slice of those given is impossible. `position` counts from the first of them."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position, self.cause = position, cause

    def __str__(self) -> str:
        return f"slice {self.position}: {self.cause}"


class ModelError(Error, ValueError):
    """A model file is missing, damaged or foreign."""


class Configuration(Error):
    """The job's settings are wrong, or do not fit its modules or its input."""

    exit_code = 9


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    spellings = {other.lower(): other for other in known}
    for nearest in get_close_matches(name.lower(), spellings, n=1, cutoff=0.7):
        return f'did you mean "{spellings[nearest]}"?'
    return f"known: {', '.join(sorted(spellings.values())) or 'none'}"


def require_known_version(
    what: str, version: int, newest: int, error: type[Error] = InputError
) -> None:
    """Refuse stored data that a later release wrote. `what` starts the message."""
    if version > newest:
        raise error(
            f"{what} has format version {version}, and this tcvn-reco reads up to version "
            f"{newest}; upgrade tcvn-reco"
        )


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command if one of an extra's top-level modules is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise Error(
                f'{module} is not installed; in the tcvn-reco folder, run: pip install ".[{extra}]"'
            )
