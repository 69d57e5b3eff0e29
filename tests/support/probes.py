"""Small jobs that run alike in art and in our framework, on modules that print each call.

tests/art/project/probes.cpp has art's modules. The events are 11 and 12 in subrun 1:0, 13 and 14 in
1:1, and 21 and 22 in 2:0. A module's `fails`, `throws` and `interrupts` list calls, as in
"event 12" or "begin_run 2".
"""

import json
import os
import re
import signal
from itertools import groupby
from pathlib import Path

import numpy as np

from tcvn_reco.framework import Analyzer, Filter, Parameters, Producer

ANSWERS = Path(__file__).parents[1] / "art/data/answers.json"
KEYS = {"run": [1, 1, 1, 1, 2, 2], "subrun": [0, 0, 1, 1, 0, 0], "event": [1, 2, 3, 4, 1, 2]}
ART_SOURCE = """source: {
  module_type: EmptyEvent  maxEvents: 6  numberEventsInRun: 4  numberEventsInSubRun: 2
  resetEventOnSubRun: false
}"""

_MODULES = """
process_name: Test
services.scheduler.wantSummary: true
physics.producers: { p: { module_type: ProbeProducer }  q: { module_type: ProbeProducer } }
physics.filters: {
  f: { module_type: ProbeFilter  fails: ["event 12", "event 14", "event 22"] }
  g: { module_type: ProbeFilter  fails: ["event 11", "event 12", "event 21"] }
}
physics.analyzers: { a: { module_type: ProbeAnalyzer }  b: { module_type: ProbeAnalyzer } }
physics.one: [q, f, p]
physics.two: [g]
physics.end: [b, a]
"""
_HOMES = {"p": "producers", "q": "producers", "f": "filters", "g": "filters"}


def _set(label, setting):
    return f"physics.{_HOMES.get(label, 'analyzers')}.{label}.{setting} "


def _throws(label, call="event 13"):
    return _set(label, f'throws: ["{call}"]')


def _policy(action, category="ProbeError"):
    return f"services.scheduler.{action}: [{category}] "


def _select(terms, key="SelectEvents"):
    return _set("a", f"{key}: {json.dumps(terms.split())}")


_ACTIONS = ("Rethrow", "SkipEvent", "FailPath", "FailModule", "IgnoreCompletely")
_HOOKS = ("setup", "begin_job", "begin_run 2", "begin_subrun 1:1", "end_subrun 1:0", "end_run 1")
_TERMS = (
    "one",
    "!one",
    "one two",
    "!one !two",
    "*",
    "!*",
    "t*",
    "!t*",
    "?ne",
    "x*",
    "!x*",
    "three",
)
_AFTER_AN_EXCEPTION = ("one", "!one", "!*", "exception@one", "exception@*", "two&noexception")

