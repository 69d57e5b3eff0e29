"""The record of how an output was made, stored in it as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from tcvn_reco.errors import InputError

NAME = "tcvn_provenance"
"""A `TObjString` in ROOT files, and an attribute of the root group in HDF5 files."""

FORMAT_VERSION = 1


def encode(
    record: Mapping[str, Any], *, complete: bool, notes: list[str], labels: Iterable[str] = ()
) -> str:
    """`labels` are those of the added columns, from this job and earlier ones."""
    output = {"complete": complete, "notes": notes, "labels": sorted(labels)}
    return json.dumps({**record, "format_version": FORMAT_VERSION, **output})


def decode(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    record = json.loads(text)
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"its output format is version {record['format_version']}, and this tcvn-reco reads "
            f"up to version {FORMAT_VERSION}; upgrade tcvn-reco"
        )
    return record
