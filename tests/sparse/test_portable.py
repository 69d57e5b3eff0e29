"""What the portable form promises besides its values. `make test-scatter` adds torch-scatter."""

import os

import pytest
import torch
from support.models import random_slices
from support.sparse import random_images
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tcvn_reco import sparse
from tcvn_reco.model import MapTensors, TransformerCVN
from tcvn_reco.sparse import SparseTensor
from tcvn_reco.sparse.portable import operators


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        sized = operator.name() == "aten::repeat_interleave.Tensor" and kwargs
        self.names.append("sized repeat" if sized else operator.name())
        return operator(*args, **kwargs or {})


class Lists(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function is torch.Tensor.tolist
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_the_host_waits_four_times_for_a_batch(preset, monkeypatch):
    monkeypatch.setattr(operators, "_MANY", torch.inf)  # a branch that only a CPU takes
    network = TransformerCVN.from_preset(preset, blocks=(1,) * 5, encoder_layers=1)
    maps = MapTensors.of(random_slices([2, 0, 3]))
    with sparse.use_portable(), Operators() as called, Lists() as lists:
        sum(logits.sum() for logits in network(maps).logits.values()).backward()
    waiting = ("nonzero", "unique", "masked_select", "_local_scalar", "repeat_inter", "bincount")
    assert lists.count + sum(word in name for name in called.names for word in waiting) == 4


@pytest.mark.parametrize(
    "layer", [sparse.GlobalPool("mean", "sum", "max"), sparse.AvgPool2d(2), sparse.MaxPool2d(2)]
)
def test_reductions_have_second_derivatives(layer):
    x = SparseTensor.from_dense(random_images(0, 2, 2, (4, 5), 0.4).double())

    def squares(features):
        out = layer(x.with_features(features))
        return getattr(out, "features", out).square()

    assert torch.autograd.gradgradcheck(squares, x.features.requires_grad_())


def test_a_maximum_keeps_infinity():
    x = SparseTensor.from_dense(torch.tensor([1, torch.inf]).view(1, 1, 1, 2))
    with sparse.use_portable():
        assert sparse.GlobalPool("max")(x).item() == torch.inf


def test_torch_scatter_serves_where_it_is_installed():
    if not os.environ.get("TCVN_REQUIRE_SCATTER"):
        pytest.importorskip("torch_scatter")
    images = random_images(0, 3, 2, (6, 6), 0.3)
    with sparse.use_portable(), torch.profiler.profile() as profile:
        sums = sparse.GlobalPool("sum")(SparseTensor.from_dense(images))
    assert "torch_scatter::segment_sum_csr" in {event.name for event in profile.events()}
    torch.testing.assert_close(sums, images.sum((2, 3)))
