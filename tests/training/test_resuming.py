"""A run that was stopped, in any way, ends exactly as an unbroken one."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.training import rows_of, run, tcvn, write_job

from tcvn_reco.errors import Error
from tcvn_reco.io import EXAMPLE_FILE
from tcvn_reco.training.run import Stopped
from tcvn_reco.training.task import Task

KILLED_AT_STEP_8 = """
import os, signal
from tcvn_reco.cli import main
from tcvn_reco.training.task import Task
Task.on_after_backward = lambda task: task.step == 8 and os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def assert_same_run(folder, unbroken):
    for name in ("passes.csv", "steps.csv"):
        assert rows_of(folder / name) == rows_of(unbroken / name)
    assert len({(each / "model.safetensors").read_bytes() for each in (folder, unbroken)}) == 1
    last = (torch.load(each / "checkpoint.pt")["weights"] for each in (folder, unbroken))
    torch.testing.assert_close(*last, rtol=0, atol=0)


@pytest.mark.parametrize("stops", [[3], [5], [1, 7, 9]], ids=str)  # a pass has five steps
def test_sigterm_saves_the_step_and_the_run_resumes(files, unbroken, tmp_path, monkeypatch, stops):
    def terminate(task):
        if task.step in stops:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Task, "on_after_backward", terminate)
    for step in stops:
        with pytest.raises(Stopped, match=f"stopped at step {step};"):
            run(files, tmp_path)
        assert torch.load(tmp_path / "checkpoint.pt")["step"] == step
    run(files, tmp_path, {"machine.loaders": int(stops == [3])})
    assert_same_run(tmp_path, unbroken)


def test_a_killed_process_resumes_from_its_last_checkpoint(files, unbroken, tmp_path):
    job = write_job(tmp_path / "quick.fcl", files, {"machine.checkpointSeconds": 0})
    arguments = ["train", "-c", job, "-o", tmp_path]
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_STEP_8, *arguments], timeout=600)
    assert killed.returncode == -signal.SIGKILL
    assert "resuming after step 7" in tcvn(*arguments).output
    assert_same_run(tmp_path, unbroken)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    """The frozen run stopped after one pass and two steps, on the example file."""
    shutil.unpack_archive(Path(__file__).parents[1] / "data" / "checkpoint_v1.zip", tmp_path)
    (first_pass,) = torch.load(tmp_path / "checkpoint.pt")["passes"]
    result = tcvn("train", "-c", tmp_path / "job.fcl", EXAMPLE_FILE, "-o", tmp_path)
    assert result.exit_code == 0 and "resuming after step 5" in result.output, result.output
    kept, _ = rows_of(tmp_path / "passes.csv")
    assert float(kept["event_loss"]) == pytest.approx(first_pass["event_loss"], rel=1e-4)


def test_a_finished_run_restores_its_files_even_if_the_data_moved(files, unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    (folder / "model.safetensors").unlink()
    run(files, folder, {"data.train": [str(shutil.copy(files.train, tmp_path))]})
    assert_same_run(folder, unbroken)


def test_another_job_or_other_data_cannot_take_the_folder(files, unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    with pytest.raises(Error, match=r"loss.gamma was 0.0, and is now 2.0"):
        run(files, folder, {"loss.gamma": 2})
    swapped = {"data.train": [str(files.validation)], "data.validation": [str(files.train)]}
    with pytest.raises(Error, match=r"checksum\.train was"):
        run(files, folder, swapped)
    assert_same_run(folder, unbroken)


@pytest.mark.parametrize("fault", ["newer", "truncated", "text", "foreign"])
def test_a_checkpoint_that_cannot_be_used_is_refused_and_kept(files, unbroken, tmp_path, fault):
    path = shutil.copytree(unbroken, tmp_path / "run") / "checkpoint.pt"
    if fault in ("newer", "foreign"):
        torch.save({"format_version": 2} if fault == "newer" else torch.zeros(1), path)
    else:
        path.write_bytes(path.read_bytes()[:5000] if fault == "truncated" else b"hello")
    before = path.read_bytes()
    with pytest.raises(Error, match="needs a newer" if fault == "newer" else "is damaged"):
        run(files, path.parent)
    assert path.read_bytes() == before
