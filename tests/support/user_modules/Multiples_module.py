import numpy as np

from tcvn_reco.framework import Filter, Parameters


class Multiples(Filter):
    """Passes the entries whose number is a multiple of `of`, and raises on those in `failOn`."""

    class Config(Parameters):
        of: int
        failOn: tuple[int, ...] = ()

    def filter(self, chunk):
        entries = chunk.records.start + np.flatnonzero(chunk.rows)
        if np.isin(entries, self.config.failOn).any():
            raise KeyError("unlucky")
        return entries % self.config.of == 0
