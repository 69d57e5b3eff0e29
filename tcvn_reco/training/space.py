"""The `search` table of a job: which parameters `tcvn tune` varies, and over what."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Mapping
from typing import Any

from optuna import distributions
from pydantic import ConfigDict, Field, model_validator

from tcvn_reco.errors import Configuration
from tcvn_reco.jobfiles import assign
from tcvn_reco.parameters import Parameters, validate
from tcvn_reco.training.config import Training


class Search(Parameters):
    trials: int = Field(12, ge=1, description="The study ends when it has this many")
    randomTrials: int = Field(6, ge=1, description="The surrogate chooses the rest")
    passes: int = Field(1, ge=1, description="Of a trial")
    slicesPerPass: int | None = Field(None, ge=1, description="Of a trial")
    space: dict[str, Any] = Field(description="A range in the place of each parameter to vary")


class Range(Parameters):
    model_config = ConfigDict(allow_inf_nan=False)

    min: float | None = None
    max: float | None = None
    log: bool = False
    integer: bool = False
    choices: tuple[Any, ...] = ()

    @model_validator(mode="after")
    def _one_kind(self) -> Range:
        if (self.min, self.max).count(None) != (2 if self.choices else 0):
            raise ValueError("expected either min and max, or choices")
        if self.integer and ((self.min or 0) % 1 or (self.max or 0) % 1):
            raise ValueError("an integer range needs whole numbers for min and max")
        self.distribution()
        return self

    def distribution(self) -> distributions.BaseDistribution:
        if self.min is None or self.max is None:
            # As text, since Optuna stores no list.
            choices = [json.dumps(choice, default=float) for choice in self.choices]
            return distributions.CategoricalDistribution(choices)
        if self.integer:
            return distributions.IntDistribution(int(self.min), int(self.max), self.log)
        return distributions.FloatDistribution(self.min, self.max, self.log)

    def probes(self) -> tuple[Any, ...]:
        """Values that the parameter must accept."""
        if self.min is None or self.max is None:
            return self.choices
        fraction = () if self.integer else (self.min + (self.max - self.min) * 2**-0.5,)
        return self.min, self.max, *fraction


class Space:
    """A job with some of its parameters left open."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._table = {name: value for name, value in table.items() if name != "search"}
        self.search = validate(Search, table.get("search"), "search")
        self.ranges = dict(_ranges(self.search.space, ""))
        self.base = self.job({})
        for name, range_ in self.ranges.items():
            for value in range_.probes():
                self._check(name, value)

    def distributions(self) -> dict[str, distributions.BaseDistribution]:
        return {name: range_.distribution() for name, range_ in self.ranges.items()}

    def values(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """From what Optuna drew."""
        return {
            name: json.loads(value) if self.ranges[name].choices else value
            for name, value in drawn.items()
        }

    def job(self, values: Mapping[str, Any]) -> Training:
        """With these values, by dotted name."""
        table = copy.deepcopy(self._table)
        assign(table, values)
        return validate(Training, table)

    def _check(self, name: str, value: Any) -> None:
        try:
            self.job({name: value})
        except Configuration as error:
            raise Configuration(f"search.space.{name} includes {value}: {error}") from None


def _ranges(table: Any, path: str) -> Iterator[tuple[str, Range]]:
    where = f"search.space.{path}".rstrip(".")
    if not isinstance(table, Mapping) or not table:
        raise Configuration(f"{where}: expected {{min: A max: B}} or {{choices: [A, B]}}")
    if path in ("machine", "schedule.passes", "schedule.slicesPerPass"):
        raise Configuration(f"{where}: every trial has the same machine and the same length")
    if path and table.keys() & Range.model_fields.keys():
        yield path, validate(Range, table, where)
    else:
        for name, member in table.items():
            yield from _ranges(member, f"{path}.{name}".lstrip("."))
