"""Draws a report's pictures, which takes most of its time, on several cores."""

from __future__ import annotations

import multiprocessing
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from tcvn_reco.analysis.style import write


class Drawing(NamedTuple):
    """A picture that is yet to be drawn, and its files."""

    draw: Callable[[], Figure]
    paths: Sequence[Path]

    def finish(self) -> None:
        figure = self.draw()
        for path in self.paths:
            write(figure, path, path.suffix[1:])


_inherited: list[Drawing] = []


def draw_all(drawings: Sequence[Drawing], processes: int) -> None:
    """Matplotlib holds the interpreter's lock, so threads would not help.

    Forked processes inherit the results and the imports. Only Linux forks safely.
    """
    if min(processes, len(drawings)) < 2 or sys.platform != "linux":
        for drawing in drawings:
            drawing.finish()
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(min(processes, len(drawings)), context, _start, (drawings,)) as pool:
        list(pool.map(_finish, range(len(drawings))))


def _start(drawings: Sequence[Drawing]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent cancels what is left
    _inherited.extend(drawings)


def _finish(position: int) -> None:
    _inherited[position].finish()
