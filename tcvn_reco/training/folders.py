"""The folder of a run or a study. Nothing that someone else put there is replaced."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tcvn_reco.errors import Error
from tcvn_reco.storage.atomic import write_text


def claim(folder: Path, command: str, names: Iterable[str]) -> None:
    """Make the folder, and mark the `names` in it as the command's own."""
    marker = folder / f".tcvn-{command}"
    taken = [name for name in names if (folder / name).exists()]
    if taken and not marker.exists():
        raise Error(f"{folder / taken[0]} is not from tcvn {command}; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()


def protect_results(folder: Path, states: Sequence[str], results: Iterable[str]) -> None:
    """Without one of the files `states`, work would start afresh and replace what is finished."""
    kept = [name for name in results if (folder / name).exists()]
    if kept and not any((folder / name).exists() for name in states):
        raise Error(
            f"{folder} holds a {kept[0]} but no {states[0]} to resume; choose another folder"
        )


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    columns = list({name: None for row in rows for name in row})
    table = csv.DictWriter(text, columns, lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    write_text(path, text.getvalue())
