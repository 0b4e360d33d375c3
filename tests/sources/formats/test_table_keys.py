"""Tables: pandas objects, columns that are not read, keys that do not apply, and false readings."""

import pickle

import numpy as np
import pandas as pd
import ponds
import pytest
from fields import AIR

import glst
from glst.errors import GlstError, SourceKeyError
from glst.sources import open_forcing, open_target

DAYS = pd.date_range("2021-06-02", periods=3)
WATER = pd.Series([12.345, np.nan, 14.0], DAYS)
BUOY = "#YY  MM DD hh mm WDIR WSPD PRES ATMP WTMP DEWP\n" + "".join(
    f"2021 06 02 {hour:02} 00 180 5.0 1000.0 10.0 {0 if hour == 9 else 15:.1f} 999.0\n" for hour in range(24)
)


def written(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def with_attrs(data, **attrs):
    data = data.copy()
    data.attrs = attrs
    return data


@pytest.mark.parametrize(
    ("data", "hints"),
    [
        (WATER.to_frame("lst (degC)"), {}),
        (WATER.to_frame("lst"), {"units": {"lst": "degC"}}),
        (with_attrs(WATER.to_frame("lst"), units={"lst": "degC"}), {}),
        (pd.DataFrame({"date": DAYS, "lst (degC)": WATER.to_numpy()}, index=[7, 3, 5]), {}),
        (pd.DataFrame({"date": DAYS, "lst (degC)": WATER}), {}),
        (WATER.set_axis(DAYS.date).to_frame("lst (degC)"), {}),
        (WATER.to_period("D").to_frame("lst (degC)"), {}),
        (WATER.tz_localize("Asia/Tokyo").to_frame("lst (degC)"), {}),
        (pd.concat({"Feeagh": WATER}, names=["lake", "date"]).to_frame("lst (degC)"), {}),
        (pd.concat({"Feeagh": WATER}, names=["lake", None]).to_frame("lst (degC)"), {}),
        (WATER, {"units": {"lst": "degC"}}),
        (WATER.rename("buoy (degC)"), {}),
        (with_attrs(WATER + 273.15, units="K"), {}),
    ],
)
def test_pandas_objects_open_as_their_tables(data, hints):
    opened = open_target(data, **hints)
    np.testing.assert_array_equal(opened.time, DAYS)
    np.testing.assert_allclose(opened.lst.squeeze(), WATER, atol=1e-4)
    assert open_target(opened).source == opened.source and opened.source.startswith("xarray ")


def test_pandas_objects_get_the_checks_of_a_table():
    np.testing.assert_allclose(open_forcing(WATER.rename("air_temperature (degC)"))[AIR], WATER)
    with pytest.raises(GlstError, match="DataFrame: lst has no units"):
        open_target(WATER.to_frame("lst"))
    with pytest.raises(GlstError, match="no lake temperature"):
        open_target(WATER.rename("air_temperature (degC)"))


@pytest.mark.parametrize("depth", ["14.5", " 14.5", 14.5, np.float32(14.5)])
def test_one_depth_may_be_text(depth):
    assert glst.with_depth(glst.named_lakes_mesh(["Feeagh"]), depth).depth.values.tolist() == [14.5]


def test_a_depth_that_is_no_number_is_a_path():
    with pytest.raises(GlstError, match="No file matches"):
        glst.with_depth(ponds.mesh(), "14.5.csv")


@pytest.mark.parametrize(
    "text",
    [
        'date,lst (degC),flags\n2021-06-02,12.345,"1,2"\n',
        "date;lst (degC);flags\n2021-06-02;12.345;1,2\n",
        "date,flag,lst (degC),flag\n2021-06-02,A,12.345,B\n",
    ],
)
def test_columns_that_are_not_read_are_no_reason_to_refuse(tmp_path, text):
    assert open_target(written(tmp_path, text)).lst.values == pytest.approx([12.345])


@pytest.mark.parametrize(
    ("text", "hints"),
    [
        ("date,lst (degC)\n2021-06-02,12\n", {"sheet": "one"}),
        ("date,lst (degC)\n2021-06-02,12\n", {"quality": 4}),
        ("date,lst (degC)\n2021-06-02,12\n", {"totals": "hourly"}),
        ("date,lst (degC)\n2021-06-02,12\n", {"positions": {"a": {"lat": 1, "lon": 2}}}),
        ("date,lake,lst (degC)\n2021-06-02,erie,12\n", {"wide": "lst"}),
        ("year,month,day,lst (degC)\n2021,6,2,12\n", {"dates": "day-first"}),
        (BUOY, {"where": {"hh": "12"}}),
        ("Water temp. (degrees C)\nYear Day Sup. Mich.\n2021 001 3.0 4.0\n", {"where": {"lake": "superior"}}),
    ],
)
def test_keys_that_do_not_apply_to_a_table_are_refused(tmp_path, text, hints):
    path = written(tmp_path, text)
    assert open_target(path).lst.count()
    with pytest.raises(GlstError, match=f"`{next(iter(hints))}` does not apply"):
        open_target(path, **hints)


def test_a_key_need_apply_to_only_one_of_the_files(tmp_path):
    written(tmp_path, "year,month,day,lst (degC)\n2021,6,2,12\n")
    written(tmp_path, "date,lst (degC)\n03/06/2021,13\n", "b.csv")
    assert open_target(tmp_path / "*.csv", dates="day-first").lst.values.tolist() == [12, 13]


def test_the_position_of_an_absent_station_is_refused(tmp_path):
    with pytest.raises(GlstError, match=r"no station '45040'.*Choose from: 45004"):
        open_target(written(tmp_path, BUOY, "45004h2021.txt"), positions={"45040": {"lat": 47, "lon": -86}})


def test_rows_of_poor_quality_are_left_out(tmp_path, caplog):
    rows = zip(DAYS.date, [20, 2, -999], [5, 3, ""], strict=True)
    text = "date,lst (degC),quality_level\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    np.testing.assert_equal(open_target(written(tmp_path, text)).lst.values, [20, np.nan, np.nan])
    assert "2 of 3 rows are left out" in caplog.text
    np.testing.assert_equal(open_target(tmp_path / "a.csv", quality=3).lst.values, [20, 2, np.nan])


@pytest.mark.parametrize("step", ["10min", "1h", "3h"])
def test_a_false_reading_is_not_averaged_into_its_day(step, caplog):
    water = pd.Series(18.0, pd.date_range("2021-06-02", "2021-06-04T23:59", freq=step), name="lst (degC)")
    water["2021-06-03T09":"2021-06-03T10"] = 0
    np.testing.assert_allclose(open_target(water.sample(frac=1, random_state=0)).lst, [18, 18, 18], 1e-5)
    assert "0 degC at 2021-06-03 09:00" in caplog.text


def test_a_buoys_day_does_without_its_false_reading(tmp_path):
    assert open_target(written(tmp_path, BUOY, "45004h2021.txt")).lst.values.tolist() == [[15]]


def test_an_upwelling_and_a_desert_day_are_no_false_readings():
    hour = np.arange(72)
    table = pd.DataFrame(
        {
            "lst (degC)": np.where((hour >= 30) & (hour < 42), 6, 20),
            "air_temperature (degC)": 20 + 15 * np.sin(hour * np.pi / 12),
        },
        pd.date_range("2021-06-02", periods=72, freq="h"),
    )
    np.testing.assert_allclose(open_target(table).lst, [20, 13, 20], 1e-5)
    np.testing.assert_allclose(open_forcing(table)[AIR], 20, 1e-5)


def test_a_stated_decimal_mark_does_not_change_a_frames_numbers():
    np.testing.assert_allclose(open_target(WATER.to_frame("lst (degC)"), decimal=",").lst, WATER)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("date,lst\n2021-06-02,12\n", "units"),
        ("date,temp\n2021-06-02,12\n", "variables"),
        ("date,lst (degC)\n02/06/2021,12\n", "dates"),
        ('date,lst (degC)\n2021-06-02,"1,234"\n', "decimal"),
    ],
)
def test_an_error_names_the_key_that_cures_it_even_from_a_worker(tmp_path, text, key):
    with pytest.raises(SourceKeyError, match=f"`{key}") as caught:
        open_target(written(tmp_path, text))
    assert pickle.loads(pickle.dumps(caught.value)).key == key
