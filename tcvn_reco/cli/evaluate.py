"""`tcvn evaluate`: how well models classify, as a report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tcvn_reco.cli._studies import print_table, progress_bar, report_options
from tcvn_reco.errors import InputError
from tcvn_reco.startup import tune_process


@click.command("evaluate")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="[NAME:]MODEL",
    help="Score with this model file, or demo. Repeat it to compare.",
)
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="LABEL",
    help="Use this module's stored scores. Without --model, all are used.",
)
@click.option(
    "--replicas", type=click.IntRange(0, 100_000), default=200, help="Of the bootstrap; 200."
)
@click.option("--threads", type=click.IntRange(min=1), default=1, help="For scoring; 1.")
@report_options
def command(
    models: Sequence[str],
    labels: Sequence[str],
    replicas: int,
    output: str,
    seed: int,
    threads: int,
    **reading: Any,
) -> None:
    """Compare scores with the truth, and write a report."""
    tune_process()
    from tcvn_reco.analysis.evaluation import evaluate
    from tcvn_reco.analysis.evaluation.page import fill_report, heads_of, metrics_table, notes
    from tcvn_reco.analysis.inputs import Inputs
    from tcvn_reco.analysis.report import PAGE, writing_report

    inputs, named = Inputs(**reading), _named(models)
    with writing_report(output, "evaluate", "Evaluation") as report:
        with progress_bar(len(inputs)) as progress:
            evaluation = evaluate(
                inputs,
                named,
                labels=labels,
                replicas=replicas,
                seed=seed,
                threads=threads,
                progress=progress,
            )
        fill_report(report, evaluation)
    for kind in ("event", "prong"):
        if heads := heads_of(evaluation, kind):
            print_table(f"{kind.capitalize()}s", *metrics_table(heads))
    click.echo("\n".join([*notes(evaluation), f"Wrote {Path(output, PAGE)}"]))


def _named(models: Sequence[str]) -> dict[str, str]:
    from tcvn_reco.analysis.evaluation import model_names

    pairs = [
        model.split(":", 1) if ":" in model and not Path(model).exists() else ["", model]
        for model in models
    ]
    implied = iter(model_names([path for name, path in pairs if not name]))
    named = {name or next(implied): path for name, path in pairs}
    if len(named) < len(pairs):
        raise InputError("two models have the same name; write --model NAME:MODEL")
    return named
