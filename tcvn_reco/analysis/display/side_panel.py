"""Beside a display's maps: the slice's scores and numbers, and the table of its prongs."""

from __future__ import annotations

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tcvn_reco.analysis.display.slice_view import SliceView
from tcvn_reco.analysis.style import INK, SERIES, class_colour, class_label, literal
from tcvn_reco.analysis.style.layout import add_panel, text_width
from tcvn_reco.scoring.outputs import OutputSpec
from tcvn_reco.selection import Status

_MOST_PRONGS = 12
_MOST_CLASSES = 8
_MOST_FURTHER = 3  # outputs, for the slice and for prongs each
_ROW = 0.26  # inches, like all lengths here
_GUTTER = 0.15


def prong_colour(prong: int) -> Any:
    if prong < len(SERIES):
        return SERIES[prong]
    return mpl.colormaps["turbo"](prong * 0.618 % 1)  # golden-ratio steps never repeat


def listed_prongs(view: SliceView) -> list[int]:
    """The prongs that the table has room for: scored ones first, then by energy."""
    order = np.lexsort((-np.nan_to_num(view.prong_energies), ~view.selection.prongs))
    return order[:_MOST_PRONGS].tolist()


def width(view: SliceView) -> float:
    """The room that `draw` needs on a figure's right, in inches."""
    table = sum(map(_column_width, _columns(view))) if len(view.maps.prongs) else 0
    lines = text_width(_further_lines(view))
    return max(table, lines, 3.6 if view.model else 0) + 2 * _GUTTER * bool(table or view.model)


def draw(view: SliceView, figure: Figure, top: float) -> None:
    """Fill that room, from `top` inches down."""
    room, lines = width(view) - 2 * _GUTTER, _further_lines(view)
    top, left = top - _ROW, figure.get_figwidth() - room - _GUTTER
    height = figure.get_figheight() - top - 0.5
    axes = add_panel(figure, left, top, room, height)
    bars = min(len(view.model.event_classes.coarse), _MOST_CLASSES) + 1.5 if view.model else 0
    rows = bars + len(lines) + len(listed_prongs(view)) + 3
    axes.set(xlim=(0, room), ylim=(max(rows, height / _ROW) - 0.5, -0.5))
    axes.set_axis_off()
    if view.model:
        _draw_event_scores(view, axes, room)
    for row, line in enumerate(lines):
        _write(axes, 0, bars + row - 0.3, line, ha="left")
    _list_prongs(view, axes, bars + len(lines) + 0.5 * bool(view.model))


def _write(axes: Axes, x: float, row: float, text: str, **look: Any) -> None:
    axes.text(x, row, text, **{"size": 10, "color": INK, "ha": "center", "va": "center", **look})


def _fill(axes: Axes, x: float, row: float, length: float, **look: Any) -> None:
    axes.add_artist(Rectangle((x, row - 0.42), length, 0.84, linewidth=0, **look))


def _draw_event_scores(view: SliceView, axes: Axes, room: float) -> None:
    assert view.model
    classes, scores = view.model.event_classes.coarse, view.tables["event"][0]
    _write(axes, room / 2, 0, f"Scores of {literal(view.model.path.stem)}", size=11.5)
    if scores[0] < 0:
        _write(axes, room / 2, 2, "not scored")
        return
    left = text_width(map(class_label, classes)) + 0.2
    for row, at in enumerate(sorted(np.argsort(-scores)[:_MOST_CLASSES]), 1):
        length = float(scores[at]) * max(1, room - left - 0.6)
        _write(axes, left - 0.1, row, class_label(classes[at]), ha="right")
        _fill(axes, left, row, length, color=class_colour(classes[at]))
        _write(axes, left + length + 0.05, row, f"{scores[at]:.3f}", ha="left")


def _further(view: SliceView, per: str) -> list[OutputSpec]:
    others = view.model.outputs[2:] if view.model else ()
    return [spec for spec in others if spec.per == per and spec.trained][:_MOST_FURTHER]


