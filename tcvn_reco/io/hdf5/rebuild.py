"""Copy HDF5 inputs object by object, when they are merged, filtered or lose columns."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.io.columns import KeepRules
from tcvn_reco.io.errors import cannot_carry, reading
from tcvn_reco.io.hdf5.attributes import Attributes, same, summable
from tcvn_reco.io.hdf5.objects import empty_columns, holds_references, walk
from tcvn_reco.io.hdf5.reader import Hdf5Reader, Role
from tcvn_reco.io.hdf5.rows import Ranges, Rows, block_rows


@dataclass
class _Dataset:
    """One dataset of the output, and the rows that each input gives it; None is all of them."""

    role: Role
    dtype: np.dtype
    shape: tuple[int, ...] | None
    first: Hdf5Reader
    parts: dict[Hdf5Reader, Ranges | None] = field(default_factory=dict)
    value: Any = None
    """For a dataset that is not made of rows, when inputs are merged."""


class Rebuild:
    """A plan for the output. Making it refuses whatever `write` could not carry over."""

    def __init__(
        self, kept: Mapping[Hdf5Reader, NDArray[np.bool_]], rules: KeepRules, with_exposure: bool
    ) -> None:
        self._kept, self._rules = kept, rules
        self._groups: dict[str, None] = {}
        self._links: dict[str, Any] = {}
        self._datasets: dict[str, _Dataset] = {}
        self._attributes = Attributes()
        self._dropped: set[str] = set()
        self._held: dict[str, set[Hdf5Reader]] = defaultdict(set)
        self._empty: dict[str, list[str] | None] = {}
        self._visit(self._find_empty_tables)
        self._empty = {name: paths for name, paths in self._empty.items() if paths}
        self._visit(self._survey)
        self.left_out = self._leave_out_exposure(with_exposure)
        self._visit(self._check_alignment)
        self._drop_idle_keys()

    def __contains__(self, name: str) -> bool:
        planned = (self._groups, self._datasets, self._links, self._empty)
        in_table = self._empty.get(_group_of(name)) or ()
        return any(name in names for names in (*planned, in_table))

    def write(self, output: Any) -> None:
        for name in self._groups:
            output.require_group(name)
        earlier: Counter[str] = Counter()
        for reader, kept in self._kept.items():
            for name in self._empty:
                if name in reader.file and name not in output:
                    output.copy(reader.file[name], name)
            counts = {
                name: self._write_part(output, name, reader, earlier)
                for name, plan in self._datasets.items()
                if reader is plan.first or reader in plan.parts
            }
            earlier.update(counts | {"": int(kept.sum())})
            reader.close()
        for name, link in self._links.items():
            if not isinstance(link, str) or link in output:
                output[name] = output[link] if isinstance(link, str) else link
        self._attributes.write(output)

    def _visit(self, action: Callable[[Hdf5Reader], None]) -> None:
        for reader in self._kept:
            with reading(reader.path):
                action(reader)
            if len(self._kept) > 1:
                reader.close()

    def _find_empty_tables(self, reader: Hdf5Reader) -> None:
        """Those that are alike in all inputs, and lose no column, are copied in one call."""
        if "empty tables" not in reader.cache:
            reader.cache["empty tables"] = {n: empty_columns(reader.file, n) for n in reader.file}
        for name, paths in reader.cache["empty tables"].items():
            whole = paths and all(self._rules.copies(reader, path) for path in paths)
            self._empty[name] = paths if whole and self._empty.get(name, paths) == paths else None

    def _survey(self, reader: Hdf5Reader) -> None:
        self._attributes.add(reader, "/", reader.file)
        for name, item in walk(reader.file, but=self._empty):
            if isinstance(item, h5py.Group):
                self._groups[name] = None
            elif isinstance(item, h5py.Dataset):
                role = reader.role(name, item)
                ruled = role is Role.SLICES and not reader.is_key(name)
                if ruled and not self._rules.copies(reader, name):
                    self._dropped.add(name)
                    continue
                self._add_dataset(reader, name, item, role)
            else:
                self._links.setdefault(
                    name, item.dtype if isinstance(item, h5py.Datatype) else item
                )
                continue
            self._attributes.add(reader, name, item)

    def _add_dataset(self, reader: Hdf5Reader, name: str, dataset: Any, role: Role) -> None:
        if holds_references(dataset.dtype):
            raise cannot_carry(reader.path, name, "its object references would point nowhere")
        plan = self._datasets.get(name)
        if plan is None:
            plan = self._datasets[name] = _Dataset(role, dataset.dtype, dataset.shape, reader)
            if role is not Role.FIXED and dataset.shape:
                plan.shape = (0, *dataset.shape[1:])
        self._held[name].add(reader)
        if role is Role.FIXED or plan.role is Role.FIXED or not (dataset.shape and plan.shape):
            if len(self._kept) > 1:
                self._merge_value(reader, name, plan, dataset[()])
        elif len(dataset):
            self._add_rows(reader, name, plan, dataset, role)

    def _merge_value(self, reader: Hdf5Reader, name: str, plan: _Dataset, value: Any) -> None:
        if reader is plan.first:
            plan.value = value
        elif plan.role is Role.EXPOSURE and summable(plan.value, value):
            plan.value = plan.value + value
        elif not same(plan.value, value):
            raise cannot_carry(reader.path, name, "it differs between the inputs")

    def _add_rows(
        self, reader: Hdf5Reader, name: str, plan: _Dataset, dataset: Any, role: Role
    ) -> None:
        assert plan.shape
        if not plan.parts:  # an empty dataset's type and shape do not bind the other inputs
            plan.first, plan.dtype, plan.shape = reader, dataset.dtype, (0, *dataset.shape[1:])
        widens = {plan.dtype.kind, dataset.dtype.kind} in ({"i"}, {"u"}, {"i", "u"}, {"f"}, {"S"})
        if dataset.shape[1:] != plan.shape[1:] or (dataset.dtype != plan.dtype and not widens):
            found, before = (dataset.dtype, dataset.shape[1:]), (plan.dtype, plan.shape[1:])
            cause = "its rows are {} {} here, and {} {} in an earlier input".format(*found, *before)
            raise cannot_carry(reader.path, name, cause)
        kept = self._kept[reader]
        rows = reader.kept_rows(name, kept) if role is Role.SLICES and not kept.all() else None
        plan.parts[reader] = rows
        if dataset.dtype != plan.dtype:
            plan.dtype = np.result_type(plan.dtype, dataset.dtype)
        plan.shape = (plan.shape[0] + len(dataset if rows is None else rows), *plan.shape[1:])

    def _leave_out_exposure(self, with_exposure: bool) -> list[str]:
        filled = {reader for reader in self._kept if len(reader)}
        # A sum over only some of the inputs would be wrong too.
        gone = {
            name
            for name, plan in self._datasets.items()
            if plan.role is Role.EXPOSURE and not (with_exposure and filled <= self._held[name])
        }
        self._dropped |= gone
        self._datasets = {name: plan for name, plan in self._datasets.items() if name not in gone}
        # Name a group that lost everything once, and NOvA's `spill` for `spill.member` too.
        left = {_group_of(name) for name in self._datasets} | {""}
        names = {name if _group_of(name) in left else _group_of(name) for name in gone}
        shortest = sorted(name for name in names if name.rpartition(".")[0] not in names)
        return shortest + self._attributes.leave_out_exposure(filled, with_exposure)

    def _check_alignment(self, reader: Hdf5Reader) -> None:
        """Columns that only some inputs have would fall out of step with their neighbours."""
        for name, plan in self._datasets.items():
            if plan.parts and reader not in self._held[name] and not reader.may_lack(name):
                raise cannot_carry(plan.first.path, name, f"{reader.path} lacks it")

    def _drop_idle_keys(self) -> None:
        """Remove the groups that lost all their columns, or all but their keys."""
        emptied = {_group_of(name) for name in self._dropped}
        for name, plan in self._datasets.items():
            if not plan.first.is_key(name) or plan.first.is_essential(name):
                emptied.discard(_group_of(name))
        emptied -= {_group_of(name) for name in (*self._groups, *self._links)} | {""}
        self._groups = {name: None for name in self._groups if name not in emptied}
        self._datasets = {
            name: plan for name, plan in self._datasets.items() if _group_of(name) not in emptied
        }

    def _write_part(
        self, output: Any, name: str, reader: Hdf5Reader, earlier: Mapping[str, int]
    ) -> int:
        """Return the number of rows written."""
        plan, source = self._datasets[name], reader.file[name]
        unchanged = list(plan.parts.values()) in ([], [None]) and not reader.holds_positions(name)
        if plan.role is Role.EXPOSURE and plan.value is not None:
            output[name] = plan.value
            return 0
        if unchanged or not plan.parts:
            output.copy(source, name, without_attrs=True)  # chunks stay compressed
            return len(source) if plan.parts else 0
        target = _create_like(output, name, source, plan) if reader is plan.first else output[name]
        ranges = plan.parts[reader]
        if ranges is None:
            ranges = Ranges.whole(len(source))
        blocks, at = Rows(source), earlier[name]
        for rows in ranges.batches(block_rows(target)):
            with reading(reader.path):
                data = blocks.take(rows)
                if reader.holds_positions(name):
                    data = reader.renumber(name, data, rows, self._kept[reader], earlier)
            target[at : at + len(rows)] = data
            at += len(rows)
        return at - earlier[name]


def _group_of(name: str) -> str:
    return name.rpartition("/")[0]


def _create_like(output: Any, name: str, source: Any, plan: _Dataset) -> Any:
    """With the source's storage: the authors' loader needs contiguous pixels to stay so."""
    assert plan.shape
    if not source.chunks:
        return output.create_dataset(name, plan.shape, plan.dtype)
    return output.create_dataset_like(
        name, source, shape=plan.shape, dtype=plan.dtype, maxshape=(None, *source.maxshape[1:])
    )
