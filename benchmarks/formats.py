"""What `tcvn run` costs on each format: for a long file, and for each further small one."""

from __future__ import annotations

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.support.commands import TCVN_RUN, compile_package, cost_of

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from support import files  # noqa: E402 (the tests' writers, which use uproot and h5py alone)

LONG, SMALL, MANY = 2_000, 10, 40
FORMATS: dict[str, tuple[Any, str]] = {
    "TTree": (files.write_ttree, ".root"),
    "RNTuple": (files.write_rntuple, ".root"),
    "flat CAF": (files.write_flat_caf, ".root"),
    "h5caf": (lambda path, slices: files.write_tables(path, files.h5caf_tables(slices)), ".h5"),
    "sparse HDF5": (files.write_sparse, ".h5"),
}


def seconds(inputs: list[Path], output: Path, job: str = "tcvn_reco.fcl") -> float:
    command = *TCVN_RUN, "-c", job, "--model", "demo", *inputs, "-o", output
    return min(cost_of(*command).seconds for _ in range(2))


def main(arguments: list[str]) -> None:
    """The arguments name formats; the default is all."""
    compile_package()
    sample = partial(files.sample, path=ROOT / "sample" / "test.root")
    print(
        f"| Format | {LONG:,} slices, s | Scores alone, s | Each further file of {SMALL}, ms "
        "| Merged, ms |\n|---|---|---|---|---|"
    )
    for name in arguments or FORMATS:
        write, suffix = FORMATS[name]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            long = [write(folder / f"long{suffix}", sample(0, LONG))]
            small = [
                write(folder / f"{n}{suffix}", sample(n * SMALL, (n + 1) * SMALL))
                for n in range(1 + MANY)
            ]
            one, each = folder / f"out{suffix}", folder / "out" / "%ifn"
            row = [
                f"{seconds(long, one, job):.2f}"
                for job in ("tcvn_reco.fcl", "tcvn_scores_only.fcl")
            ]
            first = seconds(small[:1], one)
            row += [f"{1e3 * (seconds(small, to) - first) / MANY:.0f}" for to in (each, one)]
        print(f"| {name} | {' | '.join(row)} |", flush=True)
