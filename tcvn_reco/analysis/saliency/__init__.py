"""Gradients of scores with respect to pixels. A sparse network has them at active sites only."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.csr import from_csr, to_csr
from tcvn_reco.analysis.network import Network, Tokens, frozen, map_tensors
from tcvn_reco.errors import InputError, did_you_mean
from tcvn_reco.maps import MapShape, SliceBatch, SparseMaps, as_integers
from tcvn_reco.model import TransformerCVN
from tcvn_reco.scoring.outputs import STANDARD

MAX_BLUR = 5.0
MAX_COPIES = 256

_BLUR_REACH = 2  # standard deviations


@torch.enable_grad()
def saliency(
    model: Network, maps: ArrayLike | SliceBatch, output: str, prong: int | None = None
) -> NDArray[np.float32]:
    """The gradient of one score or number with respect to every map of one slice, per count.

    Args:
        model: A model file, `"demo"` or a `TransformerCVN`.
        maps: (1 + prongs, views, rows, columns), the slice's map first. So is the result.
        output: A coarse or fine class of the event, or any field of the model's output files,
            such as `energy`.
        prong: The position of a prong, if `output` is to be that prong's.
    """
    network = frozen(model)
    batch = maps if isinstance(maps, SliceBatch) else SliceBatch.from_dense([maps])
    if len(batch) != 1:
        raise InputError(f"expected the maps of one slice, got {len(batch)} slices")
    if prong is not None and not 0 <= prong < len(batch.prongs):
        raise InputError(f"the slice has {len(batch.prongs)} prongs, from 0; there is no {prong}")
    tensors = network.tensors_of(batch)
    values = tensors.slice_values.requires_grad_(), tensors.prong_values.requires_grad_()
    tables, scores = network.tables(network(tensors)), {}
    for spec in network.config.outputs:
        if spec.per_prong == (prong is not None):
            for field, (table, column) in spec.fields.items():
                row = tables[table][prong or 0]
                scores[field] = row if column is None else row[column]
                # A prong's `muon` is in both lists. Alone it means the coarse one, which is first.
                if spec.classes and spec.name in STANDARD:
                    names = spec.classes.coarse if table == spec.name else spec.classes.fine
                    scores.setdefault(names[column or 0], scores[field])
                elif spec.number and table == spec.name:
                    scores[spec.name] = scores[field]
    if output not in scores:
        kind = "slice" if prong is None else "prong"
        raise InputError(f'a {kind} has no score "{output}"; {did_you_mean(output, scores)}')
    gradients = torch.autograd.grad(scores[output], values, materialize_grads=True)
    parts = zip((batch.slices, batch.prongs), gradients, strict=True)
    return np.concatenate([replace(part, values=g.numpy()).to_dense() for part, g in parts])


@dataclass(frozen=True)
class Smoothing:
    """How the copies of a prong's map are made. Values are in counts."""

    copies: int = 1
    """One is enough for a mean over many prongs, each of which gets its own noise."""
    noise: float = 0.5
    """Each hit gets uniform noise within ± this. Empty pixels get none."""
    blur: float = 1.0
    """The Gaussian's standard deviation in pixels. It reaches twice as far."""
    threshold: float = 0.25
    """A pixel of the blurred map is active from this value up."""

    def __post_init__(self) -> None:
        if not 1 <= self.copies <= MAX_COPIES:
            raise InputError(f"copies must be 1-{MAX_COPIES}, got {self.copies}")
        if not 0 <= self.blur <= MAX_BLUR:
            raise InputError(f"blur must be 0-{MAX_BLUR:g} pixels, got {self.blur}")
        if not (0 <= self.noise < math.inf and 0 <= self.threshold < math.inf):
            raise InputError("noise and threshold must be finite, and not negative")

    def copy_of(self, maps: SparseMaps, random: np.random.Generator) -> SparseMaps:
        noisy = maps.values + random.uniform(-self.noise, self.noise, len(maps.values))
        blurred = to_csr(replace(maps, values=noisy.clip(0))) @ _blur(maps.shape, self.blur)
        blurred.data[blurred.data < self.threshold] = 0
        return from_csr(blurred, maps.shape)


