"""Every study of what a model looks at, in one pass over some files: `tcvn explain`."""

from __future__ import annotations

import csv
import heapq
from collections.abc import Iterable
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.attention import AttentionByClass, attention
from tcvn_reco.analysis.display.slice_view import SliceView, view_slice
from tcvn_reco.analysis.geometry import GeometrySource, fitting_geometry, load_geometry
from tcvn_reco.analysis.inputs import File, Inputs, Progress, most_specific, specific_names
from tcvn_reco.analysis.leave_one_out import LeaveOneOut, LeaveOneOutByClass, leave_one_out
from tcvn_reco.analysis.network import frozen
from tcvn_reco.analysis.saliency import Smoothing
from tcvn_reco.analysis.saliency.aligned_study import AlignedStudy, Origin
from tcvn_reco.errors import InputError
from tcvn_reco.io import NO_CLASS, Chunk, Labels, Reader
from tcvn_reco.maps import offsets_of
from tcvn_reco.modelfile import ModelSource
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.selection import Selection

_CHUNK = 100
_SLICES_TO_TELL = 1000
_EXAMPLE_PRONGS = 3
_PRONG_TRUTH = ("prong_true_pdg", "prong_true_label3d", "prong_true_target")


class Case(NamedTuple):
    """A slice, or one of its prongs, for the gallery."""

    score: float
    """Of the predicted class."""
    predicted: str
    truth: str | None
    reader: Reader
    entry: int
    prong: int | None


