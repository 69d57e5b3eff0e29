"""What users of other sparse libraries have tripped over."""

import gc
import pickle
import weakref

import pytest
import torch
from support.sparse import assert_close, network, pool_in_worker, random_sparse, results
from torch import nn
from torch.utils.data import DataLoader

from tcvn_reco import sparse
from tcvn_reco.errors import InputError
from tcvn_reco.sparse import SparseTensor


def at(coordinates, shape=(10, 10), batch_size=1):
    features = torch.arange(1.0, len(coordinates) + 1)[:, None]
    return SparseTensor.from_coordinates(torch.tensor(coordinates), features, batch_size, shape)


@pytest.mark.parametrize("batch", [0, 2])
def test_a_tensor_without_sites_goes_forward_and_backward(backend, batch):
    x = random_sparse(0, batch=batch, density=0).to(backend)
    assert sparse.Conv2d(4, 7, 3).to(backend)(x).features.shape == (0, 7)
    out, *gradients = results(network().to(backend), x)
    assert out.shape == (batch, 32)
    assert not any(tensor.any() for tensor in [out, *gradients])


def test_one_image_with_one_surviving_site_trains(backend):
    x = random_sparse(0, batch=1, shape=(2, 2), density=1).to(backend)
    out, d_input, *_ = results(network().to(backend).train(), x)
    assert out.isfinite().all()
    assert d_input.any()


def test_sites_are_ordered_by_image_row_and_column(backend):
    x = at([[1, 0, 0], [0, 5, 1], [0, 4, 9], [0, 5, 0]], batch_size=2).to(backend)
    assert x.coordinates.tolist() == [[0, 4, 9], [0, 5, 0], [0, 5, 1], [1, 0, 0]]
    assert x.features.flatten().tolist() == [3, 4, 2, 1]
    pooled = sparse.AvgPool2d(2)(x)
    assert pooled.coordinates.tolist() == [[0, 2, 0], [0, 2, 4], [1, 0, 0]]
    assert pooled.features.flatten().tolist() == [3, 3, 1]


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        ([[0, 1, 2], [0, 3, 3], [0, 1, 2]], r"\[0, 1, 2\] is given twice"),
        ([[0, 0, 0], [0, 10, 2]], r"row 1 .* \[0, 10, 2\].*\(1, 10, 10\)"),
        ([[0, 2, -1]], r"row 0 .* \[0, 2, -1\]"),
        ([[1, 0, 0]], r"row 0 .* \[1, 0, 0\]"),
        ([[0.5, 0, 0]], "integer coordinates"),
        ([[0, 0]], r"shape \(hits, 3\)"),
    ],
)
def test_bad_coordinates_are_named(coordinates, message):
    with pytest.raises(InputError, match=message):
        at(coordinates)


def test_the_largest_grid_neither_overflows_nor_wraps(backend):
    last = 2**19 - 1
    corners = [[0, last, last], [1, 0, 0], [1, 0, last], [1, 1, 0], [2**22 - 1, last, last]]
    x = at(corners, (last + 1, last + 1), 2**22).to(backend)
    layer = sparse.Conv2d(1, 1, 3, bias=False).to(backend)
    nn.init.ones_(layer.weight)
    assert layer(x).features.flatten().tolist() == [1, 6, 3, 6, 5]
    assert sparse.AvgPool2d(2)(x).coordinates[-1].tolist() == [2**22 - 1, last // 2, last // 2]
    with pytest.raises(InputError, match="524288"):
        at(corners[:1], (last + 2, last + 1))


@pytest.mark.parametrize(
    "restride", [lambda t: t.t().contiguous().t(), lambda t: t.repeat_interleave(2, 1)[:, ::2]]
)
@pytest.mark.parametrize("index", [0, 1, 2, 4, 5, 6])
def test_any_strides_give_the_contiguous_result(backend, restride, index):
    layer = network()[index].to(backend)
    x = random_sparse(0, channels=8 if index else 4).to(backend)
    gradient = torch.randn_like(results(layer, x)[0])
    expected = results(layer, x, gradient)
    actual = results(layer, x.with_features(restride(x.features)), restride(gradient))
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs)


def test_reruns_are_bit_identical(backend, request):
    if "gpu-portable" in request.node.name:  # torch's index_add_ otherwise uses atomics
        torch.use_deterministic_algorithms(True, warn_only=True)
        request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    model = network().to(backend)
    first, second = (results(model, random_sparse(0, shape=(40, 40)).to(backend)) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_mismatched_inputs_are_named():
    layer, x = sparse.Conv2d(4, 2, 3), random_sparse(0)
    with pytest.raises(InputError, match=r"4 channels, got \(\d+, 3\)"):
        layer(random_sparse(0, channels=3))
    with pytest.raises(InputError, match=r"input is torch\.float64, the weight torch\.float32"):
        layer(x.to(torch.float64))
    with pytest.raises(InputError, match="input is on cpu, the weight on meta"):
        layer.to("meta")(x)
    with pytest.raises(InputError, match="same sites"):
        x + random_sparse(1)
    with pytest.raises(InputError, match="does not take"):
        sparse.ConvTranspose2d(4, 2, 2, 2)(x, x.sites)


@pytest.mark.parametrize("window", [(2,), (0,), (3, 0), (3, 2, 2), (2**40,), (3.0,), ((3, 3, 3),)])
def test_unsupported_windows_are_refused(window):
    with pytest.raises(InputError):
        sparse.Conv2d(1, 1, *window)


@pytest.mark.parametrize("training", [True, False])
def test_cpu_autocast_computes_sparse_layers_in_float32(training):
    model, x = network().train(training), random_sparse(0).to(torch.bfloat16)
    with torch.autocast("cpu", torch.bfloat16):
        out = model(x)
    assert torch.equal(out, model(x.to(torch.float32)))


def test_tables_die_with_their_tensor(backend):
    model = network().to(backend)
    gc.disable()
    try:
        x = random_sparse(0).to(backend)
        model(x).sum().backward()
        sites = weakref.ref(x.sites)
        del x
        assert sites() is None
    finally:
        gc.enable()


def test_memory_is_flat_over_a_long_loop():
    model, process = network(), pytest.importorskip("psutil").Process()

    def resident_after(steps):
        for seed in range(steps):
            model(random_sparse(seed, shape=(60, 60))).sum().backward()
        return process.memory_info().rss

    warm = resident_after(30)
    assert resident_after(300) - warm < 5e6  # one step's tables and features take 0.2 MB


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_tensors_can_be_built_and_used_in_loader_workers(start):
    expected = pool_in_worker([7])[1]
    loader = DataLoader(
        [7], num_workers=1, collate_fn=pool_in_worker, multiprocessing_context=start, timeout=120
    )
    ((x, pooled),) = loader
    assert torch.equal(pooled.features, expected.features)
    assert torch.equal(pickle.loads(pickle.dumps(x)).to_dense(), random_sparse(7).to_dense())
