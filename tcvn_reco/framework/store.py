"""The data of one chunk: the input's records, and what modules have put for which of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tcvn_reco.framework.inputs import Counts, Input, Mask, Records
from tcvn_reco.framework.products import Product
from tcvn_reco.values import Values


class Piece(NamedTuple):
    """What one call of a module put. A value may be a function that makes it on first use."""

    rows: Mask
    values: dict[str, Any]

    def value(self, field: str) -> Any:
        value = self.values[field]
        return value() if callable(value) else value


class Store:
    """Rows are always chosen by a mask over all the records."""

    def __init__(
        self, input_: Input, records: Records, count_items: Callable[[Any], Counts]
    ) -> None:
        self.input, self.records, self._count_items = input_, records, count_items
        self.pieces: dict[Product, list[Piece]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def item_counts(self) -> Counts:
        return self._count_items(self.records)

    def name_record(self, row: int) -> str:
        keys = self.records.keys._asdict()
        key = ", ".join(f"{name} {values[row]}" for name, values in keys.items())
        at = self.records.start + row
        place = self.input.place(at) if hasattr(self.input, "place") else f"entry {at}"
        return f"{place} of {self.input.path} ({key})"

    def column(self, name: str, rows: Mask) -> Values:
        values = Values(*self.records.values(name))
        data, counts = values if rows.all() else values.keep(rows)
        return Values(read_only(data.view()) if isinstance(data, np.ndarray) else data, counts)

    def has(self, product: Product) -> Mask:
        present = np.full(len(self), product.from_input)
        for piece in self.pieces.get(product, ()):
            present |= piece.rows
        return present

    def field(self, product: Product, name: str, rows: Mask) -> Values:
        """A field of a product, for rows that all have it."""
        if product.from_input:
            return self.column(product.column(name), rows)
        counts = self.item_counts[rows] if product.per_item else None
        pieces, declared = self.pieces[product], product.fields[name]
        if len(pieces) == 1 and np.array_equal(pieces[0].rows, rows):
            return Values(pieces[0].value(name), counts)
        if not pieces and declared.is_array:
            shape = (0, declared.size) if declared.size else (0,)
            return Values(np.empty(shape, declared.dtype), counts)

        owners = np.concatenate([np.flatnonzero(piece.rows) for piece in pieces])
        if product.per_item:
            owners = np.repeat(owners, self.item_counts[owners])
        order = np.argsort(owners, kind="stable")
        wanted = order[rows[owners[order]]]
        parts = [piece.value(name) for piece in pieces]
        if declared.is_array:
            return Values(read_only(np.concatenate(parts)[wanted]), counts)
        return Values(read_only(declared.dtype.concatenate(parts).take(wanted)), counts)


def read_only(value: Any) -> Any:
    """Lock an array, or those inside a dataclass, against writing."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif is_dataclass(value):
        for field in fields(value):
            read_only(getattr(value, field.name))
    return value
