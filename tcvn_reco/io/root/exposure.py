"""The totals of a ROOT file's exposure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import uproot
from numpy.typing import NDArray

from tcvn_reco.io.root.trees import TREE_CLASSES, class_names
from tcvn_reco.storage.exposure import ExposureRule

_MOST_FILLS = 1e10  # uproot gives a histogram its sum of weights as its entries


def totals(file: Any, slice_tree: str, rule: ExposureRule) -> dict[str, float]:
    """The total of each histogram, parameter and side tree's branch that `rule` counts.

    Args:
        file: The file, open in uproot.
        slice_tree: The tree of slices, whose branches follow a filter and so are no exposure.
        rule: Tells exposure by name.
    """
    found: dict[str, float] = {}
    for name, class_name in class_names(file).items():
        if class_name in TREE_CLASSES and name != slice_tree:
            for path, values in _columns(file, name, rule):
                if rule.is_table(name) or not _repeats_a_setting(values, file, slice_tree):
                    found[path] = float(values.sum(dtype=np.float64))
        elif class_name.startswith("TParameter") and rule.counts(name):
            found[name] = float(file[name].member("fVal"))
        elif class_name.startswith("TVectorT") and rule.counts(name):
            found[name] = float(np.sum(file[name].member("fElements"), dtype=np.float64))
        elif class_name.startswith("TH1") and rule.counts(name):
            histogram = file[name]
            total = _integral(histogram)
            # Several bins filled without weights count spills by their POT, and hold no POT.
            counts_fills = 0 < total == histogram.member("fEntries") < _MOST_FILLS
            if histogram.member("fNcells") == 3 or not counts_fills:
                found[name] = total
    return found


def _integral(histogram: Any) -> float:
    """With underflow and overflow, and with the fills that still wait in a buffer."""
    buffer = histogram.member("fBuffer", none_if_missing=True)
    # The buffer is a count, then each fill's weight and place. A count that is not 0 stands for
    # all fills so far; it is negative once they are in the bins too.
    if buffer is not None and len(buffer) and buffer[0] > 0:
        return float(np.sum(buffer[1 : 2 * int(buffer[0]) : 2]))
    return float(np.sum(histogram.base(uproot.models.TArray.Model_TArray)[0], dtype=np.float64))


def _repeats_a_setting(values: NDArray, file: Any, slice_tree: str) -> bool:
    """Whether a side tree gives one value again for every slice, as KM3NeT's do the live time."""
    is_constant = len(values) > 1 and bool((values == values[0]).all())
    return is_constant and len(values) == file[slice_tree].num_entries


def _columns(file: Any, name: str, rule: ExposureRule) -> Iterator[tuple[str, NDArray]]:
    try:
        tree = file[name]
        paths = [key for key in tree.keys() if rule.counts(f"{name}/{key}")]  # noqa: SIM118
        columns = {path: np.asarray(tree[path].array(library="np")) for path in paths}
    except (NotImplementedError, ValueError):  # uproot cannot read every tree that can be copied
        return
    for path, values in columns.items() if rule.is_table(name, columns) else ():
        if values.ndim == 1 and values.dtype.kind in "iuf":
            yield f"{name}/{path}", values
