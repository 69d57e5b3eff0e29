"""What real ROOT makes of our outputs. Each group of files takes one ROOT process."""

import json

import pytest
from numpy.testing import assert_allclose
from support import files
from support.root import ask_root, number, odd

from tcvn_reco.io.root.binary import output_file

WHOLE = ("vectors", "objects", "odd_branches", "odd_header", "rntuple", "odd_rntuple")
MERGE = files.DATA / "merge_a.root", files.DATA / "merge_b.root"
# Headers that Geant4 and ROOT 5 wrote.
OLD_TREES = {
    "uproot-from-geant4.root": "GeneratedTracks",
    "uproot-issue64.root": "events/events",
    "uproot-issue443.root": "muonDataTree",
}
# Six slices, of 0, 1, 2, 0, 1 and 2 prongs.
SUMS = {"numuid": 18.0, "prong_muonid": 20.5}
SCORED_TWICE = {f"{label}_{name}": s for label in ("tcvn", "again") for name, s in SUMS.items()}


def score_twice(source, output, **options):
    number(output.with_suffix(".first.root"), source, **options)
    number(output, output.with_suffix(".first.root"), label="again", **options)
    return output


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder, requests = tmp_path_factory.mktemp("judged"), {}

    def judge(name):
        requests[name] = ["describe", folder / f"{name}.root"]
        return folder / f"{name}.root"

    for name in (*WHOLE, "merged_by_hadd"):
        requests[name] = ["describe", files.DATA / f"{name}.root"]
    for prefix, limit in (("", output_file.NARROW_LIMIT), ("wide ", 1000)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(output_file, "NARROW_LIMIT", limit)
            for name in WHOLE:
                copy = score_twice(files.DATA / f"{name}.root", judge(f"{prefix}copy of {name}"))
                requests[f"update {copy.stem}"] = ["update", copy]
                requests[f"updated {copy.stem}"] = ["describe", copy]
            number(judge(f"{prefix}merge"), *MERGE)
    for name in ("odd_branches", "odd_rntuple"):
        number(judge(f"skim of {name}"), files.DATA / f"{name}.root", keep=odd)
    number(judge("skim of objects"), files.DATA / "objects.root", keep=odd, rules=["drop momentum"])
    number(judge("scores"), *MERGE, scores_only=True)
    for name in ("vectors", "rntuple", "merge_a"):
        copy = number(folder / f"{name}.once.root", files.DATA / f"{name}.root").path
        requests[f"hadd {name}"] = ["hadd", folder / f"hadd of {name}.root", copy, copy]
        judge(f"hadd of {name}")
    return ask_root(requests, folder)


def assert_whole(before, after):
    """Return the scored tree. Only it may differ, by leaves or fields after its own."""
    assert not after["recovered"]
    assert len(after["errors"]) == len(before["errors"]), after["errors"]
    old, new = before["objects"], dict(after["objects"])
    assert new.pop("tcvn_provenance")["class"] == "TObjString"
    (name,) = (name for name, item in new.items() if item.get("summed"))
    scored = new[name]
    new[name] = scored | {key: old[name].get(key) for key in scored.keys() & {"summed", "drawn"}}
    for key in scored.keys() & {"leaves", "fields"}:
        new[name][key] = scored[key][: len(old[name][key])]
    if "rows" in scored:
        assert scored["rows"]
        new[name]["rows"] = [
            {field: row[field] for field in old[name]["rows"][0]} for row in scored["rows"]
        ]
    assert json.dumps(new, sort_keys=True) == json.dumps(old, sort_keys=True)  # NaN equals NaN
    assert scored.get("drawn", scored["summed"]) == scored["summed"]
    return scored


@pytest.mark.parametrize("prefix", ["", "wide "])
@pytest.mark.parametrize("name", WHOLE)
def test_a_file_scored_twice_is_whole_and_root_can_add_to_it(seen, name, prefix):
    copy = f"{prefix}copy of {name}"
    assert assert_whole(seen[name], seen[copy])["summed"] == SCORED_TWICE
    updated = seen[f"updated {copy}"]
    assert not seen[f"update {copy}"]["errors"]
    assert updated["objects"].pop("added")["title"] == "by ROOT"
    assert_whole(seen[name], updated)


@pytest.mark.parametrize("name", ["vectors", "rntuple", "merge_a"])
def test_hadd_joins_copies(seen, name):
    joined = seen[f"hadd of {name}"]
    assert seen[f"hadd {name}"] == {"merged": True, "errors": []}
    assert not joined["errors"]
    (tree,) = (item for item in joined["objects"].values() if item.get("summed"))
    assert tree["summed"] == {f"tcvn_{field}": 2 * total for field, total in SUMS.items()}


@pytest.mark.parametrize("merge", ["merge", "wide merge"])
def test_histograms_and_exposure_add_up_as_in_hadd(seen, merge):
    ours, hadd = seen[merge]["objects"], seen["merged_by_hadd"]["objects"]
    assert not seen[merge]["errors"]
    histograms = [name for name, item in hadd.items() if "contents" in item]
    assert len(histograms) == 11
    for name in histograms:
        # hadd can lose a buffer's squared weights, so twins without one are the reference.
        expected = hadd[name.removesuffix("_buffered")]
        for key in ("contents", "errors", "statistics"):
            assert_allclose(ours[name][key], expected[key], rtol=1e-12, err_msg=f"{name} {key}")
        assert ours[name]["functions"] == expected["functions"]
    totals = [ours[name]["value"] for name in ("livetime", "total_pot", "exposure")]
    assert totals == [7.5, 2**61 + 3, [3, 20]]
    assert [ours[f"mass_hypothesis{cycle}"]["value"] for cycle in (";1", "")] == [0.1, 0.2]
    assert [ours[f"release{cycle}"]["title"] for cycle in (";1", "")] == ["R1", "R2"]


def test_a_skim_keeps_values_names_and_what_lies_beside_the_slices(seen):
    assert not seen["skim of odd_branches"]["errors"]
    old, new = seen["odd_branches"]["objects"], seen["skim of odd_branches"]["objects"]
    for name in ("ana/deep/hits", "ana/deep/truth"):
        copied = [
            leaf for leaf in new[name]["leaves"] if not leaf["branch"].startswith(("n", "tcvn"))
        ]
        for before, after in zip(old[name]["leaves"], copied, strict=True):
            assert after["values"] == before["values"][1::2]
            if not before["type"].startswith("vector"):
                for key in ("branch", "title", "leaf", "type"):
                    assert after[key] == before[key]
        assert new[name]["extras"] == old[name]["extras"]
    for name in ("ana/deep/detector", "ana/deep/twice"):
        assert new[name] == old[name]
    assert "ana/deep/chosen" not in new


def test_a_skim_keeps_nested_vectors_as_they_were(seen):
    assert not seen["skim of objects"]["errors"]
    leaves = seen["skim of objects"]["objects"]["slices"]["leaves"]
    (nested,) = (leaf for leaf in leaves if leaf["branch"] == "nested")
    assert (nested["type"], nested["values"]) == ("vector<vector<double> >", ["1 2 3 "] * 3)


def test_a_skim_of_an_rntuple_keeps_its_values(seen):
    old, new = (seen[name]["objects"]["slices"] for name in ("odd_rntuple", "skim of odd_rntuple"))
    assert [{field: row[field] for field in old["rows"][0]} for row in new["rows"]] == old["rows"][
        1::2
    ]
    assert new["summed"] == {"tcvn_numuid": 10.5, "tcvn_prong_muonid": 11.75}


def test_scores_alone_come_with_the_exposure_and_nothing_else(seen):
    scores = seen["scores"]["objects"]
    exposure = {"plots", "plots/TotalPOT", "livetime", "total_pot", "exposure"}
    assert scores.keys() == {"slices", "tcvn_provenance", *exposure}
    assert scores["plots/TotalPOT"]["contents"] == [0, 3e18, 0]
    assert scores["slices"]["summed"] == {"tcvn_numuid": 36, "tcvn_prong_muonid": 41}


def test_ordinary_public_files_are_copied_whole(test_data, tmp_path):
    ask_root({}, tmp_path)
    sources, requests = sorted((test_data / "cases" / "public").glob("*.root")), {}
    for source in sources:
        requests[source] = ["describe", source]
        requests[source.name] = ["describe", score_twice(source, tmp_path / source.name, size=999)]
    pairs = [(source, source.name) for source in sources]
    for name, tree in OLD_TREES.items():
        source = sources[0].with_name(name)
        copy = score_twice(source, tmp_path / f"old {name}", size=999, tree=tree)
        requests[tree] = ["describe", copy]
        pairs.append((source, tree))
    seen = ask_root(requests, tmp_path)
    assert len(sources) >= 74
    for source, copy in pairs:
        scored = assert_whole(seen[source], seen[copy])
        total = scored["entries"] ** 2 / 2
        assert (scored["summed"]["tcvn_numuid"], scored["summed"]["again_numuid"]) == (total, total)
