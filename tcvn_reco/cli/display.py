"""`tcvn display`: a picture of one slice."""

from __future__ import annotations

from typing import Any

import click

from tcvn_reco.cli._studies import file_options, geometry_option
from tcvn_reco.startup import tune_process


@click.command("display")
@click.argument("file")
@click.option("--entry", type=int, metavar="N", help="The slice's entry, from 0.")
@click.option("--slice", "number", default=0, help="Its number, if the entry holds several; 0.")
@click.option("--key", metavar="RUN:SUBRUN:EVENT:SLICE", help="Or its key.")
@click.option("--model", metavar="MODEL", help="Add the scores of this model file, or demo.")
@click.option("-o", "--output", required=True, metavar="FILE", help="A .png, .pdf or .svg file.")
@geometry_option
@file_options
def command(
    file: str, entry: int | None, number: int, key: str | None, output: str, **options: Any
) -> None:
    """Draw one slice, with its prongs, vertex, truth and scores."""
    which = key if entry is None else (entry, number)
    if which is None or (key is not None and (entry is not None or number)):
        raise click.UsageError("choose the slice with either --entry or --key")

    tune_process()
    from tcvn_reco.analysis.display import display
    from tcvn_reco.analysis.style import picture_format, save

    picture_format(output)
    save(display(file, which, **options), output)
    click.echo(f"Wrote {output}")
