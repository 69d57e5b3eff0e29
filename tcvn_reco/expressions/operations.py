"""What the operators and functions of an expression do."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.values import Values, positions_of


class Apply(NamedTuple):
    """Replace the latest `operands` values with the result of an operator or a function."""

    name: str
    operands: int

    def to(self, operands: Sequence[Values]) -> Values:
        if self.name == "[]":
            return _element(*operands)
        if self.operands == 1 and self.name in REDUCTIONS:
            if operands[0].counts is None:
                raise InputError(f"{self.name}() needs a list, such as that of the prongs")
            return Values(REDUCTIONS[self.name](operands[0]))
        if self.name == "index":
            return _index(*operands)
        return _elementwise(ELEMENTWISE[self.name][1], operands)


Step = Apply | str | float
"""One step of an expression in postfix order: an operation, a column's name or a number."""

CONSTANTS: dict[str, float] = {
    **dict.fromkeys(("true", "True", "kTRUE"), True),
    **dict.fromkeys(("false", "False", "kFALSE"), False),
    **{"pi": math.pi, "inf": math.inf, "nan": math.nan},
}


def widened(name: str, values: Values) -> Values:
    """A column in 64 bits, so that `1 - plane` cannot wrap round. Fixed arrays become lists."""
    data, counts = values
    if isinstance(data, np.ndarray) and data.ndim == 2 and counts is None:
        data, counts = data.ravel(), np.full(len(data), np.size(data, 1))
    if not isinstance(data, np.ndarray) or data.dtype.kind not in "biuf" or data.ndim != 1:
        raise InputError(f"{name} holds neither numbers nor lists of numbers")
    if data.dtype.kind == "b":
        return Values(data, counts)
    too_large = data.dtype == np.uint64 and data.max(initial=0) >= 2**63
    dtype = np.float64 if data.dtype.kind == "f" or too_large else np.int64
    return Values(data.astype(dtype, copy=False), counts)


def _elementwise(function: Callable[..., NDArray], operands: Sequence[Values]) -> Values:
    """A record's single value goes with every element of another operand's list."""
    lengths = [counts for _, counts in operands if counts is not None]
    if not lengths:
        return Values(function(*(data for data, _ in operands)))
    if not all(np.array_equal(lengths[0], other) for other in lengths[1:]):
        raise InputError("lists of different lengths are combined, such as hits with prongs")
    spread = (_spread(data, lengths[0]) if counts is None else data for data, counts in operands)
    return Values(function(*spread), lengths[0])


def _spread(data: NDArray, counts: NDArray[np.int64]) -> NDArray:
    is_constant = len(data) and data.strides == (0,)
    return np.broadcast_to(data[0], counts.sum()) if is_constant else np.repeat(data, counts)


def _element(lists: Values, positions: Values) -> Values:
    """NaN where a list is too short. A list of positions, or of conditions, gives a list."""
    if lists.counts is None:
        raise InputError("only a list can be indexed")
    if positions.data.dtype.kind == "b":
        chosen = _elementwise(lambda _, condition: condition, [lists, positions])
        return Values(lists.data[chosen.data], _sum(chosen))
    records = np.arange(len(lists.counts)) if positions.counts is None else positions.owners
    at = _whole(positions.data)
    inside = (at >= 0) & (at < lists.counts[records])
    picked = np.full(len(at), np.nan)
    picked[inside] = lists.data[(lists.offsets[records] + at)[inside]]
    return Values(picked, positions.counts)


def _index(lists: Values) -> Values:
    if lists.counts is None:
        raise InputError("index() needs a list, such as that of the prongs")
    return Values(positions_of(lists.counts), lists.counts)


def _truth(data: NDArray) -> NDArray[np.bool_]:
    """NaN stands for a missing value, so it is not true."""
    return data if data.dtype.kind == "b" else (data > 0) | (data < 0)


def _number(data: NDArray) -> NDArray:
    return data.astype(np.int64) if data.dtype.kind == "b" else data


