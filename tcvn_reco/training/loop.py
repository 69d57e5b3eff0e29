"""The training loop. It can start at any step, and stop after any."""

from __future__ import annotations

import copy
import math
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from rich.progress import track

from tcvn_reco.errors import Error
from tcvn_reco.model import TransformerCVN
from tcvn_reco.training.averaging import Average, measure_statistics
from tcvn_reco.training.batches import Batch, PlainBatches, Rank, TrainingBatches, loading
from tcvn_reco.training.checkpoint import Checkpoint, Row, flatten_state, nest_state
from tcvn_reco.training.cluster import Cluster, Dismissed
from tcvn_reco.training.config import Training
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.objective import Objective
from tcvn_reco.training.optimizer import make_optimizer, rate_factor
from tcvn_reco.training.record import Record, describe
from tcvn_reco.training.start import set_training_mode
from tcvn_reco.training.store import Store
from tcvn_reco.training.stream import Purpose, generator
from tcvn_reco.training.validation import Answers, answer, calibrate, figures_of, improves

_LOGGED_STEPS = 1000  # rows of steps.csv, each the mean of the steps since the one before
_STATISTICS_SLICES = 4000


class Diverged(Error):
    """The loss is no longer finite."""


class Stopped(Error):
    """By SIGTERM or SIGUSR1, with the checkpoint saved."""

    exit_code = 143


