"""The default job, against the Classifier on dense maps."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal
from support import files
from support.jobs import (
    COMMAND,
    ENTRIES,
    assert_same_columns,
    default_job,
    expected_scores,
    flat,
    read,
    tcvn,
    write_other_model,
)

from tcvn_reco import Classifier, Error, io
from tcvn_reco.framework import Job

EVENT = ("numuid", "nueid", "ncid", "cosmicid")
PRONG = ("electronid", "muonid", "protonid", "photonid", "pionid")


def table(columns, prefix, names):
    return np.stack([flat(columns[prefix + name]) for name in names], axis=1)


def test_the_default_job_copies_its_input_and_adds_scores():
    output = tcvn("run --model demo -s in.root -o out.root")
    before, after, expected = read("in.root"), read("out.root"), expected_scores(files.sample())
    assert_same_columns(after[before.fields], before)
    info = Classifier("demo").info
    scored = flat(after.tcvn_prong_status) == 0
    for prefix, names, attribute in (
        ("tcvn_", EVENT, "event"),
        ("tcvn_fine_", info.event.fine, "event_fine"),
        ("tcvn_prong_", PRONG, "prongs_coarse"),
        ("tcvn_prong_fine_", info.prong.fine, "prongs"),
    ):
        rows = scored if "prong" in prefix else slice(None)
        wanted = np.vstack([getattr(scores, attribute) for scores in expected])
        assert_array_equal(table(after, prefix, names)[rows], wanted)
    assert len(after.fields) == len(before.fields) + sum(len(it.fields) for it in info.outputs) + 2
    best = np.argmax([scores.event for scores in expected], axis=1)
    assert f"tcvn: slices scored = {ENTRIES}\n" in output
    assert f"tcvn: slices most like nue = {(best == 1).sum()}\n" in output
    assert "stand-in simulation" in output
    with uproot.open("out.root") as file:
        assert file.classname_of("slices") == "TTree"
        assert file["slices/hit_cell"].basket(0).block_compression_info[0][0] == "ZSTD"


@pytest.mark.parametrize("changes", ["source.chunkSize: 1", "services.scheduler.num_threads: 3"])
def test_scores_depend_on_neither_chunks_nor_threads(changes):
    tcvn("run --model demo in.root -o usual.root")
    tcvn("run in.root -o other.root", job=default_job(changes))
    assert_same_columns(read("other.root"), read("usual.root"))


@pytest.mark.parametrize("name", files.FORMATS)
def test_every_format_gives_the_same_scores(name, folder):
    source, slices = files.write(folder, name, 0, 8), files.sample(0, 8)
    tcvn(f"run --model demo {source}")
    with io.open_reader(source.with_suffix(f".tcvn{source.suffix}")) as reader:
        stored = reader.read().scores("tcvn")
    if name in files.WITHOUT_PRONGS:
        expected = [Classifier("demo").predict([own]) for own in slices.slice_maps]
        assert (stored.slices["status"] == 4).all()
    else:
        expected = expected_scores(slices)
        prongs = table(stored.prongs, "", PRONG)[stored.prongs["status"] == 0]
        assert_array_equal(prongs, np.vstack([scores.prongs_coarse for scores in expected]))
    assert_array_equal(table(stored.slices, "", EVENT), [scores.event for scores in expected])


def test_branches_under_other_names():
    slices = files.sample()
    files.write_ttree("other.root", slices, "t", hit_energy=None, gev=slices.arrays["hit_energy"])
    tcvn("run other.root", job=default_job("source.branches.hit_energy: gev"))
    with uproot.open("other.tcvn.root") as file:
        assert file["t/tcvn_nueid"].array().tolist() == [
            s.event[1] for s in expected_scores(slices)
        ]


def test_what_is_left_out_holds_minus_5_with_its_reason():
    hits = list(range(12))
    arrays = {
        "hit_plane": [hits, [], hits],
        "hit_cell": [hits, [], hits],
        "hit_view": [[plane % 2 for plane in hits], [], [plane % 2 for plane in hits]],
        "hit_energy": [[0.02] * 12, [], [0.02] * 12],
        "prong_energy": [[5.0, 0.1, *range(1, 10), 0.2, 99.0], [1.0], []],
        "assn_prong": [hits, [], []],
        "assn_hit": [hits, [], []],
    }
    job = Job("tcvn_reco.fcl", model="demo")
    scores = job.process(arrays)
    assert scores.tcvn_status.tolist() == [0, 1, 0]
    assert scores.tcvn_prong_status.tolist() == [[0, 2, *[0] * 9, 2, 1], [1], []]
    assert (scores.tcvn_numuid == -5).tolist() == [False, True, False]
    assert_array_equal(flat(scores.tcvn_prong_muonid) == -5, flat(scores.tcvn_prong_status) != 0)
    assert "prongs left out (past the model's limit) = 2" in str(job.report)


def test_arrays_in_memory_give_what_a_file_does():
    tcvn("run --model demo in.root -o out.root")
    job = Job("tcvn_reco.fcl", model="demo")
    scores = job.process(read("in.root"))
    assert_same_columns(scores, read("out.root")[scores.fields])
    assert len(job.process(read("in.root")[:0]).tcvn_nueid) == 0
    with pytest.raises(Error, match="has no branch hit_plane"):
        job.process({"event": [1]})


def test_embeddings_and_maps_are_written_on_request():
    job = """
        physics.producers.tcvn.embeddings: true
        outputs.out.outputCommands: ["keep pixelmap_*"]
    """
    tcvn("run in.root -o out.root", job=default_job(job))
    after, slices = read("out.root"), files.sample()
    expected = expected_scores(slices)
    assert_array_equal(after.tcvn_embedding, [scores.event_embedding for scores in expected])
    prongs = ak.flatten(after.tcvn_prong_embedding[after.tcvn_prong_status == 0])
    assert_array_equal(prongs, np.vstack([scores.prong_embeddings for scores in expected]))
    assert_array_equal(flat(after.pixelmap_map), slices.slice_maps.ravel())
    assert_array_equal(flat(after.pixelmap_prong_map), slices.prong_maps.ravel())


def test_two_models_side_by_side():
    other = write_other_model("other.safetensors")
    models = f"--model tcvn:demo --model alt:{other} --precision alt:int8"
    tcvn(f"run -c tcvn_two_models.fcl {models} in.root -o out.root")
    after, slices = read("out.root"), files.sample()
    for label, expected in (
        ("tcvn_", expected_scores(slices)),
        ("alt_", expected_scores(slices, other, precision="int8")),
    ):
        assert_array_equal(table(after, label, EVENT), [scores.event for scores in expected])
        assert_allclose(table(after, label, EVENT).sum(axis=1), 1, atol=1e-5)


def test_an_unknown_device_is_refused():
    assert "tpu" in tcvn("run --model demo --device tpu in.root", 9)


def test_a_job_imports_no_heavy_library_and_starts_no_thread():
    script = """
import os, sys
from tcvn_reco.cli import main
try:
    main(["run", "--model", "demo", "in.root"])
finally:
    heavy = {"torch", "matplotlib", "distributed", "h5py", "pandas", "rich"} & set(sys.modules)
    print("heavy:", sorted(heavy), "threads:", len(os.listdir("/proc/self/task")))
"""
    if not Path("/proc/self/task").exists():
        pytest.skip("needs /proc")
    clean = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, env=clean, check=True
    )
    assert done.stdout.endswith(b"heavy: [] threads: 1\n")
    assert done.stderr == b""


def test_a_terminal_shows_progress():
    ours, theirs = pty.openpty()
    line = [*COMMAND, "run", "--model", "demo", "in.root"]
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(line, stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True)
    shown = b""
    os.set_blocking(ours, False)
    with os.fdopen(ours, "rb") as terminal, os.fdopen(theirs):
        shown += terminal.read()
    assert f"{ENTRIES}/{ENTRIES}".encode() in shown
