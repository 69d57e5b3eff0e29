"""Runs in several processes, and under Slurm's variables. No scheduler is ever called."""

import os
import signal
import subprocess
import sys

import pytest
from lightning.fabric.plugins.environments import SLURMEnvironment
from support.training import QUICK, engine_recalls, rows_of, run, write_job

from tcvn_reco.errors import Error
from tcvn_reco.training import train
from tcvn_reco.training.checkpoint import Checkpoint
from tcvn_reco.training.cluster import choose_environment, starts_processes
from tcvn_reco.training.config import Machine

BATCH_SCRIPT = {"JOB_ID": 7, "JOB_NAME": "train", "PROCID": 0, "LOCALID": 0, "NODEID": 0}


def set_slurm(monkeypatch, **variables):
    for name, value in (BATCH_SCRIPT | variables).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


@pytest.mark.parametrize(
    "variables",
    [
        {"NTASKS": 1},
        {"NTASKS": 4},
        {"NTASKS": 2, "NTASKS_PER_NODE": 2},
        {"NTASKS": 2, "STEP_ID": 0, "STEP_NUM_TASKS": 1},
    ],
)
def test_one_task_starts_the_other_processes_itself(monkeypatch, variables):
    set_slurm(monkeypatch, **variables)
    assert starts_processes(Machine(devices=2))


def test_the_tasks_of_srun_are_the_processes_if_their_number_fits(monkeypatch):
    set_slurm(monkeypatch, NTASKS=2, STEP_ID=0, STEP_NUM_TASKS=2, PROCID=1, LOCALID=1)
    environment = choose_environment(Machine(devices=2))
    assert isinstance(environment, SLURMEnvironment) and environment.global_rank() == 1
    with pytest.raises(Error, match="srun started 2 tasks"):
        choose_environment(Machine(devices=3))


def test_a_batch_script_trains_as_a_shell_does(files, unbroken, tmp_path, monkeypatch):
    set_slurm(monkeypatch, NTASKS=4)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("left by an earlier release")
    run(files, tmp_path)
    assert len({(it / "model.safetensors").read_bytes() for it in (tmp_path, unbroken)}) == 1


def test_two_processes_stop_together_and_validate_on_all_the_data(files, tmp_path, monkeypatch):
    set_slurm(monkeypatch, NTASKS=2, NTASKS_PER_NODE=2)
    job = write_job(tmp_path / "two.fcl", files, {"schedule.passes": 6})
    command = [sys.executable, "-m", "tcvn_reco", "train", "-c", job, "-o", tmp_path, "--devices=2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        assert any(line.startswith("pass 1/6") for line in process.stdout)
        os.killpg(process.pid, signal.SIGTERM)
        said = process.stdout.read()
    assert process.returncode == 143 and "Traceback" not in said, said
    assert said.count(f"stopped at step {Checkpoint.load(tmp_path).step};") == 1

    options = {"validation": files.validation, "passes": 6, "devices": 2}
    best = train(files.train, tmp_path, settings=QUICK, **options)["best"]
    assert [row["step"] for row in rows_of(tmp_path / "passes.csv")] == [*map(str, range(5, 31, 5))]
    expected = engine_recalls(tmp_path / "model.safetensors", files.validation)
    assert [best["event_recall"], best["prong_recall"]] == pytest.approx(expected)
