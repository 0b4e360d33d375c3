import dask
import numpy as np
import pandas as pd
import ponds
import pytest
import statsmodels.api as sm
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from statsmodels.stats.multitest import multipletests

import glst
from glst.forcing.steps import find_steps
from glst.statistics.regression import first_coefficient

DAYS = pd.date_range("1979", "2020-12-31", name="time")
YEARS = np.arange(1979, 2021)
CYCLE = pd.Series(10 - 9 * np.cos(2 * np.pi * (DAYS.day_of_year - 30) / 365), DAYS)


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


def red_noise(shape, correlation, seed=0):
    white = np.random.default_rng(seed).standard_normal(shape)
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white, axis=0)


SERIES = CYCLE + red_noise(len(DAYS), 0.9)


def by_year(values):
    """Daily series (time, node) from yearly values (year, node)."""
    return xr.DataArray(values[DAYS.year - 1979], {"time": DAYS}, ["time", "node"], attrs={"units": "degC"})


def test_daily_climatology_and_anomalies_keep_dates_apart_from_leap_days():
    common = SERIES[~((DAYS.month == 2) & (DAYS.day == 29))]["1991":"2020"]
    normal = common.groupby([common.index.month, common.index.day]).mean()
    np.testing.assert_allclose(glst.daily_climatology(SERIES, "1991/2020"), normal, atol=1e-4)
    np.testing.assert_allclose(glst.normals(SERIES).daily, normal, atol=1e-4)
    anomaly = glst.anomalies(SERIES, "1991/2020").to_series()
    for day, reference in {"1980-02-29": (2, 28), "1980-03-01": (3, 1), "1981-03-01": (3, 1)}.items():
        assert anomaly[day] == pytest.approx(SERIES[day] - normal[reference], abs=1e-4)


def test_only_whole_seasons_are_averaged():
    gappy = SERIES.drop(pd.Timestamp("1990-07-04"))
    means = glst.seasonal_means(gappy, seasons=["DJF", "JJA", "annual"]).to_pandas()
    assert means.DJF[1980] == pytest.approx(SERIES["1979-12":"1980-02"].mean(), abs=1e-4)
    assert means.annual[2020] == pytest.approx(SERIES["2020"].mean(), abs=1e-4)
    assert [list(means.index[column.isna()]) for _, column in means.items()] == [[1979], [1990], [1990]]
    lenient = glst.seasonal_means(gappy, seasons="JJA", least_share=0.9).sel(year=1990)
    assert lenient.values == pytest.approx(gappy["1990-06":"1990-08"].mean(), abs=1e-4)
    summers = SERIES.where(DAYS.month.isin(range(6, 11)))
    climatology = glst.seasonal_climatology(summers).to_series().dropna()
    assert dict(climatology) == pytest.approx({"JJA": SERIES[DAYS.month.isin([6, 7, 8])].mean()})
    assert glst.daily_climatology(SERIES.where(DAYS.year > 1990)).isnull().all()


@given(st.integers(20, 900), st.integers(1, 2))
def test_a_raster_in_any_chunks_equals_its_series(days, columns):
    series = SERIES["2001":"2003"]
    raster = (xr.DataArray(series) + xr.DataArray([[0, 1], [np.nan, 2]], dims=("y", "x"))).transpose(
        "y", "time", "x"
    )
    chunked = raster.chunk(time=4 * days, x=columns)
    for analysis in (glst.daily_climatology, glst.seasonal_means):
        np.testing.assert_allclose(analysis(chunked)[..., 1, 1], analysis(series) + 2, atol=1e-4)


@pytest.mark.parametrize(
    "analysis",
    [
        glst.anomalies,
        glst.normals,
        glst.trend,
        glst.heatwaves,
        glst.crossing_dates,
        lambda data: glst.period_change(data, "1979/1997", "1998/2020"),
    ],
)
def test_cubes_rasters_and_series_agree_and_stay_lazy(analysis):
    raster = (xr.DataArray(SERIES) + xr.DataArray([[0, np.nan]], dims=("y", "x"))).chunk(time=4000)
    cube = (
        raster.stack(node=["y", "x"], create_index=False)
        .assign_coords(lon=("node", [1, 2]))
        .to_dataset(name="lst")
    )

    def refuse(graph, keys, **options):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        lazy = analysis(raster), analysis(cube)
    alone = analysis(SERIES)
    xr.testing.assert_allclose(lazy[0].isel(y=0, x=0), alone, atol=1e-4)
    xr.testing.assert_allclose(lazy[1].isel(node=0).drop_vars("lon"), alone, atol=1e-4)


