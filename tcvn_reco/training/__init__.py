"""Training and tuning. `SliceDataset` needs no extra; `train` needs the extra `train`."""

from typing import TYPE_CHECKING, Any

from tcvn_reco.training.api import train

if TYPE_CHECKING:
    from tcvn_reco.training.dataset import SliceDataset

__all__ = ["SliceDataset", "train"]


def __getattr__(name: str) -> Any:
    # Imported on first use: torch-geometric would add seconds to the start of every run.
    if name != "SliceDataset":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tcvn_reco.training.dataset import SliceDataset

    return SliceDataset
