"""Productions on real Dask schedulers and worker processes, all started here, on loopback."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import dask
import psutil
import pytest
from distributed import LocalCluster
from support import files
from support.batch_pools import listening_hosts, wait_for
from support.jobs import COMMAND, assert_same_columns, default_job, listing, read, tcvn

from tcvn_reco import Error
from tcvn_reco.framework import Job
from tcvn_reco.production import Production, batch_queue, clusters

NAMES = ["0.root", "1.root", "2.root", "3.root"]
LINE = "run -S list -o out/%ifn"


@pytest.fixture(autouse=True)
def inputs(folder):
    for index, name in enumerate(NAMES):
        files.write_ttree(name, files.sample(4 * index, 4 * index + 4))
    Path("list").write_text("\n".join(NAMES))


def signalling(name, *, once):
    return default_job(f"""
        physics.analyzers.s: {{
          module_type: Signaller signals: [{name}] input: "1.root" once: {str(once).lower()}
        }}
        physics.stream: [s, out]
    """)


def assert_as_serial(names):
    tcvn(f"run --model demo {' '.join(names)} -o serial/%ifn")
    assert listing("out") == names
    for name in names:
        assert_same_columns(read(f"out/{name}"), read(f"serial/{name}"))


def own_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=2,
        processes=True,
        protocol="tcp",
        host=clusters.LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs=clusters.without_dashboard(),
    )


def test_a_killed_worker_and_a_bad_file_stop_nothing_else():
    Path("2.root").write_text("not an event file")
    output = tcvn(f"{LINE} -j 2", 1, signalling("SIGKILL", once=True))
    assert Path("signalled").exists()
    assert "1 of 4 files failed:\n  2.root: it is neither a ROOT nor an HDF5 file" in output
    assert output.count("Events total") == 1 and "Events total = 12 " in output
    assert_as_serial(["0.root", "1.root", "3.root"])


def test_an_existing_scheduler_and_a_file_that_kills_every_worker():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        own_cluster(workers=1) as cluster,
    ):
        line = f"{LINE} --scheduler {cluster.scheduler_address}"
        output = tcvn(line, 1, signalling("SIGKILL", once=False))
        assert cluster.status.name == "running"
    assert "1 of 4 files failed:\n  1.root: every worker that tried it died" in output
    assert_as_serial(["0.root", "2.root", "3.root"])


def test_a_scheduler_that_goes_away():
    production = Production(Job("tcvn_reco.fcl", model="demo", inputs=NAMES))
    with own_cluster(workers=0) as cluster, pytest.raises(Error, match="scheduler has gone"):
        production.run(clusters.existing(cluster.scheduler_address), lambda *_: cluster.close())


def test_a_scheduler_that_does_not_answer():
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind((clusters.LOOPBACK, 0))
        address = "tcp://{}:{}".format(*silent.getsockname())
        assert "no Dask scheduler answers" in tcvn(f"{LINE} --model demo --scheduler {address}", 1)


def test_a_local_cluster_listens_on_loopback_and_ends_cleanly_on_ctrl_c():
    Path("Slow_module.py").write_text("""
import time
from tcvn_reco.framework import Analyzer

class Slow(Analyzer):
    def analyze(self, chunk):
        open("started", "w").close()
        time.sleep(100)
