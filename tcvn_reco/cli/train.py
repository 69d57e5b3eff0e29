"""`tcvn train`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tcvn_reco.errors import require_extra

# The command line's options, and the parameters of the job that they replace.
_PARAMETERS = {
    "files": "data.train",
    "validation": "data.validation",
    "test": "data.test",
    "start": "model.start",
    "passes": "schedule.passes",
    "seed": "seed",
    "trials": "search.trials",
    "device": "machine.device",
    "devices": "machine.devices",
    "nodes": "machine.nodes",
    "precision": "machine.precision",
    "nthreads": "machine.threads",
}


class TrainingCommand(click.Command):
    """Gives `--validation` and `--test` every name that follows them.

    With click's rule, a pattern that the shell expands would put all but its first file among
    the training files.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for arg in args:
            if arg.startswith("-"):
                name = arg.partition("=")[0]
                option = name if name in ("--validation", "--test") else None
            elif option and spread[-1] != option:
                spread.append(option)
            spread.append(arg)
        return super().parse_args(ctx, spread)


def job_options(default_job: str) -> Callable[[Any], Any]:
    """What `train` and `tune` share."""
    options = [
        click.argument("files", nargs=-1),
        click.option("-c", "--config", default=default_job, help=f"The job; {default_job}."),
        click.option("--validation", multiple=True, metavar="FILE...", help="Files or patterns."),
        click.option("--start", metavar="MODEL", help="Start from this model file, or demo."),
        click.option("--seed", type=int, help="The random seed."),
        click.option("--device", type=click.Choice(["cpu", "cuda"]), help="cpu by default."),
        click.option("--precision", metavar="P", help="float32 (default), bfloat16 or float16."),
        click.option("--nthreads", type=int, help="Torch's threads in each process."),
        click.option(
            "--set", "settings", multiple=True, metavar="FHICL", help="As in 'loss.gamma: 2'."
        ),
    ]

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def read_job(config: str, settings: tuple[str, ...], **values: Any) -> dict[str, Any]:
    from tcvn_reco.training.jobs import load

    given = {_PARAMETERS[name]: value for name, value in values.items() if value not in (None, ())}
    return load(config, settings, given)


@click.command("train", cls=TrainingCommand)
@job_options("tcvn_train.fcl")
@click.option("-o", "--output", type=Path, metavar="DIR", help="The run's folder.")
@click.option("--test", multiple=True, metavar="FILE...", help="Measure the best model on these.")
@click.option("--passes", type=int, help="Passes over the training files.")
@click.option("--devices", type=int, help="GPUs, or CPU processes, on each machine.")
@click.option("--nodes", type=int, help="Machines.")
@click.option("--print-description", is_flag=True, help="Describe the parameters, and exit.")
def command(output: Path | None, print_description: bool, **options: Any) -> None:
    """Train a model on FILES. The same command resumes a run that was stopped."""
    require_extra("train", "lightning", "matplotlib", "mplhep")
    from tcvn_reco.parameters import describe, validate
    from tcvn_reco.training.config import Training

    if print_description:
        click.echo("\n".join(describe(Training)))
        return
    if output is None:
        raise click.UsageError("Missing option '-o' / '--output'.")
    table = read_job(**options)
    table.pop("search", None)  # a job for `tune` is one for `train` too
    job = validate(Training, table)

    from tcvn_reco.training.run import train

    train(job, output)
