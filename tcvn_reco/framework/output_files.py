"""The files of a running job, from opening to their final names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tcvn_reco.errors import Error
from tcvn_reco.framework.errors import JobFailure, explain
from tcvn_reco.framework.histograms import HistogramFile
from tcvn_reco.framework.history import Process
from tcvn_reco.framework.inputs import Mask
from tcvn_reco.framework.layout import HISTOGRAM_FILE
from tcvn_reco.framework.module import Output
from tcvn_reco.framework.plan import Part, Target
from tcvn_reco.framework.report import Report
from tcvn_reco.framework.schedule import Schedule
from tcvn_reco.framework.worker import Round
from tcvn_reco.storage.stamps import InputChanged


class OutputFiles:
    def __init__(
        self, targets: Sequence[Target], schedule: Schedule, process: Process, report: Report
    ) -> None:
        self._schedule, self._process, self._report = schedule, process, report
        histograms = {
            f"{label}/{name}": histogram
            for label, module in schedule.modules.items()
            for name, histogram in module.histograms.items()
        }
        self._writers: dict[str, Output | HistogramFile] = {
            HISTOGRAM_FILE: HistogramFile(histograms),
            **{label: m for label, m in schedule.modules.items() if isinstance(m, Output)},
        }
        self._waiting: dict[Part, list[Target]] = defaultdict(list)
        for target in targets:
            self._waiting[target.parts[0]].append(target)
        self._open: dict[str, Target] = {}
        self._reading: Part | None = None

    def open(self, part: Part) -> None:
        """Open the files that start with this input, unless that has been done."""
        self._reading = part
        for target in self._waiting.pop(part, ()):
            inputs = [each.input for each in target.parts]
            gaps = self._schedule.may_leave_out(target.label) or any(
                len(each) < len(each.input) for each in target.parts
            )
            self._act(target, "open", target.path, inputs, self._schedule.products, gaps)
            self._open[target.label] = target

    def write(self, round_: Round, selections: Mapping[str, Mask]) -> None:
        self._verify_input()
        for label, selected in selections.items():
            if label in self._open and round_.stop:
                try:
                    self._schedule.workers[label].write(round_, selected)
                except Exception as error:
                    raise self._failure(label, error) from error

    def close(self, *, merged_too: bool) -> None:
        for target in list(self._open.values()):
            if merged_too or target.per_input:
                self._close(target, None)

    def salvage(self, cause: Error) -> None:
        """Keep what has been written, under names that do not pass for finished ones.

        If an input has changed, that is the true cause and is raised, and nothing is kept.
        """
        self._verify_input()
        for target in list(self._open.values()):
            if any(part.done for part in target.parts):
                try:
                    self._close(target, str(cause))
                except JobFailure as failure:
                    self._report.warn(f"nothing is kept of {target.path}: {failure}")

    def discard(self) -> None:
        for label in list(self._open):
            self._discard(label)

    def _close(self, target: Target, stopped: str | None) -> None:
        try:
            _verify(target.parts)
            record = self._process.record(target.parts, stopped, target.label)
            written = self._act(target, "close", record, stopped is None)
        finally:
            self._discard(target.label)
        self._report.written.append(written)

    def _verify_input(self) -> None:
        _verify([self._reading] if self._reading else [])

    def _discard(self, label: str) -> None:
        del self._open[label]
        self._writers[label].discard()

    def _act(self, target: Target, method: str, *arguments: Any) -> Any:
        try:
            with self._report.timing(target.label):
                return getattr(self._writers[target.label], method)(*arguments)
        except Exception as error:
            raise self._failure(target.label, error) from error

    @staticmethod
    def _failure(label: str, error: Exception) -> JobFailure:
        cause = error if isinstance(error, Error | OSError) else explain(error)
        return JobFailure(f'output "{label}": {cause}')


def _verify(parts: Sequence[Part]) -> None:
    try:
        for part in parts:
            part.stamp.verify()
    except InputChanged as error:
        raise JobFailure(str(error)) from error
