"""Run one module on a chunk: once a record at most, and blaming the very record that fails."""

from __future__ import annotations

from collections import defaultdict
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.framework.chunk import Call, Chunk, as_mask
from tcvn_reco.framework.errors import JobFailure, LogicError, explain
from tcvn_reco.framework.inputs import Mask
from tcvn_reco.framework.module import Analyzer, Filter, Modifier, Module, Output, Producer
from tcvn_reco.framework.products import Scope
from tcvn_reco.framework.report import Report
from tcvn_reco.framework.services import Action, Scheduler
from tcvn_reco.framework.store import Store


class State(IntEnum):
    """How a module fared on a record."""

    NOT_RUN = 0
    PASSED = 1
    FAILED = 2
    EXCUSED = 3  # it raised, and its path goes on
    RAISED = 4  # it raised, and its path ends


class Round:
    """The progress of one chunk through the job."""

    def __init__(self, store: Store, report: Report) -> None:
        self.store, self.report = store, report
        self.states: dict[str, NDArray[np.int8]] = defaultdict(
            lambda: np.zeros(len(store), np.int8)
        )
        self.alive = np.ones(len(store), bool)
        """The records that have been neither skipped nor cut off by a failure."""
        self.stop = len(store)
        """The row at which the job fails, if it does; those before it are finished as usual."""
        self.failure: JobFailure | None = None

    def fail(self, row: int, message: str, cause: Exception) -> None:
        self.alive[row:], self.stop = False, row
        self.failure = JobFailure(message)
        self.failure.__cause__ = cause


class Worker:
    def __init__(self, module: Module, scope: Scope, policy: Scheduler) -> None:
        self.module, self.scope, self._policy = module, scope, policy

    def run(self, round_: Round, rows: Mask) -> NDArray[np.int8]:
        """Process those of `rows` that no other path has brought, and return every `State`."""
        states = round_.states[self.module.label]
        with round_.report.timing(self.module.label):
            self._attempt(round_, rows & (states == State.NOT_RUN))
        return states

    def write(self, round_: Round, selected: Mask) -> None:
        """Hand an output the records before any failure. It gets no second attempt."""
        assert isinstance(self.module, Output)
        rows = np.arange(len(selected)) < round_.stop
        chunk = Chunk(Call(self.module, self.scope, round_.store, rows), rows)
        with round_.report.timing(self.module.label):
            self.module.write(chunk, selected[rows])
        round_.states[self.module.label][selected] = State.PASSED

    def _attempt(self, round_: Round, rows: Mask) -> bool:
        """Process rows, halving them after an exception. True if some record was to blame."""
        rows = rows & round_.alive
        if not rows.any():
            return False
        call = Call(self.module, self.scope, round_.store, rows)
        try:
            self._call(round_, call)
            return False
        except Exception as error:
            return self._find_culprit(round_, rows, error)
        finally:
            call.put.clear()  # a field that is a function may hold on to the call

    def _find_culprit(self, round_: Round, rows: Mask, error: Exception) -> bool:
        positions = np.flatnonzero(rows).tolist()
        if len(positions) == 1:
            self._blame(round_, positions[0], error)
            return True
        first_half = rows & (np.arange(len(rows)) < positions[len(positions) // 2])
        if self._attempt(round_, first_half) | self._attempt(round_, rows & ~first_half):
            return True
        if self._policy.action_for(error) is not Action.RETHROW:
            return False
        records = (
            f"{len(positions)} records together, from {round_.store.name_record(positions[0])}"
        )
        round_.fail(positions[0], f"{self.module} failed on {records}: {explain(error)}", error)
        return True

    def _call(self, round_: Round, call: Call) -> None:
        module, rows = self.module, call.rows
        chunk, passed = Chunk(call, rows), np.ones(np.count_nonzero(rows), bool)
        if isinstance(module, Filter):
            passed = as_mask(module.filter(chunk), len(chunk))
        elif isinstance(module, Producer):
            module.produce(chunk)
        elif isinstance(module, Analyzer):
            module.analyze(chunk)
        for product in module.products.values():
            if product not in call.put and module.config.errorOnFailureToPut:
                raise LogicError(f'it declares "{product.tag}" but did not put it')

        for product, piece in call.put.items():
            round_.store.pieces[product].append(piece)
        for histogram, addition in call.filled:
            histogram.add(addition)
        round_.report.counted[module.label].update(call.counted)
        round_.states[module.label][rows] = np.where(passed, State.PASSED, State.FAILED)

    def _blame(self, round_: Round, row: int, error: Exception) -> None:
        action = self._policy.action_for(error)
        on_end_path = not isinstance(self.module, Modifier)
        if on_end_path and action in (Action.SKIP_EVENT, Action.FAIL_PATH):
            action = Action.FAIL_MODULE
        lenient = {Action.IGNORE: State.PASSED, Action.FAIL_MODULE: State.EXCUSED}
        round_.states[self.module.label][row] = lenient.get(action, State.RAISED)

        message = f"{self.module} failed on {round_.store.name_record(row)}: {explain(error)}"
        if action is Action.RETHROW:
            round_.fail(row, message, error)
            return
        round_.report.warn(f"{action.value}: {message}")
        if action is Action.SKIP_EVENT:
            round_.alive[row] = False
            round_.report.records["skipped"] += 1
