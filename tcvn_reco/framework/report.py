"""What a job counted, and art's end-of-job reports of it. The reports of jobs add up."""

from __future__ import annotations

import re
import resource
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

from tcvn_reco.storage.written import Written

_MOST_WARNINGS = 20
_MOST_FILES = 10
_VERDICTS = ("Passed", "Failed", "Error")


def _counters() -> dict[Any, Counter[str]]:
    return defaultdict(Counter)


@dataclass
class Report:
    """What a job did: counts of records and of calls, times, warnings and files written."""

    detailed: bool = False
    timed: bool = False
    records: Counter[str] = field(default_factory=Counter)
    """How many there were in `total`, and how many `passed` or were `skipped`."""
    paths: dict[str, Counter[str]] = field(default_factory=_counters)
    steps: dict[tuple[str, str], Counter[str]] = field(default_factory=_counters)
    modules: dict[str, Counter[str]] = field(default_factory=_counters)
    end_modules: dict[str, Counter[str]] = field(default_factory=_counters)
    counted: dict[str, Counter[str]] = field(default_factory=_counters)
    """What each module passed to `Chunk.count`."""
    seconds: dict[str, float] = field(default_factory=partial(defaultdict, float))
    written: list[Written] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unshown_warnings: int = 0
    cpu: float = 0
    real: float = 0
    memory: dict[str, float] = field(default_factory=dict)
    """Peaks in base-10 MB; of merged reports, the highest."""

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            if warning in self.warnings:
                continue
            if len(self.warnings) < _MOST_WARNINGS:
                self.warnings.append(warning)
            else:
                self.unshown_warnings += 1

    @contextmanager
    def measuring(self) -> Iterator[None]:
        cpu, real = process_time(), perf_counter()
        try:
            yield
        finally:
            self.cpu += process_time() - cpu
            self.real += perf_counter() - real
            self._note_memory(_peak_memory())

    @contextmanager
    def timing(self, label: str) -> Iterator[None]:
        started = perf_counter()
        try:
            yield
        finally:
            self.seconds[label] += perf_counter() - started

    def add(self, other: Report) -> None:
        """Take in the report of a job that ran alongside; real time does not add up."""
        self.records.update(other.records)
        for name in ("paths", "steps", "modules", "end_modules", "counted"):
            for key, counts in getattr(other, name).items():
                getattr(self, name)[key].update(counts)
        for label, seconds in other.seconds.items():
            self.seconds[label] += seconds
        self.written += other.written
        self.warn(*other.warnings)
        self.unshown_warnings += other.unshown_warnings
        self.cpu += other.cpu
        self._note_memory(other.memory)

    def __str__(self) -> str:
        sections = [self._events(), self._end_path()]
        sections += self._details() if self.detailed else []
        sections += [self._module_times()] if self.timed else []
        sections += [self._time(), self._memory(), self._summary()]
        return "\n\n".join(filter(None, ("\n".join(lines) for lines in sections)))

    def _note_memory(self, peaks: Mapping[str, float]) -> None:
        for name, peak in peaks.items():
            self.memory[name] = max(peak, self.memory.get(name, 0))

    def _events(self) -> Iterator[str]:
        total, passed = self.records["total"], self.records["passed"]
        yield "TrigReport ---------- Event summary ----------"
        yield f"TrigReport Events total = {total} passed = {passed} failed = {total - passed}"
        if self.records["skipped"]:
            yield f"TrigReport Events skipped after an exception = {self.records['skipped']}"

    def _end_path(self) -> Iterator[str]:
        rows = {
            label: Counter(Run=c["Run"], Success=c["Passed"], Error=c["Run"] - c["Passed"])
            for label, c in self.end_modules.items()
        }
        return _table("Modules in End-path", ("Run", "Success", "Error"), rows)

    def _details(self) -> Iterator[Iterator[str]]:
        yield _table("Trigger-path summary", ("Run", *_VERDICTS), self.paths)
        for path in self.paths:
            rows = {label: counts for (on, label), counts in self.steps.items() if on == path}
            yield _table(f"Modules in path: {path}", ("Visited", *_VERDICTS), rows)
        observers = {label: c + Counter(Visited=c["Run"]) for label, c in self.end_modules.items()}
        yield _table("Module summary", ("Visited", "Run", *_VERDICTS), self.modules | observers)

    def _module_times(self) -> Iterator[str]:
        yield "TimeReport ---------- TimeTracker [sec] ----------"
        yield f"TimeReport {'Total':>10} {'Avg':>10} {'nEvts':>10} Name"
        source = {"source": Counter(Run=self.records["total"])}
        for label, counts in (source | self.modules | self.end_modules).items():
            seconds, run = self.seconds[label], counts["Run"]
            yield f"TimeReport {seconds:10.4f} {seconds / max(run, 1):10.3g} {run:10} {label}"

    def _time(self) -> Iterator[str]:
        yield "TimeReport ---------- Time summary [sec] ----------"
        yield f"TimeReport CPU = {self.cpu:.3f} Real = {self.real:.3f}"

    def _memory(self) -> Iterator[str]:
        yield "MemReport  ---------- Memory summary [base-10 MB] ----------"
        yield "MemReport  " + " ".join(f"{name} = {mb:.1f}" for name, mb in self.memory.items())

    def _summary(self) -> Iterator[str]:
        for label, counts in self.counted.items():
            yield from (f"{label}: {what} = {number}" for what, number in counts.items())
        for file in self.written[:_MOST_FILES]:
            records = "" if file.entries is None else f" ({file.entries} records)"
            yield f"Wrote {file.path}{records}"
        if len(self.written) > _MOST_FILES:
            yield f"Wrote {len(self.written) - _MOST_FILES} more files"
        # These tell of exposure left out, so no flood of other notes may crowd them out.
        concerned = defaultdict(list)
        for file in self.written:
            for note in file.notes:
                concerned[note].append(file.path)
        for note, (path, *others) in concerned.items():
            yield f"Note: {path}{f' and {len(others)} more' if others else ''}: {note}"
        yield from (f"Note: {warning}" for warning in self.warnings)
        if self.unshown_warnings:
            yield f"Note: {self.unshown_warnings} more notes are not shown"


def _table(title: str, columns: Sequence[str], rows: Mapping[str, Counter[str]]) -> Iterator[str]:
    if rows:
        yield f"TrigReport ---------- {title} ----------"
        yield f"TrigReport {' '.join(f'{column:>10}' for column in columns)} Name"
    for name, counts in rows.items():
        yield f"TrigReport {' '.join(f'{counts[column]:10}' for column in columns)} {name}"


def _peak_memory() -> dict[str, float]:
    status = Path("/proc/self/status")
    if not status.exists():  # macOS, which counts in bytes
        return {"VmHWM": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
    peaks = re.findall(r"(VmPeak|VmHWM):\s*(\d+) kB", status.read_text())
    return {name: int(kib) * 1024 / 1e6 for name, kib in peaks}
