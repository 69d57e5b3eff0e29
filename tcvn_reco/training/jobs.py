"""Job files for `train` and `tune`, with the changes made on the command line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tcvn_reco import fhicl, jobfiles
from tcvn_reco.framework.layout import table_in
from tcvn_reco.framework.options import load_job


def load(path: str, statements: Iterable[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """The file's table, after the FHiCL `statements` and then `values`, by dotted name."""
    table = load_job(path).to_dict()
    for statement in statements:
        try:
            text = f"{fhicl.dumps(table)}{statement}\n"
            table = fhicl.loads(text, jobfiles.search_path()).to_dict()
        except fhicl.Error as error:
            raise fhicl.Error(f"--set {statement}: {error}") from None
    assign(table, values)
    return table


def assign(table: dict[str, Any], values: Mapping[str, Any]) -> None:
    for path, value in values.items():
        parent, _, name = path.rpartition(".")
        (table_in(table, parent) if parent else table)[name] = value
