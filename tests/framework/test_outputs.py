"""Names of outputs, the columns they keep, exposure and provenance."""

import gc
import hashlib
import json
import os
import shutil
import weakref
from pathlib import Path

import h5py
import numpy as np
import pytest
import uproot
from support import files
from support.jobs import (
    ENTRIES,
    POT,
    assert_same_columns,
    default_job,
    listing,
    numbers_job,
    pot_of,
    read,
    tcvn,
    write_input,
    write_other_model,
)

import tcvn_reco
from tcvn_reco import io
from tcvn_reco.framework import Field, Job, Producer, configure
from tcvn_reco.modelfile import DEMO


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("%ifb.x%ife", "a.b.x.root"),
        ("new/deep/%ifn", "new/deep/a.b.root"),
        ("%ifd/%p_%l.root", "data/Numbering_out.root"),
        ("r%r_s%s_R%5R_S%03S_100%%.root", "r7_s3_R00012_S001_100%.root"),
    ],
)
def test_placeholders(pattern, name):
    Path("data").mkdir()
    files.write_ttree("data/a.b.root", files.sample(0, 3), run=[12, 7, 7], subrun=[1, 4, 3])
    tcvn(f"run data/a.b.root -o {pattern}", job=numbers_job())
    assert read(name, "n_value") == [0, 1, 2]


def test_inputs_are_merged_unless_the_name_depends_on_them():
    write_input("b.root")
    tcvn("run in.root b.root -o merged.root", job=numbers_job())
    tcvn("run in.root b.root -o each/%ifn", job=numbers_job())
    assert (len(read("merged.root")), pot_of("merged.root")) == (2 * ENTRIES, 6e20)
    for name in ("each/in.root", "each/b.root"):
        assert (len(read(name)), pot_of(name)) == (ENTRIES, 3e20)


def test_a_filter_keeps_exposure_whole_and_a_partial_read_leaves_it_out():
    rejecting = """
        physics.filters.f: { module_type: Multiples of: 1 }
        physics.reco: ["!f", n]
        outputs.out.SelectEvents: [reco]
    """
    tcvn("run", job=numbers_job(rejecting))
    assert (read("out.root", "n_value"), pot_of("out.root")) == ([], 3e20)
    for option in ("-n 23", "--nskip 1"):
        assert "exposure was left out" in tcvn(f"run {option}", job=numbers_job())
        assert pot_of("out.root") is None
        assert "exposure was left out" in tcvn("info out.root")


def test_empty_inputs_count_once_when_a_list_is_split():
    for name, pot in (("first", 1.0), ("second", 2.0), ("third", 4.0)):
        exposure = {"TotalPOT": (np.array([pot * 1e20]), POT[1])}
        files.write_ttree(f"{name}.root", files.sample(0, 0), objects=exposure)
    write_input("other.root")
    line = "run first.root in.root second.root other.root third.root"
    assert "nothing to read of other.root" in tcvn(f"{line} -n {ENTRIES}", job=numbers_job())
    assert pot_of("out.root") == 1e20 + 3e20 + 2e20
    tcvn(f"{line} --nskip {ENTRIES}", job=numbers_job())
    assert pot_of("out.root") == 3e20 + 4e20


def test_a_tree_without_entries_is_valid():
    files.write_ttree("empty.root", files.sample(0, 0))
    tcvn("run --model demo empty.root")
    assert read("empty.tcvn.root", "tcvn_prong_muonid") == []


