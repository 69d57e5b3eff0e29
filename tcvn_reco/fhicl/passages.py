"""Cutting the expanded text into passages that can be parsed alone.

Real jobs include the same files thousands of times, so the text is cut at the edges of included
files, and equal passages are parsed once. An #include may stand anywhere, though, even in a string.
A cut is therefore made only where one top-level statement has ended and the next begins.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from tcvn_reco.fhicl import limits
from tcvn_reco.fhicl.errors import Error, Location, Position
from tcvn_reco.fhicl.includes import Piece

# A comment, a string, or (captured) the quote of a string that the text does not close.
_COMMENT_OR_STRING = re.compile(
    r"""\#.* | //.* | ('[^']*' | "[\s\S]*?(?<!\\)") | (['"])[\s\S]*""", re.VERBOSE
)
_STATEMENT_START = re.compile(r"[A-Za-z_]|@table::")


class Passage:
    """Consecutive pieces that hold whole statements. Maps their lines back to files."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self._first_lines = list(accumulate((piece.line_count for piece in pieces[:-1]), initial=1))

    def identity(self) -> Hashable:
        """Equal for the same lines of the same files, however they were included."""
        return tuple((piece.file, piece.first_line, piece.text) for piece in self._pieces)

    def text(self) -> str:
        return "".join(piece.text for piece in self._pieces)

    def origin(self, at: Position) -> str:
        piece, offset = self._find(at[0])
        return f"{piece.file}:{piece.first_line + offset}"

    def error(self, cause: str, at: Position) -> Error:
        line, column = at
        piece, offset = self._find(line)
        text = piece.text.split("\n", offset + 1)[offset]
        line_in_file = piece.first_line + offset
        return Error(cause, Location(piece.file, line_in_file, column, text, piece.included_from))

    def _find(self, line: int) -> tuple[Piece, int]:
        index = bisect_right(self._first_lines, line) - 1
        return self._pieces[index], line - self._first_lines[index]


class _Outline(NamedTuple):
    """What a piece looks like with its comments and the contents of its strings taken out."""

    blank: bool
    starts_statement: bool
    ends_unfinished: bool
    brackets_opened: int
    open_quote: str
    values: int  # written out, at the least


def passages(pieces: list[Piece]) -> Iterator[Passage]:
    outline_of = cache(_outline)
    gathered: list[Piece] = []
    depth, values, quote, unfinished = 0, 0, "", False
    for piece in pieces:
        outline = outline_of(quote, piece.text)
        if outline.blank:
            continue
        if gathered and depth <= 0 and not unfinished and outline.starts_statement:
            yield Passage(gathered)
            gathered, values = [], 0
        gathered.append(piece)
        values += outline.values
        if values > limits.MAX_VALUES:  # now, since parsing that many would take long
            raise Passage([piece]).error(limits.TOO_MANY_VALUES, (1, 1))
        depth += outline.brackets_opened
        quote, unfinished = outline.open_quote, outline.ends_unfinished
    if gathered:
        yield Passage(gathered)


def _outline(open_quote: str, text: str) -> _Outline:
    def stand_in(match: re.Match[str]) -> str:
        return "0" if match[1] else match[2] or " "

    skeleton = _COMMENT_OR_STRING.sub(stand_in, open_quote + text).strip(" \t\n\v\f")
    return _Outline(
        blank=not skeleton,
        starts_statement=bool(_STATEMENT_START.match(skeleton)),
        ends_unfinished=skeleton.endswith((":", ".")),
        brackets_opened=sum(map(skeleton.count, "{[(")) - sum(map(skeleton.count, "}])")),
        values=skeleton.count(",") + skeleton.replace("::", "").count(":"),
        open_quote=skeleton[-1] if skeleton.endswith(("'", '"')) else "",
    )
