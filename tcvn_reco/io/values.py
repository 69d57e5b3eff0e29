"""A column's values for a range of slices."""

from tcvn_reco.values import Values

__all__ = ["Values"]
