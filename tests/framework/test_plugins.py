"""Users' own modules, found on the search path or through an entry point."""

import json
from pathlib import Path

import pytest
from support.jobs import ENTRIES, USER_MODULES, numbers_job, read, real_tcvn, tcvn

NUMBERS = (USER_MODULES / "Numbers_module.py").read_text()
MINE = numbers_job("physics.producers.n.module_type: Mine")


def test_the_first_folder_wins_and_an_edit_is_noticed():
    hashes = set()
    for offset in (100, 200):
        Path("Numbers_module.py").write_text(NUMBERS.replace("int = 0", f"int = {offset}"))
        tcvn("run", job=numbers_job())
        assert read("out.root", "n_value")[0] == offset
        history = json.loads(tcvn("info --json out.root"))["history"]
        hashes.add(history[0]["modules"]["n"]["source_sha256"])
    assert len(hashes) == 2


def test_an_entry_point(monkeypatch, folder):
    metadata = Path("site/my_modules-1.0.dist-info")
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-modules\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[tcvn_reco.modules]\nMine = my_modules:Numbers\n")
    Path("site/my_modules.py").write_text(NUMBERS)
    monkeypatch.syspath_prepend(folder / "site")
    tcvn("run", job=MINE)
    assert read("out.root", "n_value") == list(range(ENTRIES))
    assert "Mine" in tcvn("run --print-available-modules")
    assert "source_sha256" in tcvn("info out.root")


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("class Mine(:", 66, "SyntaxError"),
        ("\nimport no_such_library", 66, "Mine_module.py:2"),
        (NUMBERS, 9, "defines no class Mine"),
        ("class Mine: pass", 9, "is no Producer, Filter"),
        (NUMBERS.replace("Numbers", "Mine").replace("def produce", "def prodce"), 66, "abstract"),
        (NUMBERS.replace("Numbers", "Mine").replace('"prong", owner="', 'owner="'), 10, "twice"),
    ],
)
def test_a_broken_module(text, status, message):
    Path("Mine_module.py").write_text(text)
    assert message in tcvn("run", status, MINE)


def test_a_file_cannot_shadow_a_built_in_module():
    Path("RootOutput_module.py").write_text("raise SystemExit")
    assert "has the name of a built-in module" in tcvn("run", 9, numbers_job())


def test_listing_does_not_run_scripts_that_are_no_modules():
    Path("clean_module.py").write_text("open('ran', 'w').close()")
    Path("Broken_module.py").write_text("class Broken(Unknown): pass")
    lines = [line.split()[:2] for line in tcvn("run --print-available-modules").splitlines()]
    assert ["Broken", "broken"] in lines and ["Numbers", "producer"] in lines
    assert not Path("ran").exists()


def test_a_file_that_a_module_leaves_open_is_flushed():
    Path("Mine_module.py").write_text("""
from tcvn_reco.framework import Producer

shared = open("shared.txt", "w")

class Mine(Producer):
    def setup(self):
        self.own = open("own.txt", "w")

    def produce(self, chunk):
        for file in (shared, self.own):
            file.write(str(len(chunk)))
""")
    real_tcvn("run --no-output", job=MINE)
    assert Path("shared.txt").read_text() == Path("own.txt").read_text() == str(ENTRIES)
