"""TransformerCVN as a PyTorch module."""

from tcvn_reco.model.config import PRESETS, ModelConfig
from tcvn_reco.model.inputs import MapTensors
from tcvn_reco.model.network import Output, TransformerCVN

__all__ = ["PRESETS", "MapTensors", "ModelConfig", "Output", "TransformerCVN"]
