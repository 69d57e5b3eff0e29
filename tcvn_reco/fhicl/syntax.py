"""The statements and expressions of a parsed passage. `at` is where each begins in it."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

from tcvn_reco.fhicl.errors import Position

Key = str | int
KeyPath = tuple[Key, ...]


class Protection(IntEnum):
    NONE = 0
    IGNORE = 1
    ERROR = 2


class Atom(NamedTuple):
    at: Position
    value: Any


class Reference(NamedTuple):
    at: Position
    path: KeyPath


class Splice(NamedTuple):
    """@table:: among members, or @sequence:: among elements."""

    at: Position
    path: KeyPath


class SequenceLiteral(NamedTuple):
    at: Position
    elements: list[Expression | Splice]
    constant: bool


class TableLiteral(NamedTuple):
    at: Position
    members: list[Member]
    constant: bool


class Binding(NamedTuple):
    at: Position
    path: KeyPath
    protection: Protection
    value: Expression


class Erasure(NamedTuple):
    at: Position
    path: KeyPath


class PrologMarker(NamedTuple):
    at: Position
    begins: bool


Expression = Atom | Reference | SequenceLiteral | TableLiteral
Member = Binding | Erasure | Splice
Statement = Member | PrologMarker


def is_constant(item: Expression | Member) -> bool:
    """Whether it refers to nothing, and so means the same wherever it is included."""
    if isinstance(item, Binding):
        return is_constant(item.value)
    if isinstance(item, SequenceLiteral | TableLiteral):
        return item.constant
    return isinstance(item, Atom | Erasure)


def spell(path: KeyPath) -> str:
    """A path as FHiCL writes it, such as a.b[1].c."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)[1:]
