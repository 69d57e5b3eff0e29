"""`tcvn fhicl-dump`: show what a FHiCL file resolves to."""

from __future__ import annotations

from pathlib import Path

import click


@click.command("fhicl-dump")
@click.argument("file", required=False)
@click.option("-c", "--config", metavar="FILE", help="The file, named as in art.")
@click.option("-o", "--output", metavar="FILE", help="Write to this file, not standard output.")
@click.option("-a", "--annotate", is_flag=True, help="Show the file and line that set each value.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of FHiCL.")
def command(
    file: str | None, config: str | None, output: str | None, annotate: bool, as_json: bool
) -> None:
    """Print a FHiCL file with its includes, references and overrides resolved.

    FILE is looked for as given, then along FHICL_FILE_PATH, then among the installed jobs.
    """
    from tcvn_reco import fhicl
    from tcvn_reco.jobfiles import load_job
    from tcvn_reco.storage import atomic

    names = [name for name in (file, config) if name is not None]
    if len(names) != 1:
        raise click.UsageError("name one file, as FILE or with -c")
    if annotate and as_json:
        raise click.UsageError("--annotate writes comments, which --json cannot hold")
    document = load_job(names[0])
    text = fhicl.to_json(document) if as_json else fhicl.dumps(document, annotate)
    if output is None:
        click.echo(text.encode(), nl=False)  # as bytes, which click passes on untouched
    elif Path(output).exists() and any(map(Path(output).samefile, document.files)):
        raise click.UsageError(f"-o {output} would replace a file that the document is made of")
    else:
        atomic.write_text(output, text)
