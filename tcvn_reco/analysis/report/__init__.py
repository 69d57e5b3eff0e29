"""A report: a page that opens offline, its pictures, and its numbers as JSON."""

from __future__ import annotations

import dataclasses
import json
import math
import operator
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure

from tcvn_reco import __version__
from tcvn_reco.analysis.report.drawing import Drawing, draw_all
from tcvn_reco.errors import InputError, require_known_version
from tcvn_reco.storage.atomic import replacing, require_replaceable

FORMAT_VERSION = 2
PAGE, NUMBERS = "index.html", "report.json"

STAND_IN = (
    "The demo model was trained on a stand-in simulation, not NOvA's. Its figures say nothing "
    "about NOvA's data, and cannot be compared one to one with the paper's."
)


class Table(NamedTuple):
    """Text in rows, for a page or a terminal."""

    header: list[str]
    rows: list[list[str]]


class Report:
    """Collects a page's blocks in order. All text is escaped. `writing_report` makes one."""

    def __init__(self, kind: str, folder: Path, pdf: bool = False) -> None:
        self.kind, self._folder, self._pdf = kind, folder, pdf
        self.numbers: Any = {}
        """A mapping or dataclass, which becomes the JSON file."""
        self._blocks: list[dict[str, Any]] = []
        self._files: list[str] = []
        self._drawings: list[Drawing] = []

    def heading(self, text: str, level: int = 2) -> None:
        self._blocks.append({"kind": "heading", "text": text, "level": level})

    def text(self, text: str) -> None:
        self._blocks.append({"kind": "text", "text": text})

    def note(self, text: str) -> None:
        """Something that changes how the numbers must be read."""
        self._blocks.append({"kind": "note", "text": text})

    def table(self, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        """A table without rows is left out."""
        if listed := list(rows):
            self._blocks.append({"kind": "table", "header": header, "rows": listed})

    def picture(self, name: str, draw: Callable[[], Figure], caption: str) -> None:
        """`draw` is called when the report is finished, perhaps in another process."""
        self.show(self.store(name, draw), caption)

    def store(self, name: str, draw: Callable[[], Figure]) -> Path:
        """Add a picture's files, for `show` to place any number of times."""
        kinds = ("png", "pdf") if self._pdf else ("png",)
        self._drawings.append(Drawing(draw, [self.attachment(f"{name}.{kind}") for kind in kinds]))
        return self._drawings[-1].paths[0]

    def show(self, picture: Path, caption: str) -> None:
        pdf = self._pdf and picture.with_suffix(".pdf").name
        self._blocks.append({"kind": "picture", "file": picture.name, "pdf": pdf, "text": caption})

    def link(self, file: Path, text: str) -> None:
        self._blocks.append({"kind": "link", "file": file.name, "text": text})

    def attachment(self, name: str) -> Path:
        """Where to write a further file of the report."""
        self._files.append(f"{self.kind}-{name}")
        return self._folder / self._files[-1]

    def finish(self, title: str, processes: int = 1) -> list[str]:
        """Write the pictures, numbers and page. Gives the names of all files, the page's last."""
        draw_all(self._drawings, processes)
        head = {"format_version": FORMAT_VERSION, "kind": self.kind, "written_by": __version__}
        numbers = head | plain(self.numbers) | {"files": self._files}
        (self._folder / NUMBERS).write_text(json.dumps(numbers, allow_nan=False), "utf-8")
        source = Path(__file__).with_name("page.html").read_text("utf-8")
        page = jinja2.Template(source, autoescape=True, trim_blocks=True).render(
            title=title, blocks=self._blocks, numbers=NUMBERS, **head
        )
        (self._folder / PAGE).write_text(page, "utf-8", errors="backslashreplace")
        return [*self._files, NUMBERS, PAGE]


@contextmanager
def writing_report(
    folder: str | os.PathLike[str], kind: str, title: str, pdf: bool = False, processes: int = 1
) -> Iterator[Report]:
    """Yield a report, which replaces an earlier one of its kind once the block has succeeded.

    Args:
        folder: Where it goes. A folder that holds another page is refused.
        kind: `evaluate` or `explain`.
        title: The page's.
        pdf: Whether each picture is written as PDF too.
        processes: How many draw the pictures.
    """
    folder = Path(folder)
    earlier = _earlier_files(folder, kind)
    for name in (*earlier, NUMBERS, PAGE):
        require_replaceable(folder / name)
    with _made(folder), tempfile.TemporaryDirectory(prefix=".report-", dir=folder) as staging:
        report = Report(kind, Path(staging), pdf)
        yield report
        written = report.finish(title, processes)
        for name in written:
            require_replaceable(folder / name)
        for name in written:
            with replacing(folder / name) as temporary:
                shutil.copyfile(Path(staging, name), temporary)
    for stale in folder.glob(f"{kind}-*"):
        if stale.name in earlier and stale.name not in written:
            stale.unlink()


def read_numbers(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The numbers of the report in `folder`, as they were written. An undefined one is None."""
    path = Path(folder, NUMBERS)
    try:
        numbers = json.loads(path.read_text("utf-8"))
        version = operator.index(numbers["format_version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a tcvn report") from None
    require_known_version(str(path), version, FORMAT_VERSION)
    if not {"kind", "files"} <= numbers.keys():
        raise InputError(f"{path} is not a tcvn report")
    return numbers


def plain(value: Any) -> Any:
    """Dataclasses and arrays as JSON's types."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.where(np.isfinite(value), value, np.array(None)).tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def number(value: float, error: float = math.nan, form: str = ".3f") -> str:
    """For a table: `0.912 ± 0.003`, or a dash if the value is undefined."""
    if not math.isfinite(value):
        return "–"
    text = format(value, form).replace("-", "−")
    return f"{text} ± {error:{form.lstrip('+')}}" if math.isfinite(error) else text


def amount(value: float, error: float = math.nan) -> str:
    """For a table: a sum of weights of any size, to about four digits."""
    size = max(abs(value), error if math.isfinite(error) else 0)
    if not 1e-3 <= size < 1e9:
        return number(value, error, ".4g")
    decimals = (
        0 if float(value).is_integer() and size >= 1 else max(0, 3 - math.floor(math.log10(size)))
    )
    return number(value, error, f",.{decimals}f")


def threshold(score: float, digits: int = 3) -> str:
    """A cut on a score. Close to 1, where rare searches cut, it gets the digits that matter."""
    gap = min(abs(score), abs(1 - score)) or 1
    return number(score, form=f".{min(9, digits + max(0, -math.floor(math.log10(gap)) - 1))}f")


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a folder, and take away again what was made if the block fails."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        with suppress(OSError):  # something else has been put there meanwhile
            for each in missing:
                each.rmdir()
        raise


def _earlier_files(folder: Path, kind: str) -> list[str]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a report needs a folder")
    if not (folder / NUMBERS).exists():
        if (folder / PAGE).exists():
            raise InputError(f"{folder / PAGE} is not a tcvn report; choose another folder")
        return []
    numbers = read_numbers(folder)
    if numbers["kind"] != kind:
        raise InputError(f"{folder} holds a report of tcvn {numbers['kind']}; choose another")
    return numbers["files"]
