"""Workers that are HTCondor or Slurm jobs, through dask-jobqueue."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcvn_reco.errors import Error, require_extra
from tcvn_reco.framework.errors import BadOptions
from tcvn_reco.production.clusters import Connect, without_dashboard

if TYPE_CHECKING:
    from distributed import Client

_CLUSTERS = {"htcondor": "HTCondorCluster", "slurm": "SLURMCluster"}
_DEFAULTS = {"memory": "2GB", "disk": "2GB"}
_SECONDS_BETWEEN_CHECKS = 15.0


def jobs(
    system: str, workers: int, listen: str, threads: int, options: Mapping[str, Any]
) -> Connect:
    """Batch jobs of one worker each, which call back to a scheduler on the host `listen`."""

    @contextmanager
    def connect(files: int) -> Iterator[Client]:
        from distributed import Client

        with _cluster(system, listen, threads, options) as cluster:
            cluster.scale(jobs=min(workers, files))
            cluster.sync(cluster._correct_state)  # waits until all are submitted
            refusals = [job.refusal for job in cluster.workers.values()]
            if all(refusals):
                raise Error(f"cannot submit to {system}: {refusals[0]}")
            upkeep = asyncio.run_coroutine_threadsafe(_keep_up(cluster), cluster.loop.asyncio_loop)
            try:
                with Client(cluster, set_as_default=False) as client:
                    yield client
            finally:
                upkeep.cancel()

    return connect


def script(system: str, listen: str, threads: int, options: Mapping[str, Any]) -> str:
    """What `jobs` would submit."""
    with _cluster(system, listen, threads, options) as cluster:
        return cluster.job_script()


def parse_option(text: str) -> tuple[str, Any]:
    """`NAME=VALUE`, an argument of dask-jobqueue's. A value that is JSON is decoded."""
    name, equals, value = text.partition("=")
    if not equals:
        raise BadOptions(f'expected NAME=VALUE, as in memory=4GB, got "{text}"')
    with suppress(json.JSONDecodeError):
        value = json.loads(value)
    return name.replace("-", "_"), value


def _cluster(system: str, listen: str, threads: int, options: Mapping[str, Any]) -> Any:
    require_extra("dask", "distributed", "dask_jobqueue", "cryptography")
    import dask
    import dask_jobqueue

    # A site's own jobqueue.yaml comes before our defaults, and options before both.
    site = dask.config.get(f"jobqueue.{system}")
    settings = {key: site[key] or default for key, default in _DEFAULTS.items() if key in site}
    # A worker takes one file at a time, and the job's modules use the cores.
    extra = [*(site["worker-extra-args"] or ()), "--nthreads", "1", "--no-dashboard"]
    settings |= {"cores": threads, "processes": 1, "worker_extra_args": extra}
    # Whoever reaches an open scheduler can run code as its owner, so each gets keys of its own.
    keys_folder = site["shared-temp-directory"] or str(Path.cwd())
    settings |= {"security": True, "shared_temp_directory": keys_folder, **options}
    settings["security"] = settings["security"] or None
    cluster_class = getattr(dask_jobqueue, _CLUSTERS[system])
    try:
        return cluster_class(
            job_cls=_noting_refusals(cluster_class.job_cls),
            scheduler_options={"host": listen, **without_dashboard()},
            silence_logs=logging.CRITICAL,
            **settings,
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadOptions(f"cannot set up {system} jobs: {error}") from error


def _noting_refusals(job_class: Any) -> type:
    """Dask only logs a submission that fails, and then waits for its worker for ever."""
    from distributed.deploy import ProcessInterface

    class Job(job_class):
        refusal: Exception | None = None

        async def start(self) -> None:
            try:
                await super().start()
            except (OSError, RuntimeError, ValueError) as error:
                self.refusal = error
                await ProcessInterface.start(self)

        async def close(self) -> None:
            await super().close()
            await ProcessInterface.close(self)

    return Job


async def _keep_up(cluster: Any) -> None:
    """Submit again the jobs that were refused, and those that died or ran out of time."""
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
        for name in [name for name, job in cluster.workers.items() if job.refusal]:
            await cluster.workers.pop(name).close()
        await asyncio.shield(cluster._correct_state())
