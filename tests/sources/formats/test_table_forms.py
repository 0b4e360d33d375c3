import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from table_files import table

from glst.errors import GlstError
from glst.sources import open_depth, open_forcing, open_target
from glst.sources.products.air2water import read_five_columns

DAYS = pd.to_datetime(["2024-01-02", "2024-01-13", "2024-02-01"])
WATER = [-0.5, 4, 12.25]


def series(source, **hints):
    return open_target(source, **hints).lst.compute(scheduler="synchronous").to_series().to_dict()


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


@given(
    title=st.sampled_from(
        [[], ["Water; by date, and lake", ""], ["sep=;"], ["Date:|2024-05-01", "Lake|Erie"]]
    ),
    headings=st.sampled_from([["Date|LST [°C]"], ["|sst, degC"], ["date|Water Temp", "YYYY-MM-DD|Celsius"]]),
    form=st.sampled_from(
        ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %B %Y", "%d-%b-%Y", "%Y%m%d", "%F 12:00 AM"]
    ),
    marks=st.sampled_from([";,", "\t,", ";.", "|."]),
    minus=st.sampled_from("-\N{MINUS SIGN}"),
)
def test_spellings_give_one_result(tmp_path_factory, title, headings, form, marks, minus):
    numbers = [f"{value}".replace(".", marks[1]).replace("-", minus) for value in WATER]
    rows = [f"{day:{form}}|{number}" for day, number in zip(DAYS, numbers, strict=True)]
    lines = [*([] if headings[0][0] == "|" else title), *headings, *rows[:2], *headings, rows[2]]
    path = table(tmp_path_factory.mktemp("table"), *(line.replace("|", marks[0]) for line in lines))
    assert series(path) == dict(zip(DAYS, WATER, strict=True))


@pytest.mark.parametrize(
    ("lines", "hints", "value"),
    [
        (["year,month,day,lst (degC)", "2024,2,1,3"], {}, 3),
        (["Year DOY lst (degC)", "2024 32 3"], {}, 3),
        (["yr,mo,dy,hour,lst (degC)", "2024,2,1,0,2", "2024,2,1,12,4"], {}, 3),
        (["date,lst (degC)", "2024020100,2", "2024020112,4"], {}, 3),
        (["date,time,lst (degC)", "2024-01-31,24:00,2", "2024-02-01,12:00 PM,4"], {}, 3),
        (["date,lst (degC)", '"Feb 1, 2024",3'], {}, 3),
        (["date (dd/mm/yyyy),lst (degC)", "01/02/2024,3"], {}, 3),
        (["date,lst (degC)", "02/01/2024,3"], {"dates": "month-first"}, 3),
        (["date,lst (degC)", "1/2/24,3"], {"dates": "%d/%m/%y"}, 3),
        (["date,lst (degC)", "45323,3"], {"dates": "excel"}, 3),
        (["Tag;lst (degC)", "2024-02-01;3"], {"columns": {"date": "tag"}}, 3),
        (["date;lst (degC);x", "2024-02-01;1,125;0,5"], {}, 1.125),
        (["date;lst (degC);x", "2024-02-01;1.125;0,5"], {"decimal": "."}, 1.125),
        (["date;lst (mK)", "2024-02-01;276.150"], {"decimal": ","}, 3),
        (["date,z,lst (degC)", "2024-02-01,1.0,3", "2024-02-01,10,2"], {"where": {"Z": 1}}, 3),
    ],
)
def test_other_layouts_and_what_settles_them(tmp_path, lines, hints, value):
    assert series(table(tmp_path, *lines), **hints) == {DAYS[2]: pytest.approx(value)}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            ["date,lst (degC)", "01/01/2024,1", "01/02/2024,1"],
            "line 3: '01/02/2024' is ambig.*`dates: day-first`",
        ),
        (["date,lst (degC)", "13/01/2024,1", "01/14/2024,1"], "line 3: '01/14/2024' is no day-first date"),
        (["date,lst (degC)", "13/01/24,1"], "line 2: '13/01/24' has a year of two digits"),
        (["date,lst (degC)", "45323,1"], "line 2: '45323'.*`dates: excel`"),
        (["date,lst (degC)", "2024-02-01 06:00 IST,1"], "line 2: '06:00 IST' is no time"),
        (["year,month,day,lst (degC)", "2023,2,29,1"], "line 2: year 2023, month 2, day 29"),
        (
            ["date;lst (degC)", "2024-02-01;1,5", "2024-02-02;1.234"],
            "line 3: '1.234' in column lst.*`decimal:",
        ),
        (["date;lst (degC)", "2024-02-01;1,234"], "line 2: '1,234'.*`decimal:"),
        (["date,lst (degC)", "2024-02-01,12²"], "line 2: '12²' in column lst is not a number"),
        (["date,lst (degC)", ",degF", "2024-02-01,40"], "line 2: lst is in 'degF', but is headed 'degC'"),
        (["date,lst (degC),note", '2024-02-01,1,"ice', "2024-02-02,2,"], "line 2: .*unclosed quote"),
        (["date,lst (degC)", "2024-02-01,1", "Total,1"], "line 3: 'Total' is no date"),
        (["2024-02-01,1", "2024-02-02,1"], "no headings above line 1"),
        (["date,erie (K),huron (degC)", "2024-02-01,280,1"], "differ in units"),
        (["date,station,lat,lon,lst (K)", "2024-02-01,a,1,1,280", "2024-02-02,a,2,1,280"], "a has positions"),
        (["date,station,lat,lon,lst (K)", "2024-02-01,a,100,1,280"], "line 2: '100' in column lat"),
    ],
)
def test_doubt_is_named_with_its_line(tmp_path, lines, message):
    with pytest.raises(GlstError, match=message):
        open_target(table(tmp_path, *lines))


