"""Whole runs: what they learn and what they write."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.files import Sample, sample, write_sparse, write_trimmed, write_ttree
from support.training import engine_recalls, make_job, rows_of, run, tcvn, write_job

from tcvn_reco import Classifier
from tcvn_reco.classes import DUNE_EVENT
from tcvn_reco.jobfiles import load_job
from tcvn_reco.model import TransformerCVN
from tcvn_reco.modelfile import read_info
from tcvn_reco.training.batches import Batch
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.task import Task

MODEL = "model.safetensors"


def recalls(figures):
    return [float(figures[f"{head}_recall"]) for head in ("event", "prong")]


def test_a_run_writes_its_logs_and_its_job_runs_again_to_the_same_model(unbroken, tmp_path):
    assert [row["pass"] for row in rows_of(unbroken / "passes.csv")] == ["1", "2"]
    assert (
        rows_of(unbroken / "steps.csv")[-1]["step"] == rows_of(unbroken / "passes.csv")[-1]["step"]
    )
    assert (unbroken / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert not (unbroken / "cache").exists()
    assert tcvn("train", "-c", unbroken / "job.fcl", "-o", tmp_path / "same").exit_code == 0
    assert (tmp_path / "same" / MODEL).read_bytes() == (unbroken / MODEL).read_bytes()
    tcvn("train", "-c", unbroken / "job.fcl", "-o", tmp_path / "other", "--seed", 1)
    assert rows_of(tmp_path / "other/passes.csv") != rows_of(unbroken / "passes.csv")


def test_it_learns_and_keeps_the_best_pass_with_the_engines_figures(files, tmp_path):
    test = write_ttree(tmp_path / "test.root", sample(144, 192))
    changes = {"data.test": [str(test)], "data.maxProngs": 3, "schedule.passes": 10}
    changes |= {"optimizer.learningRate": 0.03, "model.settings.width": 16}
    summary = run(files, tmp_path, changes)
    passes, steps = rows_of(tmp_path / "passes.csv"), rows_of(tmp_path / "steps.csv")
    losses = [float(row["prong_loss"]) for row in steps]
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:5])
    assert sum(recalls(summary["best"])) == max(sum(recalls(row)) for row in passes)
    for figures, path in ((summary["best"], files.validation), (summary["test"], test)):
        assert recalls(figures) == pytest.approx(engine_recalls(tmp_path / MODEL, path, 3))
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    prior = read_info(tmp_path / MODEL).notes["training"]["class_prior"]
    assert prior["event"] == dict.fromkeys(["numu", "nue", "nc", "cosmic"], 0.25)


def test_it_starts_from_a_model_with_a_new_head_for_new_classes(files, unbroken, tmp_path):
    slices, names = sample(0, 96), ["soft", "hard"]
    labelled = write_ttree(tmp_path / "a.root", slices, hardness=slices["true_energy"] > 2)
    classes = {"fine": names, "coarse": names, "coarse_of": names}
    changes = {"model.start": str(unbroken / MODEL), "model.settings": {"event_classes": classes}}
    changes |= {"data.train": [str(labelled)], "data.validation": [], "data.eventLabel": "hardness"}
    changes |= {"data.validationFraction": 0.3, "optimizer.learningRate": 1e-9}
    run(files, tmp_path, changes)
    old, new = (TransformerCVN.load(folder / MODEL) for folder in (unbroken, tmp_path))
    assert new.config.event_classes.fine == ("soft", "hard")
    torch.testing.assert_close(new.prong_head.weight, old.prong_head.weight)
    torch.testing.assert_close(new.slice_cnn[0].weight, old.slice_cnn[0].weight)


def test_dunes_layout_trains(tmp_path):
    def three_views(start, stop):
        slices = sample(start, stop)
        maps = (slices.slice_maps, slices.prong_maps)
        return Sample(
            slices.arrays, *(it[:, [0, 1, 0], :60, 15:65] * np.float32(17.3) for it in maps)
        )

    files = SimpleNamespace(
        train=write_sparse(tmp_path / "a.h5", three_views(0, 48)),
        validation=write_sparse(tmp_path / "b.h5", three_views(48, 64)),
    )
    settings = load_job("tcvn_train_dune.fcl").to_dict()["model"]["settings"]
    run(files, tmp_path, {f"model.settings.{name}": value for name, value in settings.items()})
    classifier = Classifier(tmp_path / MODEL)
    assert classifier.info.event == DUNE_EVENT
    assert classifier.predict(np.full((3, 3, 60, 50), 4000.0)).prongs.shape == (2, 8)


def test_files_without_prongs_give_a_model_that_is_never_shown_prongs(tmp_path):
    files = SimpleNamespace(
        train=write_trimmed(tmp_path / "a.h5", sample(0, 48)),
        validation=write_trimmed(tmp_path / "b.h5", sample(48, 64)),
    )
    best = run(files, tmp_path, {"machine.precision": "bfloat16"})["best"]
    assert np.isfinite(best["event_loss"]) and "prong_recall" not in best
    score = "run", "--model", tmp_path / MODEL, "--no-output", "-s"
    assert tcvn(*score, files.train).exit_code == 0
    assert "maxProngs: 0" in tcvn(*score, write_ttree(tmp_path / "c.root", sample())).output


@pytest.mark.parametrize(("context", "head"), [("event_only", "event"), ("single_prong", "prong")])
def test_a_baseline_sees_only_its_context(files, tmp_path, context, head):
    job = make_job(files, {"model.context": context})
    inputs = Inputs.of(job, tmp_path / "prepared")
    task, examples = Task(job, inputs).eval(), inputs.train.load(inputs.train.blocks[0])
    crowded = examples.maps.take([int(examples.maps.prong_counts.argmax())])
    (logits,) = task(
        Batch.of(examples.take(examples.maps.prong_counts.argmax()[None])).maps
    ).values()
    for index, row in enumerate(logits):
        allowed = (np.arange(len(crowded.prongs)) == index) & (head == "prong")
        expected = getattr(inputs.network(crowded.keep_prongs(allowed)), f"{head}_logits")
        torch.testing.assert_close(row, expected[0])

    best = run(files, tmp_path, {"model.context": context})["best"]
    assert best.keys() == {"pass", "step", f"{head}_loss", f"{head}_recall"}
    assert not (tmp_path / MODEL).exists()


def test_two_processes_train_one_model_and_validate_on_all_the_data(files, unbroken, tmp_path):
    job = write_job(tmp_path / "two.fcl", files, {"schedule.passes": 1})
    command = [sys.executable, "-m", "tcvn_reco", "train", "-c", job, "-o", tmp_path]
    done = subprocess.run([*command, "--devices", "2"], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("pass 1/1") == 1
    (row,) = rows_of(tmp_path / "passes.csv")
    assert row["step"] == rows_of(unbroken / "passes.csv")[0]["step"]
    assert recalls(row) == pytest.approx(engine_recalls(tmp_path / MODEL, files.validation))
