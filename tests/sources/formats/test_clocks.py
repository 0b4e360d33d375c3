"""Time zones, Unix times, short years, codes for no value, and the encodings that Excel saves."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from table_files import table

from glst.errors import GlstError
from glst.io.yaml_files import read_yaml
from glst.sources import open_forcing, open_target

# At UTC-6 these make 7 on 2 June. Taken as UTC, they make 8.
READINGS = pd.Series(np.repeat([4.0, 8, 12], 4), pd.date_range("2021-06-01", periods=12, freq="6h"))


def second_of_june(folder, top, row="{:%F %R}", **hints):
    rows = [f"{row.format(when)},{value}" for when, value in READINGS.items()]
    path = table(folder, *top[:-1], f"{top[-1]},lst (degC)", *rows)
    return float(open_target(path, **hints).lst.sel(time="2021-06-02"))


@pytest.mark.parametrize(
    ("top", "row", "hints"),
    [
        (["time (UTC-6)"], "{:%F %R}", {}),
        (["time (yyyy-mm-dd hh:mm MDT)"], "{:%F %R}", {}),
        (["time [America/Regina]"], "{:%F %R}", {}),
        (["datetime_mdt"], "{:%F %R}", {}),
        (["date,time (GMT-0600)"], "{0:%F},{0:%R}", {}),
        (["# Time zone: CST (UTC-06:00)", "time"], "{:%F %R}", {}),
        (["Times are in Mountain Daylight Time.", "time (local)"], "{:%F %R}", {}),
        (["# All times are MDT", "time"], "{:%F %R}", {}),
        (["Time: UTC-6", "time"], "{:%F %R}", {}),
        (["time,utc_offset"], "{:%F %R},-06:00", {}),
        (["time"], "{:%F %R} MDT", {}),
        (["time"], "{:%F %I:%M %p} -0600", {}),
        (["time,timezone"], "{:%F %R},America/Denver", {}),
        (["time"], "{:%F %R}", {"time_zone": "america/denver"}),
        (["time"], "{:%F %R}", {"time_zone": -6}),
        (["time (local)"], "{:%F %R}", {"time_zone": "UTC-6"}),
        (["time (LST)"], "{:%F %R}", {"time_zone": "America/Chicago"}),
        (["time (MDT)"], "{:%F %R}", {"time_zone": "America/Denver"}),
    ],
)
def test_a_stated_zone_is_honoured(tmp_path, top, row, hints):
    assert second_of_june(tmp_path, top, row, **hints) == 7


def test_of_two_clocks_utc_is_taken_and_an_abbreviation_of_two_zones_can_be_settled(tmp_path):
    assert second_of_june(tmp_path, ["datetime_local,datetime_utc"], "x,{:%F %R}") == 8
    assert second_of_june(tmp_path, ["time (CST)"], time_zone="Asia/Shanghai") == 10


@pytest.mark.parametrize(
    ("top", "hints", "message"),
    [
        (["time (local time)"], {}, "`time_zone: America/Detroit`"),
        (["time (GMT 06:00)"], {}, "does not settle"),
        (["Timezone: ship's time", "time"], {}, "ship's time"),
        (["time (GMT-06:00)"], {"time_zone": "America/Chicago"}, "GMT-06:00, but `time_zone` says"),
        (["time"], {"time_zone": "Detroit"}, "no known time zone"),
    ],
)
def test_a_zone_that_cannot_be_honoured_is_refused(tmp_path, top, hints, message):
    with pytest.raises(GlstError, match=message):
        second_of_june(tmp_path, top, **hints)


def test_summer_time(tmp_path):
    utc = pd.date_range("2020-03-05", "2020-11-04T23", freq="h", tz="UTC")
    air = pd.Series(10 + 5 * np.sin(utc.hour * np.pi / 12), name="air_temperature (degC)")
    air.set_axis(utc.tz_convert("America/Detroit").tz_localize(None)).to_csv(path := tmp_path / "a.csv")
    with pytest.raises(GlstError, match="`time_zone: America/Detroit`"):
        open_forcing(path)
    opened = open_forcing(path, time_zone="America/Detroit")
    np.testing.assert_allclose(opened.air_temperature, np.full(245, 10), atol=1e-4)
    air.set_axis(utc.tz_localize(None)).to_csv(path)
    with pytest.raises(GlstError, match=r"clocks in America/Detroit skip.*`time_zone: UTC-05:00`"):
        open_forcing(path, time_zone="America/Detroit")


def test_a_zone_moves_the_times_of_a_dataset_and_is_refused_for_dates():
    data = xr.Dataset({"lst": ("time", READINGS.to_numpy(), {"units": "degC"})}, {"time": READINGS.index})
    assert open_target(data, time_zone="UTC-6").lst.sel(time="2021-06-02") == 7
    for days in (data.isel(time=slice(None, None, 4)), READINGS[::4].rename("lst (degC)")):
        with pytest.raises(GlstError, match="`time_zone` does not apply"):
            open_target(days, time_zone="UTC-6")


@pytest.mark.parametrize(
    ("cell", "hints", "day"),
    [
        ("1622651400", {}, "2021-06-02"),
        ("1622651400000", {}, "2021-06-02"),
        ("2021060212", {}, "2021-06-02"),
        ("202106021200", {}, "2021-06-02"),
        ("-86400", {"dates": "unix"}, "1969-12-31"),
        ("2-Jun-21", {"dates": "day-first"}, "2021-06-02"),
        ("6/2/98", {"dates": "month-first"}, "1998-06-02"),
        ("21.06.02", {"dates": "year-first"}, "2021-06-02"),
    ],
)
def test_unix_times_and_short_years(tmp_path, cell, hints, day):
    assert open_target(table(tmp_path, "time,lst (degC)", f"{cell},1"), **hints).time == np.datetime64(day)


def test_a_short_year_that_would_lie_in_the_future_is_refused(tmp_path):
    with pytest.raises(GlstError, match="either century"):
        open_target(table(tmp_path, "date,lst (degC)", "6/2/65,1"), dates="month-first")


def test_text_for_no_value(tmp_path):
    path = table(
        tmp_path, "date,lst (degC)", "2021-06-02,M", "2021-06-03,n.d.", "2021-06-04,-99", "2021-06-05,1"
    )
    np.testing.assert_equal(open_target(path, missing=["m", "n.d.", "-99"]).lst.values, [np.nan] * 3 + [1])
    with pytest.raises(GlstError, match="holds numbers"):
        open_target(open_target(path, missing=["M", "n.d.", -99]), missing="M")


def test_zero_kelvin_for_no_value():
    coords = {"time": READINGS.index[:1], "lat": [44, 45], "lon": [8, 9]}
    data = xr.Dataset({"SST": (tuple(coords), [[[290.0, 290], [290, 0]]], {"units": "K"})}, coords)
    np.testing.assert_allclose(
        open_target(data, missing=[0]).lst.values.ravel(), [16.85] * 3 + [np.nan], 1e-5
    )


def test_flags_of_unknown_meaning_are_reported(tmp_path, caplog):
    path = table(tmp_path, "date,lst (degC),qc_flag", "2021-06-02,1,good", "2021-06-03,9,bad")
    assert open_target(path, where={"qc_flag": "good"}).lst.values.tolist() == [1] and not caplog.text
    open_target(path)
    assert "does not know what the flags in qc_flag mean" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "units"),
    [
        *((encoding, "°C") for encoding in ("cp1252", "utf-16", "utf-8-sig")),
        *(("utf-8", units) for units in ("oC", "ºC", "˚C", "deg. C", "℃", "Â°C")),
    ],
)
def test_excels_encodings_and_spellings_of_celsius(tmp_path, encoding, units):
    text = (
        f"date\tlake\tair_temperature ({units})\r\n2020-06-01\tVänern\t11.5\r\n2020-06-02\tVänern\t12.5\r\n"
    )
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert open_forcing(tmp_path / "a.txt").air_temperature.sel(lake="Vänern").values.tolist() == [11.5, 12.5]
    (tmp_path / "run.yaml").write_bytes("lakes: [Vänern]\r\n".encode(encoding))
    assert read_yaml(tmp_path / "run.yaml") == {"lakes": ["Vänern"]}


def test_a_day_of_the_month_is_not_taken_for_a_day_of_the_year(tmp_path):
    opened = open_target(table(tmp_path, "YYYY,MM,DD,lst (degC)", "2021,06,02,15"))
    assert opened.time.to_index().tolist() == [pd.Timestamp("2021-06-02")]
    with pytest.raises(GlstError, match="no column headed `month`"):
        open_target(table(tmp_path, "year,maand,day,lst (degC)", "2021,06,02,15"))


def test_months_are_refused_once(tmp_path):
    with pytest.raises(GlstError, match=r"^\S+, line 2: '2021-06' is a month. Give daily values.$"):
        open_target(table(tmp_path, "date,lst (degC)", "2021-06,15", "2021-07,18"))
