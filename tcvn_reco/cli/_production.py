"""The options that turn `tcvn run` into a production."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, reduce
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tcvn_reco.framework import Job
    from tcvn_reco.production import Production
    from tcvn_reco.production.clusters import Connect


def _parse_shard(_context: object, _option: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)):
        raise click.BadParameter(f'expected I/N, as in 0/100, got "{text}"')
    return int(match[1]), int(match[2])


_OPTIONS = (
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(min=0),
        help="A production: worker processes; 0 is all cores.",
    ),
    click.option("--resume", is_flag=True, help="A production that skips finished outputs."),
    click.option(
        "--shard",
        metavar="I/N",
        callback=_parse_shard,
        help="A production of every Nth input, from number I (0 to N - 1), for a job array.",
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="A production on a running Dask scheduler."
    ),
    click.option(
        "--batch", type=click.Choice(["htcondor", "slurm"]), help="A production of -j batch jobs."
    ),
    click.option(
        "--batch-option",
        multiple=True,
        metavar="NAME=VALUE",
        help="An argument of dask-jobqueue's, such as walltime=08:00:00; JSON is decoded.",
    ),
    click.option("--listen", metavar="HOST", help="Where batch jobs reach this machine."),
    click.option(
        "--print-batch-script", is_flag=True, help="Print what --batch would submit, and exit."
    ),
)


def production_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a click command."""
    return reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), command)


def faults(options: SimpleNamespace) -> dict[str, object]:
    """A message for each way in which the options can contradict each other, and if they do."""
    return {
        "--scheduler has its own workers; leave out -j and --batch": options.scheduler
        and (options.batch or options.jobs is not None),
        "--batch needs -j, the number of batch jobs": options.batch and not options.jobs,
        "--batch needs --listen HOST, a name of this machine that the batch nodes can reach": (
            options.batch and not options.listen
        ),
        "--listen and --batch-option need --batch": not options.batch
        and (options.listen or options.batch_option),
    }


def plan(options: SimpleNamespace, job: Job) -> tuple[Production, Connect | None] | None:
    """The production that the options ask for, and its workers; None for an ordinary job."""
    is_asked = options.resume or options.shard or options.scheduler or options.batch
    if not is_asked and options.jobs is None:
        return None
    from tcvn_reco.production import Production, obstacle_to_production

    if not is_asked and options.jobs == 1 and obstacle_to_production(job):
        return None  # -j 1 is art's default, and must suit any job
    return Production(job, resume=options.resume, shard=options.shard or (0, 1)), _workers(options)


def batch_script(options: SimpleNamespace) -> str:
    """The answer to --print-batch-script, from the command line alone."""
    from tcvn_reco.framework.errors import BadOptions
    from tcvn_reco.production import batch, clusters

    if not options.batch:
        raise BadOptions("--print-batch-script needs --batch")
    gpus = frozenset(device for device in options.device if "cuda" in device.lower())
    needs = clusters.Needs(1, options.nthreads or 1, gpus)
    settings = dict(map(batch.parse_option, options.batch_option))
    return batch.script(options.batch, options.listen or clusters.LOOPBACK, needs, settings)


def _workers(options: SimpleNamespace) -> Connect | None:
    from tcvn_reco.framework.services import usable_cores
    from tcvn_reco.production import batch, clusters

    if options.scheduler:
        return clusters.existing(options.scheduler)
    if options.batch:
        settings = dict(map(batch.parse_option, options.batch_option))
        say = partial(click.echo, err=True)
        return batch.jobs(options.batch, options.jobs, options.listen, settings, say)
    return None if options.jobs in (None, 1) else clusters.local(options.jobs or usable_cores())
