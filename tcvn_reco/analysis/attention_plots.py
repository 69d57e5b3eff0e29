"""Pictures of attention and of leaving prongs out. `by` is `True` or `Predicted`, for each head."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tcvn_reco.analysis.attention import Attention, AttentionByClass
from tcvn_reco.analysis.leave_one_out import LeaveOneOut, LeaveOneOutByClass
from tcvn_reco.analysis.statistics import Tally
from tcvn_reco.analysis.style import DIVERGING, SEQUENTIAL, class_label, styled
from tcvn_reco.analysis.style.layout import Margins, label_outer, panels, text_width
from tcvn_reco.analysis.style.matrix import centred_on_zero, draw_matrix

_LAYERS_IN_A_ROW = 4
_OMISSIONS = "The prong's map is withheld", "Its hits also leave the slice's map"


@styled
def draw_attention_by_class(
    study: AttentionByClass, per_prong: bool = False, by: tuple[str, str] = ("True", "True")
) -> Figure:
    """Figure 5, or with `per_prong` Figure 17, and the same over an even share."""
    event, pairs = (
        (study.event_per_prong, study.pairs_per_prong) if per_prong else (study.event, study.pairs)
    )
    tokens = np.flatnonzero(pairs.count.any(0) | (np.arange(len(study.token_classes)) == 0))
    how = "for each prong" if per_prong else "summed over a slice's prongs of a class"
    heights = [0.44 * count for count in (len(study.event_classes), len(tokens))]
    left = _room_for(study.event_classes + study.token_classes)
    margins = Margins(left=left, right=0.3, between_columns=0.3, between_rows=0.25)
    size = max(4.2, 0.6 * len(tokens)), heights
    figure, grid = panels(2, 2, size, f"Total attention, {how}", margins)
    tables = (
        (event, study.event_classes, np.arange(len(study.event_classes)), f"{by[0]} event class"),
        (pairs, study.token_classes, tokens, f"Attending: {by[1].lower()} class"),
    )
    for row, (tally, names, rows, label) in zip(grid, tables, strict=True):
        for value, axes in enumerate(row):
            _draw_tally(
                axes, tally, value, (rows, names), (tokens, study.token_classes), bool(value)
            )
            axes.set_xlabel(f"Attended to: {by[1].lower()} class")
        row[0].set_ylabel(label)
    grid[0, 0].set_title("Mean ln(attention)")
    grid[0, 1].set_title("Mean ln(attention / even share)")
    label_outer(grid)
    return figure


@styled
def draw_leave_one_out_by_class(
    study: LeaveOneOutByClass, by: tuple[str, str] = ("True", "True")
) -> Figure:
    rows = np.arange(len(study.event_classes)), study.event_classes
    columns = np.flatnonzero(study.changes.count.any(0)), study.prong_classes
    size = max(4.2, 0.6 * len(columns[0])), 0.5 * len(study.event_classes)
    title = "The mean change in the score of the slice's class, without one prong"
    margins = Margins(left=_room_for(study.event_classes), between_columns=0.3)
    figure, grid = panels(1, 2, size, title, margins)
    for value, axes in enumerate(grid[0]):
        _draw_tally(axes, study.changes, value, rows, columns, True, ".3f")
        axes.set(title=_OMISSIONS[value], xlabel=f"Prong left out: {by[1].lower()} class")
    grid[0, 0].set_ylabel(f"{by[0]} event class")
    label_outer(grid)
    return figure


@styled
def draw_attention(found: Attention, index: int = 0, prongs: Sequence[str] | None = None) -> Figure:
    """Each layer's matrix and their product, for one slice. `prongs` labels its prongs."""
    count = found.prong_counts[index]
    labels = ["slice", *(map(str, range(count)) if prongs is None else prongs)]
    matrices = {f"Layer {n}": layer for n, layer in enumerate(found.layers[index], 1)}
    matrices["Product"] = found.total[index]
    columns = min(len(matrices), _LAYERS_IN_A_ROW)
    rows = -(-len(matrices) // columns)
    margins = Margins(top=0.4, between_columns=0.85, between_rows=0.95)
    figure, grid = panels(rows, columns, (2.6, 2.3), margins=margins)
    for axes, (title, matrix) in zip(grid.flat, matrices.items(), strict=False):
        shown, size = matrix[: count + 1, : count + 1], min(10, 48 / (count + 1))
        draw_matrix(axes, shown, labels, labels, cmap=SEQUENTIAL, norm=Normalize(0, 1), size=size)
        axes.set(title=title, xlabel="Attended to", ylabel="Attending")
    for axes in grid.flat[len(matrices) :]:
        axes.remove()
    return figure


@styled
def draw_leave_one_out(
    found: LeaveOneOut, classes: Sequence[str], index: int = 0, prongs: Sequence[str] | None = None
) -> Figure:
    """Each prong's effect on one slice's scores. `classes` are the coarse event classes."""
    first, count = found.prong_counts[:index].sum(), found.prong_counts[index]
    labels = list(map(str, range(count))) if prongs is None else prongs
    scores = zip(classes, found.scores[index], strict=True)
    columns = [f"{class_label(name)}\n{score:.3f}" for name, score in scores]
    changes = np.stack([found.withheld, found.erased])[:, first : first + count]
    size = (
        max(4.2, len(classes) * (0.3 + text_width(map(class_label, classes)))),
        0.42 * max(count, 3),
    )
    figure, grid = panels(1, 2, size, "Change of score", Margins(bottom=0.8, between_columns=0.5))
    for axes, values, title in zip(grid[0], changes, _OMISSIONS, strict=True):
        scale = centred_on_zero(changes)
        draw_matrix(axes, values, labels, columns, cmap=DIVERGING, norm=scale, form="+.3f")
        axes.set(title=title, xlabel="Event class, and its score with every prong")
    grid[0, 0].set_ylabel("Prong left out")
    return figure


def _draw_tally(
    axes: Axes,
    tally: Tally,
    value: int,
    rows: tuple[NDArray[np.int64], Sequence[str]],
    columns: tuple[NDArray[np.int64], Sequence[str]],
    signed: bool,
    form: str = ".2f",
) -> None:
    """`rows` and `columns` are the positions to show, and the names of all."""
    cells = np.ix_(rows[0], columns[0])
    means, counts = tally.reliable_mean[..., value][cells], tally.count[cells]

    known = means[np.isfinite(means)]
    plain = Normalize(known.min(), known.max()) if len(known) else Normalize(-1, 0)
    cmap, norm = (DIVERGING, centred_on_zero(means)) if signed else (SEQUENTIAL, plain)
    down, across = ([class_label(names[at]) for at in shown] for shown, names in (rows, columns))
    draw_matrix(axes, means, down, across, cmap=cmap, norm=norm, form=form, counts=counts, size=8.5)


def _room_for(classes: Sequence[str]) -> float:
    return 0.55 + text_width(map(class_label, classes))
