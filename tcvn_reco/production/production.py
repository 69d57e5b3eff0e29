"""Plan a production, hand out its files, and gather one report."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tcvn_reco import io
from tcvn_reco.errors import Error
from tcvn_reco.framework import Job, Report
from tcvn_reco.framework.errors import BadOptions
from tcvn_reco.framework.event_loop import Progress
from tcvn_reco.framework.file_names import SubRun, refuse_clashes
from tcvn_reco.framework.plan import Part
from tcvn_reco.framework.signals import deferred_signals
from tcvn_reco.production.clusters import Connect, Needs
from tcvn_reco.production.task import Result, Task
from tcvn_reco.storage.atomic import remove_leftovers
from tcvn_reco.storage.stamps import Stamp
from tcvn_reco.storage.urls import Url


class ProductionFailure(Error):
    """Some inputs failed. The outputs of all others are finished."""


class Production:
    """One job on many files, each on its own. Construction refuses output names that clash.

    Args:
        job: Its outputs' names need a placeholder for the input, such as `%ifb`.
        resume: Skip the inputs whose outputs are finished.
        shard: `(i, n)` takes every nth input, starting with number i, counted from 0. Names are
            checked over all inputs, so that no shard replaces another's output.

    Attributes:
        outputs: The output files of each input.
        todo: The inputs that `run` will process.
        failures: The cause for each input that failed.
        report: The sum of the files' reports.
    """

    def __init__(self, job: Job, *, resume: bool = False, shard: tuple[int, int] = (0, 1)) -> None:
        index, shards = shard
        if not 0 <= index < shards:
            raise BadOptions(f"there is no shard {index}/{shards}: I/N counts I from 0 to N - 1")
        if obstacle := obstacle_to_production(job):
            raise BadOptions(obstacle)
        self._job = job
        inputs: list[Any] = job.inputs  # a URL has all that file names use of a path
        planned = [(input_, self._outputs_of(input_)) for input_ in inputs]
        refuse_clashes(
            [*inputs, *job.also_read],
            (
                (path, name.label, input_)
                for input_, paths in planned
                for name, path in zip(job.file_names, paths, strict=True)
            ),
        )
        self.outputs = dict(planned)
        self._inputs = inputs[index::shards]
        self.todo = [input_ for input_ in self._inputs if not (resume and self._is_done(input_))]
        self.failures: dict[Path | Url, str] = {}
        self.report = job.new_report()

    def run(self, connect: Connect | None = None, progress: Progress | None = None) -> Report:
        """Process the inputs: on the workers that `connect` gives, or else in this process."""
        total, skipped = len(self._inputs), len(self._inputs) - len(self.todo)
        files = self.report.counted["production"]
        files.update({"files done": 0, "files failed": 0, "files already done": skipped})
        is_error = self._job.services.scheduler.errorOnSIGINT
        try:
            with self.report.measuring(), deferred_signals(is_error) as stop_if_asked:

                def while_waiting() -> None:
                    stop_if_asked()
                    if progress:
                        progress(files.total(), total)

                with closing(self._results(connect, while_waiting)) as results:
                    for result in results:
                        self._record(result)
                        while_waiting()
        finally:
            remove_leftovers(path for input_ in self.todo for path in self.outputs[input_])
        if self.failures:
            failed = (path for path in self.todo if path in self.failures)
            lines = (f"\n  {path}: {self.failures[path]}" for path in failed)
            raise ProductionFailure(
                f"{len(self.failures)} of {total} files failed:{''.join(lines)}"
            )
        return self.report

    def _results(
        self, connect: Connect | None, while_waiting: Callable[[], None]
    ) -> Generator[Result, None, None]:
        task = Task.of(self._job)
        needs = needs_of(self._job, len(self.todo))
        if not self.todo:
            return
        if connect is None:
            needs.require_here()
            for result in map(task, self.todo):
                result.report.cpu = 0  # it is this process's, which our own report measures
                yield result
        else:
            from tcvn_reco.production.dispatch import dispatch

            with connect(needs) as pool:

                def tend() -> None:
                    while_waiting()
                    pool.keep_up(files_left)

                files_left = needs.files
                for result in dispatch(pool.client, task, self.todo, tend):
                    files_left -= 1
                    yield result
                    tend()

    def _record(self, result: Result) -> None:
        self.report.add(result.report)
        self.report.counted["production"]["files failed" if result.failure else "files done"] += 1
        if result.failure:
            self.failures[result.input] = result.failure.removeprefix(
                f"{result.input.absolute()}: "
            )

    def _outputs_of(self, input_: Path) -> list[Path]:
        names, subruns = self._job.file_names, set[SubRun]()
        if any(name.needs_runs for name in names):
            # A bad file must not stop the others. Its own task will say what is wrong with it.
            with suppress(Error):
                opened = self._job.source.open(input_)
                subruns = Part(opened, 0, len(opened)).subruns()
        return [self._job.directory / name.fill(input_, subruns) for name in names]

    def _is_done(self, input_: Path | Url) -> bool:
        stamp, paths = Stamp.of(input_).to_json(), self.outputs[input_]
        try:
            records = [io.read_provenance(path) for path in paths]
        except io.ReadError:
            return False
        outputs = zip(records, self._job.file_names, strict=True)
        return bool(records) and all(
            self._job.provenance.made(record, stamp, name.label) for record, name in outputs
        )


def needs_of(job: Job, files: int) -> Needs:
    """What `job` asks of the workers for that many files."""
    devices = (getattr(module.config, "device", "") for module in job.modules.values())
    gpus = (name for device in devices if (name := str(device).strip().lower()).startswith("cuda"))
    return Needs(files, job.services.scheduler.threads, frozenset(gpus))


def obstacle_to_production(job: Job) -> str | None:
    """Why a job's files cannot be processed each on its own; None if they can."""
    for name in job.file_names:
        if not name.per_input:
            return (
                f"a production writes one output for each input, so the name of {name.label}, "
                f'"{name.pattern}", needs a placeholder, as in "out/%ifb.tcvn%ife"; for threads '
                "within one job, use --nthreads"
            )
    if job.source.config.maxEvents >= 0 or job.source.config.skipEvents:
        return "a production reads whole files; leave out -n and --nskip"
    return None
