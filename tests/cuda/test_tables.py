"""Coarser sites and neighbour tables, against Python's sets and dictionaries."""

import itertools

import pytest
from support.sparse import network, random_sparse, results
from torch.overrides import TorchFunctionMode

from tcvn_reco.sparse import AvgPool2d
from tcvn_reco.sparse.cuda.tables import window_tables
from tcvn_reco.sparse.window import Window


def check_every_level(x, stride):
    expected = x.coordinates.tolist()
    for _ in range(9):  # further than one call builds
        x = AvgPool2d(stride)(x)
        expected = sorted({(i, row // stride[0], col // stride[1]) for i, row, col in expected})
        assert list(map(tuple, x.coordinates.tolist())) == expected


@pytest.mark.parametrize("stride", [(2, 2), (3, 2), (1, 4), (5, 1), (40, 9)], ids=str)
@pytest.mark.parametrize("density", [0.02, 0.5])
def test_every_level_has_the_distinct_sites_in_order(kernels, stride, density):
    check_every_level(random_sparse(0, 3, 1, (37, 29), density).to(kernels), stride)


@pytest.mark.parametrize("sites", [1, 127, 128, 129, 256, 128 * 128 - 1, 128 * 128, 128 * 300])
def test_site_counts_around_a_block_and_a_block_of_blocks(kernels, sites):
    shape = (sites // 128, 128) if sites % 128 == 0 else (sites, 1)
    check_every_level(random_sparse(0, 1, 1, shape, 1).to(kernels), (2, 2))


@pytest.mark.parametrize(
    ("window", "padding"), [((3,), 1), ((3, 1, 2), 2), ((7, 2), 3), ((2, 2), 0)], ids=str
)
def test_tables_name_every_neighbour_in_both_directions(kernels, window, padding):
    x, window = random_sparse(0, shape=(20, 15)).to(kernels), Window.of(*window)
    (size, _), (stride, _), (dilation, _) = window
    inputs = {tuple(site): row for row, site in enumerate(x.coordinates.tolist())}
    outputs = sorted({(image, row // stride, col // stride) for image, row, col in inputs})
    steps = list(itertools.product(range(-padding, size * dilation - padding, dilation), repeat=2))
    forward = [
        [
            inputs.get((image, row * stride + down, col * stride + right), -1)
            for down, right in steps
        ]
        for image, row, col in outputs
    ]
    reverse = [[-1] * size**2 for _ in inputs]
    for output, tap in itertools.product(range(len(outputs)), range(size**2)):
        if forward[output][tap] >= 0:
            reverse[forward[output][tap]][tap] = output
    assert [table.tolist() for table in window_tables(x.sites, window)] == [forward, reverse]


class Waits(TorchFunctionMode):
    """Notes the calls whose result or shape the host can learn only by waiting for a GPU."""

    NAMES = "tolist item numpy cpu equal nonzero unique masked_select __bool__ __int__ __index__"

    def __init__(self):
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.NAMES.split():
            self.calls.append(function.__name__)
        return function(*args, **kwargs or {})


def test_the_host_waits_once_for_all_levels(kernels):
    model, x = network().to(kernels), random_sparse(0, shape=(100, 80), density=0.01).to(kernels)
    with Waits() as waits:
        results(model, x)
    assert waits.calls == ["tolist"]
