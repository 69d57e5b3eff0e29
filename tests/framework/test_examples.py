"""The tutorial's module, and the example of a job built in Python."""

import runpy
from pathlib import Path

import pytest
from support.jobs import read, tcvn

from tcvn_reco.io import EXAMPLE_FILE

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "python"


@pytest.mark.parametrize("name", ["ElectronEnergy_module.py", "electron_energy.fcl"])
def test_the_tutorial_shows_the_example(name):
    assert (EXAMPLES / name).read_text() in (ROOT / "docs" / "modules.md").read_text()


def test_the_tutorial(monkeypatch):
    monkeypatch.setenv("TCVN_MODULE_PATH", str(EXAMPLES))
    monkeypatch.setenv("FHICL_FILE_PATH", str(EXAMPLES))
    job = '#include "electron_energy.fcl"\nphysics.producers.electrons.minScore: 0.02'
    tcvn("run --model demo -s in.root -o out.root", job=job)
    for entry in read("out.root").tolist():
        prongs = zip(entry["prong_energy"], entry["tcvn_prong_electronid"], strict=True)
        expected = sum(energy for energy, score in prongs if score > 0.02)
        assert entry["electrons_energy"] == pytest.approx(expected)


def test_a_pipeline_on_a_file_and_on_arrays():
    scores = runpy.run_path(str(EXAMPLES / "pipeline.py"))["products"].tcvn_nueid.tolist()
    assert [score is not None for score in scores] == (read(EXAMPLE_FILE).vertex_z < 3000).tolist()
    assert [s for s in scores if s is not None] == read("upstream.root", "tcvn_nueid")
    assert None in scores
