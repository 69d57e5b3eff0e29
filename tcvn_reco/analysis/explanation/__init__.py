"""Every study of what a model looks at, in one pass over some files: `tcvn explain`."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from functools import cache
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.attention import AttentionByClass, attention
from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.display.slice_view import SliceView, view_slice
from tcvn_reco.analysis.explanation.gallery import Case, extended
from tcvn_reco.analysis.geometry import GeometrySource, fitting_geometry, load_geometry
from tcvn_reco.analysis.identity import Census
from tcvn_reco.analysis.inputs import (
    Files,
    Inputs,
    Progress,
    entry_and_slice,
    most_specific,
    specific_names,
)
from tcvn_reco.analysis.leave_one_out import LeaveOneOut, LeaveOneOutByClass, leave_one_out
from tcvn_reco.analysis.network import Tokens, frozen
from tcvn_reco.analysis.saliency import Smoothing
from tcvn_reco.analysis.saliency.aligned_study import AlignedStudy, Origin
from tcvn_reco.classes import NO_CLASS, Labels
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, SliceRange
from tcvn_reco.modelfile import ModelSource
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.scoring.fit import check_fit
from tcvn_reco.selection import Selection
from tcvn_reco.values import offsets_of

_CHUNK = 250
_SLICES_TO_TELL = 1000
_EXAMPLE_PRONGS, _EXAMPLE_PIXELS = 3, 100
_PRONG_TRUTH = ("prong_true_pdg", "prong_true_label3d", "prong_true_target")


class Explanation(Brief):
    """The results of `explain`. An output without truth is grouped by predicted class."""

    def __init__(
        self,
        inputs: Inputs,
        model: ModelSource,
        origin: Origin,
        geometry: GeometrySource | None,
        smoothing: Smoothing,
        gallery: int,
        seed: int,
        threads: int,
    ) -> None:
        self.inputs, self.network, self.classifier = inputs, frozen(model), Classifier(model)
        info = self.classifier.info
        names = info.event_classes.coarse, specific_names(info.prong_classes)
        self.attention = AttentionByClass(*names)
        self.residual = AttentionByClass(*names)
        """The same for `Attention.with_residuals`."""
        self.leave_one_out = LeaveOneOutByClass(*names)
        self.saliency = AlignedStudy(self.network, origin, smoothing, seed, threads)
        self._gallery_size, self._census = gallery, Census()
        self.gallery: dict[str, list[Case]] = {
            spec.name: [] for spec in info.outputs if spec.classes and spec.trained
        }
        """Each output's most confident mistakes; without truth, its least confident answers."""
        self.example: SliceView | None = None
        """An early slice with a few prongs and a middling number of hits."""
        self.counts = dict.fromkeys(("slices", "scored_slices", "prongs", "scored_prongs"), 0)
        self.has_truth = {spec.name: True for spec in info.outputs if spec.classes}
        self.geometries = {}
        self.not_aligned: dict[str, str] = {}
        """The files that are not in `saliency`, each with the cause."""
        given = None if geometry is None else load_geometry(geometry)
        for reader in inputs.in_turn():
            check_fit(reader, info)
            self.geometries[reader] = given or fitting_geometry(reader, info)
            self._look_for_truth(reader.read(0, _SLICES_TO_TELL))
            if cause := self.saliency.obstacle(reader, self.geometries[reader]):
                self.not_aligned[str(reader.path)] = cause

    @property
    def relates_prongs(self) -> bool:
        """Whether the model lets prongs inform the event's scores."""
        return not self.network.config.prong_choice.alone

    def _look_for_truth(self, chunk: SliceRange) -> None:
        """By the labels and not the columns, which files of real data may have but not fill."""
        has_prongs = chunk.reader.has_prong_maps and chunk.prong_counts.any()
        for name in self.has_truth:
            spec = self.inputs.with_truth(self.classifier.info.output(name))
            if has_prongs or not spec.per_prong:
                labels = self.inputs.truth(chunk, spec)
                # A cosmic slice's truth labels its prongs too, with no truth of their own.
                own = spec.truth or not spec.per_prong or any(n in chunk for n in _PRONG_TRUTH)
                known = (np.maximum(labels.fine, labels.coarse) != NO_CLASS).any()
                self.has_truth[name] &= bool(own and known)

    def add(self, chunk: SliceRange, table: TextIO | None) -> None:
        """Study one more chunk. `table` gets a CSV row for each scored prong."""
        info, chosen = self.classifier.info, chunk.select(self.classifier.info)
        batch, slices = chosen.batch, np.flatnonzero(chosen.slices)
        sizes = len(chunk), len(batch), len(chosen.prongs), len(batch.prongs)
        for name, size in zip(self.counts, sizes, strict=True):
            self.counts[name] += size
        if not len(batch):
            return
        tokens, geometry = Tokens.of(self.network, batch), self.geometries[chunk.reader]
        tables = self.network.tables(tokens.classify(self.network))
        scores = {name: each.numpy() for name, each in tables.items()}
        labels = {name: self._labels(chunk, chosen, name, scores) for name in self.has_truth}
        self._census.add(chunk, slices, scores["event"])
        places = np.stack([slices[batch.prong_owners], _stored_positions(chunk, chosen)], 1)

        if self.relates_prongs:
            events, prongs = (
                labels["event"].coarse,
                most_specific(labels["prong"], info.prong_classes),
            )
            attended = attention(self.network, batch, tokens)
            omitted = leave_one_out(self.network, batch, tokens)
            self.attention.add(attended, events, prongs)
            self.residual.add(attended.with_residuals(), events, prongs)
            self.leave_one_out.add(omitted, attended.to_prongs, events, prongs)
            if table:
                entries = places + np.array([chunk.start, 0])
                self._write_rows(table, chunk.reader, entries, prongs, attended.to_prongs, omitted)
        if geometry and str(chunk.reader.path) not in self.not_aligned:
            predicted = scores["prong"].argmax(1)
            self.saliency.add(chunk, chosen, geometry, labels["prong"].coarse, predicted, tokens)

        @cache
        def view(position: int) -> SliceView:
            return view_slice(self.inputs, chunk, position, self.classifier, geometry)

        for name, cases in self.gallery.items():
            spec, truth = info.output(name), labels[name].coarse if self.has_truth[name] else None
            where = places if spec.per_prong else slices[:, None]
            self.gallery[name] = extended(
                cases, self._gallery_size, spec, scores[name], truth, where, view
            )
        if self.example is None:
            typical = (
                np.abs(batch.prong_counts - _EXAMPLE_PRONGS)
                + np.abs(batch.slices.sizes - _EXAMPLE_PIXELS) / 1000
            )
            self.example = view(int(slices[typical.argmin()]))

    def finish(self) -> None:
        """Refuse a study of nothing, or one that counted slices twice."""
        self._census.refuse_repeats()
        if not self.counts["scored_slices"]:
            raise InputError("no slice has a map to score")

    def _labels(
        self, chunk: SliceRange, chosen: Selection, name: str, scores: Mapping[str, NDArray]
    ) -> Labels:
        """The true classes of what was scored, or else the predicted ones."""
        spec = self.classifier.info.output(name)
        if self.has_truth[name]:
            return self.inputs.truth(chunk, spec)[
                chosen.prongs if spec.per_prong else chosen.slices
            ]
        assert spec.classes
        fine = Labels.from_fine(scores[spec.tables[1].name].argmax(1), spec.classes)
        return fine if spec.per_prong else Labels(fine.fine, scores[name].argmax(1))

    def table_header(self) -> list[str]:
        kind = "true_class" if self.has_truth["prong"] else "predicted_class"
        classes = self.classifier.info.event_classes.coarse
        changes = [f"{how}_{name}" for how in ("withheld", "erased") for name in classes]
        return ["file", "entry", "prong", kind, "attention", *changes, "slice"]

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
        writer = csv.writer(table)
        for (position, prong), kind, row in zip(places.tolist(), classes, values, strict=True):
            entry, number = entry_and_slice(reader, position)
            writer.writerow([file, entry, prong, names[kind], *(f"{v:.4g}" for v in row), number])


