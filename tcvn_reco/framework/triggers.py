"""The outcomes of trigger paths, and `SelectEvents` and `RejectEvents`, which choose by them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import Configuration, did_you_mean
from tcvn_reco.framework.inputs import Input, Mask, history_of
from tcvn_reco.framework.layout import TRIGGER_RESULTS
from tcvn_reco.framework.products import Field, Product
from tcvn_reco.framework.store import Store

Outcomes = Mapping[str, NDArray[np.int8]]
"""Each trigger path's `Outcome` for each record."""

_TERM = re.compile(
    r"(?:(?P<process>\w+):)?(?P<mode>!|exception@)?(?P<pattern>[\w*?]+)(?P<clean>&noexception)?"
)


class Outcome(IntEnum):
    """The numbers are stored in output files."""

    NOT_RUN = -1
    FAILED = 0
    PASSED = 1
    RAISED = 2


def results_product(process: str, paths: Sequence[str]) -> Product:
    return Product(TRIGGER_RESULTS, "", {f"{process}_{path}": Field("int8") for path in paths})


@dataclass(frozen=True)
class _Term:
    process: str
    mode: str
    pattern: str
    clean: bool

    @classmethod
    def parse(cls, text: str, current: str) -> _Term:
        match = _TERM.fullmatch("".join(text.split()))
        if not match or (match["clean"] and match["mode"] == "exception@"):
            raise Configuration(
                f'"{text}" is not one of path, !path, exception@path and path&noexception, with '
                "or without PROCESS: in front"
            )
        process, mode, pattern, clean = match.groups("")
        return cls(process or current, mode, pattern, bool(clean))

    def paths(self, known: Sequence[str]) -> list[str]:
        matches = [path for path in known if fnmatchcase(path, self.pattern)]
        if not matches and (self.mode == "!" or not set("*?") & set(self.pattern)):
            hint = did_you_mean(self.pattern, known)
            raise Configuration(f'{self.process} has no trigger path "{self.pattern}"; {hint}')
        return matches

    def accepts(self, outcomes: Outcomes) -> Mask | np.bool_:
        wanted = Outcome.RAISED if self.mode == "exception@" else Outcome.PASSED
        found = np.any([outcomes[path] == wanted for path in self.paths(list(outcomes))], axis=0)
        accepted = ~found if self.mode == "!" else found
        if self.clean:
            accepted &= ~np.any([each == Outcome.RAISED for each in outcomes.values()], axis=0)
        return accepted


class Selector:
    """One observer's choice of records."""

    def __init__(
        self, select: Sequence[str], reject: Sequence[str], process: str, paths: Sequence[str]
    ) -> None:
        self._process = process
        self._select = [_Term.parse(text, process) for text in select]
        self._reject = [_Term.parse(text, process) for text in reject]
        self.terms = self._select + self._reject
        self.warnings = [
            f'"{term.pattern}" matches no trigger path'
            for term in self.terms
            if term.process == process and not term.paths(paths)
        ]

    def check(self, input_: Input) -> None:
        for term in self.terms:
            if term.process != self._process:
                term.paths(list(_stored_columns(term.process, input_)))

    def choose(self, store: Store, outcomes: Outcomes) -> Mask:
        def accepts(term: _Term) -> Mask | np.bool_:
            is_current = term.process == self._process
            return term.accepts(outcomes if is_current else _stored(term.process, store))

        chosen = np.full(len(store), not self._select)
        for term in self._select:
            chosen |= accepts(term)
        for term in self._reject:
            chosen &= ~accepts(term)
        return chosen


def _stored_columns(name: str, input_: Input) -> dict[str, str | None]:
    """The column of each path of an earlier process; None if no path of it could fail."""
    processes = {process["name"]: process for process in history_of(input_)}
    if name not in processes:
        hint = did_you_mean(name, processes)
        raise Configuration(f'no process "{name}" made {input_.path}; {hint}')
    paths = processes[name]["trigger_paths"]
    if TRIGGER_RESULTS not in processes[name]["modules"]:
        return dict.fromkeys(paths)
    product = results_product(name, paths)
    columns = [product.column(field) for field in product.fields]
    for column in columns:
        if column not in input_:
            raise Configuration(f"{column} was dropped from {input_.path}")
    return dict(zip(paths, columns, strict=True))


def _stored(process: str, store: Store) -> Outcomes:
    everything = np.ones(len(store), bool)
    passed = np.full(len(store), Outcome.PASSED, np.int8)
    return {
        path: store.column(column, everything).data if column else passed
        for path, column in _stored_columns(process, store.input).items()
    }
