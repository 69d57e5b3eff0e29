"""An entry with several slices gives the results of the same slices, one in each entry."""

import pickle
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import files, layouts
from support.jobs import POT, default_job, pot_of, read, tcvn
from support.layouts import SLICES_IN_ENTRIES, failure

from tcvn_reco import io
from tcvn_reco.framework import Job
from tcvn_reco.io.description import Description
from tcvn_reco.selection import Status

EVENTS = layouts.as_events(layouts.rows())
CUT = """
    physics.filters.cut: @local::standard_numucut
    physics.reco: [pixelmap, tcvn, cut]
    outputs.out.SelectEvents: [reco]
"""


@pytest.fixture(autouse=True)
def events():
    return layouts.write("events.root", EVENTS, objects={"TotalPOT": POT})


@pytest.fixture
def plain():
    tcvn("run --model demo in.root -o plain.root")
    return read("plain.root")


def prongs_by_slice(entries, field):
    return [
        [
            value
            for value, at in zip(entry[field], entry["prong_slice"], strict=True)
            if at == number
        ]
        for entry in entries.tolist()
        for number in range(len(entry["tcvn_status"]))
    ]


@pytest.mark.parametrize("chunk_size", [1, 5, 1000])
def test_scores_are_lists_by_slice_and_stay_with_the_prongs(plain, chunk_size):
    tcvn(f"run --model demo events.root -o out.root --set 'source.chunkSize: {chunk_size}'")
    out = read("out.root")
    assert out.tcvn_nueid.tolist() == ak.unflatten(plain.tcvn_nueid, SLICES_IN_ENTRIES).tolist()
    assert prongs_by_slice(out, "tcvn_prong_muonid") == plain.tcvn_prong_muonid.tolist()
    assert out.tcvn_prong_status[out.prong_slice < 0].tolist() == [[Status.NO_SLICE]] * len(out)
    assert out.hit_energy.tolist() == [event["hit_energy"] for event in EVENTS]
    assert pot_of("out.root") == 3e20


def test_an_output_is_read_by_slice_even_without_its_hits(plain):
    job = default_job('outputs.out.outputCommands: ["keep *", "drop *hit*", "drop *assn_*"]')
    tcvn("run events.root -o out.root", job=job)
    with io.open_reader("out.root") as reader, io.open_reader("plain.root") as expected:
        for text in ("tcvn_nueid", "tcvn_prong_muonid", "true_pdg", "prong_true_pdg"):
            assert reader.read()[text].tolist() == expected.read()[text].tolist()


def test_arrays_give_what_the_file_does():
    tcvn("run --model demo events.root -o out.root")
    scores = Job("tcvn_reco.fcl", model="demo").process(read("events.root"))
    assert scores.tolist() == read("out.root")[scores.fields].tolist()


def test_a_filter_keeps_an_entry_if_it_keeps_any_slice(plain):
    tcvn("run events.root -o out.root", job=default_job(CUT))
    passed = ak.unflatten(plain.tcvn_numuid >= 0.5, SLICES_IN_ENTRIES)
    kept = np.flatnonzero(ak.any(passed, axis=1))
    assert read("out.root", "event") == kept.tolist()
    rejected = len(plain) - np.take(SLICES_IN_ENTRIES, kept).sum()
    assert io.read_provenance("out.root")["rejected"] == rejected > 0

    tcvn("run events.root -o scores.root", job=default_job(f"{CUT} outputs.out.scoresOnly: true"))
    assert read("scores.root", "tcvn_status") == ak.where(passed, 0, Status.REJECTED).tolist()


@pytest.mark.parametrize("cut", [1, 3, 5, 20])
def test_jobs_that_share_a_file_cut_no_entry(cut):
    tcvn("run --model demo events.root -o whole.root")
    tcvn(f"run --model demo events.root -o a.root -n {cut}")
    tcvn(f"run --model demo events.root -o b.root --nskip {cut}")
    halves = read("a.root", "tcvn_nueid") + (read("b.root", "tcvn_nueid") if cut < 20 else [])
    assert halves == read("whole.root", "tcvn_nueid")


def test_a_file_with_no_slice_keeps_its_entries_and_exposure():
    empty = ak.Array(EVENTS)[np.equal(SLICES_IN_ENTRIES, 0)]
    layouts.write("empty.root", empty, objects={"TotalPOT": POT})
    for inputs, entries, pot in [("empty.root", 4, 3e20), ("empty.root events.root", 16, 6e20)]:
        tcvn(f"run --model demo {inputs} -o out.root")
        assert (len(read("out.root")), pot_of("out.root")) == (entries, pot)


def test_a_writer_fills_in_for_slices_that_it_was_not_given():
    reader = io.open_reader("events.root")
    with reader, io.open_writer("out.root", [reader], [io.Column("my", "x")]) as writer:
        for start, stop in [(1, 2), (3, 4), (5, 8)]:
            writer.write(reader.read(start, stop), {"my_x": np.arange(start, stop)})
        writer.finish({})
    assert read("out.root", "my_x") == [[], [-5, 1], [], [], [3, -5, 5, 6], [7, -5, -5]]


