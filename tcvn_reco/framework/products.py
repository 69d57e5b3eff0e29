"""Products as declared: their tags, their fields, and which of them a module may read."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from tcvn_reco.errors import InputError, did_you_mean
from tcvn_reco.framework.errors import LogicError, ProductNotFound
from tcvn_reco.framework.inputs import Input, history_of


class Tag(NamedTuple):
    """`label[:instance[:process]]`, parsed."""

    label: str
    instance: str = ""
    process: str = ""

    @classmethod
    def parse(cls, text: str) -> Tag:
        parts = [part.strip() for part in text.split(":")]
        if len(parts) > len(cls._fields) or not parts[0]:
            raise InputError(f'expected an input tag, label[:instance[:process]], got "{text}"')
        return cls(*parts)

    def __str__(self) -> str:
        return ":".join(self).rstrip(":")


def _tag_text(value: Any) -> str:
    parts = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise InputError("expected an input tag: a string, or a sequence of two or three")
    return str(Tag.parse(":".join(parts)))


InputTag = Annotated[str, BeforeValidator(_tag_text)]
"""The type of a parameter that names a product."""


@dataclass(frozen=True)
class Field:
    """One array of a product: a number, or `size` numbers, in each row.

    An `on_request` field is written only if an output's rule names it. `dtype` may also be a
    class with `__len__`, `take` and `concatenate`; such a field is never written.
    """

    dtype: Any = "float32"
    size: int | None = None
    on_request: bool = False

    def __post_init__(self) -> None:
        if self.is_array and np.dtype(self.dtype).kind not in "biuf":
            raise LogicError(f"a field holds numbers or booleans, not {self.dtype}")

    @property
    def is_array(self) -> bool:
        return not hasattr(self.dtype, "concatenate")


@dataclass(frozen=True, eq=False)
class Product:
    """Named fields with a row for each record or, if `per_item`, for each item of each record."""

    label: str
    instance: str
    fields: Mapping[str, Field]
    per_item: bool = False
    from_input: bool = False

    @property
    def tag(self) -> str:
        return str(Tag(self.label, self.instance))

    def column(self, field: str) -> str:
        """The name under which a field is stored."""
        return _prefix(self.label, self.instance) + field

    def require(self, field: str) -> None:
        """Stop with the nearest name unless the product has this field."""
        if field not in self.fields:
            hint = did_you_mean(field, self.fields)
            raise ProductNotFound(f'product "{self.tag}" has no field "{field}"; {hint}')


@dataclass(frozen=True)
class Scope:
    """The products of this job that one module sees, and the tags it is confined to, if any."""

    process: str
    products: Mapping[str, Product]
    declared: Collection[Tag] | None = None

    def is_current(self, tag: Tag) -> bool:
        """Whether the tag may name a product of this job."""
        return tag.process in ("", "current_process", self.process)

    def find(self, tag: Tag, input_: Input) -> Product:
        """The product of this job, or else the newest in the input, that the tag names."""
        if self.declared is not None and tag not in self.declared:
            raise LogicError(f'it reads "{tag}" without declaring that it consumes it')
        name = str(tag._replace(process=""))
        if self.is_current(tag) and name in self.products:
            return self.products[name]
        if fields := _stored_fields(tag, input_):
            return Product(tag.label, tag.instance, dict.fromkeys(fields, Field()), from_input=True)
        known = [*self.products, *(str(stored) for stored in stored_tags(input_))]
        raise ProductNotFound(
            f'no product "{tag}" in this job or in {input_.path}; {did_you_mean(str(tag), known)}'
        )


def stored_tags(input_: Input) -> list[Tag]:
    """The products of earlier processes that an input still holds."""
    tags = (
        Tag(label, instance, process["name"])
        for process in history_of(input_)
        for label, module in process["modules"].items()
        for instance in module["products"]
    )
    return [tag for tag in tags if _stored_fields(tag, input_)]


def _stored_fields(tag: Tag, input_: Input) -> list[str]:
    prefix = _prefix(tag.label, tag.instance)
    any_process = tag.process in ("", "input_source")
    for process in reversed(history_of(input_)):
        if tag.label in process["modules"] and (any_process or tag.process == process["name"]):
            fields = process["modules"][tag.label]["products"].get(tag.instance, [])
            if kept := [field for field in fields if prefix + field in input_]:
                return kept
    if not any_process or history_of(input_):
        return []
    # A skim made with other tools keeps the columns and loses the history.
    return [name.removeprefix(prefix) for name in input_.columns if name.startswith(prefix)]


def _prefix(label: str, instance: str) -> str:
    return f"{label}_{instance}_" if instance else f"{label}_"
