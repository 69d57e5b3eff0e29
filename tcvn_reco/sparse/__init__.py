"""Sparse 2D layers for PyTorch, on our own kernels. They know nothing of TransformerCVN."""

from tcvn_reco._core import instruction_set, instruction_sets, release_memory, use_instruction_set
from tcvn_reco.sparse.backend import use_cuda_kernels, use_portable
from tcvn_reco.sparse.dense_block import DenseBlock
from tcvn_reco.sparse.joining import cat, collate
from tcvn_reco.sparse.layers import (
    AvgPool2d,
    BatchNormPReLU,
    Conv2d,
    ConvTranspose2d,
    GlobalPool,
    MaxPool2d,
    Pointwise,
    Residual,
)
from tcvn_reco.sparse.tensor import Sites, SparseTensor

__all__ = [
    "AvgPool2d",
    "BatchNormPReLU",
    "Conv2d",
    "ConvTranspose2d",
    "DenseBlock",
    "GlobalPool",
    "MaxPool2d",
    "Pointwise",
    "Residual",
    "Sites",
    "SparseTensor",
    "cat",
    "collate",
    "instruction_set",
    "instruction_sets",
    "release_memory",
    "use_cuda_kernels",
    "use_instruction_set",
    "use_portable",
]
