"""Whole runs: what they learn and what they write."""

import json
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pytest
import torch
from support.files import Sample, sample, write_sparse, write_trimmed, write_ttree
from support.training import QUICK, engine_recalls, rows_of, run, tcvn

from tcvn_reco import Classifier
from tcvn_reco.classes import DUNE_EVENT
from tcvn_reco.model import PRESETS, TransformerCVN
from tcvn_reco.modelfile import read_info
from tcvn_reco.training import train

MODEL = "model.safetensors"
DUNE = {"model.preset": "dune", "model.settings.transitions": None, "schedule.passes": 1}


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
    run(files, tmp_path, DUNE, "tcvn_train_dune.fcl")
    classifier = Classifier(tmp_path / MODEL)
    assert classifier.info.event == DUNE_EVENT
    assert classifier.predict(np.full((3, 3, 60, 50), 4000.0)).prongs.shape == (2, 8)


def test_dunes_job_trains_from_hits_on_their_own_scale(tmp_path):
    def wires(start, stop):
        slices = sample(start, stop)
        hits = slices.arrays
        wire, tick = 7 * hits["hit_plane"], 24 * hits["hit_cell"]
        columns = {"hit_wire": wire, "hit_tick": tick, "hit_view": hits["hit_plane"] % 3}
        columns["hit_charge"] = hits["hit_energy"] * 1e5 - 300  # some are negative
        for name, values in (("vertex_wire", wire), ("vertex_tick", tick)):
            columns[name] = ak.from_regular(np.repeat(ak.to_numpy(values[:, :1].tolist()), 3, 1))
        return write_ttree(tmp_path / f"{start}.root", slices, **columns)

    files = SimpleNamespace(train=wires(0, 48), validation=wires(48, 64))
    run(files, tmp_path, DUNE, "tcvn_train_dune.fcl")
    config = TransformerCVN.load(tmp_path / MODEL).config
    assert config.map_rule == PRESETS["dune"].map_rule and config.prong_choice.limit == 20
    assert config.pixel_spread.median / config.pixel_unit == pytest.approx(9, rel=0.01)
    scored = tcvn("run", "--model", tmp_path / MODEL, "--no-output", "-s", files.validation)
    assert scored.exit_code == 0, scored.output


def test_files_without_prongs_give_a_model_that_is_never_shown_prongs(tmp_path):
    files = SimpleNamespace(
        train=write_trimmed(tmp_path / "a.h5", sample(0, 48)),
        validation=write_trimmed(tmp_path / "b.h5", sample(48, 64)),
    )
    best = run(files, tmp_path, {"machine.precision": "bfloat16"})["best"]
    assert np.isfinite(best["event_loss"]) and "prong_recall" not in best
    score = "run", "--model", tmp_path / MODEL, "--no-output", "-s"
    assert tcvn(*score, files.train).exit_code == 0
    assert read_info(tmp_path / MODEL).saw_prongs is False


@pytest.mark.parametrize(("context", "head"), [("event_only", "event"), ("single_prong", "prong")])
def test_a_baseline_saves_a_model_that_sees_only_its_context(files, tmp_path, context, head):
    best = run(files, tmp_path, {"model.context": context})["best"]
    assert best.keys() == {"pass", "step", f"{head}_loss", f"{head}_recall"}
    info = read_info(tmp_path / MODEL)
    assert [spec.name for spec in info.outputs if spec.trained] == [head]
    assert (info.prong_choice.limit, info.prong_choice.alone) == (
        (0, False) if head == "event" else (10, True)
    )
    scored = engine_recalls(tmp_path / MODEL, files.validation, info.prong_choice.limit)
    assert best[f"{head}_recall"] == pytest.approx(scored[head == "prong"])


def test_maps_in_gev_train_as_counts_do(tmp_path):
    def best(name, factor):
        def write(start, stop):
            slices = sample(start, stop)
            maps = (it * np.float32(factor) for it in (slices.slice_maps, slices.prong_maps))
            return write_sparse(tmp_path / f"{name}{start}.h5", Sample(slices.arrays, *maps))

        files = SimpleNamespace(train=write(0, 64), validation=write(64, 96))
        figures = run(files, tmp_path / name)["best"]
        return figures["event_loss"], figures["prong_loss"]

    assert best("gev", 0.002) == pytest.approx(best("counts", 1), rel=0.01)
    assert TransformerCVN.load(tmp_path / "gev" / MODEL).config.pixel_unit == pytest.approx(
        0.002, rel=0.15
    )


def test_python_trains_as_the_command_does(files, unbroken, tmp_path):
    lines, state = [], torch.get_rng_state()
    summary = train(
        files.train, tmp_path, validation=[files.validation], settings=QUICK, say=lines.append
    )
    assert (tmp_path / MODEL).read_bytes() == (unbroken / MODEL).read_bytes()
    assert f"the best pass was {summary['best']['pass']}" in lines[-1]
    assert torch.equal(torch.get_rng_state(), state)


def test_tensorboard_gets_the_rows_of_the_logs(unbroken):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    events = reading.EventAccumulator(str(unbroken / "tensorboard")).Reload()
    for split, name in (("training", "steps.csv"), ("validation", "passes.csv")):
        expected = [float(row["event_loss"]) for row in rows_of(unbroken / name)]
        assert [it.value for it in events.Scalars(f"{split}/event_loss")] == pytest.approx(expected)
