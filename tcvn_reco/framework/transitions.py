"""The begin and end calls for job, run and subrun."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from tcvn_reco.framework.errors import JobFailure, explain
from tcvn_reco.framework.inputs import Input, Records
from tcvn_reco.framework.module import Modifier, Module

_RUN_HOOKS = ("begin_run", "begin_subrun", "end_subrun", "end_run")


class Transitions:
    """Keeps track of what has been begun, so that it is ended after a failure too."""

    def __init__(self, modules: Sequence[Module]) -> None:
        by_label = sorted(modules, key=lambda m: (not isinstance(m, Modifier), m.label))
        self._order = {"job": by_label, "run": modules, "subrun": modules}
        self._begun: list[tuple[str, tuple[int, ...]]] = []
        self._follows_runs = any(
            getattr(type(module), hook) is not getattr(Module, hook)
            for module in modules
            for hook in _RUN_HOOKS
        )

    def begin_job(self) -> None:
        # As in art, a job is ended even if it fails to begin, but a run or a subrun is not.
        self._begun.append(("job", ()))
        self._call("begin", "job", ())

    def split(self, input_: Input, records: Records) -> Iterator[Records]:
        """Each stretch of one subrun, between its calls. If no module has such hooks, the whole."""
        if not self._follows_runs:
            yield records
            return
        runs, subruns = records.keys.run, records.keys.subrun
        changes = np.flatnonzero(np.diff(runs) | np.diff(subruns)) + 1
        for first, stop in pairwise([0, *changes.tolist(), len(records)]):
            self._enter(int(runs[first]), int(subruns[first]))
            yield input_.read(records.start + first, records.start + stop)

    def end_run(self) -> None:
        self._end_down_to(1)

    def end_job(self) -> None:
        self._end_down_to(0)

    def wind_up(self) -> Iterator[str]:
        """End everything after a failure, yielding what else goes wrong."""
        while self._begun:
            try:
                self.end_job()
            except JobFailure as failure:
                yield str(failure)

    def _enter(self, run: int, subrun: int) -> None:
        for depth, level in enumerate([("run", (run,)), ("subrun", (run, subrun))], start=1):
            if level not in self._begun:
                self._end_down_to(depth)
                self._call("begin", *level)
                self._begun.append(level)

    def _end_down_to(self, depth: int) -> None:
        while len(self._begun) > depth:
            self._call("end", *self._begun.pop())

    def _call(self, edge: str, level: str, numbers: tuple[int, ...]) -> None:
        for module in self._order[level]:
            try:
                getattr(module, f"{edge}_{level}")(*numbers)
            except Exception as error:
                call = f"{edge}_{level}({', '.join(map(str, numbers))})"
                raise JobFailure(f"{module} failed in {call}: {explain(error)}") from error
