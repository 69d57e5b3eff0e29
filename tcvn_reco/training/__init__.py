"""Training and tuning. `SliceDataset` needs no extra; running a job needs `train`."""

from tcvn_reco.training.dataset import SliceDataset

__all__ = ["SliceDataset"]
