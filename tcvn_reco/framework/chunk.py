"""What a module is handed: some records, to read from and to put into."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tcvn_reco.errors import did_you_mean
from tcvn_reco.framework.errors import LogicError, ProductNotFound
from tcvn_reco.framework.histograms import Histogram
from tcvn_reco.framework.inputs import Counts, Mask
from tcvn_reco.framework.products import Product, Scope, Tag
from tcvn_reco.framework.store import Piece, Store, read_only

if TYPE_CHECKING:
    from tcvn_reco.framework.module import Module


@dataclass
class Call:
    """One call of a module. What it puts, counts and fills takes effect only if it returns."""

    module: Module
    scope: Scope
    store: Store
    rows: Mask
    put: dict[Product, Piece] = field(default_factory=dict)
    counted: Counter[str] = field(default_factory=Counter)
    filled: list[tuple[Histogram, Histogram]] = field(default_factory=list)


class Chunk:
    """Some records of one input, in order.

    Columns and fields are read-only: numpy arrays, or awkward arrays where a record has a list.
    """

    def __init__(self, call: Call, rows: Mask) -> None:
        self._call, self._store = call, call.store
        self.input: Any = call.store.input
        """The source's open input."""
        self.records: Any = call.store.records
        """The source's consecutive records, of which this chunk holds `rows`."""
        self.rows = rows

    def __len__(self) -> int:
        return int(np.count_nonzero(self.rows))

    def __contains__(self, column: str) -> bool:
        return column in self.input

    def __getitem__(self, column: str) -> Any:
        """A column of the input."""
        return self._store.column(column, self.rows).to_array()

    def flat(self, column: str) -> Any:
        """A column of the input, with the records' lists joined."""
        return self._store.column(column, self.rows).data

    @property
    def keys(self) -> Any:
        """The arrays that identify the records, as a named tuple."""
        return self.records.keys._make(key[self.rows] for key in self.records.keys)

    @property
    def item_counts(self) -> Counts:
        """How many items each record has."""
        return self._store.item_counts[self.rows]

    def select(self, keep: ArrayLike) -> Chunk:
        """The records where `keep` is true, to read from."""
        rows = self.rows.copy()
        rows[self.rows] = as_mask(keep, len(self))
        return Chunk(self._call, rows)

    def has(self, tag: str) -> Mask:
        """Which records have a product. Those that a filter kept from its producer do not."""
        try:
            return self._store.has(self._find(tag))[self.rows]
        except ProductNotFound:
            return np.zeros(len(self), bool)

    def get(self, tag: str) -> Fields:
        """The fields of a product, which every record must have."""
        product = self._find(tag)
        if not self._store.has(product)[self.rows].all():
            raise ProductNotFound(
                f'"{tag}" was not produced for this record; choose records with SelectEvents, '
                "or with chunk.select(chunk.has(tag))"
            )
        return Fields(self._store, product, self.rows)

    def put(self, instance: str = "", /, **values: Any) -> None:
        """Hand over every field of a declared product, for every record that the call was given.

        Items come flat, or as a list a record. A function is called only if its field is used.
        """
        call = self._call
        product = call.module.products.get(instance)
        if product is None:
            raise LogicError(f'it puts the instance "{instance}", which it does not declare')
        if product in call.put:
            raise LogicError(f'it puts "{product.tag}" twice')
        if values.keys() != product.fields.keys():
            raise LogicError(
                f'"{product.tag}" is declared with {", ".join(product.fields)}, but put with '
                f"{', '.join(values) or 'nothing'}"
            )
        counts = self._store.item_counts[call.rows] if product.per_item else None
        check = partial(_checked, product, int(call.rows.sum()), counts)
        for name, value in values.items():
            lazy = callable(value)
            values[name] = cache(partial(check, name, value)) if lazy else check(name, value)
        call.put[product] = Piece(call.rows, values)

    def count(self, what: str, number: int | np.integer) -> None:
        """Add to a line of the job's summary."""
        self._call.counted[what] += int(number)

    def fill(self, histogram: str, values: Any, weights: Any = None) -> None:
        """Fill a histogram that the module has booked."""
        booked = self._call.module.histograms
        if histogram not in booked:
            raise LogicError(f'no histogram "{histogram}"; {did_you_mean(histogram, booked)}')
        weights = None if weights is None else _flattened(weights)
        addition = booked[histogram].of(_flattened(values), weights)
        self._call.filled.append((booked[histogram], addition))

    def _find(self, tag: str) -> Product:
        return self._call.scope.find(Tag.parse(tag), self.input)


class Fields(Mapping[str, Any]):
    """The fields of one product, for the records of a chunk."""

    def __init__(self, store: Store, product: Product, rows: Mask) -> None:
        self._store, self._product, self._rows = store, product, rows

    def __len__(self) -> int:
        return len(self._product.fields)

    def __iter__(self) -> Iterator[str]:
        return iter(self._product.fields)

    def __contains__(self, name: object) -> bool:
        return name in self._product.fields

    def __getitem__(self, name: str) -> Any:
        self._product.require(name)
        return self._store.field(self._product, name, self._rows).to_array()

    def flat(self, name: str) -> Any:
        """A field, with the records' lists joined."""
        self._product.require(name)
        return self._store.field(self._product, name, self._rows).data


def as_mask(values: ArrayLike, length: int) -> Mask:
    mask = np.asarray(values)
    if mask.shape != (length,) or mask.dtype != bool:
        raise LogicError(
            f"expected a boolean for each of {length} records, got {mask.dtype} of shape "
            f"{mask.shape}"
        )
    return mask


def _is_awkward(value: Any) -> bool:
    return hasattr(value, "layout")  # without importing awkward, which HDF5 jobs never need


def _flattened(values: Any) -> Any:
    if _is_awkward(values):
        import awkward as ak

        values = ak.flatten(values, axis=None)
    return np.asarray(values, np.float64).ravel()


def _checked(product: Product, records: int, counts: Counts | None, name: str, value: Any) -> Any:
    """A private, read-only copy of a field in its declared type."""
    declared, what = product.fields[name], product.column(name)
    value = value() if callable(value) else value
    rows = records if counts is None else int(counts.sum())
    if not declared.is_array:
        if not isinstance(value, declared.dtype) or len(value) != rows:
            raise LogicError(f"{what} must be a {declared.dtype.__name__} of {rows} rows")
        return read_only(value)

    shape = (int(rows), declared.size) if declared.size else (int(rows),)
    if _is_awkward(value):
        value = _from_awkward(value, counts if value.ndim > len(shape) else None, what)
    given = np.asarray(value)
    if given.shape != shape or given.dtype.kind not in "biuf":
        raise LogicError(
            f"{what} must be numbers of shape {shape}, got {given.dtype} {given.shape}"
        )
    with np.errstate(invalid="ignore"):
        typed = given.astype(declared.dtype)
    if typed.dtype.kind != "f" and typed.dtype != given.dtype and (typed != given).any():
        raise LogicError(
            f"{what} is declared {typed.dtype}, and cannot hold {given[typed != given][0]}"
        )
    return read_only(typed)


def _from_awkward(value: Any, counts: Counts | None, what: str) -> Any:
    import awkward as ak

    if counts is not None:
        if not np.array_equal(ak.num(value), counts):
            raise LogicError(f"{what} must have a value for each item of each record")
        value = ak.flatten(value)
    array = ak.to_numpy(value)
    if np.ma.is_masked(array):
        raise LogicError(f"{what} holds None; choose a value for it with ak.fill_none")
    return array
