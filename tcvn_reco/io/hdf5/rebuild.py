"""Copy HDF5 inputs object by object: when they are merged, filtered or lose columns, or when
some of their data lies in other files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tcvn_reco.io.columns import KeepRules
from tcvn_reco.io.errors import cannot_carry, reading
from tcvn_reco.io.hdf5.attributes import Attributes
from tcvn_reco.io.hdf5.merged_dataset import MergedDataset
from tcvn_reco.io.hdf5.objects import EXPOSURE_ROLES, Role, group_of, target_of, walk
from tcvn_reco.io.hdf5.reader import Hdf5Reader


class Rebuild:
    """A plan for the output. Making it refuses whatever `write` could not carry over.

    Args:
        kept: For each input, which of its slices the output keeps.
        rules: Which columns it keeps.
        with_exposure: False if exposure is to be left out.
        gaps: Whether slices may be left out.
    """

    def __init__(
        self,
        kept: Mapping[Hdf5Reader, NDArray[np.bool_]],
        rules: KeepRules,
        with_exposure: bool,
        gaps: bool,
    ) -> None:
        self._kept, self._rules, self._gaps = kept, rules, gaps
        self._groups: dict[str, None] = {}
        self._links: dict[str, Any] = {}
        self._datasets: dict[str, MergedDataset] = {}
        self._attributes = Attributes()
        self._dropped: set[str] = set()
        self._empty: dict[str, list[str] | None] = {}
        self._visit(self._find_empty_tables)
        self._empty = {name: paths for name, paths in self._empty.items() if paths}
        self._visit(self._survey)
        self.left_out = self._leave_out_exposure(with_exposure)
        """The names of the exposure that is left out."""
        self._visit(self._check_alignment)
        self._drop_idle_keys()

    def __contains__(self, name: str) -> bool:
        planned = (self._groups, self._datasets, self._links, self._empty)
        in_table = self._empty.get(group_of(name)) or ()
        return any(name in names for names in (*planned, in_table))

    @property
    def unaligned(self) -> list[str]:
        """The datasets that have as many rows as the output has slices, but only by chance."""
        slices = sum(int(kept.sum()) for kept in self._kept.values())
        return [
            name
            for name, dataset in self._datasets.items()
            if dataset.role in (Role.FIXED, Role.EXPOSURE) and dataset.length == slices
        ]

    def write(self, output: Any) -> None:
        """Write everything into the open file `output`."""
        for name in self._groups:
            output.require_group(name)
        earlier: Counter[str] = Counter()
        for reader, kept in self._kept.items():
            for name in self._empty:
                if name in reader.file and name not in output:
                    output.copy(reader.file[name], name)
            counts = {name: d.write(output, reader, earlier) for name, d in self._datasets.items()}
            earlier.update(counts | {"": int(kept.sum())})
            reader.close()
        for name, link in self._links.items():
            if name not in output and (not isinstance(link, str) or link in output):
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
        for name, paths in reader.empty_tables.items():
            whole = paths and all(self._rules.copies(reader, path) for path in paths)
            self._empty[name] = paths if whole and self._empty.get(name, paths) == paths else None

    def _survey(self, reader: Hdf5Reader) -> None:
        self._attributes.add(reader, "/", reader.file)
        for name, item in walk(reader.file, but=self._empty):
            if isinstance(item, h5py.ExternalLink):
                if self._rules.copies(reader, name):
                    cause = f"it is a link to {item.path} in {item.filename}, which is missing"
                    raise cannot_carry(reader.path, name, cause)
                continue
            if isinstance(item, str | h5py.SoftLink):
                if not self._needs_its_own_rows(reader, name, item):
                    self._links.setdefault(name, item)
                    continue
                item = reader.file[name]
            if isinstance(item, h5py.Group):
                self._groups[name] = None
            elif isinstance(item, h5py.Datatype):
                self._links.setdefault(name, item.dtype)
            elif not self._add_dataset(reader, name, item):
                continue
            self._attributes.add(reader, name, item)

    def _needs_its_own_rows(self, reader: Hdf5Reader, name: str, link: Any) -> bool:
        """Whether a second name is of slices or exposure, and the first name does not tell that."""
        dataset, target = reader.file.get(name), target_of(name, link)
        if not isinstance(dataset, h5py.Dataset):
            return False
        role = reader.role(name, dataset)
        if role is not Role.SLICES:
            return role in EXPOSURE_ROLES and reader.role(target, dataset) not in EXPOSURE_ROLES
        follows = reader.role(target, dataset) is role and self._rules.copies(reader, target)
        return not follows or reader.holds_positions(name)

    def _add_dataset(self, reader: Hdf5Reader, name: str, dataset: Any) -> bool:
        """Return whether the rules keep it."""
        role = reader.role(name, dataset)
        is_index = role is Role.FIXED and _holds_offsets(dataset, len(reader))
        is_column = is_index or (role is Role.SLICES and not reader.is_key(name))
        if is_column and not self._rules.copies(reader, name):
            self._dropped.add(name)
            return False
        if is_index and (self._gaps or len(self._kept) > 1):
            cause = "it holds the slices' offsets into a list that is not known here"
            raise cannot_carry(reader.path, name, cause)
        if name not in self._datasets:
            self._datasets[name] = MergedDataset(name, self._kept, self._gaps)
        self._datasets[name].add(reader, dataset, role)
        return True

    def _leave_out_exposure(self, with_exposure: bool) -> list[str]:
        filled = {reader for reader in self._kept if len(reader)}
        # A sum over only some of the inputs would be wrong too.
        gone = {
            name
            for name, dataset in self._datasets.items()
            if dataset.role in EXPOSURE_ROLES
            and not (with_exposure and filled <= dataset.roles.keys())
        }
        self._dropped |= gone
        self._datasets = {name: d for name, d in self._datasets.items() if name not in gone}
        # Name a group that lost everything once, and NOvA's `spill` for `spill.member` too.
        left = {group_of(name) for name in self._datasets} | {""}
        names = {name if group_of(name) in left else group_of(name) for name in gone}
        shortest = sorted(name for name in names if name.rpartition(".")[0] not in names)
        return shortest + self._attributes.leave_out_exposure(filled, with_exposure)

    def _check_alignment(self, reader: Hdf5Reader) -> None:
        """Columns that only some inputs have would fall out of step with their neighbours."""
        for name, dataset in self._datasets.items():
            if dataset.parts and reader not in dataset.roles and not reader.may_lack(name):
                raise cannot_carry(dataset.first.path, name, f"{reader.path} lacks it")

    def _drop_idle_keys(self) -> None:
        """Remove the groups that lost all their columns, or all but their keys."""
        emptied = {group_of(name) for name in self._dropped}
        for name, dataset in self._datasets.items():
            if not dataset.first.is_key(name) or dataset.first.is_essential(name):
                emptied.discard(group_of(name))
        emptied -= {group_of(name) for name in (*self._groups, *self._links)} | {""}
        self._groups = {name: None for name in self._groups if name not in emptied}
        self._datasets = {
            name: dataset
            for name, dataset in self._datasets.items()
            if group_of(name) not in emptied
        }


def _holds_offsets(dataset: Any, slices: int) -> bool:
    """Whether a dataset says where each slice starts in some list, and where the last ends."""
    if slices < 2 or dataset.shape != (slices + 1,) or dataset.dtype.kind not in "iu":
        return False
    offsets = dataset[()]
    return bool(offsets[0] == 0 and (offsets[1:] >= offsets[:-1]).all())