def test_trends_equal_statsmodels_and_control_false_discoveries():
    yearly = red_noise((42, 60), 0) + np.outer(YEARS - 1979, np.linspace(0, 0.05, 60))
    yearly[:, 0] = 0.2
    result = glst.trend(by_year(yearly), seasons="annual").squeeze("season").compute()
    fits = [sm.OLS(series, sm.add_constant(YEARS / 10)).fit() for series in yearly.T[1:]]
    np.testing.assert_allclose(result.slope[1:], [fit.params[1] for fit in fits], atol=1e-4)
    ratio = result.p_value.values[1:] / [fit.pvalues[1] for fit in fits]
    assert ratio.min() == pytest.approx(
        1, abs=1e-2
    )  # the same where no autocorrelation shows, and never bolder
    rejected, adjusted, *_ = multipletests(result.p_value.values, 0.05, "fdr_bh")
    np.testing.assert_allclose(result.q_value, adjusted, rtol=1e-4)
    np.testing.assert_array_equal(result.significant, rejected)
    assert result.p_value[0] > 0.5
    assert result.slope.units == "degC decade-1"
    assert rejected[-10:].sum() > 6
    assert not result.step_could_explain.any()


@pytest.mark.parametrize("correlation", [0, 0.3, 0.6])
def test_noise_is_seldom_called_a_trend(correlation):
    noise = red_noise((142, 4000), correlation)[100:].T
    assert 0.02 < (first_coefficient(noise, YEARS[:, None], 10).p_value < 0.05).mean() < 0.07
    if correlation > 0.5:
        assert np.mean([stats.linregress(YEARS, each).pvalue < 0.05 for each in noise[:300]]) > 0.2


def test_the_change_between_two_periods():
    yearly = red_noise((42, 30), 0) + (YEARS >= 1998)[:, None]
    result = glst.period_change(by_year(yearly), "1982/1997", "1998/2020").sel(season="JJA").compute()
    early, late = yearly[3:19], yearly[19:]
    np.testing.assert_allclose(result.change, late.mean(axis=0) - early.mean(axis=0), atol=1e-4)
    assert (result.p_value / stats.ttest_ind(early, late).pvalue).min() == pytest.approx(1, abs=1e-2)
    assert (result.years_before[0], result.years_after[0]) == (16, 23)


def test_a_trend_made_of_a_step_is_marked_and_a_steady_one_is_not():
    yearly = 0.2 * red_noise((42, 2), 0) + np.column_stack([0.5 * (YEARS >= 2001), 0.04 * (YEARS - 1979)])
    stepped = by_year(yearly).assign_coords(forcing_step=("time", DAYS == "2001-01-01"))
    result = glst.trend(stepped, seasons="annual").squeeze("season").compute()
    assert result.significant.all()
    assert result.step_could_explain.values.tolist() == [True, False]


def test_yearly_results_have_trends_and_remember_the_steps():
    warming = np.column_stack([0.5 * (YEARS >= 2001), 0.04 * (YEARS - 1979)]) + 0.2 * red_noise((42, 2), 0)
    water = by_year(warming) + CYCLE.to_numpy()[:, None]
    water = water.assign_coords(forcing_step=("time", DAYS == "2001-01-01"))
    dates = glst.crossing_dates(water).compute()
    result = glst.trend(dates.spring_day, "1981/2020").compute()
    expected = [10 * stats.linregress(YEARS[2:], each[2:]).slope for each in dates.spring_day.values.T]
    np.testing.assert_allclose(result.slope, expected, atol=1e-3)
    assert result.step_could_explain.values.tolist() == [True, False]
    assert glst.trend(glst.heatwaves(water).days).steps == [2001]
    with pytest.raises(glst.GlstError, match="spring_day"):
        glst.trend(dates.spring)


