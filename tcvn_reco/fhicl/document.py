"""Carrying out a document's statements in order: prologs, references, splices and protection."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from tcvn_reco.fhicl import limits, syntax
from tcvn_reco.fhicl.errors import Fault, Position
from tcvn_reco.fhicl.parser import parse
from tcvn_reco.fhicl.passages import Passage
from tcvn_reco.fhicl.syntax import KeyPath, Protection, spell
from tcvn_reco.fhicl.tree import Node, Tree, is_kept, refuse_raised_protection


def evaluate(passages: Iterable[Passage]) -> dict[str, Node]:
    """The top-level bindings that are left at the end, without those of the prologs."""
    document = _Document()
    for passage in passages:
        try:
            document.run(passage)
        except Fault as fault:
            raise passage.error(fault.cause, fault.at) from None
    return document.finish()


class _Document:
    _passage: Passage

    def __init__(self) -> None:
        self._tree = Tree()
        self._parsed: dict[Hashable, list[syntax.Statement]] = {}
        self._constants: dict[int, Any] = {}  # by the id of a literal that _parsed keeps alive
        self._prolog_names: set[str] = set()
        self._open_prolog: Node | None = None  # only for its place, like the next
        self._first_ordinary: Node | None = None

    def run(self, passage: Passage) -> None:
        self._passage = passage
        identity = passage.identity()
        if identity not in self._parsed:
            self._parsed[identity] = parse(passage.text())
        for statement in self._parsed[identity]:
            if isinstance(statement, syntax.PrologMarker):
                self._mark_prolog(statement)
                continue
            if self._open_prolog is None and self._first_ordinary is None:
                self._first_ordinary = Node(None, passage, statement.at)
                self._prolog_names = set(self._tree.top)
            if isinstance(statement, syntax.Binding):
                self._assign(statement.path, self._bound_value(statement), statement.at)
            elif isinstance(statement, syntax.Splice):
                for name, node in self._spliced(statement, dict).items():
                    self._assign((name,), node, statement.at)
            elif statement.path[0] not in self._prolog_names:
                self._tree.erase(statement.path, statement.at)

    def finish(self) -> dict[str, Node]:
        if self._open_prolog is not None:
            raise self._open_prolog.error("this BEGIN_PROLOG has no END_PROLOG")
        if self._first_ordinary is None:
            return {}
        top = self._tree.top
        return {name: node for name, node in top.items() if name not in self._prolog_names}

    def _mark_prolog(self, marker: syntax.PrologMarker) -> None:
        if not marker.begins:
            if self._open_prolog is None:
                raise Fault("this END_PROLOG has no BEGIN_PROLOG", marker.at)
            self._open_prolog = None
        elif self._open_prolog is not None:
            outer = self._open_prolog.origin()
            raise Fault(f"prologs cannot nest, and the one at {outer} is still open", marker.at)
        elif self._first_ordinary is not None:
            first = self._first_ordinary.origin()
            raise Fault(f"prologs must come before the first other binding, at {first}", marker.at)
        else:
            self._open_prolog = Node(None, self._passage, marker.at)

    def _assign(self, path: KeyPath, node: Node, at: Position) -> None:
        name = str(path[0])
        if name in self._prolog_names:
            self._prolog_names.remove(name)
            self._tree.discard(name)
        self._tree.assign(path, node, at)

    def _bound_value(self, binding: syntax.Binding) -> Node:
        value = self._value(binding.value)
        if binding.protection is Protection.ERROR:
            self._refuse_weaker_members(value, binding)
        return Node(value, self._passage, binding.at, binding.protection)

    def _value(self, expression: syntax.Expression) -> Any:
        if isinstance(expression, syntax.Atom):
            return expression.value
        if isinstance(expression, syntax.Reference):
            return self._tree.share(expression.path, expression.at).value
        value = self._constants.get(id(expression))
        if value is None:
            if isinstance(expression, syntax.TableLiteral):
                value = self._table(expression.members)
            else:
                value = self._sequence(expression.elements)
            if expression.constant:
                self._constants[id(expression)] = value
        return value

    def _table(self, members: list[syntax.Member]) -> dict[str, Node]:
        table: dict[Any, Node] = {}
        for member in members:
            if isinstance(member, syntax.Binding):
                _put(table, member.path[0], self._bound_value(member), member.at)
            elif isinstance(member, syntax.Splice):
                for name, node in self._spliced(member, dict).items():
                    _put(table, name, node, member.at)
            elif (old := table.get(member.path[0])) and not is_kept(old, member.path, member.at):
                del table[member.path[0]]
        return table

    def _sequence(self, elements: list[syntax.Expression | syntax.Splice]) -> list[Node]:
        sequence: list[Node] = []
        for element in elements:
            if isinstance(element, syntax.Splice):
                spliced = self._spliced(element, list)
                if len(sequence) + len(spliced) > limits.MAX_VALUES:
                    raise Fault(limits.TOO_MANY_VALUES, element.at)
                sequence += [
                    node.replace(node.value, Protection.NONE) if node.protection else node
                    for node in spliced
                ]
            else:
                sequence.append(Node(self._value(element), self._passage, element.at))
        return sequence

    def _spliced(self, splice: syntax.Splice, needed: type[dict | list]) -> Any:
        node = self._tree.share(splice.path, splice.at)
        if not isinstance(node.value, needed):
            kind = "table" if needed is dict else "sequence"
            found = f"'{spell(splice.path)}' (set at {node.origin()}) is {node.kind()}"
            raise Fault(f"@{kind}:: needs a {kind}, but {found}", splice.at)
        self._tree.count_copies(len(node.value), splice.at)
        return node.value

    def _refuse_weaker_members(self, value: Any, binding: syntax.Binding) -> None:
        pending, seen = [value], set()
        while pending:
            container = pending.pop()
            if not isinstance(container, dict | list) or id(container) in seen:
                continue
            seen.add(id(container))
            self._tree.count_copies(len(container), binding.at)
            for node in container.values() if isinstance(container, dict) else container:
                if node.protection is Protection.IGNORE:
                    raise Fault(
                        f"'{spell(binding.path)}' has @protect_error, so its member at "
                        f"{node.origin()} cannot have the weaker @protect_ignore",
                        binding.at,
                    )
                pending.append(node.value)


def _put(table: dict[Any, Node], name: syntax.Key, new: Node, at: Position) -> None:
    """Bind a name inside braces, where not even @nil may gain protection."""
    if (old := table.get(name)) is not None:
        refuse_raised_protection(old, new, (name,), at)
        if is_kept(old, (name,), at):
            return
    table[name] = new
