import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from table_files import table

from glst.errors import GlstError
from glst.sources import open_depth, open_forcing, open_target

HEADER = "date,lake,lst (degC)"
ROWS = ["2024-02-01,erie,1.5", "2024-02-02,erie,", "2024-02-04,erie,3", "2024-02-01,huron,4"]
EXPECTED = xr.Dataset(
    {"lst": (("time", "lake"), [[1.5, 4], [np.nan, np.nan], [3, np.nan]])},
    {"time": np.array(["2024-02-01", "2024-02-02", "2024-02-04"], "M8[ns]"), "lake": ["erie", "huron"]},
)


@given(
    rows=st.permutations([*ROWS, ROWS[0], "", ",,", "2024-02-04,erie,NA"]),
    delimiter=st.sampled_from([",", " , ", ";", "\t"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    mark=st.sampled_from(["", "\ufeff"]),
    case=st.sampled_from([str, str.upper, str.title]),
    erie=st.sampled_from(["erie", "lake  erie", "\uff45rie"]),
)
def test_tables_as_people_save_them(tmp_path_factory, rows, delimiter, ending, mark, case, erie):
    text = case(ending.join([HEADER, *rows]).replace(",", delimiter).replace("erie", erie))
    opened = open_target(table(tmp_path_factory.mktemp("table"), mark + text))
    assert (opened.lake.dtype, opened.lst.dtype, opened.lst.chunks) == (object, "float32", ((3,), (2,)))
    xr.testing.assert_equal(opened, EXPECTED)


def test_a_file_for_each_lake_with_its_own_units(tmp_path):
    table(tmp_path, HEADER, *ROWS[:3])
    table(tmp_path, "Lake,SST [degF],Date", "huron,39.2,2024/2/1", name="b.csv")
    opened = open_target(tmp_path / "*.csv")
    xr.testing.assert_allclose(opened, EXPECTED)
    xr.testing.assert_identical(open_target(opened), opened)
    assert open_target(opened.sel(lake="huron")).lake.values.tolist() == ["huron"]


def test_one_series_with_stated_names(tmp_path):
    path = table(tmp_path, "time,Air Temp,note", "2024-02-01,283.15,calm", "2024-02-02,-999,")
    source = {"path": path, "variables": {"air_temperature": "air temp"}, "units": {"Air Temp": "K"}}
    opened = open_forcing(source, missing=[-999])
    assert opened.air_temperature.dims == ("time",)
    np.testing.assert_allclose(opened.air_temperature, [10, np.nan])


def test_hours_are_averaged_over_whole_utc_days(tmp_path):
    rows = ["2024-01-31,19:00-05:00,1", "2024-02-01,07:00-05:00,3", "2024-02-01,19:00-05:00,9"]
    opened = open_target(table(tmp_path, "date,time,lst (degC)", *rows))
    assert opened.time.dt.day.values.tolist() == [1, 2]
    np.testing.assert_equal(opened.lst.values, [2, np.nan])


def test_local_midnights_are_dates(tmp_path):
    opened = open_target(table(tmp_path, "date,lst (degC)", "2024-02-01T00:00:00+01:00,1"))
    assert opened.time.values == np.datetime64("2024-02-01")


def test_depth_of_each_lake(tmp_path):
    opened = open_depth(table(tmp_path, "lake,depth (m)", "Lake Huron,59", "Erie,19"))
    assert opened.depth.to_series().to_dict() == {"erie": 19, "huron": 59}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, ROWS[0], "", "01/02/2024,erie,1"], "line 4: '01/02/2024' is ambiguous among"),
        ([HEADER, "2024-02-30,erie,1"], "line 2: '2024-02-30'"),
        ([HEADER, "2024-02,erie,1"], "line 2: '2024-02'"),
        ([HEADER, "2024-02-01,erie,1,5"], "line 2: 4 cells.*decimal points"),
        ([HEADER + ",", "2024-02-01,erie,1,5"], "line 2: 4 cells"),
        ([HEADER, ROWS[0], "2024-02-02,er"], "line 3: 2 cells"),
        ([HEADER, "2024-02-01,,1"], "line 2: '' names no lake"),
        ([HEADER, ROWS[0], "2024-02-01,Lake Erie,2"], "erie 2024-02-01 twice.*line 2.*line 3"),
        ([HEADER, "2024-02-01,erie,-999"], r"missing: \[-999\]"),
        (["date,lst", "2024-02-01,1"], r"no units.*lst \(degC\)"),
        (["date,lst (K),LST (degC)", "2024-02-01,280,1"], "two columns"),
        (["time (local),lst (degC)", "2024-02-01 01:00,1"], "in UTC.*`time_zone"),
        (["step,lst (degC)", "1,1"], "no column of dates"),
        ([HEADER], "no data"),
    ],
)
def test_refusals(tmp_path, lines, message):
    with pytest.raises(GlstError, match=message):
        open_target(table(tmp_path, *lines))


def test_real_table_of_weather_and_lake(real_data):
    forcing = open_forcing(real_data / "feeagh/daily.csv")
    assert (len(forcing), forcing.sizes) == (7, {"time": 4749})
    assert forcing.lwe_precipitation_rate.sel(time="2004-01-02").values == np.float32(16.981)


def test_a_stray_decimal_comma_before_an_empty_cell_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(
        "date,air_temperature (degC),wind_speed (m/s)\n2020-01-01,2.5,3\n2020-01-02,1,5,\n"
    )
    with pytest.raises(GlstError, match=r"line 3.*decimal points"):
        open_forcing(tmp_path / "a.csv")


@pytest.mark.parametrize("every", ["MS", "ME"])
def test_monthly_means_do_not_pass_for_readings_of_one_day(tmp_path, every):
    water = pd.Series(5.0, pd.date_range("2020", periods=12, freq=every, name="date"), name="lst (degC)")
    water.to_csv(tmp_path / "means.csv")
    with pytest.raises(GlstError, match="as monthly means are dated"):
        open_target(tmp_path / "means.csv")
    water.shift(10, "h").to_csv(tmp_path / "readings.csv")
    assert open_target(tmp_path / "readings.csv").lst.count() == 12


def test_profiles_are_refused_with_the_key_that_takes_their_top(tmp_path):
    rows = [f"2024-02-02,{depth},{depth / 10}" for depth in (10, 0.9, 2.5, *range(11, 40))]
    path = table(tmp_path, "datetime,Depth_meter,Water_Temperature_celsius", *rows)
    with pytest.raises(GlstError, match=r"from 0.9 to 39.*`where: \{Depth_meter: 0.9\}`"):
        open_target(path)
    with pytest.raises(GlstError, match=r"holds 10, 0.9, .* and more"):
        open_target(path, where={"Depth_meter": 1})
    assert open_target(path, where={"Depth_meter": 0.9}).lst.values == pytest.approx([0.09])


def test_a_profilers_depths_are_not_averaged_but_a_swaying_loggers_are(tmp_path):
    def hourly(*depths):
        rows = [f"2024-07-02 {hour:02}:00,{depths[hour % len(depths)]},15" for hour in range(24)]
        return table(tmp_path, "datetime,depth (m),lst (degC)", *rows)

    with pytest.raises(GlstError, match=r"lst at depths from 0.5 to 20 on 2024-07-02.*depth: 0.5"):
        open_target(hourly(5, 0.5, 20))
    assert open_target(hourly(0.8, 1.1, "NA")).lst.values == pytest.approx([15])
