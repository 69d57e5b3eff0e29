"""`tcvn run`: art's command line."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from tcvn_reco.cli import _production
from tcvn_reco.cli._inputs import input_options
from tcvn_reco.errors import Error
from tcvn_reco.startup import keep_imports, tune_process

if TYPE_CHECKING:
    from tcvn_reco.framework import Job
    from tcvn_reco.framework.event_loop import Progress
    from tcvn_reco.production import Production

_UNPARSABLE_COMMAND_LINE = 88
_ABORTED = 130
_COUNT = click.IntRange(min=0)


class _ArtCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            self._refuse_missing_values(ctx, args)
            # A bare name is an input too, so this keeps `-s a b -s c` in the order typed.
            return super().parse_args(ctx, [arg for arg in args if arg not in ("-s", "--source")])
        except click.UsageError as error:
            error.show()
            ctx.exit(_UNPARSABLE_COMMAND_LINE)

    def invoke(self, ctx: click.Context) -> Any:
        tune_process()  # before the description of the inputs imports numpy
        return super().invoke(ctx)

    def _refuse_missing_values(self, ctx: click.Context, args: list[str]) -> None:
        """An unset variable in `-o $OUT -s a.root` must not make a.root the output."""
        options = (each for each in self.params if isinstance(each, click.Option))
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        for arg, following in zip_longest(args, args[1:]):
            if takes_value.get(arg) and (following is None or following in takes_value):
                raise click.UsageError(f"{arg} needs a value", ctx)


def _option(*names: str, help: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names, help=help, is_flag=not settings or None, **settings)


@click.command("run", cls=_ArtCommand)
@click.argument("files", nargs=-1)
@_option("-c", "--config", default="tcvn_reco.fcl", metavar="FILE", help="The job; tcvn_reco.fcl.")
@_option("-s", "--source", multiple=True, metavar="FILE", help="An input; so is any bare name.")
@_option("-S", "--source-list", multiple=True, metavar="LIST", help="Inputs, one a line.")
@_option("-o", "--output", multiple=True, metavar="[LABEL:]FILE", help="An output's file.")
@_option("--no-output", help="Remove the job's outputs.")
@_option("-T", "--TFileName", "histogram_file", metavar="FILE", help="The histogram file.")
@_option("--model", multiple=True, metavar="[LABEL:]MODEL", help="A model file, or demo.")
@_option("--precision", multiple=True, metavar="[LABEL:]P", help="float32 (default) or int8.")
@_option(
    "--preset",
    multiple=True,
    metavar="[LABEL:]NAME",
    help="For TorchScript not from tcvn export: the preset whose maps and classes it has.",
)
@_option("--device", multiple=True, metavar="[LABEL:]D", help="cpu (default), cuda or cuda:N.")
@input_options()
@_option(
    "--set", "statements", multiple=True, metavar="FHICL", help="As in 'source.chunkSize: 100'."
)
@_option("-n", "--nevts", type=click.IntRange(min=-1), help="Records to read; -1 is all.")
@_option("--nskip", type=_COUNT, help="Records to skip first.")
@_option("--process-name", metavar="NAME", help="The name of this process.")
@_option("--nthreads", type=_COUNT, help="Threads in each process; 1 by default, 0 is all cores.")
@_option("--timing", help="Report the time that each module takes.")
@_production.production_options
@_option("--debug-config", metavar="FILE", help="Write the final configuration, and exit.")
@_option("--validate-config", metavar="FILE", help="Also construct every module, and exit.")
@_option("--config-out", metavar="FILE", help="Write the final configuration, and run.")
@_option("--print-available-modules", help="List the module types, and exit.")
@_option("--print-available-services", help="List the services, and exit.")
@_option(
    "--print-description", multiple=True, metavar="NAME", help="Describe parameters, and exit."
)
def command(**values: Any) -> None:
    """Run a job: score, select and write slices.

    \b
    tcvn run --model demo -s in.root -o out.root
    tcvn run --model demo -S files.txt -o 'out/%ifb.tcvn%ife' -j 8
    """
    options = SimpleNamespace(**values)
    if _inform(options):
        return
    status = 0
    try:
        _run(options)
    except (Error, OSError) as error:
        if isinstance(error, BrokenPipeError):
            raise
        click.echo(f"Error: {error}", err=True)
        status = getattr(error, "exit_code", 1)
    except KeyboardInterrupt:
        status = _ABORTED
    if status or not (options.debug_config or options.validate_config):
        click.echo(f"tcvn has completed and will exit with status {status}.")
    sys.exit(status)


def _inform(options: SimpleNamespace) -> bool:
    """Answer an option that needs no job, if one was given."""
    from tcvn_reco.framework import catalogue

    if options.print_available_modules:
        text = catalogue.list_modules()
    elif options.print_available_services:
        text = catalogue.list_services()
    elif options.print_description:
        text = catalogue.describe_matching([*options.print_description, *options.files])
    elif options.print_batch_script:
        text = _production.batch_script(options)
    else:
        return False
    click.echo(text)
    return True


def _run(options: SimpleNamespace) -> None:
    from tcvn_reco.framework import Job
    from tcvn_reco.framework.options import write_configuration
    from tcvn_reco.jobfiles import read_job

    _check_combinations(options)
    document = read_job(options.config, options.statements)
    keep_imports()
    config = _configuration(document, options)
    also_read = [*document.files, *options.source_list]
    for path in filter(None, (options.debug_config, options.validate_config, options.config_out)):
        write_configuration(config, path, also_read)
    if options.debug_config:
        return
    job = Job(config)
    job.also_read += map(Path, also_read)
    if options.validate_config:
        click.echo("The configuration is valid.", err=True)
    elif planned := _production.plan(options, job):
        production, connect = planned
        with _reporting(production, "files") as progress:
            production.run(connect, progress)
    else:
        with _reporting(job, "slices") as progress:
            job.run(progress)


def _check_combinations(options: SimpleNamespace) -> None:
    from tcvn_reco.framework.errors import BadOptions

    faults = {
        "-s and -S exclude each other": options.source_list and (options.source or options.files),
        **_production.faults(options),
        "--debug-config and --validate-config exclude each other": options.debug_config
        and options.validate_config,
    }
    for message, applies in faults.items():
        if applies:
            raise BadOptions(message)


def _configuration(document: Mapping[str, Any], options: SimpleNamespace) -> dict[str, Any]:
    from tcvn_reco.framework.options import configure, read_file_list
    from tcvn_reco.jobfiles import table_at, table_in

    listed = [name for path in options.source_list for name in read_file_list(path)]
    config = configure(
        document,
        inputs=[*options.source, *options.files, *listed],
        outputs=options.output,
        no_output=options.no_output,
        histogram_file=options.histogram_file,
        model=options.model,
        precision=options.precision,
        preset=options.preset,
        device=options.device,
        max_records=options.nevts,
        skip_records=options.nskip,
        process_name=options.process_name,
        threads=options.nthreads,
    )
    if source := options.description.over(table_at(config, "source")):
        config["source"] = source
    if options.timing:
        table_in(config, "services.TimeTracker")
    return config


@contextmanager
def _reporting(work: Job | Production, unit: str) -> Iterator[Progress | None]:
    """Show a bar on a terminal, and then the report, unless the work failed before it began."""
    succeeded = False
    try:
        with _progress_bar(unit) if sys.stderr.isatty() else nullcontext() as progress:
            yield progress
        succeeded = True
    finally:
        if succeeded or work.report.records or work.report.counted:
            click.echo(f"{work.report}\n")


@contextmanager
def _progress_bar(unit: str) -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), unit
    console = Console(stderr=True)
    with progress.Progress(
        *columns,
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        auto_refresh=False,  # which would take a thread
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
