"""The `paper` preset on a GPU: our kernels against the portable form, cuDNN and spconv."""

from __future__ import annotations

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.support.gpu_peers import DenseCNN, SpconvCNN, with_cnns
from benchmarks.support.workloads import sample_slices
from tcvn_reco import SliceBatch, sparse
from tcvn_reco.model import MapTensors, TransformerCVN
from tcvn_reco.scoring.devices import check_device

PRECISIONS = ("float32", "bfloat16", "float16")  # spconv has no bfloat16
OURS = "our kernels"
Way = tuple[Callable[[TransformerCVN], TransformerCVN], Callable[[], AbstractContextManager[Any]]]
WAYS: dict[str, Way] = {
    OURS: (copy.deepcopy, sparse.use_cuda_kernels),
    "portable": (copy.deepcopy, sparse.use_portable),
    "dense": (partial(with_cnns, kind=DenseCNN), nullcontext),
    "spconv": (partial(with_cnns, kind=SpconvCNN), nullcontext),
}


def load(slices: SliceBatch, size: int, device: torch.device) -> MapTensors:
    """A shuffled batch on the device."""
    batch = slices.take(np.random.default_rng(0).permutation(size) % len(slices))
    return MapTensors._make(field.to(device) for field in MapTensors.of(batch))


def logits(model: TransformerCVN, inputs: MapTensors) -> list[Tensor]:
    return list(model(inputs).logits.values())


def make_step(
    model: TransformerCVN, inputs: MapTensors, training: bool, precision: str
) -> Callable[[], None]:
    device = inputs.prong_counts.device
    autocast = partial(
        torch.autocast, device.type, getattr(torch, precision), precision != "float32"
    )
    optimiser = torch.optim.AdamW(model.to(device).train(training).parameters(), 1e-5, fused=True)

    def score() -> None:
        with torch.inference_mode(), autocast():
            for table in logits(model, inputs):
                table.softmax(1).cpu()

    def train() -> None:
        with autocast():
            tables = logits(model, inputs)
            losses = [F.cross_entropy(t, t.new_zeros(len(t), dtype=torch.int64)) for t in tables]
        optimiser.zero_grad()
        (losses[0] + losses[1]).backward()
        optimiser.step()

    return train if training else score


def milliseconds(step: Callable[[], object], device: torch.device, repeats: int) -> float:
    """The median, after a first call in which libraries choose their algorithms."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        step()
        torch.get_device_module(device).synchronize(device)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def check_agreement(model: TransformerCVN, inputs: MapTensors) -> None:
    """The speed of a wrong result is of no interest."""
    with torch.no_grad():
        with sparse.use_portable():
            expected = logits(model, inputs)
        with sparse.use_cuda_kernels():
            torch.testing.assert_close(logits(model, inputs), expected, rtol=0, atol=1e-3)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help='"cpu" tries this script out')
    parser.add_argument("--batches", type=int, nargs="+", default=[512, 2048, 8])
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args(arguments)
    if min(options.batches) < 2 or options.repeats < 1:
        parser.error("expected batches of at least 2 slices, and at least 1 repeat")
    device = torch.device(check_device(options.device))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # the same precision for all
    torch.manual_seed(0)
    model, slices = TransformerCVN.from_preset("paper").to(device), sample_slices(2048)
    check_agreement(model, load(slices, 64, device))

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    print(f"Milliseconds a batch on {name}, with torch {torch.__version__}\n")
    print("| Task | Slices | Precision |", " | ".join(WAYS), "| fastest peer / ours | loading |")
    print("|---" * (len(WAYS) + 5) + "|")
    failures: dict[str, str] = {}
    for training in (True, False):
        for size in options.batches:
            inputs = load(slices, size, device)
            loading = milliseconds(partial(load, slices, size, device), device, options.repeats)
            for precision in options.precisions:
                times = {}
                for way, (make, context) in WAYS.items():
                    try:
                        with context():
                            step = make_step(make(model), inputs, training, precision)
                            times[way] = milliseconds(step, device, options.repeats)
                    except Exception as error:  # a peer may be absent, or out of memory
                        if way == OURS:
                            raise
                        failures[way] = f"{type(error).__name__}: {error}".splitlines()[0]
                peers = [times[way] for way in times if way != OURS]
                cells = ["training step" if training else "scoring", size, precision]
                cells += [f"{times[way]:.1f}" if way in times else "-" for way in WAYS]
                cells += [f"{min(peers, default=np.nan) / times[OURS]:.2f}", f"{loading:.1f}"]
                print("|", " | ".join(map(str, cells)), "|", flush=True)
    for way, cause in failures.items():
        print(f"\nWhere {way} has no time: {cause}")
