"""Muon's work, shared among the processes of a run."""

import pytest
import torch
from support.models import TINY

from tcvn_reco.model import TransformerCVN
from tcvn_reco.training.config import Optimizer
from tcvn_reco.training.optimizer import make_optimizer


def weights_after_two_steps(processes):
    torch.manual_seed(0)
    network = TransformerCVN(TINY)
    optimizer = make_optimizer(network, Optimizer(type="Muon", learningRate=0.1), False, processes)
    for _ in range(2):
        for parameter in network.parameters():
            parameter.grad = torch.randn_like(parameter)
        optimizer.step()
    return torch.nn.utils.parameters_to_vector(network.parameters())


def check_rank(rank, processes, store, expected):
    torch.distributed.init_process_group("gloo", store.as_uri(), world_size=processes, rank=rank)
    assert torch.equal(weights_after_two_steps(processes), expected)


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_every_process_takes_the_step_of_one_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    arguments = 3, tmp_path / "store", weights_after_two_steps(1)
    torch.multiprocessing.start_processes(check_rank, arguments, 3, start_method="fork")
