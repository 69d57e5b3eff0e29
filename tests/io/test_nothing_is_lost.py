"""Whatever happens to a job, earlier files stay as they were."""

import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import h5py
import pytest
from click.testing import CliRunner
from support import files

from tcvn_reco.cli import main
from tcvn_reco.errors import Error, InputError
from tcvn_reco.framework import Job, configure
from tcvn_reco.io import (
    Column,
    KeepRules,
    ReadError,
    WriteError,
    open_reader,
    open_writer,
    read_provenance,
)
from tcvn_reco.io.errors import reading
from tcvn_reco.storage import atomic
from tcvn_reco.storage.atomic import replacing


@pytest.fixture(params=["ttree.root", "prod5.h5"])
def source(request, tmp_path):
    return files.write(tmp_path, request.param)


@pytest.fixture
def earlier(source, tmp_path):
    path = tmp_path / "out" / f"scores{source.suffix}"
    path.parent.mkdir()
    path.write_text("earlier")
    return path


def run_script(script, *arguments):
    return subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=Path(files.__file__).parents[1],
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_an_input_is_never_the_output(source, link):
    output, content = source.with_stem("link") if link else source, source.read_bytes()
    if link:
        link(output, source)
    with pytest.raises(WriteError, match="it is the input"):
        files.copy(output, [source])
    assert source.read_bytes() == content


def test_names_that_cannot_be_the_output_are_refused(source, tmp_path):
    with pytest.raises(WriteError, match="not a regular file"):
        files.copy(tmp_path, [source])
    with pytest.raises(WriteError, match="cannot write"):
        files.copy(source / "below", [source])
    with pytest.raises(WriteError, match=f"end the name in {source.suffix}"):
        files.copy(source.with_suffix(".h5" if source.suffix == ".root" else ".root"), [source])


def test_a_failed_job_leaves_no_trace(source, earlier):
    with (
        pytest.raises(InputError, match=r"x_y needs shape \(24,\), got \(1,\)"),
        open_reader(source) as reader,
        open_writer(earlier, [reader], [Column("x", "y")]) as writer,
    ):
        writer.write(reader.read(), {"x_y": [1.0]})
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


def test_an_interrupted_job_keeps_its_work_under_another_name(source, earlier):
    with open_reader(source) as reader, open_writer(earlier, [reader]) as writer:
        writer.write(reader.read(0, 10), {})
        written = writer.finish({}, partial=True)
    assert written.path.name == f"{earlier.name}.partial"
    assert earlier.read_text() == "earlier"
    assert read_provenance(written.path)["complete"] is False
    with open_reader(written.path) as reader:
        assert len(reader) == 10


def test_a_killed_job_leaves_only_hidden_files_that_can_be_swept_up(source, earlier):
    script = """
import os, sys
from tcvn_reco import io
reader = io.open_reader(sys.argv[1])
writer = io.open_writer(sys.argv[2], [reader])
writer.write(reader.read(), {})
os.kill(os.getpid(), 9)
"""
    assert run_script(script, source, earlier).returncode == -9
    assert [path.read_text() for path in earlier.parent.glob("[!.]*")] == ["earlier"]
    unrelated = atomic.temporary_beside(earlier.with_stem("other"))
    atomic.remove_leftovers([earlier])
    assert set(earlier.parent.iterdir()) == {earlier, unrelated}


def test_a_full_disk_is_reported_wherever_it_strikes(source, earlier):
    script = """
import resource, sys
from support import files
from tcvn_reco.io import WriteError
for limit in (100, 5_000, 10_000, 20_000):
    for keep in (None, lambda entries: entries > 0):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        try:
            files.copy(sys.argv[2], [sys.argv[1]], keep=keep)
        except WriteError as error:
            print(error)
"""
    result = run_script(script, source, earlier)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [f"{earlier}: cannot write: File too large"] * 8
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


def test_replacing_is_all_or_nothing_and_writes_through_links(tmp_path):
    target, link = tmp_path / "new" / ("x" * 250), tmp_path / "link"
    link.symlink_to(target)
    with replacing(link) as temporary:
        temporary.write_text("first")
        assert not target.exists()
    with pytest.raises(ZeroDivisionError), replacing(link) as temporary:
        temporary.write_text(str(1 / 0))
    assert link.is_symlink()
    assert [path.read_text() for path in target.parent.iterdir()] == ["first"]


def test_a_misspelt_rule_is_refused():
    with pytest.raises(InputError, match='got "kep hit_"'):
        KeepRules(["kep hit_"])


