"""The model's error in the answers: realizations, margins, trend checks, scenarios and importance."""

import lake_series
import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import glst
from glst.statistics.persistence import correlations, draw_series, fit_weights
from glst.validation.trend_checks import check_trends, doubted_trends

pytestmark = pytest.mark.usefixtures("client")
DAYS = pd.date_range("1991", "2020-12-31", name="time")
WEIGHTS = np.array([0.2, 0.3, 0.2, 0, 0.1, 0.2])


def means_with_errors(warming=(0.2, 0.3)):
    """Two lakes that share their weather, as `lake_means` gives them. Each warms by so much per decade."""
    season = 12 - 9 * np.cos(2 * np.pi * (DAYS.day_of_year.to_numpy() - 40) / 365.25)
    weather = np.random.default_rng(0).normal(0, 0.8, 30)[DAYS.year - 1991]
    lst = (season + weather)[:, None] + np.outer((DAYS.year - 2005) / 10, warming)
    coords = {
        "time": DAYS,
        "lake": ["alder", "birch"],
        "freezing_point": ("lake", [-9.0, -9.0]),
        "error_size": (("lake", "calendar_month"), np.outer([0.1, 0.2], 1 + np.arange(12) / 6)),
        "error_persistence": (("lake", "error_term"), [WEIGHTS] * 2),
    }
    return xr.Dataset({"lst": (("time", "lake"), lst, {"units": "degC"})}, coords)


def test_drawn_series_have_the_correlation_that_is_fitted_back():
    series = draw_series(WEIGHTS, 20_000, 30, np.random.default_rng(0))
    lags = np.array([0, 3, 20, 180, 365])
    seen = [np.mean(series[:, lag:] * series[:, : 20_000 - lag]) for lag in lags]
    np.testing.assert_allclose(seen, WEIGHTS @ correlations(lags), atol=0.03)
    fitted = np.mean([fit_weights(np.where(np.arange(20_000) % 7, each, np.nan)) for each in series], axis=0)
    np.testing.assert_allclose(fitted @ correlations(lags), WEIGHTS @ correlations(lags), atol=0.04)


def test_the_margins_of_trends_and_changes_are_the_spread_of_the_realizations():
    means = means_with_errors()
    drawn = glst.realizations(means, 150).compute()
    for analyse, name in [
        (glst.trend, "slope"),
        (lambda each: glst.period_change(each, "1991/2000", "2011/2020"), "change"),
    ]:
        whole, bare, spread = (analyse(each).compute() for each in (means, means.lst, drawn))
        np.testing.assert_allclose(whole.model_margin, 1.96 * spread[name].std("realization"), rtol=0.2)
        assert bare.model_margin.isnull().all() and (whole.margin > bare.margin).all()
        xr.testing.assert_equal(whole[name], bare[name])


def test_a_dates_margin_is_that_of_the_realizations():
    means = means_with_errors()
    dates = glst.crossing_dates(means, 10).compute()
    spread = glst.crossing_dates(glst.realizations(means, 40), 10).spring_day.std("realization").mean("year")
    np.testing.assert_allclose(dates.spring_day_margin.mean("year"), 1.645 * spread, rtol=0.3)
    trends = glst.trend(dates).compute()
    assert trends.quantity.values.tolist() == ["spring_day", "autumn_day", "warm_days"]
    assert (trends.model_margin > 0).all()


def test_lakes_differ_though_their_intervals_overlap():
    means = means_with_errors((0.2, 0.4))
    each = glst.trend(means, seasons=["annual"]).compute().squeeze()
    assert np.ptp(each.slope.values) < each.margin.values.sum()
    difference = glst.trend_difference(means, "Birch", "alder", seasons=["annual"]).compute().squeeze()
    assert float(difference.slope) == pytest.approx(0.2, abs=0.001) and difference.significant
    assert float(difference.model_margin) == pytest.approx(np.linalg.norm(each.model_margin))
    assert not glst.trend_difference(means_with_errors((0.2, 0.21)), "birch", "alder").significant.any()


