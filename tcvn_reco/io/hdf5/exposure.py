"""The totals of an HDF5 file's exposure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np

from tcvn_reco.io.hdf5.objects import EXPOSURE_ROLES, is_numeric, target_of, walk
from tcvn_reco.io.hdf5.rows import block_rows
from tcvn_reco.io.hdf5.storage import create, read
from tcvn_reco.storage.exposure import ExposureRule

if TYPE_CHECKING:
    from tcvn_reco.io.hdf5.reader import Hdf5Reader


class Total(NamedTuple):
    """The sum of a dataset or an attribute that is exposure."""

    value: float
    rank: int = 0
    """A dataset's number of axes."""
    owner: str | None = None
    """For an attribute, its group. That of a dataset counts as the root's."""


def counted_attributes(item: Any, path: str, rule: ExposureRule) -> dict[str, Any]:
    """The attributes that are exposure, of the group or dataset `item` at `path`."""
    names = (name for name in item.attrs if rule.counts(f"{path}/{name}".lstrip("/")))
    # A name with a cycle is one of several values that an earlier merge was told not to sum.
    single = (name for name in names if ";" not in name and f"{name};2" not in item.attrs)
    return {name: item.attrs[name] for name in single if is_numeric(item.attrs.get_id(name))}


def counted_fields(dataset: Any, path: str, rule: ExposureRule) -> list[str]:
    """The fields that are exposure, if the dataset at `path` holds records, as PyTables' do."""
    fields = (dataset.dtype.names or ()) if dataset.shape is not None else ()
    numbers = (field for field in fields if dataset.dtype[field].base.kind in "iuf")
    return [field for field in numbers if rule.counts(f"{path}/{field}")]


def totals(reader: Hdf5Reader) -> Iterator[tuple[str, Total]]:
    """Each total of a file, with its path."""
    file, rule = reader.file, reader.exposure_rule
    skipped = {name for name in file if reader.holds_only_slices(name)}
    for path, item in [("/", file), *walk(file, but=skipped)]:
        # A second name counts only if the first does not.
        is_link = isinstance(item, str | h5py.SoftLink)
        only_here = is_link and rule.counts(path) and not rule.counts(target_of(path, item))
        if only_here and isinstance(dataset := file.get(path), h5py.Dataset):
            yield from _totals_in(reader, path, dataset)
        if not isinstance(item, h5py.Group | h5py.Dataset):
            continue
        for name, value in counted_attributes(item, path, rule).items():
            owner = path if isinstance(item, h5py.Group) else "/"
            yield f"{path}/{name}".lstrip("/"), Total(_sum(value), owner=owner)
        if isinstance(item, h5py.Dataset):
            yield from _totals_in(reader, path, item)


def _totals_in(reader: Hdf5Reader, path: str, dataset: Any) -> Iterator[tuple[str, Total]]:
    rule = reader.exposure_rule
    counted = {f"{path}/{field}": (field,) for field in counted_fields(dataset, path, rule)}
    columns = {path: ()} if rule.counts(path) and is_numeric(dataset) else counted
    if not columns or reader.role(path, dataset) not in EXPOSURE_ROLES:
        return
    reader.require_readable(path, dataset)
    step = block_rows(dataset)
    starts = range(0, len(dataset), step) if dataset.ndim else None
    blocks = [...] if starts is None else [np.s_[at : at + step] for at in starts]
    for name, field in columns.items():
        sums = (_sum(read(dataset, (block, *field))) for block in blocks)
        yield name, Total(sum(sums, 0.0), dataset.ndim)


def write_totals(output: Any, sums: Mapping[str, float], like: Mapping[str, Total]) -> None:
    """Store each sum as one number, in the place that it has in the inputs."""
    for path, value in sums.items():
        _, rank, owner = like[path]
        if owner is not None:
            output.require_group(owner).attrs[path.removeprefix(f"{owner}/")] = value
        elif rank:
            create(output, path, (1,) * rank, np.dtype(np.float64), 1)[...] = value
        else:
            output[path] = value


def _sum(values: Any) -> float:
    return float(np.sum(values, dtype=np.float64))