@pytest.mark.parametrize("analysis", [glst.trend, glst.lake_means, lambda path: glst.validate(path, {})])
def test_a_path_in_place_of_a_cube_gets_the_cure(analysis):
    with pytest.raises(glst.GlstError, match="open_cube"):
        analysis("lst.zarr")


def test_a_step_after_both_periods_explains_no_change():
    yearly = red_noise((42, 100), 0) + (YEARS >= 1990)[:, None]
    stepped = by_year(yearly).assign_coords(forcing_step=("time", DAYS == "2011-01-01"))
    result = glst.period_change(stepped, "1980/1989", "1990/1999", seasons="annual").compute()
    assert result.significant.any()
    assert not result.step_could_explain.any()


def test_steps_are_found_and_seldom_made_up():
    def forcing(seed):
        weather = (
            3 * red_noise((len(DAYS), 7), 0.8, seed) + (CYCLE + 0.03 * (DAYS.year - 1979)).to_numpy()[:, None]
        )
        return pd.DataFrame(weather, DAYS, list("abcdefg"))

    assert sum(bool(find_steps({"erie": forcing(seed)})) for seed in range(20)) <= 2
    stepped = forcing(0).assign(c=lambda table: table.c + 3 * (DAYS.year >= 1995))
    [(year, [what])] = find_steps({"erie": stepped}).items()
    assert (year, what[:3], float(what.split()[1])) == (1995, "c +", pytest.approx(3, abs=0.7))
    assert list(find_steps({"erie": forcing(0)["2008":"2013"]}, "cfsr")) == [2011]
    assert not find_steps({"erie": forcing(0)["2008":"2013"]}, "era5")


WARMINGS = {
    "speeding up": lambda share: 5 * share**2,
    "levelling off": lambda share: 3 * np.tanh(3 * share),
    "rising, then level": lambda share: 2 * np.tanh(6 * (share - 0.5)),
    "level, then rising": lambda share: 8 * np.maximum(share - 0.4, 0),
}


@pytest.mark.parametrize("warming", WARMINGS)
def test_a_curved_trend_is_no_step_and_hides_none(warming):
    days = pd.date_range("1979", "2100-12-31")

    def forcing(seed, step=0):
        air = 3 * red_noise(len(days), 0.8, seed) + WARMINGS[warming]((days.year - 1979) / 121)
        return {"erie": pd.DataFrame({"air": air + step * (days.year >= 2040)}, days)}

    assert sum(bool(find_steps(forcing(seed))) for seed in range(30)) <= 3
    assert list(find_steps(forcing(0, step=2.5))) == [2040]


def test_a_cube_records_a_step_in_its_forcing(client, mesh, caplog):
    weather = ponds.weather("1990/2019")
    weather.air_temperature.loc["2011":] += 4
    with dask.config.set(scheduler=client):
        model = glst.train(weather, ponds.target(), mesh, "2001/2002", model="air2water")
        cube = glst.reconstruct(model, weather)
        result = glst.trend(glst.lake_means(cube), seasons="annual").compute()
    assert "2011: air_temperature +" in cube.forcing_steps in caplog.text
    assert result.steps == [2011]
    assert abs(result.slope_with_steps).max() < 0.3 * result.slope.min()


def test_heatwave_thresholds_follow_hobday():
    result = glst.heatwaves(SERIES, "1983/2012").compute()
    years = (
        SERIES["1983":"2012"]
        .loc[lambda s: ~((s.index.month == 2) & (s.index.day == 29))]
        .to_numpy()
        .reshape(30, 365)
    )
    pooled = np.concatenate([np.roll(years, shift, axis=1) for shift in range(-5, 6)])
    for name, raw in {
        "threshold": np.percentile(pooled, 90, axis=0),
        "climatology": pooled.mean(axis=0),
    }.items():
        np.testing.assert_allclose(
            result[name], np.mean([np.roll(raw, k) for k in range(-15, 16)], axis=0), atol=1e-3
        )