@pytest.mark.parametrize(
    "line",
    [
        "in.root -o in.root",
        "in.root -o %ifn",
        "in.root -o symbolic.root",
        "symbolic.root -o in.root",
        "in.root -o hard.root",
        "in.root -T ./in.root",
        "in.root -o model.safetensors",
        "in.root -o job.fcl",
        "-S list -o list",
        "in.root --config-out job.fcl",
        "-S list --debug-config list",
    ],
)
def test_nothing_that_the_job_reads_is_replaced(line):
    Path("symbolic.root").symlink_to("in.root")
    os.link("in.root", "hard.root")
    Path("list").write_text("in.root")
    Path("job.fcl").write_text(default_job(""))
    shutil.copy(DEMO, "model.safetensors")
    before = {name: Path(name).read_bytes() for name in listing()}
    assert "would replace" in tcvn(f"run -c job.fcl --model model.safetensors {line}", 9)
    assert {name: Path(name).read_bytes() for name in listing()} == before


def test_two_outputs_may_not_share_a_file():
    line = "run -c tcvn_selection.fcl --model demo in.root -o nue:x.root -o numu:./x.root"
    assert "would both be written to" in tcvn(line, 9)


@pytest.mark.parametrize(
    ("rules", "kept", "dropped"),
    [
        (["keep *"], "hit_cell tcvn_nueid", "pixelmap_map pixelmap_prong_map"),
        (["drop hit_*", "drop tcvn*fine*"], "run tcvn_nueid", "hit_cell tcvn_prong_fine_muon"),
        (["drop *", "keep run", "keep tcvn_n??id"], "run tcvn_nueid", "event tcvn_numuid"),
        (["keep pixelmap_*"], "hit_cell pixelmap_map pixelmap_prong_map", ""),
        (["keep *", "drop *_tcvn_prong_*"], "tcvn_nueid prong_energy", "tcvn_prong_muonid"),
    ],
)
def test_output_commands(rules, kept, dropped):
    tcvn("run in.root -n 3", job=default_job(f"outputs.out.outputCommands: {json.dumps(rules)}"))
    columns = set(read("in.tcvn.root").fields)
    assert columns >= set(kept.split()) and not columns & set(dropped.split())


def test_a_rule_that_matches_nothing_is_reported():
    job = numbers_job('outputs.out.outputCommands: ["drop hits_*"]')
    assert '"drop hits_*" matches no column' in tcvn("run", job=job)


def test_a_scores_only_output_has_every_entry():
    job = """
        physics.filters.two: { module_type: Multiples of: 2 }
        physics.reco: [two, pixelmap, tcvn]
        outputs.out.scoresOnly: true
    """
    tcvn("run in.root --nskip 2 -n 4 -o friend.root", job=default_job(job))
    friend = read("friend.root")
    assert "hit_cell" not in friend.fields
    assert friend.event.tolist() == read("in.root", "event")
    assert friend.tcvn_status.tolist() == [6, 6, 0, 5, 0, 5] + [6] * (ENTRIES - 6)
    assert ((friend.tcvn_nueid == -5) == (friend.tcvn_status != 0)).to_numpy().all()
    assert list(map(len, friend.tcvn_prong_muonid)) == files.sample().prong_counts.tolist()


def test_provenance_is_enough_to_run_the_job_again():
    tcvn("run --model demo in.root --precision int8 -o out.root")
    (process,) = json.loads(tcvn("info --json out.root"))["history"]
    assert process["name"] == "TCVNReco"
    assert process["versions"]["tcvn-reco"] == tcvn_reco.__version__
    assert process["versions"]["uproot"] == uproot.__version__
    model = process["modules"]["tcvn"]
    assert model["model_sha256"] == hashlib.sha256(DEMO.read_bytes()).hexdigest()
    assert model["precision"] == "int8"
    assert model["model_sha256"] in tcvn("info out.root")
    tcvn("run -o again.root", job=tcvn("info --config out.root"))
    assert_same_columns(read("again.root"), read("out.root"))


