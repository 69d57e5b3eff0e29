"""ROOT files: TTree and RNTuple, through uproot."""

from tcvn_reco.io.root.reader import open_reader, read_provenance
from tcvn_reco.io.root.writer import RootWriter as open_writer

__all__ = ["open_reader", "open_writer", "read_provenance"]
