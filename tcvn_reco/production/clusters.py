"""Where a production runs: local processes, an existing scheduler, or a batch system."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcvn_reco.errors import Error, require_extra
from tcvn_reco.framework.errors import BadOptions

if TYPE_CHECKING:
    from distributed import Client

Connect = Callable[[int], AbstractContextManager["Client"]]
"""Opens a client, given the number of files to be done."""

LOOPBACK = "127.0.0.1"
BATCH_SYSTEMS = {"htcondor": "HTCondorCluster", "slurm": "SLURMCluster"}

_BATCH_DEFAULTS = {"memory": "2GB", "disk": "2GB"}
_SECONDS_BETWEEN_CHECKS = 1
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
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
                scheduler_kwargs=_no_dashboard(),
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client

    return connect


def existing(address: str) -> Connect:
    """A scheduler that is running already. It is left running."""
    require_extra("dask", "distributed")

    def connect(_files: int) -> Client:
        from distributed import Client

        try:
            return Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Error(f"no Dask scheduler answers at {address}: {error}") from error

    return connect


def batch(
    system: str, workers: int, listen: str, threads: int, options: Mapping[str, Any]
) -> Connect:
    """Batch jobs of one worker each, which call back to a scheduler on the host `listen`."""

    @contextmanager
    def connect(files: int) -> Iterator[Client]:
        from distributed import Client

        with _batch_cluster(system, listen, threads, options) as cluster:
            cluster.scale(jobs=min(workers, files))
            try:
                cluster.sync(cluster._correct_state)  # `scale` only logs a refused submission
            except (OSError, RuntimeError) as error:
                raise Error(f"cannot submit to {system}: {error}") from error
            cluster.loop.add_callback(_replace_lost_jobs, cluster)
            with Client(cluster, set_as_default=False) as client:
                yield client

    return connect


def batch_script(system: str, listen: str, threads: int, options: Mapping[str, Any]) -> str:
    """The script that `batch` would submit."""
    with _batch_cluster(system, listen, threads, options) as cluster:
        return cluster.job_script()


def parse_option(text: str) -> tuple[str, Any]:
    """`NAME=VALUE`, an argument of dask-jobqueue's. A value that is JSON is decoded."""
    name, equals, value = text.partition("=")
    if not equals:
        raise BadOptions(f'expected NAME=VALUE, as in memory=4GB, got "{text}"')
    with suppress(json.JSONDecodeError):
        value = json.loads(value)
    return name.replace("-", "_"), value


def _batch_cluster(system: str, listen: str, threads: int, options: Mapping[str, Any]) -> Any:
    require_extra("dask", "distributed", "dask_jobqueue", "cryptography")
    import dask
    import dask_jobqueue

    # A site's own jobqueue.yaml comes before our defaults, and options before both.
    site = dask.config.get(f"jobqueue.{system}")
    settings = {k: site[k] or default for k, default in _BATCH_DEFAULTS.items() if k in site}
    # A worker takes one file at a time, and the job's modules use the cores.
    extra = [*(site["worker-extra-args"] or ()), "--nthreads", "1", "--no-dashboard"]
    settings |= {"cores": threads, "processes": 1, "worker_extra_args": extra}
    # Whoever reaches an open scheduler can run code as its owner, so each gets keys of its own.
    keys_folder = site["shared-temp-directory"] or str(Path.cwd())
    settings |= {"security": True, "shared_temp_directory": keys_folder, **options}
    settings["security"] = settings["security"] or None
    try:
        return getattr(dask_jobqueue, BATCH_SYSTEMS[system])(
            scheduler_options={"host": listen, **_no_dashboard()},
            silence_logs=logging.CRITICAL,
            **settings,
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadOptions(f"cannot set up {system} jobs: {error}") from error


async def _replace_lost_jobs(cluster: Any) -> None:
    """Without this, a production whose jobs all ran out of time would wait for ever."""
    while cluster.status.name == "running":
        with suppress(OSError, RuntimeError):  # the batch system may answer next time
            await cluster._correct_state()
        await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)


def _no_dashboard() -> dict[str, Any]:
    # Dask serves HTTP even without a dashboard, and on every interface unless told otherwise.
    return {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
