import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.models import (
    TINY,
    assert_same_scores,
    make_model,
    module_scores,
    random_slice,
    random_slices,
)
from support.sparse import instruction_set
from torch_geometric.data import Batch, Data

from tcvn_reco import SliceBatch, sparse
from tcvn_reco.errors import InputError
from tcvn_reco.model import PRESETS, MapTensors


@pytest.fixture(scope="module", params=["paper", "compact"])
def model(request):
    return make_model(PRESETS[request.param])


def scores_of(model, *slices):
    return module_scores(model, SliceBatch.from_dense(slices))


def test_permuting_prongs_permutes_their_scores_and_nothing_else(model):
    maps, order = random_slice(1, 5), np.array([3, 0, 4, 2, 1])
    expected = scores_of(model, maps)
    assert expected.prongs.std(0).max() > 1e-3
    for name in ("prongs", "prongs_coarse", "prong_embeddings"):
        setattr(expected, name, getattr(expected, name)[order])
    assert_same_scores(scores_of(model, maps[[0, *(1 + order)]]), expected, 1e-5)


def test_a_slices_scores_do_not_depend_on_its_batch(model):
    slices = [random_slice(seed, prongs) for seed, prongs in enumerate([0, 30, 1, 4, 0])]
    slices[2][:] = slices[3][2] = 0
    together, alone = scores_of(model, *slices), [scores_of(model, maps) for maps in slices]
    assert [scores.prongs.shape for scores in alone] == [(n, 9) for n in (0, 30, 1, 4, 0)]
    for name, table in vars(together).items():
        expected = np.concatenate([getattr(scores, name) for scores in alone])
        np.testing.assert_allclose(table, expected, atol=2e-5, equal_nan=False)


def test_slice_and_prongs_inform_each_other(model):
    maps, other = random_slice(1, 2), random_slice(2, 2)
    scores = scores_of(model, maps, [*maps[:2], other[2]], [other[0], *maps[1:]])
    assert np.abs(scores.event_fine[0] - scores.event_fine[1]).max() > 1e-4
    assert np.abs(scores.prongs[:2] - scores.prongs[4:]).max() > 1e-4


def test_coarse_scores_are_renormalised_sums(model):
    scores = module_scores(model, random_slices([3, 1]))
    fine = scores.event_fine.T
    np.testing.assert_allclose(scores.event.T, [fine[:4].sum(0), fine[4:8].sum(0), *fine[8:]], 1e-5)
    e, mu, p, from_neutron, pion, from_pi0, other_photon, _, _ = scores.prongs.T
    five = np.array([e, mu, p, from_neutron + from_pi0 + other_photon, pion])
    np.testing.assert_allclose(scores.prongs_coarse.T, five / five.sum(0), 1e-5)


def test_attention_gives_padding_no_weight(model):
    attention = model(random_slices([1, 3])).attention
    assert len(attention) == model.config.encoder_layers
    for weights in attention:
        assert weights.shape == (2, model.config.heads, 4, 4)
        assert not weights[0, :, :, 2:].any()
        sums = torch.cat([weights[0, :, :2], weights[1]], 1).sum(-1)
        torch.testing.assert_close(sums, torch.ones_like(sums))


def test_an_empty_batch(model):
    out = model(random_slices([1]).take([]))
    assert (out.event_logits.shape, out.prong_logits.shape) == ((0, 10), (0, 9))


def test_torch_geometric_batches(model):
    batch = random_slices([2, 0, 3])
    graphs = [Data(**MapTensors.of(batch.take(i))._asdict(), num_nodes=0) for i in range(3)]
    assert_same_scores(
        module_scores(model, Batch.from_data_list(graphs)), module_scores(model, batch)
    )


def test_maps_of_another_shape_are_refused(model):
    with pytest.raises(InputError, match=r"takes maps \(2, 100, 80\), got \(2, 80, 100\)"):
        model(random_slices([1], (2, 80, 100)))


def training_step(model, batch):
    """Every gradient and running statistic after one step."""
    model = copy.deepcopy(model).train()
    out = model(batch)
    logits = (out.event_logits, model.prong_head.coarse(out.prong_logits))
    sum(F.cross_entropy(x, torch.arange(len(x)) % 5, reduction="sum") for x in logits).backward()
    return {name: p.grad for name, p in model.named_parameters()} | dict(model.named_buffers())


@pytest.mark.parametrize("split_views", [False, True])
@pytest.mark.parametrize("name", sparse.instruction_sets())
def test_our_kernels_train_as_stock_operators_do(name, split_views):
    model = make_model(split_views=split_views, position=split_views, log_pixels=split_views)
    batch = random_slices([2, 0, 3, 1, 2, 4])
    with instruction_set(name):
        ours = training_step(model, batch)
    with sparse.use_portable():
        expected = training_step(model.double(), batch)
    for key, value in expected.items():
        tolerance = 2e-4 * (1 + float(value.abs().max()))
        torch.testing.assert_close(ours[key].double(), value, rtol=0, atol=tolerance, msg=key)


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize("prong_counts", [[0], [1], [0, 0], [30, 0]])
def test_degenerate_batches_train(prong_counts, blank):
    slices = [random_slice(0, prongs) * (not blank) for prongs in prong_counts]
    state = training_step(make_model(TINY), SliceBatch.from_dense(slices))
    # Distributed training waits for a gradient of every parameter.
    assert [
        key for key, value in state.items() if value is None or not value.isfinite().all()
    ] == []


def test_dense_maps_are_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"SliceBatch\.from_dense"):
        make_model()(torch.zeros(2, 2, 100, 80))


def test_torch_compile_leaves_the_model_as_it_is():
    graphs, model, batch = [], make_model(), random_slices([2, 0, 3])
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    assert torch.equal(compiled(batch).prong_logits, model(batch).prong_logits)
    assert graphs == []
