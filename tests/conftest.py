import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if "GLST_TEST_DATA" not in os.environ:
        pytest.skip("GLST_TEST_DATA does not name the folder of real data")
    return Path(os.environ["GLST_TEST_DATA"])
