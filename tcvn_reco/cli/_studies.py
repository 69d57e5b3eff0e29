"""What `tcvn evaluate`, `explain` and `display` share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from tcvn_reco.cli._inputs import input_options

_LOG_WIDTH = 200
_MOST_CORES = 4


def _free_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(_MOST_CORES, allowed or 1)


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


file_options = input_options("-c", "--config")

report_options = _together(
    click.option("-o", "--output", required=True, metavar="DIR", help="The report's folder."),
    click.option("--pdf", is_flag=True, help="Write each picture as PDF too."),
    click.option("-n", "limit", type=click.IntRange(min=1), help="Read only this many slices."),
    click.option("--seed", type=click.IntRange(min=0), default=0, help="For random draws; 0."),
    click.option(
        "--event-truth",
        metavar="EXPR",
        help="Positions in the fine event classes, or standard; by default the model's truth.",
    ),
    click.option("--prong-truth", metavar="EXPR", help="The same for prongs."),
    click.option(
        "--threads",
        type=click.IntRange(min=1),
        default=_free_cores,
        help=f"Cores for scoring and drawing; those that are allowed, up to {_MOST_CORES}.",
    ),
    file_options,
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


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else _LOG_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)
