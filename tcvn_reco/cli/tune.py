"""`tcvn tune`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tcvn_reco.cli.train import TrainingCommand, job_options, job_table
from tcvn_reco.errors import require_extra


@click.command("tune", cls=TrainingCommand)
@job_options("tcvn_tune.fcl")
@click.option("-o", "--output", type=Path, required=True, metavar="DIR", help="The study's folder.")
@click.option("--trials", type=int, help="The study's total, over all workers.")
def command(output: Path, **options: Any) -> None:
    """Search for the best hyperparameters on FILES, and write them as DIR/best.fcl.

    The same command resumes a study, or adds a worker to one that is running.
    """
    require_extra("train", "lightning", "matplotlib", "optuna", "scipy")
    from tcvn_reco.training.space import Space

    space = Space(job_table(**options))

    from tcvn_reco.training.search import tune

    tune(space, output)