def test_a_replaced_file_keeps_its_permissions_and_a_protected_one_stays(source, earlier):
    earlier.chmod(0o640)
    files.copy(earlier, [source])
    assert earlier.stat().st_mode & 0o777 == 0o640
    earlier.chmod(0o440)
    with pytest.raises(WriteError, match="write-protected"):
        files.copy(earlier, [source])


@pytest.mark.parametrize("name", ["ttree.root", "trimmed.h5"])
@pytest.mark.parametrize(
    "line",
    [
        "run -c tcvn_reco.fcl --model demo -o RAW OTHER",
        "run -c tcvn_reco.fcl --model demo -T RAW OTHER",
        "fhicl-dump tcvn_reco.fcl -o RAW",
    ],
)
def test_no_command_replaces_an_event_file_that_is_not_ours(tmp_path, monkeypatch, line, name):
    monkeypatch.chdir(tmp_path)
    raw, other = files.write(tmp_path, name).rename("RAW"), files.write(tmp_path, name, 0, 2)
    content = raw.read_bytes()
    result = CliRunner().invoke(main, line.replace("OTHER", other.name).split())
    assert result.exit_code and "tcvn did not write" in result.output
    assert raw.read_bytes() == content
    assert {path.name for path in tmp_path.iterdir()} == {"RAW", other.name}


def test_a_file_that_appears_during_the_job_is_not_replaced(source, earlier):
    with open_reader(source) as reader, open_writer(earlier, [reader]) as writer:
        writer.write(reader.read(), {})
        shutil.copy(source, earlier)
        with pytest.raises(WriteError, match="tcvn did not write"):
            writer.finish({})
    assert earlier.read_bytes() == source.read_bytes()


def test_the_temporary_file_of_a_live_job_is_not_swept_up(source, earlier):
    with open_reader(source) as reader, open_writer(earlier, [reader]) as writer:
        writer.write(reader.read(), {})
        before = set(earlier.parent.iterdir())
        atomic.remove_leftovers([earlier])
        assert set(earlier.parent.iterdir()) == before
        assert writer.finish({}).entries == 24


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda path, other: path.unlink(), "deleted"),
        (lambda path, other: other.replace(path), "replaced"),
        (lambda path, other: path.write_bytes(other.read_bytes()), "replaced"),
    ],
    ids=["deleted", "renamed over", "rewritten"],
)
def test_an_input_that_changes_during_a_job_is_an_error(source, earlier, change, cause):
    other = files.write(source.parent, source.name.removeprefix("0_24_"), 24, 48)
    config = configure("tcvn_reco.fcl", model="demo", inputs=[source], outputs=[earlier])
    config["source"]["chunkSize"] = 9
    job = Job(config)

    def progress(done, total):
        if done == 9:
            change(source, other)

    with pytest.raises(Error, match=f"{source.name}: the file was {cause}"):
        job.run(progress)
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


def test_a_writer_notices_that_its_input_was_replaced(source, earlier):
    with open_reader(source) as reader, open_writer(earlier, [reader]) as writer:
        writer.write(reader.read(), {})
        files.write(source.parent, source.name.removeprefix("0_24_"), 24, 48).replace(source)
        with pytest.raises(ReadError, match="replaced"):
            writer.finish({})
    assert earlier.read_text() == "earlier"


def test_only_a_broken_checksum_is_called_corrupt():
    for error, corrupt in ((zlib.error("incorrect data check"), True), (KeyError("x"), False)):
        with pytest.raises(ReadError) as caught, reading(Path("a.root")):
            raise error
        assert ("corrupt" in str(caught.value)) == corrupt


def test_our_own_output_is_replaced_though_it_is_open_or_cut_short(source, earlier):
    files.copy(earlier, [source])
    with open_reader(earlier):
        files.copy(earlier, [source])
    earlier.write_bytes(earlier.read_bytes()[:-10])
    assert files.copy(earlier, [source]).entries == 24


@pytest.mark.parametrize("options", ["-o out.h5 -T part.h5", "-c tcvn_scores_only.fcl -o part.h5"])
def test_a_file_that_an_input_links_to_is_not_replaced(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    part = files.copy("part.h5", [files.write(tmp_path, "trimmed.h5", 0, 4)]).path
    before = part.read_bytes()
    files.write_datasets("in.h5", {"cvnmap": h5py.ExternalLink("part.h5", "cvnmap")})
    result = CliRunner().invoke(main, ["run", "--model", "demo", "in.h5", *options.split()])
    assert result.exit_code
    assert "part.h5" in result.output
    with pytest.raises(WriteError, match="an input has data in it"):
        files.copy(part, ["in.h5"], scores_only=True)
    assert part.read_bytes() == before
