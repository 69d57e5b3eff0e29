"""A run that was stopped, in any way, ends exactly as an unbroken one."""

import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from support.training import after_each_step, rows_of, run, tcvn, write_job

from tcvn_reco.errors import Error
from tcvn_reco.io import EXAMPLE_FILE
from tcvn_reco.training import checkpoint
from tcvn_reco.training.checkpoint import CHECKPOINT, Checkpoint
from tcvn_reco.training.loop import Stopped

FROZEN = Path(__file__).parents[1] / "data"
# Signals the whole process group in step 3, as a batch system does.
SIGNALLED = """
import os, sys
from tcvn_reco.cli import main
from tcvn_reco.training.loop import Loop
number, log = int(sys.argv.pop()), Loop._log
Loop._log = lambda loop, row: (loop._state.step == 3 and os.killpg(0, number), log(loop, row))
main()
"""


def assert_same_run(folder, unbroken):
    for name in ("passes.csv", "steps.csv"):
        assert rows_of(folder / name) == rows_of(unbroken / name)
    assert len({(each / "model.safetensors").read_bytes() for each in (folder, unbroken)}) == 1
    last = (Checkpoint.load(each).weights for each in (folder, unbroken))
    torch.testing.assert_close(*last, rtol=0, atol=0)


@pytest.mark.parametrize("stops", [[3], [5], [1, 7, 9]], ids=str)  # a pass has five steps
def test_sigterm_saves_the_step_and_the_run_resumes(files, unbroken, tmp_path, monkeypatch, stops):
    after_each_step(monkeypatch, lambda step: step in stops and signal.raise_signal(signal.SIGTERM))
    for step in stops:
        with pytest.raises(Stopped, match=f"stopped at step {step};"):
            run(files, tmp_path)
        assert Checkpoint.load(tmp_path).step == step
    run(files, tmp_path)
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("stop", [5, 7])  # the statistics are fixed after five steps
def test_the_demos_job_resumes_exactly(files, tmp_path, monkeypatch, stop):
    changes, job = {"machine.precision": "float32"}, "tcvn_train_demo.fcl"
    run(files, tmp_path / "whole", changes, job)
    after_each_step(monkeypatch, lambda step: step == stop and signal.raise_signal(signal.SIGUSR1))
    with pytest.raises(Stopped):
        run(files, tmp_path, changes, job)
    early = Checkpoint.load(tmp_path).weights
    run(files, tmp_path, changes, job)
    for name, late in Checkpoint.load(tmp_path).weights.items():
        assert torch.equal(early[name], late) == ("running_" in name), name
    assert_same_run(tmp_path, tmp_path / "whole")


@pytest.mark.parametrize(
    ("number", "machine", "status", "step"),
    [(signal.SIGKILL, {"checkpointSeconds": 0}, -9, 2), (signal.SIGTERM, {"loaders": 1}, 143, 3)],
)
def test_a_signalled_job_resumes(files, unbroken, tmp_path, number, machine, status, step):
    job = write_job(tmp_path / "quick.fcl", files, {"machine": machine})
    arguments = ["train", "-c", job, "-o", tmp_path]
    command = [sys.executable, "-c", SIGNALLED, *arguments, str(number.value)]
    assert subprocess.run(command, timeout=600, start_new_session=True).returncode == status
    assert f"resuming after step {step}" in tcvn(*arguments).output
    assert_same_run(tmp_path, unbroken)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    """The frozen run stopped after a pass and two steps. The losses are version 1's own."""
    shutil.unpack_archive(FROZEN / "checkpoint_v1.zip", tmp_path)
    result = tcvn("train", "-c", tmp_path / "job.fcl", EXAMPLE_FILE, "-o", tmp_path)
    assert result.exit_code == 0 and "resuming after step 5" in result.output, result.output
    losses = [float(row["event_loss"]) for row in rows_of(tmp_path / "passes.csv")]
    assert losses == pytest.approx([2.462658, 2.448405], abs=5e-4)
    assert Checkpoint.load(tmp_path).begun_in_version == 1


def test_a_checkpoint_of_format_1_is_verified_and_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    shutil.unpack_archive(FROZEN / "checkpoint_v1.zip", tmp_path)
    path = tmp_path / "checkpoint.pt"
    contents, expected = bytearray(path.read_bytes()), torch.load(path)["weights"]
    torch.testing.assert_close(Checkpoint.load(tmp_path).weights, expected, rtol=0, atol=0)
    contents[contents.index(expected["event_head.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(contents)
    with pytest.raises(Error, match="is damaged"):
        Checkpoint.load(tmp_path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("checkpoint/data.pkl", pickle.dumps(MakesFolder()))
    with pytest.raises(Error, match="is damaged"):
        Checkpoint.load(tmp_path)
    assert not (tmp_path / "made").exists()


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


def test_every_flipped_bit_is_noticed(unbroken, tmp_path):
    contents = (unbroken / CHECKPOINT).read_bytes()
    for position in range(0, len(contents), len(contents) // 100):
        flipped = bytearray(contents)
        flipped[position] ^= 1 << position % 8
        (tmp_path / CHECKPOINT).write_bytes(flipped)
        with pytest.raises(Error, match=r"is damaged|format version"):
            Checkpoint.load(tmp_path)


@pytest.mark.parametrize("fault", ["newer", "truncated", "model"])
def test_a_checkpoint_that_cannot_be_used_changes_nothing(files, unbroken, tmp_path, fault):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    path, model = folder / CHECKPOINT, (folder / "model.safetensors").read_bytes()
    if fault == "newer":
        state = Checkpoint.load(folder)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(checkpoint, "FORMAT_VERSION", 99)
            state.save(folder)
    else:
        path.write_bytes(path.read_bytes()[:5000] if fault == "truncated" else model)
    before = path.read_bytes()
    with pytest.raises(Error, match="format version 99" if fault == "newer" else "is damaged"):
        run(files, folder)
    assert (path.read_bytes(), (folder / "model.safetensors").read_bytes()) == (before, model)


def test_a_full_disk_is_named_and_keeps_the_last_checkpoint(files, unbroken, tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        after_each_step(patch, lambda step: step == 7 and patch.setattr(os, "fsync", full))
        with pytest.raises(Error, match=f"{CHECKPOINT}: No space left"):
            run(files, tmp_path)
    assert Checkpoint.load(tmp_path).step == 5
    run(files, tmp_path)
    assert_same_run(tmp_path, unbroken)
