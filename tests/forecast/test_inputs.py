"""Tables, fillings and statistics of the one-day-ahead study. No cluster and no Keras."""

import json
from pathlib import Path

import dask
import netCDF4
import numpy as np
import pandas as pd
import pytest
import shapely
import statsmodels.api as sm
import tarn
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from modis_files import appeears
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.signal import lfilter

import glst
from glst.forecast import statistics
from glst.forecast.cases import Filling, cases_of, scored_days
from glst.forecast.filling import FILLS, Stretches
from glst.forecast.settings import Clouds, Study
from glst.forecast.table import clouded, with_one_temperature
from glst.forecast.trmf import Factorisation
from glst.period import runs

YEAR = range(1, 13)
PAPER = Path(__file__).parents[2] / "deploy/hao2023.yaml"
nan = np.nan


def stretch(*values):
    return Stretches(np.array(values, float)[:, None], np.arange(len(values)))


@pytest.mark.parametrize("fill", FILLS)
def test_only_whole_series_filling_may_see_the_future(fill):
    table, day = tarn.table(0.3)["2002":"2003-03"], pd.Timestamp("2003-02-10")
    table.loc[day - pd.Timedelta(days=2) : day, "lst"] = [nan, nan, 8]
    changed = table.copy()
    changed.loc[day:] = changed.loc[day:].fillna(3) + 5

    def windows(each, whole):
        cases = cases_of(each, each if whole else each.loc[:"2002"], Filling(fill, whole), YEAR, 7)
        return cases.windows[cases.days <= day]

    assert np.isfinite(windows(table, False)).all()
    np.testing.assert_allclose(windows(table, False), windows(changed, False), atol=1e-6)
    assert np.abs(windows(table, True) - windows(changed, True)).max() > 0.01


@pytest.mark.parametrize("fill", ["regression", "knn", "linear", "spline", "trmf"])
def test_fillings_recover_hidden_days_better_than_the_mean(fill):
    truth, table = tarn.table().loc[:"2002"], tarn.table(0.3).loc[:"2002"]
    cases = cases_of(table, table, Filling(fill, True), YEAR, 7)
    errors = (cases.training_target - truth.lst[cases.days])[np.isnan(cases.observed)]
    assert errors.std() < (0.7 if fill in ("regression", "knn") else 0.2) * truth.lst.std()


def test_an_open_gap_holds_the_last_value_and_a_closed_one_is_interpolated():
    series = stretch(0, 1, nan, 9, 16, nan, nan, 49)
    linear, spline = (
        FILLS[name](series).from_past(series, np.array([7]), 6) for name in ("linear", "spline")
    )
    assert linear.ravel().tolist() == [1, 5, 9, 16, 16, 16]
    bridge = CubicSpline([0, 1, 3, 4], [0, 1, 9, 16], bc_type="natural")(2)
    np.testing.assert_allclose(spline.ravel(), [1, bridge, 9, 16, 16, 16])


@given(st.lists(st.one_of(st.just(nan), st.floats(-3, 3)), min_size=5, max_size=20))
def test_linear_filling_is_that_of_pandas_on_the_days_so_far(values):
    series, ends = stretch(*values), np.arange(4, len(values))
    expected = [pd.Series(values[:end]).interpolate(limit_direction="both").fillna(0)[-4:] for end in ends]
    np.testing.assert_allclose(
        FILLS["linear"](series).from_past(series, ends, 4)[..., 0], expected, atol=1e-9
    )


def test_trmf_solves_its_least_squares_problem():
    random = np.random.default_rng(0)
    fitted = Factorisation(random.normal(size=(3, 2)), random.normal(0, 0.4, (3, 2)))
    values, age = random.normal(size=(14, 3)), np.r_[0:8, 0:6]
    values[random.random(values.shape) < 0.3] = nan

    def cost(factors):
        surprise = [
            factors[t] - (fitted.memory * factors[t - 3 : t][::-1]).sum(0) for t in np.flatnonzero(age > 2)
        ]
        misfit = np.nansum((values - factors @ fitted.loadings.T) ** 2)
        return misfit + 30 * np.square(surprise).sum() + 0.003 * np.square(factors).sum()

    best = fitted.factors(values, age)
    slopes = [cost(best + step) - cost(best - step) for step in np.eye(28).reshape(28, 14, 2)]
    np.testing.assert_allclose(slopes, 0, atol=1e-7)


@pytest.mark.parametrize("fill", ["linear", "spline", "trmf"])
def test_nothing_crosses_the_break_between_seasons(fill):
    table = tarn.table().loc[:"2003"]
    table.loc["2003-07-01":"2003-07-03", "lst"] = nan
    changed = table.copy()
    changed.loc["2002":"2003-06"] += 5
    cases = [cases_of(each, table.loc[:"2001"], Filling(fill), [7, 8, 9], 7) for each in (table, changed)]
    summer = cases[0].days.year == 2003
    assert list(cases[0].days[summer]) == list(pd.date_range("2003-07-08", "2003-09-30"))
    np.testing.assert_allclose(cases[0].windows[summer], cases[1].windows[summer], atol=1e-6)


