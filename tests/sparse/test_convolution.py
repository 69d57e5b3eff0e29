import pytest
import torch
from support.sparse import (
    as_reference,
    assert_close,
    assert_same_function,
    check_against_dense,
    dense_conv,
    mask_of,
    random_images,
    random_sparse,
)

from tcvn_reco.sparse import Conv2d, ConvTranspose2d, SparseTensor


@pytest.mark.parametrize(
    "window", [(5,), (3, 1, 2), (7, 2), (2, 2), (1, 2), (2, 3), ((4, 3), (3, 1), (1, 2))], ids=str
)
def test_windows_match_masked_dense_convolution(backend, window):
    check_against_dense(backend, random_images(0, 2, 4, (11, 12), 0.3), Conv2d(4, 32, *window))


@pytest.mark.parametrize("channels", [1, 7, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 97])
def test_channel_counts_around_vector_and_panel_widths(backend, channels):
    images = random_images(channels, 1, channels, (5, 5), 0.6)
    check_against_dense(backend, images, Conv2d(channels, channels, 3))


@pytest.mark.parametrize("sites", range(1, 14))
def test_site_counts_around_the_tile_height(backend, sites):
    check_against_dense(backend, torch.randn(1, 3, 1, sites), Conv2d(3, 70, 1))


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (3, 1), (3, 2)])
def test_more_sites_than_one_block(backend, kernel, stride):
    images = random_images(0, 2, 40, (40, 40), 0.4)
    check_against_dense(backend, images, Conv2d(40, 9, kernel, stride))


def test_a_case_worked_by_hand(backend):
    layer = Conv2d(1, 1, 3, bias=False).to(backend)
    layer.weight.data = torch.arange(1.0, 10.0, device=backend).view(3, 3, 1, 1)
    images = torch.tensor([[[[1.0, 10.0, 0.0], [0.0, 0.0, 100.0]]]], device=backend)
    out = layer(SparseTensor.from_dense(images))
    assert out.features.flatten().tolist() == [5 + 60, 4 + 50 + 900, 10 + 500]


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_every_hit_reaches_an_output_when_the_window_covers_the_stride(backend, size):
    layer = Conv2d(1, 1, size, stride=size, bias=False).to(backend)
    torch.nn.init.ones_(layer.weight)
    alone = torch.eye(36, device=backend).view(36, 1, 6, 6)
    assert layer(SparseTensor.from_dense(alone)).features.flatten().tolist() == [1] * 36


@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (3, 2), (3, 1)])
def test_transposed_convolution_is_the_adjoint(backend, kernel, stride):
    fine = random_sparse(0, channels=5).to(backend)
    down = Conv2d(5, 6, kernel, stride, bias=False).to(backend)
    up = ConvTranspose2d(6, 5, kernel, stride, bias=False).to(backend)
    up.weight.data = down.weight.detach().transpose(2, 3).contiguous()
    coarse = down(fine)
    coarse = coarse.with_features(coarse.features.detach().requires_grad_())

    images, weight, features = as_reference(fine.to_dense(), up.weight, coarse.features)
    dense = dense_conv(images, mask_of(images), down.window, weight.transpose(2, 3))
    gradient = coarse.to("cpu").with_features(features).to_dense()
    (expected,) = torch.autograd.grad(dense, images, gradient, create_graph=True)
    out = up(coarse, fine.sites).to_dense()
    assert_same_function(out, [coarse.features, up.weight], expected, [features, weight])


def test_layers_with_different_windows_do_not_share_a_table(backend):
    images = random_images(0, 2, 3, (9, 9), 0.5)
    x = SparseTensor.from_dense(images.to(backend))
    for window in [((1, 3),), ((3, 1),), (3,), (3, 1, 2), (3, 2), (3, 3), (3,)]:
        layer = Conv2d(3, 3, *window, bias=False).to(backend)
        (weight,) = as_reference(layer.weight)
        expected = dense_conv(images.double(), mask_of(images), layer.window, weight)
        assert_close(layer(x).to_dense(), expected)


def test_the_result_is_the_same_without_gradients(backend):
    x, layer = random_sparse(0, channels=8).to(backend), Conv2d(8, 3, 3).to(backend)
    with torch.inference_mode():
        quick = layer(x).features
    out = layer(x).features
    assert_close(quick, out)
    out.sum().backward()
    assert layer.weight.grad.any()
