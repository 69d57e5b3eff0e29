import pytest
from support.models import make_model

from tcvn_reco import Classifier


@pytest.fixture(scope="session")
def tiny_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "tiny.safetensors"
    make_model().save(path)
    return path


@pytest.fixture(scope="session")
def tiny(tiny_path):
    return Classifier(tiny_path)