def test_a_day_is_scored_only_if_observed_and_its_window_holds_an_observation():
    table = tarn.table().iloc[:30]
    table.iloc[10:17, 0] = nan
    assert list(scored_days(table, YEAR, 7).day) == [8, 9, 10, *range(19, 31)]


def test_day_and_night_are_filled_apart_and_then_averaged():
    days = pd.date_range("2001-07-01", periods=4)
    table = pd.DataFrame({"lst_day": [20, nan, 22, 23], "lst_night": [10, 14, nan, 11]}, days)
    cases = cases_of(table, table, Filling("linear"), YEAR, 3)
    np.testing.assert_allclose(cases.windows.ravel(), [15, (21 + 14) / 2, (22 + 14) / 2])
    assert with_one_temperature(table).lst.notna().tolist() == [True, False, False, True]


def test_clouds_hide_the_stated_share_in_runs_whatever_the_end():
    table = pd.DataFrame({"lst": np.ones(40_000), "wind_speed": 1.0})
    cloudy = clouded(table, Clouds(share=0.34, run=4))
    hidden = cloudy.lst.isna().to_numpy()
    assert hidden.mean() == pytest.approx(0.34, abs=0.015)
    assert hidden.sum() / len(runs(hidden)) == pytest.approx(4, abs=0.2)
    assert cloudy.wind_speed.notna().all()
    assert cloudy[:500].equals(clouded(table[:500], Clouds(share=0.34, run=4)))


def test_the_papers_study_file_reads_modis_a_station_and_era5(tmp_path):
    folder = tmp_path / "qinghai"
    for name in ("station", "era5"):
        (folder / name).mkdir(parents=True)
    appeears(folder / "MOD11A1.061_1km_aid0001.nc", days=3)
    (folder / "outline.geojson").write_text(
        json.dumps(shapely.box(-84.29, 45.01, -84.01, 45.19).__geo_interface__)
    )
    rows = [
        f'"52754099999","2020-07-0{day}","37.3","100.1","{temp}","24","683.0","10.0"," 0.10","G"'
        for day, temp in enumerate(["  50.0", "9999.9", "  59.0"], 1)
    ]
    heading = "STATION,DATE,LATITUDE,LONGITUDE,TEMP,TEMP_ATTRIBUTES,STP,WDSP,PRCP,PRCP_ATTRIBUTES"
    (folder / "station/2020.csv").write_text("\n".join([heading, *rows]))
    hours = pd.date_range("2020-07-01", periods=73, freq="h")
    fields = {"tcc": (0.5, "(0 - 1)"), "ssr": (72e4, "J m**-2"), "str": (-36e4, "J m**-2")}
    fields["e"] = (-1e-4, "m of water equivalent")
    dims, eastern = ("valid_time", "latitude", "longitude"), np.ones((73, 2, 1)) * [9, 1]
    era5 = {
        name: (dims, np.ones((73, 2, 2)) * value, {"units": units}) for name, (value, units) in fields.items()
    }
    era5["tcc"] = (dims, eastern / 10, {"units": "(0 - 1)"})
    places = {"valid_time": hours, "latitude": [45.5, 45.0], "longitude": [275.5, 276.0]}
    xr.Dataset(era5, places, {"GRIB_centre": "ecmf"}).to_netcdf(folder / "era5/2020.nc")
    (tmp_path / "study.yaml").write_text(PAPER.read_text())
    study = Study.read(tmp_path / "study.yaml")
    with dask.config.set(scheduler="synchronous"):
        table = glst.lake_table(study.data, target=study.target, outline=study.outline)
    expected = {
        "lst_day": [12.01, 12.01, 12.01],
        "lst_night": [8.01, nan, 8.01],  # its error is over 2 K
        "air_temperature": [10, nan, 15],
        "lwe_precipitation_rate": 2.54,
        "surface_air_pressure": 68300,
        "wind_speed": 5.1444,
        "cloud_area_fraction": 10,  # of the nearest cell
        "lwe_water_evaporation_rate": 2.4,
        "surface_net_downward_longwave_flux": -100,
        "surface_net_downward_shortwave_flux": 200,
    }
    assert list(table) == list(expected)
    np.testing.assert_allclose(table.loc["2020-07-01":"2020-07-03"], pd.DataFrame(expected), rtol=1e-4)
    assert (study.recipe.learning_rate, study.recipe.batch, study.recipe.predict) == (1e-4, 128, "level")
    with pytest.raises(glst.GlstError, match="outline"):
        glst.lake_table(study.data, target=study.target)


