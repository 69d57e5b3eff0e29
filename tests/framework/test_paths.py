"""Paths, filters and the exception policy, against art's rules applied one record at a time."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.jobs import ENTRIES, numbers_job, read, tcvn

from tcvn_reco.framework import Analyzer, Job

RECORDS = 30
FILTERS = {"two": 2, "three": 3, "five": 5}
ARRAYS = {"event": np.arange(RECORDS)}


class Spy(Analyzer):
    def setup(self):
        self.seen = []

    def analyze(self, chunk):
        self.seen += chunk["event"].tolist()


def job_with(paths, failing=(), action=None, chunk_size=7, **selection):
    filters = {
        label: {
            "module_type": "Multiples",
            "of": n,
            "failOn": [e for e in failing if e % 3 == n % 3],
        }
        for label, n in FILTERS.items()
    }
    physics = {
        "filters": filters,
        "producers": {"n": {"module_type": "Numbers"}},
        "analyzers": {"spy": {"module_type": Spy, **selection}},
        "end": ["spy"],
    }
    return Job(
        {
            "process_name": "Test",
            "source": {"chunkSize": chunk_size},
            "services": {"scheduler": {action: ["KeyError"]} if action else {}},
            "physics": physics | paths,
        }
    )


def one_record(entry, paths, failing, action):
    """Which paths pass, or None if the record is skipped, and the modules that ran."""
    passed, ran = {}, set()
    for name, steps in sorted(paths.items()):
        passed[name] = True
        for step in steps:
            label = step.lstrip("!-")
            ran.add(label)
            if label == "n":
                continue
            verdict = entry % FILTERS[label] == 0
            if entry in failing and entry % 3 == FILTERS[label] % 3:
                if action == "SkipEvent":
                    return None, ran
                if action == "FailPath":
                    passed[name] = False
                    break
                verdict = True
            if step[0] != "-" and verdict == (step[0] == "!"):
                passed[name] = False
                break
    return passed, ran


steps = st.sampled_from(["n", *(prefix + label for prefix in ("", "!", "-") for label in FILTERS)])
path = st.lists(steps, min_size=1, max_size=4, unique_by=lambda step: step.lstrip("!-"))


@settings(max_examples=80)
@given(
    paths=st.fixed_dictionaries({"a": path, "b": path}),
    failing=st.sets(st.integers(0, RECORDS - 1), max_size=4),
    action=st.sampled_from(["SkipEvent", "FailPath", "FailModule", "IgnoreCompletely"]),
    chunk_size=st.sampled_from([1, 7, 1000]),
)
def test_chunks_behave_as_single_records_do(paths, failing, action, chunk_size):
    job = job_with(paths, failing, action, chunk_size, SelectEvents=["a"], RejectEvents=["!b"])
    products = job.process(ARRAYS)

    records = [one_record(entry, paths, failing, action) for entry in range(RECORDS)]
    kept = {entry: passed for entry, (passed, _) in enumerate(records) if passed is not None}
    assert job.modules["spy"].seen == [e for e, passed in kept.items() if all(passed.values())]
    assert job.report.records["total"] == RECORDS
    assert job.report.records["skipped"] == RECORDS - len(kept)
    assert job.report.records["passed"] == sum(any(passed.values()) for passed in kept.values())
    runs = Counter(label for _, ran in records for label in ran)
    assert +Counter({label: c["Run"] for label, c in job.report.modules.items()}) == runs
    if "n" in job.modules:
        produced = [entry if "n" in ran else None for entry, (_, ran) in enumerate(records)]
        assert products.n_value.tolist() == produced
        assert job.report.counted["n"]["records"] == runs["n"]


@pytest.mark.parametrize(
    ("select", "reject", "expected"),
    [
        ([], [], lambda e: True),
        (["even", "evenThirds"], [], lambda e: e % 2 == 0),
        (["!even"], [], lambda e: e % 2 == 1),
        (["Test:fives"], [], lambda e: e % 5 == 0),
        (["even*"], ["fi?es"], lambda e: e % 2 == 0 and e % 5 != 0),
        (["!*"], [], lambda e: e % 2 != 0 and e % 5 != 0),
        ([], ["even"], lambda e: e % 2 == 1),
        (["exception@evenThirds"], [], lambda e: e == 12),
        (["even&noexception"], [], lambda e: e % 2 == 0 and e != 12),
        (["none*"], [], lambda e: False),
    ],
)
def test_select_and_reject_events(select, reject, expected):
    paths = {"even": ["two"], "evenThirds": ["two", "three"], "fives": ["five"]}
    job = job_with(paths, [12], "FailPath", SelectEvents=select, RejectEvents=reject)
    job.process(ARRAYS)
    assert job.modules["spy"].seen == list(filter(expected, range(RECORDS)))


def test_only_enabled_paths_run_and_other_modules_are_not_made():
    job = job_with({"a": ["two"], "b": ["three"], "empty": [], "trigger_paths": ["7:b", "empty"]})
    job.process(ARRAYS)
    assert list(job.modules) == ["three", "spy"]
    assert "physics.filters.two is on no enabled path" in job.report.warnings


STREAMS = """
    services.scheduler.wantSummary: true
    physics.filters.two: { module_type: Multiples of: 2 }
    physics.reco: [two, n]
    physics.odd: ["!two"]
    physics.stream: [out, even]
    outputs.even: { module_type: RootOutput fileName: "even.root" SelectEvents: [reco] }
"""


def test_streams_and_their_report():
    lines = [line.split()[1:] for line in tcvn("run", job=numbers_job(STREAMS)).splitlines()]
    assert read("even.root", "n_value") == list(range(0, ENTRIES, 2))
    assert read("out.root", "n_value") == [-5 if entry % 2 else entry for entry in range(ENTRIES)]
    assert read("out.root", "TriggerResults_Numbering_odd") == [e % 2 for e in range(ENTRIES)]
    for row in ("12 12 0 even", "24 24 0 out", "24 12 12 0 reco", "48 24 12 12 0 two"):
        assert row.split() in lines


def test_selection_by_the_path_of_an_earlier_process():
    tcvn("run", job=numbers_job(STREAMS))
    later = """
        physics.stream: [out]
        outputs.out: { module_type: RootOutput SelectEvents: ["%s"] }
    """
    tcvn("run out.root -o odd.root", job=later % "Numbering:odd")
    assert read("odd.root", "event") == read("in.root", "event")[1::2]
    message = tcvn("run out.root -o odd.root", 9, later % "Numbering:od")
    assert 'no trigger path "od"; did you mean "odd"?' in message
