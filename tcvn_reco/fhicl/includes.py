"""Finding files and expanding #include, which substitutes lines of text before any parsing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tcvn_reco.fhicl import limits
from tcvn_reco.fhicl.errors import Error, Location

SearchPath = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_INCLUDE_LINE = re.compile(r"^(#include.*)\n", re.MULTILINE)
_WELL_FORMED_INCLUDE = re.compile(r'#include "([^"]+)"[ \t]*')
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


class Piece(NamedTuple):
    """Whole lines of one file, with no #include among them."""

    text: str
    line_count: int
    file: str
    first_line: int
    included_from: Location | None


class _File(NamedTuple):
    name: str
    identity: str | None  # the same under every name of the file
    parts: list[tuple[str, int]]  # ordinary text and #include lines in turn, with line counts


def default_search_path() -> list[str]:
    """The folders of FHICL_FILE_PATH, or the working directory if it names none."""
    return _split_search_path(os.environ.get("FHICL_FILE_PATH", ""))


class Includer:
    """Expands one document into pieces. Each file is read once, however often it is included."""

    def __init__(self, search_path: SearchPath | None) -> None:
        if search_path is None:
            search_path = default_search_path()
        elif isinstance(search_path, str):
            search_path = _split_search_path(search_path)
        elif isinstance(search_path, os.PathLike):
            search_path = [search_path]
        self._folders = [os.fspath(folder) or "." for folder in search_path]
        self.files: list[str] = []  # those read so far
        self._included: dict[str, _File] = {}
        self._open_files: list[_File] = []
        self._pieces: list[Piece] = []
        self._characters = 0
        self._inclusions = 0

    def expand_file(self, name: str) -> list[Piece]:
        folders = [""] if Path(name).is_absolute() else ["", *self._folders]
        self._expand(self._find(name, [Path(folder, name) for folder in folders], None), None)
        return self._pieces

    def expand_text(self, text: str) -> list[Piece]:
        text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
        self._expand(_File("<string>", None, _split_at_includes(text)), None)
        return self._pieces

    def _expand(self, file: _File, included_from: Location | None) -> None:
        self._open_files.append(file)
        line = 1
        for number, (text, line_count) in enumerate(file.parts):
            self._characters += len(text)
            if self._characters > limits.MAX_CHARACTERS:
                raise Error(f"with {file.name}, {limits.TOO_MUCH_TEXT}", included_from)
            if number % 2:
                self._include(Location(file.name, line, 1, text, included_from))
            elif text:
                self._pieces.append(Piece(text, line_count, file.name, line, included_from))
            line += line_count
        self._open_files.pop()

    def _include(self, at: Location) -> None:
        file = self._included.get(at.text)
        if file is None:
            name = _included_name(at)
            # As in art, even a name that starts with "/" is appended to each folder.
            candidates = [Path(f"{folder}/{name}") for folder in self._folders]
            file = self._included[at.text] = self._find(name, candidates, at)
        for depth, outer in enumerate(self._open_files):
            if outer.identity == file.identity:
                cycle = " -> ".join(link.name for link in [*self._open_files[depth:], file])
                raise Error(f"#include cycle: {cycle}", at)
        if len(self._open_files) > limits.MAX_DEPTH:
            raise Error(f"includes are nested beyond the limit of {limits.MAX_DEPTH} levels", at)
        self._inclusions += 1
        if self._inclusions > limits.MAX_INCLUSIONS:
            raise Error(f"the document passes the limit of {limits.MAX_INCLUSIONS:,} includes", at)
        self._expand(file, at)

    def _find(self, name: str, candidates: list[Path], at: Location | None) -> _File:
        for path in candidates:
            # os.path, unlike pathlib, passes over a folder that we may not enter.
            if os.path.exists(path) and not path.is_dir():  # noqa: PTH110
                self.files.append(str(path))
                return _read(path, at)
        raise Error(self._explain_missing(name, at), at)

    def _explain_missing(self, name: str, at: Location | None) -> str:
        missing = f'cannot find the file "{name}"'
        searched = f"the search path ({os.pathsep.join(self._folders)})"
        if at is None:
            return missing if Path(name).is_absolute() else f"{missing} here or on {searched}"
        if os.path.isfile(nearby := Path(at.file).parent / name):  # noqa: PTH113
            folder = "/" if Path(name).is_absolute() else Path(at.file).parent
            return f"{missing} on {searched}; to use {nearby}, add {folder} to FHICL_FILE_PATH"
        return f"{missing} on {searched}"


def _split_search_path(text: str) -> list[str]:
    return [folder for folder in text.split(os.pathsep) if folder] or ["."]


def _included_name(at: Location) -> str:
    match = _WELL_FORMED_INCLUDE.fullmatch(at.text)
    if match is None:
        raise Error('malformed #include: write #include "name", alone on its line, one space', at)
    return match[1]


def _read(path: Path, included_from: Location | None) -> _File:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
            text = stream.read(limits.MAX_CHARACTERS + 1)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", included_from) from None
    if byte := _UNDECODED_BYTE.search(text):
        lines = text[: byte.end()].split("\n")
        at = Location(str(path), len(lines), len(lines[-1]), "", included_from)
        raise Error("this is not UTF-8 text; save the file as UTF-8", at)
    return _File(str(path), os.path.realpath(path), _split_at_includes(text))


def _split_at_includes(text: str) -> list[tuple[str, int]]:
    if text and not text.endswith("\n"):
        text += "\n"
    parts = _INCLUDE_LINE.split(text)
    return [(part, 1 if number % 2 else part.count("\n")) for number, part in enumerate(parts)]