def test_neither_the_shore_nor_the_top_of_the_ice_counts_as_water(tmp_path):
    path = appeears(tmp_path / "MOD11A1.061_1km_aid0001.nc", days=3)
    with netCDF4.Dataset(path, "a") as file:
        file["LST_Night_1km"][2] = 258.15
    # A little too wide, so that it holds the centres of the land's first pixels.
    (tmp_path / "lake.json").write_text(shapely.to_geojson(shapely.box(-84.304, 44.998, -83.996, 45.202)))
    weather = pd.DataFrame({"date": ["2020-07-01", "2020-07-02"], "air_temperature (degC)": [20, 21]})
    with dask.config.set(scheduler="synchronous"):
        table = glst.lake_table(weather, target=path, outline=tmp_path / "lake.json")
    np.testing.assert_allclose(
        table[["lst_day", "lst_night"]], [[12.01, 8.01], [12.01, nan], [12.01, 0]], atol=1e-3
    )


def pixel_steps(field):
    """Northward and eastward, from each pixel of the tile's corner to the next, along either axis."""
    lat, lon = field.lat.values[:64, :64], field.lon.values[:64, :64]
    for axis in (0, 1):
        yield np.diff(lat, axis=axis), np.diff(lon, axis=axis) * np.cos(np.radians(lat.mean()))


def test_real_modis_tile_inside_an_outline(real_data, tmp_path):
    [tile] = (real_data / "formats/mod11a1").iterdir()
    weather = pd.DataFrame({"date": ["2021-08-15", "2021-08-16"], "air_temperature (degC)": [20, 21]})
    with dask.config.set(scheduler="synchronous"):
        day = glst.open_target(tile, variables={"lst": "day"}).lst[0].load()
        lon, lat = (float(day[axis].values[day.notnull()][5000]) for axis in ("lon", "lat"))
        (tmp_path / "lake.json").write_text(
            shapely.to_geojson(shapely.box(lon - 0.2, lat - 0.2, lon + 0.2, lat + 0.2))
        )
        table = glst.lake_table(weather, target=tile, outline=tmp_path / "lake.json")
    margin = np.hypot(*(np.median(np.hypot(*steps)) for steps in pixel_steps(day))) / 2  # degrees of latitude
    inside = ((0.2 - abs(day.lon - lon)) * np.cos(np.radians(lat)) > margin) & (
        0.2 - abs(day.lat - lat) > margin
    )
    assert table.lst_day.iloc[0] == pytest.approx(float(day.where(inside).mean()), abs=1e-3)


def test_scores_and_mape_near_freezing():
    scores = statistics.scores_of(np.array([11.0, 18]), np.array([10.0, 20]))
    assert (scores["rmse"], scores["mape"], scores["nse"]) == pytest.approx((2.5**0.5, 0.1, 0.9))
    assert np.isnan(statistics.scores_of(np.array([1.0, 18]), np.array([0.2, 20]))["mape"])


def test_partial_correlations_match_a_regression_and_statsmodels():
    table = tarn.table()
    row = statistics.partial_correlations(table).set_index(["variable", "other"]).loc["lst", "wind_speed"]
    fit = sm.OLS(table.lst, sm.add_constant(table.drop(columns="lst"))).fit()
    t = fit.tvalues["wind_speed"]
    assert (row.pcorr, row.p_independent) == pytest.approx(
        (t / (t**2 + fit.df_resid) ** 0.5, fit.pvalues["wind_speed"])
    )
    pacf = statistics.partial_autocorrelation(table.lst, 5).pacf
    np.testing.assert_allclose(pacf, sm.tsa.pacf(table.lst, 5, "ols")[1:], atol=0.005)


def test_unrelated_but_persistent_series_are_seldom_called_correlated():
    values = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(1500, 12)), axis=0)
    pairs = statistics.partial_correlations(pd.DataFrame(values, pd.date_range("2001", periods=1500)))
    assert (pairs.p < 0.05).mean() < 0.12
    assert (pairs.p_independent < 0.05).mean() > 0.35


def errors_of(columns):
    frame = pd.DataFrame({(model, "linear", seed): each for (model, seed), each in columns.items()})
    return frame.set_axis(pd.date_range("2001", periods=len(frame))).rename_axis(
        columns=["model", "fill", "seed"]
    )


def test_with_no_sampling_noise_the_comparison_is_welchs_test():
    sizes = {"gru": [1.0, 1.1, 1.3], "mlp": [1.5, 1.6, 2.1, 1.7]}
    columns = {(name, seed): np.full(140, size) for name in sizes for seed, size in enumerate(sizes[name])}
    [row] = statistics.compare_models(errors_of(columns)).itertuples()
    welch = stats.ttest_ind(*sizes.values(), equal_var=False)
    assert (row.p, row.low, row.high) == pytest.approx((welch.pvalue, *welch.confidence_interval()))


def test_a_gap_must_exceed_sampling_noise_and_one_seed_decides_nothing():
    noise = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(4, 700)))
    columns = {("linear", 0): noise[0], ("persistence", 0): noise[1], ("air2water", 0): 2 * noise[2]}
    pairs = statistics.compare_models(errors_of(columns | {("gru", 0): 5 * noise[3]}))
    verdicts = {frozenset([row.model, row.other]): row.exceeds_noise for row in pairs.itertuples()}
    assert not verdicts[frozenset(["linear", "persistence"])]
    assert verdicts[frozenset(["linear", "air2water"])]
    assert verdicts[frozenset(["linear", "gru"])] is pd.NA
