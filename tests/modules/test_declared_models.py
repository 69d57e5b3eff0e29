"""A job's settings default to its model's, and input that does not fit the model is refused."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import files
from support.jobs import ENTRIES, default_job, expected_scores, flat, listing, read, tcvn
from support.models import FURTHER_OUTPUTS, make_model

from tcvn_reco import Classifier, io
from tcvn_reco.framework import Job
from tcvn_reco.io.description import Description
from tcvn_reco.scoring.declaration import Declaration, PixelSpread
from tcvn_reco.scoring.fit import check_fit

SEEN = PixelSpread(2, 9, 33)


def model(name="m.safetensors", **settings):
    make_model(**settings).save(name)
    return name


def test_further_outputs_reach_the_file_and_its_record():
    name = model(outputs=FURTHER_OUTPUTS)
    tcvn(f"run --model {name} in.root -o out.root")
    after, expected = read("out.root"), expected_scores(files.sample(), name)
    assert_array_equal(after.tcvn_energy, [each.outputs["energy"] for each in expected])
    assert_array_equal(after.tcvn_energy_error, [each.outputs["energy_error"] for each in expected])
    scored = flat(after.tcvn_prong_status) == 0
    for field, table, column in (
        ("shower", "prong_shape", 1),
        ("fine_muon", "prong_shape_fine", 0),
    ):
        wanted = np.vstack([each.outputs[table] for each in expected])[:, column]
        assert_array_equal(flat(after[f"tcvn_prong_shape_{field}"])[scored], wanted)
    with io.open_reader("out.root") as reader:
        assert tuple(reader.declared_outputs("tcvn")) == Classifier(name).info.outputs


def fifteen_prongs():
    hits = list(range(15))
    return {
        "hit_plane": [hits],
        "hit_cell": [hits],
        "hit_view": [[plane % 2 for plane in hits]],
        "hit_energy": [[0.01] * 15],
        "prong_energy": [[*hits, 99]],
        "assn_prong": [hits],
        "assn_hit": [hits],
    }


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({}, [2] * 5 + [0] * 10 + [1]),
        ({"prong_choice": {"limit": 20}}, [0] * 15 + [1]),
        ({"prong_choice": {"limit": 2, "order": "stored"}}, [0] * 2 + [2] * 13 + [1]),
        ({"prong_choice": {"limit": 2, "blanks": True}}, [2] * 14 + [0] * 2),
        ({"saw_prongs": False}, [2] * 15 + [1]),
    ],
)
def test_the_model_chooses_its_prongs(settings, status):
    scores = Job("tcvn_reco.fcl", model=model(**settings)).process(fifteen_prongs())
    assert scores.tcvn_prong_status.tolist() == [status]


def test_the_mapper_follows_the_models_rule():
    name = model(map_shape=(2, 60, 40), map_rule={"name": "nova", "energy_per_count": 0.002})
    tcvn(f"run --model {name} in.root -o out.root")
    classifier = Classifier(name)
    with io.open_reader("in.root") as reader:
        batch = reader.read().select(classifier.info).batch
        assert batch.shape == (2, 60, 40) and np.median(batch.slices.values) in (4, 5, 6)
    assert_array_equal(read("out.root").tcvn_nueid, classifier.predict(batch).event[:, 1])
    both = f"run -c tcvn_two_models.fcl --model tcvn:demo --model alt:{name} in.root"
    assert "a PixelMapper of its own" in tcvn(both, 9)


def test_a_model_for_another_detector_is_named():
    name = model(map_shape=(3, 400, 280), map_rule="dune")
    assert 'the model\'s is "dune"' in tcvn(f"run --model {name} in.root", 9)


def test_a_users_own_mapper_gives_slices_that_count_as_scored():
    Path("Mine_module.py").write_text(
        """
from tcvn_reco import SliceBatch, io
from tcvn_reco.framework import Producer

class Mine(Producer):
    def setup(self):
        self.produces(maps=SliceBatch)

    def produce(self, chunk):
        chunk.put(maps=io.open_reader("in.root").read().maps())
