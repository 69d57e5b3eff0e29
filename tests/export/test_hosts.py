"""Compiles the C++ hosts, and compares their scores with Python's.

Every test with libtorch also runs on the one in TCVN_LIBTORCH_2_1, if that is set. They are in one
file so that one process builds the hosts.
"""

import collections
import functools
import os
import re
import subprocess
import sys
import zlib

import numpy as np
import pytest
import torch
from support.hosts import CURRENT_LIBTORCH, REPOSITORY, Host, HostError, build_hosts, cmake
from support.models import example_slices, random_slice

from tcvn_reco import Classifier
from tcvn_reco.export import load
from tcvn_reco.io.description import Description
from tcvn_reco.pixelmap import make_maps
from tcvn_reco.scoring.script_operators import quietly
from tcvn_reco.scoring.slices import score

# Each host with the kind of file that it reads. The "dune" ones set nothing up.
TORCH_HOSTS = {"portable": "portable", "native": "native"}
TORCH_HOSTS |= {f"dune_{name}": kind for name, kind in TORCH_HOSTS.items()}
KINDS = {**TORCH_HOSTS, "plain": "plain", "threaded": "plain"}

VERSIONS = ["current", "2.1"]


def hosts(*names):
    cases = [
        (name, version)
        for name in names
        for version in (VERSIONS if name in TORCH_HOSTS else ["current"])
    ]
    return pytest.mark.parametrize(("name", "version"), cases)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")

    @functools.cache
    def prefix_for(version):
        libtorch = CURRENT_LIBTORCH if version == "current" else os.getenv("TCVN_LIBTORCH_2_1")
        if not libtorch:
            pytest.skip("TCVN_LIBTORCH_2_1 is not set")
        return build_hosts(folder, version, libtorch)

    return prefix_for


@pytest.fixture
def start(installed, exported):
    def start_host(name, version, model="tiny", kind=None, **options):
        file = exported(model, kind or KINDS[name])
        host = Host(installed(version) / "bin" / f"{name}_host", file.path, **options)
        host.classifier = file.classifier
        return host

    return start_host


def assert_matches(host, slices):
    for maps in slices:
        expected = host.classifier.predict(maps)
        flat = np.concatenate([expected.event, expected.prongs.ravel()])
        np.testing.assert_allclose(host(maps), flat, rtol=0, atol=1e-4, equal_nan=False)


def varied_slices(shape=(2, 100, 80)):
    slices = [random_slice(prongs, prongs, shape) for prongs in (3, 0, 1, 20, 2)]
    return [
        *slices,
        slices[0] * 0,
        slices[1] * 0,
        slices[0] * np.reshape([1, 0, 1, 0], (4, 1, 1, 1)),
    ]


@hosts(*KINDS)
def test_scores_match_python(start, name, version):
    with start(name, version) as host:
        assert_matches(host, varied_slices())


@hosts("portable", "native", "plain")
def test_the_paper_network(start, name, version):
    with start(name, version, "paper") as host:
        assert_matches(host, [*example_slices().to_dense()[:10], *varied_slices()])


@hosts("portable", "native")
@pytest.mark.parametrize("model", ["further", "alone"])
def test_other_declarations(start, name, version, model):
    with start(name, version, model) as host:
        assert_matches(host, varied_slices())


@hosts("portable", "native")
def test_an_export_of_version_1(installed, name, version):
    file = REPOSITORY / f"tests/export/data/{name}_v1.torchscript"
    with Host(installed(version) / "bin" / f"{name}_host", file) as host:
        host.classifier = Classifier(REPOSITORY / "tests/engine/data/format_1.safetensors")
        assert_matches(host, varied_slices())


@hosts("dune_portable", "dune_native", "plain")
def test_a_model_of_dunes_shape(start, name, version):
    with start(name, version, "dune") as host:
        assert_matches(host, [maps * 31.7 for maps in varied_slices((3, 400, 280))])
        assert len(host(np.full((1, 3, 400, 280), -1))) == 4
        assert len(host(np.zeros((3, 3, 400, 280)))) == 4 + 2 * 8


