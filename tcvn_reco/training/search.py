"""Bayesian search with a Gaussian-process surrogate. Any number of workers share a folder."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import optuna
import torch
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from tcvn_reco import fhicl
from tcvn_reco.errors import Configuration, Error, require_known_version
from tcvn_reco.storage.atomic import write_text
from tcvn_reco.training.api import announce
from tcvn_reco.training.cluster import check_machine
from tcvn_reco.training.folders import claim, protect_results, write_table
from tcvn_reco.training.identity import require_same
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.loop import Diverged
from tcvn_reco.training.run import run_job
from tcvn_reco.training.space import Space
from tcvn_reco.training.stream import Purpose, generator
from tcvn_reco.training.validation import score_of

FORMAT_VERSION = 2
JOURNAL, TABLE, BEST = "study.journal", "trials.csv", "best.fcl"


def tune(space: Space, folder: Path, say: Callable[[str], Any] = announce) -> None:
    """Run trials until the study in `folder` has enough, and write its best job."""
    machine = space.base.machine
    check_machine(machine)
    if machine.devices * machine.nodes > 1:
        raise Configuration("a trial takes one device; start a worker for each device instead")
    torch.set_num_threads(machine.threads)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    claim(folder, "tune", (JOURNAL, TABLE, BEST, "cache", "trials"))
    protect_results(folder, [JOURNAL], (BEST, TABLE))
    worker = _Worker(space, folder, say)
    while worker.run_trial():
        pass
    worker.finish()


class _Journal(JournalFileBackend):
    """A worker that was killed, or found the disk full, may have left half a line at the end."""

    def __init__(self, path: Path, lock: FileLock) -> None:
        super().__init__(str(path), lock)  # type: ignore[arg-type]
        self._path, self._guard = path, lock

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._guard:
            contents = self._path.read_bytes()
            os.truncate(self._path, contents.rfind(b"\n") + 1)
            super().append_logs(logs)


class _Worker:
    """Holds a lock on its trial, so a running trial without one was stopped, and is taken up."""

    def __init__(self, space: Space, folder: Path, say: Callable[[str], Any]) -> None:
        self._space, self._folder, self._say = space, folder, say
        # The system releases this lock if its holder is killed; Optuna's own would stay behind.
        self._lock = FileLock(folder / ".study.lock")
        with self._lock:
            self._study = study = self._open_study()
            stored = study.user_attrs.get("tcvn", {"format_version": FORMAT_VERSION})
            self._version = version = stored["format_version"]
            require_known_version(str(folder), version, FORMAT_VERSION, Error)
            search = space.search.model_dump(mode="json", exclude={"trials", "space"})
            search["space"] = {name: str(each) for name, each in space.distributions().items()}
            identity = Inputs.of(space.base, folder / "cache", version).identity | {
                "search": search
            }
            if "job" in stored:
                require_same(stored["job"], identity, folder, version)
            else:
                study.set_user_attr("tcvn", stored | {"job": identity})

    def _open_study(self) -> optuna.Study:
        path = self._folder / JOURNAL
        try:
            return optuna.create_study(
                storage=JournalStorage(_Journal(path, self._lock)),
                study_name="tcvn",
                direction="maximize",
                load_if_exists=True,
            )
        except (ValueError, KeyError, TypeError, AssertionError) as error:
            raise Error(f"{path} is damaged, or is not a study of tcvn tune") from error

    def run_trial(self) -> bool:
        """Whether there was one to run."""
        with ExitStack() as held:
            with self._lock:
                trial = self._take_stopped(held) or self._take_new(held)
            if trial is None:
                return False
            figures = self._train(trial)
            with self._lock:
                self._record(trial, figures)
                shutil.rmtree(self._folder_of(trial.number), ignore_errors=True)
        return True

    def finish(self) -> None:
        with self._lock:
            best = self._publish()
            running = len(self._trials(TrialState.RUNNING))
            if not running:
                for name in ("cache", "trials"):
                    shutil.rmtree(self._folder / name, ignore_errors=True)
        if running:
            self._say(f"other workers are running the last {running} trial(s)")
        elif best is None:
            raise Error(f"every trial failed; {self._folder / TABLE} says why")
        else:
            self._say(f"the best trial is {best.number}; its job is {self._folder / BEST}")

    def _trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=states or None)

    def _folder_of(self, number: int) -> Path:
        return self._folder / "trials" / str(number)

    def _hold(self, number: int, held: ExitStack) -> None:
        lock = FileLock(self._folder_of(number).with_suffix(".lock"))
        held.enter_context(lock.acquire(timeout=0))

    def _take_stopped(self, held: ExitStack) -> FrozenTrial | None:
        for trial in self._trials(TrialState.RUNNING):
            if "chosen_by" not in trial.user_attrs:  # stopped before it had all its values
                self._study.tell(trial.number, state=TrialState.FAIL)
                continue
            try:
                self._hold(trial.number, held)
            except Timeout:
                continue
            return trial
        return None

    def _take_new(self, held: ExitStack) -> FrozenTrial | None:
        search = self._space.search
        count = len(self._trials(TrialState.RUNNING, TrialState.COMPLETE))
        if count >= search.trials:
            return None
        # A seed for each trial, or every worker would draw the same values.
        seed = int(generator(self._space.base.seed, Purpose.SEARCH, count).integers(2**31))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            self._study.sampler = (
                optuna.samplers.RandomSampler(seed)
                if count < search.randomTrials
                else optuna.samplers.GPSampler(seed=seed, n_startup_trials=1)
            )
        trial = self._study.ask(self._space.distributions())
        trial.set_user_attr("chosen_by", "surrogate" if trial.relative_params else "random")
        self._hold(trial.number, held)
        return self._trials()[trial.number]

    def _train(self, trial: FrozenTrial) -> dict[str, Any]:
        space = self._space
        short: dict[str, Any] = {
            "schedule.passes": space.search.passes,
            "schedule.slicesPerPass": space.search.slicesPerPass,
            "data.test": [],
            "data.cache": space.base.data.cache or str(self._folder / "cache"),
        }
        try:
            job = space.job(space.values(trial.params) | short)
            summary = run_job(job, self._folder_of(trial.number), lambda _: None, self._version)
        except (Diverged, Configuration) as error:  # these values are at fault, not the study
            return {"failure": str(error)}
        figures = {k: v for k, v in summary["best"].items() if k not in ("pass", "step")}
        return {**figures, "cpu_seconds": summary["cpu_seconds"]}

    def _record(self, trial: FrozenTrial, figures: dict[str, Any]) -> None:
        # A failure scores as the worst so far: the surrogate avoids it, and keeps its scale.
        scores = (done.values[0] for done in self._trials(TrialState.COMPLETE))
        score = min(scores, default=0.0) if "failure" in figures else score_of(figures)
        optuna.Trial(self._study, trial._trial_id).set_user_attr("figures", figures)
        self._study.tell(trial.number, score)
        self._publish()
        values = ", ".join(
            f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in trial.params.items()
        )
        outcome = figures.get("failure", f"score {score:.4f}")
        self._say(f"trial {trial.number} ({trial.user_attrs['chosen_by']}): {values}: {outcome}")

    def _publish(self) -> FrozenTrial | None:
        """Write the table and the best job so far, and return that trial."""
        done = self._trials(TrialState.COMPLETE)
        rows = [
            {"trial": each.number, "chosen_by": each.user_attrs["chosen_by"], "score": each.value}
            | each.params
            | each.user_attrs["figures"]
            for each in done
        ]
        write_table(self._folder / TABLE, rows)
        sound = [each for each in done if "failure" not in each.user_attrs["figures"]]
        best = max(sound, key=lambda each: each.values[0], default=None)
        if best:
            job = self._space.job(self._space.values(best.params)).model_dump(mode="json")
            data, model = job["data"], job["model"]
            for split in ("train", "validation", "test"):  # so that it runs from any folder
                data[split] = [*map(_absolute, data[split])]
            data["cache"] = data["cache"] and _absolute(data["cache"])
            if model["start"] not in (None, "demo"):
                model["start"] = _absolute(model["start"])
            head = f"# Trial {best.number} of tcvn tune, which scored {best.value:.4f}.\n"
            write_text(self._folder / BEST, head + fhicl.dumps(job))
        return best


def _absolute(pattern: str) -> str:
    return pattern if "://" in pattern else os.fspath(Path(pattern).absolute())
