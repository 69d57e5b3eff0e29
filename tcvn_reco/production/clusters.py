"""Where a production runs: local processes or an existing scheduler."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from tcvn_reco import startup
from tcvn_reco.errors import Error, require_extra

if TYPE_CHECKING:
    from distributed import Client

Connect = Callable[[int], AbstractContextManager["Client"]]
"""Opens a client, given the number of files to be done."""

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
    """Processes on this machine, which listen on loopback only."""
    require_extra("dask", "distributed")

    @contextmanager
    def connect(files: int) -> Iterator[Client]:
        import dask
        from distributed import Client, LocalCluster

        with (
            dask.config.set(_LOCAL_SETTINGS),
            LocalCluster(
                n_workers=min(workers, files),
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
            yield client

    return connect


def existing(address: str) -> Connect:
    """A scheduler that is running already. It is left running."""
    require_extra("dask", "distributed")

    @contextmanager
    def connect(_files: int) -> Iterator[Client]:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr

        with silence_logging_cmgr(logging.CRITICAL):
            try:
                client = Client(address, set_as_default=False)
            except (OSError, ValueError) as error:
                raise Error(f"no Dask scheduler answers at {address}: {error}") from error
            with client:
                yield client

    return connect


def without_dashboard() -> dict[str, Any]:
    # Dask serves HTTP even without a dashboard, and on every interface unless told otherwise.
    return {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
