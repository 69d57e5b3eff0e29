from types import SimpleNamespace

import pytest
from support.files import sample, write_ttree
from support.training import run

from tcvn_reco.training import record


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training_data")
    return SimpleNamespace(
        train=write_ttree(folder / "train.root", sample(0, 96)),
        validation=write_ttree(folder / "validation.root", sample(96, 144)),
    )


@pytest.fixture(scope="session")
def unbroken(files, tmp_path_factory):
    """The folder of a finished run of the standard quick job."""
    folder = tmp_path_factory.mktemp("unbroken")
    run(files, folder)
    return folder


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """Drawing would take most of a quick run's time. `unbroken` is made before this applies."""
    monkeypatch.setattr(record, "draw_curves", lambda *arguments: None)
