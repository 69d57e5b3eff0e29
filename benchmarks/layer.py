"""One 3×3 submanifold layer with its table, forward and backward, against the peers."""

from __future__ import annotations

import torch

from benchmarks.support import spconv_peer
from benchmarks.support.floor import pair_count, peak_rates
from benchmarks.support.workloads import race, sample_slices
from tcvn_reco.model import MapTensors, ModelConfig
from tcvn_reco.model.inputs import PixelFeatures
from tcvn_reco.sparse import Conv2d, Sites, SparseTensor, use_portable

CHANNELS = (16, 64, 128)
SITES = (10, 1000, 10_000, 100_000)


def measure(sites: Sites, channels: int, peak: float) -> str:
    """The faster peer's time over ours, and ours over that of its multiply-adds alone."""
    features = torch.randn(len(sites.keys), channels, requires_grad=True)
    gradient = torch.randn_like(features)
    layer = Conv2d(channels, channels, 3, bias=False)
    peer = spconv_peer.convolution_like(layer)
    theirs = spconv_peer.tensor_like(SparseTensor(features, sites))

    def ours(_: object) -> None:
        without_table = Sites(sites.keys, sites.batch_size, sites.shape)
        out = layer(SparseTensor(features, without_table)).features
        torch.autograd.grad(out, (features, layer.weight), gradient)

    def spconv(_: object) -> None:
        theirs.indice_dict.clear()
        torch.autograd.grad(peer(theirs).features, (features, peer.weight), gradient)

    calls = [None] * min(20, 1 + 10_000 // len(features))
    entries = {"ours": ours, "portable": use_portable()(ours), "spconv": spconv}
    seconds = race({name: (function, calls) for name, function in entries.items()})
    gain = min(seconds["portable"], seconds["spconv"]) / seconds["ours"]
    floor = 3 * pair_count(sites, layer.window) * channels**2 / peak
    return f"{gain:.1f}× ({seconds['ours'] / len(calls) / floor:.2f})"


def main(arguments: list[str]) -> None:
    torch.set_num_threads(1)
    maps = MapTensors.of(sample_slices(2048))
    every = PixelFeatures(ModelConfig())(maps.slice_pixels, maps.slice_values, maps.slice_sizes)
    print("| Sites |", " | ".join(f"{channels} channels" for channels in CHANNELS), "|")
    print("|---" * (1 + len(CHANNELS)) + "|")
    peak, _ = peak_rates()
    for count in SITES:
        images = int(every.sites.images[count - 1]) + 1
        sites = Sites(every.sites.keys[:count], images, every.sites.shape)
        cells = (measure(sites, channels, peak) for channels in CHANNELS)
        print(f"| {count:,} |", " | ".join(cells), "|", flush=True)
