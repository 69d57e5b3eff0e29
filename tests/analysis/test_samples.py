from pathlib import Path

import numpy as np
import pytest
from support import files
from support.jobs import POT, tcvn

from tcvn_reco.analysis.evaluation.samples import compare
from tcvn_reco.analysis.report import read_numbers

COUNT = 2000
PID = np.random.default_rng(0).random(COUNT)
EVENTS = np.arange(COUNT)


def selected(samples, **options):
    """The comparison, and the last sample's yields: all slices, then those selected."""
    found = compare(samples, scores={"mine": {"nue": "pid"}}, min_score=0.5, **options)
    return found, list(found.classifiers["mine"]["event"].selected.values())[-1]


def test_data_needs_no_truth_and_simulation_is_scaled_to_its_exposure(write_columns):
    data = write_columns("data.root", 1e20, pid=PID[:500], run=np.ones(500), event=EVENTS[:500])
    simulation = write_columns("sim.root", 4e20, pid=PID[::-1], event=EVENTS, w=np.full(COUNT, 0.5))
    found, yields = selected({"data": data, "sim": simulation}, weight={"sim": "w"})
    a, n = (PID[:500] >= 0.5).sum(), (PID >= 0.5).sum()
    assert (found.pot, found.samples[1].slices_shared_with_first) == (1e20, 0)
    assert yields.value == pytest.approx([COUNT / 8, n / 8])
    assert yields.difference_error[1] == pytest.approx(np.sqrt(a + n / 64))
    assert yields.ratio_error[1] == pytest.approx(n / 8 / a * np.sqrt(1 / a + 1 / n))
    assert selected({"data": data, "sim": simulation}, pot=8e20)[1].value[0] == 2 * COUNT


def test_a_shift_is_paired_in_any_order_and_with_slices_lost(write_columns):
    rng = np.random.default_rng(1)
    shifted, kept = PID + rng.normal(-0.02, 0.03, COUNT), rng.permutation(COUNT)[:1950]
    nominal = write_columns("nominal.root", pid=PID, event=EVENTS)
    shift = write_columns("shift.root", pid=shifted[kept], event=kept)
    found, yields = selected({"nominal": nominal, "shift": shift})
    before, after = PID >= 0.5, (shifted >= 0.5) & np.isin(EVENTS, kept)
    draws = rng.poisson(1, (1000, COUNT))
    assert found.samples[1].slices_shared_with_first == 1950
    assert yields.difference[1] == after.sum() - before.sum()
    assert yields.difference_error[1] == pytest.approx(np.sqrt((before != after).sum()))
    assert yields.ratio_error[1] == pytest.approx(np.std(draws @ after / (draws @ before)), rel=0.1)
    assert found.notes() == []


def test_a_shift_can_be_a_weight_on_the_same_file(write_columns):
    path = write_columns("one.root", pid=PID)
    found, yields = selected({"nominal": path, "up": path}, weight={"up": "1.1"})
    assert yields.ratio == pytest.approx(1.1)
    assert yields.ratio_error == pytest.approx(0, abs=1e-7)
    assert len(repr(found)) < 200


@pytest.mark.parametrize("keys", [{}, {"event": EVENTS}])
def test_unrelated_samples_are_not_paired_by_chance(keys, write_columns):
    paths = {
        name: write_columns(
            f"{name}.root", pid=pid, **keys, **({"true_energy": pid} if keys else {})
        )
        for name, pid in (("a", PID), ("b", PID[::-1]))
    }
    found, yields = selected(paths)
    assert yields.difference_error[0] == pytest.approx(np.sqrt(2 * COUNT))
    assert "yields are not scaled" in found.notes()[0]


def test_data_is_not_paired_with_simulation_that_has_its_keys(write_columns):
    simulation = write_columns("sim.root", pid=PID, event=EVENTS, true_energy=1 + PID)
    data = write_columns("data.root", pid=PID[::-1], event=EVENTS)
    yields = selected({"sim": simulation, "data": data})[1]
    assert yields.difference_error == pytest.approx(np.sqrt([2 * COUNT, 2 * (PID >= 0.5).sum()]))
    shift = write_columns("shift.root", pid=0.9 * PID, event=EVENTS)
    yields = selected({"sim": simulation, "shift": shift})[1]
    lost = ((PID >= 0.5) & (0.9 * PID < 0.5)).sum()
    assert yields.difference_error == pytest.approx([0, np.sqrt(lost)])


def test_a_part_of_a_sample_is_not_taken_for_a_change_of_yield(write_columns):
    whole = write_columns("whole.root", pid=PID, event=EVENTS)
    part = write_columns("part.root", pid=PID[:500], event=EVENTS[:500])
    found = selected({"whole": whole, "part": part})[0]
    assert found.samples[1].slices_shared_with_first == 500
    assert "include the samples' sizes" in found.notes()[0]


def test_the_command_draws_every_output_and_counts_a_slices_prongs_together(further):
    no_truth = {name: None for name in files.sample().arrays if "true" in name}
    for name, start in (("data_1.root", 24), ("data_2.root", 48)):
        files.write_ttree(
            name, files.sample(start, start + 24), objects={"TotalPOT": POT}, **no_truth
        )
    samples = "--sample '<i>$s$:in.root' --sample 'data:data_?.root' --weight '<i>$s$:2'"
    printed = tcvn(f"evaluate {samples} --cut 'nhit > 0' --model {further.path} -o out")
    numbers, prongs = read_numbers("out"), np.bincount(files.sample().prong_owners)
    first = numbers["classifiers"]["further"]["prong"]["selected"]["<i>$s$"]
    assert (first["value"][0], first["error"][0]) == (
        2 * prongs.sum(),
        2 * np.sqrt(prongs @ prongs),
    )
    assert [each["scale"] for each in numbers["samples"]] == [1, 0.5]
    assert len(numbers["files"]) == 5
    assert "<i>$s$" in printed
    assert "<i>" not in Path("out/index.html").read_text("utf-8")
