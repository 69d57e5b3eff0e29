"""What the kernels ask of CUDA, as the shim sees it."""

import gc
import itertools
import sys

import pytest
import torch
from support.cuda import STREAM, cpu_as_gpu, emulation
from support.sparse import network, random_sparse, results

from tcvn_reco import sparse
from tcvn_reco.errors import Error, InputError
from tcvn_reco.sparse.cuda import runtime
from tcvn_reco.sparse.window import Window


def test_the_kernels_run_only_when_asked_for(monkeypatch):
    def launches(dtype=torch.float32):
        controls.launches = 0
        sparse.AvgPool2d(2)(random_sparse(0).to(dtype))
        return controls.launches

    monkeypatch.delenv("TCVN_CUDA_KERNELS", raising=False)
    with cpu_as_gpu() as controls:
        assert not launches()
        with sparse.use_cuda_kernels():
            assert launches()
            assert not launches(torch.float64)
        monkeypatch.setenv("TCVN_CUDA_KERNELS", "1")
        assert launches()
        with sparse.use_portable():
            assert not launches()
        monkeypatch.setenv("TCVN_CUDA_KERNELS", "0")
        assert not launches()
        monkeypatch.setenv("TCVN_CUDA_KERNELS", "yes")
        with pytest.raises(InputError, match="TCVN_CUDA_KERNELS must be 0 or 1, got 'yes'"):
            launches()


def test_asking_for_kernels_that_were_not_built_says_how_to_build_them(monkeypatch):
    monkeypatch.setitem(sys.modules, "tcvn_reco._cuda", None)
    with pytest.raises(Error, match=r"TCVN_CUDA=1 pip install \."):
        runtime.extension.__wrapped__()


def test_launches_go_to_the_tensors_device_and_the_current_stream(shim):
    x = random_sparse(0)
    results(network(), x)
    assert (shim.device, shim.stream) == (x.features.get_device(), STREAM)


def test_every_launch_is_checked(shim):
    model = network()
    results(model, random_sparse(0))
    for launch in range(shim.launches):
        shim.launches, shim.fail_at = 0, launch + 1
        with pytest.raises(Error, match=r"cannot launch the CUDA kernel \w+: the test asked"):
            results(model, random_sparse(0))
    assert shim.fail_at > 20


def test_a_tensor_without_sites_launches_nothing(shim):
    results(network(), random_sparse(0, batch=0))
    results(network()[:-1], random_sparse(0, density=0))
    assert shim.launches == 0


def test_a_tiny_batch_takes_few_launches(shim):
    x = random_sparse(0, 1, 4, (100, 80), 10 / 8000)
    layer = sparse.Conv2d(4, 4, 3)
    layer(layer(x))
    assert shim.launches == 3  # one table, and two products


def test_the_order_of_blocks_and_threads_changes_no_bit(shim):
    model = network()
    forwards = results(model, random_sparse(0, shape=(60, 60)))
    shim.backwards = True
    assert all(map(torch.equal, forwards, results(model, random_sparse(0, shape=(60, 60)))))


def test_no_tensor_outlives_its_step(kernels):
    def tensors_after(steps):
        for seed in range(steps):
            model(random_sparse(seed).to(kernels)).sum().backward()
        return sum(type(item) is torch.Tensor for item in gc.get_objects())

    model = network().to(kernels)
    gc.collect()
    gc.disable()
    try:
        assert tensors_after(2) == tensors_after(20)
    finally:
        gc.enable()


def test_a_bias_left_behind_is_named(shim):
    layer = sparse.Conv2d(4, 2, 3)
    layer.bias.data = layer.bias.data.double()
    with pytest.raises(InputError, match=r"the bias is torch\.float64, not torch\.float32"):
        layer(random_sparse(0))


def test_a_tensor_on_another_device_is_named():
    with pytest.raises(InputError, match="the list of sites is on cpu, the stream on cuda:3"):
        emulation()[0].Launcher(3, 0).connect(torch.arange(3), torch.arange(3), Window.of(3))


def test_each_argument_can_be_the_wrong_tensor():
    kernels, keys, window = emulation()[0].Launcher(-1, 0), torch.arange(4), Window.of(3)
    (forward, reverse), x = kernels.connect(keys, keys, window), torch.ones(4, 2)
    wrong = [None, -1, "max", x.half(), x.t(), x[:3], x[:, :0], x[0], x[0, 0], torch.ones(9, 9)]
    wrong += [keys.flip(0), keys[:0], keys.int() * 99, forward * 99, forward[:2], forward.long()]
    for function, *arguments in [
        (kernels.coarsen, keys, Window.of(2, 2), 2),
        (kernels.connect, keys, keys, window),
        (kernels.convolve, x, forward, torch.ones(18, 2), torch.ones(1, 2)),
        (kernels.weight_gradient, x, forward, x),
        (kernels.pool, x, forward, "max"),
        (kernels.pool_backward, x, forward, reverse, "max", x, x),
    ]:
        function(*arguments)
        refused = 0
        for position, value in itertools.product(range(len(arguments)), wrong):
            try:
                function(*arguments[:position], value, *arguments[position + 1 :])
            except (ValueError, TypeError, AttributeError, RuntimeError):
                refused += 1
        assert refused > len(arguments)
