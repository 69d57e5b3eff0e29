"""Take a chunk along the trigger paths and then the end path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import Configuration, did_you_mean
from tcvn_reco.framework.errors import setting_up
from tcvn_reco.framework.inputs import Input, Mask, history_of
from tcvn_reco.framework.layout import Layout, Step
from tcvn_reco.framework.module import Analyzer, Filter, Module, Observer, Output
from tcvn_reco.framework.products import Product, Scope, stored_tags
from tcvn_reco.framework.services import Scheduler
from tcvn_reco.framework.store import Piece, read_only
from tcvn_reco.framework.triggers import Outcome, Selector, results_product
from tcvn_reco.framework.worker import Round, State, Worker


class Schedule:
    """The modules of a job, joined up. Their data flow is checked on construction."""

    def __init__(self, layout: Layout, modules: Mapping[str, Module], policy: Scheduler) -> None:
        self.process_name, self.paths = layout.process_name, layout.trigger_paths
        self.modules, self.policy = modules, policy
        policy.check_categories()
        self.products = [p for module in modules.values() for p in module.products.values()]
        # Where every record passes every path, columns that say so would be clutter.
        self.results: Product | None = None
        if policy.FailPath or any(isinstance(module, Filter) for module in modules.values()):
            self.results = results_product(self.process_name, list(self.paths))
            self.products.append(self.results)

        self.workers: dict[str, Worker] = {}
        self._selectors: dict[str, Selector] = {}
        for label, module in modules.items():
            with setting_up(str(module)):
                self.workers[label] = Worker(module, self._scope(module), policy)
                if isinstance(module, Observer):
                    terms = module.config.SelectEvents, module.config.RejectEvents
                    self._selectors[label] = Selector(*terms, self.process_name, list(self.paths))
        self.warnings = [
            f"{modules[label]}: {warning}"
            for label, selector in self._selectors.items()
            for warning in selector.warnings
        ]

    def check(self, input_: Input) -> None:
        """Make sure, before the first record, that every module will find what it needs."""
        self._refuse_reuse(input_)
        for label, worker in self.workers.items():
            with setting_up(str(worker.module)):
                worker.module.check_input(input_)
                for tag, fields in worker.module.consumed.items():
                    product = worker.scope.find(tag, input_)
                    for field in fields:
                        product.require(field)
                for column in worker.module.columns_read:
                    if column not in input_:
                        hint = did_you_mean(column, input_.columns)
                        raise Configuration(f'{input_.path} has no column "{column}"; {hint}')
                if label in self._selectors:
                    self._selectors[label].check(input_)

    def may_leave_out(self, label: str) -> bool:
        """Whether an observer may not be given every record that is read."""
        selector = self._selectors.get(label)
        return bool(self.policy.SkipEvent or (selector and selector.terms))

    def process(self, round_: Round) -> dict[str, Mask]:
        """Run all but the outputs, and return the records that each of those selects."""
        visits: dict[tuple[str, str], Mask] = {}
        outcomes = {name: self._follow(round_, name, visits) for name in self.paths}
        if self.results:
            values = dict(zip(self.results.fields, map(read_only, outcomes.values()), strict=True))
            round_.store.pieces[self.results].append(Piece(np.ones_like(round_.alive), values))

        triggered = round_.alive.copy()  # a record has passed even if an analyzer then fails on it
        chosen = {label: s.choose(round_.store, outcomes) for label, s in self._selectors.items()}
        for label, rows in chosen.items():
            if isinstance(self.modules[label], Analyzer):
                self.workers[label].run(round_, rows)
        _tally(round_, triggered, outcomes, visits)
        return {
            label: rows & round_.alive
            for label, rows in chosen.items()
            if isinstance(self.modules[label], Output)
        }

    def tally_modules(self, round_: Round) -> None:
        for label, module in self.modules.items():
            report = round_.report
            table = report.end_modules if isinstance(module, Observer) else report.modules
            table[label].update(_count_states(round_.states[label][: round_.stop + 1]))

    def _follow(
        self, round_: Round, path: str, visits: dict[tuple[str, str], Mask]
    ) -> NDArray[np.int8]:
        outcome = np.where(round_.alive, Outcome.PASSED, Outcome.NOT_RUN).astype(np.int8)
        for step in self.paths[path]:
            rows = visits[path, step.label] = (outcome == Outcome.PASSED) & round_.alive
            states = self.workers[step.label].run(round_, rows)
            outcome[rows & _stops(step, states)] = Outcome.FAILED
            outcome[rows & (states == State.RAISED)] = Outcome.RAISED
        return outcome

    def _scope(self, module: Module) -> Scope:
        """A module on trigger paths sees only what comes before it on every one of them."""
        hidden: dict[str, str] = {}
        for name, path in self.paths.items():
            labels = [step.label for step in path]
            if module.label in labels:
                before = labels[: labels.index(module.label)]
                hidden |= {p.label: name for p in self.products if p.label not in before}
        visible = {p.tag: p for p in self.products if p.label not in hidden}
        declared = set(module.consumed) if self.policy.errorOnMissingConsumes else None
        scope = Scope(self.process_name, visible, None if isinstance(module, Output) else declared)
        for tag, fields in module.consumed.items():
            if scope.is_current(tag) and tag.label in hidden:
                raise Configuration(
                    f'it consumes "{tag}", so "{tag.label}" must come before it on the path '
                    f'"{hidden[tag.label]}"'
                )
            if scope.is_current(tag) and (product := visible.get(str(tag._replace(process="")))):
                for field in fields:
                    product.require(field)
        return scope

    def _refuse_reuse(self, input_: Input) -> None:
        faults = []
        writes = self.paths or any(isinstance(module, Output) for module in self.modules.values())
        if writes and any(process["name"] == self.process_name for process in history_of(input_)):
            faults.append(
                f'it was made by a process named "{self.process_name}"; give this job another '
                "name, with process_name or --process-name"
            )
        stored = {tag.label for tag in stored_tags(input_)}
        for label, module in self.modules.items():
            columns = [p.column(field) for p in module.products.values() for field in p.fields]
            if columns and (label in stored or any(column in input_ for column in columns)):
                faults.append(
                    f'it already has products labelled "{label}"; give the module another label '
                    "in the job file, and both sets are kept"
                )
        if faults:
            raise Configuration("\n".join(f"{input_.path}: {fault}" for fault in faults))


def _stops(step: Step, states: NDArray[np.int8]) -> Mask:
    if step.prefix == "-":
        return np.zeros(len(states), bool)
    if step.prefix == "!":  # as in art, a filter that is excused has let the record through
        return (states == State.PASSED) | (states == State.EXCUSED)
    return states == State.FAILED


def _tally(
    round_: Round,
    triggered: Mask,
    outcomes: Mapping[str, NDArray[np.int8]],
    visits: Mapping[tuple[str, str], Mask],
) -> None:
    """Count the records up to any failing one, as if they had come one at a time."""
    report, seen = round_.report, slice(round_.stop + 1)
    passed = np.full(len(round_.alive), not outcomes)
    for path, outcome in outcomes.items():
        passed |= outcome == Outcome.PASSED
        _, failed, good, raised = np.bincount(outcome[seen] - Outcome.NOT_RUN, minlength=4).tolist()
        report.paths[path].update(
            Run=failed + good + raised, Passed=good, Failed=failed, Error=raised
        )
    report.records.update(total=len(passed[seen]), passed=int((passed & triggered)[seen].sum()))
    for (path, label), rows in visits.items():
        counts = _count_states(round_.states[label][seen][rows[seen]])
        report.steps[path, label].update(counts, Visited=counts["Run"])
        report.modules[label].update(Visited=counts["Run"])


def _count_states(states: NDArray[np.int8]) -> Counter[str]:
    _, passed, failed, excused, raised = np.bincount(states, minlength=len(State)).tolist()
    run = passed + failed + excused + raised
    return Counter(Run=run, Passed=passed, Failed=failed + excused, Error=raised)
