"""Write new RNTuple fields: numbers, arrays of them, and lists of either."""

from __future__ import annotations

import struct

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.io.root.binary.compression import compress
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.rntuple import ColumnRange, StoredNTuple, append_page
from tcvn_reco.values import Values

_TYPES = {
    "bool": ("bool", 0x00),
    "int8": ("std::int8_t", 0x03),
    "uint8": ("std::uint8_t", 0x04),
    "int16": ("std::int16_t", 0x05),
    "uint16": ("std::uint16_t", 0x06),
    "int32": ("std::int32_t", 0x07),
    "uint32": ("std::uint32_t", 0x08),
    "int64": ("std::int64_t", 0x09),
    "uint64": ("std::uint64_t", 0x0A),
    "float32": ("float", 0x0C),
    "float64": ("double", 0x0D),
}
_OFFSET_COLUMN = 0x0F
_PLAIN, _COLLECTION = 0, 1


class FieldWriter:
    """Adds one field to an RNTuple that lies in `file`, and appends its pages.

    Args:
        file: It holds the RNTuple.
        ntuple: Its description.
        name: The field's.
        primitive: The name of a numpy type.
        size: The length of a fixed-size array of it, if any.
        is_list: Whether an entry holds a list of those.
    """

    def __init__(
        self,
        file: OutputFile,
        ntuple: StoredNTuple,
        name: str,
        primitive: str,
        size: int | None,
        is_list: bool,
    ) -> None:
        self._file, self._dtype = file, np.dtype(primitive).newbyteorder("<")
        type_name, column_type = _TYPES[primitive]
        layers = [(type_name, _PLAIN, 0)]
        if size is not None:
            layers.insert(0, (f"std::array<{type_name},{size}>", _PLAIN, size))
        if is_list:
            layers.insert(0, (f"std::vector<{layers[0][0]}>", _COLLECTION, 0))
        first = ntuple.field_count
        fields = [
            _field("_0" if depth else name, first + max(depth - 1, 0), *layer)
            for depth, layer in enumerate(layers)
        ]
        bits = 1 if primitive == "bool" else 8 * self._dtype.itemsize
        columns = [_column(_OFFSET_COLUMN, 64, first)] if is_list else []
        columns.append(_column(column_type, bits, first + len(layers) - 1))
        ntuple.add_schema(fields, columns)
        self._elements = [0] * len(columns)
        self._ranges: list[ColumnRange] = []
        self._rows_in_cluster = 0

    def start_cluster(self) -> list[ColumnRange]:
        """The ranges, one for each column, that the next calls of `write` fill."""
        self._ranges = [ColumnRange.starting_at(n, self._file.codec) for n in self._elements]
        self._rows_in_cluster = 0
        return self._ranges

    def write(self, values: Values) -> None:
        """Append a page to each column."""
        if values.counts is not None:
            self._write_page(0, (self._rows_in_cluster + values.offsets[1:]).astype("<i8"))
            self._rows_in_cluster += len(values.data)
        self._write_page(-1, np.asarray(values.data, self._dtype).ravel())

    def _write_page(self, column: int, elements: NDArray) -> None:
        if len(elements):
            data = np.packbits(elements, bitorder="little") if elements.dtype == bool else elements
            stored = compress(data.tobytes(), self._file.codec)
            self._ranges[column].pages.append(append_page(self._file, stored, len(elements)))
            self._elements[column] += len(elements)


def _field(name: str, parent: int, type_name: str, role: int, repetitions: int) -> bytes:
    texts = [text.encode() for text in (name, type_name, "", "")]  # no alias or description
    return (
        struct.pack("<IIIHH", 0, 0, parent, role, repetitions > 0)
        + b"".join(struct.pack("<I", len(text)) + text for text in texts)
        + (struct.pack("<Q", repetitions) if repetitions else b"")
    )


def _column(column_type: int, bits: int, field: int) -> bytes:
    return struct.pack("<HHIHH", column_type, bits, field, 0, 0)