class Explanation:
    """The results of `explain`. A head without truth is grouped by predicted class."""

    def __init__(
        self,
        inputs: Inputs,
        model: ModelSource,
        origin: Origin,
        geometry: GeometrySource | None,
        smoothing: Smoothing,
        gallery: int,
        seed: int,
    ) -> None:
        self.inputs, self.classifier, self.network = inputs, Classifier(model), frozen(model)
        info, self._gallery_size = self.classifier.info, gallery
        names = info.event.coarse, specific_names(info.prong)
        self.attention = AttentionByClass(*names)
        self.residual = AttentionByClass(*names)
        """The same for `Attention.with_residuals`."""
        self.leave_one_out = LeaveOneOutByClass(*names)
        self.saliency = AlignedStudy(self.network, origin, smoothing, seed)
        self.gallery: dict[str, list[Case]] = {"event": [], "prong": []}
        """The most confident mistakes; without truth, the least confident answers."""
        self.example: tuple[Reader, int] | None = None
        """An early slice with a few prongs and many hits."""
        self.counts = dict.fromkeys(("slices", "scored_slices", "prongs", "scored_prongs"), 0)
        self.has_truth = {"event": True, "prong": True}
        self.geometries = {}
        self.not_aligned: dict[str, str] = {}
        """The files that are not in `saliency`, each with the cause."""
        given = None if geometry is None else load_geometry(geometry)
        for reader in inputs.readers:
            with reader:
                reader.require_maps(info.map_shape)
                self.geometries[reader] = given or fitting_geometry(reader, info.map_shape)
                self._look_for_truth(reader.read(0, _SLICES_TO_TELL))
            if cause := self.saliency.obstacle(reader, self.geometries[reader]):
                self.not_aligned[str(reader.path)] = cause

    def _look_for_truth(self, chunk: Chunk) -> None:
        """By the labels and not the columns, which files of real data may have but not fill."""
        info = self.classifier.info
        events = self.inputs.event_labels(chunk, info.event).coarse
        self.has_truth["event"] &= bool((events != NO_CLASS).any())
        if chunk.reader.has_prong_maps and chunk.prong_counts.any():
            prongs = most_specific(self.inputs.prong_labels(chunk, info.prong), info.prong)
            # A cosmic slice's truth labels its prongs too, with no truth of their own.
            own = self.inputs.prong_truth or any(name in chunk for name in _PRONG_TRUTH)
            self.has_truth["prong"] &= bool(own and (prongs != NO_CLASS).any())

    def view(self, reader: Reader, entry: int) -> SliceView:
        with reader:
            return view_slice(self.inputs, reader, entry, self.classifier, self.geometries[reader])

    def add(self, chunk: Chunk, table: TextIO | None) -> None:
        info, chosen = self.classifier.info, chunk.select(self.classifier.info.map_shape)
        batch = chosen.batch
        sizes = len(chunk), len(batch), len(chosen.prongs), len(batch.prongs)
        for name, size in zip(self.counts, sizes, strict=True):
            self.counts[name] += size
        if not len(batch):
            return
        scores, entries = (
            self.classifier.predict(batch),
            chunk.start + np.flatnonzero(chosen.slices),
        )
        events = scores.event.argmax(1)
        prongs = Labels.from_fine(scores.prongs.argmax(1), info.prong)
        if self.has_truth["event"]:
            events = self.inputs.event_labels(chunk, info.event).coarse[chosen.slices]
        if self.has_truth["prong"]:
            prongs = self.inputs.prong_labels(chunk, info.prong)[chosen.prongs]
        specific = most_specific(prongs, info.prong)

        attended, omitted = attention(self.network, batch), leave_one_out(self.network, batch)
        self.attention.add(attended, events, specific)
        self.residual.add(attended.with_residuals(), events, specific)
        self.leave_one_out.add(omitted, attended.to_prongs, events, specific)
        geometry = self.geometries[chunk.reader]
        if geometry and str(chunk.reader.path) not in self.not_aligned:
            predicted = scores.prongs_coarse.argmax(1)
            self.saliency.add(chunk, chosen, geometry, prongs.coarse, predicted)

        places = np.stack([entries[batch.prong_owners], _stored_positions(chunk, chosen)], 1)
        self._offer("event", scores.event, events, chunk.reader, entries[:, None])
        self._offer("prong", scores.prongs_coarse, prongs.coarse, chunk.reader, places)
        if self.example is None:
            typical = np.abs(batch.prong_counts - _EXAMPLE_PRONGS) + 1 / batch.slices.sizes
            self.example = chunk.reader, int(entries[typical.argmin()])
        if table:
            self._write_rows(table, chunk.reader, places, specific, attended.to_prongs, omitted)

    def _offer(
        self, head: str, scores: NDArray, truth: NDArray[np.int64], reader: Reader, places: NDArray
    ) -> None:
        """`places` has each candidate's entry and, for a prong, its position."""
        names, judged = getattr(self.classifier.info, head).coarse, self.has_truth[head]
        predicted = scores.argmax(1)
        wanted = (truth != NO_CLASS) & ((predicted != truth) | (not judged))
        cases = [
            Case(
                float(scores[at, predicted[at]]),
                names[predicted[at]],
                names[truth[at]] if judged else None,
                reader,
                int(places[at, 0]),
                int(places[at, 1]) if head == "prong" else None,
            )
            for at in np.flatnonzero(wanted)
        ]
        choose = heapq.nlargest if judged else heapq.nsmallest
        ranked = choose(self._gallery_size, self.gallery[head] + cases, key=lambda case: case.score)
        self.gallery[head] = ranked

    def table_header(self) -> list[str]:
        kind = "true_class" if self.has_truth["prong"] else "predicted_class"
        classes = self.classifier.info.event.coarse
        changes = [f"{how}_{name}" for how in ("withheld", "erased") for name in classes]
        return ["file", "entry", "prong", kind, "attention", *changes]

    def _write_rows(
        self,
        table: TextIO,
        reader: Reader,
        places: NDArray[np.int64],
        classes: NDArray[np.int64],
        attended: NDArray,
        omitted: LeaveOneOut,
    ) -> None:
        names, file = (*self.leave_one_out.prong_classes, ""), self.inputs.readers.index(reader)
        values = np.column_stack([attended, omitted.withheld, omitted.erased])
        csv.writer(table).writerows(
            [file, *place, names[position], *(f"{value:.4g}" for value in row)]
            for place, position, row in zip(places, classes, values, strict=True)
        )


def explain(
    files: Inputs | File | Iterable[File],
    model: ModelSource,
    *,
    origin: Origin = "vertex",
    geometry: GeometrySource | None = None,
    smoothing: Smoothing | None = None,
    gallery: int = 3,
    seed: int = 0,
    table: TextIO | None = None,
    progress: Progress | None = None,
) -> Explanation:
    """Memory does not grow with the files. `table` gets a CSV row for every scored prong."""
    inputs = Inputs.of(files)
    result = Explanation(inputs, model, origin, geometry, smoothing or Smoothing(), gallery, seed)
    if table:
        csv.writer(table).writerow(result.table_header())
    for chunk in inputs.chunks(_CHUNK):
        result.add(chunk, table)
        if progress:
            progress(len(chunk))
    if not result.counts["scored_slices"]:
        raise InputError("no slice has a map to score")
    return result


def _stored_positions(chunk: Chunk, chosen: Selection) -> NDArray[np.int64]:
    """Each scored prong's position among all of its slice's."""
    firsts = np.repeat(offsets_of(chunk.prong_counts)[:-1], chunk.prong_counts)
    return (np.arange(len(firsts)) - firsts)[chosen.prongs]
