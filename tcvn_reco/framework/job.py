"""A job: its modules, built from a configuration, ready to run on files or on arrays."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from tcvn_reco.errors import Configuration
from tcvn_reco.framework.collect import Collector
from tcvn_reco.framework.errors import BadOptions, FileOpenError, ServiceNotFound, setting_up
from tcvn_reco.framework.event_loop import EventLoop, Progress
from tcvn_reco.framework.file_names import FileName
from tcvn_reco.framework.history import Process
from tcvn_reco.framework.inputs import Input
from tcvn_reco.framework.layout import HISTOGRAM_FILE, HOMES, Entry, Layout
from tcvn_reco.framework.module import Context, Module, Output, Source
from tcvn_reco.framework.options import configure
from tcvn_reco.framework.output_files import OutputFiles
from tcvn_reco.framework.plan import Part, choose_parts, choose_targets, doubts_about
from tcvn_reco.framework.plugins import Plugins, declaration
from tcvn_reco.framework.report import Report
from tcvn_reco.framework.schedule import Schedule
from tcvn_reco.framework.services import Services
from tcvn_reco.jobfiles import read_job, table_at
from tcvn_reco.parameters import validate
from tcvn_reco.storage.urls import Url, locate


class Job:
    """Built from a job file or a mapping of the same shape, with the options of `configure`.

    Construction checks the settings and makes every module. `module_path` replaces the search
    path for modules, and relative file names start at `directory`.
    """

    def __init__(
        self,
        job: str | os.PathLike[str] | Mapping[str, Any],
        *,
        module_path: Sequence[str | os.PathLike[str]] | None = None,
        directory: str | os.PathLike[str] = ".",
        **options: Any,
    ) -> None:
        self.plugins, self.directory = Plugins(module_path), Path(directory)
        document = job if isinstance(job, Mapping) else read_job(job)
        self.config = configure(document, plugins=self.plugins, **options)
        layout = Layout(self.config)
        self.services = validate(Services, table_at(self.config, "services"), "services")

        # Every setting is checked before any module is made, since that can take a while.
        entries = [layout.source, *layout.modules.values()]
        typed = [(entry.label, *self._typed(entry)) for entry in entries]
        threads, item = self.services.scheduler.threads, typed[0][1].item
        context = Context(layout.process_name, threads, self.directory, item)
        # As in art, in the order of their labels.
        made = {each[0]: _construct(*each, context) for each in sorted(typed, key=lambda t: t[0])}
        source, *modules = [made[entry.label] for entry in entries]
        self.source: Source = source
        self.modules: dict[str, Module] = {module.label: module for module in modules}
        for module in modules:
            with setting_up(str(module)):
                module.meet(self.modules)

        self.also_read = [Path(file) for file in getattr(document, "files", ())]
        """Files other than the inputs that no output may replace."""
        self.also_read += (file for module in modules for file in module.files_read)

        self._schedule = Schedule(layout, self.modules, self.services.scheduler)
        self.file_names = self._file_names(layout.process_name)
        self.provenance = Process(layout, self.source, self._schedule, self.services)
        self._warnings = [*layout.warnings, *self._schedule.warnings]
        self.report = self.new_report()
        """That of the latest run, even if it failed."""

    @property
    def inputs(self) -> list[Path | Url]:
        if not self.source.config.fileNames:
            raise BadOptions("no input: give -s FILE or -S LIST, or set source.fileNames")
        return [locate(name, self.directory) for name in self.source.config.fileNames]

    def run(self, progress: Progress | None = None) -> Report:
        """Read the input files and write the outputs."""
        self.report = self.new_report()
        with self.report.measuring(), ExitStack() as stack:
            first, *others = self.inputs
            # The others are opened again in their turn: there may be more than can be open.
            inputs = [stack.enter_context(self._checked(first))]
            for path in others:
                with self._checked(path) as input_:
                    inputs.append(input_)
            parts = self._parts(inputs)
            self.report.warn(*doubts_about(parts))
            with setting_up("", FileOpenError):
                targets = choose_targets(self.file_names, parts, self.directory, self.also_read)
            files = OutputFiles(targets, self._schedule, self.provenance, self.report)
            self._loop(parts, files).run(progress)
        return self.report

    def process(self, arrays: Any) -> Any:
        """Run on columns in memory, and return the products as an awkward array of records.

        Nothing is written. A product is None for records that did not reach its producer.
        """
        self.report = self.new_report()
        with self.report.measuring():
            input_ = self.source.wrap(arrays)
            self._schedule.check(input_)
            collector = Collector(self._schedule, self.provenance, self.report)
            (part,) = self._parts([input_])
            self._loop([part], collector).run()
        records = input_.read(part.start, part.stop)
        return self.source.arrange(records, collector.result(), collector.per_item)

    def new_report(self) -> Report:
        """An empty report that holds the job's warnings and its modules' notes."""
        report = Report(self.services.scheduler.wantSummary, self.services.TimeTracker is not None)
        report.warn(*self._warnings, *(n for m in self.modules.values() for n in m.notes))
        return report

    def _typed(self, entry: Entry) -> tuple[Any, Any]:
        table = dict(entry.table)
        with setting_up(entry.where):
            cls = self.plugins.find(table.pop("module_type"))
            if cls.kind != entry.kind:
                home = HOMES.get(cls.kind, cls.kind)
                raise Configuration(f"{cls.__name__} is no {entry.kind}; it belongs in {home}")
        with setting_up(""):
            return cls, validate(declaration(cls), table, entry.where)

    def _file_names(self, process_name: str) -> list[FileName]:
        outputs = {label: m for label, m in self.modules.items() if isinstance(m, Output)}
        patterns = {label: output.config.fileName for label, output in outputs.items()}
        if self.services.TFileService:
            patterns[HISTOGRAM_FILE] = self.services.TFileService.fileName
        elif booker := next((m for m in self.modules.values() if m.histograms), None):
            raise ServiceNotFound(
                f"{booker} books histograms; name a file for them with -T, or with "
                "services.TFileService.fileName"
            )
        return [FileName(pattern, label, process_name) for label, pattern in patterns.items()]

    @contextmanager
    def _checked(self, path: Path | Url) -> Iterator[Input]:
        with setting_up("", FileOpenError), self.report.timing(self.source.label):
            input_ = self.source.open(path)
        with closing(input_):
            if len(input_) or input_.columns:  # an analyzer that saw no event may book no branch
                self._schedule.check(input_)
            yield input_

    def _parts(self, inputs: list[Input]) -> list[Part]:
        parts = choose_parts(inputs, self.source.config.skipEvents, self.source.config.maxEvents)
        for part in parts:
            part.start = self.source.boundary(part.input, part.start)
            part.stop = self.source.boundary(part.input, part.stop)
        return parts

    def _loop(self, parts: list[Part], files: OutputFiles) -> EventLoop:
        return EventLoop(self.source, self._schedule, parts, files, self.report)


def _construct(label: str, cls: type[Module], config: Any, context: Context) -> Any:
    with setting_up(f'{cls.kind} "{label}" ({cls.__name__})'):
        return cls(label, config, context)