def test_thousands_marks(tmp_path):
    path = table(tmp_path, "LAKE;DEPTH (M)", "Baikal;1.642", "Tanganyika;1.470,5", "Malawi;1\xa0000")
    assert open_depth(path).depth.values.tolist() == [1642, 1000, 1470.5]


def test_a_column_for_each_lake(tmp_path):
    path = table(tmp_path, "date,Lake Erie,Sup.", ",degC,degC", "2024-02-01,1,2", "2024-02-02,3,")
    long = ["2024-02-01,erie,1", "2024-02-01,superior,2", "2024-02-02,Erie.,3"]
    expected = open_target(table(tmp_path, "date,lake,lst (degC)", *long, name="b.csv")).lst
    xr.testing.assert_equal(open_target(path).lst, expected)
    xr.testing.assert_equal(open_forcing(path, wide="air_temperature").air_temperature, expected)
    with pytest.raises(GlstError, match="`wide: air_temperature`"):
        open_forcing(path)


def test_stations(tmp_path):
    rows = ["2024-02-01,007,41.5,81.5,1", "2024-02-02,007,41.5,81.5,2", "2024-02-02,KDLH,46.8,92.2,3"]
    path = tmp_path / "a.csv.gz"
    path.write_bytes(
        gzip.compress("\n".join(["date,Station ID,Latitude,lon (°W),AirTemp (C)", *rows]).encode())
    )
    air = open_forcing(path).air_temperature
    assert (air.dims, air.station.values.tolist()) == (("time", "station"), ["007", "KDLH"])
    np.testing.assert_equal([air.lat.values, air.lon.values], [[41.5, 46.8], [-81.5, -92.2]])
    np.testing.assert_equal(air.values, [[1, np.nan], [2, 3]])


