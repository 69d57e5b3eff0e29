"""One pass over a sample's files, which keeps only answers, truth and weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.evaluation.cut_flow import Kept, cut_flow
from tcvn_reco.analysis.evaluation.outcomes import Outcomes
from tcvn_reco.analysis.evaluation.scorers import Scorer
from tcvn_reco.analysis.evaluation.sources import Answers, StoredSource
from tcvn_reco.analysis.evaluation.weighting import (
    Weighting,
    for_entries,
    is_per_prong,
    pot_of,
    recorded_pot,
)
from tcvn_reco.analysis.identity import Census, Digests, key_digests, true_energies
from tcvn_reco.analysis.inputs import Inputs, Progress, measured, visible_energies
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, SliceRange
from tcvn_reco.scoring.declaration import OutputSpec
from tcvn_reco.selection import is_scored
from tcvn_reco.storage import provenance
from tcvn_reco.storage.lineage import refuse_repeats

_CHUNK = 2500


class Collection:
    """What one scorer made of a sample."""

    def __init__(self, scorer: Scorer, inputs: Inputs, weighting: Weighting) -> None:
        self.scorer, self.inputs, self.weighting = scorer, inputs, weighting
        self.used: Counter[Reader] = Counter()
        """The slices taken from each file. Those that its job never read are no part of it."""
        self.keys: list[Digests] = []
        self.true_energies: list[NDArray[np.float32]] = []
        self._prong_cuts: set[str] = set()
        self.without_weight = 0
        """Slices that the cuts remove, and that have no valid weight."""
        self.census = Census()
        self._parts: dict[str, list[Outcomes]] = {}

    @property
    def slices(self) -> int:
        return sum(self.used.values())

    @property
    def not_read(self) -> int:
        return sum(self.inputs.counts[reader] for reader in self.scorer.readers) - self.slices

    @property
    def rejected(self) -> int:
        """The slices that filters removed before these files were written."""
        readers = self.scorer.readers + self.inputs.empty
        return sum(provenance.rejected(reader.provenance, len(reader)) for reader in readers)

    @property
    def records_pot(self) -> bool:
        return all(map(recorded_pot, self.used))

    def pot(self) -> float:
        """The protons on target of these slices. Raises `InputError` if that is unknown."""
        used = dict(self.used) | dict.fromkeys(self.inputs.empty, 0)
        refuse_repeats(list(used), InputError)
        return pot_of(used)

    def outcomes(self, scale: float = 1) -> dict[str, Outcomes]:
        """Those of each output that has any answer, with the weights times `scale`."""
        joined = {name: Outcomes.concatenate(parts) for name, parts in self._parts.items()}
        return {
            name: replace(each, weights=scale * each.weights)
            for name, each in joined.items()
            if not np.isnan(each.answer).all()
        }

    def cut_flow(self, outcomes: Outcomes) -> tuple[list[Kept], Outcomes]:
        """What each cut keeps of an output's entries, and the entries that pass them all."""
        cuts = self.weighting.cuts
        applying = {
            place: cut
            for place, cut in enumerate(cuts)
            if outcomes.spec.per_prong or cut not in self._prong_cuts
        }
        flow = cut_flow(outcomes, applying, self.rejected > 0)
        return flow, outcomes.take(outcomes.cuts_passed == len(cuts))

    def add(self, entries: _Entries, was_read: NDArray[np.bool_]) -> None:
        chunk, source = entries.chunk, self.scorer.source
        answers, numbers = source.answers(chunk), self.slices + np.cumsum(was_read) - 1
        self.used[chunk.reader] += int(was_read.sum())
        self.keys.append(key_digests(chunk)[was_read])
        self.true_energies.append(true_energies(chunk)[was_read])
        self.without_weight += int(np.isnan(entries.weights[was_read]).sum())
        self._prong_cuts = {cut for cut in self.weighting.cuts if is_per_prong(chunk, cut)}
        for position, spec in enumerate(s for s in source.outputs if s.name in answers):
            grouping = spec if spec.classes else source.outputs[spec.per_prong]
            part = entries.outcomes(spec, grouping, answers[spec.name])
            if position == 0:
                scored = is_scored(part.status)
                self.census.add(chunk, part.slices[scored], part.answer[scored])
            part = part.take(was_read[part.slices])
            self._parts.setdefault(spec.name, []).append(replace(part, slices=numbers[part.slices]))


def collect(
    inputs: Inputs,
    scorers: Sequence[Scorer],
    weighting: Weighting,
    columns: Sequence[str] = (),
    progress: Progress | None = None,
) -> list[Collection]:
    """Read the files once for all `scorers`. `columns` are kept for each entry too."""
    inputs.require([*weighting.weights, *weighting.cuts, *columns])
    collections = [Collection(scorer, inputs, weighting) for scorer in scorers]
    for chunk in inputs.chunks(_CHUNK):
        entries = _Entries(chunk, inputs, weighting, columns)
        active = [each for each in collections if chunk.reader in each.scorer.readers]
        stored = [s for each in active if isinstance(s := each.scorer.source, StoredSource)]
        for each in active:
            # Beside stored scores the others take the same slices, so that they can be paired.
            leader = next((s for s in (each.scorer.source, *stored) if s in stored), None)
            each.add(entries, leader.was_read(chunk) if leader else np.ones(len(chunk), bool))
        if progress:
            progress(len(chunk))
    for each in collections:
        each.census.refuse_repeats()
    return collections


class _Entries:
    """What is known of a chunk's slices and prongs, whoever scores them."""

    def __init__(
        self, chunk: SliceRange, inputs: Inputs, weighting: Weighting, columns: Sequence[str]
    ) -> None:
        self.chunk, self._inputs, self._weighting, self._columns = chunk, inputs, weighting, columns
        self.weights = weighting.of_slices(chunk)

    def outcomes(self, spec: OutputSpec, grouping: OutputSpec, answers: Answers) -> Outcomes:
        assert grouping.classes
        labels = self._inputs.truth(self.chunk, grouping)
        number = self._inputs.truth(self.chunk, spec) if spec.number else None
        return Outcomes(
            self._inputs.with_truth(spec),
            grouping.classes,
            *answers,
            true_class=labels.coarse,
            true_fine_class=labels.fine,
            true_number=np.full(len(labels.fine), np.nan)
            if number is None
            else number.astype(float),
            **(self._of_prongs if spec.per_prong else self._of_slices),
        )

    @cached_property
    def _of_slices(self) -> dict[str, NDArray]:
        return self._about("slice", np.arange(len(self.chunk)), self.chunk.get("true_energy"))

    @cached_property
    def _of_prongs(self) -> dict[str, NDArray]:
        owners = np.repeat(np.arange(len(self.chunk)), self.chunk.prong_counts)
        return self._about("prong", owners, self.chunk.per_prong("prong_true_energy"))

    def _about(self, per: str, owners: NDArray, true_energy: NDArray | None) -> dict[str, NDArray]:
        chunk, count = self.chunk, len(owners)
        columns = np.full((count, len(self._columns)), np.nan)
        for position, text in enumerate(self._columns):
            if per == "prong" or not is_per_prong(chunk, text):
                columns[:, position] = measured(for_entries(chunk, text, per), count)
        return {
            "slices": owners,
            "weights": np.nan_to_num(self.weights)[owners],
            "cuts_passed": self._weighting.cuts_passed(chunk, per),
            "true_energy": measured(true_energy, count),
            "visible_energy": measured(visible_energies(chunk, per), count),
            "columns": columns,
        }
