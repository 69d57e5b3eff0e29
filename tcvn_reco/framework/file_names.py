"""Output names with art's placeholders, and the check that no two files clash."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from tcvn_reco.errors import Configuration

SubRun = tuple[int, int]
"""A run, and a subrun of it."""

_OF_INPUT: dict[str, Callable[[Path], object]] = {
    "ifb": lambda path: path.stem,
    "ifn": lambda path: path.name,
    "ife": lambda path: path.suffix,
    "ifd": lambda path: path.parent.resolve(),
    "ifp": lambda path: path.resolve(),
}
_PLACEHOLDER = re.compile(rf"%(?:({'|'.join(_OF_INPUT)}|[pl%])|(\d{{0,2}})([rsRS]))")


class FileName:
    """The `fileName` of the module `label`."""

    def __init__(self, pattern: str, label: str, process: str) -> None:
        self.pattern, self.label, self._process = pattern, label, process
        if unknown := re.search(r"%\w{0,3}#?", _PLACEHOLDER.sub(" ", pattern)):
            raise Configuration(
                f'unknown placeholder "{unknown[0]}" in "{pattern}"; known: '
                f"{' '.join(f'%{name}' for name in (*_OF_INPUT, *'plrRsS%'))}"
            )
        _refuse_url(pattern)
        if pattern.endswith(os.sep):
            raise Configuration(f'"{pattern}" is a folder; name files in it, as {pattern}%ifn')
        used = _PLACEHOLDER.findall(pattern)
        self.per_input = any(name in _OF_INPUT for name, _, _ in used)
        self.needs_runs = any(number for _, _, number in used)

    def fill(self, input_: Path, subruns: Iterable[SubRun] = ()) -> Path:
        """The name for the records of these subruns. With none, their numbers become `-`."""
        found = sorted(subruns)
        numbers = dict(zip("rsRS", (*found[0], *found[-1]), strict=True)) if found else {}
        words = {"p": self._process, "l": self.label, "%": "%"}

        def value(match: re.Match[str]) -> str:
            name, width, number = match.groups()
            if number:
                return str(numbers[number]).zfill(int(width or 0)) if numbers else "-"
            if name in ("ifd", "ifp") and not isinstance(input_, Path):
                raise Configuration(f"%{name} needs a local input, and {input_} is a URL")
            return words[name] if name in words else str(_OF_INPUT[name](input_))

        return Path(_PLACEHOLDER.sub(value, os.path.expanduser(self.pattern)))  # noqa: PTH111


def refuse_clashes(
    inputs: Iterable[Path], outputs: Iterable[tuple[Path, str, Path | None]]
) -> None:
    """Stop if an output is an input, through a link too, or if two outputs are one file.

    Each output is a path, its module's label and, if it has just one, its input.
    """
    read = {_identity(path): path for path in inputs if isinstance(path, Path)}
    claimed: dict[object, str] = {}
    for path, label, input_ in outputs:
        owner = f'output "{label}"' + (f" of {input_}" if input_ else "")
        for name in (path, partial_name(path)):
            if (source := read.get(_identity(name))) is not None:
                raise Configuration(f"{owner} would replace the input {source}; rename {name}")
        file = os.path.realpath(path)
        if file in claimed:
            raise Configuration(f"{claimed[file]} and {owner} would both be written to {path}")
        claimed[file] = owner


def local_path(name: str, directory: Path) -> Path:
    """The file that a name in a job stands for, where that cannot be a URL."""
    _refuse_url(name)
    return directory / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for ~nobody)


def partial_name(path: Path) -> Path:
    return Path(f"{path}.partial")


def _refuse_url(name: str) -> None:
    if re.match(r"\w+://", name):
        raise Configuration(f"{name} is a URL; only an input can be one")


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
