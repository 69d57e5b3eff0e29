"""The loop over inputs and their chunks, and what is done when it ends early."""

from __future__ import annotations

from collections.abc import Callable

from tcvn_reco.errors import Error
from tcvn_reco.framework.errors import FileOpenError, setting_up
from tcvn_reco.framework.inputs import Records
from tcvn_reco.framework.module import Source
from tcvn_reco.framework.output_files import OutputFiles
from tcvn_reco.framework.plan import Part
from tcvn_reco.framework.report import Report
from tcvn_reco.framework.schedule import Schedule
from tcvn_reco.framework.signals import deferred_signals
from tcvn_reco.framework.store import Store
from tcvn_reco.framework.transitions import Transitions
from tcvn_reco.framework.worker import Round

Progress = Callable[[int, int], None]
"""Is told how much is done, and how much there is in all."""


class EventLoop:
    def __init__(
        self,
        source: Source,
        schedule: Schedule,
        parts: list[Part],
        files: OutputFiles,
        report: Report,
    ) -> None:
        self._source, self._schedule, self._parts = source, schedule, parts
        self._files, self._report = files, report
        self._transitions = Transitions(list(schedule.modules.values()))

    def run(self, progress: Progress | None = None) -> None:
        total = sum(map(len, self._parts))

        def between_chunks() -> None:
            stop_if_asked()
            if progress:
                progress(self._report.records["total"], total)

        with deferred_signals(self._schedule.policy.errorOnSIGINT) as stop_if_asked:
            try:
                self._read_all(between_chunks)
                between_chunks()
            except Error as error:
                self._report.warn(*self._transitions.wind_up())
                self._files.salvage(error)
                raise
            finally:
                self._files.discard()
                for part in self._parts:
                    part.input.close()

    def _read_all(self, between_chunks: Callable[[], None]) -> None:
        with setting_up("", FileOpenError):
            self._files.open(self._parts[0])
        self._transitions.begin_job()
        for part in self._parts:
            self._files.open(part)
            for chunk in part.chunks(self._source.config.chunkSize):
                between_chunks()
                for records in self._transitions.split(part.input, chunk):
                    self._process(part, records)
            self._transitions.end_run()
            is_last = part is self._parts[-1]
            if is_last:
                self._transitions.end_job()  # first, so that no merged output outlives its failure
            self._files.close(merged_too=is_last)
            part.input.close()

    def _process(self, part: Part, records: Records) -> None:
        round_ = Round(Store(part.input, records, self._source.count_items), self._report)
        self._files.write(round_, self._schedule.process(round_))
        self._schedule.tally_modules(round_)
        round_.store.pieces.clear()  # a field that is a function may hold on to its chunk
        part.done += round_.stop
        part.skipped += round_.stop - int(round_.alive.sum())
        if round_.failure:
            raise round_.failure
