"""Keep a number of batch jobs in the queue, replacing those that end."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable
from itertools import count
from typing import Any, cast

from distributed import SchedulerPlugin, SpecCluster

from tcvn_reco.errors import Error
from tcvn_reco.production.batch_systems import SYSTEMS, JobState

SECONDS_BETWEEN_CHECKS = 15.0
_ROUNDS_WITHOUT_A_WORKER = 3


class BatchQueue(SchedulerPlugin):
    """The batch jobs of one production.

    Dask's own clusters notice only the loss of a worker that once connected, and wait for ever
    for a job that was refused, or cancelled in the queue. This asks the batch system.

    Args:
        system: A key of `SYSTEMS`.
        size: The most jobs to have at once.
        cluster: Holds the scheduler that the jobs call back to.
        make_job: Gives dask-jobqueue's job for a worker's name.
        say: Is told when a job ends, or waits for a new reason.
    """

    def __init__(
        self,
        system: str,
        size: int,
        cluster: SpecCluster,
        make_job: Callable[[str], Any],
        say: Callable[[str], None],
    ) -> None:
        self._system, self._size, self._cluster = system, size, cluster
        self._make_job, self._say = make_job, say
        self._jobs: dict[str, Any] = {}
        self._names = (f"tcvn-{number}" for number in count())
        self._said: set[str] = set()
        self._ended_since_a_worker = 0
        self._next_check = time.monotonic() + SECONDS_BETWEEN_CHECKS
        self._scheduler = cast(Any, cluster.scheduler)
        self._scheduler.add_plugin(self, name="tcvn-batch-queue")

    def add_worker(self, scheduler: Any, worker: str) -> None:
        """The scheduler calls this when a worker connects."""
        self._ended_since_a_worker = 0

    def start_jobs(self) -> None:
        """Submit the first jobs. It is an error if the batch system takes none."""
        refusal = self._fill(self._size)
        if not self._jobs:
            raise Error(f"cannot submit to {self._system}: {refusal}")

    def keep_up(self, files_left: int) -> None:
        """Replace the jobs that have ended. Cheap to call often."""
        if time.monotonic() < self._next_check or not files_left:
            return
        try:
            states = SYSTEMS[self._system].states(self._jobs) if self._jobs else {}
        except (OSError, subprocess.SubprocessError) as error:
            self._say_once(f"cannot ask {self._system} about its jobs: {error}")
        else:
            for id_ in list(self._jobs):
                self._follow(id_, states.get(id_, JobState(ended=True)))
        if self._fill(min(self._size, files_left)):
            self._say_once(f"{self._system} refuses more jobs; they will be offered again")
        self._next_check = time.monotonic() + SECONDS_BETWEEN_CHECKS

    def cancel_jobs(self) -> None:
        """Take every job out of the batch system."""
        while self._jobs:
            self._cluster.sync(self._jobs.popitem()[1].close)

    def _follow(self, id_: str, state: JobState) -> None:
        if not state.ended:
            if state.detail:
                self._say_once(f"{self._system} jobs are waiting: {state.detail}")
            return
        self._cluster.sync(self._jobs.pop(id_).close)
        self._say(f"{self._system} job {id_} ended" + (state.detail and f": {state.detail}"))
        self._ended_since_a_worker += 1
        hopeless = self._ended_since_a_worker > _ROUNDS_WITHOUT_A_WORKER * self._size
        if hopeless and not self._scheduler.workers:
            raise Error(
                f"{self._ended_since_a_worker} {self._system} jobs have ended, and none reached "
                f"the scheduler at {self._cluster.scheduler_address}; check --listen, and read "
                "their logs with --batch-option log_directory=logs"
            )

    def _fill(self, size: int) -> Exception | None:
        """Submit jobs until there are `size`, or one is refused. Returns that refusal."""
        while len(self._jobs) < size:
            job = self._make_job(next(self._names))
            try:
                self._cluster.sync(job.start)
            except (OSError, RuntimeError, ValueError) as refusal:
                return refusal
            self._jobs[job.job_id] = job
        return None

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)
