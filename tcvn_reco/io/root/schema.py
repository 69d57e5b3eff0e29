"""The columns of a tree that is to be written, declared before any data."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from tcvn_reco.io.columns import Column
from tcvn_reco.io.errors import WriteError, cannot_carry
from tcvn_reco.io.root.binary import decoding
from tcvn_reco.io.root.binary.branches import TEXT, Branch, Container
from tcvn_reco.io.root.trees import Tree, is_numeric, is_numeric_list
from tcvn_reco.values import Values

_LEAF_LIST = re.compile(r"[^\s/]*/[A-Za-z](\[.*\])?")
_DIMENSIONS = re.compile(r"\[.*")
_STANDARD_WORDS = re.compile(
    r"(?:\b(?:std::)?(?:vector|list|deque|(?:unordered_|multi)?(?:map|set)|pair|string|TString|bool"
    r"|char|short|int|long|unsigned|float|double|U?Long64_t)\b|[<>, ])+"
)
_BYTES = ak.types.from_datashape("bytes", highlevel=False)


class Naming(NamedTuple):
    """What a TTree calls a column. `description` is None if the title only gave the type."""

    branch: str
    leaf: str
    description: str | None = None


@dataclass
class Schema:
    """A tree's columns, and what else of it is written again.

    Attributes:
        format: `TTree` or `RNTuple`.
        types: Each column's awkward type for one entry.
        counters: For a list in a TTree, the column that holds its length.
        containers: Branches such as nested vectors, whose entries are copied as bytes.
    """

    format: str
    title: str = ""
    types: dict[str, Any] = field(default_factory=dict)
    counters: dict[str, str] = field(default_factory=dict)
    namings: dict[str, Naming] = field(default_factory=dict)
    containers: dict[str, Container] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    weight: float = 1.0

    @classmethod
    def of(cls, path: Path, tree: Tree, keeps: Callable[[str], bool] = lambda _: True) -> Schema:
        """The schema that copies a tree's kept columns, or an error for one that cannot be."""
        schema = cls(tree.format, tree.title)
        if tree.format == "TTree":
            schema.aliases = _aliases(path, tree)
            schema.weight = tree.source.all_members.get("fWeight", 1.0)
        for name in filter(keeps, tree.branches):
            schema.types[name] = tree.type_of(name)
            if tree.format == "TTree":
                if schema.types[name] is None and (container := _container(tree.branches[name])):
                    schema.types[name], schema.containers[name] = _BYTES, container
                _check_branch(path, tree, name, schema.types[name])
                schema.namings[name] = _naming(tree.branches[name])
                if counter := tree.counter_of(name):
                    schema.counters[name] = counter
            elif "unknown" in str(schema.types[name]):  # how uproot reads an empty std::variant
                cause = f"its type, {tree.branches[name].typename}, cannot be written anew"
                raise cannot_rewrite(path, f"the field {name} of {tree.name}", cause)
        return schema

    @property
    def has_vectors(self) -> bool:
        """Whether a `std::vector` becomes a counted array."""
        lists = (name for name, type_ in self.types.items() if is_numeric_list(type_))
        return self.format == "TTree" and any(name not in self.counters for name in lists)

    def add(self, column: Column, counter: str | None) -> None:
        """Append a job's column, with the name of its counter if it is a list."""
        type_ = ak.types.NumpyType(np.dtype(column.dtype).name)
        if column.size is not None:
            type_ = ak.types.RegularType(type_, column.size)
        if counter:
            type_, self.counters[column.name] = ak.types.ListType(type_), counter
        self.types[column.name] = type_

    def merge(self, other: Schema, path: Path, tree_name: str) -> None:
        """Widen the types to hold the columns of `other`, which comes from `path`."""
        for name in sorted(self.types.keys() ^ other.types.keys()):
            raise cannot_carry(path, f"{name} of {tree_name}", "only some of the inputs have it")
        for name, type_ in other.types.items():
            if self.containers.get(name) != other.containers.get(name):
                cause = "its class differs between the inputs"
                raise cannot_carry(path, f"{name} of {tree_name}", cause)
            if type_ != self.types[name]:
                both = ak.concatenate([_empty(type_), _empty(self.types[name])]).type.content
                loses_digits = "float" in str(both) and "int64" in f"{type_} {self.types[name]}"
                if loses_digits or not (is_numeric(both) or is_numeric_list(both)):
                    cause = f"it is {type_} here and {self.types[name]} in an earlier input"
                    raise cannot_carry(path, f"{name} of {tree_name}", cause)
                self.types[name] = both
        if self.weight != other.weight:
            raise cannot_carry(path, f"the weight of {tree_name}", "it differs between the inputs")
        for name, formula in other.aliases.items():
            if self.aliases.setdefault(name, formula) != formula:
                raise cannot_carry(path, f"the alias {name}", "it differs between the inputs")
        self.counters = dict(self.counters.items() & other.counters.items())

    def read(self, tree: Tree, name: str, start: int, stop: int) -> Values:
        """A column of one of the inputs, in the form in which it is written."""
        return tree.read(name, start, stop, as_bytes=name in self.containers)

    def free_name(self, name: str) -> str:
        """`name`, or a longer one if a column or a counter has it."""
        return free_name(name, {*self.types, *self.counters.values()})

    def branch(self, name: str, counter: str | None = None) -> Branch:
        """A column as a TTree's branch. One that is not declared is a counter."""
        type_, shape = self.types.get(name, ak.types.NumpyType("int32")), []
        naming = self.namings.get(name, Naming(name, _leaf_name(name)))
        if container := self.containers.get(name):
            return Branch(
                naming.branch, naming.leaf, "uint8", (), None, naming.description, container
            )
        if _is_text(type_):
            return Branch(naming.branch, naming.leaf, TEXT, description=naming.description)
        while not isinstance(type_, ak.types.NumpyType):
            shape += [type_.size] if isinstance(type_, ak.types.RegularType) else []
            type_ = type_.content
        layout = type_.primitive, tuple(shape), counter
        return Branch(naming.branch, naming.leaf, *layout, naming.description)


