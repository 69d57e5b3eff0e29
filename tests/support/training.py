"""Training jobs that take a fraction of a second."""

import csv
from copy import deepcopy
from dataclasses import asdict

import numpy as np
from click.testing import CliRunner
from support.models import TINY

from tcvn_reco import Classifier, fhicl
from tcvn_reco.cli import main
from tcvn_reco.io import open_reader
from tcvn_reco.model import ModelConfig
from tcvn_reco.parameters import validate
from tcvn_reco.scoring.declaration import Declaration, ProngChoice
from tcvn_reco.training.api import read_job
from tcvn_reco.training.config import Training
from tcvn_reco.training.loop import Loop
from tcvn_reco.training.run import run_job

_SETTINGS = {
    name: value for name, value in asdict(TINY).items() if value != asdict(ModelConfig())[name]
}
QUICK = {
    "model.preset": "paper",
    "model.settings": _SETTINGS | {"log_pixels": True, "pixel_scale": 0.25, "dropout": 0.1},
    "schedule.passes": 2,
    "schedule.batchSize": 16,
    "schedule.warmupSteps": 2,
}


def table(files, changes=(), job="tcvn_train.fcl"):
    data = {"data.train": [str(files.train)], "data.validation": [str(files.validation)]}
    return read_job(job, deepcopy(QUICK) | data | dict(changes))


def make_job(files, changes=(), job="tcvn_train.fcl"):
    return validate(Training, table(files, changes, job))


def run(files, folder, changes=(), job="tcvn_train.fcl", say=lambda line: None):
    return run_job(make_job(files, changes, job), folder, say)


def after_each_step(monkeypatch, action):
    """Call `action(steps done)` inside each step, as a signal might come."""
    log = Loop._log
    monkeypatch.setattr(Loop, "_log", lambda loop, row: (action(loop._state.step), log(loop, row)))


def write_job(path, files, changes=(), job="tcvn_train.fcl"):
    path.write_text(fhicl.dumps(table(files, changes, job)))
    return path


def tcvn(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


def rows_of(path, but=("cpu_seconds",)):
    with path.open() as file:
        return [{k: v for k, v in row.items() if k not in but} for row in csv.DictReader(file)]


def engine_recalls(model, path, max_prongs=10):
    """Mean per-class recall of events and of prongs, without the training code."""
    with open_reader(path) as reader:
        chunk = reader.read()
        chosen, truth = chunk.select(Declaration(prong_choice=ProngChoice(max_prongs))), chunk.truth
    scores, recalls = Classifier(model).predict(chosen.batch), []
    for true, scored, own in (
        (truth.event.coarse, chosen.slices, scores.event),
        (truth.prongs.coarse, chosen.prongs, scores.prongs_coarse),
    ):
        guess = np.full(len(true), -1)
        guess[scored] = own.argmax(1)
        recalls.append(np.mean([np.mean(guess[true == c] == c) for c in set(true) - {-1}]))
    return recalls
