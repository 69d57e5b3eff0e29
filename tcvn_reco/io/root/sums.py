"""Objects that a merge adds up: histograms, and numbers that are exposure."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import uproot

from tcvn_reco.errors import InputError
from tcvn_reco.io.root.binary import buffers, decoding
from tcvn_reco.io.root.binary.keys import Key
from tcvn_reco.io.root.binary.output_file import OutputFile
from tcvn_reco.io.root.binary.stored_file import Folder, StoredFile
from tcvn_reco.io.root.histograms import HistogramSum, narrowed
from tcvn_reco.storage import exposure

_HISTOGRAMS = re.compile(r"TH[123][CSILFD]|TProfile([23]D)?")
_NUMBERS = {
    "TParameter<double>": ">f8",
    "TParameter<float>": ">f4",
    "TParameter<int>": ">i4",
    "TParameter<long>": ">i8",
    "TParameter<Long64_t>": ">i8",
    "TParameter<long long>": ">i8",
    "TVectorT<double>": ">f8",
    "TVectorT<float>": ">f4",
}
_VECTOR_HEADER = 25


def is_histogram(class_name: str) -> bool:
    return bool(_HISTOGRAMS.fullmatch(class_name))


def is_number(class_name: str) -> bool:
    return class_name in _NUMBERS


class NumberSum:
    """A `TParameter` or a `TVectorT`, whose values are its last bytes."""

    def __init__(self, key: Key, data: bytes) -> None:
        self._dtype = np.dtype(_NUMBERS[key.class_name])
        is_vector = key.class_name.startswith("TVector")
        self._start = _VECTOR_HEADER if is_vector else len(data) - self._dtype.itemsize
        self._values = np.frombuffer(data[self._start :], self._dtype).astype(object)

    def add(self, other: NumberSum) -> None:
        if len(other._values) != len(self._values):
            raise InputError("its length differs between the inputs")
        self._values += other._values
        narrowed(self._values, self._dtype)

    def edits(self) -> tuple[list[buffers.Edit], list[int]]:
        data = narrowed(self._values, self._dtype).tobytes()
        return [buffers.Edit(self._start, self._start + len(data), data)], []


class Sum:
    """The first input's object, whose numbers alone are replaced by the totals.

    Args:
        directory: uproot's open file.
        key: Of a class that `is_histogram` or `is_number`.
    """

    def __init__(self, directory: Any, key: Key) -> None:
        self._key, self._data = key, StoredFile.behind(directory).data(key)
        self._pointers: set[int] = set()
        self._numbers: Any
        if is_number(key.class_name):
            self._numbers = NumberSum(key, self._data)
            return
        try:
            self._numbers = HistogramSum(decoding.decode(directory, key), key, self._data)
        except decoding.UNDECODABLE as error:
            raise InputError("uproot cannot decode it, or a function attached to it") from error

        def find_now() -> set[int]:  # the file is closed by the time that the sum is written
            self._pointers = decoding.pointer_positions(directory, key, self._data)
            return self._pointers

        buffers.edited(self._data, (key.key_length, key.key_length + 1), find_now)

    def add(self, other: Sum) -> None:
        self._numbers.add(other._numbers)

    def write(self, file: OutputFile, folder: Folder) -> None:
        key = replace(file.fitted(self._key), cycle=1)
        lengths = self._key.key_length, key.key_length
        edits = self._numbers.edits()
        file.put(folder, key, buffers.edited(self._data, lengths, lambda: self._pointers, *edits))


def write_totals(file: OutputFile, totals: Mapping[str, float]) -> None:
    """Write each total at its path as a histogram of one bin."""
    for path, bins in exposure.as_histograms(totals).items():
        *folders, name = path.split("/")
        histogram = uproot.to_writable(bins)
        file.streamers.add_classes([histogram])
        file.put(file.make_folder(folders), Key.new("TH1D", name), histogram.serialize(name=name))
