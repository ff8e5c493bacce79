import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def thawed():
    """A command hides all objects from the collector, which other libraries take for leaks."""
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets. Tests that need it are skipped without it."""
    folder = Path(os.environ.get("OGIVE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not in OGIVE_DATA")
    return folder
