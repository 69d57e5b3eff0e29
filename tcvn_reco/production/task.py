"""The unit of a production: the whole job, on one input."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tcvn_reco.errors import Configuration, Error
from tcvn_reco.framework import Job, Report, configure
from tcvn_reco.framework.errors import Interrupted, explain
from tcvn_reco.storage.urls import Url

_MODEL_PATH = "FW_SEARCH_PATH"


class Result(NamedTuple):
    input: Path | Url
    report: Report
    failure: str | None = None


@dataclass(frozen=True)
class Task:
    """All that a worker needs to make the job again. It must see the same files as we do."""

    config: dict[str, Any]
    module_path: list[Path]
    start: Path
    """Our working directory, where the names of inputs start."""
    directory: Path
    fingerprint: str
    model_path: str | None
    """Our FW_SEARCH_PATH, which a worker need not have inherited."""

    @classmethod
    def of(cls, job: Job) -> Task:
        config = configure(job.config)
        config["source"] = {**config["source"], "fileNames": []}
        where = job.plugins.search_path, Path.cwd(), job.directory.absolute()
        return cls(config, *where, job.provenance.fingerprint, os.environ.get(_MODEL_PATH))

    def __call__(self, input_: Path | Url) -> Result:
        job = None
        if self.model_path is not None:
            os.environ[_MODEL_PATH] = self.model_path
        try:
            job = Job(
                self.config,
                module_path=self.module_path,
                directory=self.directory,
                inputs=self.start / input_,
            )
            if job.provenance.fingerprint != self.fingerprint:
                raise Configuration(
                    "the worker has another model, module or version of tcvn-reco than the "
                    "production began with"
                )
            return Result(input_, job.run())
        except Interrupted:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, Error) else explain(error)
            return Result(input_, job.report if job else Report(), cause)
