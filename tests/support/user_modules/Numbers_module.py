import numpy as np

from tcvn_reco.framework import Parameters, Producer


class Numbers(Producer):
    """Puts each record's entry number plus an offset, and raises on the entries in `failOn`."""

    class Config(Parameters):
        offset: int = 0
        failOn: tuple[int, ...] = ()

    def setup(self):
        self.produces(value="int32")
        self.produces("prong", owner="int32")

    def produce(self, chunk):
        entries = chunk.records.start + np.flatnonzero(chunk.rows)
        chunk.count("records", len(chunk))
        chunk.put(value=entries + self.config.offset)
        chunk.put("prong", owner=np.repeat(entries, chunk.item_counts))
        if np.isin(entries, self.config.failOn).any():
            raise KeyError("unlucky")
