"""The grid archive: built, moved, made read-only, and run by a Python that has no packages."""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from support import files
from support.jobs import assert_same_columns, listing, read, tcvn

from tcvn_reco.modelfile import DEMO

SCRIPT = Path(__file__).parents[2] / "grid/build_archive.py"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    subprocess.run([sys.executable, SCRIPT, folder], check=True)
    (archive,) = folder.glob("*.tar.gz")
    with tarfile.open(archive) as file:
        assert sum(member.size for member in file) < 150e6
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    top = (folder / "tcvn-grid").rename(folder / "moved (1)")
    subprocess.run(["chmod", "-R", "a-w", top], check=True)
    yield top
    subprocess.run(["chmod", "-R", "u+w", top], check=True)
    shutil.rmtree(folder)


def run(top, line, **environment):
    command = [Path(sys.executable).resolve(), "-S", top / "bin/tcvn", *line.split()]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_a_job_of_an_array_scores_as_the_installation_does(unpacked):
    files.write_ttree("other.root", files.sample(30, 33))
    files.write_h5caf("third.h5", files.sample(33, 36))
    Path("list").write_text("in.root\nother.root\nthird.h5\n")
    Path("models").mkdir()
    shutil.copy(DEMO, "models/ours")
    before = sorted(unpacked.rglob("*"))
    line = "run --model ours -S list --shard 0/2 -o out/%ifn"
    done = run(unpacked, line, FW_SEARCH_PATH="models")
    assert done.returncode == 0, done.stderr
    assert listing("out") == ["in.root", "third.h5"]
    assert sorted(unpacked.rglob("*")) == before, "root could write there, and must not need to"
    tcvn("run --model demo in.root -o expected.root")
    assert_same_columns(read("out/in.root"), read("expected.root"))


@pytest.mark.parametrize(
    "line", ["export demo -o model.pt", "run --model demo in.root --device cuda"]
)
def test_what_needs_torch_says_so(unpacked, line):
    assert not list(unpacked.glob("lib/torch*"))
    done = run(unpacked, line)
    assert done.returncode and "torch" in done.stderr and "Traceback" not in done.stderr


def test_the_progress_bar_has_its_libraries(unpacked):
    code = "import rich.progress as p\nwith p.Progress() as bar: bar.add_task('')"
    subprocess.run([sys.executable, "-SB", "-c", code], cwd=unpacked / "lib", check=True)


def test_another_python_is_refused(unpacked):
    shutil.copytree(unpacked / "bin", "top/bin")
    Path("top/python.txt").write_text("cpython-39-x86_64-linux-gnu\n")
    assert "needs cpython-39-x86_64-linux-gnu, and" in run(Path("top"), "info").stderr
