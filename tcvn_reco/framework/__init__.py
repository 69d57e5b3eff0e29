"""An art-like framework whose modules work on chunks of records, as columns."""

from tcvn_reco.framework.chunk import Chunk
from tcvn_reco.framework.job import Job
from tcvn_reco.framework.module import Analyzer, Filter, Output, Producer, Source, Written
from tcvn_reco.framework.options import configure
from tcvn_reco.framework.products import Field, InputTag, Product
from tcvn_reco.framework.report import Report
from tcvn_reco.parameters import Parameters

__all__ = [
    "Analyzer",
    "Chunk",
    "Field",
    "Filter",
    "InputTag",
    "Job",
    "Output",
    "Parameters",
    "Producer",
    "Product",
    "Report",
    "Source",
    "Written",
    "configure",
]
