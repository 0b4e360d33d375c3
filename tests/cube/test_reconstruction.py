import dataclasses
import gc
import subprocess
import sys
from unittest import mock

import cloudpickle
import numpy as np
import pandas as pd
import ponds
import psutil
import pytest
import xarray as xr

import glst
from glst.cluster import worker_files
from glst.cube import inference
from glst.models.kayastha2023 import Kayastha2023
from glst.models.method import Tile

pytestmark = pytest.mark.usefixtures("client")


class Counted(Kayastha2023):
    def predictor(self, parameters, engine):
        sys.model_loads += 1
        return super().predictor(parameters, engine)


def lst(model, forcing=None, period="2005", **options):
    return glst.reconstruct(
        model, ponds.weather() if forcing is None else forcing, period, **options
    ).lst.values


def test_the_cube_is_lazy_labelled_and_never_below_zero(paper_model, mesh):
    weather = ponds.weather()
    weather["time"] = weather.time + pd.Timedelta(hours=12)
    cube = glst.reconstruct(paper_model, weather)
    assert cube.lst.chunks is not None
    assert cube.lst.dims == ("time", "node")
    np.testing.assert_array_equal(cube.time, pd.date_range("2000-01-01", "2006-12-31"))
    np.testing.assert_array_equal(cube.face_nodes, mesh.face_nodes)
    assert "synthetic" in cube.attrs
    assert np.isfinite(cube.lst.values).all()

    colder = {lake: each.assign(head_bias=each.head_bias - 1) for lake, each in paper_model.lakes.items()}
    assert lst(dataclasses.replace(paper_model, lakes=colder)).min() == 0


def test_the_engines_agree(paper_model):
    assert 0 < np.abs(lst(paper_model, engine="keras") - lst(paper_model, engine="numba")).max() < 0.005


def test_a_shorter_period_and_other_chunks_give_the_same_values(paper_model):
    whole = glst.reconstruct(paper_model, ponds.weather()).lst.sel(time="2005").values
    np.testing.assert_array_equal(lst(paper_model, chunk_nodes=37), whole)


def test_other_units_and_variable_order_give_the_same_values(paper_model):
    weather = ponds.weather()[ponds.VARIABLES[::-1]]
    weather["air_temperature"] = (weather.air_temperature * 1.8 + 32).assign_attrs(units="degF")
    np.testing.assert_allclose(lst(paper_model, weather), lst(paper_model), atol=1e-3)


def test_a_season_that_training_never_saw_is_left_missing_and_said_once(mesh, caplog):
    target = ponds.target()
    summer = target.sel(time=target.time.dt.month.isin(range(6, 11)))
    model = glst.train(ponds.weather(), summer, mesh, "2001/2004", model="climatology")
    values = glst.reconstruct(model, ponds.weather(), "2004/2005").lst.compute()
    known = values.time[values.notnull().all("node")].to_index()
    assert known.equals(
        pd.date_range("2004-05-25", "2004-11-07").union(pd.date_range("2005-05-25", "2005-11-07"))
    )
    assert values.notnull().sum() == len(known) * mesh.sizes["node"]
    assert caplog.text.count("01 Jan to 24 May, 08 Nov to 31 Dec (north, south)") == 1


def test_short_gaps_are_filled_linearly_and_recorded(paper_model):
    gappy = ponds.weather().drop_sel(time="2005-07-01")
    gappy.eastward_wind.loc["2004-12-30":"2005-01-01"] = np.nan
    cube = glst.reconstruct(paper_model, gappy, 2005)
    by_hand = gappy.resample(time="1D").asfreq().interpolate_na("time")
    np.testing.assert_allclose(cube.lst, lst(paper_model, by_hand), atol=1e-4)
    assert cube.time[cube.forcing_filled].dt.strftime("%F").values.tolist() == ["2005-01-01", "2005-07-01"]
    assert "eastward_wind: 2005-01-01, 2005-07-01" in cube.forcing_gaps_filled


def test_a_gap_on_the_last_day_is_filled_as_in_a_longer_run(paper_model):
    gappy = ponds.weather()
    gappy.air_temperature.loc["2005-12-30":"2006-01-01"] = np.nan
    np.testing.assert_array_equal(lst(paper_model, gappy), lst(paper_model, gappy, "2005/2006")[:365])


def test_a_missing_cell_is_no_gap_where_its_neighbours_serve(paper_model):
    weather = ponds.weather()
    weather.air_temperature.loc["2005-03-01":"2005-04-01", 45.0, -84.0] = np.nan
    cube = glst.reconstruct(paper_model, weather, 2005)
    assert not cube.forcing_filled.any()
    assert np.isfinite(cube.lst.values).all()


def test_a_long_gap_is_refused_inside_the_period_only(paper_model):
    weather = ponds.weather()
    weather.eastward_wind.loc["2004-12-28":"2004-12-31"] = np.nan
    with pytest.raises(glst.GlstError, match="eastward_wind: 2004-12-28 to 2004-12-31"):
        glst.reconstruct(paper_model, weather, "2004/2005")
    np.testing.assert_array_equal(
        lst(paper_model, weather), lst(paper_model, weather.sel(time="2005"), same_product=True)
    )


