"""The folder of a run or a study. Nothing that someone else put there is replaced."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tcvn_reco.atomic import replacing
from tcvn_reco.errors import Error


def claim(folder: Path, command: str, names: Iterable[str]) -> None:
    """Make the folder, and mark the `names` in it as the command's own."""
    marker = folder / f".tcvn-{command}"
    taken = [name for name in names if (folder / name).exists()]
    if taken and not marker.exists():
        raise Error(f"{folder / taken[0]} is not from tcvn {command}; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()


def protect_results(folder: Path, state: str, results: Iterable[str]) -> None:
    """Without the file `state`, work would start afresh and replace what is finished."""
    kept = [name for name in results if (folder / name).exists()]
    if kept and not (folder / state).exists():
        raise Error(f"{folder} holds a {kept[0]} but no {state} to resume; choose another folder")


def require_same(old: Mapping[str, Any], new: Mapping[str, Any], folder: Path) -> None:
    if changes := "; ".join(_differences(old, new)):
        raise Error(f"{folder} holds the work of another job ({changes}); choose another folder")


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} was {old}, and is now {new}"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8")


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    columns = list({name: None for row in rows for name in row})
    table = csv.DictWriter(text, columns, lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    write_text(path, text.getvalue())
