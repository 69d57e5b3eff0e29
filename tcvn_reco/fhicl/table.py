"""The read-only result of reading a document."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tcvn_reco.fhicl import limits
from tcvn_reco.fhicl.tree import Node


class Table(Mapping[str, Any]):
    """A FHiCL table, with sorted keys. Its tables are `Table`s and its sequences tuples."""

    files: tuple[str, ...] = ()  # for a whole document: those it was read from

    def __init__(self, members: dict[str, Any], origins: dict[str, str]) -> None:
        self._members = members
        self._origins = origins

    def __getitem__(self, name: str) -> Any:
        return self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __eq__(self, other: object) -> bool:
        """Equal to any mapping of the same values, with lists or tuples for sequences."""
        return _plain(self) == _plain(other) if isinstance(other, Mapping) else NotImplemented

    def __repr__(self) -> str:
        return f"Table({self._members!r})"

    def origin(self, name: str) -> str:
        """Where a member was set, as "file:line"."""
        return self._origins[name]

    def to_dict(self) -> dict[str, Any]:
        """A deep copy made of plain dicts and lists."""
        return _plain(self)


class Sequence(tuple):
    """A FHiCL sequence: a tuple that knows where its elements were set."""

    origins: list[str]

    def origin(self, index: int) -> str:
        return self.origins[index]


def freeze(top: dict[str, Node]) -> Table:
    """Raises `Error` if the document, with its references written out, is beyond the limits."""
    _measure(top, 0, {})
    return _freeze(top, {})


class _Extent(NamedTuple):
    values: int
    characters: int
    levels: int


def _measure(container: dict[str, Node] | list[Node], depth: int, known: dict) -> _Extent:
    """Visits each shared container once, so that a chain of doubling references costs nothing."""
    nodes: Iterable[Node] = container.values() if isinstance(container, dict) else container
    characters = sum(map(len, container)) if isinstance(container, dict) else 0
    values = levels = 0
    for node in nodes:
        values += 1
        if isinstance(node.value, dict | list):
            if depth >= limits.MAX_DEPTH:
                raise node.error(limits.TOO_DEEP)
            inner = known.get(id(node.value)) or _measure(node.value, depth + 1, known)
            values += inner.values
            characters += inner.characters
            levels = max(levels, inner.levels + 1)
            if depth + levels > limits.MAX_DEPTH:
                raise node.error(limits.TOO_DEEP)
        else:
            characters += len(str(node.value))
        if values > limits.MAX_VALUES:
            raise node.error(limits.TOO_MANY_VALUES)
        if characters > limits.MAX_CHARACTERS:
            raise node.error(limits.TOO_MUCH_TEXT)
    extent = known[id(container)] = _Extent(values, characters, levels)
    return extent


def _freeze(value: Any, known: dict[int, Any]) -> Any:
    if not isinstance(value, dict | list):
        return value
    if id(value) in known:
        return known[id(value)]
    frozen: Table | Sequence
    if isinstance(value, dict):
        members = {name: _freeze(value[name].value, known) for name in sorted(value)}
        frozen = Table(members, {name: node.origin() for name, node in value.items()})
    else:
        frozen = Sequence(_freeze(node.value, known) for node in value)
        frozen.origins = [node.origin() for node in value]
    known[id(value)] = frozen
    return frozen


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(element) for element in value]
    return value
