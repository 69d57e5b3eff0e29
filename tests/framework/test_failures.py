"""After an error or a signal, what was done is kept and nothing passes for finished."""

import resource
import shutil
import signal
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import files
from support.jobs import (
    ENTRIES,
    default_job,
    listing,
    numbers_job,
    pot_of,
    read,
    real_tcvn,
    tcvn,
)

from tcvn_reco import Error, io
from tcvn_reco.framework import Analyzer, Job, configure

EARLIER = b"an earlier output"


@pytest.fixture
def earlier_output():
    Path("out.root").write_bytes(EARLIER)
    yield
    assert Path("out.root").read_bytes() == EARLIER


def signalling(*names, changes=""):
    return numbers_job(f"""
        source.chunkSize: 5
        physics.analyzers.s: {{ module_type: Signaller signals: [{", ".join(names)}] entry: 10 }}
        physics.stream: [s, out]
        {changes}
    """)


@pytest.mark.parametrize("chunk_size", [1, 5, 1000])
def test_a_failure_names_module_and_record_and_keeps_what_came_before(chunk_size, earlier_output):
    job = numbers_job(f"physics.producers.n.failOn: [13, 20]  source.chunkSize: {chunk_size}")
    output = tcvn("run", 1, job)
    run, event = (read("in.root", key)[13] for key in ("run", "event"))
    assert f'producer "n" (Numbers) failed on entry 13 of in.root (run {run}, ' in output
    assert f"event {event}, " in output
    assert "KeyError: 'unlucky' (at " in output and "Numbers_module.py:" in output
    assert listing() == ["in.root", "job.fcl", "out.root", "out.root.partial"]
    assert read("out.root.partial", "n_value") == list(range(13))
    assert pot_of("out.root.partial") is None
    info = tcvn("info out.root.partial")
    assert "complete: NO" in info and "13 of 24 slices read" in info and "unlucky" in info


def test_a_job_on_a_partial_output_says_so():
    tcvn("run", 1, numbers_job("physics.producers.n.failOn: [3]"))
    assert "stopped early" in tcvn("run --model demo out.root.partial -o scored.root")


def test_outputs_of_finished_inputs_keep_their_names():
    files.write_ttree("short.root", files.sample(0, 4))
    tcvn("run short.root in.root -o %ifb.n.root", 1, numbers_job("physics.producers.n.failOn: [9]"))
    assert listing() == ["in.n.root.partial", "in.root", "job.fcl", "short.n.root", "short.root"]


@pytest.mark.parametrize("category", ["KeyError", "LookupError"])
def test_skip_event_drops_only_that_record(category):
    job = f"physics.producers.n.failOn: [0, 13]  services.scheduler.SkipEvent: [{category}]"
    output = tcvn("run", job=numbers_job(job))
    assert read("out.root", "n_value") == [e for e in range(ENTRIES) if e not in (0, 13)]
    assert "skipped after an exception = 2" in output and "entry 13 of" in output
    assert pot_of("out.root") == 3e20
    assert "24 of 24 slices read, 2 skipped" in tcvn("info out.root")


def test_many_skipped_records_do_not_hide_the_note_on_exposure():
    job = f"physics.producers.n.failOn: {list(range(22))}  services.scheduler.SkipEvent: [KeyError]"
    output = tcvn("run -n 23", job=numbers_job(job))
    assert "more notes are not shown" in output and "exposure was left out" in output


@pytest.mark.parametrize("column", ["hit_energy", "prong_energy"])
def test_a_slice_with_nan_stops_the_job_or_is_skipped(column):
    slices = files.sample()
    spoilt = slices.arrays[column] * np.where(np.arange(ENTRIES) == 7, np.nan, 1)
    files.write_ttree("nan.root", slices, **{column: ak.values_astype(spoilt, np.float32)})
    assert "failed on entry 7 of nan.root" in tcvn("run --model demo nan.root", 1)
    tcvn("run nan.root", job=default_job("services.scheduler.SkipEvent: [Error]"))
    tcvn("run --model demo in.root")
    scores = read("in.tcvn.root", "tcvn_nueid")
    assert read("nan.tcvn.root.partial", "tcvn_nueid") == scores[:7]
    assert read("nan.tcvn.root", "tcvn_nueid") == scores[:7] + scores[8:]