@hosts("dune_portable", "dune_native", "plain")
def test_real_dune_events(start, name, version, test_data):
    files = sorted((test_data / "formats/real/dune").glob("event*.gz"))
    events = [np.frombuffer(zlib.decompress(file.read_bytes()), np.uint8) for file in files]
    crops = np.reshape(events, (-1, 3, 500, 500))[:, :, :400, 110:390] * np.float32(3.9)
    assert len(crops) == 20 and crops.max() > 255
    with start(name, version, "dune") as host:
        # The files hold no prongs, so other events stand in for them.
        assert_matches(host, np.split(crops, [1, 3, 6, 7, 12]))


@hosts("portable", "native", "plain")
@pytest.mark.parametrize(
    ("maps", "message"),
    [
        (np.zeros(16001), "wrong length.*16000 values each.* got .?16001"),
        (np.zeros(0), "wrong length"),
        (np.r_[np.zeros(15999), np.nan], "slice map 0 holds nan at view 1, row 99, column 79"),
        (np.r_[np.zeros(16000), -np.ones(16000)], "prong map 0 holds -1.* from 0 to 255"),
    ],
    ids=["long", "empty", "nan", "negative"],
)
def test_bad_input_throws(start, name, version, maps, message):
    with start(name, version) as host, pytest.raises(HostError, match=message):
        host(maps)


class OtherMethods(torch.nn.Module):
    """Lets a host that only calls `forward` reach them."""

    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, x):
        filled = x.nonzero().view(-1)
        offsets = torch.searchsorted(filled, torch.arange(0, len(x) + 1, 16000))
        sparse = self.module.predict_sparse(offsets, filled % 16000, x[filled])
        return self.module.predict(x)["event_fine"], sparse["prongs_coarse"]


@hosts("portable", "native")
def test_the_other_methods(installed, exported, tmp_path, name, version):
    file = exported("tiny", name)
    with quietly():
        torch.jit.script(OtherMethods(load(file.path))).save(tmp_path / "wrapped")
    with Host(installed(version) / "bin" / f"{name}_host", tmp_path / "wrapped") as host:
        for maps in varied_slices():
            expected = file.classifier.predict(maps)
            flat = np.concatenate([expected.event_fine, expected.prongs_coarse.ravel()])
            np.testing.assert_allclose(host(maps), flat, rtol=0, atol=1e-4)


@hosts("portable")
def test_a_missing_operator_library_is_named(start, name, version):
    advice = re.escape("link libtcvn_torch: see export.md")
    with start(name, version, kind="native") as host, pytest.raises(HostError, match=advice):
        host(random_slice(0, 0))


@hosts("dune_portable")
def test_a_preloaded_library_serves_an_unchanged_host(start, installed, name, version):
    environment = os.environ | {"LD_PRELOAD": str(installed(version) / "lib/libtcvn_torch.so")}
    with start(name, version, kind="native", environment=environment) as host:
        assert_matches(host, varied_slices())


def test_the_plain_host_names_a_wrong_file(start):
    with start("plain", "current", kind="native") as host, pytest.raises(HostError) as caught:
        host(random_slice(0, 0))
    assert re.search(r"tiny-native\.torchscript: not a tcvn-reco model", str(caught.value))


@hosts("portable", "native", "plain")
def test_the_examples_use_one_thread(start, name, version):
    environment = os.environ | {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "1"}
    with start(name, version, environment=environment) as host:
        host(np.ones((4, 2, 100, 80)))
        assert host.process.num_threads() == 1


