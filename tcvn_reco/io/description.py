"""The settings that say how to read a file, for every job and command."""

from __future__ import annotations

import os
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import Field

from tcvn_reco import jobfiles
from tcvn_reco.errors import Configuration
from tcvn_reco.io.errors import reading
from tcvn_reco.io.formats import open_reader
from tcvn_reco.io.reader import Reader
from tcvn_reco.parameters import Parameters, validate
from tcvn_reco.storage.exposure import ExposureRule
from tcvn_reco.storage.urls import Url

_HOMES = ("source", "data")  # in a job for `run`, and in one for `train`


class Description(Parameters):
    """How event files are laid out. A table of settings that reads files derives from this."""

    tree: str | None = Field(
        default=None, description="The tree, or an h5caf's vertex prefix, if the file has several"
    )
    branches: dict[str, str | None] = Field(
        default={},
        description="Our names, each with the file's branch or an expression over its branches, "
        'as in { hit_energy: "hitE / 1000" }; @nil hides a name',
    )
    mapScale: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="Stored maps are multiplied by this"
    )
    checkInput: bool = Field(default=True, description="Refuse input that does not fit the model")
    exposure: tuple[str, ...] = Field(
        default=(), description="More names to sum as exposure, with * and ?"
    )
    notExposure: tuple[str, ...] = Field(default=(), description="Names never to sum as exposure")

    @staticmethod
    def of_job(path: str | os.PathLike[str]) -> Description:
        """The description in a job file's `source` or `data`, or else at its top level."""
        job = jobfiles.read_job(path).to_dict()
        home = next((name for name in _HOMES if name in job), None)
        if home is None:
            return validate(Description, job, os.fspath(path))
        # A misspelt or misplaced setting must not be passed over with the table's other settings.
        names = list(Description.model_fields)
        if misplaced := [name for name in names if name in job]:
            raise Configuration(f'{path}: "{misplaced[0]}" belongs in {home}')
        table = jobfiles.table_at(job, home)
        ours = {name: table[name] for name in table if get_close_matches(name, names, cutoff=0.8)}
        return validate(Description, ours, f"{path}: {home}")

    def open(self, path: str | os.PathLike[str] | Url) -> Reader:
        """Open an event file or URL with this description."""
        reader = open_reader(path, tree=self.tree, branches=self.branches, map_scale=self.mapScale)
        reader.checks_fit = self.checkInput
        reader.exposure_rule = ExposureRule(self.exposure, self.notExposure)
        return reader

    def wrap(self, arrays: Any) -> Reader:
        """Read an awkward array of records, or a mapping of columns, as if it were a tree."""
        from tcvn_reco.io.arrays import ArrayReader

        with reading(ArrayReader.PATH):
            reader = ArrayReader(arrays, self.branches).by_slice()
        reader.checks_fit = self.checkInput
        return reader

    def over(self, table: Mapping[str, Any]) -> dict[str, Any]:
        """A job's table with the settings that were given here. Branches change one by one."""
        given = self.model_dump(include=set(Description.model_fields), exclude_unset=True)
        if "branches" in given:
            given["branches"] = {**jobfiles.table_at(table, "branches"), **self.branches}
        return {**table, **given}