def test_realizations_of_a_mesh_are_seeded_and_agree_with_both_intervals(seasonal_model):
    cube = glst.reconstruct(seasonal_model, ponds.weather(), 2005, chunk_nodes=50)
    drawn = glst.realizations(cube, 24, seed=3).compute()
    summer = {"time": slice("2005-06", "2005-09")}
    assert float((abs(drawn - cube.lst) <= cube.lst_upper - cube.lst).sel(summer).mean()) == pytest.approx(
        0.9, abs=0.05
    )
    assert drawn.min() >= 0
    some = glst.realizations(cube.isel(node=slice(60, 70)), 2, seed=3)
    np.testing.assert_allclose(some, drawn[:, :2, 60:70], atol=1e-4)
    assert abs(glst.realizations(cube, 1, seed=4)[:, 0] - drawn[:, 0]).mean() > 0.05
    with pytest.raises(glst.GlstError, match="whole dataset"):
        glst.realizations(cube.lst)


def test_a_raster_keeps_the_models_error(seasonal_model):
    cube = glst.reconstruct(seasonal_model, ponds.weather(), "2001/2004")
    raster, periods = glst.to_grid(cube, "2km"), ("2001/2002", "2003/2004")
    on_mesh, on_grid = (glst.period_change(each, *periods, seasons=["JJA"]) for each in (cube, raster))
    expected = glst.to_grid(on_mesh.model_margin.compute(), "2km", mesh=cube)
    assert expected.min() > 0
    np.testing.assert_allclose(on_grid.model_margin, expected, rtol=0.02)
    for work, message in [(glst.realizations, "on the mesh"), (glst.lake_means, "whole cube")]:
        with pytest.raises(glst.GlstError, match=message):
            work(raster)


def paired_series(error, seed=0):
    rng = np.random.default_rng(seed)
    noise = draw_series(np.array([0.3, 0.4, 0.3, 0, 0, 0]), len(DAYS), 3, rng).T * 0.4
    observed = 10 + rng.normal(0, 1, (30, 1))[DAYS.year - 1991] + np.zeros(3)
    arrays = {
        "observed": observed,
        "model_lst": observed + noise + np.asarray(error)[:, None],
        "baseline_lst": 0 * observed,
    }
    coords = {"time": DAYS, "place": list("abc"), "lake": ("place", list("abc"))}
    return {
        ("satellite", "lake_mean"): xr.Dataset(
            {name: (("time", "place"), each) for name, each in arrays.items()}, coords
        )
    }


def test_a_step_is_found_in_its_year_and_season_and_a_drift_in_its_size():
    stepped = check_trends(paired_series(0.9 * ((DAYS.year >= 2011) & DAYS.month.isin([6, 7, 8]))))
    summers = stepped[stepped.season == "JJA"]
    assert summers.steps.all() and set(summers.step_year) == {2011}
    assert not stepped[stepped.season == "DJF"][["steps", "drifts"]].any(axis=None)
    annual = check_trends(paired_series(0.03 * (DAYS.year - 2005))).query("season == 'annual'")
    assert annual.drifts.all()
    np.testing.assert_allclose(annual.cube_slope - annual.observed_slope, 0.3, atol=0.06)


def test_a_small_step_that_the_lakes_share_is_found_in_their_mean():
    checks = check_trends(paired_series(0.3 * ((DAYS.year >= 2011) & DAYS.month.isin([6, 7, 8]))))
    summers = checks[checks.season == "JJA"].set_index("place")
    assert summers.steps["all lakes"] and not summers.steps.all()
    assert {(lake, "JJA") for lake in "abc"} <= doubted_trends(checks)
    assert doubted_trends(check_trends({})) == set()


def test_sound_references_are_seldom_doubted():
    found = [check_trends(paired_series(np.zeros(len(DAYS)), seed)) for seed in range(12)]
    assert sum((each.drifts | each.steps).any() for each in found) <= 1


@pytest.fixture(scope="module")
def lake(client):
    """The water follows the air, and not the wind."""
    air = lake_series.weather()
    wind = lake_series.as_source(lake_series.weather(9, 1, 0.7, seed=5).clip(0.1), "wind_speed")
    weather = lake_series.as_source(air, "air_temperature").assign(
        wind_speed=wind.wind_speed.assign_attrs(units="m s-1")
    )
    water = lake_series.as_source(lake_series.water(air), "lst")
    return (
        glst.train(weather, water, glst.named_lakes_mesh(["pond"]), "2000/2007", model=ponds.BRIEF_HYBRID),
        weather,
        water,
    )


def changed(weather, **changes):
    return weather.assign(
        {name: weather[name].copy(data=change(weather[name].values)) for name, change in changes.items()}
    )


