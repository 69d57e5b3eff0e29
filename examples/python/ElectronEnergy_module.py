import awkward as ak

from tcvn_reco.framework import Chunk, InputTag, Parameters, Producer


class ElectronEnergy(Producer):
    """Adds up the energy of each slice's electron-like prongs."""

    class Config(Parameters):
        prongs: InputTag = "tcvn:prong"
        minScore: float = 0.5

    def setup(self) -> None:
        self.consumes(self.config.prongs, "electronid")
        self.reads("prong_energy")
        self.produces(energy="float32")

    def produce(self, chunk: Chunk) -> None:
        is_electron = chunk.get(self.config.prongs)["electronid"] > self.config.minScore
        chunk.put(energy=ak.sum(chunk["prong_energy"][is_electron], axis=1))
