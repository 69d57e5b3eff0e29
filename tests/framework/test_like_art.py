"""Our framework against the stored answers of art 3.14.04, on the same small jobs."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support import files, probes

from tcvn_reco.cli import main

ANSWERS = json.loads(probes.ANSWERS.read_text())

REFUSED_AT_THE_START = {"status": 9, "calls": "setup abfgpq", "g sees": "", "total, passed": "0, 0"}


def ours(name):
    """art's answer, changed where docs/jobs.md lists a difference."""
    answer = dict(ANSWERS[name])
    match name.split():
        case ["select", "three" | "!x*"]:
            return REFUSED_AT_THE_START
        case ["select", "exception@one" | "exception@*", "after", _]:
            answer["calls"] = answer["calls"].replace("event 13 qb;", "event 13 qba;")
        case ["select", "two&noexception", "after", _]:
            answer["calls"] = answer["calls"].replace("event 13 qba;", "event 13 qb;")
        # Our paths go in their order, so g's is not reached by a record that the first one lost.
        case ["Rethrow" | "SkipEvent", "in", "q" | "f"]:
            answer["g sees"] = answer["g sees"].replace(" 13", "")
        case ["nothing", "put"]:
            answer["g sees"] = ""
    return answer


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    keys = {name: np.int32(values) for name, values in probes.KEYS.items()}
    files.write_ttree(folder / "six.root", files.sample(0, 6), **keys)
    for kind in ("Producer", "Filter", "Analyzer"):
        source = f"from support import probes\nclass Probe{kind}(probes.Probe{kind}): ...\n"
        (folder / f"Probe{kind}_module.py").write_text(source)
    return folder


@pytest.mark.parametrize("name", probes.JOBS)
def test_the_same_calls_counts_and_exit_status(name, workshop, monkeypatch):
    monkeypatch.setenv("TCVN_MODULE_PATH", str(workshop))
    Path("job.fcl").write_text(f"source.chunkSize: 1\n{probes.job_text(name)}")
    line = ["run", "-c", "job.fcl", str(workshop / "six.root")]
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert probes.answer(result.exit_code, result.output) == ours(name)
