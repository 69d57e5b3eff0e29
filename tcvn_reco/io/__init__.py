"""Event files of every format, behind one reader and one writer.

    with open_reader("in.root") as reader:
        for chunk in reader.chunks(1000):
            batch = chunk.maps()

uproot and h5py are imported only when a file of their format is opened.
"""

from tcvn_reco.io.columns import Column, KeepRules
from tcvn_reco.io.errors import ReadError, WriteError
from tcvn_reco.io.formats import EXAMPLE_FILE, open_reader, open_writer, read_provenance
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.slice_range import Keys, SliceRange, StoredScores
from tcvn_reco.io.training_file import write_training_file
from tcvn_reco.io.writer import Writer, Written

__all__ = [
    "EXAMPLE_FILE",
    "Column",
    "KeepRules",
    "Keys",
    "ReadError",
    "Reader",
    "SliceRange",
    "StoredScores",
    "WriteError",
    "Writer",
    "Written",
    "open_reader",
    "open_writer",
    "read_provenance",
    "write_training_file",
]
