"""`tcvn explain`: what a model looks at, as a report."""

from __future__ import annotations

from itertools import groupby
from pathlib import Path
from typing import Any

import click

from tcvn_reco.cli._studies import geometry_option, progress_bar, report_options
from tcvn_reco.startup import tune_process


@click.command("explain")
@click.option("--model", required=True, metavar="MODEL", help="A model file, or demo.")
@click.option(
    "--origin",
    type=click.Choice(["vertex", "start"]),
    default="vertex",
    help="Of aligned saliency: the slice's vertex (default), or each prong's start.",
)
@geometry_option
@click.option("--copies", default=1, help="Noisy, blurred copies of each prong; 1.")
@click.option("--blur", default=1.0, help="Their blur, in pixels; 1.")
@click.option(
    "--gallery", type=click.IntRange(0, 100), default=3, help="Mistakes of each output; 3."
)
@click.argument("files", nargs=-1, required=True)
@report_options
def command(
    model: str,
    origin: Any,
    geometry: str | None,
    copies: int,
    blur: float,
    gallery: int,
    output: str,
    pdf: bool,
    seed: int,
    threads: int,
    **reading: Any,
) -> None:
    """Study attention, saliency and mistakes, and write a report."""
    tune_process()
    import torch

    from tcvn_reco.analysis.explanation import explain
    from tcvn_reco.analysis.explanation.findings import findings
    from tcvn_reco.analysis.explanation.page import fill_report, notes
    from tcvn_reco.analysis.inputs import Inputs
    from tcvn_reco.analysis.report import PAGE, writing_report
    from tcvn_reco.analysis.saliency import Smoothing

    torch.set_num_threads(1)  # the matrices are too small to share
    inputs, smoothing = Inputs(**reading), Smoothing(copies=copies, blur=blur)
    with writing_report(output, "explain", "What the network looks at", pdf, threads) as report:
        path = report.attachment("prongs.csv")
        with path.open("w", newline="") as table, progress_bar(len(inputs)) as progress:
            explanation = explain(
                inputs,
                model,
                origin=origin,
                geometry=geometry,
                smoothing=smoothing,
                gallery=gallery,
                seed=seed,
                threads=threads,
                table=table,
                progress=progress,
            )
        click.echo("Drawing the pictures", err=True)
        fill_report(report, explanation, path)
    for claim, group in groupby(findings(explanation), key=lambda finding: finding.claim):
        click.echo(claim)
        for each in group:
            click.echo(f"  {each.verdict:13}{each.margin:>8}  {each.rule}: {each.measured}")
    click.echo("\n".join([*notes(explanation), f"Wrote {Path(output, PAGE)}"]))
