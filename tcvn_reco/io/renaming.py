"""Bind our names to a file's columns, or to expressions over them, as a description says."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tcvn_reco.errors import InputError, did_you_mean
from tcvn_reco.expressions import Expression
from tcvn_reco.io import names

Branches = Mapping[str, str | None]
"""Our names, each with a file's column or an expression. None hides a name."""


class Formula(NamedTuple):
    """An expression, with the own name of the column that each name in it stands for."""

    expression: Expression
    sources: dict[str, str]


def remembered(provenance: Mapping[str, Any] | None) -> dict[str, Any]:
    """The description of the inputs that an output of ours is a copy of."""
    record = provenance or {}
    if "description" in record:
        return record["description"]
    # Version 1 has it only in the configuration of the job.
    job = (record.get("history") or [{}])[-1]
    source = job.get("configuration", {}).get("source", {})
    return {key: source[key] for key in ("tree", "branches") if source.get(key)}


class Naming:
    """Works out what each of our names stands for in one file.

    In an expression, a name is the file's own column if it has one, so that a branch can be
    corrected in place. Otherwise it is ours.

    Args:
        usual: Our names with the file's, as its format has them.
        is_own: Tells whether the file has a column.

    Attributes:
        branches: The description in force.
        aliases: For each of our names, the own name of a column or a key of `formulas`.
    """

    def __init__(self, usual: Mapping[str, str], is_own: Callable[[str], bool]) -> None:
        self._usual, self._is_own = usual, is_own
        self.branches: dict[str, str | None] = {}
        self.aliases = dict(usual)
        self.formulas: dict[str, Formula] = {}
        self._bound: dict[str, str] = {}

    def apply(self, given: Branches, earlier: Branches) -> None:
        """Bind the user's names, and those that the file remembers if they still apply."""
        for ours, own in given.items():
            if ours not in names.OURS:
                is_reversed = own in names.OURS or self._is_own(ours)
                hint = "write our name first" if is_reversed else did_you_mean(ours, names.OURS)
                raise InputError(f"{ours} is not a name that can be mapped; {hint}")
        self.branches = {**earlier, **given}
        for ours, text in list(self.branches.items()):
            try:
                if text is None:
                    self.aliases.pop(ours, None)
                else:
                    self.aliases[ours] = self._bind(ours)
            except InputError:
                if ours in given:
                    raise
                # A skim has dropped its columns. An uncorrected branch must not stand in for it.
                if self.aliases.pop(ours, None):
                    self.branches[ours] = None
                else:
                    del self.branches[ours]

    def _bind(self, ours: str, users: tuple[str, ...] = ()) -> str:
        """`users` are the names that wait for this one."""
        if ours in users:
            raise InputError(f"{' and '.join(users)} are described by each other")
        if ours not in self._bound:
            text = (self.branches[ours] or "").strip()
            self._bound[ours] = text if self._is_own(text) else self._formula(ours, text, users)
        return self._bound[ours]

    def _formula(self, ours: str, text: str, users: tuple[str, ...]) -> str:
        if ours in names.MAPS:
            raise InputError(
                f"{ours} is mapped to {text}, which it does not have; stored maps take no "
                "expression, but mapScale multiplies them"
            )
        if text == "?":  # a gap in a suggested description
            raise InputError(f"write the file's branch in place of the ? after {ours}")
        expression = Expression(text, lambda name: self._is_own(name) or name in self._usual)
        sources = {name: self._source(name, (*users, ours)) for name in expression.names}
        if text in sources:
            return sources[text]
        self.formulas[key := f"{ours} ({text})"] = Formula(expression, sources)
        return key

    def _source(self, name: str, users: tuple[str, ...]) -> str:
        if self._is_own(name):
            return name
        if name != users[-1] and self.branches.get(name):
            return self._bind(name, users)
        if name in self._usual:
            return self._usual[name]
        raise MissingColumn(users[-1], name)


class MissingColumn(InputError):
    """A description names a column that the file lacks."""

    def __init__(self, ours: str, name: str) -> None:
        super().__init__(f"{ours} is mapped to {name}, which it does not have")
        self.name = name


class SeveralTrees(InputError):
    """No tree of a file is plainly the one with the slices."""

    def __init__(self, trees: list[str]) -> None:
        super().__init__(trees)
        self.trees = trees

    def __str__(self) -> str:
        return (
            f"it has several trees ({', '.join(self.trees)}); name one with --tree, or in a job "
            f'file, as in source.tree: "{self.trees[0]}"'
        )
