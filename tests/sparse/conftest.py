import pytest
import torch
from support.cuda import GPU_DEFAULT, KERNELS, running_on
from support.sparse import instruction_set

from tcvn_reco import sparse


@pytest.fixture(params=[*sparse.instruction_sets(), "portable", *KERNELS, GPU_DEFAULT])
def backend(request):
    """Runs the test on each way of computing the layers. Its value is the device to use."""
    if request.param in sparse.instruction_sets():
        with instruction_set(request.param):
            yield torch.device("cpu")
    else:
        with running_on(request.param) as device:
            yield device


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
