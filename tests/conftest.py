import os
from pathlib import Path

import pytest

# Compiled code checks no bounds in production. Here a stray index must raise. Child processes inherit this.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sample_data():
    """The folder of real market files. They belong to others, so the project holds none."""
    folder = os.environ.get("TAPEWISE_SAMPLE_DATA")
    if not folder:
        pytest.skip("set TAPEWISE_SAMPLE_DATA to a folder of real market files")
    return Path(folder)


@pytest.fixture(scope="module")
def one_thread():
    """Beside other tests, torch's threads spend their time waiting for each other."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
