"""The values bound so far, and FHiCL's rules for looking up, overriding and erasing them."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Any

from tcvn_reco.fhicl import limits
from tcvn_reco.fhicl.errors import Error, Fault, Position
from tcvn_reco.fhicl.passages import Passage
from tcvn_reco.fhicl.syntax import Key, KeyPath, Protection, spell


class Node:
    """A value and where it was set: an atom, or a dict or list of nodes. Shared, so not changed."""

    __slots__ = ("at", "passage", "protection", "value")

    def __init__(
        self, value: Any, passage: Passage, at: Position, protection: Protection = Protection.NONE
    ) -> None:
        self.value = value
        self.passage = passage
        self.at = at
        self.protection = protection

    def replace(self, value: Any, protection: Protection) -> Node:
        return Node(value, self.passage, self.at, protection)

    def origin(self) -> str:
        return self.passage.origin(self.at)

    def error(self, cause: str) -> Error:
        return self.passage.error(cause, self.at)

    def kind(self) -> str:
        kinds = {dict: "a table", list: "a sequence", type(None): "@nil"}
        return kinds.get(type(self.value), "an atom")


class Tree:
    """The top-level table. `at` is the statement on whose behalf a method is called.

    References and repeated includes share their values. An override therefore copies each table
    or sequence on its path before changing it, unless it has done so since the last reference.
    """

    def __init__(self) -> None:
        self.top: dict[str, Node] = {}
        self._unshared: dict[Key, dict] = {}  # those paths, as nested dicts
        self._copies = 0

    def count_copies(self, count: int, at: Position) -> None:
        self._copies += count
        if self._copies > limits.MAX_COPIES:
            raise Fault(f"the document copies beyond the limit of {limits.MAX_COPIES:,} values", at)

    def share(self, path: KeyPath, at: Position) -> Node:
        """The node that a reference names."""
        container: Any = self.top
        unshared = self._unshared
        for depth, key in enumerate(path):
            if (found := _member(container, key)) is None:
                raise Fault(_explain_missing(path[: depth + 1], container), at)
            node = found
            if depth + 1 < len(path):
                _require_container(node, path, depth, at)
                container, unshared = node.value, unshared.get(key, {})
        unshared.pop(path[-1], None)
        return node

    def assign(self, path: KeyPath, new: Node, at: Position) -> None:
        container: Any = self.top
        unshared = self._unshared
        ignored = False
        # fhicl-cpp creates the whole path even for an assignment that it then ignores.
        for depth, key in enumerate(path):
            node = self._member_or_nil(container, key, new, at)
            ignored |= is_kept(node, path[: depth + 1], at)
            if depth + 1 < len(path):
                if node.value is None:
                    empty: Any = [] if isinstance(path[depth + 1], int) else {}
                    node = container[key] = new.replace(empty, Protection.NONE)
                _require_container(node, path, depth, at)
                container, unshared = self._unshare(container, key, unshared, at)
        if node.value is not None:
            refuse_raised_protection(node, new, path, at)
        if not ignored:
            container[path[-1]] = new
            unshared.pop(path[-1], None)

    def erase(self, path: KeyPath, at: Position) -> None:
        container: Any = self.top
        unshared = self._unshared
        for depth, key in enumerate(path):
            node = _member(container, key)
            # An erasure heeds the protection of names, but not that of elements.
            if node is None or (isinstance(key, str) and is_kept(node, path[: depth + 1], at)):
                return
            if depth + 1 < len(path):
                _require_container(node, path, depth, at)
                container, unshared = self._unshare(container, key, unshared, at)
        if isinstance(container, list):
            raise Fault(f"cannot erase '{spell(path)}', an element of a sequence", at)
        del container[path[-1]]
        unshared.pop(path[-1], None)

    def discard(self, name: str) -> None:
        """Remove a top-level name, whatever its protection."""
        del self.top[name]
        self._unshared.pop(name, None)

    def _member_or_nil(self, container: Any, key: Key, cause: Node, at: Position) -> Node:
        if (node := _member(container, key)) is not None:
            return node
        nil = cause.replace(None, Protection.NONE)
        if isinstance(key, str):
            container[key] = nil
        elif key > limits.MAX_INDEX:
            raise Fault(limits.INDEX_TOO_LARGE, at)
        else:
            missing = key + 1 - len(container)
            self.count_copies(missing, at)
            container += [nil] * missing
        return nil

    def _unshare(self, container: Any, key: Key, unshared: dict, at: Position) -> tuple[Any, dict]:
        if key not in unshared:
            node = container[key]
            self.count_copies(len(node.value), at)
            container[key] = node.replace(node.value.copy(), node.protection)
            unshared[key] = {}
        return container[key].value, unshared[key]


def is_kept(old: Node, path: KeyPath, at: Position) -> bool:
    """Whether a change to `old` is to be dropped silently; raises if it is forbidden."""
    if old.protection is Protection.ERROR:
        raise Fault(f"'{spell(path)}' is protected by @protect_error at {old.origin()}", at)
    return old.protection is Protection.IGNORE


def refuse_raised_protection(old: Node, new: Node, path: KeyPath, at: Position) -> None:
    if new.protection > old.protection:
        raise Fault(f"cannot add protection to '{spell(path)}', already set at {old.origin()}", at)


def _member(container: Any, key: Key) -> Node | None:
    if isinstance(key, str):
        return container.get(key)
    return container[key] if key < len(container) else None


def _require_container(node: Node, path: KeyPath, depth: int, at: Position) -> None:
    """Check that the node at `path[depth]` can hold the next key."""
    needed, kind = (list, "a sequence") if isinstance(path[depth + 1], int) else (dict, "a table")
    if not isinstance(node.value, needed):
        parent = f"'{spell(path[: depth + 1])}' (set at {node.origin()})"
        raise Fault(f"cannot reach '{spell(path)}': {parent} is {node.kind()}, not {kind}", at)


def _explain_missing(path: KeyPath, container: Any) -> str:
    missing = f"'{spell(path)}' is not defined at this point"
    key = path[-1]
    if isinstance(key, int):
        return f"{missing}: '{spell(path[:-1])}' has length {len(container)}"
    if similar := get_close_matches(key, container, n=1, cutoff=0.8):
        return f"{missing}; did you mean '{spell((*path[:-1], similar[0]))}'?"
    return missing
