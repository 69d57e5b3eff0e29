"""Attention through the encoder, and the paper's ways to average it by class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.network import Network, Tokens, frozen
from tcvn_reco.analysis.statistics import Floats, Tally
from tcvn_reco.errors import InputError
from tcvn_reco.maps import SliceBatch

SLICE = "slice"
"""The class of the slice's own token: the paper's event pseudo-prong."""

_SMALLEST = np.finfo(np.float32).tiny  # a weight that underflowed to 0 still needs a logarithm


@dataclass(frozen=True, eq=False, repr=False)
class Attention(Brief):
    """Rows attend to columns. Token 0 is the slice, and its prongs follow; padding is 0."""

    heads: NDArray[np.float32]
    """(slices, layers, heads, tokens, tokens)."""
    prong_counts: NDArray[np.int64]

    @property
    def layers(self) -> Floats:
        """(slices, layers, tokens, tokens): the mean over heads."""
        return self.heads.mean(2, dtype=float)

    @property
    def total(self) -> Floats:
        """(slices, tokens, tokens): the last layer × ... × the first. Each row sums to 1."""
        product = np.eye(self.heads.shape[-1]) * self.filled[:, None]
        for layer in self.layers.swapaxes(0, 1):
            product = layer @ product
        return product

    def with_residuals(self) -> Attention:
        """Each matrix averaged with the identity, since a layer also passes its input on.

        The paper's product leaves that path out, which evens out what later layers single out.
        """
        identity = np.eye(self.heads.shape[-1], dtype=np.float32) * self.filled[:, None, None, None]
        return Attention((self.heads + identity) / 2, self.prong_counts)

    @property
    def filled(self) -> NDArray[np.bool_]:
        """(slices, tokens): which are not padding."""
        return np.arange(self.heads.shape[-1]) <= self.prong_counts[:, None]

    @property
    def to_prongs(self) -> Floats:
        """(prongs,): the total attention that each gets from its slice's token."""
        return self.total[:, 0, 1:][self.filled[:, 1:]]


def attention(model: Network, batch: SliceBatch, embedded: Tokens | None = None) -> Attention:
    """Every head's attention weights.

    Args:
        model: A model file, `"demo"` or a `TransformerCVN`.
        batch: The slices' and prongs' maps.
        embedded: The batch's tokens, if they are at hand.
    """
    network = frozen(model)
    if network.config.prong_choice.alone:
        raise InputError("this model sees each prong alone, so no token attends to another")
    output = (embedded or Tokens.of(network, batch)).classify(network)
    tokens = 1 + batch.prong_counts.max(initial=0)
    shape = len(batch), network.config.encoder_layers, network.config.heads, tokens, tokens
    result = Attention(np.zeros(shape, np.float32), batch.prong_counts)
    for layer, weights in enumerate(output.attention):
        result.heads[:, layer] = weights.numpy() * result.filled[:, None, :, None]
    return result


class AttentionByClass(Brief):
    """Means of the logarithm of total attention, over the slices that hold both classes.

    Each table has two values a cell: log(attention), and log(attention / even share), where the
    even share is what those tokens would get if all of the slice's tokens got the same.
    """

    def __init__(self, event_classes: Sequence[str], prong_classes: Sequence[str]) -> None:
        self.event_classes, self.token_classes = tuple(event_classes), (SLICE, *prong_classes)
        events, tokens = len(self.event_classes), len(self.token_classes)
        self.event = Tally((events, tokens), (2,))
        """Figure 5a: from a slice, by its class, to all its tokens of a class together."""
        self.pairs = Tally((tokens, tokens), (2,))
        """Figure 5b: the same from tokens of a class. A slice counts once in a cell."""
        self.event_per_prong = Tally((events, tokens), (2,))
        self.pairs_per_prong = Tally((tokens, tokens), (2,))
        """Figure 17: from one token to one token, with nothing summed."""

    def add(self, found: Attention, events: NDArray[np.int64], prongs: NDArray[np.int64]) -> None:
        """`events` and `prongs` are positions in the class lists; a negative one is left out."""
        filled = found.filled
        classes = np.zeros(filled.shape, np.int64)
        classes[:, 1:][filled[:, 1:]] = np.where(prongs < 0, -1, prongs + 1)
        # In a slice without prongs the weight is 1 whatever the model has learnt.
        usable = filled & (classes >= 0) & (found.prong_counts > 0)[:, None]
        owner, query, key = np.nonzero(usable[:, :, None] & usable[:, None, :])
        shares = np.stack([found.total[owner, query, key], 1 / (1 + found.prong_counts[owner])], 1)
        target = classes[owner, key]

        cells = classes[owner, query], target
        self.pairs_per_prong.add(cells, _logarithms(shares))
        self.event_per_prong.add((np.where(query, -1, events[owner]), target), _logarithms(shares))

        (owner, query, target), summed = _by_group((owner, query, target), shares, "sum")
        self.event.add((np.where(query, -1, events[owner]), target), _logarithms(summed))
        groups = owner, classes[owner, query], target
        (_, source, target), means = _by_group(groups, _logarithms(summed), "mean")
        self.pairs.add((source, target), means)

    def numbers(self) -> dict[str, object]:
        tables = {k: v.numbers() for k, v in vars(self).items() if isinstance(v, Tally)}
        return {**vars(self), "values": ["log", "log_over_even_share"], **tables}


def _logarithms(shares: Floats) -> Floats:
    weight, even = np.log(shares.clip(_SMALLEST)).T
    return np.stack([weight, weight - even], 1)


def _by_group(
    keys: Sequence[NDArray[np.int64]], values: Floats, reduction: str
) -> tuple[NDArray[np.int64], Floats]:
    """The distinct combinations of `keys`, and the sum or mean of each one's rows of `values`."""
    order = np.lexsort(keys[::-1])
    ranked = np.stack(keys)[:, order]
    if not len(order):
        return ranked, values
    starts = np.flatnonzero(np.diff(ranked, prepend=-1).any(0))
    sums = np.add.reduceat(values[order], starts)
    sizes = np.diff(starts, append=len(order))[:, None]
    return ranked[:, starts], sums / sizes if reduction == "mean" else sums
