"""The producer, in real art jobs, against `tcvn run` on the same slices."""

import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import files
from support.art import example_job, printed_scores, slices_text
from support.jobs import flat, read, tcvn
from support.models import FURTHER_OUTPUTS, make_model

from tcvn_reco import Classifier
from tcvn_reco.model import PRESETS
from tcvn_reco.modelfile import DEMO

PER_EVENT = 3


def write_slices(slices):
    """For art as slices.txt, and for `tcvn run` as slices.root."""
    Path("slices.txt").write_text(slices_text(slices, PER_EVENT))
    columns = {name: ak.Array([each[name] for each in slices]) for name in slices[0]}
    files.write_ttree("slices.root", files.Sample(columns, np.zeros(len(slices)), None))


def awkward_slices():
    """Ordinary ones, then one with no hits, one with nothing, and one with 14 prongs."""
    slices = ak.Array(files.sample(0, 60).arrays).tolist()
    kept = ["run", "subrun", "event", "slice", "prong_energy", "hit_", "assn_"]
    slices = [{k: v for k, v in each.items() if k.startswith(tuple(kept))} for each in slices]
    for each, emptied in ((slices[4], ("hit_", "assn_")), (slices[9], ("hit_", "assn_", "prong_"))):
        each.update({name: [] for name in each if name.startswith(emptied)})
    crowded = max(slices, key=lambda each: len(each["hit_plane"]))
    hits = range(len(crowded["hit_plane"]))
    # The most energetic prong has no hits, and two others tie.
    crowded["prong_energy"] = [*(0.25 * (5 * i % 12) for i in range(13)), 9.0]
    crowded.update(assn_hit=list(hits), assn_prong=[hit % 13 for hit in hits])
    return slices


def assert_as_tcvn_run(output, model, options=""):
    """Every field of every output, and the statuses. Returns `tcvn run`'s columns."""
    tcvn(f"run --model {model} slices.root -o scored.root --no-input-check {options}")
    expected = read("scored.root")
    for spec in Classifier(model).info.outputs:
        rows = printed_scores(output, "Prong" if spec.per_prong else "Slice")
        prefix = "tcvn_prong_" if spec.per_prong else "tcvn_"
        assert_array_equal([row["status"][0] for row in rows], flat(expected[f"{prefix}status"]))
        for field, (table, column) in spec.fields.items():
            if spec.classes:
                names = spec.classes.coarse if table == spec.name else spec.classes.fine
                table = f"{table}.{names[column]}"
            ours = np.float32([row[table][0] for row in rows])
            assert_array_equal(ours, flat(expected[prefix + field]), field)
    return expected


def test_the_example_runs_as_installed(art):
    done = art.run("art", "-c", "tcvn_example.fcl")
    assert done.returncode == 0 and "stand-in simulation" in done.stdout
    assert [row["status"] for row in printed_scores(done.stdout, "Slice")] == [[0], [0], [1]]


def test_the_configuration_is_described(art):
    text = art.run("art", "--print-description", "TransformerCVN").stdout
    for words in ("model: <string>", "FW_SEARCH_PATH", 'precision: "float32"', "sliceMaker"):
        assert words in text


@pytest.mark.parametrize(("schedules", "precision"), [(1, "float32"), (4, "float32"), (3, "int8")])
def test_scores_are_those_of_tcvn_run(art, schedules, precision):
    write_slices(awkward_slices())
    job = example_job(f"""
        physics.producers.tcvn.precision: {precision}
        services.scheduler.errorOnMissingConsumes: true
    """)
    output = art.job(job, "-s", "slices.txt", "-j", schedules)
    expected = assert_as_tcvn_run(output, "demo", f"--precision {precision}")
    assert set(flat(expected.tcvn_prong_status)) == {0, 1, 2}

    slices, prongs = printed_scores(output, "Slice"), printed_scores(output, "Prong")
    assert [row["key"][0] for row in slices] == [i % PER_EVENT for i in range(len(slices))]
    places = ak.local_index(expected.prong_energy)
    owners = flat(ak.broadcast_arrays(np.arange(len(expected)), places)[0])
    assert [PER_EVENT * (row["event"][0] - 1) + row["slice"][0] for row in prongs] == list(owners)
    assert [row["position"][0] for row in prongs] == list(flat(places))
    first_event = [row["key"][0] for row in prongs if row["event"] == [1]]
    assert first_event == list(range(len(first_event)))
    products = {row["product"][0] for row in slices + prongs}
    assert len(products) == 2 and 0 not in products


