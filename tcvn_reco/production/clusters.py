"""Where a production runs: local processes or an existing scheduler."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tcvn_reco import startup
from tcvn_reco.errors import Error, require_extra
from tcvn_reco.framework.errors import setting_up
from tcvn_reco.scoring.devices import check_device

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Needs:
    """What a production asks of its workers.

    Attributes:
        files: The number of files to be done.
        threads: The cores of each worker.
        gpus: The devices other than the CPU that the job's modules name, such as "cuda".
    """

    files: int
    threads: int = 1
    gpus: frozenset[str] = frozenset()

    def require_here(self) -> None:
        """Refuse, once and not for each file, a device that this machine lacks."""
        with setting_up(""):
            for device in sorted(self.gpus):
                check_device(device)


@dataclass(frozen=True)
class Pool:
    """Workers that are ready for files.

    Attributes:
        client: Reaches their scheduler.
        keep_up: Is called often, with the number of files left. It may replace lost workers, or
            raise if there will be none.
    """

    client: Client
    keep_up: Callable[[int], None] = lambda _files_left: None


Connect = Callable[[Needs], AbstractContextManager[Pool]]
"""Opens a pool of workers."""

LOOPBACK = "127.0.0.1"

_LOCAL_SETTINGS = {
    # Dask's housekeeping is made for dashboards and shared data, and takes the workers' cores.
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.admin.system-monitor.interval": "1m",
    "distributed.admin.tick.interval": "1m",
    "distributed.admin.tick.cycle": "2m",
    "distributed.admin.tick.limit": "1h",
    # No file waits behind another while a worker is idle.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing-interval": "200ms",
    # Dask's default hands freed memory straight back, and every chunk would fault it in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def local(workers: int) -> Connect:
    """Up to `workers` processes on this machine, which listen on loopback only.

    If the job's device is "cuda", they take the machine's GPUs in turn.
    """
    require_extra("dask", "distributed")

    @contextmanager
    def connect(needs: Needs) -> Iterator[Pool]:
        import dask
        from distributed import Client, LocalCluster

        needs.require_here()
        with (
            dask.config.set(_LOCAL_SETTINGS),
            LocalCluster(
                n_workers=min(workers, needs.files),
                threads_per_worker=1,
                host=LOOPBACK,
                dashboard_address=None,
                scheduler_kwargs=without_dashboard(),
                memory_limit=None,
                preload=[startup.__name__],
                silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            if needs.gpus == {"cuda"}:
                import torch

                from tcvn_reco.production.gpus import OneGpuEach

                client.register_plugin(OneGpuEach(torch.cuda.device_count()))
            yield Pool(client)

    return connect


def existing(address: str) -> Connect:
    """A scheduler that is running already. It is left running."""
    require_extra("dask", "distributed")

    @contextmanager
    def connect(_needs: Needs) -> Iterator[Pool]:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr

        with silence_logging_cmgr(logging.CRITICAL):
            try:
                client = Client(address, set_as_default=False)
            except (OSError, ValueError) as error:
                raise Error(f"no Dask scheduler answers at {address}: {error}") from error
            with client:
                yield Pool(client)

    return connect


def without_dashboard() -> dict[str, Any]:
    # Dask serves HTTP even without a dashboard, and on every interface unless told otherwise.
    return {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
