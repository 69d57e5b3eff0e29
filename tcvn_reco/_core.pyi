"""The compiled core. It checks every shape, and releases the GIL while it computes."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from tcvn_reco.detectors import MapRule
from tcvn_reco.maps import MapShape, SliceBatch
from tcvn_reco.selection import ProngChoice

_Array = NDArray[Any]
_Window = tuple[tuple[int, int], tuple[int, int], tuple[int, int]]  # size, stride, dilation
_Maps = tuple[_Array, _Array, _Array]  # offsets, pixels, values
_Tables = list[_Array]  # in the order of Declaration.tables

COMPILER: str
AXIS_BITS: int
MAX_EXTENT: int
MAX_IMAGES: int
MODEL_FORMAT_VERSION: int

def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str, /) -> None: ...
def declaration_of_version_1(description: str, /) -> str: ...
def padding(window: _Window, /) -> tuple[int, int]: ...
def coarsen(keys: _Array, window: _Window, threads: int, /) -> _Array: ...
def empty(rows: int, columns: int, /) -> _Array: ...
def release_memory() -> None: ...

class Blocks:
    @staticmethod
    def of_window(inputs: _Array, outputs: _Array, window: _Window, threads: int, /) -> Blocks: ...
    @staticmethod
    def of_images(inputs: _Array, images: int, threads: int, /) -> Blocks: ...

class BatchNorm:
    @staticmethod
    def fold(
        mean: _Array, variance: _Array, weight: _Array, bias: _Array, slope: _Array, eps: float, /
    ) -> BatchNorm: ...
    def forward(self, features: _Array, out: _Array, threads: int, /) -> None: ...
    def backward(
        self, features: _Array, gradient: _Array, d_in: _Array, d_norm: _Array, threads: int, /
    ) -> None: ...

def moments(features: _Array, out: _Array, threads: int, /) -> None: ...
def moments_backward(
    features: _Array, out: _Array, gradient: _Array, add_to_input: _Array, threads: int, /
) -> None: ...
def convolve(
    features: _Array,
    weight: _Array,
    bias: _Array | None,
    blocks: Blocks | None,
    transposed: bool,
    norm: BatchNorm | None,
    out: _Array,
    bfloat16: bool,
    threads: int,
    /,
) -> None: ...
def convolve_backward(
    features: _Array,
    weight: _Array,
    blocks: Blocks | None,
    transposed: bool,
    norm: BatchNorm | None,
    gradient: _Array,
    input_gradient: _Array | None,
    add_to_input: bool,
    flat_weight_gradient: _Array | None,
    norm_gradients: _Array | None,
    bfloat16: bool,
    threads: int,
    /,
) -> None: ...
def orthogonalise(
    matrices: Sequence[_Array],
    coefficients: tuple[float, float, float],
    iterations: int,
    bfloat16: bool,
    threads: int,
    /,
) -> None: ...
def pool(features: _Array, blocks: Blocks, reduction: str, out: _Array, /) -> None: ...
def pool_backward(
    features: _Array,
    blocks: Blocks,
    reduction: str,
    out: _Array,
    gradient: _Array,
    input_gradient: _Array,
    /,
) -> None: ...
def attend(
    qkv: _Array,
    heads: int,
    tokens: _Array,
    counts: _Array,
    flat_weights: _Array,
    out: _Array,
    threads: int,
    /,
) -> None: ...
def attend_backward(
    qkv: _Array,
    heads: int,
    tokens: _Array,
    counts: _Array,
    flat_weights: _Array,
    gradient: _Array,
    flat_weight_gradients: _Array,
    add_to_qkv: _Array,
    threads: int,
    /,
) -> None: ...
def sparsify(flat_maps: _Array, /) -> _Maps: ...
def make_maps(
    counts: Sequence[ArrayLike],
    hits: Sequence[ArrayLike],
    energy: ArrayLike,
    associations: Sequence[ArrayLike],
    vertices: Sequence[ArrayLike],
    shape: MapShape,
    rule: MapRule,
    /,
) -> tuple[_Maps, _Maps, _Array]: ...
def choose(
    slice_sizes: _Array,
    prong_sizes: _Array,
    prong_counts: _Array,
    energies: ArrayLike | None,
    choice: ProngChoice,
    /,
) -> tuple[_Array, _Array]: ...

class Engine:
    @staticmethod
    def load(model_file: bytes, precision: str, /) -> Engine: ...
    @property
    def declaration(self) -> str: ...
    def check(self, batch: SliceBatch, /) -> None: ...
    def predict_dense(self, slices: Sequence[_Array], embeddings: bool, /) -> _Tables: ...
    def predict_sparse(self, batch: SliceBatch, embeddings: bool, /) -> _Tables: ...
