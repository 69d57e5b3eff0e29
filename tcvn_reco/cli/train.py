"""`tcvn train`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tcvn_reco.cli._inputs import input_options

if TYPE_CHECKING:
    from tcvn_reco.io.description import Description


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
        input_options(),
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


def job_table(description: Description, **options: Any) -> dict[str, Any]:
    """The job's table, with every option applied."""
    from tcvn_reco.jobfiles import table_in
    from tcvn_reco.training.api import read_job

    table = read_job(**options)
    table["data"] = description.over(table_in(table, "data"))
    return table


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
    from tcvn_reco.parameters import describe
    from tcvn_reco.training.api import announce, checked_job
    from tcvn_reco.training.config import Output, Training

    if print_description:
        click.echo("\n".join(describe(Training)))
        click.echo("\n".join(["# Each table in `outputs` has:", *describe(Output, "#   ")]))
        return
    if output is None:
        raise click.UsageError("Missing option '-o' / '--output'.")
    job = checked_job(job_table(**options))

    from tcvn_reco.training.run import run_job

    run_job(job, output, announce)