""")
    job = "physics.analyzers.s: { module_type: Slow }  physics.stream: [s, out]"
    Path("job.fcl").write_text(default_job(job))
    line = [*COMMAND, *LINE.split(), "-c", "job.fcl", "-j", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen(line, start_new_session=True, **pipes) as process:
        try:
            wait_for(Path("started").exists)
            hosts, workers = listening_hosts(process), process.children(recursive=True)
        finally:
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        output = process.communicate(timeout=90)[0]
    assert hosts == {"127.0.0.1"}
    assert process.returncode == 130 and "stopped by SIGINT" in output
    assert "Traceback" not in output, output
    assert listing("out") == []
    wait_for(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))


@pytest.mark.parametrize(
    ("system", "option", "expected"),
    [
        ("slurm", "queue=long", ["#SBATCH --cpus-per-task=2", "#SBATCH -p long", "--mem=4G"]),
        ("htcondor", "disk=1GB", ["MY.DaskWorkerCores = 2", "Disk = 1000000000", "\nQueue"]),
    ],
)
def test_batch_scripts(system, option, expected):
    options = f"--batch {system} --nthreads 2 --batch-option memory=4GB --batch-option {option}"
    script = tcvn(f"run {options} --print-batch-script")
    for text in (*expected, f"{sys.executable} -m distributed.cli.dask_worker tls://127.0.0.1:"):
        assert text in script
    assert script.rpartition("--nthreads")[2].split()[0] == "1", "one file at a time"
    assert "cannot set up" in tcvn(f"run {options} --batch-option qeue=a --print-batch-script", 89)


def slurm_script(options=""):
    return tcvn(f"run --batch slurm --print-batch-script {options}")


def test_a_time_limit_is_the_users_or_the_sites(monkeypatch):
    assert "#SBATCH -t" not in slurm_script()
    assert "#SBATCH -t 00:30:00" in slurm_script("--batch-option walltime=00:30:00")
    with dask.config.set({"jobqueue.slurm.walltime": "04:00:00"}):
        assert "#SBATCH -t 04:00:00" in slurm_script()
    monkeypatch.setenv("DASK_JOBQUEUE__SLURM__WALLTIME", "00:30:00")
    assert "#SBATCH -t 00:30:00" in slurm_script()


def test_paths_in_a_script_are_quoted(folder, monkeypatch):
    here = folder / "Ann's $HOME (2)"
    here.mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setattr(sys, "executable", str(here / "python"))
    words = shlex.split(slurm_script().strip().splitlines()[-1])
    assert words[0] == sys.executable
    assert Path(words[words.index("--tls-key") + 1]).parents[1] == here


def test_a_gpu_is_asked_for_once():
    assert "gpu" not in slurm_script().partition("dask_worker")[0].lower()
    assert "#SBATCH --gres=gpu:1" in slurm_script("--device cuda")
    own = """--device cuda --batch-option 'job_extra_directives=["--gres=gpu:a100:1"]'"""
    assert slurm_script(own).count("--gres") == 1
    assert "request_gpus = 1" in tcvn("run --batch htcondor --device cuda --print-batch-script")


def test_local_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    with clusters.local(3)(clusters.Needs(3, gpus=frozenset({"cuda"}))) as pool:
        seen = pool.client.run(os.getenv, "CUDA_VISIBLE_DEVICES")
    assert sorted(seen.values()) == ["4", "4", "7"]


@pytest.fixture
def fake_slurm(folder, monkeypatch):
    """Writes an `sbatch`. Nothing else is on the path, so no real batch system is reached."""
    commands = folder / "bin"
    commands.mkdir()
    monkeypatch.setenv("PATH", str(commands))

    def install(**scripts):
        for name, text in scripts.items():
            (commands / name).write_text(f"#!/bin/sh\n{text}\n")
            (commands / name).chmod(0o755)

    return install


BATCH = f"{LINE} --batch slurm -j 1 --listen 127.0.0.1 --batch-option nanny=false"
RUN_HERE = """
    while read -r line; do [ -n "$line" ] && last=$line; done < "$1"
    eval "exec $last" > worker.log 2>&1 &
    echo $! >> jobs; echo "Submitted batch job $!"
"""
LIST_THE_LIVING = """
    while read -r id; do [ -e /proc/$id/exe ] && echo "$id RUNNING None"; done < jobs; true
"""


def test_a_batch_job_that_dies_is_replaced(fake_slurm, monkeypatch):
    monkeypatch.setattr(batch_queue, "SECONDS_BETWEEN_CHECKS", 0.2)
    refuse_once = "if [ -f jobs ] && [ ! -f refused ]; then : > refused; exit 1; fi"
    fake_slurm(
        sbatch=refuse_once + RUN_HERE, scancel='echo "$1" >> cancelled', squeue=LIST_THE_LIVING
    )
    tcvn(BATCH, job=signalling("SIGKILL", once=True))
    submitted = Path("jobs").read_text().split()
    assert Path("refused").exists(), "the first replacement is refused, and tried again"
    assert len(submitted) == 2 and set(Path("cancelled").read_text().split()) == set(submitted)
    assert_as_serial(NAMES)


def test_a_file_that_outlasts_every_job_fails_and_the_others_are_done(fake_slurm, monkeypatch):
    monkeypatch.setattr(batch_queue, "SECONDS_BETWEEN_CHECKS", 0.2)
    Path("Late_module.py").write_text("""
import os, signal, time
from tcvn_reco.framework import Analyzer

class Late(Analyzer):
    def analyze(self, chunk):
        if chunk.input.path.name == "1.root":
            os.kill(os.getppid(), signal.SIGTERM)  # as a batch system warns the worker's nanny
            time.sleep(2)
            os._exit(1)
""")
    fake_slurm(sbatch=RUN_HERE, scancel="", squeue=LIST_THE_LIVING)
    job = default_job("physics.analyzers.s: { module_type: Late }  physics.stream: [s, out]")
    line = "run 0.root 1.root -o out/%ifn --batch slurm -j 1 --listen 127.0.0.1"
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        assert "1.root: every worker that tried it died; it may need more" in tcvn(line, 1, job)
    assert Path("out/0.root").exists() and not Path("out/1.root").exists()


def test_a_gpu_job_is_submitted_from_a_node_without_one(fake_slurm, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    fake_slurm(sbatch='while read -r line; do echo "$line" >&2; done < "$1"; exit 1')
    assert "#SBATCH --gres=gpu:1" in tcvn(f"{BATCH} --model demo --device cuda", 1)
    assert tcvn(f"{LINE} --model demo --device cuda -j 2", 9).count("is not available") == 1


def test_a_refused_submission(fake_slurm):
    fake_slurm(sbatch="echo invalid partition >&2; exit 1")
    output = tcvn(f"{BATCH} --model demo", 1)
    assert "cannot submit to slurm" in output and "invalid partition" in output
