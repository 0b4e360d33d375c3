import os
from pathlib import Path

import ponds
import pytest
from distributed import Client
from hypothesis import settings

import glst

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if "GLST_TEST_DATA" not in os.environ:
        pytest.skip("GLST_TEST_DATA does not name the folder of real data")
    return Path(os.environ["GLST_TEST_DATA"])


@pytest.fixture(scope="session")
def client():
    """Two worker processes of two threads each."""
    with Client(
        n_workers=2, threads_per_worker=2, dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ) as started:
        yield started


@pytest.fixture(scope="session")
def mesh():
    return ponds.mesh()


@pytest.fixture(scope="session")
def paper_model(client, mesh):
    settings = {"name": "kayastha2023", "max_steps": 400}
    return glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model=settings)


@pytest.fixture(scope="session")
def seasonal_model(client, mesh):
    return glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model="climatology")
