import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side; one thread each keeps them from fighting over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of reference material that is not part of the repository."""
    folder = os.environ.get("TCVN_TEST_DATA")
    if not folder:
        pytest.skip("TCVN_TEST_DATA is not set")
    return Path(folder)
