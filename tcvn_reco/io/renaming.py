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


class Binder:
    """Works out what each described name stands for.

    In an expression, a name is the file's own column if it has one, so that a branch can be
    corrected in place. Otherwise it is ours.
    """

    def __init__(
        self, branches: Branches, usual: Mapping[str, str], is_own: Callable[[str], bool]
    ) -> None:
        self._branches, self._usual, self._is_own = branches, usual, is_own
        self.formulas: dict[str, Formula] = {}
        self._bound: dict[str, str] = {}

    def bind(self, ours: str, users: tuple[str, ...] = ()) -> str:
        """The own name of a column, or the key of a new formula. `users` wait for this name."""
        if ours in users:
            raise InputError(f"{' and '.join(users)} are described by each other")
        if ours not in self._bound:
            text = (self._branches[ours] or "").strip()
            self._bound[ours] = text if self._is_own(text) else self._formula(ours, text, users)
        return self._bound[ours]

    def _formula(self, ours: str, text: str, users: tuple[str, ...]) -> str:
        if ours in names.MAPS:
            raise InputError(
                f"{ours} is mapped to {text}, which it does not have; stored maps take no "
                "expression, but mapScale multiplies them"
            )
        if text == "?":  # a gap in a suggested description
            raise MissingColumn(ours, text)
        expression = Expression(text, lambda name: self._is_own(name) or name in self._usual)
        sources = {name: self._source(name, (*users, ours)) for name in expression.names}
        if text in sources:
            return sources[text]
        self.formulas[key := f"{ours} ({text})"] = Formula(expression, sources)
        return key

    def _source(self, name: str, users: tuple[str, ...]) -> str:
        if self._is_own(name):
            return name
        if name != users[-1] and self._branches.get(name):
            return self.bind(name, users)
        if name in self._usual:
            return self._usual[name]
        raise MissingColumn(users[-1], name)


class MissingColumn(InputError):
    """A description names a column that the file lacks."""

    def __init__(self, ours: str, name: str) -> None:
        super().__init__(ours, name)
        self.ours, self.name = ours, name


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


def require_ours(branches: Branches, is_own: Callable[[str], bool]) -> None:
    """Refuse a name on the left of a description that is not one of ours."""
    for ours, own in branches.items():
        if ours not in names.OURS:
            is_reversed = own in names.OURS or is_own(ours)
            hint = "write our name first" if is_reversed else did_you_mean(ours, names.OURS)
            raise InputError(f"{ours} is not a name that can be mapped; {hint}")
