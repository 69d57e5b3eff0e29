"""What a run keeps in its folder: the checkpoint, the best model and the logs."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor

from tcvn_reco.atomic import replacing
from tcvn_reco.errors import Error
from tcvn_reco.training.curves import draw_curves
from tcvn_reco.training.folders import require_same, write_table
from tcvn_reco.training.task import Diverged, Task

FORMAT_VERSION = 1
CHECKPOINT, MODEL = "checkpoint.pt", "model.safetensors"
LOGS = "passes.csv", "steps.csv", "curves.png"
_LOGGED_STEPS = 1000  # rows of steps.csv, each the mean of the steps since the one before

Row = dict[str, float]


@dataclass
class State:
    """All that an unbroken run would know at this step."""

    identity: dict[str, Any]
    step: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)
    best: Row = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    passes: list[Row] = field(default_factory=list)
    steps: list[Row] = field(default_factory=list)
    unlogged: list[Row] = field(default_factory=list)
    cpu_seconds: float = 0.0

    def save(self, path: Path) -> None:
        with replacing(path) as temporary:
            torch.save({"format_version": FORMAT_VERSION, **vars(self)}, temporary)

    @classmethod
    def resume(cls, path: Path, identity: dict[str, Any]) -> State:
        """The state in `path`, which must be this job's, or a new one if there is no file."""
        if not path.exists():
            return cls(identity)
        with path.open("rb") as file:
            try:
                fields = torch.load(file, "cpu", weights_only=True)
                version = int(fields.pop("format_version"))
                state = None if version > FORMAT_VERSION else cls(**fields)
            except Exception:  # torch raises a dozen kinds for foreign bytes
                raise Error(f"{path} is damaged, or is not a checkpoint of tcvn train") from None
        if state is None:
            raise Error(f"{path} has format version {version}; it needs a newer tcvn-reco")
        require_same(state.identity, identity, path.parent)
        return state


def score_of(figures: Row) -> float:
    """What chooses the best model: the mean of the heads' recalls."""
    return fmean(
        [figures[name] for name in ("event_recall", "prong_recall") if name in figures] or [0]
    )


class Recorder(lightning.Callback):
    """Restores a task from a `State`, and keeps that up to date, on disk too.

    Lightning's own checkpoints restart the data from the top of a pass.
    """

    def __init__(self, task: Task, state: State, folder: Path, say: Callable[[str], Any]) -> None:
        self._task, self._state, self._folder, self._say = task, state, folder, say
        self._saved_at = time.monotonic()
        self._cpu_origin = time.process_time() - state.cpu_seconds
        task.step = state.step
        if state.weights:
            task.network.load_state_dict(state.weights)

    def on_train_start(self, trainer: lightning.Trainer, _task: Any) -> None:
        if self._state.step:
            trainer.optimizers[0].load_state_dict(self._state.optimizer)
            if self._state.scaler:
                trainer.precision_plugin.load_state_dict(self._state.scaler)

    def on_train_batch_end(
        self, trainer: lightning.Trainer, _task: Any, outputs: Any, *_batch: Any
    ) -> None:
        task, state = self._task, self._state
        state.unlogged.append({name: float(outputs[name]) for name in outputs if name != "loss"})
        ends_pass = task.step % task.batches.steps_per_pass == 0
        if ends_pass or task.step % -(-len(task.batches) // _LOGGED_STEPS) == 0:
            means = {name: fmean(row[name] for row in state.unlogged) for name in state.unlogged[0]}
            state.steps.append({"step": task.step, **means})
            state.unlogged = []
        due = time.monotonic() - self._saved_at >= task.job.machine.checkpointSeconds
        if due and not ends_pass:  # the end of a pass is saved with its validation
            self._save(trainer)
            if trainer.is_global_zero and not trainer.progress_bar_callback:
                self._say(f"step {task.step:,}/{len(task.batches):,}: loss {outputs['loss']:.4f}")

    def on_validation_end(self, trainer: lightning.Trainer, _task: Any) -> None:
        task, state = self._task, self._state
        weights = task.network.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise Diverged(f"a weight is not finite at step {task.step}: lower the learning rate")
        number = task.step // task.batches.steps_per_pass
        row = {"pass": number, "step": task.step, **task.figures}
        improved = not state.best or score_of(row) >= score_of(state.best)
        if improved:
            state.best, state.best_weights = row, copy.deepcopy(weights)
        state.passes.append({**row, "cpu_seconds": time.process_time() - self._cpu_origin})
        self._save(trainer)
        if trainer.is_global_zero:
            self.publish()
            passes, mark = task.job.schedule.passes, " (best)" if improved else ""
            self._say(f"pass {number}/{passes}: {describe(task.figures)}{mark}")

    def on_exception(self, trainer: lightning.Trainer, _task: Any, error: BaseException) -> None:
        # Lightning raises this between two steps. Anything else may have cut one short.
        within_pass = self._task.step % self._task.batches.steps_per_pass
        if isinstance(error, SIGTERMException) and within_pass:
            self._save(trainer)

    def publish(self) -> None:
        """Write the files that follow from the state."""
        task, state = self._task, self._state
        # Every route of scoring would give a baseline the context that it never saw.
        if task.job.model.context == "full":
            best = copy.deepcopy(task.network).cpu()
            best.load_state_dict(state.best_weights)
            prior = {head: task.class_prior(head) for head in task.heads}
            best.notes = {"training": {**state.identity, "best": state.best, "class_prior": prior}}
            best.save(self._folder / MODEL)
        passes, steps, curves = (self._folder / name for name in LOGS)
        write_table(passes, state.passes)
        write_table(steps, state.steps)
        draw_curves(state.steps, state.passes, task.heads, curves)

    def _save(self, trainer: lightning.Trainer) -> None:
        state = self._state
        state.step, state.weights = self._task.step, self._task.network.state_dict()
        state.optimizer = trainer.optimizers[0].state_dict()
        state.scaler = trainer.precision_plugin.state_dict()
        state.cpu_seconds = time.process_time() - self._cpu_origin
        if trainer.is_global_zero:
            state.save(self._folder / CHECKPOINT)
        self._saved_at = time.monotonic()


def describe(figures: Row) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in figures.items())
