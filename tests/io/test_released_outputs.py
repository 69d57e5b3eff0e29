"""Outputs of format version 1 must open in every later release. Never make them anew.

`outputs_v1.zip` holds the default job's output for four example slices in each format, and a
scores-only output of a job that read three of them.
"""

import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from support import files

from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG
from tcvn_reco.cli import main
from tcvn_reco.io import open_reader
from tcvn_reco.io.stored_outputs import stored_outputs

FULL_COPIES = ["ttree.root", "rntuple.root", "h5caf.h5", "sparse.h5", "trimmed.h5"]
NUE = [0.118086, 0.995485, 0.080022, 0.000069]
NUE_WITHOUT_PRONGS = [0.413668, 0.980468, 0.504276, 0.000263]
MUON = [0.000102, 0.272556, 0.000143, 0.002100, 0.670384, 0.869733]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(files.DATA / "outputs_v1.zip", folder)
    return folder


def layout(columns):
    return {field: (values.dtype, values.shape) for field, values in columns.items()}


@pytest.mark.parametrize("name", FULL_COPIES)
def test_a_full_copy_is_read(released, name):
    with open_reader(released / name) as reader:
        assert (reader.provenance["format_version"], reader.score_labels) == (1, ["tcvn"])
        scores = reader.read().scores("tcvn")
        assert_array_equal(reader.read().maps().slices.to_dense(), files.sample(0, 4).slice_maps)
    if name == "trimmed.h5":
        assert_allclose(scores.slices["nueid"], NUE_WITHOUT_PRONGS, atol=1e-6)
        assert scores.slices["status"].tolist() == [4] * 4
    else:
        assert_allclose(scores.slices["nueid"], NUE, atol=1e-6)
        assert_allclose(scores.prongs["muonid"], MUON, atol=1e-6)


def test_a_scores_only_output_is_read(released):
    with open_reader(released / "friend.root") as reader:
        scores = reader.read().scores("tcvn")
        assert_array_equal(reader.read().keys.event, files.sample(0, 4)["event"])
    assert_allclose(scores.slices["nueid"], [*NUE[:3], -5], atol=1e-6)
    assert scores.prongs["status"].tolist() == [0, 0, 0, 0, 0, 6]


@pytest.mark.parametrize("name", FULL_COPIES)
def test_scoring_it_again_keeps_its_scores_and_adds_the_same_columns(released, name, tmp_path):
    job = ["run", "-c", "tcvn_rescore.fcl", "--model", "demo", str(released / name)]
    result = CliRunner().invoke(main, [*job, "-o", str(tmp_path / name)])
    assert result.exit_code == 0, result.output
    with open_reader(released / name) as before, open_reader(tmp_path / name) as after:
        old, kept, new = before.read().scores("tcvn"), *map(after.read().scores, ("tcvn", "retcvn"))
        assert len(after.provenance["history"]) == 2
    np.testing.assert_equal(vars(kept), vars(old))
    for ours, theirs in ((new.slices, old.slices), (new.prongs, old.prongs)):
        assert ours.keys() - theirs.keys() == ({"energy", "energy_error"} if theirs else set())
        assert layout({name: ours[name] for name in theirs}) == layout(theirs)


@pytest.mark.parametrize("name", [*FULL_COPIES, "friend.root"])
def test_its_outputs_are_declared(released, name):
    with open_reader(released / name) as reader:
        assert [spec.classes for spec in reader.declared_outputs("tcvn")] == [
            NOVA_EVENT,
            NOVA_PRONG,
        ]


def test_other_classes_are_taken_from_its_history():
    products = {"": ["sigid", "bkgid", "fine_a", "fine_b", "fine_c"], "prong": ["xid", "fine_x"]}
    record = {"history": [{"modules": {"my": {"model_sha256": "", "products": products}}}]}
    event, _ = stored_outputs(record, ["my_status", "my_sigid", "my_centroid"])["my"]
    assert event.classes.coarse == ("sig", "bkg")
