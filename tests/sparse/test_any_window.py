"""The property tests. The other tests of the layers run without hypothesis."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from support.sparse import check_against_dense, check_pooling, random_images

from tcvn_reco.sparse import AvgPool2d, Conv2d, MaxPool2d

submanifold = st.tuples(st.sampled_from([1, 3, 5, 7]), st.just(1), st.integers(1, 3))
strided = st.tuples(st.integers(1, 7), st.integers(2, 3), st.just(1))


@given(
    axes=st.tuples(submanifold | strided, submanifold | strided),
    channels=st.tuples(st.integers(1, 40), st.integers(1, 70)),
    shape=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    density=st.sampled_from([0.05, 0.3, 1.0]),
    seed=st.integers(0, 1000),
)
def test_any_window_matches_masked_dense_convolution(backend, axes, channels, shape, density, seed):
    torch.manual_seed(seed)
    layer = Conv2d(*channels, *zip(*axes, strict=True))
    check_against_dense(backend, random_images(seed, 2, channels[0], shape, density), layer)


@given(
    kind=st.sampled_from([AvgPool2d, MaxPool2d]),
    window=st.sampled_from([(2, 2), (3, 2), (3, 3), (3, 1), (5, 2), (4, 2), ((2, 3), (2, 1))]),
    channels=st.integers(1, 35),
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    density=st.sampled_from([0.05, 0.3, 1.0]),
    seed=st.integers(0, 1000),
)
def test_matches_masked_dense_pooling(backend, kind, window, channels, shape, density, seed):
    check_pooling(backend, random_images(seed, 2, channels, shape, density), kind(*window))