@pytest.mark.parametrize("hook", ["begin_job", "analyze", "end_subrun", "end_job"])
def test_a_failing_hook_leaves_no_final_name_and_the_job_is_still_ended(hook, earlier_output):
    ended = []

    def fail(*_):
        raise RuntimeError("broken")

    def analyzer(**hooks):
        return {"module_type": type("A", (Analyzer,), {"analyze": lambda *_: None} | hooks)}

    Path("job.fcl").write_text(numbers_job("physics.stream: [a, b, out]"))
    config = configure("job.fcl")
    config["physics"]["analyzers"] = {
        "a": analyzer(end_job=lambda _: ended.append(True)),
        "b": analyzer(**{hook: fail}),
    }
    with pytest.raises(Error, match=r'analyzer "b" \(A\) failed .*RuntimeError: broken') as caught:
        Job(config).run()
    assert (caught.value.exit_code, ended) == (1, [True])


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGQUIT", "SIGUSR2"])
def test_a_signal_ends_the_job_after_the_chunk_in_flight(name, earlier_output):
    output = real_tcvn("run", 128 + signal.Signals[name], signalling(name))
    assert f"stopped by {name}" in output
    assert read("out.root.partial", "n_value") == list(range(15))
    assert io.read_provenance("out.root.partial")["history"][-1]["stopped"] == f"stopped by {name}"


def test_a_signal_need_not_be_an_error(earlier_output):
    real_tcvn("run", 0, signalling("SIGTERM", changes="services.scheduler.errorOnSIGINT: false"))
    assert len(read("out.root.partial")) == 15


def test_a_second_interrupt_aborts_at_once(earlier_output):
    real_tcvn("run", 130, signalling("SIGINT", "SIGINT"))
    assert listing() == ["in.root", "job.fcl", "out.root", "signalled"]


def test_kill_9_leaves_only_a_hidden_file(earlier_output):
    real_tcvn("run", -9, signalling("SIGKILL"))
    visible = [name for name in listing() if not name.startswith(".")]
    assert visible == ["in.root", "job.fcl", "out.root", "signalled"]


def test_a_full_disk(earlier_output):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    shutil.copy(io.EXAMPLE_FILE, "in.root")
    output = real_tcvn("run", 1, numbers_job(), preexec_fn=limit_file_size)
    assert "out.root: cannot write: File too large" in output
    assert listing() == ["in.root", "job.fcl", "out.root"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "the file is empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"run,event\n1,2\n", "neither a ROOT nor an HDF5 file"),
    ],
)
def test_a_bad_input_stops_the_job_before_any_is_scored(spoil, message, earlier_output):
    Path("bad.root").write_bytes(spoil(Path("in.root").read_bytes()))
    output = tcvn("run --model demo in.root bad.root -o out.root", 20)
    assert "bad.root: " in output and message in output and "TrigReport" not in output


def test_a_missing_branch_is_named():
    files.write_ttree("bad.root", files.sample(), hit_view=None)
    assert "has no branch hit_view" in tcvn("run --model demo bad.root", 9)


def _with_many_prongs(path):
    energies = files.sample().arrays["prong_energy"].tolist()
    energies[13] = [1.0] * 1001
    files.write_ttree(path, files.sample(), prong_energy=energies)


def _with_an_absurd_count(path):
    counts = files.sample().prong_counts.copy()
    counts[13] = 2 * 10**9
    no_lists = {name: None for name in files.sample().arrays if name.startswith("prong_")}
    files.write_ttree(path, files.sample(), nprong=counts, **no_lists)


def _with_a_nan_pixel(path):
    maps = files.sample().slice_maps.astype(np.float32)
    maps[13, 0, 0, 0] = np.nan
    files.write_trimmed(path, files.sample(), cvnmap=maps)


def _with_a_bad_index(path):
    with h5py.File(files.write_sparse(path, files.sample()), "r+") as file:
        file["prong_compressed_index"][13] = 5, 1


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("bad.root", _with_many_prongs, "1001 prongs; the limit"),
        ("bad.root", _with_an_absurd_count, "2000000000 prongs; the limit"),
        ("bad.h5", _with_a_nan_pixel, "the pixel value nan"),
        ("bad.h5", _with_a_bad_index, "gives rows 5 to 1"),
    ],
)
def test_a_bad_slice_is_blamed_and_skipped_alone(name, write, cause):
    write(name)
    output = tcvn(f"run {name} --model demo -o stopped%ife", 1)
    assert "failed on entry 13 " in output and cause in output
    assert f"stopped{Path(name).suffix}.partial (13 records)" in output

    job = """
        services.scheduler.SkipEvent: [ReadError]
        outputs.friend: { module_type: RootOutput fileName: "friend.root" scoresOnly: true }
        physics.stream: [out, friend]
    """
    tcvn(f"run {name} -o out:out%ife", job=default_job(job))
    others = np.arange(ENTRIES) != 13
    assert_array_equal(np.array(read("friend.root", "tcvn_nueid")) >= 0, others)
    with io.open_reader(f"out{Path(name).suffix}") as reader:
        copied = reader.read().maps().slices.to_dense()
    assert_array_equal(copied, files.sample().slice_maps[others])