def counter_stem(column: Column) -> str | None:
    """The name of a new counter for a job's column; None if it is no list."""
    return "nprong" if column.per_prong else "nslice" if column.per_slice else None


def free_name(name: str, taken: Collection[str]) -> str:
    """`name`, with underscores added until it is not taken."""
    while name in taken:
        name += "_"
    return name


def cannot_rewrite(path: Path, name: str, cause: str) -> WriteError:
    """The refusal of something that only a copy of one whole file keeps."""
    return cannot_carry(path, name, f"{cause}, so it survives only a copy of one whole file")


def _aliases(path: Path, tree: Tree) -> dict[str, str]:
    """The only one of a TTree's extras that stays true whatever becomes of its entries."""
    try:
        extras = decoding.tree_extras(tree.source)
    except decoding.UNDECODABLE:
        extras = {"user info": True}  # the one part that may be of any class
    aliases = extras.pop("aliases", None) or ()
    if held := [what for what, extra in extras.items() if extra]:
        what = f"the {', '.join(held)} of {tree.name}"
        raise cannot_rewrite(path, what, "that cannot be written anew")
    return {alias.member("fName"): alias.member("fTitle") for alias in aliases}


def _check_branch(path: Path, tree: Tree, name: str, type_: Any) -> None:
    branch, what = tree.branches[name], f"the branch {name} of {tree.name}"
    kinds = is_numeric, is_numeric_list, _is_text, lambda type_: type_ is _BYTES
    if type_ is None or not any(is_kind(type_) for is_kind in kinds):
        several = branch.classname == "TBranch" and len(branch.member("fLeaves")) > 1
        kind = "a list of leaves" if several else branch.typename
        raise cannot_rewrite(path, what, f"its type, {kind}, cannot be written anew")
    if branch.num_entries != tree.entries:
        cause = f"it has {branch.num_entries} entries and its tree {tree.entries}"
        raise cannot_rewrite(path, what, cause)


def _container(branch: Any) -> Container | None:
    """Only numbers and strings in standard containers are sure to hold no position in a basket."""
    if branch.classname != "TBranchElement" or not branch.top_level or branch.branches:
        return None
    names = "fClassName", "fCheckSum", "fClassVersion", "fStreamerType"
    class_name, *numbers = (branch.member(name, none_if_missing=True) or 0 for name in names)
    is_whole = (branch.member("fID"), branch.member("fType")) == (-1, 0)
    if is_whole and branch.member("fEntryOffsetLen") and _STANDARD_WORDS.fullmatch(str(class_name)):
        return Container(str(class_name), *map(int, numbers))
    return None


def _naming(branch: Any) -> Naming:
    plain = branch.classname == "TBranch"
    leaf = branch.member("fLeaves")[0].member("fName") if plain else branch.name
    generated = _LEAF_LIST.fullmatch(branch.title) or _DIMENSIONS.sub("", branch.title) in (
        _DIMENSIONS.sub("", branch.name),
        branch.name.rpartition(".")[2],
        leaf,
    )
    return Naming(branch.name, _leaf_name(leaf), None if generated else branch.title)


def _leaf_name(name: str) -> str:
    """ROOT would read brackets in it as dimensions."""
    return _DIMENSIONS.sub("", name)


def _is_text(type_: Any) -> bool:
    return bool(type_.parameter("__array__") == "string")


def _empty(type_: Any) -> Any:
    return ak.Array(ak.forms.from_type(type_).length_zero_array())