def test_a_scenario_equals_changed_weather_and_widens_the_interval_as_it_grows(lake):
    model, weather, water = lake
    cube = glst.reconstruct(model, weather, scenario={"air_temperature": 3, "wind_speed": "-10%"})
    by_hand = changed(weather, air_temperature=lambda each: each + 3, wind_speed=lambda each: 0.9 * each)
    np.testing.assert_allclose(
        cube.lst_upper, glst.reconstruct(model, by_hand, same_product=True).lst_upper, atol=0.01
    )
    assert cube.scenario == "air_temperature +3 degC, wind_speed -10%"
    cubes = [
        glst.reconstruct(model, weather, "2002/2007", scenario={"air_temperature": each})
        for each in (0, 3, 6)
    ]
    widths = [float((each.lst_upper - each.lst).mean()) for each in cubes]
    assert cubes[0].extrapolation_margin.max() < 0.01 and widths[0] + 0.5 < widths[1] < widths[2] - 1
    np.testing.assert_allclose(cubes[2].lake_mean_margin, cubes[2].lst_upper - cubes[2].lst, atol=1e-3)
    for work in (
        lambda: glst.validate(cube, {"water": water}),
        lambda: glst.assimilate(cube, model, {"water": water}),
    ):
        with pytest.raises(glst.GlstError, match="is a scenario"):
            work()


def test_the_general_model_widens_its_interval_in_a_scenario(lake):
    mesh = glst.mesh_from_table(pd.DataFrame({"lake": ["pond"], "lat": 45, "lon": -84, "depth (m)": 6}))
    model = glst.train(lake[1][["air_temperature"]], None, mesh)
    plain, same, warm = (
        glst.reconstruct(model, lake[1], scenario=each).sel(time="2008-07")
        for each in (None, {"air_temperature": 0}, {"air_temperature": 8})
    )
    np.testing.assert_allclose(same.lst_upper, plain.lst_upper, atol=1e-3)
    assert (warm.lst_upper - warm.lst).mean() > (plain.lst_upper - plain.lst).mean() + 2
    assert warm.forcing_outside_training == ""


def test_a_scenario_comes_after_the_adjustment_of_biases(lake):
    model, weather, _ = lake
    biased = changed(weather, air_temperature=lambda each: each - 2)
    cubes = [
        glst.reconstruct(model, each, scenario={"air_temperature": 1}, same_product=same).lst
        for each, same in [(weather, True), (biased, False)]
    ]
    np.testing.assert_allclose(*cubes, atol=0.02)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"air_temperature": "10%"}, "degrees"),
        ({"air_temperature": 276}, "up to 15"),
        ({"air": 3}, "does not use"),
        ({"wind_speed": "-120%"}, "cannot fall"),
        ({"wind_speed": "more"}, "Give a number"),
        (3, "each variable"),
    ],
)
def test_a_scenario_that_makes_no_sense_is_refused(lake, scenario, message):
    with pytest.raises(glst.GlstError, match=message):
        glst.reconstruct(*lake[:2], scenario=scenario)


def test_the_air_matters_and_the_wind_does_not(lake):
    model, weather, water = lake
    table = (
        glst.weather_importance(model, weather, water, "2009/2011")
        .query("season == 'annual'")
        .set_index("variable")
    )
    errors = glst.reconstruct(model, weather).lst[:, 0] - water.lst
    assert table.rmse.iloc[0] == pytest.approx(
        float((errors.sel(time=slice("2009", None)) ** 2).mean()) ** 0.5, abs=0.02
    )
    assert table.increase["air_temperature"] > 0.3 and abs(table.increase["wind_speed"]) < 0.03
    with pytest.raises(glst.GlstError, match="overlaps training"):
        glst.weather_importance(model, weather, water, "2007/2011")


def test_air2water_is_silent_about_weather_that_it_does_not_use(water_model, caplog):
    stormy = changed(ponds.weather(), eastward_wind=lambda each: each + 15)
    cube = glst.reconstruct(water_model, stormy, 2005, same_product=True)
    assert "eastward_wind" not in caplog.text + cube.forcing_outside_training


@given(st.lists(st.floats(-3, 3), min_size=40, max_size=400))
def test_any_errors_give_weights_that_sum_to_one(errors):
    weights = fit_weights(np.array(errors))
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