def _answer(view: SliceView, spec: OutputSpec, row: int) -> str:
    """A further output's likeliest class or its number, with the truth."""
    first, second = (view.tables[table.name][row] for table in spec.tables)
    true = view.truth_of(spec.name, row)
    if spec.classes:
        text = f"{class_label(spec.classes.coarse[first.argmax()])} {first.max():.2f}"
        return text + (f" (truly {class_label(true)})" if true else "")
    known = true is not None and np.isfinite(true)
    return f"{first:.3g} ± {second:.2g}" + (f" (truly {true:.3g})" if known else "")


def _heading(spec: OutputSpec) -> str:
    unit = f", {spec.number.unit}" if spec.number and spec.number.unit else ""
    return literal(f"{spec.name.removeprefix('prong_')}{unit}")


def _further_lines(view: SliceView) -> list[str]:
    specs = _further(view, "slice") if view.selection.slices[0] else []
    return [f"{_heading(spec)}: {_answer(view, spec, 0)}" for spec in specs]


def _scored_classes(view: SliceView) -> tuple[str, ...]:
    """The classes that have a column each."""
    if not (view.model and view.model.outputs[1].trained):
        return ()
    classes = view.model.prong_classes.coarse
    return classes if len(classes) <= _MOST_CLASSES else ()


def _columns(view: SliceView) -> list[list[str]]:
    """The table's text. Each column starts with its heading."""
    listed, energies, scored = listed_prongs(view), view.prong_energies, view.selection.prongs
    truths = [view.truth_of("prong", prong) for prong in listed]
    columns = [
        ["Prong", *(f"    {prong}" for prong in listed)],
        ["GeV", *(f"{energies[p]:.2f}" if np.isfinite(energies[p]) else "–" for p in listed)],
        ["Truth", *(class_label(truth) if truth else "–" for truth in truths)],
    ]
    for at, name in enumerate(classes := _scored_classes(view)):
        scores = view.tables["prong"][:, at]
        columns.append([class_label(name), *(f"{scores[p]:.2f}" * int(scored[p]) for p in listed)])
    too_many = view.model and view.model.outputs[1].trained and not classes
    for spec in (view.model.outputs[1:2] if view.model and too_many else ()) + (
        *_further(view, "prong"),
    ):
        columns.append([_heading(spec), *(_answer(view, spec, p) * int(scored[p]) for p in listed)])
    return columns


def _column_width(column: list[str]) -> float:
    return max(0.48, text_width(column) + 0.12)


def _list_prongs(view: SliceView, axes: Axes, top: float) -> None:
    listed, columns = listed_prongs(view), _columns(view)
    if not listed:
        _write(axes, 0, top, "No prongs", ha="left")
        return
    edges = np.cumsum([0, *map(_column_width, columns)])
    for centre, column in zip((edges[1:] + edges[:-1]) / 2, columns, strict=True):
        for row, text in enumerate(column):
            _write(axes, centre, top + row, text, size=9.5)
    axes.plot(edges[[0, -1]], [top + 0.5] * 2, color=INK, linewidth=0.8)
    for row, prong in enumerate(listed, 1):
        _fill(axes, 0.03, top + row, 0.2, color=prong_colour(prong))
        if view.selection.prongs[prong]:
            for at, name in enumerate(_scored_classes(view)):
                start, end = edges[3 + at : 5 + at]
                shade = 0.6 * float(view.tables["prong"][prong, at])
                _fill(
                    axes,
                    start + 0.02,
                    top + row,
                    end - start - 0.04,
                    color=class_colour(name),
                    alpha=shade,
                )
        elif len(columns) > 3:
            reason = Status(view.selection.prong_status[prong]).name.lower().replace("_", " ")
            _write(axes, edges[3] + 0.1, top + row, f"not scored: {reason}", size=9, ha="left")
    if more := len(view.maps.prongs) - len(listed):
        _write(axes, 0.03, top + len(listed) + 1, f"and {more} more", ha="left")
