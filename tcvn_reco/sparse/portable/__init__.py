"""The sparse operations on stock torch operators: any device, any float type, any order of
gradient. The data only choose between equivalent branches, so a trace holds for every input.

The host must wait for a GPU whenever a shape depends on the data. Here that happens once for all
the levels of a sparse tensor.
"""

from tcvn_reco.sparse.portable.levels import output_sites
from tcvn_reco.sparse.portable.operators import convolve, norm_act, pool, pool_images

__all__ = ["convolve", "norm_act", "output_sites", "pool", "pool_images"]
