"""Augmentation, against the same changes made to dense maps."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.models import example_slices, random_slices

from tcvn_reco.maps import SliceBatch
from tcvn_reco.scoring.declaration import Declaration, Number, OutputSpec
from tcvn_reco.training.augment import Augmenter
from tcvn_reco.training.config import Augmentation
from tcvn_reco.training.examples import Examples

EVERYTHING = {
    "mirrorX": True,
    "mirrorY": True,
    "swapViews": True,
    "shift": (2, 2),
    "gain": 0.2,
    "smear": 1,
}


COSMIC = 9
ENERGY = OutputSpec("energy", number=Number())


def augmented(
    maps, cosmic=False, seed=0, max_pixel=255, unit=1, further=(), oriented=(), **settings
):
    slices = {"event": np.full((len(maps), 2), COSMIC * cosmic), "energy": np.ones(len(maps))}
    examples = Examples(maps, slices, {"owner": maps.prong_owners})
    declaration = Declaration(max_pixel=max_pixel, outputs=(*Declaration().outputs, *further))
    augment = Augmenter(Augmentation(**settings), declaration, unit, oriented)
    return augment(examples, np.random.default_rng(seed))


def pairs(maps, **settings):
    return zip(maps.to_dense(), augmented(maps, **settings).maps.to_dense(), strict=True)


def mirrored(maps, view):
    result = maps.copy()
    result[:, view, :, 0], result[:, view, :, 1:] = 0, maps[:, view, :, :0:-1]
    return result


def test_the_defaults_change_nothing():
    assert all((before == after).all() for before, after in pairs(example_slices()))


@pytest.mark.parametrize(("cosmic", "symmetries"), [(False, 8), (True, 2)])
def test_a_slice_and_its_prongs_take_one_symmetry_and_cosmics_stay_upright(cosmic, symmetries):
    used, maps = set(), example_slices()
    for before, after in pairs(maps, cosmic=cosmic, mirrorX=True, mirrorY=True, swapViews=True):
        for swap, y, x in itertools.product((0, 1), repeat=3):
            expected = mirrored(before, 0) if x else before
            expected = mirrored(expected, 1) if y else expected
            if ((expected[:, ::-1] if swap else expected) == after).all():
                used.add(4 * swap + 2 * y + x)
                break
        else:
            pytest.fail("the result is no symmetry of the slice")
    assert used == set(range(symmetries))


def test_shifts_stay_within_their_limits_and_never_go_upstream():
    dot = np.zeros((1, 2, 10, 9))
    dot[0, 0, 3, 4] = 7
    shifted = augmented(SliceBatch.from_dense([dot] * 200), shift=(1, 2)).maps.slices.to_dense()
    places = {(row, column) for _, _, row, column in np.argwhere(shifted)}
    assert places == set(itertools.product((3, 4), range(2, 7)))


def test_a_hit_changes_alike_in_the_slice_and_in_its_prong():
    twins = SliceBatch.from_dense([maps[[0, 0]] for maps in example_slices().to_dense()])
    for before, after in pairs(twins, threshold=5, **EVERYTHING):
        assert (after[0] == after[1]).all() and (after != before).any()


def test_gain_noise_and_withholding_have_their_stated_sizes():
    maps = SliceBatch.from_dense(
        [np.pad([[[[100.5]]]] * 2, ((0, 0), (0, 1), (0, 29), (0, 29)))] * 1500
    )
    assert np.log(augmented(maps, gain=0.1).maps.slices.values).std() == pytest.approx(0.1, rel=0.1)
    noisy = augmented(maps, noiseHits=2).maps
    assert noisy.slices.sizes.mean() == pytest.approx(3, rel=0.05) and noisy.prongs.sizes.max() == 1
    fewer = augmented(maps, withholdProngs=0.25)
    assert fewer.maps.prong_counts.mean() == pytest.approx(0.75, abs=0.04)
    assert (fewer.prongs["owner"] == fewer.maps.prong_owners).all()


def test_lost_hits_are_lost_from_the_slice_and_its_prong_alike():
    twins = SliceBatch.from_dense([np.ones((2, 2, 10, 10))] * 300)
    maps = augmented(twins, lostHits=0.2).maps
    assert maps.slices.pixels.tolist() == maps.prongs.pixels.tolist()
    assert maps.slices.sizes.mean() == pytest.approx(180, rel=0.02)


@pytest.mark.parametrize("oriented", [(), ("energy",)])
def test_a_number_keeps_its_truth_only_where_the_changes_leave_it_true(oriented):
    maps = example_slices()
    settings = {"gain": 0.3, "lostHits": 0.3, "shift": (3, 0)}
    result = augmented(maps, further=[ENERGY], oriented=oriented, **settings)
    kept = np.isfinite(result.slices["energy"])
    assert 0.3 < kept.mean() < 0.7
    before, after = (it.slices.to_dense()[kept] for it in (maps, result.maps))
    contained = ~before[:, :, -3:].any(axis=(1, 2, 3))
    assert (before.sum(axis=(1, 2, 3)) == after.sum(axis=(1, 2, 3)))[contained].all()
    assert (before == after).all() == bool(oriented)


def test_maps_in_another_unit_change_as_counts_do():
    dense = [each * np.float32(1.01) for each in example_slices().to_dense()]
    settings = dict(threshold=2, noiseHits=3, max_pixel=None, **EVERYTHING)
    counts = augmented(SliceBatch.from_dense(dense), **settings).maps.slices
    small = SliceBatch.from_dense([each / 512 for each in dense])
    scaled = augmented(small, unit=1 / 512, **settings).maps.slices
    np.testing.assert_allclose(scaled.to_dense() * 512, counts.to_dense(), atol=1e-3)


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9)),
    st.lists(st.integers(0, 3), min_size=1, max_size=4),
    st.integers(0, 99),
)
def test_the_result_is_a_valid_batch_of_counts_in_any_shape(shape, prongs, seed):
    settings = dict(threshold=30, noiseHits=3, withholdProngs=0.3, **EVERYTHING)
    result = augmented(random_slices(prongs, shape), seed=seed, max_pixel=60, **settings).maps
    for maps in (result.slices, result.prongs):
        assert np.isin(maps.values, range(1, 61)).all()
        rebuilt = type(maps).from_dense(maps.to_dense())
        assert rebuilt.pixels.tolist() == maps.pixels.tolist()
