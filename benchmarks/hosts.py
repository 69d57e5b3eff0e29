"""Time, first-call time and memory of each C++ host, one slice a call.

Usage: python -m benchmarks hosts [MODEL]

MODEL is a model file or "demo"; the default is the paper preset. The hosts are built in
build/hosts on the first run, against TCVN_LIBTORCH_2_1 if it is set and Python's libtorch if not.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.support.workloads import sample_slices
from tcvn_reco import Classifier
from tcvn_reco.export import export
from tcvn_reco.model import TransformerCVN

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.hosts import CURRENT_LIBTORCH, REPOSITORY, Host, build_hosts

ROUNDS = 5
EARLY_CALLS = 20

# Each row's program, and the kind of file that it reads.
HOSTS = {
    "Portable": ("portable_host", "portable"),
    "Portable, called as DUNE does": ("dune_portable_host", "portable"),
    "Native": ("native_host", "native"),
    "Native, called as DUNE does": ("dune_native_host", "native"),
    "Plain C++": ("plain_host", "plain"),
}


def time_classifier(classifier: Classifier, maps: np.ndarray) -> float:
    fresh = maps.copy()  # in cache, as the maps that a host has just read are
    start = time.perf_counter()
    classifier.predict(fresh)
    return (time.perf_counter() - start) * 1e3


def time_host(host: Host, maps: np.ndarray) -> float:
    host(maps)
    return host.milliseconds


def compare(programs: Path, classifier: Classifier, folder: Path) -> None:
    files = {"plain": classifier.info.path}
    for kind in ("portable", "native"):
        files[kind] = folder / kind
        export(classifier.info.path, files[kind], native=kind == "native")
    slices = sample_slices().to_dense()
    hosts, start_up, times = {}, {}, {name: [] for name in ("Classifier", *HOSTS)}
    with ExitStack() as stack:
        for _ in range(ROUNDS):
            times["Classifier"].append([time_classifier(classifier, maps) for maps in slices])
            for name, (program, kind) in HOSTS.items():
                calls = []
                if name not in hosts:
                    start = time.perf_counter()
                    hosts[name] = stack.enter_context(Host(programs / program, files[kind]))
                    calls.append(time_host(hosts[name], slices[0]))
                    start_up[name] = (time.perf_counter() - start) * 1e3 - calls[0]
                calls += [time_host(hosts[name], maps) for maps in slices[len(calls) :]]
                times[name].append(calls)
        megabytes = {name: host.megabytes for name, host in hosts.items()}

    reference = np.min(times["Classifier"], 0).mean()
    print(
        f"| Host | ms a slice | ÷ `Classifier` | Start and load, ms | First call, ms "
        f"| First {EARLY_CALLS} calls, ms | Slowest later call, ms | Memory, MB |"
    )
    print("|---" * 8 + "|")
    for name in HOSTS:
        steady, calls = np.min(times[name], 0).mean(), np.ravel(times[name])
        print(
            f"| {name} | {steady:.2f} | {steady / reference:.2f} | {start_up[name]:.0f} "
            f"| {calls[0]:.0f} | {calls[:EARLY_CALLS].sum():.0f} | {calls[EARLY_CALLS:].max():.0f} "
            f"| {megabytes[name]:.0f} |"
        )


def main(arguments: list[str]) -> None:
    model = arguments[0] if arguments else None
    os.environ["OMP_NUM_THREADS"] = "1"  # DUNE's module sets no limit of its own
    old = os.environ.get("TCVN_LIBTORCH_2_1")
    name, libtorch = ("2.1", old) if old else ("current", CURRENT_LIBTORCH)
    prefix = build_hosts(REPOSITORY / "build/hosts", name, libtorch)
    print(f"libtorch {name}, {model or 'paper preset'}\n")
    with tempfile.TemporaryDirectory() as folder:
        if model is None:
            model = str(Path(folder, "paper.safetensors"))
            TransformerCVN.from_preset("paper").save(model)
        compare(prefix / "bin", Classifier(model), Path(folder))
