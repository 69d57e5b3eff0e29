import pytest
import torch
from support.sparse import as_reference, assert_same_function, check_pooling, mask_of, random_images

from tcvn_reco.sparse import AvgPool2d, GlobalPool, MaxPool2d, SparseTensor


@pytest.mark.parametrize("kind", [AvgPool2d, MaxPool2d])
@pytest.mark.parametrize("window", [(2, 2), (3, 2), (3, 1), ((2, 3), (2, 1))], ids=str)
def test_windows_match_masked_dense_pooling(backend, kind, window):
    check_pooling(backend, random_images(0, 2, 19, (15, 12), 0.4), kind(*window))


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
