"""ERA5's hourly totals and ERA5-Land's running ones, which have the same names and attributes."""

import gribs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import LATENT, SHORTWAVE, grid, hours, save, series
from hypothesis import given, settings
from hypothesis import strategies as st

from glst.errors import GlstError
from glst.sources import open_forcing

RAIN = "lwe_precipitation_rate"
# For each of ECMWF's names: the canonical name, the units, and an hour's total for 1 in canonical units.
TOTALS = {
    "tp": (RAIN, "m", 1 / 24_000),
    "ssrd": (SHORTWAVE, "J m**-2", 3600),
    "slhf": (LATENT, "J m**-2", -3600),
}


def ecmwf(name, rates, running, start="2021-06-02T01", **places):
    """`rates` (day, hour) as ERA5 or ERA5-Land would store them."""
    _, units, total = TOTALS[name]
    values = total * (np.cumsum(rates, axis=1) if running else np.asarray(rates))
    data = grid(values.ravel(), name, units, hours(values.size, start), **places)
    return data.assign_attrs(GRIB_centre="ecmf")


def shower(days=3, day=1, hour=5):
    rates = np.zeros((days, 24))
    rates[day, hour] = 5 * 24
    return rates


def weather(name, seed, noon):
    rng, sun = np.random.default_rng(seed), np.cos(2 * np.pi * (np.arange(24) - noon) / 24)
    if name == "tp":
        return rng.exponential(20, (6, 24)) * (rng.random((6, 24)) < 0.2)
    if name == "ssrd":
        return 700 * np.maximum(sun, 0) * rng.uniform(0.3, 1, (6, 1))
    return 30 + 60 * sun * rng.uniform(0.3, 1, (6, 1)) + rng.normal(0, 3, (6, 24))


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(list(TOTALS)), st.booleans(), st.integers(0, 999), st.integers(0, 23))
def test_both_kinds_give_the_days_mean_at_any_longitude(name, running, seed, noon):
    rates = weather(name, seed, noon)
    opened = open_forcing(ecmwf(name, rates, running))
    assert opened.time[0] == np.datetime64("2021-06-02")
    np.testing.assert_allclose(series(opened, TOTALS[name][0]), rates.mean(axis=1), rtol=1e-4)


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("hour", [0, 5, 23])
def test_one_shower_in_a_dry_month_in_packed_daily_files(tmp_path, running, hour):
    data = ecmwf("tp", shower(12, 9, hour), running)
    packing = {"tp": {"dtype": "int16", "_FillValue": -32767, "scale_factor": 1e-7, "add_offset": 2.5e-3}}
    for day, part in data.groupby("time.day"):
        save(part, tmp_path / f"{day}.nc", encoding=packing)
    for source in (data, data.chunk(time=7), tmp_path / "*.nc"):
        np.testing.assert_allclose(series(open_forcing(source), RAIN), 5 * (np.arange(12) == 9), atol=1e-2)


@pytest.mark.parametrize("running", [False, True])
def test_a_file_for_each_hour(tmp_path, running):
    rates = weather("ssrd", 0, 18)[:2]
    data = ecmwf("ssrd", rates, running)
    for hour in range(48):
        save(data.isel(time=[hour]), tmp_path / f"{hour}.nc")
    np.testing.assert_allclose(series(open_forcing(tmp_path / "*.nc"), SHORTWAVE), rates.mean(axis=1), 1e-5)


@pytest.mark.parametrize("name", ["ssrd", "slhf"])
@pytest.mark.parametrize("chunk", [5, 9, 18])
def test_part_of_a_day_of_hourly_totals_is_not_taken_for_a_running_total(name, chunk):
    rates = weather(name, 0, 18)
    opened = open_forcing(ecmwf(name, rates, False).chunk(time=chunk))
    np.testing.assert_allclose(series(opened, TOTALS[name][0]), rates.mean(axis=1), rtol=1e-4)