PLAIN = Smoothing(copies=1, noise=0, blur=0, threshold=0)
"""The map as it is."""


@dataclass(frozen=True, eq=False, repr=False)
class ProngSaliency(Brief):
    """For each coarse class, the mean gradient of a prong's score with respect to its own map."""

    gradients: list[SparseMaps]
    """A pixel counts as 0 in the copies where it was not active."""
    scores: NDArray[np.float32]
    """(prongs, classes): the mean over the copies, which shows how far blurring moved them."""


@torch.enable_grad()
def smoothed_saliency(
    model: Network,
    batch: SliceBatch,
    prongs: ArrayLike | None = None,
    smoothing: Smoothing | None = None,
    seed: int | np.random.Generator = 0,
    embedded: Tokens | None = None,
) -> ProngSaliency:
    """The paper's first step, for the `prongs` at these positions in the batch, or for all.

    Each is changed in a copy of its slice of its own, whose other maps stay as they are.
    `embedded` is the batch's tokens, if they are at hand.
    """
    network, smoothing = frozen(model), smoothing or Smoothing()
    random = np.random.default_rng(seed)
    chosen = np.arange(len(batch.prongs))
    chosen = chosen if prongs is None else chosen[as_integers(prongs, "prongs")]
    context, is_chosen = (embedded or Tokens.of(network, batch)).around(chosen)
    maps, size = batch.prongs.take(chosen), len(network.config.prong_classes.coarse)
    sums = [to_csr(SparseMaps.blank(len(maps), maps.shape))] * size
    scores = np.zeros((len(maps), size), np.float32)
    for _ in range(smoothing.copies):
        copy = smoothing.copy_of(maps, random)
        found, gradients = _gradients(network, copy, context, is_chosen)
        scores += found / smoothing.copies
        for position, gradient in enumerate(gradients):
            sums[position] = sums[position] + to_csr(replace(copy, values=gradient))
    return ProngSaliency([from_csr(each / smoothing.copies, maps.shape) for each in sums], scores)


def _gradients(
    network: TransformerCVN, maps: SparseMaps, context: Tokens, is_chosen: torch.Tensor
) -> tuple[NDArray[np.float32], list[NDArray[np.float32]]]:
    pixels, values, sizes = map_tensors(network, maps)
    tokens = network.prong_cnn(network.pixels(pixels, values.requires_grad_(), sizes))
    changed = context._replace(prongs=context.prongs.index_put((is_chosen,), tokens))
    scores = changed.scores(network, "prong")[is_chosen]
    gradients = [
        torch.autograd.grad(total, values, retain_graph=True, materialize_grads=True)[0].numpy()
        for total in scores.sum(0)[:-1]
    ]
    # The scores sum to 1, which saves the last class its backward pass.
    return scores.numpy(force=True), [*gradients, -sum(gradients, np.zeros_like(maps.values))]


@lru_cache(maxsize=2)
def _blur(shape: MapShape, sigma: float) -> sparse.csr_array:
    """A matrix that blurs each view of a flattened map. What crosses an edge is lost."""
    views, rows, columns = shape
    steps = np.arange(-math.ceil(_BLUR_REACH * sigma), math.ceil(_BLUR_REACH * sigma) + 1)
    weights = np.exp(-0.5 * (steps / sigma) ** 2) if sigma else np.ones(1)

    def along(size: int) -> sparse.dia_array:
        diagonals = np.repeat(weights[:, None] / weights.sum(), size, axis=1)
        return sparse.dia_array((diagonals, steps), (size, size), dtype=np.float32)

    view = sparse.kron(along(rows), along(columns), "csr")
    return sparse.csr_array(sparse.block_diag([view] * views))
