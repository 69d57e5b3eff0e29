"""The tools around the layers, for people's own networks."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.sparse import random_images
from torch import nn
from torch.utils.data import DataLoader

from tcvn_reco import sparse
from tcvn_reco.errors import InputError
from tcvn_reco.sparse import SparseTensor

SHAPE = (9, 7)


def images(seed, count=2, channels=3):
    return random_images(seed, count, channels, SHAPE, 0.3)


@settings(max_examples=30)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), max_size=20))
def test_repeated_hits_add_up_and_each_finds_its_row(hits):
    coordinates = torch.tensor(hits, dtype=torch.int32).view(-1, 3)
    charges = torch.arange(1.0, len(hits) + 1)[:, None].requires_grad_()
    x = SparseTensor.from_coordinates(coordinates, charges, 3, SHAPE, sum_repeats=True)
    totals = [sum(i + 1 for i, other in enumerate(hits) if other == hit) for hit in hits]
    rows = x.rows_of(coordinates)
    assert x.features[rows, 0].tolist() == totals
    assert x.coordinates[rows].tolist() == coordinates.tolist()
    assert len(x.features) == len(set(hits))
    assert torch.autograd.grad(x.features.sum(), charges)[0].eq(1).all()


@pytest.mark.parametrize("absent", [[0, 0, 0], [0, 8, 6]])
def test_a_site_that_is_not_active_has_no_row(absent):
    x = SparseTensor.from_coordinates(torch.tensor([[0, 1, 1]]), torch.ones(1, 1), 1, SHAPE)
    with pytest.raises(InputError, match="not an active site"):
        x.rows_of(torch.tensor([[0, 1, 1], absent]))


def test_cat_joins_channels_on_the_same_sites():
    dense = images(0)
    x = SparseTensor.from_dense(dense)
    joined = sparse.cat([x, SparseTensor.from_dense(2 * dense)])
    assert torch.equal(joined.to_dense(), torch.cat([dense, 2 * dense], 1))
    with pytest.raises(InputError, match="same sites"):
        sparse.cat([x, SparseTensor.from_dense(images(1))])


def test_a_loader_collates_samples_with_blank_and_several_images():
    parts = [images(0, 1), torch.zeros(1, 3, *SHAPE), images(1, 2), torch.zeros(1, 3, *SHAPE)]
    samples = [({"x": SparseTensor.from_dense(part)}, i) for i, part in enumerate(parts)]
    ((batch, labels),) = DataLoader(samples, 4, collate_fn=sparse.collate)
    assert torch.equal(batch["x"].to_dense(), torch.cat(parts))
    assert labels.tolist() == [0, 1, 2, 3]
    with pytest.raises(InputError, match="channels"):
        sparse.collate([SparseTensor.from_dense(images(0, 1, channels)) for channels in (1, 2)])


def test_torchs_relu_and_dropout_stand_in_a_residual_block():
    torch.manual_seed(0)
    conv, x = sparse.Conv2d(3, 3, 3), SparseTensor.from_dense(images(0))
    block = sparse.Residual(conv, nn.ReLU(), nn.Dropout(0.5))
    branch = conv(x).features.clamp(min=0)
    assert torch.equal(block.eval()(x).features, x.features + branch)
    dropped = block.train()(x).features
    kept = dropped != x.features
    assert 0 < kept.sum() < (branch > 0).sum()
    torch.testing.assert_close(dropped[kept], (x.features + 2 * branch)[kept])


@pytest.mark.parametrize("branch", [sparse.Conv2d(3, 1, 3), sparse.Conv2d(3, 3, 3, 2)])
def test_a_residual_branch_must_keep_channels_and_sites(branch):
    with pytest.raises(InputError, match="add"):
        sparse.Residual(branch)(SparseTensor.from_dense(images(0)))
