"""What a production refuses, skips and reports. These run in one process."""

import os
import shutil
import time
from pathlib import Path

import pytest
from support import files
from support.jobs import default_job, listing, numbers_job, read, tcvn, write_other_model

from tcvn_reco import errors
from tcvn_reco.framework import Job
from tcvn_reco.modelfile import DEMO
from tcvn_reco.production import Production

RESUME = "run --model demo a.root b.root -o out/%ifn --resume"


@pytest.fixture(autouse=True)
def inputs(folder):
    files.write_ttree("a.root", files.sample(0, 3))
    files.write_ttree("b.root", files.sample(3, 5))


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-j 2 -o all.root", 89, "needs a placeholder"),
        ("-j 2 -n 5", 89, "reads whole files"),
        ("-j 2 other/a.root", 9, 'of a.root and output "out" of other/a.root would both be'),
        ("-j 2 a.tcvn.root", 9, "would replace the input a.tcvn.root"),
        ("-j 2 --scheduler tcp://127.0.0.1:0", 89, "leave out -j"),
        ("--batch slurm", 89, "--batch needs -j"),
        ("--batch slurm -j 2", 89, "--batch needs --listen"),
        ("--batch-option queue=long", 89, "need --batch"),
        ("--shard 2/2", 89, "counts I from 0"),
        ("--shard 1", 88, "expected I/N"),
        ("--shard 0/2 -o all.root", 89, "needs a placeholder"),
        ("--shard 1/3 other/a.root", 9, "would both be"),
    ],
)
def test_refused_at_the_start(options, status, message):
    assert message in tcvn(f"run --model demo a.root b.root {options}", status)
    assert listing() == ["a.root", "b.root", "in.root"]


def test_shards_take_every_file_once():
    for index, written in enumerate([["a.root", "in.root"], ["b.root"]]):
        tcvn(f"run a.root b.root in.root --shard {index}/2 -o {index}/%ifn", job=numbers_job())
        assert listing(str(index)) == written
    assert "files done = 0" in tcvn("run a.root --shard 1/2 -o %ifb.n.root", job=numbers_job())


def test_one_process_suits_any_job():
    tcvn("run a.root b.root -j 1 -n 4", job=numbers_job())
    assert read("out.root", "n_value") == [0, 1, 2, 0]


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    assert 'pip install ".[dask]"' in tcvn("run --model demo a.root -j 2", 1)


def test_bad_files_are_listed_and_only_they_are_done_again():
    Path("a.root").rename("good.root")
    Path("a.root").write_bytes(Path("good.root").read_bytes()[:2000])
    output = tcvn(f"{RESUME} missing.root", 1)
    assert "2 of 3 files failed:\n  a.root: " in output and "missing.root: No such file" in output
    assert listing("out") == ["b.root"]
    Path("good.root").rename("a.root")
    output = tcvn(RESUME)
    assert "files done = 1" in output and "files already done = 1" in output


def spoil_output():
    Path("out/a.root").write_bytes(Path("out/a.root").read_bytes()[:-100])


@pytest.mark.parametrize(
    ("change", "options", "redone"),
    [
        (lambda: None, "", 0),
        (lambda: None, "--nthreads 2 --timing", 0),
        (lambda: None, "--precision int8", 2),
        (lambda: os.utime("a.root", (1, 1)), "", 1),
        (lambda: Path("out/a.root").unlink(), "", 1),
        (spoil_output, "", 1),
        (lambda: shutil.copy("out/b.root", "out/a.root"), "", 1),
    ],
)
def test_resume_skips_only_what_matches(change, options, redone):
    tcvn(RESUME.removesuffix("--resume"))
    change()
    assert f"files done = {redone}\n" in tcvn(f"{RESUME} {options}")
    assert len(read("out/a.root", "tcvn_nueid")) == 3


def test_resume_notices_other_weights_under_the_same_name():
    shutil.copy(DEMO, "model")
    job = default_job("physics.producers.tcvn.model: model")
    tcvn("run a.root --resume", job=job)
    write_other_model("model")
    assert "files done = 1\n" in tcvn("run a.root --resume", job=job)


def test_cpu_time_in_one_process_is_counted_once():
    before = time.process_time()
    report = Production(Job("tcvn_reco.fcl", model="demo", inputs=["a.root", "b.root"])).run()
    assert 0 < report.cpu <= time.process_time() - before


def test_names_with_run_numbers():
    run = read("a.root", "run")[0]
    for done in (1, 0):
        output = tcvn("run a.root -o %r/%ifn --resume", job=numbers_job())
        assert f"files done = {done}\n" in output
    assert read(f"{run}/a.root", "n_value") == [0, 1, 2]


def test_resume_notices_that_two_outputs_swapped_names():
    def job(full, scores):
        return default_job(
            f"""
            outputs.out.fileName: "{full}/%ifn"
            outputs.few: {{ module_type: RootOutput fileName: "{scores}/%ifn" scoresOnly: true }}
            physics.second: [few]
        """
            + "physics.end_paths: @erase"
        )

    tcvn("run a.root --resume", job=job("x", "y"))
    assert "files done = 1\n" in tcvn("run a.root --resume", job=job("y", "x"))
    assert "hit_cell" in read("y/a.root").fields