JOBS = {
    "two paths": "",
    "inverted": 'physics.one: [q, "!f", p]',
    "ignored": 'physics.one: [q, "-f", p]',
    "shared filter": 'physics.two: [q, "!f", g]',
    "shared producer": "physics.two: [g, q]",
    "repeated module": "physics.one: [q, f, q]",
    "empty path": "physics.two: []",
    "chosen trigger paths": "physics.trigger_paths: [two]",
    "reordered trigger paths": "physics.trigger_paths: [two, one]",
    "no trigger paths": "physics.trigger_paths: []",
    "no end paths": "physics.end_paths: []",
    "two end paths": "physics.end: [b] physics.also: [a, b]",
    "unknown label": "physics.two: [h]",
    "unknown path": "physics.trigger_paths: [three]",
    "mixed path": "physics.two: [g, a]",
    "inverted producer": 'physics.two: ["!p"]',
    "wrong kind": _set("p", "module_type: ProbeAnalyzer"),
    "unknown type": _set("p", "module_type: Absent"),
    "shared label": "physics.filters.p: { module_type: ProbeFilter }",
    "underscore in a label": "physics.producers.p_2: { module_type: ProbeProducer }",
    "underscore in the process": "process_name: a_b",
    "bad syntax": "physics.two: [g",
    "nothing put": _set("p", "puts: false"),
    "nothing put, allowed": _set("p", "puts: false") + _set("p", "errorOnFailureToPut: false"),
    "product there": _set("p", "gets: q"),
    "product missing": _set("a", "gets: p"),
    "product missing, skipped": _set("g", "gets: p") + _policy("SkipEvent", "ProductNotFound"),
    "interrupt": _set("q", 'interrupts: ["event 13"]'),
    "interrupt, no error": _set("q", 'interrupts: ["event 13"]')
    + "services.scheduler.errorOnSIGINT: false",
    "reject": _select("two", "RejectEvents"),
    "select and reject": _select("one") + _select("two", "RejectEvents"),
    **{f"select {terms}": _select(terms) for terms in _TERMS},
    **{
        f"select {terms} after FailPath": _select(terms) + _throws("q") + _policy("FailPath")
        for terms in _AFTER_AN_EXCEPTION
    },
    **{
        f"{action} in {label}": _throws(label) + _policy(action)
        for action in _ACTIONS
        for label in "qfb"
    },
    **{
        f"{action} in {prefix}f": f'physics.one: [q, "{prefix}f", p] '
        + _throws("f")
        + _policy(action)
        for action in ("FailPath", "FailModule", "IgnoreCompletely")
        for prefix in "!-"
    },
    "FailPath in a shared module": "physics.two: [q, g] " + _throws("q") + _policy("FailPath"),
    **{f"throw in {hook}": _throws("f", hook) for hook in (*_HOOKS, "end_job")},
    "throw in begin_run, ignored": _throws("f", "begin_run 2") + _policy("IgnoreCompletely"),
}
"""Each job's changes to a common one."""


def job_text(name):
    return _MODULES + JOBS[name] + "\n"


def answer(status, output):
    """What is compared: the exit status, the calls in order, and the counts of the report.

    art promises no order between trigger paths, so the events that g sees are listed apart.
    """
    calls = re.findall(r"^Call (?!g event)(\w+) (.*)", output, re.MULTILINE)
    steps = groupby(calls, key=lambda call: call[1])
    total = re.search(r"Events total = (\d+) passed = (\d+)", output) or (None, 0, 0)
    return {
        "status": status,
        "calls": "; ".join(f"{name} {''.join(c[0] for c in group)}" for name, group in steps),
        "g sees": " ".join(re.findall(r"^Call g event (.*)", output, re.MULTILINE)),
        "total, passed": f"{total[1]}, {total[2]}",
    }


class ProbeError(Exception):
    pass


class _Probe:
    class Config(Parameters):
        fails: tuple[str, ...] = ()
        throws: tuple[str, ...] = ()
        interrupts: tuple[str, ...] = ()
        gets: str = ""
        puts: bool = True

    def call(self, name):
        print("Call", self.label, name)
        if name in self.config.interrupts:
            os.kill(os.getpid(), signal.SIGINT)
        if name in self.config.throws:
            raise ProbeError("as asked")

    def visit(self, chunk):
        name = f"event {(10 * chunk['run'] + chunk['event']).item()}"
        self.call(name)
        if self.config.gets:
            chunk.get(self.config.gets)["value"]
        return np.array([name not in self.config.fails])

    def setup(self):
        self.call("setup")

    def begin_job(self):
        self.call("begin_job")

    def begin_run(self, run):
        self.call(f"begin_run {run}")

    def begin_subrun(self, run, subrun):
        self.call(f"begin_subrun {run}:{subrun}")

    def end_subrun(self, run, subrun):
        self.call(f"end_subrun {run}:{subrun}")

    def end_run(self, run):
        self.call(f"end_run {run}")

    def end_job(self):
        self.call("end_job")


class ProbeProducer(_Probe, Producer):
    def setup(self):
        super().setup()
        self.produces(value="int32")

    def produce(self, chunk):
        self.visit(chunk)
        if self.config.puts:
            chunk.put(value=np.zeros(1, np.int32))


class ProbeFilter(_Probe, Filter):
    def filter(self, chunk):
        return self.visit(chunk)


class ProbeAnalyzer(_Probe, Analyzer):
    def analyze(self, chunk):
        self.visit(chunk)
