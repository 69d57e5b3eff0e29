"""What a model gives: named outputs, for slices or for prongs, each of classes or of a number."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from tcvn_reco.classes import Classes
from tcvn_reco.errors import InputError
from tcvn_reco.settings import (
    Settings,
    expect,
    flag,
    number,
    one_of,
    optional,
    positive,
    setting,
    text,
)

STANDARD = {"event": "slice", "prong": "prong"}
"""The two outputs that every model has, and what each is for."""


class Table(NamedTuple):
    """One array of results, with a row for each slice or for each prong."""

    name: str
    per_prong: bool
    is_number: bool = False
    """Whether a row is a single number, and not a vector."""


EMBEDDINGS = (Table("event_embedding", False), Table("prong_embeddings", True))


class ScoreField(NamedTuple):
    """Where a field of an output file comes from."""

    table: str
    column: int | None
    """The class's position, or None in a table of numbers."""


@dataclass(frozen=True)
class Number(Settings):
    """The scale on which a number is learned.

    The head gives z and ln σ. The value is `centre + spread * z`, or the exponential of that if
    `logarithmic`. Its error is what a change of σ in z makes of it, to first order.
    """

    unit: str = setting(text, "")
    logarithmic: bool = setting(flag, False)
    centre: float = setting(number(float, -1e30, 1e30), 0.0)
    spread: float = setting(positive, 1.0)


def _name(value: Any) -> str:
    usable = isinstance(value, str) and value.isascii() and value.isidentifier()
    return expect(usable and value[0] != "_", "a name of letters, digits and underscores", value)


def _prior(value: Any) -> dict[str, float]:
    expect(isinstance(value, Mapping), "a share for each coarse class", value)
    return {name: number(float, 0, 1)(share) for name, share in value.items()}


@dataclass(frozen=True)
class OutputSpec(Settings):
    """One output of a model. Give it either `classes` or `number`.

    Attributes:
        name: Names its tables in `Scores.outputs`, and its columns in output files.
        per: "slice" or "prong".
        classes: Its classes, or just a list of their names.
        number: Its scale, if it is a number.
        truth: The expression that it was trained on: the number, or a position among the fine
            classes. None stands for the file's standard truth.
        where: The expression that says where that truth applies. None is everywhere.
        prior: The frequency of each coarse class that its scores assume, if that is known.
    """

    name: str = setting(_name)
    per: Literal["slice", "prong"] = setting(one_of("slice", "prong"), "slice")
    classes: Classes | None = setting(optional(Classes.read), None)
    number: Number | None = setting(optional(Number.read), None)
    truth: str | None = setting(optional(text), None)
    where: str | None = setting(optional(text), None)
    prior: dict[str, float] | None = setting(optional(_prior), None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.classes is None) == (self.number is None):
            raise InputError(f"the output {self.name} needs either classes or number")
        if self.prior is not None and not (
            self.classes and {*self.classes.coarse} == {*self.prior}
        ):
            raise InputError(f"the prior of {self.name} must name exactly its coarse classes")

    def __hash__(self) -> int:
        return hash((self.name, self.per, self.classes, self.number))

    @property
    def per_prong(self) -> bool:
        return self.per == "prong"

    @property
    def trained(self) -> bool:
        """False if training had no example of any class, so that its scores mean nothing."""
        return self.prior is None or any(self.prior.values())

    @property
    def tables(self) -> tuple[Table, Table]:
        """The coarse and the fine scores, or the value and its error."""
        is_number = self.number is not None
        second = f"{self.name}_{'error' if is_number else 'fine'}"
        return Table(self.name, self.per_prong, is_number), Table(second, self.per_prong, is_number)

    @property
    def fields(self) -> dict[str, ScoreField]:
        """Its fields in an output file, where they follow `LABEL_` or `LABEL_prong_`."""
        first, second = (table.name for table in self.tables)
        stem = self.name.removeprefix("prong_") if self.per_prong else self.name
        if self.classes is None:
            return {stem: ScoreField(first, None), f"{stem}_error": ScoreField(second, None)}
        standard = self.name in STANDARD  # these have NOvA's field names
        lists = [("{}id" if standard else f"{stem}_{{}}", first, self.classes.coarse)]
        if standard or self.classes.fine != self.classes.coarse:
            lists += [("fine_{}" if standard else f"{stem}_fine_{{}}", second, self.classes.fine)]
        return {
            pattern.format(name): ScoreField(table, column)
            for pattern, table, names in lists
            for column, name in enumerate(names)
        }


def require_distinct_names(outputs: tuple[OutputSpec, ...]) -> None:
    """Refuse outputs whose tables or columns would overwrite each other, or the standard ones."""
    tables = {*(table.name for table in EMBEDDINGS), "prongs", "prongs_coarse"}
    columns = {f"{per}{field}" for per in ("", "prong_") for field in ("status", "embedding")}
    for spec in outputs:
        _claim(tables, [table.name for table in spec.tables], spec)
    for spec in outputs:
        _claim(columns, ["prong_" * spec.per_prong + name for name in spec.fields], spec)
    for spec in outputs:
        if not spec.per_prong and f"{spec.name}_".startswith("prong_"):
            raise InputError(
                f'the output {spec.name} is for slices; say per: "prong", or rename it'
            )


def _claim(taken: set[str], names: list[str], spec: OutputSpec) -> None:
    if clash := taken.intersection(names):
        raise InputError(f"the output {spec.name} gives {min(clash)}, which is taken")
    taken.update(names)
