import os
import signal
from pathlib import Path

from tcvn_reco.framework import Analyzer, Parameters


class Signaller(Analyzer):
    """Sends signals to its own process at one entry of one input: always, or the first time."""

    class Config(Parameters):
        signals: list[str]
        entry: int = 0
        input: str = "in.root"
        once: bool = False

    def analyze(self, chunk):
        if (chunk.input.path.name, chunk.records.start) != (self.config.input, self.config.entry):
            return
        marker = Path(self.context.directory, "signalled")
        if self.config.once and marker.exists():
            return
        marker.touch()
        for name in self.config.signals:
            os.kill(os.getpid(), signal.Signals[name])
