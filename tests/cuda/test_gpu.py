"""What only a real GPU can show."""

import warnings

import pytest
import torch
from support.cuda import needs_gpu, needs_kernels
from support.sparse import network, random_sparse, results

from tcvn_reco import sparse
from tcvn_reco.errors import InputError

pytestmark = [needs_gpu, needs_kernels]


@pytest.fixture(autouse=True)
def our_kernels():
    with sparse.use_cuda_kernels():
        yield


def test_weights_left_on_the_cpu_are_named():
    with pytest.raises(InputError, match="the input is on cuda:0, the weight on cpu"):
        sparse.Conv2d(4, 2, 3)(random_sparse(0).to("cuda:0"))


def test_an_empty_tensor_leaves_the_gpu_usable():
    results(network().cuda(), random_sparse(0, density=0).to("cuda"))
    assert torch.ones(1000, device="cuda").sum() == 1000


def test_kernels_wait_for_earlier_work_on_their_stream():
    layer, x = sparse.Conv2d(4, 2, 3).cuda(), random_sparse(0).to("cuda")
    expected, late = layer(x).features, torch.zeros_like(x.features)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert torch.equal(layer(x.with_features(late.copy_(x.features))).features, expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="torch finds fewer than two GPUs")
def test_a_gpu_other_than_the_current_one():
    model = network().eval()
    first, second = (results(model.to(d), random_sparse(0).to(d)) for d in ("cuda:0", "cuda:1"))
    torch.testing.assert_close(first, second, check_device=False)
    assert torch.cuda.current_device() == 0


def test_torch_counts_one_synchronisation():
    model, x = network().cuda(), random_sparse(0, shape=(100, 80), density=0.01).to("cuda")
    results(model, random_sparse(1).to("cuda"))
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results(model, x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("synchronizing CUDA operation" in str(each.message) for each in caught) == 1


def test_memory_is_flat_over_a_long_loop():
    def used_after(steps):
        for seed in range(steps):
            model(random_sparse(seed, shape=(60, 60)).to("cuda")).sum().backward()
        return torch.cuda.memory_allocated()

    model = network().cuda()
    assert used_after(10) == used_after(100)