def explain(
    files: Files,
    model: ModelSource,
    *,
    origin: Origin = "vertex",
    geometry: GeometrySource | None = None,
    smoothing: Smoothing | None = None,
    gallery: int = 3,
    seed: int = 0,
    threads: int = 1,
    table: TextIO | None = None,
    progress: Progress | None = None,
) -> Explanation:
    """Study attention, leaving prongs out, saliency and mistakes. Only sums are kept.

    Args:
        files: Paths, or an `Inputs`.
        model: A model file, or `"demo"`.
        origin: Of aligned saliency: the slice's `vertex`, or each prong's `start`.
        geometry: A known geometry's name, a FHiCL file or its fields; by default the one that fits.
        smoothing: How prongs are blurred for saliency.
        gallery: How many mistakes to keep for each output of classes.
        seed: Of the noise in the smoothing.
        threads: Share the prongs whose saliency is taken. Results do not depend on it.
        table: Gets a CSV row for every scored prong.
        progress: Called with each number of finished slices.
    """
    inputs = Inputs.of(files)
    result = Explanation(
        inputs, model, origin, geometry, smoothing or Smoothing(), gallery, seed, threads
    )
    if table:
        csv.writer(table).writerow(result.table_header())
    for chunk in inputs.chunks(_CHUNK):
        result.add(chunk, table)
        if progress:
            progress(len(chunk))
    result.finish()
    return result


def _stored_positions(chunk: SliceRange, chosen: Selection) -> NDArray[np.int64]:
    """Each scored prong's position among all of its slice's."""
    firsts = np.repeat(offsets_of(chunk.prong_counts)[:-1], chunk.prong_counts)
    return (np.arange(len(firsts)) - firsts)[chosen.prongs]
