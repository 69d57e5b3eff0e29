"""The sparse operations on our CUDA kernels. What is dense algebra stays with torch."""

from tcvn_reco.sparse.cuda.operators import convolve, pool, pool_images
from tcvn_reco.sparse.cuda.tables import output_sites
from tcvn_reco.sparse.portable import norm_act

__all__ = ["convolve", "norm_act", "output_sites", "pool", "pool_images"]
