"""One training run, from its job to its summary."""

from __future__ import annotations

import json
import logging
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import lightning
import torch
from filelock import FileLock, Timeout
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.utilities.exceptions import SIGTERMException

from tcvn_reco import fhicl
from tcvn_reco.atomic import remove_leftovers
from tcvn_reco.errors import Error
from tcvn_reco.scoring.devices import check_device
from tcvn_reco.training.config import Machine, Training
from tcvn_reco.training.folders import claim, protect_results, write_text
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.record import CHECKPOINT, LOGS, MODEL, Recorder, State, describe
from tcvn_reco.training.task import Task

SUMMARY_VERSION = 1
FILES = (CHECKPOINT, MODEL, *LOGS, "job.fcl", "summary.json", "cache")
_PRECISIONS: dict[str, Any] = {"float32": "32", "bfloat16": "bf16-mixed", "float16": "16-mixed"}


class Stopped(Error):
    """By SIGTERM, with the checkpoint saved."""

    exit_code = 143


def announce(text: str) -> None:
    """`print` keeps clear of the progress bar, and a batch job's log needs the flush."""
    print(text, flush=True)


def train(job: Training, folder: Path, say: Callable[[str], Any] = announce) -> dict[str, Any]:
    """Run the job in `folder`, or finish the run that is there. Returns the summary."""
    check_machine(job.machine)
    torch.set_num_threads(job.machine.threads)
    with _quiet_lightning(), ExitStack() as stack:
        trainer = _trainer(job.machine, folder)
        # Lightning starts this same command for each further process, which has a rank above 0.
        first = trainer.is_global_zero
        claim(folder, "train", FILES)
        protect_results(folder, CHECKPOINT, (MODEL, "summary.json"))
        if first:
            stack.enter_context(_exclusive(folder))
        inputs = Inputs.of(job, folder / "cache")
        task = Task(job, inputs)
        _check_batches(task, trainer.world_size)
        state = State.resume(folder / CHECKPOINT, {**job.recipe(), "checksum": inputs.checksums})
        recorder = Recorder(task, state, folder, say)
        if first:
            if not state.step:
                write_text(folder / "job.fcl", fhicl.dumps(job.model_dump(mode="json")))
            say("\n".join(_introduction(task)))
            if state.passes:  # a kill may have come between the checkpoint and these
                recorder.publish()

        trainer.callbacks.append(recorder)  # type: ignore[attr-defined]
        _fit(trainer, task, folder)
        summary = _summary(trainer, task, state)
        trainer.strategy.barrier()
        if first:
            write_text(folder / "summary.json", json.dumps(summary, indent=2) + "\n")
            if job.data.cache is None:
                shutil.rmtree(folder / "cache")
            say("\n".join(_conclusion(summary, folder)))
    return summary


def _trainer(machine: Machine, folder: Path) -> lightning.Trainer:
    return lightning.Trainer(
        accelerator=machine.device,
        devices=machine.devices,
        num_nodes=machine.nodes,
        strategy="ddp" if machine.devices * machine.nodes > 1 else "auto",
        precision=_PRECISIONS[machine.precision],
        default_root_dir=folder,
        max_epochs=-1,
        reload_dataloaders_every_n_epochs=1,
        use_distributed_sampler=False,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=sys.stdout.isatty(),
        callbacks=[RichProgressBar()] if sys.stdout.isatty() else [],
    )


def _fit(trainer: lightning.Trainer, task: Task, folder: Path) -> None:
    done = task.step // task.batches.steps_per_pass
    if done < task.job.schedule.passes:
        trainer.fit_loop.max_epochs = task.job.schedule.passes
        epochs: Any = trainer.fit_loop.epoch_progress.current  # so that the bar counts passes
        epochs.completed = epochs.processed = done
        try:
            trainer.fit(task)
        except SIGTERMException:
            raise Stopped(
                f"stopped at step {task.step:,}; the same command resumes the run in {folder}"
            ) from None


def _summary(trainer: lightning.Trainer, task: Task, state: State) -> dict[str, Any]:
    inputs, test = task.inputs, None
    if len(inputs.test):
        task.network.load_state_dict(state.best_weights)
        trainer.test(task, verbose=False)
        test = task.figures
    return {
        "format_version": SUMMARY_VERSION,
        "context": task.job.model.context,
        "parameters": sum(p.numel() for p in task.network.parameters() if p.requires_grad),
        "slices_per_pass": task.batches.steps_per_pass * task.batches.batch_size,
        "left_out": {
            name: getattr(inputs, name).left_out() for name in ("train", "validation", "test")
        },
        "best": state.best,
        "test": test,
        "cpu_seconds": round(state.cpu_seconds, 1),
    }


def _introduction(task: Task) -> Iterator[str]:
    inputs, batches = task.inputs, task.batches
    for name, store in (("training", inputs.train), ("validation", inputs.validation)):
        yield f"{len(store):,} {name} slices"
        yield from (f"  left out: {count:,} {what}" for what, count in store.left_out().items())
    if surplus := batches.shuffle.surplus_cosmics:
        yield f"each pass leaves out {surplus:,} cosmic slices, drawn anew"
    for head in task.heads:
        if absent := [name for name, share in task.class_prior(head).items() if not share]:
            yield f"no training {head} is of the class {', '.join(absent)}: ignore such scores"
    passes = task.job.schedule.passes
    yield f"{passes:,} × {batches.steps_per_pass:,} steps of {batches.batch_size:,} slices"
    if task.step:
        yield f"resuming after step {task.step:,}"


def _conclusion(summary: dict[str, Any], folder: Path) -> Iterator[str]:
    if summary["test"]:
        yield f"test: {describe(summary['test'])}"
    best = f"the best pass was {summary['best']['pass']}"
    if summary["context"] == "full":
        yield f"{best}; its model is {folder / MODEL}"
    else:
        yield f"{best}; a baseline has no model file, and its figures are in {folder}/summary.json"


def check_machine(machine: Machine) -> None:
    if machine.device == "cpu" and machine.precision == "float16":
        raise Error('the precision "float16" needs a GPU; on a CPU use "float32" or "bfloat16"')
    if machine.device == "cuda":
        check_device("cuda" if machine.devices == 1 else f"cuda:{machine.devices - 1}")


def _check_batches(task: Task, processes: int) -> None:
    if not len(task.batches.shuffle):
        raise Error("every training slice is cosmic; add others, or set data.cosmicFraction: 1")
    if task.batches.batch_size < processes:
        raise Error(f"a batch of {task.batches.batch_size} is too small for {processes} processes")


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
def _quiet_lightning() -> Iterator[None]:
    """Its banners and tips are about choices that a job file does not offer."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        yield
