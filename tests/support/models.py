"""Models and maps for tests. No test depends on a model's exact weights."""

import functools
from types import SimpleNamespace

import numpy as np
import torch

from tcvn_reco import SliceBatch, io, sparse
from tcvn_reco.model import ModelConfig, TransformerCVN
from tcvn_reco.selection import select

TABLES = ("event", "event_fine", "prongs", "prongs_coarse", "event_embedding", "prong_embeddings")

# No width is a multiple of a vector's, and every operator but max pooling appears.
TINY = ModelConfig(
    stem_kernel=3,
    stem_channels=5,
    blocks=(1, 1),
    growth=3,
    bottleneck=7,
    pooling=("mean", "sum", "max"),
    embedding=9,
    type_embedding=2,
    width=6,
    encoder_layers=1,
    heads=2,
    feed_forward=11,
)


# A number for slices, and a second set of classes for prongs.
FURTHER_OUTPUTS = (
    {
        "name": "energy",
        "number": {"unit": "GeV", "logarithmic": True, "centre": 0.7, "spread": 0.5},
        "truth": "true_energy",
        "where": "true_iscc",
    },
    {
        "name": "prong_shape",
        "per": "prong",
        "classes": {
            "fine": ["muon", "proton", "electron", "photon"],
            "coarse": ["track", "shower"],
            "coarse_of": ["track", "track", "shower", "shower"],
        },
    },
)


@functools.cache
def example_slices():
    """The example file's slices, as the producer selects them."""
    with io.open_reader(io.EXAMPLE_FILE) as reader:
        return select(reader.read(0, 64).maps()).batch


def random_slice(seed, prongs, shape=(2, 100, 80)):
    """Dense maps of straight tracks: the slice's, then one a prong."""
    rng = np.random.default_rng(seed)
    maps = np.zeros((1 + prongs, *shape), np.uint8)
    for view in maps.reshape(-1, *shape[1:]):
        ends = rng.integers(0, shape[1:], (2, 2))
        rows, columns = np.linspace(*ends, 30).round().astype(int).T
        view[rows, columns] = rng.integers(1, 60, 30)
    maps[0] = maps.max(0)
    return maps


def random_slices(prong_counts, shape=(2, 100, 80)):
    slices = [random_slice(seed, prongs, shape) for seed, prongs in enumerate(prong_counts)]
    return SliceBatch.from_dense(slices)


def make_model(config=TINY, **changes):
    """An untrained network in eval mode, on which every stored number and every pixel counts.

    A fresh network's norms are the identity and its scores barely depend on its input, so it
    would agree with many a wrong implementation.
    """
    config = config.replace(changes)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = TransformerCVN(config)
        norms = [part for part in model.modules() if isinstance(part, sparse.BatchNormPReLU)]
        for part in model.modules():
            if isinstance(part, sparse.BatchNormPReLU | torch.nn.LayerNorm):
                part.weight.uniform_(0.7, 1.3)
                part.bias.normal_(0, 0.2)
        for norm in norms:
            norm.slope.uniform_(-0.2, 0.5)
            norm.momentum = 0.99
        model(random_slices([2] * 12, config.map_shape))
        for norm in norms:
            norm.momentum = 0.1
            norm.running_var *= torch.empty_like(norm.running_var).uniform_(0.8, 1.3)
    return model.eval()


@torch.no_grad()
def module_scores(model, batch):
    """What `Classifier.predict(batch, embeddings=True)` should give."""
    out = model(batch)
    return SimpleNamespace(
        event=model.event_head.coarse(out.event_logits).softmax(1).numpy(),
        event_fine=out.event_logits.softmax(1).numpy(),
        prongs=out.prong_logits.softmax(1).numpy(),
        prongs_coarse=model.prong_head.coarse(out.prong_logits).softmax(1).numpy(),
        event_embedding=out.event_embedding.numpy(),
        prong_embeddings=out.prong_embeddings.numpy(),
    )


def assert_same_scores(actual, expected, tolerance=0.0, tables=TABLES):
    """Embeddings are not bounded by 1, so their tolerance follows their size."""
    for name in tables:
        ours, theirs = getattr(actual, name), getattr(expected, name)
        assert ours.shape == theirs.shape, name
        limit = tolerance * np.abs(theirs).max(initial=1)
        np.testing.assert_allclose(ours, theirs, 0, limit, equal_nan=False, err_msg=name)