@settings(derandomize=True, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck))
@given(st.lists(st.integers(0, 3), min_size=1, max_size=8), st.integers(0, 9), st.integers(0, 24))
def test_any_range_has_the_maps_of_its_slices(counts, start, stop):
    events = layouts.as_events(layouts.rows(), [*counts, 1], seed=start)
    chunk = Description().wrap(events).read(start, stop)
    expected = files.sample()
    assert_array_equal(
        chunk.maps().slices.to_dense(), expected.slice_maps[chunk.start : chunk.stop]
    )
    theirs = (expected.prong_owners >= chunk.start) & (expected.prong_owners < chunk.stop)
    assert_array_equal(chunk.maps().prongs.to_dense(), expected.prong_maps[theirs])


@pytest.mark.parametrize("owned", [layouts.with_prong_hits, layouts.with_hit_prong])
def test_prongs_own_their_hits_in_any_way(owned):
    single = [layouts.with_one_owner(row) for row in layouts.rows()]
    events = [owned(event) for event in layouts.as_events(single)]
    found, expected = (Description().wrap(each).read().maps().prongs for each in (events, single))
    assert_array_equal(found.to_dense(), expected.to_dense())


def test_other_lists_are_shared_out_by_their_lengths():
    renamed = {"hit_energy": "gev", "prong_length": "len", "true_energy": "enu", "hit_slice": "id"}
    events = [{renamed.get(k, k): v for k, v in e.items()} | {"flash": [1.5, 2]} for e in EVENTS]
    branches = {"hit_energy": "gev * 1000 / 1000", "hit_slice": "id + 0", "true_mode": "flash[1]"}
    reader = io.open_reader(layouts.write("a.root", events), branches=branches)
    chunk, expected = pickle.loads(pickle.dumps(reader)).read(4, 20), files.sample(4, 20)
    np.testing.assert_allclose(chunk.flat("hit_energy"), expected["hit_energy"])
    assert_array_equal(chunk.per_prong("len"), expected["prong_length"])
    assert_array_equal(chunk.per_slice("enu"), expected["true_energy"])
    assert chunk["flash"].tolist() == [[1.5, 2]] * 16
    assert chunk["true_mode"].tolist() == [2] * 16
    assert_array_equal(chunk.keys.slice[:5], [1, 2, 3, 0, 1])
    assert_array_equal(chunk.keys.event[:5], [5, 5, 5, 6, 6])
    assert reader.place(4) == "entry 5, slice 1"


@pytest.mark.parametrize("joined", [list, lambda lists: [x for each in lists for x in each]])
def test_wire_hits_with_a_vertex_for_each_slice(joined):
    def wire_slice(at):
        hits = {
            "hit_view": [0, 2],
            "hit_wire": [at, 900],
            "hit_tick": [50, 70],
            "hit_charge": [1, 2],
        }
        return hits | {"vertex_wire": [9 * at, 5, 800], "vertex_tick": [at, 0, 40 * at]}

    slices = [wire_slice(at) for at in range(3)]
    event = {name: [x for row in slices for x in row[name]] for name in slices[0]}
    event |= {name: joined([row[name] for row in slices]) for name in event if "vertex" in name}
    found = Description().wrap([event | {"hit_slice": [0, 0, 1, 1, 2, 2]}]).read(1)
    expected = Description().wrap(slices).read(1).maps().slices
    assert len(expected.pixels) == 4
    assert_array_equal(found.maps().slices.pixels, expected.pixels)
    assert found.keys.event.tolist() == [0, 0]


def test_nslice_counts_slices_that_have_no_hits():
    events = [e | {"n": count + 1} for e, count in zip(EVENTS, SLICES_IN_ENTRIES, strict=True)]
    tcvn(f"run --model demo {layouts.write('a.root', events)} -o out.root --branch nslice=n")
    assert read("out.root", "tcvn_status")[:2] == [[Status.NO_MAP], [0, 0, Status.NO_MAP]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--branch prong_slice=@nil", "has no branch prong_slice"),
        ("--branch hit_slice=@nil", "has no branch hit_slice"),
        ("--branch 'hit_slice=hit_slice % 65536'", "entry 0: 65536 slices; the limit is 10,000"),
        ("--branch nslice=1", "holds 1, which is not below the entry's nslice"),
        ("--branch 'assn_hit=assn_hit // 2'", "entry 1: a prong owns a hit that is not in its"),
        ("--branch 'assn_prong=assn_prong + 90'", "entry 1: an association names prong 9"),
        ("in.root", "cannot merge in.root, which has a slice in each entry"),
    ],
)
def test_what_does_not_add_up_is_refused(options, cause):
    assert cause in failure(f"run --model demo events.root -o out.root {options}")
    assert not Path("out.root").exists()


