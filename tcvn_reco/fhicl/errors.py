"""What went wrong in a document, and where."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tcvn_reco import errors

Position = tuple[int, int]  # line and column within a passage

_EXCERPT_REACH = 60  # characters shown on each side of the fault


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    text: str  # of the whole line
    included_from: Location | None

    def include_chain(self) -> Iterator[Location]:
        """The #include lines that lead here, the nearest first."""
        link = self.included_from
        while link is not None:
            yield link
            link = link.included_from


class Error(errors.Error, ValueError):
    """A document cannot be read or written. `location` is None if no line of a file is at fault."""

    def __init__(self, cause: str, location: Location | None = None) -> None:
        super().__init__(cause, location)
        self.cause = cause
        self.location = location

    def __str__(self) -> str:
        at = self.location
        if at is None:
            return self.cause
        heading = f"{at.file}:{at.line}:{at.column}: {self.cause}"
        chain = (f"  included from {link.file}:{link.line}" for link in at.include_chain())
        return "\n".join([heading, *_excerpt(at), *chain])


class Fault(Exception):
    """A cause found by code that knows no file names; its caller turns it into an `Error`."""

    def __init__(self, cause: str, at: Position) -> None:
        super().__init__(cause, at)
        self.cause = cause
        self.at = at


def _excerpt(at: Location) -> list[str]:
    index = at.column - 1
    start = max(0, index - _EXCERPT_REACH)
    shown = "".join(c if c.isprintable() else " " for c in at.text[start : index + _EXCERPT_REACH])
    return [f"    {shown.rstrip()}", f"    {' ' * (index - start)}^"] if shown.strip() else []
