"""Writing a mapping as FHiCL or as JSON."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from tcvn_reco.fhicl import limits
from tcvn_reco.fhicl.atoms import write_number, write_string
from tcvn_reco.fhicl.errors import Error
from tcvn_reco.fhicl.syntax import KeyPath, spell
from tcvn_reco.fhicl.table import Sequence, Table

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INDENT = "  "
_SHORT_SEQUENCE = 72  # characters; a longer one gets a line for each element


def dumps(mapping: Mapping[str, Any], annotate: bool = False) -> str:
    """FHiCL that reads back to the same values, with sorted keys.

    With `annotate`, a comment gives the file and line of each value that a loaded table holds.
    Raises `Error` for what FHiCL cannot express, such as NaN.
    """
    return "".join(f"{line}\n" for line in _Fhicl(annotate).contents(mapping, (), ""))


def to_json(mapping: Mapping[str, Any]) -> str:
    """Strict JSON, numbers exact. Infinity is {"$inf": ±1}, a complex {"$complex": [re, im]}."""
    lines = ["{", *_Json(annotate=False).contents(mapping, (), _INDENT), "}"]
    return "".join(f"{line}\n" for line in lines)


class _Fhicl:
    member_separator = ""

    def __init__(self, annotate: bool) -> None:
        self._annotate = annotate

    def contents(self, container: Any, path: KeyPath, indent: str) -> Iterator[str]:
        """The lines between the brackets of a table or sequence."""
        if len(path) > limits.MAX_DEPTH:
            raise Error(f"cannot write '{path[0]}': {limits.TOO_DEEP}")
        is_table = isinstance(container, Mapping)
        keys: Any = sorted(container, key=str) if is_table else range(len(container))
        separator = self.member_separator if is_table else ","
        for count, key in enumerate(keys, 1):
            value, inner = container[key], (*path, key)
            start = indent + (self._label(key, path) if is_table else "")
            end = separator if count < len(keys) else ""
            origin = container.origin(key) if self._shows_origins(container) else None
            comment = f"  # {_on_one_line(origin)}" if origin else ""
            if (text := self._inline(value, inner, origin)) is not None:
                yield start + text + end + comment
            else:
                opening, closing = "{}" if isinstance(value, Mapping) else "[]"
                yield start + opening + comment
                yield from self.contents(value, inner, indent + _INDENT)
                yield indent + closing + end

    def _shows_origins(self, container: Any) -> bool:
        return self._annotate and isinstance(container, Table | Sequence)

    def _inline(self, value: Any, path: KeyPath, origin: str | None) -> str | None:
        """The value on one line, or None if it needs several."""
        if isinstance(value, Mapping):
            return None if value else "{}"
        if not isinstance(value, list | tuple):
            return self._checked_atom(value, path)
        if len(value) > _SHORT_SEQUENCE or any(
            isinstance(v, Mapping | list | tuple) for v in value
        ):
            return None
        if self._annotate and isinstance(value, Sequence) and set(value.origins) - {origin}:
            return None
        text = ", ".join(self._checked_atom(v, (*path, index)) for index, v in enumerate(value))
        return f"[{text}]" if len(text) <= _SHORT_SEQUENCE else None

    def _checked_atom(self, value: Any, path: KeyPath) -> str:
        try:
            return self._atom(os.fspath(value) if isinstance(value, os.PathLike) else value)
        except ValueError as error:
            raise Error(f"cannot write '{spell(path)}': {error}") from None

    def _label(self, name: Any, path: KeyPath) -> str:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            place = f" in '{spell(path)}'" if path else ""
            raise Error(f"cannot write the key {name!r}{place}: it is not a FHiCL name")
        return f"{name}: "

    def _atom(self, value: Any) -> str:
        if value is None:
            return "@nil"
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, str):
            return write_string(value)
        if isinstance(value, Real | Decimal):
            return write_number(value)
        if isinstance(value, complex):
            return f"({write_number(value.real)}, {write_number(value.imag)})"
        raise ValueError(f"FHiCL has no value of type {type(value).__name__}")


class _Json(_Fhicl):
    member_separator = ","

    def _label(self, name: Any, path: KeyPath) -> str:
        return f"{json.dumps(str(name))}: "

    def _atom(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return json.dumps(value)
        if isinstance(value, complex):
            return f'{{"$complex": [{self._atom(value.real)}, {self._atom(value.imag)}]}}'
        if isinstance(value, Real | Decimal) and value in (math.inf, -math.inf):
            return f'{{"$inf": {-1 if value < 0 else 1}}}'
        return super()._atom(value)


def _on_one_line(text: str) -> str:
    return text if text.isprintable() else ascii(text)
