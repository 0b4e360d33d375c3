"""One rule makes daily means of the readings of loggers, stations and buoys."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from glst.errors import GlstError
from glst.sources import open_forcing, open_target
from glst.sources.cf.quantities import AIR, SHORTWAVE

HOURS = pd.date_range("2020-06-01", periods=60 * 24, freq="h")
UNITS = {SHORTWAVE: "W m-2"}


def cycle(times, size=3):
    """A mean of 15, and warmest at 15:00."""
    return pd.Series(15 + size * np.cos((times.hour + times.minute / 60 - 15) * np.pi / 12), times)


def daily(readings, name, as_dataset=False):
    units = UNITS.get(name, "degC")
    data = readings.rename(f"{name} ({units})")
    if as_dataset:
        data = xr.Dataset({name: ("time", readings.to_numpy(), {"units": units})}, {"time": readings.index})
    return (open_target if name == "lst" else open_forcing)(data)[name].to_series()


@pytest.mark.parametrize("as_dataset", [False, True])
@pytest.mark.parametrize("name", ["lst", AIR])
def test_missed_readings_lose_no_day(name, as_dataset):
    readings = cycle(HOURS).sample(frac=0.95, random_state=0).sort_index()
    readings.iloc[::50] = np.nan
    np.testing.assert_allclose(daily(readings, name, as_dataset), np.full(60, 15), atol=0.08)


@pytest.mark.parametrize("name", ["lst", AIR])
def test_changes_of_rate(name):
    faster = HOURS[:252].append(pd.date_range(HOURS[252], "2020-06-20T23:50", freq="10min"))
    np.testing.assert_allclose(daily(cycle(faster), name), np.full(20, 15), atol=0.01)
    days_then_hours = pd.concat([pd.Series(15.0, pd.date_range("2020-05-01", "2020-05-31")), cycle(HOURS)])
    np.testing.assert_allclose(daily(days_then_hours, name), np.full(91, 15), atol=1e-4)


@pytest.mark.parametrize("hours", [range(10, 20), range(0, 6), [0, 5, 11, 12, 23]])
def test_part_of_a_day_is_corrected_for_water_and_left_out_for_air(hours, caplog):
    readings = cycle(HOURS, 6)[~HOURS.day.isin([10, 20]) | HOURS.hour.isin(hours)]
    np.testing.assert_allclose(daily(readings, "lst"), np.full(60, 15), atol=1e-4)
    assert "incomplete" not in caplog.text
    air = daily(readings, AIR)
    assert air.index[air.isna()].day.tolist() == [10, 20, 10, 20]
    assert "4 incomplete days are left missing, first 2020-06-10" in caplog.text


def test_water_below_four_degrees_is_not_corrected_to_less_than_freezing():
    readings = cycle(HOURS) - 12
    readings["2020-06-10"] = np.where(np.arange(24) == 15, 0.5, np.nan)
    assert daily(readings, "lst")["2020-06-10"] == pytest.approx(0.5)


def test_a_day_with_no_reading_is_not_counted_as_lost(caplog):
    readings = cycle(HOURS[:240]).where(
        (HOURS[:240].day != 3) & ((HOURS[:240].day != 5) | (HOURS[:240].hour < 4))
    )
    assert daily(readings, AIR).isna().sum() == 2
    assert "1 incomplete days are left missing, first 2020-06-05" in caplog.text


def test_sunshine_with_a_gap_at_noon_is_lost_and_with_one_at_night_is_not():
    sun = pd.Series(
        np.maximum(0, 600 * np.cos((HOURS.hour - 12) * np.pi / 8)) * (abs(HOURS.hour - 12) < 5), HOURS
    )
    gaps = ((HOURS.day == 5) & (abs(HOURS.hour - 12) < 3)) | ((HOURS.day == 6) & HOURS.hour.isin(range(1, 6)))
    means = daily(sun[~gaps][:"2020-06-30"], SHORTWAVE)
    assert means.index[means.isna()].day.tolist() == [5]
    np.testing.assert_allclose(means.dropna(), sun.mean(), rtol=1e-5)


def test_grab_samples_of_one_day_are_averaged():
    times = ["2020-05-08 14:04", "2020-05-15 08:21", "2020-05-15 10:24", "2020-05-22 08:00"]
    times += ["2020-05-22 09:00", "2020-05-22 11:00"]
    samples = pd.Series([9.0, 10, 12, 12, 15, 15], pd.to_datetime(times))
    assert daily(samples, "lst").tolist() == [9, 11, 14]


def test_weather_of_daytime_alone_is_refused():
    with pytest.raises(GlstError, match="no day is evenly covered"):
        daily(cycle(HOURS)[HOURS.hour.isin(range(8, 18))], AIR)


def test_the_one_reading_that_is_left_of_each_day_is_not_its_mean():
    with pytest.raises(GlstError, match="no day is evenly covered"):
        daily(cycle(HOURS).where(HOURS.hour == 15), AIR)


def test_a_daily_mean_is_not_averaged_with_another_files(tmp_path):
    for hour in (0, 12):
        cycle(HOURS[hour::24]).rename("lst (degC)").to_csv(tmp_path / f"{hour}.csv")
    with pytest.raises(GlstError, match="2020-06-01 twice"):
        open_target(tmp_path / "*.csv")
