"""Productions and training through real Slurm and HTCondor. Each skips without its programs."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support import files, training
from support.batch_pools import HTCondor, Slurm, listening_hosts, wait_for
from support.jobs import COMMAND, assert_same_columns, default_job, listing, read, tcvn

from tcvn_reco import Classifier

NAMES = ["0.root", "1.root", "2.root"]
EAGER_TCVN = """
from tcvn_reco.cli import main
from tcvn_reco.production import batch_queue
batch_queue.SECONDS_BETWEEN_CHECKS = 1
main()
"""
STALLING_MODULE = """
import os, time
from tcvn_reco.framework import Analyzer

class Stall(Analyzer):
    def check_input(self, input_):
        marker = self.context.directory / "stalled"
        if input_.path.name == "1.root" and not marker.exists():
            marker.write_text(str(os.getpid()))
            time.sleep(600)

    def analyze(self, chunk): ...
"""


@pytest.fixture(scope="module", params=[Slurm, HTCondor], ids=lambda pool: pool.name)
def pool(request):
    with request.param.running() as running:
        yield running


@pytest.fixture(autouse=True)
def awkward_folder(folder, monkeypatch):
    (folder / "Ann's run (2) [a]").mkdir()
    monkeypatch.chdir("Ann's run (2) [a]")
    for index, name in enumerate(NAMES):
        files.write_ttree(name, files.sample(4 * index, 4 * index + 4))
    Path("Stall_module.py").write_text(STALLING_MODULE)
    job = "physics.analyzers.s: { module_type: Stall }  physics.stream: [s, out]"
    Path("job.fcl").write_text(default_job(job))


@contextmanager
def production(pool, *options, status=0):
    """Yields the running command. Afterwards its `output` is what it printed."""
    line = f"run -c job.fcl -o out/%ifn --batch {pool.name} -j 1 --listen 127.0.0.1".split()
    options = ["log_directory=my logs", *options]
    if pool.name == "htcondor" and "PYTHONPATH" in os.environ:
        export = f"export PYTHONPATH={os.environ['PYTHONPATH']}"
        options.append(f'job_script_prologue=["{export}"]')
    line += [*NAMES, *(f"--batch-option={option}" for option in options)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = psutil.Popen([sys.executable, "-c", EAGER_TCVN, *line], env=pool.environment, **pipes)
    run = SimpleNamespace(process=process)
    try:
        yield run
        run.output = process.communicate(timeout=600)[0]
    finally:
        if process.poll() is None:
            process.terminate()
            print(process.communicate()[0])
    assert process.returncode == status and "Traceback" not in run.output, run.output
    wait_for(lambda: not pool.jobs())
    assert not list(Path().glob(".tcvn-keys-*"))


def assert_as_serial():
    tcvn(f"run --model demo {' '.join(NAMES)} -o serial/%ifn")
    assert listing("out") == NAMES
    for name in NAMES:
        assert_same_columns(read(f"out/{name}"), read(f"serial/{name}"))


def test_jobs_cancelled_in_the_queue_and_at_work_are_replaced(pool):
    with production(pool, pool.queued_option) as run:
        (queued,) = wait_for(pool.jobs)
        pool.cancel(queued)
        worker = int(wait_for(lambda: Path("stalled").exists() and Path("stalled").read_text()))
        assert listening_hosts(run.process, psutil.Process(worker).parent()) == {"127.0.0.1"}
        pool.cancel(pool.jobs()[-1])
    assert f"job {queued}" in run.output and run.output.count(" ended") == 2
    assert listing("my logs")
    assert_as_serial()


def test_a_job_that_runs_out_of_time_is_replaced(pool):
    with production(pool, f"walltime={pool.short_time}") as run:
        pass
    assert f"limit is {pool.short_time}" in run.output and "ended: TIMEOUT" in run.output
    assert_as_serial()


def test_jobs_that_never_connect_stop_the_production(pool):
    with production(pool, "python=/bin/false", status=1) as run:
        pass
    assert "4 " in run.output and "none reached the scheduler" in run.output


def test_a_cancelled_training_is_resumed_by_the_next_job(pool):
    data = SimpleNamespace(
        train=files.write_ttree("train.root", files.sample(0, 96)),
        validation=files.write_ttree("validation.root", files.sample(96, 128)),
    )
    training.write_job(Path("train.fcl"), data, {"schedule.passes": 20})
    script = Path("train.sh")
    script.write_text(f"#!/bin/sh\nexec {shlex.join(COMMAND)} train -c train.fcl -o run\n")
    script.chmod(0o755)

    first = pool.submit(script)
    wait_for(Path("run/passes.csv").exists)
    pool.cancel(first)
    wait_for(lambda: not pool.jobs())
    assert "stopped at step" in Path("job.out").read_text()

    pool.submit(script)
    wait_for(lambda: not pool.jobs())
    assert "resuming after step" in Path("job.out").read_text()
    assert Classifier("run/model.safetensors").info.map_shape == (2, 100, 80)
