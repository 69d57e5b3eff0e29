import copy

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from support.models import make_model, module_scores, random_slice, random_slices

from tcvn_reco import Error, SliceBatch, SparseMaps
from tcvn_reco.analysis.saliency import PLAIN, Smoothing, saliency, smoothed_saliency
from tcvn_reco.classes import NOVA_PRONG
from tcvn_reco.sparse import native

STEP = 2.0**-12  # exact in float32, beside any count


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize(
    ("output", "prong", "table", "cell"),
    [
        ("nue", None, "event", (0, 1)),
        ("numu_dis", None, "event_fine", (0, 2)),
        ("muon", 1, "prongs_coarse", (1, 1)),
        ("fine_muon", 0, "prongs", (0, 1)),
    ],
)
def test_gradients_match_finite_differences_in_every_map(split, output, prong, table, cell):
    # The differences are taken in float64, which runs on torch's operators and not on ours.
    model = make_model(split_views=split, log_pixels=split, position=split, pooling=("mean", "sum"))
    maps, rng = random_slice(1, 2).astype(np.float32), np.random.default_rng(0)
    gradient, exact = saliency(model, maps, output, prong), copy.deepcopy(model).double()

    def score(changed):
        return getattr(module_scores(exact, SliceBatch.from_dense([changed])), table)[cell]

    assert not gradient[maps == 0].any()
    for index in range(len(maps)):
        direction = np.zeros_like(maps)
        direction[index] = rng.choice([-1, 1], maps[index].shape) * (maps[index] > 0)
        expected = (score(maps + STEP * direction) - score(maps - STEP * direction)) / (2 * STEP)
        scale = float(np.abs(gradient[index]).sum())
        assert scale > 0
        assert (gradient * direction).sum() == pytest.approx(expected, abs=1e-3 * scale)


def test_a_number_has_a_gradient_too(further):
    network, maps = further.network, random_slice(1, 2).astype(np.float32)
    exact, step = copy.deepcopy(network).double(), STEP * (maps > 0)
    with torch.no_grad():
        above, below = (
            exact.tables(exact(SliceBatch.from_dense([maps + each])))["prong_energy"][1]
            for each in (step, -step)
        )
    found = saliency(network, maps, "prong_energy", 1)
    assert found.sum() == pytest.approx(
        float(above - below) / (2 * STEP), abs=1e-3 * float(abs(found).sum())
    )


def test_gradients_come_from_our_kernels_even_under_no_grad(network, monkeypatch):
    calls, backward = [], native._core.convolve_backward
    monkeypatch.setattr(native._core, "convolve_backward", lambda *a: calls.append(backward(*a)))
    with torch.no_grad():
        assert saliency(network, random_slice(0, 0), "nc").any()
    assert calls


def test_a_batch_gives_each_prong_the_gradient_of_its_own_score_alone(network):
    batch = random_slices([2, 0, 1, 3])
    found = smoothed_saliency(network, batch, [4, 0, 3], PLAIN)
    for row, (index, prong) in enumerate([(3, 1), (0, 0), (3, 0)]):
        for name, gradients in zip(NOVA_PRONG.coarse, found.gradients, strict=True):
            expected = saliency(network, batch.take([index]), name, prong)[1 + prong]
            assert (
                np.abs(gradients.to_dense()[row] - expected).max() < 1e-3 * np.abs(expected).max()
            )


def test_smoothed_saliency_is_the_mean_over_seeded_copies(network):
    maps, smoothing = random_slice(2, 2).astype(np.float32), Smoothing(copies=4)
    batch, rng, gradients = SliceBatch.from_dense([maps]), np.random.default_rng(5), []
    for _ in range(4):
        maps[2] = smoothing.copy_of(batch.prongs.take([1]), rng).to_dense()[0]
        gradients.append(saliency(network, maps, "proton", 1)[2])
    found = smoothed_saliency(network, batch, [1], smoothing, seed=5).gradients[2].to_dense()[0]
    assert np.abs(found - np.mean(gradients, 0)).max() < 1e-3 * np.abs(found).max()
    assert (gradients[0] != gradients[1]).any()


@pytest.mark.parametrize("blur", [0.5, 1, 2])
def test_the_blur_is_scipys_within_each_view_and_sets_the_active_sites(blur):
    maps = random_slice(3, 1).astype(np.float32)
    maps[0, 0, -1, -1] = 200  # beside the next view's first pixel, once flattened
    expected = gaussian_filter(maps, blur, mode="constant", truncate=2, axes=(2, 3))
    expected[expected < 0.25] = 0
    smoothing = Smoothing(noise=0, blur=blur)
    found = smoothing.copy_of(SparseMaps.from_dense(maps), np.random.default_rng(0))
    assert np.abs(found.to_dense() - expected).max() < 1e-4
    assert found.sizes.sum() == np.count_nonzero(expected)


def test_bad_requests_name_their_cause(network):
    maps = random_slice(0, 1)
    with pytest.raises(Error, match='a slice has no score "muon"'):
        saliency(network, maps, "muon")
    with pytest.raises(Error, match="has 1 prongs"):
        saliency(network, maps, "muon", prong=1)
    for settings in ({"copies": 0}, {"blur": float("nan")}, {"blur": 1e9}, {"noise": -1}):
        with pytest.raises(Error, match=next(iter(settings))):
            Smoothing(**settings)
