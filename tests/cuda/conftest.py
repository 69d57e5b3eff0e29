import pytest
import torch
from support.cuda import GPU_DEFAULT, KERNELS, cpu_as_gpu, running_on

from tcvn_reco import sparse


@pytest.fixture(params=KERNELS)
def kernels(request):
    """The layers run on the CUDA kernels' source. Its value is the device to use."""
    with running_on(request.param) as device:
        yield device


@pytest.fixture(params=[*KERNELS, GPU_DEFAULT, "portable"])
def device(request):
    """Also on what a GPU runs by default, there and on the CPU."""
    with running_on(request.param) as device:
        yield device


@pytest.fixture
def shim():
    """The layers run on the shim. Its value is the shim's controls."""
    with cpu_as_gpu() as controls, sparse.use_cuda_kernels():
        yield controls


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
