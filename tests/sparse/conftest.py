import pytest
import torch

from tcvn_reco import sparse


@pytest.fixture(params=[*sparse.instruction_sets(), "portable"])
def backend(request):
    """Runs the test on each way of computing the layers. Its value is the device to use."""
    if request.param == "portable":
        with sparse.use_portable():
            yield torch.device("cpu")
    else:
        usual = sparse.instruction_set()
        sparse.use_instruction_set(request.param)
        yield torch.device("cpu")
        sparse.use_instruction_set(usual)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
