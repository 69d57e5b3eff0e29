"""Run one job on many files, each on its own, in this process or on a Dask cluster."""

from tcvn_reco.production.production import Production, ProductionFailure, obstacle_to_production

__all__ = ["Production", "ProductionFailure", "obstacle_to_production"]