@pytest.mark.parametrize("name", ["ttree.root", "rntuple.root", "prod5.h5", "sparse.h5"])
def test_scoring_again_keeps_both_sets(name, folder):
    source, suffix = files.write(folder, name, 0, 6), Path(name).suffix
    write_other_model("other.safetensors")
    tcvn(f"run --model demo {source} -o once{suffix}")
    tcvn(f"run -c tcvn_rescore.fcl --model other.safetensors once{suffix} -o twice{suffix}")
    info = json.loads(tcvn(f"info --json twice{suffix}"))
    assert [process["name"] for process in info["history"]] == ["TCVNReco", "TCVNRescore"]
    with tcvn_reco.io.open_reader(f"once{suffix}") as once:
        first = once.read()["tcvn_nueid"]
    with tcvn_reco.io.open_reader(f"twice{suffix}") as twice:
        assert (twice.read()["tcvn_nueid"] == first).all()
        assert (twice.read()["retcvn_nueid"] != first).any()


def test_reusing_a_label_or_a_process_name_says_what_to_do():
    tcvn("run --model demo in.root -n 2 -o once.root")
    output = tcvn("run --model demo once.root --process-name Other", 9)
    assert 'labelled "tcvn"; give the module another label' in output
    output = tcvn("run -c tcvn_rescore.fcl --model demo once.root --process-name TCVNReco", 9)
    assert "give this job another name, with process_name or --process-name" in output


def test_info_on_other_files():
    assert hashlib.sha256(DEMO.read_bytes()).hexdigest() in tcvn("info demo")
    assert tcvn("info demo") == tcvn(f"info {DEMO}")
    assert "slices: 24" in tcvn("info in.root") and "did not write" in tcvn("info in.root")
    assert f"version: {tcvn_reco.__version__}" in tcvn("info") and "compiler" in tcvn("info")
    assert "No such file" in tcvn("info missing.root", 1)
    assert "needs a file that tcvn run wrote" in tcvn("info --config in.root", 1)


def test_a_chunk_is_freed_without_the_garbage_collector():
    chunks = []

    class Watcher(Producer):
        def setup(self):
            self.produces(x=Field(on_request=True))

        def produce(self, chunk):
            assert not any(earlier() for earlier in chunks[:-1])
            chunks.append(weakref.ref(chunk.records))
            chunk.put(x=lambda: chunk["event"])

    config = configure("tcvn_reco.fcl", model="demo", inputs="in.root")
    config["source"]["chunkSize"] = 4
    config["physics"]["producers"]["w"] = {"module_type": Watcher}
    config["physics"]["reco"].append("w")
    gc.disable()
    try:
        Job(config).run()
    finally:
        gc.enable()
    assert len(chunks) == ENTRIES // 4


@pytest.mark.parametrize("place", ["attribute", "table"])
@pytest.mark.parametrize(
    "change",
    [
        "outputs.out.SelectEvents: [reco]",
        "services.scheduler.SkipEvent: [KeyError]",
        "source.maxEvents: 5",
    ],
)
def test_references_stop_a_job_that_may_leave_slices_out_before_it_begins(place, change):
    with h5py.File(files.write_trimmed("in.h5", files.sample()), "r+") as file:
        if place == "attribute":
            file.attrs["maps"] = file["cvnmap"].ref
        else:
            row = np.dtype([("size", int), ("maps", h5py.ref_dtype)])
            file["contents"] = np.array([(1, file["cvnmap"].ref)], row)
    output = tcvn("run in.h5 -o out.h5", 20, numbers_job(change))
    assert "object references" in output and "TrigReport" not in output
    assert listing() == ["in.h5", "in.root", "job.fcl"]
    tcvn("run in.h5 -o out.h5", job=numbers_job())


@pytest.mark.parametrize("name", ["flatcaf.root", "prod5.h5"])
def test_a_rule_may_use_our_name_for_a_column(name, folder):
    job = numbers_job('outputs.out.outputCommands: ["drop prong_map"]')
    tcvn(f"run {files.write(folder, name)} -o out%ife", job=job)
    with io.open_reader(f"out{Path(name).suffix}") as reader:
        assert "map" in reader and "prong_map" not in reader
