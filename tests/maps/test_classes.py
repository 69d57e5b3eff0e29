import pytest

from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG, NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.errors import InputError


def test_the_event_classes_are_in_the_papers_order():
    fine = "numu_qe numu_res numu_dis numu_other nue_qe nue_res nue_dis nue_other nc cosmic"
    assert " ".join(NOVA_EVENT.fine) == fine
    assert NOVA_EVENT.coarse == ("numu", "nue", "nc", "cosmic")
    assert NOVA_EVENT.coarse_index.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2, 3]
    assert DUNE_EVENT.coarse_index.tolist() == [0, 1, 2, 3]


def test_the_prong_classes_are_in_the_papers_order():
    fine = "electron muon proton photon_neutron pion photon_pi0 photon_other other cosmic"
    assert " ".join(NOVA_PRONG.fine) == fine
    assert NOVA_PRONG.coarse == ("electron", "muon", "proton", "photon", "pion")
    assert NOVA_PRONG.coarse_index.tolist() == [0, 1, 2, 3, 4, 3, 3, -1, -1]
    assert DUNE_PRONG.coarse_index.tolist() == [0, 1, 2, 3, 4, 3, 3, -1]


def test_lists_and_tuples_give_the_same_classes():
    assert {Classes(["a", "b"], ["a", "b"], ["a", "b"])} == {Classes.flat(("a", "b"))}


@pytest.mark.parametrize("names", [[], ["a", "a"], ["a b"], ["a/b"], ["νe"], ["2p"], [""], [1]])
def test_names_must_suit_a_branch(names):
    with pytest.raises(InputError, match="distinct identifiers"):
        Classes.flat(names)


def test_too_many_classes():
    with pytest.raises(InputError, match="at most 1024"):
        Classes.flat([f"class_{index}" for index in range(1025)])


@pytest.mark.parametrize(
    "coarse_of", [("x",), ("x", "x"), ("x", None), ("x", "z"), ("x", "y", "y")]
)
def test_a_reduction_covers_every_class(coarse_of):
    with pytest.raises(InputError, match="coarse_of needs an entry for each"):
        Classes(("a", "b"), ("x", "y"), coarse_of)