def test_heatwaves_last_five_days_and_bridge_two():
    series = pd.Series(np.where(DAYS.year > 2010, 10, 10 + np.arange(len(DAYS)) % 2 * 2 - 1.0), DAYS)
    spells = {
        "2012-03-01": 4,
        "2013-03-01": 5,
        "2014-03-01": 5,
        "2014-03-08": 6,
        "2015-03-01": 5,
        "2015-03-09": 5,
    }
    for first, length in (spells | {"2016-12-30": 5}).items():
        series[pd.date_range(first, periods=length)] = 12.5
    series["2018-05-05"] = np.nan
    result = glst.heatwaves(series, "1979/2010").sel(year=slice(2012, 2018)).compute()
    np.testing.assert_array_equal(result.events, [0, 1, 1, 2, 1, 0, np.nan])
    np.testing.assert_array_equal(result.days, [0, 5, 13, 10, 2, 3, np.nan])
    assert (result.max_intensity[1], result.cumulative_intensity[1]) == pytest.approx((2.5, 12.5), abs=0.05)
    assert result.category.sel(time=slice("2014-03-05", "2014-03-08")).values.tolist() == [2, 1, 1, 2]


def test_crossing_dates():
    series = pd.Series(2.0, pd.date_range("2003", "2006-12-31"))
    for first, last in [
        ("2003-04-01", "2003-04-03"),
        ("2003-05-10", "2004-01-09"),
        ("2004-03-01", "2005-11-30"),
    ]:
        series[first:last] = 9
    series["2006-05-01":"2006-10-31"] = 9
    series["2006-10-20"] = np.nan
    result = glst.crossing_dates(series).compute()
    np.testing.assert_array_equal(result.spring_day, [130, 61, np.nan, 121])
    np.testing.assert_array_equal(result.autumn_day, [375, np.nan, 335, np.nan])
    np.testing.assert_array_equal(result.warm_days, [245, 306, 334, np.nan])
    assert (result.autumn[0], result.warm_days[0]) == (np.datetime64("2004-01-10"), 245)
    south = glst.crossing_dates(
        xr.DataArray(CYCLE.shift(183), coords={"time": DAYS, "lat": -45}, dims="time")
    )
    assert south.spring.sel(year=2000).dt.strftime("%Y-%m") == "1999-09"


@pytest.mark.parametrize("southern", [False, True])
def test_years_that_never_cross_are_all_warm_or_all_cold(southern):
    warm, cold = (glst.crossing_dates(CYCLE, level, southern=southern).compute() for level in (0, 25))
    whole = slice(1980 if southern else 1979, None)
    lengths = 365 + (warm.year.sel(year=whole) % 4 == 0)
    np.testing.assert_array_equal(warm.warm_days.sel(year=whole), lengths)
    np.testing.assert_array_equal(cold.warm_days.sel(year=whole), 0)
    assert warm.spring.isnull().all() and warm.autumn.isnull().all()


def test_the_warm_days_of_a_warming_lake_are_all_counted():
    water = CYCLE + np.linspace(0, 6, len(DAYS))
    warm_days = glst.crossing_dates(water).warm_days.compute()
    assert warm_days.notnull().all() and warm_days[0] < 280 and warm_days.max() == 366
    assert warm_days.sum() == pytest.approx((water > 4).sum(), abs=40)


def test_a_record_that_stops_before_the_crossing_gives_no_warm_days():
    late = CYCLE.shift(45)["1980":]  # it cools to 4 C in late January
    warm_days = glst.crossing_dates(late).warm_days.compute()
    assert warm_days[:-1].notnull().all() and warm_days[-1].isnull()


@pytest.mark.parametrize("coords", [{}, {"lat": np.nan}])
def test_the_seasons_tell_the_hemisphere_where_no_latitude_does(coords):
    for shift, month in {0: "2000-03", 183: "1999-09"}.items():
        water = xr.DataArray(CYCLE.shift(shift)).assign_coords(coords)
        assert glst.crossing_dates(water).spring.sel(year=2000).dt.strftime("%Y-%m") == month


