"""benchmarks/gpu_check.py, and the parts of the benchmark that it runs."""

import importlib

import pytest
import torch
from support.cuda import ROOT

from tcvn_reco.errors import InputError


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"benchmarks.{name}")


def test_a_missing_card_is_not_a_pass(script, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(InputError, match="not available"):
        script("gpu_check").main([])


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        (["true"], "passed"),
        (["false"], "FAILED"),
        (["sleep", "9"], "out of time"),
        (["no-such-tool"], "not run: no-such-tool is not on PATH"),
    ],
)
def test_only_a_stage_that_passed_counts_as_one(script, monkeypatch, capsys, command, outcome):
    check = script("gpu_check")
    monkeypatch.setattr(check, "stages", lambda _: [check.Stage("one", command, 1)])
    assert check.main(["--rehearse"]) == (outcome != "passed")
    assert f"| one | {outcome} |" in capsys.readouterr().out
