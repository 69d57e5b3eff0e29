"""The `paper` preset against the same network in dense, masked float64 torch operators.

The reference takes only numbers from the module, and fixes every size and step itself. Its
transitions convolve and then pool, as the paper's do; the module pools first.
"""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.models import make_model, random_slice
from torch import nn

from tcvn_reco import SliceBatch
from tcvn_reco.model import PRESETS, TransformerCVN


class DenseCNN:
    """Takes the layers' tensors in the order in which they are stored."""

    def __init__(self, state, name, training):
        layers = {}
        for key, value in state.items():
            if key.startswith(name):
                layer, _, field = key.rpartition(".")
                layers.setdefault(layer, {})[field] = value
        self.layers, self.training = iter(layers.values()), training

    def conv(self, x, mask, size, channels, stride=1):
        (weight,) = next(self.layers).values()
        assert weight.shape == (size, size, x.size(1), channels)
        mask = F.max_pool2d(mask, stride, ceil_mode=True)
        return F.conv2d(x, weight.permute(3, 2, 0, 1), None, stride, size // 2) * mask, mask

    def activate_rows(self, rows):
        p = next(self.layers)
        statistics = (None, None) if self.training else (p["running_mean"], p["running_var"])
        return F.prelu(
            F.batch_norm(rows, *statistics, p["weight"], p["bias"], self.training), p["slope"]
        )

    def activate(self, x, mask):
        active, x = mask[:, 0] > 0, x.permute(0, 2, 3, 1)
        out = torch.zeros_like(x).index_put((active,), self.activate_rows(x[active]))
        return out.permute(0, 3, 1, 2)

    @staticmethod
    def pool(x, mask, size):
        """Odd windows are centred on twice the output's coordinate; even ones start there."""
        before = (size - 1) // 2
        total, count = (
            F.avg_pool2d(F.pad(t, (before, 1, before, 1)), size, 2, divisor_override=1)
            for t in (x, mask)
        )
        mask = F.max_pool2d(mask, 2, ceil_mode=True)
        return total / count.clamp(min=1) * mask, mask

    def __call__(self, maps):
        x = torch.from_numpy(maps).double() / 255
        x, mask = self.conv(x, (x != 0).any(1, keepdim=True).double(), 7, 64, stride=2)
        x, mask = self.pool(self.activate(x, mask), mask, 3)
        for block, layers in enumerate((3, 6, 12, 6, 3)):
            if block:
                x, mask = self.pool(*self.conv(self.activate(x, mask), mask, 1, x.size(1) // 2), 2)
            for _ in range(layers):
                y, _ = self.conv(self.activate(x, mask), mask, 1, 128)
                y, _ = self.conv(self.activate(y, mask), mask, 3, 32)
                x = torch.cat([x, y], 1)
        x = self.activate(x, mask).sum((2, 3)) / mask.sum((2, 3)).clamp(min=1)
        x = self.activate_rows(F.linear(x, **next(self.layers)))
        x = torch.cat([x, next(self.layers)["vector"].expand(len(x), 32)], 1)
        assert x.size(1) == 512 + 32 and next(self.layers, None) is None
        return x


STOCK_NAMES = {
    "self_attn.in_proj_": "qkv.",
    "self_attn.out_proj.": "mix.",
    "linear1.": "feed_forward.0.",
    "linear2.": "feed_forward.2.",
    "norm1.": "attention_norm.",
    "norm2.": "feed_forward_norm.",
}


def dense_logits(state, slices, training=False):
    def linear(name, x):
        return F.linear(x, state[f"{name}.weight"], state[f"{name}.bias"])

    own = DenseCNN(state, "slice_cnn", training)(np.stack([maps[0] for maps in slices]))
    prongs = DenseCNN(state, "prong_cnn", training)(np.concatenate([maps[1:] for maps in slices]))
    stock = nn.TransformerEncoderLayer(256, 8, 1024, 0.0, "gelu", device="meta")
    event_logits, prong_logits = [], []
    for token, others in zip(own, prongs.split([len(maps) - 1 for maps in slices]), strict=True):
        x = linear("encoder.project", torch.cat([token[None], others]))
        for layer in range(6):
            weights = {
                theirs + field: state[f"encoder.layers.{layer}.{ours}{field}"]
                for theirs, ours in STOCK_NAMES.items()
                for field in ("weight", "bias")
            }
            x = torch.func.functional_call(stock, weights, x, strict=True)
        event_logits.append(linear("event_head", x[:1]))
        prong_logits.append(linear("prong_head", x[1:]))
    return torch.cat(event_logits), torch.cat(prong_logits)


@pytest.fixture
def paper():
    return make_model(PRESETS["paper"])


def test_scores_match_the_dense_reference(paper):
    slices = [random_slice(seed, prongs) for seed, prongs in enumerate([2, 0, 1])]
    slices[0][2] = 0
    slices[1][0, :, ::99, ::79] = 255  # the corners
    state = {key: value.double() for key, value in paper.state_dict().items()}
    with torch.no_grad():
        out, (event, prongs) = paper(SliceBatch.from_dense(slices)), dense_logits(state, slices)
    assert event.shape == (3, 10) and prongs.shape == (3, 9)
    assert event.std(0).mean() > 0.02
    torch.testing.assert_close(out.event_logits.double(), event, rtol=0, atol=5e-5)
    torch.testing.assert_close(out.prong_logits.double(), prongs, rtol=0, atol=5e-5)


def test_training_gradients_match_the_dense_reference(paper):
    # In float32 a PReLU input within rounding of 0 can fall on the other side of the kink.
    paper.double().train()
    slices = [random_slice(seed, prongs) for seed, prongs in enumerate([2, 0, 1])]
    parameters = dict(paper.named_parameters())

    def gradients(event, prongs, *_):
        loss = sum(F.cross_entropy(logits, torch.arange(3)) for logits in (event, prongs))
        return dict(zip(parameters, torch.autograd.grad(loss, parameters.values()), strict=True))

    expected = gradients(*dense_logits(parameters, slices, training=True))
    torch.testing.assert_close(
        gradients(*paper(SliceBatch.from_dense(slices)).logits.values()), expected
    )


def test_parameter_count():
    def dense_layer(channels):
        return 3 * channels + channels * 128 + 3 * 128 + 9 * 128 * 32

    cnn, channels = 7 * 7 * 2 * 64 + 3 * 64, 64
    for block, layers in enumerate((3, 6, 12, 6, 3)):
        if block:
            cnn += 3 * channels + channels * (channels // 2)
            channels //= 2
        cnn += sum(dense_layer(channels + 32 * layer) for layer in range(layers))
        channels += 32 * layers
    cnn += 3 * channels + channels * 512 + 3 * 512 + 32
    with torch.device("meta"):
        layer = sum(p.numel() for p in nn.TransformerEncoderLayer(256, 8, 1024).parameters())
        count = sum(p.numel() for p in TransformerCVN.from_preset("paper").parameters())
    assert count == 2 * cnn + 545 * 256 + 6 * layer + 257 * (10 + 9)
    assert round(count / 1e6, 1) == 10.1
