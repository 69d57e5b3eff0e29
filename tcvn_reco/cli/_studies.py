"""What `tcvn evaluate`, `explain` and `display` share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click


def _branches(_ctx: click.Context, _param: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    if faulty := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"expected OURS=THEIRS, got {faulty[0]}")
    return dict(pair.split("=", 1) for pair in pairs)


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


file_options = _together(
    click.option("--tree", metavar="NAME", help="The tree, if a file has several."),
    click.option(
        "--branch",
        "branches",
        multiple=True,
        metavar="OURS=THEIRS",
        callback=_branches,
        help="A column that the file names differently.",
    ),
)

report_options = _together(
    click.argument("files", nargs=-1, required=True),
    click.option("-o", "--output", required=True, metavar="DIR", help="The report's folder."),
    click.option("-n", "limit", type=click.IntRange(min=1), help="Read only this many slices."),
    click.option("--seed", type=click.IntRange(min=0), default=0, help="For random draws; 0."),
    file_options,
    click.option("--event-truth", metavar="COLUMN", help="Positions in the fine event classes."),
    click.option("--prong-truth", metavar="COLUMN", help="The same for prongs."),
)

geometry_option = click.option(
    "--geometry",
    metavar="NAME|FILE",
    help="stand-in, nova-far or a FHiCL file; by default the one that fits the file.",
)


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of finished slices."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("slices", total=total)
        yield lambda count: progress.advance(task, count)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(title, *header[1:], box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)
