"""Which records of which inputs a job reads, and which files they go to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tcvn_reco.framework.errors import FileOpenError
from tcvn_reco.framework.file_names import FileName, SubRun, refuse_clashes
from tcvn_reco.framework.inputs import Input, Records, history_of
from tcvn_reco.storage.atomic import require_replaceable
from tcvn_reco.storage.lineage import counted_twice
from tcvn_reco.storage.stamps import Stamp, parts_of

_KEYS_AT_ONCE = 100_000


@dataclass(eq=False)
class Part:
    """The records `start` to `stop` of an input."""

    input: Input
    start: int
    stop: int
    done: int = 0
    skipped: int = 0
    """Those of the records done that were dropped after an exception."""

    def __post_init__(self) -> None:
        self.stamp = Stamp.of(self.input.path)

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def is_passed_over(self) -> bool:
        """Whether skipping or a limit leaves none of its records to read."""
        return len(self) == 0 and len(self.input) > 0

    def chunks(self, size: int) -> Iterator[Records]:
        for first in range(self.start, self.stop, size):
            yield self.input.read(first, min(first + size, self.stop))

    def subruns(self) -> set[SubRun]:
        found: set[SubRun] = set()
        for records in self.chunks(_KEYS_AT_ONCE):
            found.update(zip(records.keys.run.tolist(), records.keys.subrun.tolist(), strict=True))
        self.input.close()
        return found


@dataclass(frozen=True, eq=False)
class Target:
    """A file that the output `label` is to write."""

    label: str
    path: Path
    parts: Sequence[Part]
    per_input: bool


def choose_parts(inputs: Sequence[Input], skip: int, limit: int) -> list[Part]:
    """Skip some records, counted across inputs, then take up to `limit`; -1 is no limit."""
    parts, end = [], skip + limit if limit >= 0 else sum(map(len, inputs))
    for input_ in inputs:
        start, stop = (min(max(edge, 0), len(input_)) for edge in (skip, max(skip, end)))
        parts.append(Part(input_, start, stop))
        skip, end = skip - len(input_), end - len(input_)
    return parts


def doubts_about(parts: Sequence[Part]) -> Iterator[str]:
    """What would make counts wrong if it went unnoticed."""
    for path, times in Counter(part.stamp.to_json()["path"] for part in parts).items():
        if times > 1:
            yield f"{path} is given {times} times, and is read as often"
    if unread := [part.input.path for part in parts if part.is_passed_over]:
        others = f" and {len(unread) - 1} more" if unread[1:] else ""
        yield f"-n or --nskip leaves nothing to read of {unread[0]}{others}"
    for part in parts:
        if any(process["stopped"] for process in history_of(part.input)):
            yield f"{part.input.path} comes from a job that stopped early, and lacks records"
        if parent := counted_twice(part.input.provenance):
            yield f"{part.input.path} was merged from files that both hold the exposure of {parent}"


def choose_targets(
    names: Sequence[FileName], parts: list[Part], directory: Path, also_read: Sequence[Path]
) -> list[Target]:
    """Every file of the job. Those that clash, or would destroy something, are refused."""
    targets = []
    for name in names:
        each = [[part] for part in parts if not part.is_passed_over]
        for group in each if name.per_input else [parts]:
            subruns = [s for part in group for s in part.subruns()] if name.needs_runs else []
            path = directory / name.fill(group[0].input.path, subruns)
            targets.append(Target(name.label, path, group, name.per_input))
    linked = (path for part in parts for path in parts_of(part.input))
    refuse_clashes(
        [*(part.input.path for part in parts), *linked, *also_read],
        ((t.path, t.label, t.parts[0].input.path if t.per_input else None) for t in targets),
    )
    for target in targets:
        try:
            require_replaceable(target.path)
        except OSError as error:
            raise FileOpenError(f"{target.path}: cannot write: {error.strerror}") from error
    return targets
