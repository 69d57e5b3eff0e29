"""Numbers and quoted strings, from FHiCL text to Python and back. Failures are ValueErrors."""

from __future__ import annotations

import math
import re
from decimal import Decimal, InvalidOperation
from numbers import Integral
from typing import Any

from tcvn_reco.fhicl.limits import MAX_DIGITS

_UNESCAPED = {'"': '"', "'": "'", "\\": "\\", "n": "\n", "t": "\t"}
_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\", "\n": r"\n", "\t": r"\t"})
_INT_CEILING = 10**MAX_DIGITS
_PLAIN_CEILING = 10**20  # larger whole numbers are written with an exponent


def read_number(text: str) -> int | float | Decimal:
    """An int if the number is whole, else a float, or a Decimal where neither would do."""
    if text.endswith("infinity"):
        return float(text)
    if text[:2].lower() in ("0x", "0b"):
        whole = int(text, 0)
        if whole >= _INT_CEILING:
            raise ValueError(f"this number passes the limit of {MAX_DIGITS} decimal digits")
        return whole
    try:
        exact = Decimal(text)
    except InvalidOperation:
        raise ValueError("the exponent of this number is out of range") from None
    if exact == exact.to_integral_value():
        return exact if exact and exact.adjusted() >= MAX_DIGITS else int(exact)
    nearest = float(text)
    return nearest if Decimal(repr(nearest)) == exact else exact


def write_number(number: Any) -> str:
    """Any real number, numpy's included, in digits that `read_number` takes to the same value."""
    if number != number:
        raise ValueError("FHiCL has no NaN")
    if number in (math.inf, -math.inf):
        return "infinity" if number > 0 else "-infinity"
    if isinstance(number, Decimal):
        return format(number, "e" if abs(number.adjusted()) > 6 else "f")
    if not isinstance(number, Integral) and number != int(number):
        return repr(float(number))
    whole = int(number)
    if abs(whole) < _PLAIN_CEILING:
        return str(whole)
    digits, exponent = format(Decimal(whole), "e").split("e")
    return f"{digits.rstrip('0').rstrip('.')}e{exponent}"


def read_string(quoted: str) -> str:
    body = quoted[1:-1]
    return body if quoted[0] == "'" else re.sub(r"(?s)\\(.)", _unescape, body)


def write_string(text: str) -> str:
    if "\r" in text:
        raise ValueError("a FHiCL string cannot hold a carriage return")
    if not text.endswith("\\"):
        return f'"{text.translate(_ESCAPES)}"'
    # Between double quotes a final backslash would escape the closing one.
    if "'" in text or "\n#include" in text:
        raise ValueError("FHiCL has no way to quote this string, which ends in a backslash")
    return f"'{text}'"


def _unescape(escape: re.Match[str]) -> str:
    if escape[1] not in _UNESCAPED:
        raise ValueError(
            f"unknown escape: a backslash before {escape[1]!r}; double it, or use single quotes"
        )
    return _UNESCAPED[escape[1]]
