"""`tcvn export`: write a model as TorchScript."""

from __future__ import annotations

import click

from tcvn_reco.startup import tune_process


@click.command("export")
@click.argument("model")
@click.option("-o", "--output", required=True, metavar="FILE", help="The file to write.")
@click.option(
    "--native", is_flag=True, help="Run on the engine: faster, but the host needs libtcvn_torch."
)
@click.option(
    "--precision",
    type=click.Choice(["float32", "int8"]),
    default="float32",
    show_default=True,
    help="Of the weights. int8 needs --native.",
)
def command(model: str, output: str, native: bool, precision: str) -> None:
    """Write a model as TorchScript, for libtorch 2.1 and later.

    MODEL is a model file, or "demo". The export is reloaded and compared with it before it is
    written.
    """
    tune_process()
    import torch

    from tcvn_reco.export import export

    torch.set_num_threads(1)
    difference = export(model, output, native, precision)
    needs = "needs libtcvn_torch" if native else "needs only libtorch"
    click.echo(f"Wrote {output}, which {needs}. Its scores match the model's to {difference:.1g}.")
