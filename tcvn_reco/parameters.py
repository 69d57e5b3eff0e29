"""Typed parameters: one declaration both checks a table of settings and describes it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails, to_jsonable_python

from tcvn_reco.errors import Configuration, did_you_mean


class Parameters(BaseModel):
    """A table of settings. Subclasses declare pydantic fields, and may nest.

    Values are read as FHiCL reads them: "1" is a number, 1 is a string, 1.5 is no integer.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        protected_namespaces=(),
        validate_default=True,
        defer_build=True,  # most tables are not used by most jobs, and start-up time matters
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and cls.model_config.get("extra") == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for name in values:
                if name not in known:
                    raise ValueError(f'unknown parameter "{name}"; {did_you_mean(name, known)}')
        return values

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_boolean_as_number(cls, value: Any, convert: Callable[[Any], Any]) -> Any:
        converted = convert(value)
        if isinstance(value, bool) and type(converted) in (int, float):
            raise ValueError(f"expected a number, got {_as_fhicl(value)}")
        return converted


P = TypeVar("P", bound=Parameters)


def validate(declaration: type[P], values: Any, where: str = "") -> P:
    """Check `values`, the table at the dotted path `where`, and return them typed.

    Raises `Configuration`, with a line for each fault.
    """
    try:
        return declaration.model_validate(values)
    except ValidationError as error:
        raise Configuration("\n".join(_explain(fault, where) for fault in error.errors())) from None


def _explain(fault: ErrorDetails, where: str) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    place = f"{where}{steps}".lstrip(".")
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    elif fault["type"] == "missing" or fault["input"] is None:
        cause = "a value is required"
    elif fault["type"] in ("model_type", "dict_type"):
        cause = f"expected a table, got {_as_fhicl(fault['input'])}"
    else:
        expected = fault["msg"].replace("Input should be", "expected")
        cause = f"{expected}, got {_as_fhicl(fault['input'])}"
    return f"{place}: {cause}" if place else cause


def describe(declaration: type[Parameters], indent: str = "") -> Iterator[str]:
    """The lines of a commented FHiCL table that lists every parameter with its default."""
    for name, field in declaration.model_fields.items():
        key = field.alias or name
        if field.description:
            yield f"{indent}# {field.description}"
        if isinstance(field.annotation, type) and issubclass(field.annotation, Parameters):
            yield f"{indent}{key}: {{"
            yield from describe(field.annotation, indent + "  ")
            yield f"{indent}}}"
        elif field.is_required():
            yield f"{indent}{key}: @nil  # required"
        else:
            yield f"{indent}{key}: {_as_fhicl(field.get_default(call_default_factory=True))}"


def _as_fhicl(value: Any) -> str:
    if value is None:
        return "@nil"
    return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)
