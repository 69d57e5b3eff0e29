from types import SimpleNamespace

import numpy as np
import pytest
import uproot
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


@pytest.fixture(scope="session")
def further(tmp_path_factory):
    """A model with two numbers, and a second set of classes for prongs."""
    energy = {"unit": "GeV", "logarithmic": True}
    is_shower = "abs(prong_true_pdg) == 11 or prong_true_pdg == 22"
    network = make_model(
        outputs=[
            {"name": "energy", "number": energy, "truth": "true_energy"},
            {
                "name": "prong_energy",
                "per": "prong",
                "number": energy,
                "truth": "prong_true_energy",
            },
            {"name": "shape", "per": "prong", "classes": ["track", "shower"], "truth": is_shower},
        ]
    )
    path = tmp_path_factory.mktemp("further") / "further.safetensors"
    network.save(path)
    return SimpleNamespace(network=network.requires_grad_(False), path=path)


@pytest.fixture
def write_columns():
    """Writes a tree of plain columns, with `pot` if that is given."""

    def write(name, pot=None, **columns):
        with uproot.recreate(name) as file:
            file.mktree("slices", {key: np.asarray(each).dtype for key, each in columns.items()})
            if len(next(iter(columns.values()))):
                file["slices"].extend({key: np.asarray(each) for key, each in columns.items()})
            if pot:
                file["TotalPOT"] = np.array([pot]), np.array([0.0, 1.0])
        return name

    return write
