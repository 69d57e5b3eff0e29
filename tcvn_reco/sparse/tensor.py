"""A batch of sparse images: their active sites, and a row of features for each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from tcvn_reco._core import AXIS_BITS, MAX_EXTENT, MAX_IMAGES
from tcvn_reco.errors import InputError
from tcvn_reco.sparse.window import Pair, Window

T = TypeVar("T")

AXIS = 1 << AXIS_BITS
COLUMN_BITS = AXIS - 1
ROW_BITS = COLUMN_BITS * AXIS

# What nn.ReLU, nn.GELU and nn.Dropout call. Other modules go inside `Pointwise`.
_SITE_BY_SITE = (F.relu, F.gelu, F.dropout)


def make_keys(image: Tensor | int, row: Tensor, column: Tensor) -> Tensor:
    """One int64 a site, which sorts by image, row and column."""
    return column.add(row.add(image, alpha=AXIS), alpha=AXIS)


def _cache_key(build: Callable[..., Any], arguments: Hashable) -> Hashable:
    # Autograd cannot use tensors that were made in inference mode.
    return build, arguments, torch.is_inference_mode_enabled()


class Sites:
    """Active sites, as strictly ascending keys.

    Neighbour tables are cached here under the window that they are for. So layers share them
    without being told to, and they are freed with the last tensor on these sites.
    """

    def __init__(self, keys: Tensor, batch_size: int, shape: Pair) -> None:
        self.keys = keys
        self.batch_size = batch_size
        self.shape = shape
        self._cache: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Sites, (self.keys, self.batch_size, self.shape)

    @property
    def images(self) -> Tensor:
        return self.keys >> 2 * AXIS_BITS

    @property
    def rows(self) -> Tensor:
        return self.keys >> AXIS_BITS & AXIS - 1

    @property
    def columns(self) -> Tensor:
        return self.keys & AXIS - 1

    def cached(self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(self, *arguments)`, computed once."""
        key = _cache_key(build, arguments)
        if key not in self._cache:
            self._cache[key] = build(self, *arguments)
        return self._cache[key]

    def remember(self, value: T, build: Callable[..., T], *arguments: Hashable) -> None:
        """Tell `cached` what `build` would give."""
        self._cache[_cache_key(build, arguments)] = value

    def coarse(self, keys: Tensor, window: Window) -> Sites:
        """The sites `keys` on the grid that the window's stride leaves."""
        rows, columns = (-(-n // step) for n, step in zip(self.shape, window.stride, strict=True))
        return Sites(keys, self.batch_size, (rows, columns))

    def depth(self, stride: Pair) -> int:
        """How many times the stride applies until it leaves one site an image; at least once."""
        depth = 1
        while any(1 < step**depth < n for n, step in zip(self.shape, stride, strict=True)):
            depth += 1
        return depth

    def same_as(self, other: Sites) -> bool:
        """Whether both are the same sites of the same images."""
        # Comparing keys makes the host wait for a GPU.
        return self is other or torch.equal(self.keys, other.keys)


@dataclass(frozen=True, eq=False)
class SparseTensor:
    """A batch of sparse images.

    `torch.nn.ReLU`, `GELU` and `Dropout` take one as they take a tensor.

    Attributes:
        features: (sites, channels). Row `i` belongs to site `i`.
        sites: The active sites, ordered by image, row and column.
    """

    features: Tensor
    sites: Sites

    def __post_init__(self) -> None:
        if torch.jit.is_tracing():
            return
        features, keys = self.features, self.sites.keys
        if (
            features.dim() != 2
            or features.size(0) != keys.numel()
            or not features.is_floating_point()
        ):
            raise InputError(
                f"expected floating-point features of shape ({len(keys)}, channels), got "
                f"{features.dtype} {tuple(features.shape)}"
            )
        if features.device != keys.device:
            raise InputError(f"the features are on {features.device}, the sites on {keys.device}")

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> SparseTensor:
        if function not in _SITE_BY_SITE:
            return NotImplemented
        x, *settings = args
        return x.with_features(function(x.features, *settings, **kwargs or {}))

    @classmethod
    def from_coordinates(
        cls,
        coordinates: Tensor,
        features: Tensor,
        batch_size: int,
        shape: Pair,
        sum_repeats: bool = False,
    ) -> SparseTensor:
        """From hits in any order. `rows_of` leads back to that order.

        Args:
            coordinates: (hits, 3) integers: image, row and column.
            features: (hits, channels).
            batch_size: The number of images, blank ones included.
            shape: Each image's rows and columns.
            sum_repeats: Add up the hits on one site. Otherwise a repeated site is an error.
        """
        keys = _keys_of(coordinates.to(features.device), batch_size, shape)
        if features.dim() != 2 or len(features) != len(keys):
            raise InputError(
                f"expected features of shape ({len(keys)}, channels), one row for each of the "
                f"coordinates; got {tuple(features.shape)}"
            )
        distinct, site, hits = keys.unique(return_inverse=True, return_counts=True)
        if len(distinct) < len(keys) and not sum_repeats:
            repeated = coordinates[int((hits[site] > 1).nonzero()[0])].tolist()
            raise InputError(
                f"the coordinate {repeated} is given twice; pass sum_repeats=True to add such hits"
            )
        sums = features.new_zeros(len(distinct), features.size(1)).index_add(0, site, features)
        return cls(sums, Sites(distinct, batch_size, shape))

    @classmethod
    def from_dense(cls, images: Tensor) -> SparseTensor:
        """From (batch, channels, rows, columns). A site is active where any channel is not 0."""
        if images.dim() != 4:
            raise InputError(f"expected (batch, channels, rows, columns), got {images.shape}")
        batch_size, *shape = checked_limits(len(images), (images.size(2), images.size(3)))
        image, row, column = (images != 0).any(1).nonzero().unbind(1)
        sites = Sites(make_keys(image, row, column), batch_size, (shape[0], shape[1]))
        return cls(images[image, :, row, column], sites)

    @property
    def coordinates(self) -> Tensor:
        """(sites, 3): image, row and column."""
        return torch.stack([self.sites.images, self.sites.rows, self.sites.columns], 1)

    def rows_of(self, coordinates: Tensor) -> Tensor:
        """The row of `features` for each hit: `x.features[x.rows_of(hits)]` is in the hits' order.

        Args:
            coordinates: (hits, 3): image, row and column of active sites, in any order.
        """
        sites = self.sites
        keys = _keys_of(coordinates.to(sites.keys.device), sites.batch_size, sites.shape)
        rows = torch.searchsorted(sites.keys, keys)
        absent = (F.pad(sites.keys, (0, 1), value=-1)[rows] != keys).nonzero()
        if len(absent):
            raise InputError(f"{coordinates[int(absent[0])].tolist()} is not an active site")
        return rows

    def with_features(self, features: Tensor) -> SparseTensor:
        """Other features, (sites, any channels), on the same sites."""
        return SparseTensor(features, self.sites)

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        """As `Tensor.to`. The sites follow the features to their device."""
        features, sites = self.features.to(*args, **kwargs), self.sites
        if features.device != sites.keys.device:
            sites = Sites(sites.keys.to(features.device), sites.batch_size, sites.shape)
        return SparseTensor(features, sites)

    def to_dense(self) -> Tensor:
        """(batch, channels, rows, columns), with 0 where no site is active."""
        sites = self.sites
        dense = self.features.new_zeros(sites.batch_size, self.features.size(1), *sites.shape)
        dense[sites.images, :, sites.rows, sites.columns] = self.features
        return dense

    def __add__(self, other: SparseTensor) -> SparseTensor:
        if not self.sites.same_as(other.sites):
            raise InputError("only sparse tensors on the same sites can be added")
        if not torch.jit.is_tracing() and self.features.shape != other.features.shape:
            raise InputError(
                f"cannot add {other.features.size(1)} channels to {self.features.size(1)}"
            )
        return self.with_features(self.features + other.features)


def _keys_of(coordinates: Tensor, batch_size: int, shape: Pair) -> Tensor:
    limits = checked_limits(batch_size, shape)
    if coordinates.is_floating_point() or coordinates.shape[1:] != (3,):
        raise InputError(
            "expected integer coordinates of shape (hits, 3), got "
            f"{coordinates.dtype} {tuple(coordinates.shape)}"
        )
    where = coordinates.long()
    outside = ((where < 0) | (where >= where.new_tensor(limits))).any(1).nonzero()
    if len(outside):
        row = int(outside[0])
        raise InputError(
            f"row {row} of the coordinates is {where[row].tolist()}; image, row and column "
            f"must be at least 0 and below {limits}"
        )
    return make_keys(*where.unbind(1))


def checked_limits(batch_size: int, shape: Pair) -> tuple[int, int, int]:
    if not (0 <= batch_size <= MAX_IMAGES and 0 < min(shape) <= max(shape) <= MAX_EXTENT):
        raise InputError(
            f"expected at most {MAX_IMAGES} images, of 1-{MAX_EXTENT} rows and columns; got "
            f"{batch_size} of {tuple(shape)}"
        )
    return batch_size, *shape
