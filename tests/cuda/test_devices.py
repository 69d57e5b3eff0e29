import subprocess
import sys

import pytest
import torch

from tcvn_reco import Classifier
from tcvn_reco.errors import InputError
from tcvn_reco.scoring.devices import check_device


def pretend(monkeypatch, built, count):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)


@pytest.mark.parametrize(
    ("given", "name"),
    [("cpu", "cpu"), (" CUDA", "cuda"), ("cuda:1", "cuda:1"), (torch.device("cuda", 0), "cuda:0")],
)
def test_a_device_that_is_there_is_accepted(monkeypatch, given, name):
    pretend(monkeypatch, True, 2)
    assert check_device(given) == name


@pytest.mark.parametrize("name", ["gpu", "", None, 0, "cuda:", "cuda:-1", "cuda:01", "mps"])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(InputError, match='expected "cpu", "cuda" or "cuda:N"'):
        check_device(name)


@pytest.mark.parametrize(
    ("built", "count", "cause"),
    [(False, 0, "built without CUDA"), (True, 0, "finds no GPU"), (True, 2, "is cuda:1")],
)
def test_a_missing_gpu_is_a_clear_error(monkeypatch, built, count, cause):
    pretend(monkeypatch, built, count)
    with pytest.raises(InputError, match=f'"cuda:2" is not available: .*{cause}'):
        Classifier("demo", device="cuda:2")


def test_the_cpu_loads_neither_torch_nor_the_kernels():
    program = """
import sys, tcvn_reco.build_info
tcvn_reco.build_info.build_info()
tcvn_reco.Classifier("demo", device="cpu")
print({"torch", "tcvn_reco._cuda"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