def test_workbooks(tmp_path):
    rows = [
        [None, day.to_pydatetime(), value] for day, value in zip(DAYS, [-0.5, "4,5", 12.125], strict=True)
    ]
    data = [["Water"], [], [None, "Date", "lst (degC)"], *rows]
    path = workbook(tmp_path, notes=[["Measured at noon"]], data=data)
    assert series(path) == series(path, decimal=",") == dict(zip(DAYS, [-0.5, 4.5, 12.125], strict=True))
    hours = [[datetime.date(2024, 2, 1), datetime.time(hour), hour] for hour in (0, 12)]
    path = workbook(tmp_path, daily=data, hourly=[["date", "time", "lst (degC)"], *hours])
    assert series(path, sheet="Hourly") == {DAYS[2]: 6}
    with pytest.raises(GlstError, match=r"daily, hourly. Choose one with `sheet"):
        open_target(path)
    with pytest.raises(GlstError, match="cell B2 has no stored result"):
        open_target(workbook(tmp_path, data=[["date", "lst (degC)"], ["2024-02-01", "=1+1"]]))


def test_cells_shown_as_percent(tmp_path):
    book = openpyxl.load_workbook(
        path := workbook(tmp_path, a=[["date", "RelHum (%)"], ["2024-02-01", 0.85]])
    )
    book.active["B2"].number_format = "0%"
    book.save(path)
    assert open_forcing(path).relative_humidity.values.tolist() == [85]


def test_a_workbook_that_swells_or_is_none(tmp_path):
    with zipfile.ZipFile(path := workbook(tmp_path, a=[]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 2**25)
    with pytest.raises(GlstError, match="more than 32 MiB"):
        open_target(path)
    with pytest.raises(GlstError, match="Save it again"):
        open_target(table(tmp_path, "date,lst", name="a.xlsx"))


@pytest.mark.parametrize(
    "row", ["2024 2 {} 1.125 -999", "2024;2;{};1,125;-999", '"2024",2,{},1.125,', "2024\t2 {} 1,125 NA"]
)
def test_five_columns_as_people_save_them(tmp_path, row):
    read = read_five_columns(table(tmp_path, "1994 to 2005", "", row.format(2), row.format(1)))
    assert read.index[0] == DAYS[2]
    np.testing.assert_equal(read.to_numpy(), [[1.125, np.nan]] * 2)


def test_real_station_tables(real_data):
    cleveland = open_forcing(real_data / "formats/stations/met_725240-14820.csv").squeeze("station").compute()
    assert (cleveland.station, cleveland.lat, cleveland.lon) == ("725240-14820", 41.406, -81.85)
    np.testing.assert_allclose(
        cleveland.sel(time="2014-01-03").to_dataarray(), [-10.9, 77.5, -16.4, 4.98], rtol=1e-6
    )
    source = {
        "path": real_data / "formats/stations/GHCN_USW00014839.csv",
        "variables": {"air_temperature": "TMAX"},
    }
    with pytest.raises(GlstError, match="no units"):
        open_forcing(source)
    expected = (pd.read_csv(source["path"], index_col="date").TMAX.sort_index() - 32) / 1.8
    np.testing.assert_allclose(
        open_forcing(source, units={"TMAX": "degF"}).air_temperature, expected, atol=1e-5
    )


def test_real_lake_models_tables(real_data):
    folder = real_data / "feeagh"
    joined = open_forcing(folder / "daily.csv")
    weather = open_forcing(folder / "LakeEnsemblR_meteo_standard_daily.csv")
    xr.testing.assert_allclose(weather.sel(time=joined.time), joined, atol=1e-3)
    profiles = folder / "LER_feeagh_wtemp_profile_1day_2004-2016.csv"
    with pytest.raises(GlstError, match=r"`where: \{Depth_meter: 0.9\}`"):
        open_target(profiles)
    top = open_target(profiles, where={"Depth_meter": 0.9})
    xr.testing.assert_allclose(
        top.dropna("time"), open_target(folder / "daily.csv").dropna("time"), atol=1e-3
    )
    units = {"ShortWave": "W/m2", "LongWave": "W/m2", "AirTemp": "C", "RelHum": "%", "WindSpeed": "m/s"}
    nldas = open_forcing(real_data / "lake-means/nldas_near_superior.csv", units=units)
    expected = [-22.27, 81.503118, 191.91125, 66.504208, 6.138615]
    np.testing.assert_allclose(nldas.sel(time="1979-01-05").to_dataarray(), expected, rtol=1e-6)
