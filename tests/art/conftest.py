import pytest
from support.art import FOLDERS, Art
from support.jobs import folder, small_input  # noqa: F401


@pytest.fixture(scope="session")
def art(tmp_path_factory):
    if not FOLDERS:
        pytest.skip("TCVN_ART is not set")
    return Art.build(tmp_path_factory.mktemp("art"))
