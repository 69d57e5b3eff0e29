import pytest
import torch
from support.cuda import GPU_DEFAULT, KERNELS, running_on

from tcvn_reco import sparse


@pytest.fixture(params=[*sparse.instruction_sets(), "portable", *KERNELS, GPU_DEFAULT])
def backend(request):
    """Runs the test on each way of computing the layers. Its value is the device to use."""
    if request.param in sparse.instruction_sets():
        usual = sparse.instruction_set()
        sparse.use_instruction_set(request.param)
        yield torch.device("cpu")
        sparse.use_instruction_set(usual)
    else:
        with running_on(request.param) as device:
            yield device


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
