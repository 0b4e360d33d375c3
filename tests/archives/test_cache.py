"""Fetching: what is asked for, what is kept, and what happens when servers or processes fail."""

import json
import logging
import os
import subprocess
import sys
import time
import tracemalloc

import dask
import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr
import yaml
from archive_requests import BOX, assert_known, glsea, kept, read
from archive_server import signal
from hypothesis import given
from hypothesis import strategies as st

import glst
from glst.archives import fetch, pieces, web
from glst.archives.fetching import pieces_of
from glst.errors import GlstError
from glst.runs.inputs import RunInputs
from glst.runs.settings import read_run_file


def write_run(folder, **settings):
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": outline.__geo_interface__}
        for name, outline in ponds.OUTLINES.items()
    ]
    (folder / "ponds.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    run = {"output": "out", "mesh": "ponds.geojson", "forcing": "cfsr", "target": "glsea"}
    (folder / "run.yaml").write_text(yaml.safe_dump(run | settings))
    return folder / "run.yaml"


def test_bad_replies_are_never_kept(server, tmp_path):
    server.faults["?sst"] = ["cut", "html", "dropped", 503, 404]
    assert_known(read("glsea", box=BOX, period="2011-01").lst, 6)
    assert len(server.asked("?sst")) == 6
    assert [path.name[-4:] for path in (tmp_path / "cache").rglob("*.*") if path.name != ".lock"] == [".zip"]


@pytest.mark.parametrize(
    ("fault", "reason"), [("cut", "cut off"), ("html", "failed download"), (404, "404"), (503, "Not today")]
)
def test_a_failure_is_not_remembered_as_no_data(server, tmp_path, fault, reason):
    server.trouble = lambda address: fault if "?sst" in address else None
    with pytest.raises(GlstError, match=f"lacks glsea lst for 2011-01.*{reason}"):
        fetch(glsea())
    assert not kept(tmp_path)
    server.trouble = lambda address: None
    assert_known(read("glsea", box=BOX, period="2011-01").lst, 6)


def test_cut_off_forecasts_are_asked_for_again(server):
    server.faults[".dods"] = ["cut", "html"]
    name = "surface_downwelling_longwave_flux_in_air"
    assert_known(read("era5", box=BOX, period="2011-01", variables=name)[name], 300)


def test_retry_after_and_time_outs(server, monkeypatch):
    waits = []
    monkeypatch.setattr(web, "time", type("Clock", (), {"sleep": waits.append, "time": time.time}))
    monkeypatch.setattr(web, "FIRST_WAIT", 2)
    monkeypatch.setattr(web, "TIMEOUTS", (5, 0.5))
    server.faults["?sst"], server.retry_after = ["slow", 429, 503], "120"
    fetch(glsea())
    assert waits[:3] == [pytest.approx(2, rel=0.25), 120, pytest.approx(8, rel=0.25)]
    server.faults["?sst"], server.retry_after = [429], "7200"
    assert fetch(glsea("2011-02")) == 1
    assert server.pauses == [7200]
    server.trouble = lambda address: 429
    with pytest.raises(GlstError, match="again in 120 minutes"):
        fetch(glsea("2011-03"))


def test_a_request_that_is_too_large_is_split(server):
    server.most_values = 31 * 1000
    assert_known(read("glsea", box=BOX, period="2011-01").lst, 6)
    server.most_values = 1
    with pytest.raises(GlstError, match="413"):
        fetch(glsea("2011-02"))


def test_the_size_is_announced_and_requests_are_bounded(server, monkeypatch, caplog):
    monkeypatch.setenv("GLST_CONNECTIONS", "3")
    server.delay, lazy = 0.1, glsea("2011-01/2011-06")
    assert fetch(lazy) == 6
    assert server.most_busy == 3
    assert f"about {lazy.lst.nbytes / 2**20:.2f} MiB of glsea (2011-01 to 2011-06, 6 pieces)" in caplog.text


def test_a_larger_box_serves_a_smaller_one_with_the_same_values(server, tmp_path):
    small = {
        "box": [-84, 45, -83.9, 45.2],
        "period": "2010-12",
        "variables": "surface_upward_latent_heat_flux",
    }
    alone = read("cfsr", **small, cache=tmp_path / "other")
    read("cfsr", **small | {"box": [-85, 44, -83, 47]})
    server.stop()
    xr.testing.assert_allclose(read("cfsr", **small), alone)


def test_the_default_box_serves_the_great_lakes_meshes():
    for entry in ("cfsr", "glsea"):
        whole = glst.catalog()[entry].to_dask()
        part = (glst.open_forcing if entry == "cfsr" else glst.open_target)(
            entry, around=glst.lake_means_mesh()
        )
        assert part.lat.isin(whole.lat).all()
        assert part.lon.isin(whole.lon).all()


@given(st.integers(0, 1400), st.integers(0, 100))
def test_a_selection_depends_on_its_own_months_alone(start, more):
    lazy = glst.catalog().cfsr(period="2008-02-10/2012-06-20").to_dask()
    part = lazy.eastward_wind.isel(time=slice(start, start + more + 1))
    months = sorted(set(part.time.dt.strftime("%Y-%m").values))
    for each in (part, {"nested": [dask.optimize((2 * part).sum("lat").data)]}):
        assert [(piece.name, piece.step) for piece in pieces_of(each)] == [
            ("eastward_wind", m) for m in months
        ]


def test_opening_an_archives_dataset_again_does_not_merge_its_pieces():
    forcing = glst.open_forcing(glst.catalog().cfsr(period="2001/2010").to_dask())
    assert {piece.step for piece in pieces_of(forcing.sel(time="2005-03"))} == {"2005-03"}


def test_a_growing_month_is_renewed_and_serves_offline_meanwhile(server, tmp_path, monkeypatch, caplog):
    def days_on(today, newest):
        monkeypatch.setattr(pieces, "today", lambda: pd.Timestamp(today))
        server.newest = newest
        web._remembered.cache_clear()
        for path in kept(tmp_path):
            os.utime(path, (0, 0))
        return read("glsea_acspo", box=BOX, period="2020-03").lst.notnull().any(["lat", "lon"]).sum()

    assert days_on("2020-03-12", "2020-03-10") == 10
    assert days_on("2020-06-01", "2020-03-20") == 20
    server.faults["?"] = [403]
    assert days_on("2020-06-02", "2020-05-31") == 20
    assert "cannot be renewed" in caplog.text
    pieces._not_renewable.clear()
    assert days_on("2020-06-03", "2020-05-31") == 31
    server.requests.clear()
    assert days_on("2021-01-01", "2020-12-30") == 31
    assert not server.requests


def test_a_damaged_piece_is_named(server, tmp_path):
    fetch(glsea())
    [path] = kept(tmp_path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(GlstError, match=f"{path.name} is damaged"):
        glsea().compute(scheduler="threads")


def test_with_no_network_the_error_is_quick_and_says_what_to_do():
    start = time.monotonic()
    with pytest.raises(GlstError, match=r"cannot be reached.*glst fetch"):
        fetch(glsea("1995/2020"))
    assert time.monotonic() - start < 10


def test_a_killed_fetch_resumes_and_two_processes_share_the_cache(server, tmp_path):
    script = f"import glst; glst.fetch(glst.catalog().glsea(box={BOX}, period=2011).to_dask())"
    server.delay = 0.15
    with subprocess.Popen([sys.executable, "-c", script]) as killed:
        while not kept(tmp_path) and killed.poll() is None:
            time.sleep(0.01)
        killed.kill()
    done = len(kept(tmp_path))
    assert 0 < done < 12
    time.sleep(0.1)
    server.requests.clear()
    with subprocess.Popen([sys.executable, "-c", script]) as other:
        while not server.asked("?sst") and other.poll() is None:
            time.sleep(0.01)
        fetch(glsea(2011))
    assert other.returncode == 0
    assert len(server.asked("?sst")) == 12 - done
    assert_known(glsea(2011).lst.compute(scheduler="threads"), 6)


def test_memory_stays_flat_as_the_record_grows_tenfold(server, monkeypatch):
    def peak(period):
        lazy = glsea(period, [-85, 44, -83, 46])
        tracemalloc.start()
        try:
            fetch(lazy)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setenv("GLST_CONNECTIONS", "1")
    fetch(glsea("2000-01"))
    assert peak("2011-01/2011-10") < 1.3 * peak("2010-01")


def test_from_an_empty_cache_to_a_cube_across_2011(server, tmp_path, client):
    periods = {"train": "2010-12-10/2011-01-20", "reconstruct": "2010-12-20/2011-01-10"}
    server.faults = {"tmp2m": [429, "cut"], "?sst": [503, "html", 413], "lhtfl": [404, "dropped"]}
    cube = glst.run(write_run(tmp_path, model="climatology", **periods)).cube
    assert not any(server.faults.values())
    assert len(kept(tmp_path)) == 2 * (7 + 1)
    assert (cube.attrs["forcing"], cube.attrs["training_target"]) == ("cfsr", "glsea")
    lst = cube.lst.sel(time="2011-01-01")
    # The seasonal cycle smooths the days of the month, and keeps the pattern in space.
    pattern = signal(["2011-01-01"], cube.lat.values, cube.lon.values)[0].diagonal()
    assert 6 < lst.min() < lst.max() < 9.2
    assert np.ptp(lst.values - pattern) < 0.02
    assert cube.lst.notnull().all()
    west = [float(request.split("west=")[1][:7]) for request in server.asked("west=")]
    assert min(west) > 360 - 86


def test_after_glst_fetch_a_run_needs_no_network(server, tmp_path, client):
    forcing = {"entry": "cfsr", "variables": ["air_temperature"]}
    periods = {"train": 2010, "test": "2011-03", "reconstruct": "2010-12-20/2011-01-10"}
    server.gaps = ["2011-03-31"]  # filling it takes a day of April
    run_file = write_run(tmp_path, forcing=forcing, lakes=["north"], model="air2water", **periods)
    printed = subprocess.run(
        [sys.executable, "-m", "glst", "fetch", run_file], capture_output=True, text=True, check=True
    )
    assert "cfsr (2008-01 to 2011-03, 39 pieces)" in printed.stderr
    assert "Fetched 54 pieces" in printed.stdout
    assert "Dashboard" not in printed.stderr
    assert not (tmp_path / "out").exists()
    assert [path.parent.name for path in kept(tmp_path) if "provisional" in path.name] == ["2011-03"]
    server.stop()
    assert set(glst.run(run_file).scores.period) >= {"train", "test"}


def test_train_and_reconstruct_fetch_round_a_mesh_anywhere(server, client):
    mesh = ponds.bare_mesh(["qinghai"] * 2, [100.0, 100.3], [36.8, 37.0])
    name = "cloud_area_fraction"
    model = glst.train(glst.catalog().era5(variables=name), "oisst", mesh, "2010-12", model="climatology")
    assert glst.reconstruct(model, "era5", "2011-12-05").lst.notnull().all()
    assert all("west=9" in request for request in server.requests)
    assert len(server.requests) == 3


def test_without_reconstruct_only_the_years_in_use_are_taken(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        job = RunInputs.of(read_run_file(write_run(tmp_path, train="2001/2003", test=2005)))
    assert str(job.settings.reconstruct) == "2001-01-01/2005-12-31"
    assert "give `reconstruct`" in caplog.text
