"""Gather a job's products in memory, in place of its output files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tcvn_reco.framework.history import Process
from tcvn_reco.framework.inputs import Mask
from tcvn_reco.framework.layout import HISTOGRAM_FILE
from tcvn_reco.framework.output_files import OutputFiles
from tcvn_reco.framework.report import Report
from tcvn_reco.framework.schedule import Schedule
from tcvn_reco.framework.worker import Round


class Collector(OutputFiles):
    def __init__(self, schedule: Schedule, process: Process, report: Report) -> None:
        super().__init__([], schedule, process, report)
        self._fields = {
            product.column(name): (product, name)
            for product in schedule.products
            for name, field in product.fields.items()
            if field.is_array and not field.on_request
        }
        self.per_item = [name for name, (product, _) in self._fields.items() if product.per_item]
        self._chunks: list[Any] = []
        self._writers[HISTOGRAM_FILE].discard()  # the modules keep this run's histograms only

    def write(self, round_: Round, selections: Mapping[str, Mask]) -> None:
        import awkward as ak

        columns = {}
        for column, (product, name) in self._fields.items():
            rows = round_.store.has(product)
            array = ak.Array(round_.store.field(product, name, rows).to_array())
            if not rows.all():
                array = array[ak.mask(np.cumsum(rows) - 1, rows)]
            columns[column] = array
        self._chunks.append(ak.Array(columns))

    def result(self) -> Any:
        import awkward as ak

        if not self._chunks:
            return ak.Array({column: np.empty(0) for column in self._fields})
        return ak.concatenate(self._chunks)
