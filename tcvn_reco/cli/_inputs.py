"""The options that describe event files, for every command that reads them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tcvn_reco.io.description import Description

Command = Callable[..., Any]


def input_options(*job_aliases: str) -> Callable[[Command], Command]:
    """Add the options, and give the command their sum as its argument `description`.

    Args:
        job_aliases: More names for `--description`, such as `-c` in a command that has no job.
    """
    options = [
        click.option(
            *job_aliases,
            "--description",
            "description",
            metavar="JOB",
            help="Describe the inputs as this job file does.",
        ),
        click.option("--tree", metavar="NAME", help="The tree, if a file has several."),
        click.option(
            "--branch",
            "branches",
            multiple=True,
            metavar="OURS=THEIRS",
            callback=_branches,
            help="One of our columns, as the file's branch or an expression.",
        ),
        click.option("--map-scale", type=float, metavar="X", help="Multiply stored maps by this."),
        click.option(
            "--no-input-check", is_flag=True, help="Accept input that does not fit the model."
        ),
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def described(**values: Any) -> Any:
            names = "description", "tree", "branches", "map_scale", "no_input_check"
            description = _description(*map(values.pop, names))
            return command(description=description, **values)

        decorated: Command = described
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def _branches(
    _ctx: click.Context, _param: click.Parameter, pairs: Sequence[str]
) -> dict[str, str | None]:
    branches: dict[str, str | None] = {}
    for pair in pairs:
        ours, equals, theirs = map(str.strip, pair.partition("="))
        if not (ours and equals and theirs):
            raise click.BadParameter(f"expected OURS=THEIRS, got {pair}")
        if ours in branches:
            raise click.BadParameter(f"{ours} is given twice")
        branches[ours] = None if theirs == "@nil" else theirs
    return branches


def _description(
    job: str | None,
    tree: str | None,
    branches: dict[str, str | None],
    map_scale: float | None,
    no_input_check: bool,
) -> Description:
    from tcvn_reco.io.description import Description
    from tcvn_reco.parameters import validate

    settings = {
        "tree": tree,
        "branches": branches or None,
        "mapScale": map_scale,
        "checkInput": False if no_input_check else None,
    }
    given = validate(Description, {k: v for k, v in settings.items() if v is not None})
    if job is None:
        return given
    return validate(Description, given.over(Description.of_job(job).over({})))
