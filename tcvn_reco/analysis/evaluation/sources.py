"""Where answers come from: a model, the columns that a job stored, or anyone else's columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.evaluation.weighting import for_entries, is_per_prong
from tcvn_reco.analysis.inputs import measured
from tcvn_reco.errors import InputError, did_you_mean
from tcvn_reco.io import Reader, ReadError, SliceRange
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.scoring.declaration import OutputSpec
from tcvn_reco.scoring.slices import as_fields, score
from tcvn_reco.selection import Status, is_scored

_SUM_TOLERANCE = 0.01


class Answers(NamedTuple):
    """An output's two tables, as (entries, columns), with NaN for what is not given."""

    status: NDArray[np.integer]
    answer: NDArray[np.floating]
    detail: NDArray[np.floating]

    @classmethod
    def of(
        cls, spec: OutputSpec, status: NDArray[np.integer], columns: Mapping[str, NDArray]
    ) -> Answers:
        """From some of the output's `fields`."""
        widths = (len(spec.classes.coarse), len(spec.classes.fine)) if spec.classes else (1, 1)
        dtype = np.result_type(np.float32, *columns.values())
        tables = {
            table.name: np.full((len(status), width), np.nan, dtype)
            for table, width in zip(spec.tables, widths, strict=True)
        }
        for field, (table, column) in spec.fields.items():
            if field in columns:
                tables[table][:, column or 0] = np.where(is_scored(status), columns[field], np.nan)
        return cls(status, *tables.values())


class Source(Protocol):
    """Gives answers for a chunk."""

    @property
    def outputs(self) -> Sequence[OutputSpec]:
        """`event`, `prong`, and any others. It need not answer for all of them."""

    def answers(self, chunk: SliceRange) -> dict[str, Answers]:
        """By the name of the output."""


class LiveSource:
    """Scores each chunk now."""

    def __init__(self, model: Classifier) -> None:
        self.model, self.outputs = model, _with_priors(model.info.outputs)

    def answers(self, chunk: SliceRange) -> dict[str, Answers]:
        chosen = chunk.select(self.model.info)
        tables = score(self.model, chosen)
        statuses = {"slice": chosen.slice_status, "prong": chosen.prong_status}
        return {
            spec.name: Answers.of(spec, statuses[spec.per], as_fields(tables, [spec]))
            for spec in self.outputs
            if spec.trained
        }


class StoredSource:
    """Reads what the module `label` of an earlier job wrote, as far as the file kept it."""

    def __init__(self, reader: Reader, label: str) -> None:
        self.label, self.outputs = label, _with_priors(reader.declared_outputs(label))

    def was_read(self, chunk: SliceRange) -> NDArray[np.bool_]:
        """Which slices that job read."""
        return chunk.per_slice(f"{self.label}_status") != Status.NOT_READ

    def answers(self, chunk: SliceRange) -> dict[str, Answers]:
        found = {}
        for spec in self.outputs:
            prefix = f"{self.label}_prong_" if spec.per_prong else f"{self.label}_"
            kept = [field for field in spec.fields if prefix + field in chunk]
            if spec.trained and kept and f"{prefix}status" in chunk:
                columns = {field: for_entries(chunk, prefix + field, spec.per) for field in kept}
                status = for_entries(chunk, f"{prefix}status", spec.per)
                found[spec.name] = Answers.of(spec, status, columns)
                if (
                    spec.classes
                    and (abs(found[spec.name].answer.sum(1) - 1) > _SUM_TOLERANCE).any()
                ):
                    raise ReadError(
                        f"{chunk.reader.path}: the scores {prefix}* do not sum to 1; a column was "
                        "changed"
                    )
        return found


@dataclass(frozen=True)
class ColumnSource:
    """Another classifier's scores, or estimates, from any expressions. −5 and NaN are unscored."""

    outputs: Sequence[OutputSpec]
    expressions: Mapping[str, Mapping[str, str]]
    """For each output that it answers, the expression of each field."""

    @classmethod
    def of(
        cls, name: str, given: Mapping[str, str], outputs: Sequence[OutputSpec], chunk: SliceRange
    ) -> ColumnSource:
        """`given` is by `CLASS`, `OUTPUT.CLASS` or, for a number, `OUTPUT`. `chunk` is a sample."""
        if not given:
            raise InputError(f"{name}: it names no column")
        expressions: dict[str, dict[str, str]] = {}
        for key, text in given.items():
            per, places = "prong" if is_per_prong(chunk, text) else "slice", {}
            for spec in reversed(outputs):  # so that the first with a class wins
                for field, (table, column) in spec.fields.items():
                    if spec.per == per and table == spec.name:
                        part = spec.classes.coarse[column or 0] if spec.classes else spec.name
                        places[part] = places[f"{spec.name}.{part}"] = spec.name, field
            if key not in places:
                known = did_you_mean(key, (each for each in places if "." not in each))
                raise InputError(f'{name}: "{key}" is no class or number of {per}s; {known}')
            expressions.setdefault(places[key][0], {})[places[key][1]] = text
        return cls([replace(spec, prior=None) for spec in outputs], expressions)

    def answers(self, chunk: SliceRange) -> dict[str, Answers]:
        found = {}
        for spec in self.outputs:
            if texts := self.expressions.get(spec.name):
                values = (for_entries(chunk, text, spec.per) for text in texts.values())
                columns = [measured(column, len(column)) for column in values]
                status = np.where(np.isnan(columns).any(0), Status.NO_MAP, Status.SCORED)
                found[spec.name] = Answers.of(spec, status, dict(zip(texts, columns, strict=True)))
        return found


def _with_priors(outputs: Sequence[OutputSpec]) -> list[OutputSpec]:
    """A model that records no prior was trained as in the paper, on balanced classes."""
    return [
        replace(spec, prior=dict.fromkeys(spec.classes.coarse, 1 / len(spec.classes.coarse)))
        if spec.classes and spec.prior is None
        else spec
        for spec in outputs
    ]