def test_forcing_that_misses_a_lake_a_variable_or_the_period_is_refused(paper_model):
    weather = ponds.weather()
    for forcing, message in [
        (weather.sel(lat=slice(45, None)), "does not cover south"),
        (weather.drop_vars("eastward_wind"), "lacks eastward_wind"),
        (weather.sel(time=slice("2005-06")), r"air_temperature.*lacks 2005-07-01 to 2005-12-31"),
    ]:
        with pytest.raises(glst.GlstError, match=message):
            glst.reconstruct(paper_model, forcing, 2005)


def test_forcing_that_changes_under_a_lazy_cube_is_noticed(paper_model, tmp_path):
    weather = ponds.weather()
    weather.to_zarr(tmp_path / "w.zarr", consolidated=False)
    cube = glst.reconstruct(paper_model, tmp_path / "w.zarr", 2005)
    (weather + 1).to_zarr(tmp_path / "w.zarr", mode="r+", consolidated=False)
    with pytest.raises(glst.GlstError, match="has changed"):
        cube.lst.compute()


@pytest.mark.parametrize("engine", ["numba", "keras"])
def test_200_blocks_equal_serial_with_one_load_a_process_and_flat_memory(paper_model, client, engine):
    def reset():
        inference._loaded.clear()
        sys.model_loads = 0

    weather = np.random.default_rng(0).normal(10, 5, (199, 60, 3)).astype("f4")
    model = inference.LakeModel(Counted(), paper_model.lakes["north"], "counted")
    blocks = [weather[:0], *np.split(weather, 199)]

    def predict(block):
        return model.predictor(engine)(Tile(block, None, None, None))["lst"]

    client.run(reset)
    memory = []
    for _ in range(4):
        results = client.gather(client.map(predict, blocks, pure=False))
        memory.append(sum(client.run(lambda: psutil.Process().memory_info().rss).values()))
    serial = paper_model.method.predictor(paper_model.lakes["north"], "numba")(
        Tile(weather, None, None, None)
    )["lst"]
    np.testing.assert_allclose(np.concatenate(results), serial, atol=0 if engine == "numba" else 0.005)
    assert list(client.run(lambda: sys.model_loads).values()) == [1, 1]
    # A leak shows in every round. With Keras, a worker's RSS also steps by 30 MB in some.
    assert np.diff(memory).min() < 10e6


def test_no_model_or_weights_sit_in_the_task_graph(hybrid_model):
    heavy = {
        name: each.assign(ballast=("ballast", np.arange(1e6))) for name, each in hybrid_model.lakes.items()
    }
    weather = ponds.weather("2004/2005").isel(lon=slice(1, 5), lat=slice(1, 5))
    cube = glst.reconstruct(dataclasses.replace(hybrid_model, lakes=heavy), weather, 2005)
    assert len(cloudpickle.dumps(dict(cube.lst.data.dask))) < weather.nbytes + 200_000


def test_weather_in_memory_reaches_workers_as_files_that_go_when_it_does(water_model, client, tmp_path):
    weather = ponds.weather().interp(lon=np.linspace(-85, -82.5, 21), lat=np.linspace(43.5, 46, 21))
    opened, sizes, send = glst.open_forcing(weather), [], client.compute

    def measured(work):
        sizes.append(len(cloudpickle.dumps(work)))
        return send(work)

    with mock.patch.object(client, "compute", measured):
        cube = glst.write(glst.reconstruct(water_model, opened, same_product=True), tmp_path / "lst.zarr")
    assert len(sizes) == 2
    assert max(sizes) < weather.nbytes / 20
    np.testing.assert_allclose(cube.lst.sel(time="2005"), lst(water_model), atol=0.006)
    kept, files = cloudpickle.dumps(opened), list(worker_files._folder().glob("*.npy"))
    assert len(files) == 3
    del opened
    gc.collect()
    assert not any(path.exists() for path in files)
    np.testing.assert_allclose(cloudpickle.loads(kept).air_temperature, weather.air_temperature, atol=1e-5)


def test_a_script_with_no_client_and_no_main_guard_works_without_tensorflow(paper_model, tmp_path):
    glst.save_model(paper_model, tmp_path / "model")
    ponds.weather().to_netcdf(tmp_path / "weather.nc")
    (tmp_path / "script.py").write_text(
        "import sys, distributed, glst\n"
        "print('started')\n"
        "glst.write(glst.reconstruct(glst.load_model('model'), 'weather.nc', 2005), 'lst.zarr')\n"
        "loaded = lambda: {'keras', 'tensorflow'} & set(sys.modules)\n"
        "print(any([loaded(), *distributed.get_client().run(loaded).values()]))\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["started", "False"]
    assert "Traceback" not in done.stderr
    np.testing.assert_allclose(xr.open_zarr(tmp_path / "lst.zarr").lst, lst(paper_model), atol=0.00501)