def test_every_output_of_a_model_along_the_search_path(art):
    Path("models").mkdir()
    make_model(outputs=FURTHER_OUTPUTS).save("models/ours.safetensors")
    write_slices(awkward_slices())
    job = example_job("""
        physics.producers.tcvn.model: "ours.safetensors"
        physics.producers.tcvn.embeddings: true
    """)
    output = art.job(job, "-s", "slices.txt", FW_SEARCH_PATH="absent:models")
    assert_as_tcvn_run(output, "models/ours.safetensors")
    dense = [files.sample(0, 1).slice_maps[0], *files.sample(0, 1).prong_maps]
    scores = Classifier("models/ours.safetensors").predict(dense, embeddings=True)
    embedding = printed_scores(output, "Slice")[0]["embedding"]
    assert_allclose(embedding, np.ravel(scores.event_embedding), atol=1e-6)


def test_a_wire_detector(art):
    dune, rng = PRESETS["dune"], np.random.default_rng(0)
    rule = {name: getattr(dune, name) for name in ("map_shape", "map_rule", "prong_choice")}
    make_model(max_pixel=None, **rule).save("dune.safetensors")
    slices = [
        {
            **dict.fromkeys(("run", "subrun", "event", "slice"), index),
            "vertex_wire": [500, 600, 700],
            "vertex_tick": [4000, 4100, 4200],
            "hit_wire": rng.integers(450, 900, 200).tolist(),
            "hit_tick": rng.integers(3000, 5000, 200).tolist(),
            "hit_view": rng.integers(0, 3, 200).tolist(),
            "hit_charge": (rng.integers(1, 400, 200) / 4).tolist(),
            "prong_energy": [1.0] * prongs,
            "assn_prong": rng.integers(0, prongs, 200).tolist(),
            "assn_hit": list(range(200)),
        }
        for index, prongs in enumerate([2, 23])
    ]
    write_slices(slices)
    job = example_job('physics.producers.tcvn.model: "dune.safetensors"')
    assert_as_tcvn_run(art.job(job, "-s", "slices.txt"), "dune.safetensors")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("model: absent", 'no file "absent", here or along FW_SEARCH_PATH'),
        ('model: "in.root"', "in.root"),
        ("model: cut", "cut"),
        ("precision: half", "precision 'half'"),
        ("precison: int8", "precison"),
        ("sliceMaker.tool_type: Absent", "Absent"),
    ],
)
def test_a_bad_configuration(art, setting, cause):
    with Path(shutil.copy(DEMO, "cut")).open("r+b") as file:
        file.truncate(100_000)
    output = art.job(example_job(f"physics.producers.tcvn.{setting}"), status=9)
    assert cause in output and "Configuration" in output


@pytest.mark.parametrize(
    ("line", "cause"), [("hit 5 5 2 0.1", "view"), ("hit 5 5 0 0.1\nprong 1 7", "hit")]
)
def test_a_bad_slice_stops_the_job_or_is_skipped(art, line, cause):
    Path("bad.txt").write_text(f"event\nslice\nslice\n{line}\nevent\nslice\nhit 1 1 1 0.1\n")
    output = art.job(example_job(), "-s", "bad.txt", status=1)
    assert "DataCorruption" in output and "event: 1" in output
    assert cause in output.partition("Cannot score slice 1: ")[2].splitlines()[0]
    lenient = example_job("services.scheduler.SkipEvent: [DataCorruption]")
    output = art.job(lenient, "-s", "bad.txt")
    assert [row["event"] for row in printed_scores(output, "Slice")] == [[2]]
