"""Small files in the layouts that lake scientists have. Their values are made up."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from glst.errors import GlstError
from glst.sources import open_forcing, open_target
from glst.sources.cf.quantities import AIR, PRECIPITATION, SHORTWAVE

FILES = Path(__file__).with_name("ordinary_files")
JUNE_2 = "2021-06-02"


@pytest.mark.parametrize(
    ("file", "name", "first_day", "expected"),
    [
        ("open-meteo/hourly_local.csv", AIR, JUNE_2, [14, 22, 30]),
        ("open-meteo/daily.csv", AIR, JUNE_2, [10, 15, 20]),
        ("open-meteo/daily.csv", "wind_speed", JUNE_2, [4.4704, 2.2352, 8.9408]),
        ("open-meteo/daily.csv", SHORTWAVE, JUNE_2, [100, 200, 300]),
        ("open-meteo/daily.csv", PRECIPITATION, JUNE_2, [2.54, 0, 25.4]),
        ("nasa-power/doy.csv", AIR, JUNE_2, [10, 12, 14]),
        ("nasa-power/ymd.csv", SHORTWAVE, JUNE_2, [100, 200, np.nan]),
        ("daymet/pixel.csv", AIR, "2020-12-29", [-1, 2, np.nan, 5]),  # Daymet's leap years lack 31 December
        ("daymet/pixel.csv", SHORTWAVE, "2020-12-29", [100, 50, np.nan, 80]),
        ("hobo/logger.csv", "lst", JUNE_2, [7, 11, 15]),
        ("logger-gaps/pond.wtr", "lst", JUNE_2, [10, 11, 12]),
        ("usgs-rdb/daily.txt", "lst", JUNE_2, [14.5, np.nan, 15.5]),
        ("usgs-rdb/instant.txt", "lst", JUNE_2, [7, 11, 15]),
        ("isimip-csv/forcing.csv", AIR, JUNE_2, [10, 12]),
        ("isimip-csv/forcing.csv", "relative_humidity", JUNE_2, [70, 80]),
        ("isimip-csv/forcing.csv", SHORTWAVE, JUNE_2, [200, 150]),
        ("isimip-csv/forcing.csv", "wind_speed", JUNE_2, [3, 4]),
        ("eccc/daily.csv", AIR, JUNE_2, [10, 12, 14]),
        ("saved/excel-cp1252.csv", AIR, "2020-06-01", np.arange(11.5, 18)),
        ("saved/unicode-text.txt", AIR, "2020-06-01", np.arange(11.5, 18)),
        ("sub-daily/daily-then-hourly.csv.gz", "lst", "2020-05-01", [15] * 90),
        ("sub-daily/logger-5pct.csv.gz", "lst", "2020-06-01", [15] * 60),
        ("sub-daily/logger-rate-change.csv.gz", "lst", "2020-06-01", [15] * 60),
        ("sub-daily/station-5pct.csv.gz", AIR, "2020-06-01", [15] * 60),
    ],
)
def test_a_table_opens_with_no_keys(file, name, first_day, expected):
    opened = (open_target if name == "lst" else open_forcing)(FILES / file)[name]
    days = pd.date_range(first_day, periods=len(expected))
    np.testing.assert_allclose(opened.reindex(time=days), expected, rtol=1e-5)


def test_a_hobo_file_takes_a_stated_order_of_dates():
    water = open_target(FILES / "hobo/logger.csv", dates="month-first").lst
    np.testing.assert_allclose(water.sel(time=slice(JUNE_2, "2021-06-04")), [7, 11, 15])


def test_a_chain_of_sensors_is_known_by_its_headings(tmp_path):
    path = shutil.copy(FILES / "logger-gaps/pond.wtr", tmp_path / "pond.txt")
    np.testing.assert_allclose(open_target(path).lst, [10, 11, 12], rtol=1e-5)


@pytest.mark.parametrize("file", ["chart.csv", "table.csv"])
def test_earth_engine_needs_only_units(file):
    water = open_target(FILES / "earth-engine" / file, units={"lst": "degC"}).lst.to_series().dropna()
    assert water.to_dict() == {pd.Timestamp(JUNE_2): 14.5, pd.Timestamp("2021-06-18"): 17.25}


def test_grab_samples_give_a_value_for_each_visit():
    assert open_target(FILES / "sub-daily/grab-samples-one-repeat.csv.gz").lst.values.tolist() == [15] * 20


def test_a_clock_with_summer_time_needs_its_zone():
    path = FILES / "sub-daily/dst-naive.csv.gz"
    with pytest.raises(GlstError, match="time_zone: America/Detroit"):
        open_forcing(path)
    air = open_forcing(path, time_zone="America/Detroit")[AIR].sel(time=slice("2020-03-05", "2020-11-04"))
    np.testing.assert_allclose(air, np.full(245, 10), atol=0.002)


def test_satellite_grids():
    swath = open_target(FILES / "quality-level/subset_swath.nc").lst
    np.testing.assert_allclose(swath, np.full((1, 2, 2), 20), rtol=1e-5)
    assert float(open_target(FILES / "quality-level/cci.nc").lst.mean()) == pytest.approx(20, abs=1e-4)
    water = open_target(FILES / "zero-kelvin-land/sst.nc", missing=[0]).lst
    np.testing.assert_allclose(np.sort(water.values.ravel()), [16.85, 16.85, 16.85, np.nan], rtol=1e-5)


def test_wrf_output():
    air = open_forcing(FILES / "wrfout/wrfout_d01.nc")[AIR].sel(time=slice(JUNE_2, "2021-06-03"))
    np.testing.assert_allclose(air, np.broadcast_to([[[10]], [[12]]], (2, 2, 2)), rtol=1e-5)
