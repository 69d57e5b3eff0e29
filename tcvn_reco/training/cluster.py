"""The processes of a run: who starts them, and how they agree to stop."""

from __future__ import annotations

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    LSFEnvironment,
    MPIEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.fabric.strategies import DDPStrategy

from tcvn_reco.errors import Configuration, Error
from tcvn_reco.scoring.devices import check_device
from tcvn_reco.training.config import Machine

T = TypeVar("T")
STOP_SIGNALS = signal.SIGTERM, signal.SIGUSR1


class Dismissed(Exception):
    """The run is ending early, and the first process says why."""


def check_machine(machine: Machine) -> None:
    """Refuse a device or a precision that is not available."""
    if machine.device == "cpu" and machine.precision == "float16":
        raise Error('the precision "float16" needs a GPU; on a CPU use "float32" or "bfloat16"')
    if machine.device == "cuda":
        check_device("cuda" if machine.devices == 1 else f"cuda:{machine.devices - 1}")


class _Srun(SLURMEnvironment):
    @staticmethod
    def _validate_srun_variables() -> None:
        """Lightning accepts only --ntasks-per-node; `choose_environment` has counted the tasks."""

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """As above."""


def choose_environment(machine: Machine) -> ClusterEnvironment:
    """Who starts the processes: srun, torchrun or MPI if one of them did, and otherwise we do.

    Slurm's variables alone prove nothing: a batch script has them too, and is one process.
    """
    processes, variables = machine.devices * machine.nodes, os.environ
    if processes == 1:
        return LightningEnvironment()
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    in_step = variables.get("SLURM_STEP_ID", "").isdecimal() and SLURMEnvironment.detect()
    tasks = int(variables.get("SLURM_STEP_NUM_TASKS") or variables.get("SLURM_NTASKS") or 1)
    if in_step and tasks > 1:
        if tasks != processes:
            raise Configuration(
                f"srun started {tasks} tasks, but --devices {machine.devices} on --nodes "
                f"{machine.nodes} needs {processes}; use --ntasks-per-node={machine.devices}"
            )
        return _Srun(auto_requeue=False)
    for launcher in (LSFEnvironment, MPIEnvironment):
        if launcher.detect():
            return launcher()
    if machine.nodes > 1 and "MASTER_ADDR" not in variables:
        raise Configuration(f"--nodes {machine.nodes} needs srun or torchrun to start the command")
    return LightningEnvironment()


def starts_processes(machine: Machine) -> bool:
    """Whether a run will repeat this program's command line, for each further process."""
    return machine.devices > 1 and not choose_environment(machine).creates_processes_externally


def _ddp(machine: Machine) -> DDPStrategy:
    """Running statistics are shared only for validation. On a CPU, one exchange is the quickest."""
    buckets: dict[str, Any] = {"bucket_cap_mb": 100} if machine.device == "cpu" else {}
    return DDPStrategy(gradient_as_bucket_view=True, broadcast_buffers=False, **buckets)


class Cluster:
    """This process's place in a run. After `launch`, every process must make the same calls."""

    def __init__(self, machine: Machine) -> None:
        check_machine(machine)
        for name in ("lightning.fabric", "lightning.pytorch"):  # banners and tips
            logging.getLogger(name).setLevel(logging.WARNING)
        self.processes = machine.devices * machine.nodes
        self.fabric = Fabric(
            accelerator=machine.device,
            devices=machine.devices,
            num_nodes=machine.nodes,
            strategy=_ddp(machine) if self.processes > 1 else "auto",
            plugins=[choose_environment(machine)],
        )
        self.signalled = False
        """Whether this process was asked to stop."""

    @property
    def is_first(self) -> bool:
        """The first process writes the files, and speaks."""
        return self.fabric.is_global_zero

    def launch(self) -> None:
        """Start the other processes, or wait for them."""
        self.fabric.launch()

    def anywhere(self, *conditions: bool) -> list[bool]:
        """Whether each condition holds in at least one process."""
        if self.processes == 1:
            return [*conditions]
        counts = torch.tensor(conditions, dtype=torch.int32, device=self.fabric.device)
        torch.distributed.all_reduce(counts)
        return counts.bool().tolist()

    def gather(self, own: T) -> list[T]:
        """Every process's value, in order of rank."""
        values: list[Any] = [own] * self.processes
        if self.processes > 1:
            torch.distributed.all_gather_object(values, own)
        return values

    def copy_from_first(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite these in every other process."""
        for tensor in tensors if self.processes > 1 else ():
            torch.distributed.broadcast(tensor, 0)

    def on_first(self, action: Callable[[], Any]) -> None:
        """Act in the first process alone. If that fails, the others end quietly."""
        try:
            if self.is_first:
                action()
        except (Error, OSError):
            self.anywhere(True)
            raise
        if self.anywhere(False)[0]:
            raise Dismissed

    @contextmanager
    def noting_signals(self) -> Iterator[None]:
        """A handler may run in the middle of a step or a collective, so it only leaves a note."""

        def note(*_signal: Any) -> None:
            self.signalled = True

        handled = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, note) for number in handled}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