@hosts("dune_portable", "dune_native")
def test_memory_stays_flat_with_gradients_and_the_optimiser_on(start, name, version):
    slices = [random_slice(seed, seed % 5, (1, 7, 13)) for seed in range(500)]
    with start(name, version, "odd") as host:
        megabytes = []
        for _ in range(10_000 // len(slices)):
            for maps in slices:
                host(maps)
            megabytes.append(host.megabytes)
    assert megabytes[-1] - megabytes[0] < 1


def made_up_slice(random, hits, prongs, views):
    """Its last prong has no hits."""
    planes = random.integers(0, 150, hits)
    owners = random.integers(0, max(1, prongs - 1), hits if prongs > 1 else 0)
    cells, energies = random.integers(0, 90, hits), random.integers(1, 30, hits) / 1024
    return {
        "hits": np.stack([planes, cells, planes % views, energies], 1),
        "pairs": np.stack([owners, np.arange(len(owners))], 1),
        "energies": random.integers(0, 9, prongs),
        "vertex": random.integers(0, 50, (views * (views == 3), 2)),
    }


@pytest.mark.parametrize("name", ["further", "dune"])
def test_a_slice_of_hits_gets_what_a_job_gives(installed, exported, name):
    model, random = exported(name, "plain"), np.random.default_rng(0)
    info = model.classifier.info
    sizes = ((80, 3), (0, 2), (0, 0), (30, 0), (300, 24))
    slices = [made_up_slice(random, *size, info.map_shape[0]) for size in sizes]
    parts = [part for one in slices for part in ([*map(len, one.values())], *one.values())]
    text = " ".join(f"{number:.10g}" for part in parts for number in np.ravel(part))
    command = [installed("current") / "bin/hits_host", model.path]
    printed = collections.defaultdict(list)
    for line in subprocess.check_output(command, input=text, text=True).splitlines():
        printed[line.split()[0]].append(float(line.split()[1]))

    rule, columns = info.map_rule, {"prong_energy": [one["energies"] for one in slices]}
    names = {
        "hits": rule.hit_columns,
        "pairs": ("assn_prong", "assn_hit"),
        "vertex": rule.slice_columns,
    }
    for part, ours in names.items():
        columns |= {column: [one[part][:, i] for one in slices] for i, column in enumerate(ours)}
    chosen = Description().wrap(columns).read().select(info)
    assert printed.pop("status") == chosen.slice_status.tolist() == [0, 1, 1, 0, 0]
    assert printed.pop("prong_status") == chosen.prong_status.tolist()
    assert 2 in chosen.prong_status and len(printed) == 2 * len(info.outputs)
    tables = score(model.classifier, chosen)
    for table, values in printed.items():
        np.testing.assert_allclose(values, tables[table].ravel(), 1e-5, 1e-6, err_msg=table)


def test_scores_from_hits(installed, exported):
    model, planes = exported("tiny", "plain"), np.arange(60)
    batch, _ = make_maps(
        hit_counts=[60],
        plane=planes,
        cell=100 + planes // 4,
        view=planes % 2,
        energy=np.full(60, 0.01),
        prong_counts=[1],
        assn_counts=[60],
        assn_prong=planes * 0,
        assn_hit=planes,
    )
    expected = model.classifier.predict(batch)
    printed = subprocess.check_output(
        [installed("current") / "bin/from_hits", model.path], text=True
    )
    numu, muon = map(float, re.fullmatch(r"numu (\S+), muon (\S+)\n", printed).groups())
    assert (numu, muon) == pytest.approx((expected.event[0, 0], expected.prongs_coarse[0, 1]), 1e-4)


@pytest.mark.parametrize("version", VERSIONS)
def test_nothing_needs_python_and_the_plain_host_needs_no_torch(installed, version):
    def dependencies(path):
        listing = subprocess.check_output(["ldd", installed(version) / path], text=True)
        return " ".join(line.split()[0] for line in listing.splitlines())

    assert "libtorch_cpu" in dependencies("lib/libtcvn_torch.so")
    assert "python" not in dependencies("lib/libtcvn_torch.so")
    assert "torch" not in dependencies("bin/plain_host")


@pytest.mark.parametrize("library_first", [False, True])
def test_python_can_load_the_library_too(installed, exported, library_first):
    steps = ["import tcvn_reco.export", "torch.ops.load_library(sys.argv[1])"]
    script = [
        "import sys, torch",
        *(reversed(steps) if library_first else steps),
        "module = torch.jit.load(sys.argv[2])",
        "offsets, pixels = torch.tensor([0, 2, 2, 3]), torch.tensor([5, 90, 7])",
        "scores = module.predict_sparse(offsets, pixels, torch.tensor([9.0, 20, 30]))",
        "print(*scores['prongs'].flatten().tolist())",
    ]
    file, library = exported("tiny", "native"), installed("current") / "lib/libtcvn_torch.so"
    printed = subprocess.check_output([sys.executable, "-c", "\n".join(script), library, file.path])
    maps = np.zeros((3, 2, 100, 80))
    maps.flat[[5, 90, 32007]] = 9, 20, 30
    expected = file.classifier.predict(maps).prongs.ravel()
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-6)


def test_a_wrong_libtorch_folder_is_named(tmp_path):
    with pytest.raises(RuntimeError, match="Set -DLIBTORCH to the folder"):
        cmake("-S", REPOSITORY, "-B", tmp_path, f"-DLIBTORCH={tmp_path}")
