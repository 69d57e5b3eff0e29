"""The portable convolution has branches for few sites and for many. Each holds for both."""

import pytest
import torch
from support.sparse import (
    as_reference,
    assert_close,
    assert_same_function,
    dense_conv,
    mask_of,
    random_images,
)

from tcvn_reco.export.tracing import freeze, trace
from tcvn_reco.scoring.script_operators import quietly
from tcvn_reco.sparse import (
    BatchNormPReLU,
    Conv2d,
    ConvTranspose2d,
    Sites,
    SparseTensor,
    use_portable,
)

SHAPE = (21, 18)
FEW, MANY = 0.02, 0.5

every_window = pytest.mark.parametrize(
    "window", [(3, 1, 1), (3, 1, 2), ((3, 5), 1, (3, 2)), (3, 2, 1), (2, 2, 1)], ids=str
)


class OnTensors(torch.nn.Module):
    def __init__(self, layer, shape):
        super().__init__()
        self.layer, self.shape = layer, shape

    def forward(self, features, keys):
        return self.layer(SparseTensor(features, Sites(keys, 2, self.shape))).features


@every_window
@pytest.mark.parametrize(("traced_on", "shape"), [(FEW, SHAPE), (MANY, SHAPE), (FEW, (9, 11))])
def test_a_trace_holds_for_any_number_of_sites(window, traced_on, shape):
    layer = Conv2d(20, 6, *window)
    example = SparseTensor.from_dense(random_images(0, 2, 20, shape, traced_on))
    with quietly():
        frozen = freeze(trace(OnTensors(layer, shape), (example.features, example.sites.keys)))
    for density in (0, FEW, MANY):
        images = random_images(1, 2, 20, shape, density)
        x, weights = SparseTensor.from_dense(images), as_reference(layer.weight, layer.bias)
        expected = dense_conv(images.double(), mask_of(images), layer.window, *weights)
        out = layer(x).with_features(frozen(x.features, x.sites.keys))
        assert_close(out.to_dense(), expected)


@every_window
def test_gradients_with_many_sites_match_the_kernels(window):
    layers = torch.nn.ModuleList([Conv2d(20, 24, *window), ConvTranspose2d(24, 6, *window)])
    x = SparseTensor.from_dense(random_images(0, 2, 20, SHAPE, MANY))
    inputs = [x.features.requires_grad_(), *layers.parameters()]
    expected = layers[1](layers[0](x), x.sites).features
    with use_portable():
        out = layers[1](layers[0](x), x.sites).features
    assert_same_function(out, inputs, expected, inputs)


def test_freezing_folds_no_norm_into_a_layer_that_others_read():
    """With `torch.nn.BatchNorm1d` in this place, `torch.jit.freeze` does."""

    class Shortcut(torch.nn.Sequential):
        def forward(self, x):
            x = self[0](x)
            return torch.cat([x, self[1](x)], 1)

    module, x = Shortcut(torch.nn.Linear(4, 4), BatchNormPReLU(4)).eval(), torch.rand(3, 4)
    module[1].running_mean += 1
    with quietly():
        torch.testing.assert_close(freeze(trace(module, [x]))(x), module(x))