ANALYSES = {
    "heatwaves": lambda data: glst.heatwaves(data, "1991/2020"),
    "crossing_dates": lambda data: glst.crossing_dates(data)[["spring_day", "warm_days"]],
    "trend": lambda data: glst.trend(data).slope,
    "period_change": lambda data: glst.period_change(data, "1980/1989", "2000/2009").change,
    "normals": glst.normals,
    "anomalies": glst.anomalies,
}


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize(("units", "gain", "offset"), [("K", 1, 273.15), ("°F", 1.8, 32)])
def test_every_scale_gives_the_result_in_celsius(analysis, units, gain, offset):
    celsius = xr.DataArray((SERIES - 3).clip(lower=0), attrs={"units": "degC"})
    other = (celsius * gain + offset).assign_attrs(units=units)
    xr.testing.assert_allclose(ANALYSES[analysis](other), ANALYSES[analysis](celsius), atol=2e-3)


@pytest.mark.parametrize(
    ("analysis", "values", "attrs", "message"),
    [
        (glst.heatwaves, SERIES + 273.15, {}, "no temperature of water or air in degC"),
        (glst.crossing_dates, SERIES, {"units": "%"}, "needs temperatures"),
        (glst.trend, SERIES.mask(DAYS == "2000-06-01", -999), {"units": "degC"}, "holds -999"),
        (glst.trend, SERIES - CYCLE, {"units": "K"}, "units_metadata"),
    ],
)
def test_values_that_contradict_their_units_are_refused(analysis, values, attrs, message):
    with pytest.raises(glst.GlstError, match=message):
        analysis(xr.DataArray(values, attrs=attrs)).compute()


def test_differences_and_other_quantities_are_not_shifted():
    for attrs in ({"units": "K", "units_metadata": "temperature: difference"}, {"units": "%"}):
        means = glst.seasonal_means(xr.DataArray(CYCLE * 0 + 2, attrs=attrs), seasons="annual")
        np.testing.assert_allclose(means, 2)


def test_a_saline_lake_has_heatwaves_below_zero_but_none_in_its_ice():
    water = np.maximum(CYCLE - 5, -1.9)
    water["2015-02-01":"2015-02-10"] = -1  # when it is always frozen
    water["2016-03-14":"2016-03-20"] = 3  # when its threshold is still below zero
    lakes = xr.DataArray(np.column_stack([water] * 2), {"time": DAYS}, ["time", "node"])
    lakes = lakes.assign_coords(freezing_point=("node", [-1.9, 0])).chunk(node=1)
    category = glst.heatwaves(lakes, "1981/2010").category.compute()
    assert not category.sel(time="2015-02").any()
    assert (category.sel(time="2016-03-14") > 0).values.tolist() == [True, False]


def test_each_lake_has_the_summer_of_its_own_hemisphere():
    cube = ponds.bare_mesh(["north", "south"], [170, 170], [60, -45]).assign_coords(time=DAYS)
    cube["lst"] = ("time", "node"), np.column_stack([CYCLE, CYCLE.shift(183)])
    for data in (cube.chunk(node=1), glst.lake_means(cube)):
        spring = glst.crossing_dates(data).spring.sel(year=2000)
        assert spring.dt.strftime("%Y-%m").values.tolist() == ["2000-03", "1999-09"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: glst.normals(SERIES["2000":]), "30 whole years"),
        (lambda: glst.trend(SERIES["2015":]), "10 years or more"),
        (lambda: glst.heatwaves(SERIES, "2015/2020"), "baseline of 10 years"),
        (lambda: glst.anomalies(SERIES, "1961/1990"), "not all of 1961"),
        (lambda: glst.trend(SERIES.resample("MS").mean()), "one value a day"),
        (lambda: glst.seasonal_means(SERIES, seasons=["summer"]), "no season"),
        (lambda: glst.period_change(SERIES, "1979/1998", "1998/2020"), "separate years"),
        (lambda: glst.period_change(SERIES, "1979/1998-06", "1999/2020"), "cuts a year"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(glst.GlstError, match=message):
        call()
