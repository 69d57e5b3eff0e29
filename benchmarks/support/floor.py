"""The least time that this machine could need for a network in float32."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from tcvn_reco import sparse
from tcvn_reco.maps import SliceBatch
from tcvn_reco.model import TransformerCVN
from tcvn_reco.sparse import Sites, SparseTensor, portable
from tcvn_reco.sparse.window import Window


class Floor(NamedTuple):
    multiply_adds: float
    """For an average slice, counting only the neighbours that exist."""
    weight_bytes: int
    multiply_adds_a_second: float
    bytes_a_second: float

    @classmethod
    def of(cls, model: TransformerCVN, slices: SliceBatch) -> Floor:
        weight_bytes = sum(parameter.nbytes for parameter in model.parameters())
        work = multiply_adds(model, slices) / len(slices)
        return cls(work, weight_bytes, *peak_rates(weight_bytes))

    def __str__(self) -> str:
        return (
            f"{self.multiply_adds_a_second / 1e9:.0f} G multiply-adds and "
            f"{self.bytes_a_second / 1e9:.0f} GB a second. A slice takes "
            f"{self.multiply_adds / 1e6:.1f} M multiply-adds and {self.weight_bytes / 1e6:.0f} MB "
            "of weights."
        )

    def seconds_a_slice(self, slices_a_call: int, passes: int = 1) -> float:
        reading = self.weight_bytes / self.bytes_a_second / slices_a_call
        return passes * max(reading, self.multiply_adds / self.multiply_adds_a_second)


def peak_rates(buffer_bytes: int = 2 << 20) -> tuple[float, float]:
    """One core's multiply-adds a second, and the bytes a second that it reads from a buffer."""
    flags = ["-mavx2", "-mfma"] if sparse.instruction_set() == "avx2" else ["-march=native"]
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_suffix(".cpp"), Path(folder, "floor")
        subprocess.run(["c++", "-O2", *flags, source, "-o", program], check=True)
        peak, bandwidth = subprocess.check_output([program, str(buffer_bytes)]).split()
    return float(peak), float(bandwidth)


def pair_count(sites: Sites, window: Window) -> float:
    """How many neighbours exist under all of a window's taps."""
    ones, taps = torch.ones(len(sites.keys), 1), torch.ones(*window.size, 1, 1)
    return float(portable.convolve(ones, sites, window, taps, None).sum())


def multiply_adds(model: TransformerCVN, slices: SliceBatch) -> float:
    counts = []

    def count(layer: nn.Module, inputs: tuple[SparseTensor | Tensor, ...]) -> None:
        x = inputs[0]
        if isinstance(layer, nn.Linear):
            counts.append(len(x) * layer.weight.numel())
        elif isinstance(layer, sparse.Conv2d):
            counts.append(
                pair_count(x.sites, layer.window) * layer.in_channels * layer.out_channels
            )

    with torch.no_grad(), sparse.use_portable(), register_module_forward_pre_hook(count):
        model(slices)
    return sum(counts)