def _whole(data: NDArray) -> NDArray[np.int64]:
    whole = data.astype(np.int64, copy=False)
    if data.dtype.kind == "f" and (whole != data).any():
        raise InputError(f"a whole number is needed, not {data[whole != data][0]}")
    return whole


def _on(convert: Callable[[NDArray], NDArray], function: Callable) -> Callable[..., NDArray]:
    return lambda *operands: function(*map(convert, operands))


def _dividing(function: np.ufunc, left: NDArray, right: NDArray) -> NDArray:
    """Between integers, numpy would give 0 for a division by zero."""
    return function(_number(left), _number(right) if right.all() else right.astype(float))


def _bitwise(function: np.ufunc, left: NDArray, right: NDArray) -> NDArray:
    """Logical if either side is a condition, as in `iscc & (energy > 1)`."""
    convert = _truth if "b" in (left.dtype.kind, right.dtype.kind) else _whole
    return function(convert(left), convert(right))


def _invert(data: NDArray) -> NDArray[np.bool_]:
    if data.dtype.kind != "b":
        raise InputError("~ needs a condition; for a number that is 0, write ! or not")
    return ~data


def _where(condition: NDArray, yes: NDArray, no: NDArray) -> NDArray:
    return np.where(_truth(condition), yes, no)


def _reduce(function: np.ufunc, empty: float, convert: Callable, lists: Values) -> NDArray:
    data, filled = convert(lists.data), np.flatnonzero(np.diff(lists.offsets))
    reduced = np.full(len(lists.offsets) - 1, empty, data.dtype)
    reduced[filled] = function.reduceat(data, lists.offsets[filled])
    return reduced


_real = partial(np.asarray, dtype=np.float64)
_sum = partial(_reduce, np.add, 0, _number)

REDUCTIONS: dict[str, Callable[[Values], NDArray]] = {
    "sum": _sum,
    "count": partial(_reduce, np.add, 0, lambda data: _number(_truth(data))),
    "len": lambda lists: np.diff(lists.offsets),
    "any": partial(_reduce, np.logical_or, False, _truth),
    "all": partial(_reduce, np.logical_and, True, _truth),
    "min": partial(_reduce, np.minimum, np.nan, _real),
    "max": partial(_reduce, np.maximum, np.nan, _real),
    "mean": lambda lists: _sum(lists) / lists.counts,
}
"""Functions of one list that give a value for each record."""

_ARITHMETIC = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.true_divide},
    **{"negative": np.negative, "abs": np.abs, "sign": np.sign},
    **{"min": np.minimum, "max": np.maximum},
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"==": np.equal, "!=": np.not_equal},
}
_REAL = "sqrt exp log log2 log10 sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh hypot"
_REAL += " power fmod floor ceil rint trunc isnan isfinite"

ELEMENTWISE: dict[str, tuple[int, Callable[..., NDArray]]] = {
    **{name: (f.nin, _on(_number, f)) for name, f in _ARITHMETIC.items()},
    **{name: (getattr(np, name).nin, _on(_real, getattr(np, name))) for name in _REAL.split()},
    "//": (2, partial(_dividing, np.floor_divide)),
    "%": (2, partial(_dividing, np.remainder)),
    "<<": (2, _on(_whole, np.left_shift)),
    ">>": (2, _on(_whole, np.right_shift)),
    "&": (2, partial(_bitwise, np.bitwise_and)),
    "|": (2, partial(_bitwise, np.bitwise_or)),
    "~": (1, _invert),
    "and": (2, _on(_truth, np.logical_and)),
    "or": (2, _on(_truth, np.logical_or)),
    "not": (1, _on(_truth, np.logical_not)),
    "where": (3, _where),
    "clip": (3, _on(_number, np.clip)),
}
"""Operators and functions that work on each number, with how many operands each takes."""

SYNONYMS = {
    **{"fabs": "abs", "pow": "power", "round": "rint", "int": "trunc", "finite": "isfinite"},
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2"},
    **{"minimum": "min", "maximum": "max", "length": "len", "num": "len"},
}
