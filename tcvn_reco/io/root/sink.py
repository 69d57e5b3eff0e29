"""Write a tree whose column types are declared before any data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from tcvn_reco.io.errors import cannot_carry
from tcvn_reco.io.root.trees import Tree, concatenate, extras_of, is_numeric, is_numeric_list
from tcvn_reco.io.values import Values

# Large baskets compress well and read fast; the byte limit bounds memory when rows are wide.
_BASKET_ENTRIES = 5000
_BASKET_BYTES = 32 << 20


@dataclass
class Schema:
    format: str
    title: str = ""
    types: dict[str, Any] = field(default_factory=dict)
    counters: dict[str, str] = field(default_factory=dict)
    """For a list in a TTree, the branch that holds its length."""

    @classmethod
    def of(cls, path: Path, tree: Tree, keeps: Callable[[str], bool] = lambda _: True) -> Schema:
        """The schema that copies a tree's kept columns, or an error for one that cannot be."""
        schema = cls(tree.format, tree.title)
        if tree.format == "TTree" and (extras := extras_of(path, tree.name)):
            what = f"the {', '.join(extras)} of {tree.name}"
            raise cannot_carry(path, what, "uproot writes only a tree's branches")
        for name in filter(keeps, tree.branches):
            type_ = tree.type_of(name)
            if tree.format == "TTree" and not _fits_a_branch(type_):
                raise cannot_carry(
                    path,
                    f"the branch {name} of {tree.name}",
                    f"uproot cannot write its type, {tree.branches[name].typename}",
                )
            schema.types[name] = type_
            if counter := tree.counter_of(name):
                schema.counters[name] = counter
        return schema

    def merge(self, other: Schema, path: Path, tree_name: str) -> None:
        """Widen the types to hold the columns of `other`, which comes from `path`."""
        for name in sorted(self.types.keys() ^ other.types.keys()):
            raise cannot_carry(path, f"{name} of {tree_name}", "only some of the inputs have it")
        for name, type_ in other.types.items():
            if type_ != self.types[name]:
                both = ak.concatenate([_empty(type_), _empty(self.types[name])]).type.content
                loses_digits = "float" in str(both) and "int64" in f"{type_} {self.types[name]}"
                if loses_digits or not (is_numeric(both) or is_numeric_list(both)):
                    cause = f"it is {type_} here and {self.types[name]} in an earlier input"
                    raise cannot_carry(path, f"{name} of {tree_name}", cause)
                self.types[name] = both
        self.counters = dict(self.counters.items() & other.counters.items())

    def free_name(self, name: str) -> str:
        while name in self.types or name in self.counters.values():
            name += "_"
        return name


class TreeSink:
    def __init__(self, directory: Any, name: str, schema: Schema) -> None:
        self._types = dict(schema.types)
        self._pending: list[Mapping[str, Values]] = []
        self._entries = self._bytes = 0
        if schema.format == "RNTuple":
            record = ak.types.RecordType(list(self._types.values()), list(self._types))
            self._tree = directory.mkrntuple(name, ak.forms.from_type(record), schema.title)
            return
        # uproot cannot write std::vector, so such a branch becomes an array with a new counter.
        counters = {
            branch: schema.counters.get(branch) or schema.free_name(f"n{branch}")
            for branch, type_ in self._types.items()
            if is_numeric_list(type_)
        }
        self._tree = directory.mktree(name, schema.types, schema.title, counter_name=counters.get)
        for counter in counters.values():
            self._types.pop(counter, None)

    @property
    def names(self) -> list[str]:
        """The columns that `append` needs: all but the counters."""
        return list(self._types)

    def append(self, columns: Mapping[str, Values], entries: int) -> None:
        if not entries:
            return
        self._pending.append(columns)
        self._entries += entries
        self._bytes += sum(values.data.nbytes for values in columns.values())
        if self._entries >= _BASKET_ENTRIES or self._bytes >= _BASKET_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            self._tree.extend({name: self._joined(name) for name in self._types})
        self._pending, self._entries, self._bytes = [], 0, 0

    def _joined(self, name: str) -> Any:
        values, type_ = concatenate([part[name] for part in self._pending]), self._types[name]
        if isinstance(values.data, np.ndarray):
            while not isinstance(type_, ak.types.NumpyType):
                type_ = type_.content
            values = Values(values.data.astype(type_.primitive, copy=False), values.counts)
        return values.to_array()


def _fits_a_branch(type_: Any) -> bool:
    if type_ is None:
        return False
    return is_numeric(type_) or is_numeric_list(type_) or type_.parameter("__array__") == "string"


def _empty(type_: Any) -> Any:
    return ak.Array(ak.forms.from_type(type_).length_zero_array())