"""
    )
    job = Job("tcvn_reco.fcl", model="demo")
    Path("job.fcl").write_text(default_job("physics.producers.pixelmap: { module_type: Mine }"))
    scores = Job("job.fcl").process({"prong_energy": read("in.root").prong_energy})
    assert scores.tcvn_status.tolist() == [0] * ENTRIES
    assert (
        scores.tcvn_prong_muonid.tolist() == job.process(read("in.root")).tcvn_prong_muonid.tolist()
    )


def test_a_model_is_found_along_the_search_path(monkeypatch):
    Path("data").mkdir()
    model("data/m.safetensors")
    monkeypatch.setenv("FW_SEARCH_PATH", "absent:data")
    assert f"slices scored = {ENTRIES}" in tcvn("run --model m.safetensors in.root")


@pytest.mark.parametrize(
    ("spread", "branch", "cause"),
    [
        (None, "hit_energy=hit_energy*1000", "at the model's cap, 255. hit_energy may be in MeV"),
        (PixelSpread(5, 60, 255), "hit_energy=hit_energy*1000", "at the model's cap"),
        (None, "hit_energy=hit_energy/1000", "the least count"),
        (SEEN, "hit_energy=hit_energy*10", "the model was trained on 9"),
        (None, "hit_plane=hit_plane//2", "has hits of both views"),
    ],
)
def test_hits_that_do_not_fit_are_refused_before_any_output(spread, branch, cause):
    command = f"run --model {model(pixel_spread=spread)} in.root --branch {branch}"
    assert cause in tcvn(command, 9)
    assert listing() == ["in.root", "m.safetensors"]
    tcvn(f"{command} --no-input-check")


def test_maps_on_another_scale_are_refused_until_it_is_given():
    slices = files.sample()
    maps = slices.slice_maps.reshape(-1, 16000) / np.float32(255)
    files.write_trimmed("small.h5", slices, cvnmap=maps)
    command = f"run --model {model(pixel_spread=SEEN)} small.h5"
    assert "--map-scale 255" in tcvn(command, 9)
    tcvn(f"{command} --map-scale 255")


@pytest.mark.parametrize("light", [0.5, 1, 2])
def test_sound_input_always_fits(light):
    arrays = ak.Array(files.sample(0, 300).arrays)
    arrays = ak.with_field(arrays, arrays.hit_energy * light, "hit_energy")
    medians = np.array([np.median(each) for each in arrays.hit_energy.tolist()])
    extremes = np.argsort(medians)[[0, 1, 2, -3, -2, -1]]
    classes = [arrays.true_pdg == 0, arrays.true_iscc == 0, arrays.true_pdg == 12]
    for skim in (*extremes[:, None], extremes[:3], extremes[3:], *classes):
        assert check_fit(Description().wrap(arrays[skim]), Declaration(pixel_spread=SEEN)) is None


def test_a_bad_slice_does_not_hide_its_neighbours_from_the_check():
    rows = ak.Array(files.sample().arrays).tolist()
    rows[3]["hit_cell"][0] = -1
    reader = Description(branches={"hit_energy": "1000 * hit_energy"}).wrap(rows)
    with pytest.raises(io.ReadError, match="may be in MeV"):
        check_fit(reader, Declaration())


def test_a_users_own_maps_that_do_not_fit_are_refused_though_one_slice_would_pass():
    Path("Bright_module.py").write_text(
        """
from tcvn_reco import SliceBatch
from tcvn_reco.framework import Producer

class Bright(Producer):
    def setup(self):
        self.produces(maps=SliceBatch)

    def produce(self, chunk):
        chunk.put(maps=chunk.records.maps().take(chunk.rows))
"""
    )
    name = model(pixel_spread=PixelSpread(0.3, 1.2, 4))
    mapper = "--set 'physics.producers.pixelmap: { module_type: Bright }'"
    assert "was trained on 1.2" in tcvn(f"run --model {name} in.root -o out.root {mapper}", 1)
    assert not list(Path().glob("out.root*"))
