import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.sparse import as_reference, assert_same_function, dense_pool, mask_of, random_images

from tcvn_reco.sparse import AvgPool2d, GlobalPool, MaxPool2d, SparseTensor


@given(
    kind=st.sampled_from([AvgPool2d, MaxPool2d]),
    window=st.sampled_from([(2, 2), (3, 2), (3, 3), (3, 1), (5, 2), (4, 2), ((2, 3), (2, 1))]),
    channels=st.integers(1, 35),
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    density=st.sampled_from([0.05, 0.3, 1.0]),
    seed=st.integers(0, 1000),
)
def test_matches_masked_dense_pooling(backend, kind, window, channels, shape, density, seed):
    layer = kind(*window)
    images = random_images(seed, 2, channels, shape, density).to(backend).requires_grad_()
    (reference,) = as_reference(images)
    expected = dense_pool(reference, mask_of(reference), layer.window, layer.reduction)
    out = layer(SparseTensor.from_dense(images)).to_dense()
    assert_same_function(out, [images], expected, [reference])


@pytest.mark.parametrize("blank", [0, 1, 3])
def test_global_pooling_gives_row_i_to_image_i_even_if_blank(backend, blank):
    images = random_images(blank, 4, 19, (6, 5), 0.4)
    images[blank] = 0
    images = images.to(backend).requires_grad_()
    (reference,) = as_reference(images)
    mask = mask_of(reference)
    total, count = (reference * mask).sum((2, 3)), mask.sum((2, 3))
    largest = reference.masked_fill(mask == 0, -1e30).amax((2, 3)) * (count > 0)
    expected = torch.cat([total / count.clamp(min=1), total, largest], 1)

    out = GlobalPool("mean", "sum", "max")(SparseTensor.from_dense(images))
    assert not out[blank].any()
    assert_same_function(out, [images], expected, [reference])


def test_tied_maxima_share_the_gradient(backend):
    images = torch.tensor([[[[-1.0, -1.0], [-3.0, 0.0]]]], device=backend, requires_grad=True)
    out = MaxPool2d(2)(SparseTensor.from_dense(images)).features
    out.sum().backward()
    assert out.item() == -1
    assert images.grad.flatten().tolist() == [0.5, 0.5, 0, 0]
