"""Runs that start from a model."""

import numpy as np
import pytest
import torch
from support.files import Sample, sample, write_sparse, write_ttree
from support.models import make_model
from support.training import engine_recalls, make_job, rows_of, run

from tcvn_reco.classes import NOVA_EVENT, Classes
from tcvn_reco.errors import Error
from tcvn_reco.model import TransformerCVN
from tcvn_reco.scoring.declaration import Number, OutputSpec
from tcvn_reco.training.inputs import Inputs

MODEL = "model.safetensors"


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    path = tmp_path_factory.mktemp("start") / MODEL
    energy = OutputSpec("energy", number=Number("GeV", True, 0.7, 0.4), truth="true_energy")
    make_model(outputs=[energy], split_views=True).save(path)
    return path


def begun(files, start, folder, changes=()):
    job = make_job(files, {"model.start": str(start), "model.settings": {}, **dict(changes)})
    inputs = Inputs.of(job, folder)
    return inputs.network, "\n".join(inputs.remarks)


def test_the_starting_model_wins_over_worse_passes_and_the_run_stops_early(files, tmp_path):
    changes = {"model.start": "demo", "model.settings": {}, "optimizer.learningRate": 0.3}
    best = run(files, tmp_path, changes | {"schedule.passes": 9, "schedule.patience": 1})["best"]
    assert [row["pass"] for row in rows_of(tmp_path / "passes.csv")] == ["0", "1"]
    recalls = [best["event_recall"], best["prong_recall"]]
    assert recalls == pytest.approx(engine_recalls("demo", files.validation))
    saved, demo = (TransformerCVN.load(it).state_dict() for it in (tmp_path / MODEL, "demo"))
    torch.testing.assert_close(saved, demo, rtol=0, atol=0)


def test_maps_on_another_scale_are_refused_or_else_rescale_the_input(files, tmp_path):
    def in_gev(*part):
        slices = sample(*part)
        maps = (it * np.float32(0.002) for it in (slices.slice_maps, slices.prong_maps))
        return [str(write_sparse(tmp_path / f"{part[0]}.h5", Sample(slices.arrays, *maps)))]

    data = {"data.train": in_gev(0, 48), "data.validation": in_gev(48, 64)}
    with pytest.raises(Error, match="does not fit the model"):
        begun(files, "demo", tmp_path, data)
    network, _ = begun(files, "demo", tmp_path, data | {"data.checkInput": False})
    assert network.config.pixel_unit == pytest.approx(0.002, rel=0.15)


def test_frozen_layers_keep_their_weights_and_statistics(files, start, tmp_path):
    changes = {"model.start": str(start), "model.settings": {}, "optimizer.averageSteps": 3}
    changes["outputs"] = {"hits": {"truth": "nhit"}}
    run(files, tmp_path, changes, "tcvn_train_finetune.fcl")
    assert rows_of(tmp_path / "passes.csv")[0]["pass"] == "1"  # an untrained head must not win
    old, new = (TransformerCVN.load(it).state_dict() for it in (start, tmp_path / MODEL))
    for name in old.keys() & new.keys():
        assert torch.equal(old[name], new[name]) == ("_cnn." in name), name


def test_a_new_class_keeps_the_rows_of_the_others(files, start, tmp_path):
    classes = Classes(*(("nutau", *names) for names in vars(NOVA_EVENT).values()))
    changes = {"model.settings.event_classes": vars(classes)}
    network, remarks = begun(files, start, tmp_path, changes)
    assert "layers that start afresh: event_head" in remarks
    assert torch.equal(network.event_head.weight[1:], TransformerCVN.load(start).event_head.weight)


def test_an_output_is_dropped_if_the_files_cannot_train_it(files, start, tmp_path):
    kept, _ = begun(files, start, tmp_path)
    assert kept.config.output("energy") == TransformerCVN.load(start).config.output("energy")
    blind = write_ttree(tmp_path / "a.root", sample(), true_energy=None)
    network, remarks = begun(files, start, tmp_path, {"data.train": [str(blind)]})
    assert len(network.config.outputs) == 2 and "no truth for them: energy" in remarks


def test_another_number_of_views_keeps_all_but_one_layer_of_each_cnn(files, start, tmp_path):
    def three_views(*part):
        slices = sample(*part)
        maps = (
            it[:, [0, 1, 0]].astype(np.float32) for it in (slices.slice_maps, slices.prong_maps)
        )
        return [str(write_sparse(tmp_path / f"{part[0]}.h5", Sample(slices.arrays, *maps)))]

    data = {"data.train": three_views(0, 24), "data.validation": three_views(24, 32)}
    network, remarks = begun(files, start, tmp_path, data)
    old, new = TransformerCVN.load(start).state_dict(), network.state_dict()
    changed = [name[:-7] for name in new if not torch.equal(old[name], new[name])]
    assert len(changed) == 2 and f"afresh: {', '.join(changed)}" in remarks


def test_classes_that_no_training_slice_has_are_dropped(files, tmp_path):
    size = OutputSpec("size", classes=Classes.flat(["a", "b"]), truth="0", where="nhit < 0")
    make_model(outputs=[size]).save(tmp_path / MODEL)
    network, remarks = begun(files, tmp_path / MODEL, tmp_path)
    assert len(network.config.outputs) == 2 and "no truth for them: size" in remarks
