"""Exposure is summed once, and nothing else is."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st
from support import files
from support.jobs import POT, folder, numbers_job, pot_of, small_input, tcvn, write_input  # noqa: F401

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.io.hdf5.attributes import add_up
from tcvn_reco.storage import provenance
from tcvn_reco.storage.exposure import ExposureRule, total_pot

SKIM = """
    physics.filters.f: { module_type: Multiples of: %d }
    physics.reco: [f, n]
    outputs.out.SelectEvents: [reco]
"""
AGAIN = """
    process_name: Again
    physics.stream: [out]
    outputs.out: { module_type: RootOutput fileName: "again.root" }
"""


def trimmed(name, start=0, stop=24, attributes=(), **datasets):
    path = files.write_trimmed(Path(name), files.sample(start, stop), **datasets)
    with h5py.File(path, "r+") as file:
        file.attrs.update(attributes)
    return path


def exposure_of(path):
    with io.open_reader(path) as reader:
        return reader.exposure()


@pytest.mark.parametrize(
    "name",
    [
        "pot",
        "POT",
        "total_pot",
        "TotalPOT",
        "POTsum",
        "POTSum",
        "hPOT",
        "totpot",
        "totgoodpot",
        "spillpot",
        "ana/pot",
        "pot/total",
        "livetime",
        "LiveTime",
        "live_time_s",
        "TotalLivetime",
        "exposure_kt_yr",
        "protonsOnTarget",
        "pot2019",
        "TOTAL_POT",
        "POTSUM",
        "BNBPOT",
        "NuMIPOTs",
    ],
)
def test_names_of_exposure(name):
    assert ExposureRule().counts(name)


@pytest.mark.parametrize(
    "name",
    [
        "mass_hypothesis",
        "MASS_HYPOTHESIS",
        "POTENTIAL",
        "BEAM_SPOT",
        "DEPOT",
        "POT_PER_SPILL",
        "livetime_efficiency",
        "pot_offset",
        "spot",
        "beamSpot",
        "hotspots",
        "potential",
        "depot",
        "first_spill",
        "spill_length_us",
        "pot/run",
        "pot_per_spill",
        "POTPerSpill",
        "pot_unit",
        "exposureUnits",
        "livetime_fraction",
        "pot_weight",
        "total",
    ],
)
def test_other_names(name):
    assert not ExposureRule().counts(name)


def test_the_total_pot_is_never_a_guess():
    assert total_pot({"livetime": 3}) is None
    assert total_pot({"pot": 2e20, "subruns/pot": 2e20, "livetime": 3}) == 2e20
    assert total_pot({"TotalPOT": 2e20, "badpot_sum": 1, "totpot": 3e20}) == 2e20
    with pytest.raises(InputError, match=r"totpot = 3e\+20, totgoodpot = 2e\+20"):
        total_pot({"totpot": 3e20, "totgoodpot": 2e20})


@given(st.lists(st.integers(0, 2**31 - 1), min_size=1), st.sampled_from(["i4", "u4", "i8", "f4"]))
def test_a_sum_neither_overflows_nor_rounds(numbers, dtype):
    stored = np.array(numbers, dtype)
    assert add_up(list(stored)).item() == sum(map(int, stored))


def test_the_totals_of_a_root_file():
    edges = np.arange(4.0)
    objects = {
        "TotalPOT": POT,
        "ana/pot_by_run": (np.array([1e20, 2e20, 0]), edges),
        "hPOT": np.histogram([0.5, 1.5, 1.5], edges),
        "pot_per_spill": POT,
    }
    path = files.write_ttree("a.root", files.sample(), objects=objects, pot=np.ones(24))
    with uproot.update(path) as file:
        for name, rows in (("subruns", 3), ("friend", 24), ("spills", 24)):
            file.mktree(name, {"pot": "f4", "run": "i4"})
            file[name].extend({"pot": np.full(rows, 2.0), "run": np.arange(rows)})
    expected = {"TotalPOT": 3e20, "ana/pot_by_run": 3e20, "subruns/pot": 6, "spills/pot": 48}
    assert exposure_of(path) == expected


def test_only_exposure_is_summed_and_the_summary_says_so():
    settings = {"mass_hypothesis": 13, "pot_per_spill": 5e13, "pot": 1e20}
    for n in (0, 1):
        attributes = settings | {"first_spill": n, "subrun_livetime": [1, 2]}
        others = {"spill/length_us": 10.0, "livetime": [2.5], "subruns/pot": [1e19] * (n + 2)}
        trimmed(f"{n}.h5", attributes=attributes, **others)
    summary = tcvn("run 0.h5 1.h5 -o out.h5", job=numbers_job())
    assert "summed: pot = 2e+20, subrun_livetime = 6, livetime = 5, subruns/pot = 5e+19" in summary
    with h5py.File("out.h5") as file:
        found = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
        assert (file["spill/length_us"][()], file["livetime"][:].tolist()) == (10, [5])
    del found[provenance.NAME]
    differing = {"first_spill": 0, "first_spill;2": 1, "subrun_livetime": [1, 2, 1, 2]}
    assert found == settings | {"pot": 2e20} | differing


def test_the_job_overrules_the_names():
    for n in (1, 2):
        trimmed(f"{n}.h5", attributes={"triggers": n, "pot": 7})
    rule = 'source.exposure: ["trig*"] source.notExposure: [pot]'
    assert "summed: triggers = 3\n" in tcvn("run 1.h5 2.h5 -o out.h5", job=numbers_job(rule))
    with h5py.File("out.h5") as file:
        assert (file.attrs["triggers"], file.attrs["pot"]) == (3, 7)


def test_differing_values_survive_the_next_merge():
    inputs = [trimmed(f"{n}.h5", attributes={"origin": n}) for n in "abc"]
    files.copy("ab.h5", inputs[:2], columns=[])
    with h5py.File(files.copy("abc.h5", ["ab.h5", inputs[2]], columns=[]).path) as file:
        assert [file.attrs[f"origin{cycle}"] for cycle in ("", ";2", ";3")] == ["a", "b", "c"]


def test_exposure_with_as_many_rows_as_a_skim_has_slices_stays_whole():
    path = trimmed("a.h5", **{"subruns/pot": [1.0, 2.0], "gains": [3, 4]})
    files.copy("two.h5", [path], keep=lambda entries: entries < 2, columns=[])
    files.copy("copy.h5", ["two.h5"])
    files.copy("one.h5", ["copy.h5"], keep=lambda entries: entries < 1, columns=[])
    with io.open_reader("one.h5") as reader:
        assert (reader.exposure(), reader.file["gains"][:].tolist()) == ({"subruns/pot": 3}, [3, 4])
        assert provenance.rejected(reader.provenance, len(reader)) == 23


def test_a_file_of_one_slice_has_a_total_and_not_a_column():
    inputs = [trimmed("one.h5", 0, 1, pot=[1.0]), trimmed("more.h5", 1, 9, pot=[2.0])]
    assert exposure_of(files.copy("out.h5", inputs, keep=lambda e: e > 0).path) == {"pot": 3}


@pytest.mark.parametrize("second", [None, Path.symlink_to, Path.hardlink_to, shutil.copy])
@pytest.mark.parametrize("output", ["-o out.root", "--no-output -T out.root"])
def test_a_file_is_not_merged_with_itself(second, output):
    if second is shutil.copy:
        shutil.copy("in.root", "b.root")
    elif second:
        second(Path("b.root"), "in.root")
    name = "b.root" if second else "in.root"
    assert f"in.root and {name} are" in tcvn(f"run in.root {name} {output}", 20, numbers_job())
    assert not Path("out.root").exists()


def test_two_skims_of_one_parent_are_not_merged_but_those_of_two_are():
    shutil.copy("in.root", "staged.root")
    write_input("other.root")
    for name, of in (("in", 2), ("staged", 3), ("other", 3)):
        tcvn(f"run {name}.root -o {name}.skim.root", job=numbers_job(SKIM % of))
    refusal = tcvn("run in.skim.root staged.skim.root", 20, AGAIN)
    assert "in.skim.root and staged.skim.root both hold the exposure of" in refusal
    assert "both hold the exposure of" in tcvn("run staged.root in.skim.root", 20, AGAIN)
    tcvn("run in.skim.root other.skim.root", job=AGAIN)
    with io.open_reader("again.root") as reader:
        assert (len(reader), total_pot(reader.exposure())) == (12 + 8, 6e20)
        assert provenance.rejected(reader.provenance, len(reader)) == 12 + 16


def test_the_outputs_of_a_list_that_was_split_are_merged():
    files.write_ttree("empty.root", files.sample(0, 0), objects={"TotalPOT": POT})
    write_input("b.root")
    for name, option in (("first", "-n 24"), ("rest", "--nskip 24")):
        tcvn(f"run in.root empty.root b.root {option} -o {name}.root", job=numbers_job())
    tcvn("run first.root rest.root", job=AGAIN)
    assert pot_of("again.root") == 9e20


def test_a_histogram_file_has_the_exposure_of_what_was_read():
    write_input("b.root")
    tcvn("run in.root b.root -T histograms.root", job=numbers_job())
    assert pot_of("histograms.root") == 6e20
    assert "left out" in tcvn("run -n 3 --no-output -T histograms.root", job=numbers_job())
    assert pot_of("histograms.root") is None


def test_scores_alone_come_with_exposure_and_every_key():
    tables = files.h5caf_tables(files.sample())
    caf, pot = (
        files.write_tables(Path("a.h5"), tables),
        tables["spill"]["spillpot"].sum(dtype=float),
    )
    with uproot.open(files.copy("out.root", [caf], scores_only=True).path) as file:
        assert file["slices"].keys()[:6] == ["run", "subrun", "cycle", "batch", "event", "slice"]
        assert file["spill/spillpot"].values().sum() == pot
    with h5py.File(files.copy("out.h5", [caf], scores_only=True).path) as file:
        assert file["spill/spillpot"][:].sum() == pot
    path = trimmed("b.h5", attributes={"pot": 4.0}, cycle=np.arange(24), batch=1)
    with h5py.File(files.copy("out.h5", [path], scores_only=True).path) as file:
        assert (list(file), file.attrs["pot"]) == (["cycle", "tcvn"], 4)
    with h5py.File(files.copy("out.h5", [path], scores_only=True, stop=5).path) as file:
        assert "pot" not in file.attrs


def test_the_records_that_hadd_keeps_are_joined():
    write_input("b.root")
    records = []
    for name in ("in", "b", "in"):
        tcvn(f"run {name}.root", job=numbers_job(SKIM % 2))
        with uproot.open("out.root") as file:
            records.append(str(file[provenance.NAME]))
    for name, count in (("two.root", 2), ("three.root", 3)):
        with uproot.update(write_input(name)) as file:
            for record in records[:count]:
                file[provenance.NAME] = record
    (process,) = (joined := io.read_provenance("two.root"))["history"]
    assert [Path(each["path"]).name for each in process["inputs"]] == ["in.root", "b.root"]
    assert joined["rejected"] == 24
    assert "tcvn did not write" in tcvn("run -o two.root", 20, numbers_job())
    assert "both hold the exposure of" in tcvn("run three.root", job=AGAIN)


def with_extras(name, layout, start, stop, **datasets):
    path = files.FORMATS[layout](Path(name), files.sample(start, stop))
    with h5py.File(path, "r+") as file:
        file.update(datasets)
    return path


def records(*pots):
    return np.array([(7, pot) for pot in pots], [("run", "i4"), ("pot", "f8")])


@pytest.mark.parametrize("layout", ["trimmed.h5", "prod5.h5"])
@pytest.mark.parametrize("rows", [1, 2, 4])  # 4 is also the number of slices
@pytest.mark.parametrize("as_records", [True, False])
def test_a_table_of_subruns_is_exposure(layout, rows, as_records):
    pots = np.full(rows, 3.0)
    table = {"subruns": records(*pots)} if as_records else {"subruns/pot": pots}
    inputs = [with_extras(f"{at}.h5", layout, at, at + 4, **table) for at in (0, 4)]
    files.copy("skim.h5", inputs, keep=lambda entries: entries == 1)
    assert exposure_of("skim.h5")["subruns/pot"] == 6 * rows
    files.copy("scores.h5", inputs, scores_only=True)
    files.copy("part.h5", inputs[:1], stop=2)
    with h5py.File("scores.h5") as scores, h5py.File("part.h5") as part:
        assert scores["subruns/pot"][()].tolist() == [6 * rows]
        assert "subruns" not in part


def test_single_records_with_exposure_are_not_merged():
    inputs = [with_extras(f"{i}.h5", "trimmed.h5", i, i + 4, meta=records(3)[0]) for i in (0, 4)]
    assert exposure_of(inputs[0]) == {"meta/pot": 3}
    with pytest.raises(io.WriteError, match="cannot carry over meta"):
        files.copy("merged.h5", inputs)


@pytest.mark.parametrize("layout", ["trimmed.h5", "prod5.h5"])
def test_pot_among_the_slices_own_columns_follows_them(layout):
    mine = {"mine/energy": np.arange(4), "mine/pot": np.full(4, 3.0), "rows": records(1, 2, 3, 4)}
    files.copy("skim.h5", [with_extras("in.h5", layout, 0, 4, **mine)], keep=lambda at: at > 1)
    assert exposure_of("skim.h5").keys() <= {"spill/spillpot"}
    with h5py.File("skim.h5") as skim:
        assert skim["mine/energy"][()].tolist() == [2, 3]
        assert skim["rows"]["pot"].tolist() == [3, 4]


@pytest.mark.parametrize("is_soft", [True, False])
@pytest.mark.parametrize(("first", "counted"), [("beam/n", "pot"), ("beam/pot", "beam/pot")])
def test_exposure_under_a_second_name_is_summed_once(is_soft, first, counted):
    inputs = [with_extras(f"{at}.h5", "trimmed.h5", at, at + 4, **{first: 3.0}) for at in (0, 4)]
    for path in inputs:
        with h5py.File(path, "r+") as file:
            file["pot"] = h5py.SoftLink(f"/{first}") if is_soft else file[first]
    assert exposure_of(inputs[0]) == {counted: 3}
    files.copy("merged.h5", inputs)
    assert exposure_of("merged.h5") == {counted: 6}
    with h5py.File("merged.h5") as merged:
        assert merged["pot"][()] == 6
