import pytest
from support import files
from support.jobs import folder, small_input  # noqa: F401
from support.models import make_model

from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG


@pytest.fixture(scope="session")
def network():
    return make_model(encoder_layers=3).requires_grad_(False)


@pytest.fixture(scope="session")
def model(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.safetensors"
    network.save(path)
    return path


@pytest.fixture(scope="session")
def dune(tmp_path_factory):
    """A file of three views with DUNE's classes, and a model for it."""
    place, slices = tmp_path_factory.mktemp("dune"), files.sample()
    maps = (each[:, [0, 1, 0], :40, 20:60] for each in (slices.slice_maps, slices.prong_maps))
    classes = {"event_classes": DUNE_EVENT, "prong_classes": DUNE_PRONG}
    make_model(map_shape=(3, 40, 40), **classes).save(place / "dune.safetensors")
    file = files.write_sparse(place / "dune.h5", files.Sample(slices.arrays, *maps))
    return file, place / "dune.safetensors"
