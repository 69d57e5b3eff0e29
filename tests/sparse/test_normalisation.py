import copy

import pytest
import torch
from support.sparse import (
    as_reference,
    assert_close,
    assert_same_function,
    random_sparse,
)
from torch import nn

from tcvn_reco.sparse import BatchNormPReLU, DenseBlock, use_portable


def randomised(module):
    with torch.no_grad():
        for norm in module.modules():
            if isinstance(norm, BatchNormPReLU):
                for tensor in (norm.weight, norm.bias, norm.slope, norm.running_mean):
                    tensor.normal_()
                norm.running_var.uniform_(0.5, 2)
    return module


def torch_layers_like(ours):
    norm, act = nn.BatchNorm1d(len(ours.weight)), nn.PReLU(len(ours.weight))
    norm.load_state_dict(ours.state_dict(), strict=False)
    act.weight.data.copy_(ours.slope)
    return nn.Sequential(norm, act).double().train(ours.training)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("rows", "channels"), [(5, 1), (30, 17), (300, 40)])
def test_matches_batch_norm_and_prelu(backend, training, rows, channels):
    ours = randomised(BatchNormPReLU(channels)).train(training).to(backend)
    theirs = torch_layers_like(ours)
    x = (torch.randn(rows, channels) * 3 + 2).to(backend).requires_grad_()
    (reference,) = as_reference(x)
    assert_same_function(
        ours(x), [x, *ours.parameters()], theirs(reference), [reference, *theirs.parameters()]
    )
    assert_close(ours.running_mean, theirs[0].running_mean)
    assert_close(ours.running_var, theirs[0].running_var)


def test_a_large_mean_does_not_swamp_the_variance(backend):
    norm = BatchNormPReLU(3, momentum=1).to(backend)
    x = torch.randn(5000, 3) + 1e4
    norm(x.to(backend))
    assert_close(norm.running_var, x.double().var(0), 1e-3)


@pytest.mark.parametrize("rows", [0, 1])
def test_fewer_than_two_rows_use_the_running_statistics_and_leave_them(backend, rows):
    norm = randomised(BatchNormPReLU(5)).to(backend)
    before = copy.deepcopy(norm).eval()
    x = torch.randn(rows, 5, device=backend, requires_grad=True)
    assert_same_function(norm(x), [x], before(x), [x])
    assert torch.equal(norm.running_mean, before.running_mean)
    assert torch.equal(norm.running_var, before.running_var)


@pytest.mark.parametrize("bottleneck", [None, 20])
@pytest.mark.parametrize("mode", ["train", "eval", "one norm frozen"])
@pytest.mark.parametrize("shape", [(4, 3), (40, 30)])
def test_dense_block_equals_its_layers_run_one_by_one(backend, bottleneck, mode, shape):
    block = randomised(DenseBlock(35, 3, 9, bottleneck)).train(mode != "eval")
    block.layers[1][0].train(mode == "train")
    reference = copy.deepcopy(block).double()
    x = random_sparse(1, channels=35, shape=shape).to(backend)
    x.features.requires_grad_()
    (leaf,) = as_reference(x.features)

    expected = leaf
    with use_portable():
        for layer in reference.layers:
            grown = layer(x.to("cpu").with_features(expected)).features
            expected = torch.cat([expected, grown], 1)
    out = block.to(backend)(x).features
    assert_same_function(
        out, [x.features, *block.parameters()], expected, [leaf, *reference.parameters()], 1e-4
    )
    for ours, theirs in zip(block.buffers(), reference.buffers(), strict=True):
        assert_close(ours, theirs)


def test_dense_block_with_frozen_weights_still_gives_the_input_gradient(backend):
    block, x = DenseBlock(4, 2, 3, 5).to(backend).eval(), random_sparse(0).to(backend)
    x.features.requires_grad_()
    expected = block(x).features
    out = block.requires_grad_(False)(x).features
    assert_same_function(out, [x.features], expected, [x.features])
