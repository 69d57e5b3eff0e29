"""`tcvn tune`."""

import math
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.training import after_each_step, rows_of, table, tcvn, write_job

from tcvn_reco import fhicl
from tcvn_reco.errors import Error
from tcvn_reco.io import EXAMPLE_FILE
from tcvn_reco.training import search
from tcvn_reco.training.loop import Diverged
from tcvn_reco.training.space import Space

RATE = "optimizer.learningRate"
SMALL = {"search.trials": 3, "search.randomTrials": 2, "search.slicesPerPass": 48}
SPACE = {
    "optimizer": {"learningRate": {"min": 1e-5, "max": 1.0, "log": True}},
    "model": {"settings": {"blocks": {"choices": [[1, 1], [2]]}}},
}


@pytest.fixture
def tune(files, tmp_path):
    changes = SMALL | {"search.space": SPACE}
    job = write_job(tmp_path / "search.fcl", files, changes, "tcvn_tune.fcl")
    return lambda name, *arguments: tcvn("tune", "-c", job, "-o", tmp_path / name, *arguments)


def rate_space(files, **settings):
    settings["space"] = {"optimizer": SPACE["optimizer"]}
    return Space(table(files, {"search": settings}))


def known_optimum(job, *_):
    """Stands in for training. It is best at a rate of 1e-3, and diverges above 0.01."""
    if job.optimizer.learningRate > 0.01:
        raise Diverged("too fast")
    recall = 0.9 - 0.1 * math.log10(job.optimizer.learningRate / 1e-3) ** 2
    return {"best": {"event_recall": recall}, "cpu_seconds": 0}


def test_a_stopped_study_resumes_to_the_same_job_which_trains(tune, tmp_path, monkeypatch):
    assert tune("whole").exit_code == 0
    trials = rows_of(tmp_path / "whole/trials.csv")
    assert [row["chosen_by"] for row in trials] == ["random", "random", "surrogate"]

    assert tune("broken", "--trials", 1).exit_code == 0
    with monkeypatch.context() as patch:
        after_each_step(patch, lambda step: signal.raise_signal(signal.SIGTERM))
        assert tune("broken").exit_code == 143
    assert tune("broken").exit_code == 0
    assert rows_of(tmp_path / "broken/trials.csv") == trials
    assert not (tmp_path / "broken/cache").exists()

    best, job = max(trials, key=lambda row: float(row["score"])), tmp_path / "broken/best.fcl"
    assert float(fhicl.load(job)["optimizer"]["learningRate"]) == float(best[RATE])
    assert "pass 2/2" in tcvn("train", "-c", job, "-o", tmp_path / "run").output
    assert "search.passes was 1" in tune("broken", "--set", "search.passes: 2").output


def test_a_study_of_format_1_resumes(tmp_path):
    """The frozen study has one finished trial, and one that stopped after a step."""
    shutil.unpack_archive(Path(__file__).parents[1] / "data" / "study_v1.zip", tmp_path)
    (before,) = rows_of(tmp_path / "trials.csv")
    result = tcvn("tune", "-c", tmp_path / "study.fcl", EXAMPLE_FILE, "-o", tmp_path)
    assert result.exit_code == 0, result.output
    trials = rows_of(tmp_path / "trials.csv")
    assert len(trials) == 3 and before.items() <= trials[0].items()


def test_a_journal_may_end_in_half_a_line_but_not_be_damaged_before(files, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "run_job", known_optimum)
    journal = tmp_path / "study.journal"
    for trials in (2, 4):
        search.tune(rate_space(files, trials=trials, randomTrials=4), tmp_path, lambda line: None)
        assert len(rows_of(tmp_path / "trials.csv")) == trials
        journal.write_bytes(journal.read_bytes()[:-20])
    journal.write_bytes(damaged := b"[" + journal.read_bytes()[1:])
    with pytest.raises(Error, match="is damaged"):
        search.tune(rate_space(files), tmp_path, lambda line: None)
    assert journal.read_bytes() == damaged


def test_the_surrogate_finds_a_known_optimum_despite_failures(files, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "run_job", known_optimum)
    search.tune(rate_space(files, trials=12, randomTrials=6), tmp_path, lambda line: None)
    assert any(row["failure"] for row in rows_of(tmp_path / "trials.csv"))
    found = fhicl.load(tmp_path / "best.fcl")["optimizer"]["learningRate"]
    assert float(found) == pytest.approx(1e-3, rel=0.2)


def test_workers_run_side_by_side_and_share_the_trials(files, tmp_path, monkeypatch):
    together = threading.Barrier(2, timeout=120)

    def in_pairs(*arguments):
        together.wait()
        return known_optimum(*arguments)

    monkeypatch.setattr(search, "run_job", in_pairs)
    space = rate_space(files, trials=4, randomTrials=4)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: search.tune(space, tmp_path, lambda line: None), range(2)))
    trials = rows_of(tmp_path / "trials.csv")
    assert len(trials) == len({row[RATE] for row in trials}) == 4


def test_the_installed_study_lets_the_surrogate_choose_half(files):
    settings = Space(table(files, job="tcvn_tune.fcl")).search
    assert settings.trials == 2 * settings.randomTrials >= 12


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("search.space.loss.gama: {min: 0 max: 1}", 'did you mean "gamma"'),
        ("search.space.loss.gamma: {min: 0}", "either min and max, or choices"),
        ("search.space.loss.gamma: {min: 2 max: 1}", "search.space.loss.gamma"),
        ("search.space.loss.gamma: {min: 0 max: 1 log: true}", "search.space.loss.gamma"),
        ("search.space.loss.gamma: [0, 1]", "expected {min: A max: B}"),
        ("search.space.schedule.batchSize: {min: 8 max: 16}", "integer"),
        ("search.space.schedule.passes: {choices: [1, 2]}", "the same length"),
        ("search.space: {}", "search.space: expected"),
        ("search: @erase", "search: a value is required"),
        ("machine.devices: 2", "one device"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(tune, tmp_path, statement, message):
    result = tune("study", "--set", statement)
    assert result.exit_code and message in result.output
    assert not (tmp_path / "study").exists()
