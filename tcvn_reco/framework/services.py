"""The settings under `services`, and the exception policy among them."""

from __future__ import annotations

import os
from collections import Counter
from difflib import get_close_matches
from enum import Enum

from pydantic import Field, model_validator

from tcvn_reco.errors import Configuration
from tcvn_reco.parameters import Parameters


class Action(Enum):
    """What becomes of a record on which a module raises."""

    RETHROW = "Rethrow"
    SKIP_EVENT = "SkipEvent"
    FAIL_PATH = "FailPath"
    FAIL_MODULE = "FailModule"
    IGNORE = "IgnoreCompletely"


class Scheduler(Parameters):
    """How the job runs. An exception's category is the name of its class or of a base class."""

    num_threads: int = Field(1, ge=0, description="Threads that a module may use; 0 is all cores")
    wantSummary: bool = Field(False, description="Report on every path and module")
    errorOnSIGINT: bool = Field(True, description="Exit with 128 + the signal, not with 0")
    errorOnMissingConsumes: bool = Field(False, description="Refuse to get undeclared products")
    Rethrow: list[str] = Field([], description="Categories that stop the job, as unlisted ones do")
    SkipEvent: list[str] = Field([], description="Categories that drop the record")
    FailPath: list[str] = Field([], description="Categories that fail the path")
    FailModule: list[str] = Field([], description="Categories that fail only the module")
    IgnoreCompletely: list[str] = Field([], description="Categories that count as success")

    @model_validator(mode="after")
    def _one_action_a_category(self) -> Scheduler:
        listed = Counter(name for action in Action for name in set(getattr(self, action.value)))
        for name, times in listed.items():
            if times > 1:
                raise ValueError(f'the category "{name}" is listed under {times} actions')
        return self

    @property
    def threads(self) -> int:
        return self.num_threads or usable_cores()

    def check_categories(self) -> None:
        """Call it once the modules are loaded, since they may bring exceptions of their own."""
        for action in Action:
            for name in getattr(self, action.value):
                if name not in (known := _names_below(Exception)):
                    nearest = get_close_matches(name, known, n=1)
                    hint = f'did you mean "{nearest[0]}"?' if nearest else '"Exception" is any'
                    raise Configuration(
                        f'services.scheduler.{action.value}: no exception class is named "{name}"; '
                        + hint
                    )

    def action_for(self, error: BaseException) -> Action:
        """The action listed for the innermost cause that has one, by its most specific class."""
        actions = {name: action for action in Action for name in getattr(self, action.value)}
        causes = [error]
        while (cause := causes[-1].__cause__) is not None and cause not in causes:
            causes.append(cause)
        names = (cls.__name__ for cause in reversed(causes) for cls in type(cause).__mro__)
        return next((actions[name] for name in names if name in actions), Action.RETHROW)


class HistogramService(Parameters):
    """The ROOT file for the histograms that modules book, in a directory for each label."""

    fileName: str = Field(min_length=1, description="Takes the same placeholders as an output's")


class TimeTracking(Parameters):
    """Reports the time that each module took."""


class MemoryTracking(Parameters):
    """Reports peak memory, which every job does."""


class Services(Parameters):
    scheduler: Scheduler = Field(default_factory=lambda: Scheduler.model_validate({}))
    TFileService: HistogramService | None = None
    TimeTracker: TimeTracking | None = None
    MemoryTracker: MemoryTracking | None = None


SERVICES: dict[str, type[Parameters]] = {
    "scheduler": Scheduler,
    "TFileService": HistogramService,
    "TimeTracker": TimeTracking,
    "MemoryTracker": MemoryTracking,
}


def _names_below(cls: type) -> set[str]:
    return {cls.__name__}.union(*map(_names_below, cls.__subclasses__()))


def usable_cores() -> int:
    """The cores that this process may use, which on a grid node is not all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
