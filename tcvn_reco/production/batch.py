"""Workers that are HTCondor or Slurm jobs, written and submitted by dask-jobqueue."""

from __future__ import annotations

import json
import logging
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tcvn_reco import startup
from tcvn_reco.errors import require_extra
from tcvn_reco.framework.errors import BadOptions
from tcvn_reco.production.batch_systems import SYSTEMS
from tcvn_reco.production.clusters import LOOPBACK, Connect, Needs, Pool, without_dashboard

_DEFAULTS = {"memory": "2GB", "disk": "2GB"}
_FROM_THE_SITE = (
    "disk job_directives_skip job_extra_directives local_directory log_directory memory python "
    "shared_temp_directory walltime worker_extra_args"
)


def jobs(
    system: str,
    workers: int,
    listen: str,
    options: Mapping[str, Any],
    say: Callable[[str], None] = print,
) -> Connect:
    """Batch jobs of one worker each.

    Args:
        system: "slurm" or "htcondor".
        workers: The most jobs to have at once.
        listen: A name or address of this machine that the batch nodes can reach.
        options: Arguments of dask-jobqueue's, such as `queue` or `walltime`.
        say: Is given a line when jobs are submitted, wait or end.
    """

    @contextmanager
    def connect(needs: Needs) -> Iterator[Pool]:
        with ExitStack() as stack:
            template = _JobTemplate(system, listen, needs, options, stack)
            from distributed import Client

            from tcvn_reco.production.batch_queue import BatchQueue

            cluster = stack.enter_context(_scheduler(listen, template.security))
            address, size = cluster.scheduler_address, min(workers, needs.files)
            queue = BatchQueue(system, size, cluster, lambda name: template.job(address, name), say)
            stack.callback(queue.cancel_jobs)
            queue.start_jobs()
            limit = template.walltime or "the site's; --batch-option walltime=HH:MM:SS sets one"
            say(f"Running up to {size} {system} jobs. Their time limit is {limit}.")
            yield Pool(stack.enter_context(Client(cluster, set_as_default=False)), queue.keep_up)

    return connect


def script(system: str, listen: str, needs: Needs, options: Mapping[str, Any]) -> str:
    """What `jobs` would submit, with PORT for the scheduler's port."""
    with ExitStack() as stack:
        template = _JobTemplate(system, listen, needs, options, stack)
        protocol = "tls" if template.security else "tcp"
        return template.job(f"{protocol}://{listen}:PORT", "tcvn-0").job_script()


def parse_option(text: str) -> tuple[str, Any]:
    """`NAME=VALUE`, an argument of dask-jobqueue's. A value that is JSON is decoded."""
    name, equals, value = text.partition("=")
    if not equals:
        raise BadOptions(f'expected NAME=VALUE, as in memory=4GB, got "{text}"')
    with suppress(json.JSONDecodeError):
        value = json.loads(value)
    return name.replace("-", "_"), value


class _JobTemplate:
    """The settings of every job of a production. Its key files last as long as `stack`."""

    def __init__(
        self, system: str, listen: str, needs: Needs, options: Mapping[str, Any], stack: ExitStack
    ) -> None:
        require_extra("dask", "distributed", "dask_jobqueue", "cryptography")
        from distributed import Security

        self._system, self._job_class = system, SYSTEMS[system].job_class()
        settings = {"cores": needs.threads, "processes": 1, **_site_settings(system), **options}
        # Whoever reaches an open scheduler can run code as its owner, so each gets keys of its own.
        self.security = Security.temporary() if settings.pop("security", True) else None
        self.walltime = settings.get("walltime")
        shared = os.path.expandvars(settings.pop("shared_temp_directory") or ".")

        # A worker takes one file at a time, and the job's modules use the cores.
        words = ["--nthreads", "1", "--preload", startup.__name__]
        words += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        if listen in (LOOPBACK, "localhost") and not settings.get("interface"):
            words += ["--host", LOOPBACK]  # a worker would otherwise listen on every interface
        if self.security:
            words += _key_arguments(self.security, Path(shared).expanduser().absolute(), stack)
        # dask-jobqueue joins the worker's command with spaces, and quotes nothing.
        settings["python"] = settings["python"] or shlex.quote(sys.executable)
        if (scratch := settings["local_directory"]) and not str(scratch).startswith(("$", "~")):
            settings["local_directory"] = shlex.quote(str(scratch))
        with self._refusing_bad_settings():
            settings["worker_extra_args"] = settings["worker_extra_args"] + [shlex.join(words)]
            self._settings = SYSTEMS[system].adapt(settings, gpu=bool(needs.gpus))

    def job(self, address: str, name: str) -> Any:
        with self._refusing_bad_settings():
            return self._job_class(address, name=name, **self._settings)

    @contextmanager
    def _refusing_bad_settings(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BadOptions(f"cannot set up {self._system} jobs: {error}") from error


def _site_settings(system: str) -> dict[str, Any]:
    """Those that we build on, from the site's jobqueue.yaml or else our defaults."""
    import dask

    site = {k.replace("-", "_"): v for k, v in dask.config.get(f"jobqueue.{system}").items()}
    # dask-jobqueue's own half hour would end every longer file. Slurm's default is the site's.
    key = f"jobqueue.{system}.walltime"
    built_in = dask.config.get(key, None, dask.config.merge(*dask.config.defaults))
    if built_in and site["walltime"] == built_in:
        site["walltime"] = dask.config.get(key, None, dask.config.collect())
    names = (name for name in _FROM_THE_SITE.split() if name in site)
    return {name: _DEFAULTS.get(name) if site[name] is None else site[name] for name in names}


def _key_arguments(security: Any, shared: Path, stack: ExitStack) -> list[str]:
    """Write the workers' keys to a folder that only we can read, and give the options for them."""
    folder = stack.enter_context(TemporaryDirectory(prefix=".tcvn-keys-", dir=shared))
    keys, arguments = security.get_tls_config_for_role("worker"), []
    for name in ("ca_file", "cert", "key"):
        path = Path(folder, name)
        path.touch(mode=0o600)
        path.write_text(keys[name])
        arguments += [f"--tls-{name.replace('_', '-')}", str(path)]
    return arguments


def _scheduler(listen: str, security: Any) -> Any:
    from distributed import Scheduler, SpecCluster

    options = {"host": listen, "protocol": "tls" if security else "tcp", "security": security}
    scheduler = {"cls": Scheduler, "options": {**options, "port": 0, **without_dashboard()}}
    try:
        return SpecCluster(scheduler=scheduler, security=security, silence_logs=logging.CRITICAL)
    except RuntimeError as error:
        raise BadOptions(f"cannot listen on {listen}: {error}") from error
