"""What a run shows in its folder: the best model and the logs. All follow from the checkpoint."""

from __future__ import annotations

import copy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tcvn_reco.training.checkpoint import Checkpoint, Row
from tcvn_reco.training.curves import draw_curves
from tcvn_reco.training.folders import write_table
from tcvn_reco.training.inputs import Inputs

MODEL, BOARD = "model.safetensors", "tensorboard"
LOGS = "passes.csv", "steps.csv", "curves.png"


class Record:
    """Writes a run's files, and TensorBoard's too where that is installed."""

    def __init__(self, inputs: Inputs, folder: Path) -> None:
        self._inputs, self._folder = inputs, folder
        self._board: Any = None
        self._logged_step = -1
        self._saved_best: Row = {}

    def publish(self, state: Checkpoint) -> None:
        """Bring every file up to date with a state that has been validated at least once."""
        if state.best != self._saved_best:
            self._save_model(state)
            self._saved_best = state.best
        passes, steps, curves = (self._folder / name for name in LOGS)
        write_table(passes, state.passes)
        write_table(steps, state.steps)
        outputs = [spec.name for spec in self._inputs.network.config.outputs]
        draw_curves(state.steps, state.passes, outputs, curves)
        if find_spec("tensorboard"):
            self._log_to_board(state)

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _save_model(self, state: Checkpoint) -> None:
        best = copy.deepcopy(self._inputs.network).cpu()
        best.load_state_dict(state.best_weights)
        if self._inputs.config_at_start and not state.best["pass"]:
            best.config = self._inputs.config_at_start
        priors = {spec.name: spec.prior for spec in best.config.outputs if spec.prior}
        best.notes = {"training": {**state.identity, "best": state.best, "class_prior": priors}}
        best.save(self._folder / MODEL)

    def _log_to_board(self, state: Checkpoint) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A resumed run writes all its rows again, and purging hides the earlier copies.
        self._board = self._board or SummaryWriter(self._folder / BOARD, purge_step=0)
        for split, rows in (("training", state.steps), ("validation", state.passes)):
            for row in rows:
                if row["step"] > self._logged_step:
                    for name in sorted(row.keys() - {"step"}):
                        self._board.add_scalar(f"{split}/{name}", row[name], row["step"])
        self._logged_step = int(state.passes[-1]["step"])
        self._board.flush()


def describe(figures: Row) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in figures.items())
