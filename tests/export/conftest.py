import functools
from types import SimpleNamespace

import pytest
from support.models import TINY, make_model

from tcvn_reco import Classifier
from tcvn_reco.classes import Classes
from tcvn_reco.export import export
from tcvn_reco.model import PRESETS

CONFIGS = {
    "tiny": TINY,
    "paper": PRESETS["paper"],
    "dune": PRESETS["dune"],
    "further": TINY.replace(
        {
            "outputs": [
                {"name": "energy", "number": {"logarithmic": True, "centre": 0.5}},
                {"name": "prong_length", "per": "prong", "number": {"spread": 30}},
                {"name": "prong_kind", "per": "prong", "classes": ["track", "shower"]},
            ],
            "pixel_unit": 3,
        }
    ),
    "alone": TINY.replace({"prong_choice": {"alone": True}}),
    "odd": TINY.replace(
        {
            "map_shape": (1, 7, 13),
            "max_pixel": 60.1,
            "event_classes": Classes.flat(("signal", "background")),
            "prong_classes": Classes.flat(("any",)),
            "stem_kernel": 4,
            "stem_stride": 3,
            "blocks": (0, 2),
            "encoder_layers": 0,
        }
    ),
}


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives a named model's classifier, and its file of some kind: plain, portable or native."""
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def get(name, kind):
        if kind == "plain":
            path = folder / f"{name}.safetensors"
            make_model(CONFIGS[name]).save(path)
            return SimpleNamespace(path=path, classifier=Classifier(path))
        model, path = get(name, "plain"), folder / f"{name}-{kind}.torchscript"
        export(model.path, path, native=kind == "native")
        return SimpleNamespace(path=path, classifier=model.classifier)

    return get
