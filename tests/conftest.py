import logging
import os
import socket
import tempfile
from pathlib import Path

import ponds
import pytest
from archive_server import ArchiveServer
from distributed import Client
from hypothesis import settings

import glst
from glst.archives import rounds, web
from glst.archives.driver import HOSTS

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


# Two processes share the suite, each with a cluster. Only one of those need import TensorFlow and compile.
WITH_NETWORKS = (
    "assimilation/",
    "cube/",
    "forecast/",
    "kernels/",
    "models/",
    "training/",
    "screening/test_faulty",
    "forcing/",
)
WITH_NETWORKS += (
    "test_manual",
    "climate/test_model_error",
    "test_notebooks",
    "runs/test_interruptions",
    "runs/test_real_runs",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        with_networks = item.path.relative_to(Path(__file__).parent).as_posix().startswith(WITH_NETWORKS)
        item.add_marker(pytest.mark.xdist_group("networks" if with_networks else "others"))


def pytest_configure(config):
    """No test may reach a real archive, or the user's own cache or catalog."""
    unanswered = socket.socket()  # bound, so that the port is nobody else's, and never listening
    unanswered.bind(("127.0.0.1", 0))
    cache = tempfile.TemporaryDirectory(prefix="glst-tests-")
    config.add_cleanup(unanswered.close)
    config.add_cleanup(cache.cleanup)
    for service in HOSTS:
        os.environ[f"GLST_{service}_HOST"] = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
    os.environ |= {
        "GLST_CACHE": cache.name,
        "GLST_CATALOG": "",
        "GLST_CONNECTIONS": "",
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture(autouse=True)
def _every_record(caplog):
    """A Dask cluster raises the level of each handler on its logger, and pytest's is among them."""
    caplog.handler.setLevel(logging.NOTSET)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Every archive's host, and an empty cache."""
    started = ArchiveServer()
    for service in HOSTS:
        monkeypatch.setenv(f"GLST_{service}_HOST", started.url)
    monkeypatch.setenv("GLST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(web, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(rounds, "sleep", started.pauses.append)
    yield started
    started.stop()
    web._remembered.cache_clear()
    web._last_success.clear()


@pytest.fixture
def no_report(monkeypatch):
    """For runs in this process whose page is not the point: drawing it takes longer than the rest."""
    monkeypatch.setattr("glst.runs.stages.Job._report", lambda job, results: results)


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


@pytest.fixture(scope="session")
def water_model(client, mesh):
    return glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model="air2water")


@pytest.fixture(scope="session")
def hybrid_model(client, mesh):
    return glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model=ponds.BRIEF_HYBRID)
