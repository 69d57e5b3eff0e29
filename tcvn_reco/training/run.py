"""One training run, from its job to its summary."""

from __future__ import annotations

import json
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from tcvn_reco import fhicl
from tcvn_reco.errors import Error
from tcvn_reco.storage.atomic import remove_leftovers, write_text
from tcvn_reco.training import checkpoint
from tcvn_reco.training.checkpoint import Checkpoint, Row
from tcvn_reco.training.cluster import Cluster, Dismissed
from tcvn_reco.training.config import Training
from tcvn_reco.training.folders import claim, protect_results
from tcvn_reco.training.identity import require_same
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.loop import Loop
from tcvn_reco.training.record import BOARD, LOGS, MODEL, describe

SUMMARY_VERSION = 1
SUMMARY = "summary.json"
FILES = (*checkpoint.NAMES, MODEL, *LOGS, BOARD, "job.fcl", SUMMARY, "cache")


def run_job(
    job: Training, folder: Path, say: Callable[[str], Any], version: int = checkpoint.FORMAT_VERSION
) -> dict[str, Any]:
    """Run the job in `folder`, or finish the run that is there.

    With several processes, each makes this call. Unless a launcher such as srun started them, the
    first starts the others by repeating this program's command line.

    Args:
        job: What to train.
        folder: The run's.
        say: Is given each line of progress.
        version: A new run follows the rules of this format; a study of version 1 gives 1.

    Returns:
        The summary; in any process but the first, it may be empty.
    """
    cluster = Cluster(job.machine)
    first = cluster.is_first
    tell = say if first else lambda _line: None
    with ExitStack() as stack:
        stack.enter_context(_own_settings(job.machine.threads))
        if not first:  # the first process starts us, or else waits for us
            stack.enter_context(cluster.noting_signals())
        claim(folder, "train", FILES)
        protect_results(folder, checkpoint.NAMES, (MODEL, SUMMARY))
        if first:
            stack.enter_context(_exclusive(folder))
        state = Checkpoint.load(folder) or Checkpoint(begun_in_version=version)
        inputs = Inputs.of(job, folder / "cache", state.begun_in_version)
        if state.identity:
            require_same(state.identity, inputs.identity, folder, state.begun_in_version)
        elif first:
            write_text(folder / "job.fcl", fhicl.dumps(job.model_dump(mode="json")))
        state.identity = inputs.identity
        if (size := inputs.shuffle.batch_size) < cluster.processes:
            raise Error(f"a batch of {size} is too small for {cluster.processes} processes")
        tell("\n".join(_introduction(job, inputs, state)))

        stack.enter_context(cluster.noting_signals())
        cluster.launch()
        loop = Loop(job, inputs, state, cluster, folder, tell)
        try:
            loop.run()
            summary = _summary(job, inputs, state, loop.test() if len(inputs.test) else None)
        except Dismissed:
            return {}
        if first:
            write_text(folder / SUMMARY, json.dumps(summary, indent=2) + "\n")
            if job.data.cache is None:
                shutil.rmtree(folder / "cache")
        tell("\n".join(_conclusion(job, summary, state, folder)))
    return summary


def _summary(job: Training, inputs: Inputs, state: Checkpoint, test: Row | None) -> dict[str, Any]:
    return {
        "format_version": SUMMARY_VERSION,
        "context": job.model.context,
        "parameters": sum(p.numel() for p in inputs.network.parameters() if p.requires_grad),
        "slices_per_pass": inputs.shuffle.steps_per_pass * inputs.shuffle.batch_size,
        "left_out": {
            name: getattr(inputs, name).left_out() for name in ("train", "validation", "test")
        },
        "best": state.best,
        "test": test,
        "cpu_seconds": round(state.cpu_seconds, 1),
    }


def _introduction(job: Training, inputs: Inputs, state: Checkpoint) -> Iterator[str]:
    for name, store in (("training", inputs.train), ("validation", inputs.validation)):
        yield f"{len(store):,} {name} slices"
        yield from (f"  left out: {count:,} {what}" for what, count in store.left_out().items())
    yield from inputs.remarks
    steps, size = inputs.shuffle.steps_per_pass, inputs.shuffle.batch_size
    yield f"{job.schedule.passes:,} × {steps:,} steps of {size:,} slices"
    if state.step:
        yield f"resuming after step {state.step:,}"


def _conclusion(
    job: Training, summary: dict[str, Any], state: Checkpoint, folder: Path
) -> Iterator[str]:
    if state.passes[-1]["pass"] < job.schedule.passes:
        yield f"stopped early, after {job.schedule.patience} passes with no gain"
    if summary["test"]:
        yield f"test: {describe(summary['test'])}"
    best = summary["best"]["pass"]
    unchanged = "" if best else ", the starting model, since training did not improve on it"
    yield f"the best pass was {best}{unchanged}; its model is {folder / MODEL}"


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise Error(f"another process is training in {folder}") from None
    with lock:
        remove_leftovers(folder / name for name in FILES)
        yield


@contextmanager
def _own_settings(threads: int) -> Iterator[None]:
    """A caller gets back torch's threads and random state, and sees none of Lightning's tips."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), torch.enable_grad():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        torch.set_num_threads(before)
