"""The record of how an output was made, stored in it as JSON."""

from __future__ import annotations

import json
import mmap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tcvn_reco.errors import require_known_version

NAME = "tcvn_provenance"
"""A `TObjString` in ROOT files, and an attribute of the root group in HDF5 files."""

FORMAT_VERSION = 1

Record = dict[str, Any]


def encode(
    record: Mapping[str, Any],
    *,
    complete: bool,
    notes: Sequence[str] = (),
    labels: Iterable[str] = (),
) -> str:
    """The text to store. `labels` are those of the added columns, from this and earlier jobs."""
    output = {"complete": complete, "notes": list(notes), "labels": sorted(labels)}
    return json.dumps({**record, "format_version": FORMAT_VERSION, **output})


def decode(text: str | None) -> Record | None:
    """The record in a stored text. One of a newer format is refused."""
    if text is None:
        return None
    record = json.loads(text)
    require_known_version("the output", record["format_version"], FORMAT_VERSION)
    return record


def from_root(file: Any) -> Record | None:
    """The record of a file that uproot has open. `hadd` keeps each input's; they are joined."""
    records = [record for key in _cycles(file) if (record := decode(str(file[key])))]
    if len(records) < 2:
        return next(iter(records), None)
    joined = {key: value for record in reversed(records) for key, value in record.items()}
    if "rejected" in joined:
        joined["rejected"] = sum(record.get("rejected", 0) for record in records)
    return joined | {
        "complete": all(record["complete"] for record in records),
        "notes": list(dict.fromkeys(note for record in records for note in record["notes"])),
        "labels": sorted({label for record in records for label in record["labels"]}),
        "outputs": outputs_of(records),
        "history": joined_history(records),
    }


def is_ours(path: Path, container: str) -> bool:
    """Whether this program wrote a ROOT or HDF5 file. It did not write what `hadd` merged."""
    # Through a stream, so that neither library takes a lock or minds who else has the file open.
    with path.open("rb") as stream:
        try:
            if container == "root":
                import uproot

                return len(_cycles(uproot.open(stream, use_threads=False))) == 1
            import h5py

            with h5py.File(stream, "r") as file:
                return NAME in file.attrs
        except Exception:  # it is damaged, but the record's name may have survived
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return content.find(NAME.encode()) >= 0


def joined_history(records: Iterable[Mapping[str, Any] | None]) -> list[Record]:
    """The processes of several files. One that ran for each of them is listed once."""
    joined: dict[tuple[Any, ...], Record] = {}
    for record in records:
        for process in (record or {}).get("history", ()):
            key = process["fingerprint"], process["stopped"], process.get("output")
            joined.setdefault(key, {**process, "inputs": []})["inputs"] += process["inputs"]
    return list(joined.values())


def outputs_of(records: Sequence[Mapping[str, Any] | None]) -> dict[str, list[Record]]:
    """Each label's declared outputs, from the first of the records that has them."""
    declared = ((record or {}).get("outputs", {}) for record in reversed(records))
    return {label: outputs for each in declared for label, outputs in each.items()}


def rejected(record: Mapping[str, Any] | None, slices: int) -> int:
    """How many slices filters and skipped errors removed on the way to a file; 0 if none.

    Args:
        record: The file's `reader.provenance`.
        slices: How many it holds. The share that was kept is `slices / (slices + rejected)`.
    """
    if not record:
        return 0
    if "rejected" in record:
        return record["rejected"]
    # Without the count, the history still says how many slices the last job read.
    last = record["history"][-1]["inputs"] if record.get("history") else ()
    return max(0, sum(each["read"] for each in last) - slices)


def _cycles(file: Any) -> list[str]:
    keys = (key for key in file.iterkeys(recursive=False) if key.rpartition(";")[0] == NAME)
    return sorted(keys, key=lambda key: int(key.rpartition(";")[2]))
