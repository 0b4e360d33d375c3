import gzip

import numpy as np
import pandas as pd
import pytest

from glst.errors import GlstError
from glst.sources import open_forcing, open_ice, open_target

OLD = "MM DD hh WD WSPD GST WVHT DPD APD MWD BAR ATMP WTMP DEWP VIS"
NEW = "#YY MM DD hh mm WDIR WSPD GST WVHT DPD APD MWD PRES ATMP WTMP DEWP VIS"
UNITS = "#yr mo dy hr mn degT m/s m/s m sec sec degT hPa degC degC degC mi"


def reading(stamp, water=6.0, air=4.0, wind="99 05.0", pressure=999.0):
    return f"{stamp} {wind} 99.0 99.00 99.00 99.00 999 {pressure} {air} {water} 999.0 99.0"


def buoy(folder, *lines, name="45004h2020.txt"):
    text = "\n".join(lines).encode()
    (folder / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    return folder / name


def test_one_row_in_each_layout(tmp_path):
    layouts = {
        "h1979.txt.gz": ["YY " + OLD, reading("79 05 01 00", "01.0")],
        "h1999.txt": ["YYYY " + OLD, reading("1999 05 01 00", 2)],
        "h2000.txt": [f"YYYY {OLD} TIDE", reading("2000 05 01 00", 3) + " 99.00"],
        "h2005.txt.gz": [
            f"YYYY {OLD.replace('hh', 'hh mm')} TIDE",
            reading("2005 05 01 00 50", 4) + " 99.00",
        ],
        "h2007.txt": [NEW + " TIDE", UNITS, reading("2007 05 01 00 50", 5) + " 99.00"],
        ".txt": [NEW + " PTDY TIDE", UNITS, reading("2024 05 01 23 50", 6) + " MM MM"],
    }
    for ending, lines in layouts.items():
        buoy(tmp_path, *lines, name="45004" + ending)
    joined = buoy(tmp_path, *(line for each in layouts.values() for line in each), name="all_45004.txt")
    for source in (tmp_path / "45004*", joined):
        opened = open_target(source)
        assert opened.lst.dims == ("time", "station")
        assert opened.lst.sel(station="45004").values.tolist() == [1, 2, 3, 4, 5, 6]
        years = (1979, 1999, 2000, 2005, 2007, 2024)
        assert opened.time.to_index().tolist() == [pd.Timestamp(year, 5, 1) for year in years]
        assert (*opened.lat.values, *opened.lon.values) == (47.585, -86.585)


def test_water_is_the_mean_of_its_readings_but_air_needs_the_whole_day(tmp_path):
    first = [reading(f"2020 06 01 0{hour} 00", water) for hour, water in enumerate([10.0, "MM", 999.0, 12.0])]
    airs = {0: 1, 1: 3, 7: 4, 13: 6, 23: 8}
    path = buoy(tmp_path, NEW, *first, *(reading(f"2020 06 02 {h} 00", air=air) for h, air in airs.items()))
    assert open_target(path).lst.values.ravel().tolist() == [11, 6]
    weather = open_forcing(path).isel(station=0)
    # Each reading counts for the hours that are nearest to it: 1, 3.5, 6, 8 and 5.5.
    np.testing.assert_equal(weather.air_temperature.values, [np.nan, 127.5 / 24])
    day = weather.isel(time=1).compute()
    # From 99 degrees, a little south of east; 999 hPa at sea level is 977 at Superior's 183 m.
    np.testing.assert_allclose([day.eastward_wind, day.northward_wind], [-4.938, 0.782], atol=1e-3)
    assert day.surface_air_pressure == pytest.approx(97_750, abs=50)
    assert "dew_point_temperature" not in day


def test_other_buoys_lie_where_the_user_says(tmp_path):
    for name in ("45161h2020.txt", "stdm4h2020.txt"):
        buoy(tmp_path, NEW, reading("2020 06 01 00 00"), name=name)
    opened = open_target({"path": tmp_path / "*", "positions": {"STDM4": {"lat": 47.2, "lon": 272.75}}})
    assert opened.station.values.tolist() == ["45161", "stdm4"]
    np.testing.assert_equal([opened.lat.values, opened.lon.values], [[np.nan, 47.2], [np.nan, -87.25]])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([NEW, reading("2020 06 01 00 00")[:-14]], "line 2: 14 values where 17"),
        ([NEW, UNITS, reading("2020 02 30 00 00")], "line 3: year 2020, month 2, day 30"),
        ([NEW, reading("2020 06 01 00 00", "6,5")], "line 2: '6,5' in column WTMP is not a number"),
        ([NEW, UNITS], "no data"),
        (["#YY MM DD hh mm DEPTH OTMP", "2020 06 01 00 00 1 5"], "stdmet"),
        (["Year Day Sup. Mich.", "2021 366 1.0 2.0"], "line 2: year 2021, day_of_year 366"),
        (["2021 001 1.0 2.0 3.0 4.0 5.0"], r"no lake temperature .*\(value\)"),
    ],
)
def test_refusals(tmp_path, lines, message):
    with pytest.raises(GlstError, match=message):
        open_target(buoy(tmp_path, *lines))


