"""Build a job in Python, with a filter of its own, and run it on a file and on arrays."""

import uproot
from numpy.typing import ArrayLike

from tcvn_reco.framework import Chunk, Filter, Job
from tcvn_reco.io import EXAMPLE_FILE


class Upstream(Filter):
    """Passes slices whose vertex is in the first 30 m of the detector."""

    def filter(self, chunk: Chunk) -> ArrayLike:
        return chunk["vertex_z"] < 3000


config = {
    "process_name": "Example",
    "physics": {
        "filters": {"upstream": {"module_type": Upstream}},
        "producers": {
            "pixelmap": {"module_type": "PixelMapper"},
            "tcvn": {"module_type": "TransformerCVN", "model": "demo"},
        },
        "reco": ["upstream", "pixelmap", "tcvn"],
        "stream": ["out"],
    },
    "outputs": {
        "out": {"module_type": "RootOutput", "fileName": "upstream.root", "SelectEvents": ["reco"]}
    },
}

job = Job(config, inputs=EXAMPLE_FILE)
print(job.run())

with uproot.open(EXAMPLE_FILE) as file:
    products = job.process(file["slices"].arrays())
print("nue scores, None where the filter failed:", products.tcvn_nueid)
