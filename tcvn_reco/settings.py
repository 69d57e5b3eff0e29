"""Frozen dataclasses whose fields check themselves, and take values as JSON or FHiCL gives them.

They do without pydantic, so that a model loads wherever numpy and safetensors do, as in a GPU
container.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, TypeVar

from tcvn_reco.errors import InputError

Read = Callable[[Any], Any]
"""Checks a value, and gives it its plain type."""

SettingsT = TypeVar("SettingsT", bound="Settings")


@dataclasses.dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if read := field.metadata.get("read"):
                object.__setattr__(
                    self, field.name, named(field.name, read, vars(self)[field.name])
                )

    @classmethod
    def read(cls: type[SettingsT], value: Any) -> SettingsT:
        """From a mapping of field names, or from an instance."""
        if isinstance(value, cls):
            return value
        expect(isinstance(value, Mapping), "a table", value)
        fields = dataclasses.fields(cls)
        if unknown := value.keys() - {field.name for field in fields}:
            known = ", ".join(field.name for field in fields)
            raise InputError(f"unknown settings {', '.join(sorted(unknown))}; known: {known}")
        for field in fields:
            if field.default is dataclasses.MISSING and field.name not in value:
                raise InputError(f"{field.name} is required")
        return cls(**value)


def setting(read: Read, default: Any = dataclasses.MISSING) -> Any:
    """A field of a `Settings`."""
    return dataclasses.field(default=default, metadata={"read": read})


def named(name: str, read: Read, value: Any) -> Any:
    try:
        return read(value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def expect(condition: bool, what: str, value: Any) -> Any:
    if not condition:
        raise InputError(f"expected {what}, got {value!r:.200}")
    return value


def number(kind: type, lowest: float, highest: float) -> Read:
    def read(value: Any) -> Any:
        valid = isinstance(value, Real | Decimal)
        valid = valid and lowest <= value <= highest and (kind is float or value == int(value))
        return kind(expect(valid, f"{kind.__name__} from {lowest} to {highest}", value))

    return read


def list_of(item: Read, fewest: int, most: int) -> Read:
    def read(value: Any) -> tuple[Any, ...]:
        valid = isinstance(value, Sequence) and not isinstance(value, str)
        expect(valid and fewest <= len(value) <= most, f"a list of {fewest}-{most} items", value)
        return tuple(map(item, value))

    return read


def optional(read: Read) -> Read:
    return lambda value: None if value is None else read(value)


def one_of(*choices: str) -> Read:
    return lambda value: expect(value in choices, f"one of {choices}", value)


def flag(value: Any) -> bool:
    return expect(isinstance(value, bool), "true or false, without quotes", value)


def text(value: Any) -> str:
    return expect(isinstance(value, str), "a string", value)


positive = number(float, 1e-30, 1e30)
