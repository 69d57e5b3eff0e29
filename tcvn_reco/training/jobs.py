"""Job files for `train` and `tune`, with the changes made on the command line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tcvn_reco.jobfiles import assign, read_job

__all__ = ["assign", "load"]


def load(path: str, statements: Iterable[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """The file's table, after the FHiCL `statements` and then `values`, by dotted name."""
    table = read_job(path, statements).to_dict()
    assign(table, values)
    return table