@pytest.mark.parametrize("step", [3, 6])
def test_running_totals_of_some_hours_still_give_whole_days(step):
    rates = weather("ssrd", 0, 12)
    opened = open_forcing(ecmwf("ssrd", rates, True).isel(time=slice(step - 1, None, step)))
    np.testing.assert_allclose(series(opened, SHORTWAVE), rates.mean(axis=1), rtol=1e-5)


def test_running_totals_by_forecast_and_step():
    rates = weather("ssrd", 0, 12)
    coords = {"time": hours(6, "2021-06-02", "D"), "step": pd.to_timedelta(np.arange(1, 25), "h")}
    totals = (3600 * rates.cumsum(axis=1))[..., None, None]
    data = xr.Dataset({"ssrd": ((*coords, "lat", "lon"), totals, {"units": "J m**-2"})}, coords)
    opened = open_forcing(data.assign_coords(lat=[42], lon=[-83]))
    np.testing.assert_allclose(series(opened, SHORTWAVE), rates.mean(axis=1), rtol=1e-5)


def test_running_totals_in_grib(tmp_path):
    ssrd = {"centre": 98, "parameterNumber": 7, "typeOfStatisticalProcessing": 1}
    messages = [
        gribs.message("dswsfc", day, step, 3600 * step * mean, True, **ssrd)
        for day, mean in {"2021-06-02": 50, "2021-06-03": 100}.items()
        for step in range(1, 25)
    ]
    (tmp_path / "a.grib").write_bytes(b"".join(messages))
    opened = open_forcing(tmp_path / "a.grib")
    assert opened.time.dt.day.values.tolist() == [2, 3]
    np.testing.assert_allclose(series(opened, SHORTWAVE), [50, 100], rtol=1e-4)


def test_what_the_values_leave_open_is_settled_by_a_key():
    late = shower(hour=22)
    data = ecmwf("tp", late, True)  # 5 mm at 23:00 and at 24:00
    with pytest.raises(GlstError, match="`totals: hourly` or `totals: running`"):
        open_forcing(data)
    np.testing.assert_allclose(series(open_forcing(data, totals="running"), RAIN), [0, 5, 0], atol=1e-4)
    np.testing.assert_allclose(series(open_forcing(data, totals="hourly"), RAIN), [0, 10, 0], atol=1e-4)
    with_sun = xr.merge([data, ecmwf("ssrd", np.ones((3, 24)) * 100, True)])
    np.testing.assert_allclose(series(open_forcing(with_sun), RAIN), [0, 5, 0], atol=1e-4)


def test_midnights_alone_may_be_the_totals_of_the_days_before():
    data = ecmwf("tp", shower(), True).isel(time=slice(23, None, 24))
    with pytest.raises(GlstError, match="totals: running"):
        open_forcing(data)
    assert open_forcing(data, totals="running")[RAIN].sel(time="2021-06-03").mean() == pytest.approx(5)


@pytest.mark.parametrize("running_first", [False, True])
def test_the_two_products_are_not_mixed(tmp_path, running_first):
    rates = weather("ssrd", 0, 12)
    save(ecmwf("ssrd", rates, running_first), tmp_path / "a.nc")
    save(ecmwf("ssrd", rates, not running_first, "2021-07-01T01"), tmp_path / "b.nc")
    with pytest.raises(GlstError, match="not both"):
        open_forcing(tmp_path / "*.nc").compute()


@pytest.mark.parametrize(
    ("part", "hints", "message"),
    [
        (slice(None), {"units": {"tp": "m h-1"}}, "no rate"),
        (slice(24, 47), {"totals": "running"}, "no record at 00 UTC"),
    ],
)
def test_running_totals_that_cannot_be_read(part, hints, message):
    with pytest.raises(GlstError, match=message):
        open_forcing(ecmwf("tp", shower(), True).isel(time=part), **hints)