class Loop:
    """One process's part of a run, which goes on from `state` and keeps that up to date."""

    def __init__(
        self,
        job: Training,
        inputs: Inputs,
        state: Checkpoint,
        cluster: Cluster,
        folder: Path,
        say: Callable[[str], Any],
    ) -> None:
        self._job, self._inputs, self._state = job, inputs, state
        self._cluster, self._folder, self._say = cluster, folder, say
        self._rank = Rank(cluster.fabric.global_rank, cluster.processes)
        self._network = network = inputs.network
        self._batches = TrainingBatches(job, inputs, self._rank)

        if state.weights:
            network.load_state_dict(state.weights)
        self._norms_fixed_at = math.ceil(len(self._batches) * (1 - job.schedule.fixedNorms))
        set_training_mode(network, fixed_norms=state.step > self._norms_fixed_at)
        self._objective = Objective(job, inputs)
        self._distributed = cluster.fabric.setup_module(self._objective)
        bfloat16 = job.machine.precision == "bfloat16"
        self._optimizer = make_optimizer(network, job.optimizer, bfloat16, cluster.processes)
        saved = self._optimizer.state_dict() | {"state": nest_state(state.optimizer)}
        self._optimizer.load_state_dict(saved)
        self._scaler = torch.GradScaler(enabled=job.machine.precision == "float16")
        if state.scaler:
            self._scaler.load_state_dict(state.scaler)
        steps = job.optimizer.averageSteps
        self._average = Average(network, steps, state.average) if steps else None
        self._saved_at = time.monotonic()
        self._cpu_origin = time.process_time() - state.cpu_seconds

    def run(self) -> None:
        """Train and validate until the schedule ends, or its patience does."""
        state, per_pass = self._state, self._batches.steps_per_pass
        with closing(Record(self._inputs, self._folder)) as record:
            if state.passes:  # a kill may have come between the checkpoint and these
                self._cluster.on_first(lambda: record.publish(state))
            elif not state.step and self._inputs.config_at_start:
                self._validate(record)
            while not self._finished:
                end = (self._validated_passes + 1) * per_pass
                self._train(range(state.step, end))
                self._validate(record)

    def test(self) -> Row:
        """The best model's figures on the test files."""
        network = copy.deepcopy(self._network).eval()
        network.load_state_dict(self._state.best_weights)
        store = self._inputs.test
        return figures_of(self._objective, network, self._answers(network, store), store)

    @property
    def _validated_passes(self) -> int:
        return int(self._state.passes[-1]["pass"]) if self._state.passes else 0

    @property
    def _finished(self) -> bool:
        schedule, done = self._job.schedule, self._validated_passes
        in_vain = done - self._state.best.get("pass", 0)
        return done >= schedule.passes or in_vain >= (schedule.patience or schedule.passes + 1)

    def _train(self, steps: range) -> None:
        state, shown = self._state, self._cluster.is_first and sys.stdout.isatty()
        with loading(self._batches, steps, self._job.machine) as batches:
            title = f"Pass {self._validated_passes + 1}"
            for batch in track(batches, title, len(steps), transient=True, disable=not shown):
                loss = self._step(self._cluster.fabric.to_device(batch))
                due = time.monotonic() - self._saved_at >= self._job.machine.checkpointSeconds
                diverged, stop, due = self._cluster.anywhere(
                    not loss.isfinite(), self._cluster.signalled, due
                )
                if diverged:
                    self._end(self._divergence("the loss"))
                if stop:
                    self._stop()
                if due and state.step < steps.stop:  # the last is saved with its validation
                    self._save()
                    if not shown:
                        self._say(f"step {state.step:,}/{len(self._batches):,}: loss {loss:.4f}")

    def _step(self, batch: Batch) -> torch.Tensor:
        job, state, optimizer, scaler = self._job, self._state, self._optimizer, self._scaler
        if state.step == self._norms_fixed_at:
            # A batch's statistics vary with its slices, and blur a number's scale as a gain would.
            self._cluster.copy_from_first(self._network.buffers())
            set_training_mode(self._network, fixed_norms=True)
        if self._network.config.dropout:
            random = generator(job.seed, Purpose.DROPOUT, state.step, self._rank.number)
            torch.manual_seed(random.integers(2**63))
        rate = job.optimizer.learningRate * rate_factor(
            job.schedule, state.step, len(self._batches)
        )
        for group in optimizer.param_groups:
            group["lr"] = rate
        with self._autocast():
            loss, terms = self._distributed(batch)
        optimizer.zero_grad()
        self._cluster.fabric.backward(scaler.scale(loss))
        if job.optimizer.clip:
            scaler.unscale_(optimizer)
            norm = torch.nn.utils.clip_grad_norm_(self._network.parameters(), job.optimizer.clip)
            terms["gradient_norm"] = norm.nan_to_num(0, 0)  # float16 skips a step that overflows
        scaler.step(optimizer)
        scaler.update()
        state.step += 1
        if self._average:
            self._average.update(state.step)
        self._log({"learning_rate": rate} | {name: float(it) for name, it in terms.items()})
        return loss.detach()

    def _autocast(self) -> AbstractContextManager[Any]:
        machine = self._job.machine
        if machine.precision == "float32":
            return torch.autocast(machine.device, enabled=False)
        return torch.autocast(machine.device, getattr(torch, machine.precision))

    def _log(self, row: Row) -> None:
        state = self._state
        state.unlogged.append(row)
        every = -(-len(self._batches) // _LOGGED_STEPS)
        if state.step % every == 0 or state.step % self._batches.steps_per_pass == 0:
            means = {name: fmean(it[name] for it in state.unlogged if name in it) for name in row}
            state.steps.append({"step": state.step, **means})
            state.unlogged = []

    def _validate(self, record: Record) -> None:
        state, store = self._state, self._inputs.validation
        network = self._candidate()
        if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
            self._end(self._divergence("a weight"))
        answers = self._answers(network, store)
        if state.step:
            calibrate(self._objective, network, answers, cautious=bool(self._job.model.start))
        figures = figures_of(self._objective, network, answers, store)
        number = state.step // self._batches.steps_per_pass
        row = {"pass": number, "step": state.step, **figures}
        improved = not state.best or improves(row, state.best)
        if improved:
            state.best, state.best_weights = row, network.state_dict()
        state.passes.append({**row, "cpu_seconds": time.process_time() - self._cpu_origin})
        self._save()
        self._cluster.on_first(lambda: record.publish(state))
        mark = " (best)" if improved else ""
        self._say(f"pass {number}/{self._job.schedule.passes}: {describe(figures)}{mark}")

    def _candidate(self) -> TransformerCVN:
        """The model that the run would deliver now. It is the same in every process."""
        network, step, fabric = copy.deepcopy(self._network), self._state.step, self._cluster.fabric
        if self._average and step:
            network.load_state_dict(self._average.weights, strict=False)
            count = min(
                -(-_STATISTICS_SLICES // self._batches.batch_size), self._batches.steps_per_pass
            )
            with loading(self._batches, range(step - count, step), self._job.machine) as batches:
                measure_statistics(network, (fabric.to_device(it.maps) for it in batches))
        self._cluster.copy_from_first(network.buffers())
        return network.eval()

    def _answers(self, network: TransformerCVN, store: Store) -> list[Answers]:
        plain, parts = PlainBatches(store, self._rank), []
        with loading(plain, range(len(plain)), self._job.machine) as batches:
            for batch in batches:
                parts.append(
                    answer(self._objective, network, self._cluster.fabric.to_device(batch))
                )
                if self._cluster.anywhere(self._cluster.signalled)[0]:
                    self._stop()
        own = [*map(Answers.join, zip(*parts, strict=True))]
        return [*map(Answers.join, zip(*self._cluster.gather(own), strict=True))]

    def _save(self) -> None:
        state = self._state
        state.weights = self._network.state_dict()
        state.average = self._average.weights if self._average else {}
        state.optimizer = flatten_state(self._optimizer.state_dict()["state"])
        state.scaler = self._scaler.state_dict()
        state.cpu_seconds = time.process_time() - self._cpu_origin
        self._cluster.on_first(lambda: state.save(self._folder))
        self._saved_at = time.monotonic()

    def _divergence(self, what: str) -> Diverged:
        return Diverged(f"{what} is not finite at step {self._state.step}: lower the learning rate")

    def _stop(self) -> None:
        self._save()
        step, folder = self._state.step, self._folder
        self._end(
            Stopped(f"stopped at step {step:,}; the same command resumes the run in {folder}")
        )

    def _end(self, error: Error) -> None:
        raise error if self._cluster.is_first else Dismissed
