"""The errors that a user can cause and fix. The command line prints them without a traceback."""

from importlib.util import find_spec


class Error(Exception):
    """Base of every such error. The message names the cause."""

    exit_code = 1


class InputError(Error, ValueError):
    """An argument has the wrong shape, type or values."""


class ModelError(Error, ValueError):
    """A model file is missing, damaged or foreign."""


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command if one of an extra's top-level modules is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise Error(
                f'{module} is not installed; in the tcvn-reco folder, run: pip install ".[{extra}]"'
            )
