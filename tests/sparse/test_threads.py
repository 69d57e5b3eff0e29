"""Training on several threads, and on batches large enough to be cut into blocks."""

import copy
import os
from pathlib import Path

import pytest
import torch
from torch import nn

from tcvn_reco import sparse
from tcvn_reco.sparse import native


@pytest.fixture
def use_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            sparse.Conv2d(2, 8, 3, stride=2),
            sparse.BatchNormPReLU(8),
            sparse.DenseBlock(8, 2, 4, bottleneck=6),
            sparse.DenseBlock(16, 2, 4),
        )
        self.up = sparse.ConvTranspose2d(24, 5, 3, stride=2)
        self.end = nn.Sequential(
            sparse.Conv2d(5, 7, 1), sparse.AvgPool2d(3, 2), sparse.GlobalPool("mean", "sum", "max")
        )

    def forward(self, x):
        return self.end(self.up(self.down(x), x.sites))


def network_and_images():
    """Blank images lie at both ends and between, and one image is larger than a block."""
    torch.manual_seed(0)
    density = torch.tensor([0, 0.02, 0.05, 0.6, 0, 0, *[0.04] * 20, 0])[:, None, None, None]
    return UNet(), torch.randn(27, 2, 50, 50) * (torch.rand(27, 1, 50, 50) < density)


def results(network, images):
    network, x = copy.deepcopy(network), sparse.SparseTensor.from_dense(images)
    x.features.requires_grad_()
    out = network(x)
    loss = (out * torch.linspace(-1, 1, out.numel()).view_as(out)).sum()
    gradients = torch.autograd.grad(loss, [x.features, *network.parameters()])
    return [out.detach(), torch.cat([each.flatten() for each in gradients]), *network.buffers()]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_any_number_of_threads_gives_the_references_results_and_repeats_them(threads, use_threads):
    network, images = network_and_images()
    expected = results(copy.deepcopy(network).double(), images.double())
    use_threads(threads)
    first, second = results(network, images), results(network, images)
    for ours, again, reference in zip(first, second, expected, strict=True):
        assert torch.equal(ours, again)
        assert (ours - reference).norm() <= 1e-4 * reference.norm()


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_does_not_wait_for_its_parents_threads(use_threads):
    use_threads(2)
    x = sparse.SparseTensor.from_dense(torch.ones(4, 1, 10, 10))
    convolution = sparse.Conv2d(1, 2, 3)
    expected = convolution(x).features
    if not (child := os.fork()):
        os._exit(not torch.equal(convolution(x).features, expected))
    assert os.waitpid(child, 0)[1] == 0


def test_kept_memory_is_not_handed_out_while_a_view_of_it_lives():
    x = sparse.SparseTensor.from_dense(torch.ones(8, 8, 40, 40))
    with torch.no_grad():
        kept = sparse.AvgPool2d(1)(x).features[5:9]
        sparse.AvgPool2d(1)(x.with_features(x.features * 2))
    sparse.release_memory()
    assert kept.eq(1).all()


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_lets_go_of_kept_memory_but_not_of_live_arrays():
    def mapped_bytes():
        return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")

    live = native.empty(256, 256).fill_(1).numpy()
    native.empty(1 << 14, 1 << 12)  # 256 MB, never touched
    before = mapped_bytes()
    if not (child := os.fork()):
        os._exit(not (mapped_bytes() < before - (200 << 20) and live.all()))
    sparse.release_memory()
    assert os.waitpid(child, 0)[1] == 0
