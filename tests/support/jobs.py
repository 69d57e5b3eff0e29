"""Run `tcvn` in a scratch folder that holds `in.root`, and read what it writes."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import safetensors
import uproot
from click.testing import CliRunner
from support import files

from tcvn_reco import Classifier, modelfile
from tcvn_reco.cli import main

ENTRIES = 24
POT = (np.array([3e20]), np.array([0.0, 1.0]))
USER_MODULES = Path(__file__).with_name("user_modules")
COMMAND = [sys.executable, "-m", "tcvn_reco"]


def write_input(path):
    """A file with the slices and exposure of `in.root`. It is no copy, so the two may be merged."""
    return files.write_ttree(path, files.sample(0, ENTRIES), objects={"TotalPOT": POT})


@pytest.fixture(scope="session")
def small_input(tmp_path_factory):
    return write_input(tmp_path_factory.mktemp("input") / "in.root")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, small_input):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TCVN_MODULE_PATH", f".:{USER_MODULES}")
    monkeypatch.delenv("FHICL_FILE_PATH", raising=False)
    shutil.copy(small_input, "in.root")
    return tmp_path


def tcvn(line, status=0, job=None):
    """Run a command in this process and return what it printed. `job` is a job file's text."""
    result = CliRunner().invoke(main, _arguments(line, job), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def real_tcvn(line, status=0, job=None, **options):
    """The same, through a process of its own."""
    done = subprocess.run(
        COMMAND + _arguments(line, job), capture_output=True, text=True, timeout=300, **options
    )
    output = done.stdout + done.stderr
    assert done.returncode == status, output
    assert "Traceback" not in output, output
    return output


def _arguments(line, job):
    if job is not None:
        Path("job.fcl").write_text(job)
    return shlex.split(line) + ([] if job is None else ["-c", "job.fcl"])


def default_job(changes):
    return f'#include "tcvn_reco.fcl"\nphysics.producers.tcvn.model: demo\n{changes}\n'


def numbers_job(changes=""):
    """A job without a network, which adds each record's entry number as `n_value`."""
    return f"""
        process_name: Numbering
        source.fileNames: ["in.root"]
        physics.producers.n: {{ module_type: Numbers }}
        physics.reco: [n]
        physics.stream: [out]
        outputs.out: {{ module_type: RootOutput fileName: "out.root" }}
        {changes}
    """


def read(path, column=None):
    """A tree as an awkward array, or one column as a list."""
    with uproot.open(path) as file:
        return file["slices"][column].array().tolist() if column else file["slices"].arrays()


def pot_of(path):
    with uproot.open(path) as file:
        return file["TotalPOT"].values()[0] if "TotalPOT" in file else None


def listing(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def assert_same_columns(first, second):
    assert first.fields == second.fields
    for name in first.fields:
        assert first[name].tolist() == second[name].tolist(), name


def expected_scores(slices, model="demo", **options):
    """Slice by slice from dense maps. No example slice has over ten prongs, but some are blank."""
    classifier, prongs = Classifier(model, **options), slices.prong_maps
    filled = prongs.any(axis=(1, 2, 3))
    return [
        classifier.predict([own, *prongs[filled & (slices.prong_owners == entry)]], embeddings=True)
        for entry, own in enumerate(slices.slice_maps)
    ]


def flat(column):
    return ak.to_numpy(ak.ravel(column))


def write_other_model(path):
    """The shipped model with its weights changed a little."""
    with safetensors.safe_open(modelfile.DEMO, "numpy") as file:
        description = json.loads(file.metadata()["tcvn_reco"])
    tensors = modelfile.ModelFile.read("demo").tensors()
    changed = {name: 1.02 * tensor for name, tensor in tensors.items()}
    Path(path).write_bytes(modelfile.serialise(description, changed).contents)
    return path