def test_gzip_that_is_cut_off_or_swells(tmp_path):
    path = buoy(tmp_path, NEW, reading("2020 06 01 00 00"), name="45004.txt.gz")
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(GlstError, match="cut off"):
        open_target(path)
    path.write_bytes(gzip.compress(b" " * 2**22) * 50)
    with pytest.raises(GlstError, match="more than 32 MiB"):
        open_target(path)


def plain_daily_water(path):
    header, *rows = map(str.split, gzip.decompress(path.read_bytes()).decode().splitlines())
    cells = [(row[:3], row[header.index("WTMP")]) for row in rows if row[0].isdigit()]
    water = [
        (f"{y:9>3}".rjust(4, "1") + m + d, float(c)) for (y, m, d), c in cells if c not in ("MM", "999.0")
    ]
    means = pd.DataFrame(water, columns=["day", "water"]).groupby("day")["water"].mean()
    return means.set_axis(pd.to_datetime(means.index))


@pytest.mark.parametrize("pattern", ["buoys/45004h*", "formats/ndbc/44005*", "formats/ndbc/46097*"])
def test_real_buoys(real_data, pattern):
    expected = pd.concat(map(plain_daily_water, sorted(real_data.glob(pattern))))
    water = open_target(real_data / pattern).lst.squeeze("station").to_series().dropna()
    assert water.index.tolist() == expected.index.tolist()
    # Only days of uneven readings differ from the plain mean.
    assert (water - expected).abs().quantile(0.9) < 0.01
    assert (water - expected).abs().quantile(0.995) < 0.5


def test_real_glerl_layouts(real_data):
    folder = real_data / "formats/glsea"
    water = open_target(folder / "glsea-temps*.dat").lst.to_pandas()
    assert list(water) == ["erie", "huron", "michigan", "ontario", "st. clair", "superior"]
    np.testing.assert_allclose(water.loc["1995-01-02"], [4.51, 4.65, 4.79, 4.68, np.nan, 3.3], rtol=1e-6)
    np.testing.assert_allclose(water.loc["2020-12-31"], [3.97, 4.13, 4.75, 5.1, 2.6, 3.71], rtol=1e-6)
    erie = open_target(folder / "all_year_glsea_avg_e_C.csv").lst.sel(lake="erie").to_series()
    np.testing.assert_allclose(
        erie[["1995-12-31", "1996-12-31", "2023-01-02"]], [0.95, 2.79, 2.32], rtol=1e-6
    )
    ice = open_ice(folder / "2023_2024_Lake_Data.dat").ice_concentration
    assert ice.units == "%"
    np.testing.assert_allclose(ice.sel(time="2023-11-30"), [0.01, 0.48, 0.19, 0.01, 0.07, 0.39], rtol=1e-6)
