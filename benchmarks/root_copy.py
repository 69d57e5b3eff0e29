"""The default job on wide and large ROOT files, against scores alone and a plain copy."""

from __future__ import annotations

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.support.commands import TCVN_RUN, compile_package, cost_of
from tcvn_reco import io

SHAPES = {"200": (200, None), "2,000": (2000, None), "200 arrays": (200, 1000)}
ROUNDS = 3


def widened(path: Path, branches: int, size: int | None) -> None:
    """The example file with more branches, of noise."""
    columns = [io.Column("noise", f"x{number}", size=size) for number in range(branches)]
    random = np.random.default_rng(0)
    with (
        io.open_reader(io.EXAMPLE_FILE) as reader,
        io.open_writer(path, [reader], columns) as writer,
    ):
        noise = {c.name: random.random((len(reader), *c.row_shape), np.float32) for c in columns}
        writer.write(reader.read(), noise)
        writer.finish({})


def plain_copy(path: Path) -> float:
    start = time.perf_counter()
    shutil.copyfile(path, path.with_stem("plain"))
    seconds = time.perf_counter() - start
    path.with_stem("plain").unlink()
    return seconds


def job(path: Path, *options: str) -> float:
    output = path.with_stem("out")
    seconds = cost_of(*TCVN_RUN, path, "--model", "demo", "-o", output, *options).seconds
    output.unlink()
    return seconds


def main(arguments: list[str]) -> None:
    compile_package()
    print(
        "| Branches added | MB | Plain copy, s | Scores alone, s | Default job, s | To their sum |"
    )
    print("|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "in.root")
            widened(path, *shape)
            rounds = [
                (plain_copy(path), job(path, "-c", "tcvn_scores_only.fcl"), job(path))
                for _ in range(ROUNDS)
            ]
            copy, alone, default = np.min(rounds, axis=0)
            print(
                f"| {name} | {path.stat().st_size / 1e6:.0f} | {copy:.2f} | {alone:.2f} | "
                f"{default:.2f} | {default / (copy + alone):.2f}× |",
                flush=True,
            )
