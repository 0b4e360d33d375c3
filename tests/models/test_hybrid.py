"""The default model and Air2water on the mesh, on synthetic lakes; the interval; the check of the forcing."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr

import glst
from glst.air2water.simulation import Simulation
from glst.mesh.sampling import observations_on_nodes
from glst.statistics.seasons import evaluate_cycles
from glst.training.intervals import YearErrors, half_widths

pytestmark = pytest.mark.usefixtures("client")
BRIEF = ponds.BRIEF_HYBRID


def noisy_target():
    """The response, with noise at each cell that is four times as strong in July to December."""
    target = ponds.target()
    noise = np.random.default_rng(0).standard_normal(target.lst.shape)
    target.lst.values += 2 + noise * np.where(target.time.dt.month > 6, 1.2, 0.3)[:, None, None]
    return target


@pytest.fixture(scope="module")
def model(client, mesh):
    return glst.train(ponds.weather(), noisy_target(), mesh, "2001/2004", model={"folds": 4, "steps": 120})


@pytest.fixture(scope="module")
def unseen(model, mesh):
    """The cube and the observations for two years after training."""
    observed = observations_on_nodes(glst.open_target(noisy_target()), mesh).sel(time=slice("2005", None))
    return glst.reconstruct(model, ponds.weather(), "2005/2006").compute(), observed.T.compute()


def rmse(error):
    return float(np.sqrt(np.mean(np.square(np.asarray(error)))))


def test_the_default_beats_the_seasonal_cycle_with_a_better_interval(model, unseen, mesh):
    cube, observed = unseen
    baseline = glst.train(ponds.weather(), noisy_target(), mesh, "2001/2004", model="climatology")
    cycle = glst.reconstruct(baseline, ponds.weather(), "2005/2006").compute()

    def interval_score(each):
        miss = (each.lst_lower - observed).clip(min=0) + (observed - each.lst_upper).clip(min=0)
        return (each.lst_upper - each.lst_lower + 20 * miss).mean()

    assert model.method.name == "hybrid"
    assert rmse(cube.lst - observed) < 0.6 * rmse(cycle.lst - observed)
    assert interval_score(cube) < 0.7 * interval_score(cycle)
    assert model.loss_curves.loc["south"].step.max() == 120


def test_the_interval_covers_nine_in_ten_and_follows_the_season(unseen):
    cube, observed = unseen
    assert 0.85 < ((cube.lst_lower <= observed) & (observed <= cube.lst_upper)).mean() < 0.97
    assert ((cube.lst_lower >= 0) & (cube.lst_lower <= cube.lst) & (cube.lst < cube.lst_upper)).all()
    half = cube.lst_upper - cube.lst
    assert half.sel(time="2005-10").mean() > 1.5 * half.sel(time="2005-05").mean()


def test_a_lakes_mean_has_its_own_narrower_interval_and_part_of_a_lake_has_none(unseen):
    cube, observed = unseen
    south = cube.isel(node=cube.lake.values == "south")
    mean = glst.lake_means(cube).sel(lake="south")
    np.testing.assert_allclose(mean.lst, np.average(south.lst, axis=1, weights=south.area), rtol=1e-5)
    truth = np.average(observed[:, cube.lake.values == "south"], axis=1, weights=south.area)
    assert 0.8 < ((mean.lst_lower <= truth) & (truth <= mean.lst_upper)).mean() < 0.99
    assert (mean.lst_upper - mean.lst).mean() < 0.9 * (south.lst_upper - south.lst).mean()
    assert glst.lake_means(south).lst_upper.notnull().all()
    assert glst.lake_means(south.isel(node=slice(9))).lst_upper.isnull().all()


def test_half_widths_recover_known_spreads_by_place_and_season():
    rng, years = np.random.default_rng(0), []
    for year in range(2001, 2021):
        days = pd.date_range(f"{year}", f"{year}-12-31")
        spread = np.array([[1], [3]]) * (1.5 + np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365))
        years.append(YearErrors(days, spread * rng.standard_normal(spread.shape)))
    np.testing.assert_allclose(
        evaluate_cycles(half_widths(years, np.ones(2)), days), 1.645 * spread, rtol=0.17
    )


def test_a_shorter_period_other_chunks_and_later_days_change_nothing(model, unseen):
    whole = glst.reconstruct(model, ponds.weather("2000/2008"), chunk_nodes=37).sel(
        time=slice("2005", "2006")
    )
    for name in ("lst", "lst_lower", "lst_upper"):
        np.testing.assert_allclose(whole[name], unseen[0][name], atol=1e-5, rtol=0)


def test_the_engines_agree(model, unseen):
    keras = glst.reconstruct(model, ponds.weather(), "2005/2006", engine="keras").lst.values
    assert 0 < np.abs(keras - unseen[0].lst.values).max() < 0.005


def test_the_first_year_is_as_good_as_any_and_decades_do_not_drift(model, unseen):
    cube, observed = (each.sel(time="2005") for each in unseen)
    cold_start = glst.reconstruct(model, ponds.weather(2005), same_product=True).lst
    assert rmse(cold_start - observed) < 1.1 * rmse(cube.lst - observed)
    late = glst.reconstruct(model, ponds.weather("1960/2005"), 2005).lst
    assert np.abs(late.values - cube.lst.values).max() < 0.05


def test_the_model_remembers_a_warm_month(model, unseen):
    weather = ponds.weather()
    weather.air_temperature.loc["2005-06"] += 4
    change = (glst.reconstruct(model, weather, 2005).lst - unseen[0].lst).mean("node").compute()
    assert (change.sel(time="2005-05") == 0).all()
    assert change.sel(time="2005-07-10") > 0.3


def test_a_saved_model_predicts_another_period_in_a_new_process(model, tmp_path, client):
    glst.save_model(model, tmp_path / "model")
    ponds.weather("1990/1991").to_netcdf(tmp_path / "weather.nc")
    code = (
        f"import distributed, glst; client = distributed.Client('{client.scheduler.address}');"
        "glst.write(glst.reconstruct(glst.load_model('model'), 'weather.nc', same_product=True), 'lst.zarr')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    stored, here = (
        xr.open_zarr(tmp_path / "lst.zarr"),
        glst.reconstruct(model, ponds.weather("1990/1991"), same_product=True),
    )
    for name in ("lst", "lst_lower", "lst_upper"):
        np.testing.assert_allclose(stored[name], here[name], atol=0.00501, rtol=0)
    np.testing.assert_allclose(glst.lake_means(stored).lst_upper, glst.lake_means(here).lst_upper, atol=0.005)


def test_held_out_errors_are_of_years_that_the_fit_never_saw(mesh):
    """Two years that differ by 6 C for no reason in the weather: each must miss the other by that much."""
    target = ponds.target()
    target.lst.loc["2002"] += 6
    model = glst.train(ponds.weather(), target, mesh, "2001/2002", model=BRIEF)
    _, area, _, absolute, _ = model.lakes["north"].held_out_sums.values
    assert absolute / area > 4


def test_any_variables_with_depth_train_and_far_from_observations_there_is_no_interval(mesh, tmp_path):
    target = ponds.target()
    target.lst.loc[:, :, :-83.95] = np.nan
    weather = ponds.weather()[["eastward_wind"]]
    weather["wind_speed"] = (0 * weather.eastward_wind + 3).assign_attrs(units="m s-1")
    deep = mesh.assign_coords(depth=3 + 5 * mesh.shore_distance)
    glst.train(weather, target, deep, "2001/2003", model=BRIEF, folder=tmp_path)
    cube = glst.reconstruct(glst.load_model(tmp_path), weather, 2005).compute()
    truth = observations_on_nodes(glst.open_target(ponds.target(2005)), mesh).T
    assert rmse(cube.lst - truth) < 2.5
    assert cube.lst_upper[:, mesh.lon.values > -84.1].notnull().all()
    assert cube.lst_upper[:, mesh.lon.values < -84.28].isnull().mean() == 1
    assert glst.lake_means(cube).lst_upper.notnull().all("time").values.tolist() == [False, True]


def test_a_season_seen_in_one_year_only_has_values_but_no_interval(mesh):
    target = ponds.target()
    target = target.sel(time=target.time.dt.month.isin([6, 7, 8]) | (target.time.dt.year == 2002))
    model = glst.train(ponds.weather(), target, mesh, "2001/2004", model="climatology")
    cube = glst.reconstruct(model, ponds.weather(), 2005).compute()
    assert cube.lst.notnull().all()
    assert cube.lst_upper.sel(time="2005-07").notnull().all()
    assert cube.lst_upper.sel(time="2005-11").isnull().all()


def test_forcing_beyond_what_training_saw_is_reported_with_figures(seasonal_model, caplog):
    assert glst.reconstruct(seasonal_model, ponds.weather(), "2001/2004").forcing_outside_training == ""
    weather = ponds.weather()
    weather.air_temperature.loc["2003-07-02":"2003-07-06"] = np.reshape([26, 35, 45, 35, 26], (5, 1, 1))
    weather.air_temperature.loc["2004", :44.5] += 6
    cube = glst.reconstruct(seasonal_model, weather, "2001/2004")
    assert re.search(
        r"north: air_temperature on \d days? \(2003-07.*at worst 45 degC on 2003-07-04", caplog.text
    )
    assert "south: air_temperature over 90 days" in cube.forcing_outside_training
    autumn = cube.forcing_unfamiliar.sel(time="2004-10")
    assert (autumn.sel(basin="south").all(), autumn.sel(basin="north").any()) == (True, False)


def test_air2water_recovers_each_nodes_own_response():
    days = ponds.weather().indexes["time"]
    lon, lat = [-84.0, -83.5, -83.0], [45.0, 45.5]
    weather = ponds.weather().sel(lon=lon, lat=lat)
    a = np.array([[0.1, 0.02 * k, 0.025 * k, 8, 0.05, 0.5, 0, 0] for k in (1, 2, 3)])
    water = Simulation.of(weather.air_temperature.values[:, 0].T, days).run(a)
    target = weather.air_temperature.copy(data=np.repeat(water[:, None], 2, axis=1)).rename("lst")
    target.values[np.random.default_rng(0).random(len(days)) < 0.6] = np.nan
    model = glst.train(
        weather, target, ponds.bare_mesh(["pond"] * 3, lon, [45] * 3), "2000/2003", model="air2water"
    )
    cube = glst.reconstruct(model, weather, "2004/2006")
    truth = water[days.year >= 2004]
    assert rmse(cube.lst.values - truth) < 0.1 * rmse(truth - truth.mean(axis=1, keepdims=True))
    assert "lst_lower" not in cube
    june, year = (glst.reconstruct(model, weather, period).lst for period in ("2000-06", 2000))
    np.testing.assert_array_equal(june, year.sel(time="2000-06"))


@pytest.mark.parametrize(
    ("model", "variable", "period", "message"),
    [
        ("hybrid", "eastward_wind", 2002, "two training years or more"),
        ("air2water", "eastward_wind", "2001/2004", "needs air_temperature"),
        ("air2water", "air_temperature", "2002-03/2002-09", "a training year or more"),
    ],
)
def test_too_little_to_train_on_is_refused(mesh, model, variable, period, message):
    with pytest.raises(glst.GlstError, match=message):
        glst.train(ponds.weather()[[variable]], ponds.target(), mesh, period, model=model)
