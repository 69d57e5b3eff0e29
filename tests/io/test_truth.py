import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import files

from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG
from tcvn_reco.detectors import truth
from tcvn_reco.io import open_reader


def names(labels, classes):
    return (*classes.fine, None)[labels.fine[0]], (*classes.coarse, None)[labels.coarse[0]]


def one(*values):
    return [None if value is None else np.array([value]) for value in values]


@pytest.mark.parametrize(
    ("pdg", "is_cc", "mode", "expected"),
    [
        (14, 1, 0, ("numu_qe", "numu")),
        (-14, 1, 1, ("numu_res", "numu")),
        (-12, 1, 2, ("nue_dis", "nue")),
        (12, 1, 10, ("nue_other", "nue")),
        (-12, 0, 1, ("nc", "nc")),
        (16, 0, 2, ("nc", "nc")),
        (16, 1, 0, (None, None)),
        (14, 0, 5, (None, None)),
        (0, 0, -1, ("cosmic", "cosmic")),
        (-5, 0, 0, (None, None)),
        (12, 1, None, (None, "nue")),
        (12, 0, None, ("nc", "nc")),
    ],
)
def test_neutrino_classes(pdg, is_cc, mode, expected):
    assert names(truth.from_neutrino(*one(pdg, is_cc, mode)), NOVA_EVENT) == expected


def test_interaction_codes_and_sparse_targets_differ_in_8_and_9():
    codes = np.array([-5, 0, 7, 8, 9, 10, 12, 13, 14, 15, 16])
    assert truth.from_interaction(codes).fine.tolist() == [-1, 0, 7, 10, 11, 12, -1, 8, 9, 9, -1]
    assert truth.from_event_target(codes).fine.tolist() == [-1, 0, 7, 8, 9, -1, -1, 8, -1, 9, -1]


@pytest.mark.parametrize(
    ("pdg", "mother", "expected"),
    [
        (-11, 111, ("electron", "electron")),
        (-2212, 0, ("proton", "proton")),
        (22, 111, ("photon_pi0", "photon")),
        (22, -2112, ("photon_neutron", "photon")),
        (22, 0, ("photon_other", "photon")),
        (22, None, (None, "photon")),
        (-211, None, ("pion", "pion")),
        (1000010020, 0, ("other", None)),
        (0, 0, (None, None)),
        (-5, -5, (None, None)),
    ],
)
def test_particle_classes(pdg, mother, expected):
    assert names(truth.from_particle(*one(pdg, mother)), NOVA_PRONG) == expected


def test_label3d_gives_only_the_coarse_class_of_a_photon():
    labels = truth.from_label3d(np.arange(10))
    assert labels.fine.tolist() == [0, 1, 2, 7, 4, 7, -1, 7, -1, -1]
    assert np.flatnonzero(labels.coarse_only).tolist() == [6]


def test_an_h5caf_without_training_data_uses_the_neutrino_table(tmp_path):
    slices = files.sample()
    tables = files.h5caf_tables(slices)
    keys = tables["rec.hdr"]
    del tables["rec.training.trainingdata"]
    neutrinos = {name: slices[f"true_{name}"] for name in ("pdg", "iscc", "mode")}
    tables["rec.mc.nu"] = files.take_rows(keys | neutrinos, slices["true_pdg"] != 0)
    tables["rec.mc"] = keys | {"ncosmic": (slices["true_pdg"] == 0).astype(np.int16)}
    with open_reader(files.write_tables(tmp_path / "a.h5", tables)) as reader:
        assert_array_equal(reader.read().truth.event.fine, slices.event_classes)
    assert 9 in slices.event_classes


def test_a_file_without_truth_has_no_classes(tmp_path):
    dropped = {name: None for name in files.sample().arrays if "true" in name}
    with open_reader(files.write_ttree(tmp_path / "a.root", files.sample(), **dropped)) as reader:
        labels = reader.read().truth
        assert not reader.has_truth
    assert set(labels.event.coarse) == set(labels.prongs.fine) == {-1}


@pytest.mark.parametrize("layout", ["h5caf", "sparse"])
def test_the_reference_files_agree_with_their_root_original(test_data, layout):
    with (
        open_reader(test_data / "sample/test.root") as root,
        open_reader(test_data / f"formats/test300.{layout}.h5") as reader,
    ):
        expected, found = root.read(0, 300), reader.read()
        for head in ("event", "prongs"):
            assert_array_equal(getattr(found.truth, head).fine, getattr(expected.truth, head).fine)
        for kind in ("slices", "prongs"):
            ours, theirs = getattr(found.maps(), kind), getattr(expected.maps(), kind)
            for part in ("offsets", "pixels", "values"):
                assert_array_equal(getattr(ours, part), getattr(theirs, part))
        if layout == "h5caf":
            assert_array_equal(found.windows(), expected.windows())
            assert_array_equal(found.keys, expected.keys)