def test_a_description_looks_up_by_positions_within_the_entry():
    events = [
        event
        | {
            "seed": list(range(len(event["prong_slice"]))),
            "gain": [1, 2, 4, 8, 16, 32][: len(event["true_pdg"])],
        }
        for event in EVENTS
    ]
    branches = {"prong_length": "hit_cell[seed]", "hit_cell": "hit_cell * gain[hit_slice]"}
    chunk = Description(branches=branches).wrap(events).read()
    by_slice = [(event, at) for event in events for at in range(len(event["gain"]))]
    assert chunk["prong_length"].tolist() == [
        [event["hit_cell"][i] for i, owner in enumerate(event["prong_slice"]) if owner == at]
        for event, at in by_slice
    ]
    assert chunk["hit_cell"].tolist() == [
        [cell * 2**at for cell in row["hit_cell"]]
        for row, (_, at) in zip(layouts.rows(), by_slice, strict=True)
    ]


def test_a_description_may_choose_among_an_entrys_hits():
    def chosen(row):
        return [
            {name: row[name][at] for name in row if name.startswith("hit_")}
            for at, cell in enumerate(row["hit_cell"])
            if cell % 2
        ]

    events = [layouts.without(event, "prong_", "assn_") for event in EVENTS]
    branches = {name: f"{name}[hit_cell % 2 == 1]" for name in events[0] if "hit_" in name}
    chunk = Description(branches=branches).wrap(events).read()
    assert chunk["hit_plane"].tolist() == [
        [hit["hit_plane"] for hit in chosen(row)] for row in layouts.rows()
    ]
    with pytest.raises(io.ReadError, match="a value for each element of hit_slice"):
        Description(branches=branches | {"hit_plane": "hit_plane + 0"}).wrap(events).read().maps()


@pytest.mark.parametrize("dropped", ["*_slice", "hit_slice", "prong_slice"])
def test_a_skim_without_slice_numbers_still_has_its_slices_scores(plain, dropped):
    job = default_job(f'outputs.out.outputCommands: ["keep *", "drop {dropped}"]')
    tcvn("run events.root -o out.root", job=job)
    with io.open_reader("out.root") as reader:
        chunk = reader.read()
        assert_array_equal(chunk.scores("tcvn").slices["nueid"], plain.tcvn_nueid)
        assert_array_equal(chunk["true_pdg"], plain.true_pdg)
        assert "_slice" in reader.obstacle
        if dropped == "hit_slice":
            assert chunk["tcvn_prong_muonid"].tolist() == plain.tcvn_prong_muonid.tolist()
        else:
            with pytest.raises(io.ReadError, match="no prong_slice, to share out tcvn_prong_mu"):
                chunk["tcvn_prong_muonid"]


def test_scores_of_whole_entries_stay_readable_beside_hit_slice():
    """As in an output of version 1, which knew nothing of hit_slice."""
    columns = [io.Column("old", "status", "int32"), io.Column("old", "x")]
    whole = io.open_reader("events.root").whole
    with whole, io.open_writer("old.root", [whole], columns) as writer:
        writer.write(whole.read(), {"old_status": [0] * len(EVENTS), "old_x": range(len(EVENTS))})
        writer.finish({"history": []})
    with io.open_reader("old.root") as reader:
        assert reader.read()["old_x"].tolist() == list(range(len(EVENTS)))
    assert "--branch hit_slice=hit_slice" in failure("run --model demo old.root -o out.root")
    tcvn("run --model demo old.root -o out.root --branch hit_slice=hit_slice")
    assert list(map(len, read("out.root", "tcvn_nueid"))) == SLICES_IN_ENTRIES


def test_a_scores_only_output_is_read_by_slice(plain):
    events = [e | {"slice": [10 + at for at in range(len(e["true_pdg"]))]} for e in EVENTS]
    job = default_job("outputs.out.scoresOnly: true")
    tcvn(f"run {layouts.write('a.root', events)} -o out.root", job=job)
    with io.open_reader("out.root") as reader:
        chunk = reader.read()
        assert_array_equal(chunk["tcvn_nueid"], plain.tcvn_nueid)
        assert chunk["tcvn_prong_muonid"].tolist() == plain.tcvn_prong_muonid.tolist()
        assert chunk.keys.slice.tolist() == [at for event in events for at in event["slice"]]
        assert_array_equal(chunk.keys.event, np.repeat(range(len(events)), SLICES_IN_ENTRIES))


def test_scores_of_slices_without_prongs_are_read_by_slice():
    events = [layouts.without(event, "prong_", "assn_") for event in EVENTS]
    job = default_job("outputs.out.scoresOnly: true")
    tcvn(f"run {layouts.write('a.root', events)} -o out.root", job=job)
    with io.open_reader("out.root") as reader:
        scores = reader.read().scores("tcvn")
    assert scores.slices["status"].tolist() == [Status.SCORED_WITHOUT_PRONGS] * 24
    assert scores.prongs["muonid"].tolist() == []
