"""The engine, built for aarch64 and run under QEMU, against this machine's. See `make test-arm`.

It needs Debian's g++-aarch64-linux-gnu and qemu-user, so the usual test run does not collect it.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.models import TINY, make_model, random_slice
from support.sparse import instruction_set

from tcvn_reco import Classifier

SOURCES = Path(__file__).parents[3] / "csrc"
ODD_WIDTHS = {"stem_channels": 21, "growth": 18, "bottleneck": 35, "embedding": 19, "width": 22}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("arm") / "score"
    folders = ("sparse", "cpu", "engine", "tcvn")
    files = [file for folder in folders for file in (SOURCES / folder).glob("*.cpp")]
    compiler = ["aarch64-linux-gnu-g++", "-std=c++17", "-O2", "-static", f"-I{SOURCES}"]
    main = Path(__file__).with_name("score.cpp")
    subprocess.run([*compiler, main, *files, "-o", path], check=True)
    return path


@pytest.fixture(scope="module", params=["demo", "odd widths"])
def model(request, tmp_path_factory):
    if request.param == "demo":
        return Classifier("demo").info.path
    make_model(TINY, **ODD_WIDTHS).save(path := tmp_path_factory.mktemp("arm") / "model")
    return path


def embeddings(program, model, precision, maps, cpu, isa):
    done = subprocess.run(
        ["qemu-aarch64", "-cpu", cpu, program, model, precision],
        input=maps.astype(np.float32).tobytes(),
        stdout=subprocess.PIPE,
        env=os.environ | {"TCVN_ISA": isa},
        check=True,
    )
    return np.frombuffer(done.stdout, np.float32).reshape(len(maps), -1)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("int8", 0.02)])
@pytest.mark.parametrize(
    ("cpu", "isa"), [("cortex-a72", ""), ("neoverse-n1", "dotprod")], ids=["NEON", "sdot"]
)
def test_arm_gives_the_same_embeddings(program, model, precision, tolerance, cpu, isa):
    maps = random_slice(0, prongs=2)
    with instruction_set("baseline"):  # which rounds weights as Arm does
        scores = Classifier(model, precision=precision).predict(maps, embeddings=True)
    expected = np.vstack([scores.event_embedding, scores.prong_embeddings])
    actual = embeddings(program, model, precision, maps, cpu, isa)
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)
