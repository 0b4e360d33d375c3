"""The tables of known products open with no keys. Layouts follow real downloads; values are made up."""

import gzip
from itertools import pairwise

import numpy as np
import openpyxl
import pandas as pd
import pytest
from table_files import table

from glst.errors import GlstError
from glst.sources import open_forcing, open_target
from glst.sources.cf.quantities import AIR, LONGWAVE, PRECIPITATION, SHORTWAVE
from glst.sources.provenance import provenance_of

JUNE = slice("2021-06-02", "2021-06-04")
# Four readings a day from 1 June, local time. At UTC-6 they make 7, 11 and 15 on 2 to 4 June.
READINGS = pd.Series(np.repeat([4.0, 8, 12, 16], 4), pd.date_range("2021-06-01", periods=16, freq="6h"))
PLACE = "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation"
POWER = ["-BEGIN HEADER-", "NASA/POWER made-up values", "Location: latitude  44.0   longitude -88.0 "]


def check(field, expected, days=slice(None)):
    np.testing.assert_allclose(field.sel(time=days).squeeze().values, expected, rtol=1e-5, atol=1e-4)


def test_open_meteo_hours_are_on_the_files_clock(tmp_path):
    hours = pd.date_range("2021-06-01", periods=96, freq="h")
    rows = [f"{hour:%Y-%m-%dT%H:%M},{8 * hour.day}" for hour in hours]
    # Chicago has summer time in June, but Open-Meteo keeps one offset for the whole file.
    top = [PLACE, "44.0,-88.0,230.0,-21600,America/Chicago,GMT-6", "", "time,temperature_2m (°C)"]
    opened = open_forcing(table(tmp_path, *top, *rows))
    check(opened[AIR], [14, 22, 30], JUNE)
    assert opened[AIR].dims == ("time",) and provenance_of(opened).product == "open_meteo"


@pytest.mark.parametrize(
    "days", [["2021-06-02", "2021-06-03", "2021-06-04"], range(1622584800, 1622757601, 86400)]
)
def test_open_meteo_days(tmp_path, days):
    headings = (
        "time,temperature_2m_mean (°F),wind_speed_10m_mean (mp/h),shortwave_radiation_sum (MJ/m²),"
        "precipitation_sum (inch),wind_speed_10m_max (mp/h)"
    )
    values = ["50,10,8.64,0.100,30", "59,5,17.28,0.000,30", "68,20,25.92,1.000,30"]
    rows = [f"{day},{row}" for day, row in zip(days, values, strict=True)]
    opened = open_forcing(table(tmp_path, PLACE, "44,8,230,7200,Europe/Rome,GMT+2", "", headings, *rows))
    expected = [[10, 15, 20], [2.54, 0, 25.4], [100, 200, 300], [4.4704, 2.2352, 8.9408]]
    check(opened[[AIR, PRECIPITATION, SHORTWAVE, "wind_speed"]].to_dataarray(), expected, JUNE)


def test_open_meteo_with_several_places_and_tables(tmp_path):
    hours = pd.date_range("2021-06-02", "2021-06-04", freq="h")
    lines = [f"location_id,{PLACE}", "0,44,-88,2,0,GMT,GMT", "1,45,-87,2,0,GMT,GMT", ""]
    lines += ["location_id,time,temperature_2m (°C)", "0,2021-06-04T09:15,33", "1,2021-06-04T09:15,33", ""]
    lines.append("location_id,time,temperature_2m (°C),precipitation (mm)")
    # The rain of 2 June's last hour has the stamp of 3 June.
    lines += [
        f"{at},{hour:%Y-%m-%dT%H:%M},{10 + at},{3 * (hour == hours[24])}" for at in (0, 1) for hour in hours
    ]
    lines += ["", "location_id,time,temperature_2m_mean (°C),shortwave_radiation_sum (MJ/m²)"]
    lines += [f"{at},2021-06-0{day},20,8.64" for at in (0, 1) for day in (2, 3)]
    opened = open_forcing(table(tmp_path, *lines)).sel(time=slice("2021-06-02", "2021-06-03"))
    assert opened.lat.values.tolist() == [44, 45]
    check(opened.to_dataarray(), [[[10, 11]] * 2, [[3, 3], [0, 0]], [[100, 100]] * 2])


def test_open_meteo_as_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (PLACE.split(","), [44, -88, 230, -21600, "x", "x"], [], ["time", "temperature_2m (°C)"]):
        book.active.append(row)
    for when, value in READINGS.items():
        book.active.append([when.to_pydatetime(), value])
    book.save(tmp_path / "a.xlsx")
    check(open_forcing(tmp_path / "a.xlsx")[AIR], [7, 11, 15], JUNE)


@pytest.mark.parametrize(
    ("dates", "days"), [("YEAR,MO,DY", ["6,2", "6,3", "6,4"]), ("YEAR,DOY", ["153", "154", "155"])]
)
@pytest.mark.parametrize(("units", "sun"), [("MJ/m^2/day", 8.64), ("kW-hr/m^2/day", 2.4), ("W/m^2", 100)])
def test_nasa_power_days(tmp_path, dates, days, units, sun):
    title = [*POWER, "T2M_MAX   Highest (C) ", "T2M    Air at 2 m (C) ", f"ALLSKY_SFC_SW_DWN  Sun ({units}) "]
    values = [f"30,10,{sun},1,3", f"30,12,{2 * sun},1,3", "30,14,-999,1,3"]
    rows = [f"2021,{day},{row}" for day, row in zip(days, values, strict=True)]
    headings = f"{dates},T2M_MAX,T2M,ALLSKY_SFC_SW_DWN,WS2M,WS10M"
    opened = open_forcing(table(tmp_path, *title, "-END HEADER-", headings, *rows))
    check(opened.to_dataarray(), [[10, 12, 14], [100, 200, np.nan], [3, 3, 3]], JUNE)


@pytest.mark.parametrize(("units", "sun"), [("MJ/hr", 0.36), ("Wh/m^2", 100)])
def test_nasa_power_hours(tmp_path, units, sun):
    def written(clock, name="a.csv"):
        hours = pd.date_range("2021-06-01", periods=96, freq="h")
        title = [*POWER, f"Dates (month/day/year): 06/01/2021 through 06/04/2021 {clock}"]
        title += [f"ALLSKY_SFC_SW_DWN  Sun ({units})", "-END HEADER-", "YEAR,MO,DY,HR,T2M,ALLSKY_SFC_SW_DWN"]
        return table(
            tmp_path, *title, *(f"{hour:%Y,%m,%d,%H},{8 * hour.day},{sun}" for hour in hours), name=name
        )

    check(open_forcing(written("in LST")).to_dataarray(), [[14, 22, 30], [100] * 3], JUNE)
    check(open_forcing(written("in UTC"))[AIR], [16, 24, 32], JUNE)
    check(open_forcing(written("", "POWER_Point_Hourly_LST.csv"))[AIR], [14, 22, 30], JUNE)
    with pytest.raises(GlstError, match=r"UTC or local solar time.*`time_zone"):
        open_forcing(written(""))


def test_daymet(tmp_path, caplog):
    headings = "year,yday,dayl (s),prcp (mm/day),srad (W/m^2),tmax (deg c),tmin (deg c),vp (Pa)"
    rows = [
        "2020.0,364.0,28800,0,300,4,-6,400",
        "2020.0,365.0,28800,1,150,6,-2,400",
        "2021,1,28800,0,240,10,0,400",
    ]
    path = table(tmp_path, "Latitude: 44.0  Longitude: -88.0", "Tile: 1", "", headings, *rows)
    opened = open_forcing(path)
    check(opened.to_dataarray(), [[-1, 2, 5], [0, 1, 0], [100, 50, 80]])
    assert opened.time.dt.day.values.tolist() == [29, 30, 1]
    assert "the mean of tmin and tmax is used" in caplog.text
    check(open_forcing(path, variables={SHORTWAVE: "srad"})[SHORTWAVE], [100, 50, 80])


def test_daymet_without_the_length_of_the_day(tmp_path):
    lines = ["year,yday,srad (W/m^2)", "2021,182,400"]
    # Daymet gives this day 53,632 s of daylight.
    sun = open_forcing(table(tmp_path, "Latitude: 40.95  Longitude: -97.5", *lines))[SHORTWAVE]
    assert float(sun[0]) == pytest.approx(400 * 53_632 / 86_400, rel=1e-3)
    with pytest.raises(GlstError, match="mean over daylight alone"):
        open_forcing(table(tmp_path, *lines), variables={SHORTWAVE: "srad"})


@pytest.mark.parametrize(
    ("headings", "form"),
    [
        ('"#","Date Time, GMT-06:00","Temp, °C (LGR S/N: 1, SEN S/N: 1)"', "%m/%d/%y %I:%M:%S %p"),
        ('"#","Date Time, GMT-06:00","Temp, ?C (LGR S/N: 1, SEN S/N: 1, LBL: pier)"', "%y/%m/%d %H:%M:%S"),
        ('"#","Date","Time, GMT-06:00","Temp, °C (LGR S/N: 1)"', "%d/%m/%y,%H:%M:%S"),
        ("#,Date-Time (MDT),Ch: 1 - Temperature   (°C )", "%m/%d/%Y %H:%M:%S"),
        ("#,Date-Time (MST/MDT),Temperature (°C) ", "%m/%d/%Y %H:%M:%S"),
        ('#,Date Time - GMT -06:00,"Temp, (*C)"', "%Y-%m-%d %H:%M:%S"),
    ],
)
def test_hobo(tmp_path, headings, form):
    rows = [f"1,{when:{form}},{value:.3f}" for when, value in READINGS.items()]
    rows.insert(6, f"7,{pd.Timestamp('2021-06-02 07:13:41'):{form}},,Logged")
    path = table(tmp_path, '"Plot Title: pier"', f'{headings},"Coupler Attached (LGR S/N: 1)"', *rows)
    check(open_target(path).lst, [np.nan, 7, 11, 15, np.nan])
    if form.startswith("%m"):
        check(open_target(path, dates="month-first").lst, [7, 11, 15], JUNE)


def test_a_hobo_that_measures_humidity_is_in_the_air_and_one_day_leaves_its_date_open(tmp_path):
    headings = '"#","Date Time, GMT+00:00","Temp, °F (LGR S/N: 1)","RH, % (LGR S/N: 1)"'
    path = table(tmp_path, headings, "1,06/02/21 00:00,50,80", "2,06/02/21 12:00,68,60")
    with pytest.raises(GlstError, match="year of two digits"):
        open_forcing(path)
    check(open_forcing(path, dates="month-first").to_dataarray(), [15, 70])
    with pytest.raises(GlstError, match="no lake temperature"):
        open_target(path, dates="month-first")


@pytest.mark.parametrize("name", ["pond.wtr", "pond.txt", "pond"])
def test_lake_analyzer(tmp_path, name):
    times = pd.date_range("2021-06-02", periods=144, freq="30min")
    rows = [f"{when:%F %R}\t6\tNA\t{'NaN' if at == 5 else when.day + 8}\t7" for at, when in enumerate(times)]
    del rows[60]
    check(
        open_target(table(tmp_path, "dateTime\twtr_10\twtr_0\twtr_0.5\twtr_2", *rows, name=name)).lst,
        [10, 11, 12],
    )


def test_a_chain_with_no_sensor_near_the_surface(tmp_path):
    path = table(tmp_path, "datetime\twtr_2.5\twtr_5", "2021-06-02\t9\t6", name="a.wtr")
    with pytest.raises(GlstError, match=r"wtr_2.5 \[2.5 m deep, and lst must be within 2 m"):
        open_target(path)
    check(open_target(path, variables={"lst": "wtr_2.5"}).lst, 9)


@pytest.mark.parametrize(
    "lines",
    [
        [
            "system:index,lst,system:time_start,.geo",
            "a,14.5,1622651400000,OUTLINE",
            "b,17.25,1.6240338E12,OUTLINE",
        ],
        ["system:time_start,lst", '"Jun 2, 2021",14.5', '"Jun 3, 2021",', '"Jun 18, 2021",17.25'],
        ["system:index,lst,.geo", "LC08_024030_20210602_0,14.5,OUTLINE", "2021_06_18,17.25,OUTLINE"],
    ],
)
def test_earth_engine(tmp_path, lines):
    outline = '"{""type"":""Polygon"",""coordinates"":[[' + "[-88.1,44.2]," * 20_000 + ']]}"'
    path = table(tmp_path, *(line.replace("OUTLINE", outline) for line in lines))
    with pytest.raises(GlstError, match="no units"):
        open_target(path)
    water = open_target(path, units={"lst": "degC"}).lst.to_series().dropna()
    assert water.to_dict() == {pd.Timestamp("2021-06-02"): 14.5, pd.Timestamp("2021-06-18"): 17.25}


def test_era5_land_from_earth_engine(tmp_path):
    headings = (
        "system:time_start,temperature_2m,surface_solar_radiation_downwards_sum,total_precipitation_sum"
    )
    path = table(tmp_path, headings, '"Jun 2, 2021",283.15,"8,640,000",0.002')
    check(open_forcing(path).to_dataarray(), [10, 2, 100])


@pytest.mark.parametrize("is_running", [False, True])
def test_era5_as_a_table(tmp_path, is_running):
    hours = pd.date_range("2021-06-02T01", periods=72, freq="h")
    day = (hours - pd.Timedelta("1s")).day
    sun = pd.Series(np.where((hours.hour > 6) & (hours.hour <= 18), 720_000 * (day - 1), 0))
    totals = pd.DataFrame({"ssrd": sun, "strd": 1_080_000, "tp": (sun > 0) * 1e-4})
    totals = totals.groupby(day).cumsum() if is_running else totals
    columns = (
        pd.DataFrame({"valid_time": hours, "t2m": 283.15}).join(totals).assign(latitude=44, longitude=-88)
    )
    opened = open_forcing(columns)[[AIR, SHORTWAVE, LONGWAVE, PRECIPITATION]]
    check(opened.to_dataarray(), [[10] * 3, [100, 200, 300], [300] * 3, [1.2] * 3], JUNE)


def rdb(site, headings, rows, comments=()):
    names = ["agency_cd", "site_no", "datetime", *headings]
    lines = [names, ["5s", "15s", "20d", *["14n"] * len(headings)], *(["USGS", site, *row] for row in rows)]
    return ["# Made up, for a test", *comments, "#", *map("\t".join, lines)]


def test_usgs_days(tmp_path):
    rows = [
        ["2021-06-02", "20", "14.5", "A"],
        ["2021-06-03", "20", "Eqp", "P"],
        ["2021-06-04", "20", "15.5", "A:e"],
    ]
    rows.append(["2021-06-05", "20", "30", "A:>"])
    lines = rdb("001", ["1_00010_00001", "2_00010_00003", "2_00010_00003_cd"], rows)
    check(open_target(table(tmp_path, *lines, name="dv")).lst, [14.5, np.nan, 15.5, np.nan])
    with pytest.raises(GlstError, match="a daily maximum of the water"):
        open_target(table(tmp_path, *rdb("001", ["1_00010_00001"], [["2021-06-02", "20"]])))


def test_usgs_instants_at_two_depths(tmp_path):
    rows = [[f"{when:%F %R}", "CST", "4", str(value), "A"] for when, value in READINGS.items()]
    # From here the file is in summer time, so the same instants are written an hour later.
    rows[8:] = [[f"{pd.Timestamp(row[0]) + pd.Timedelta('1h'):%F %R}", "CDT", *row[2:]] for row in rows[8:]]
    headings = ["tz_cd", "7_00010", "8_00010", "8_00010_cd"]
    comments = [
        "#  7  00010  Temperature, water, degrees Celsius, BOTTOM",
        "#  8  00010  Temperature, [3 ft deep]",
    ]
    check(open_target(table(tmp_path, *rdb("001", headings, rows, comments))).lst, [7, 11, 15], JUNE)
    with pytest.raises(GlstError, match="both '7_00010' and '8_00010' could be lst"):
        open_target(table(tmp_path, *rdb("001", headings, rows)))


def test_usgs_sites_each_have_their_own_columns(tmp_path):
    first = rdb("001", ["1_00060_00003", "2_00010_00003"], [["2021-06-02", "99", "14"]])
    second = rdb("002", ["3_00011_00003"], [["2021-06-02", "50"]])
    water = open_target(table(tmp_path, *first, *rdb("003", ["4_00010_00003"], []), *second)).lst
    assert water.station.values.tolist() == ["001", "002"]
    check(water, [14, 10])


def test_cmip_names(tmp_path):
    rows = ["2021-06-02,283.15,70,200,3,1e-5", "2021-06-03,285.15,80,150,4,0"]
    opened = open_forcing(table(tmp_path, "time,tas,hurs,rsds,sfcWind,pr", *rows))
    check(opened.to_dataarray(), [[10, 12], [0.864, 0], [70, 80], [200, 150], [3, 4]])
    with pytest.raises(GlstError, match=r"units: \{tas: degC\}"):
        open_forcing(table(tmp_path, "time,tas", "2021-06-02,10"))


def test_isimip_profiles(tmp_path):
    rows = ["20210602,0.2,20", "20210602,1,19", "20210603,0,NA", "20210603,1,18", "20210604,5,9"]
    path = table(
        tmp_path, "SITE_ID,SITE_NAME,TIMESTAMP,DEPTH,WTEMP", *(f"XX-Alder,Alder,{row}" for row in rows)
    )
    check(open_target(path).lst, [20, 18])
    check(open_target(path, where={"DEPTH": 5}).lst, 9)


def quoted(*cells):
    return ",".join(f'"{cell}"' for cell in cells)


def test_environment_canada_days(tmp_path):
    headings = [
        "Longitude (x)",
        "Latitude (y)",
        "Station Name",
        "Climate ID",
        "Date/Time",
        "Year",
        "Month",
        "Day",
    ]
    headings += [
        "Max Temp (°C)",
        "Mean Temp (°C)",
        "Mean Temp Flag",
        "Total Precip (mm)",
        "Total Precip Flag",
    ]
    values = {2: (15, 10, "", 0, "T"), 3: (17, 12, "E", 9, "A"), 4: (19, 14, "", 2, "")}
    rows = [
        quoted(-80, 44, "ALDER", "01", f"2021-06-0{day}", 2021, 6, day, *own) for day, own in values.items()
    ]
    path = table(tmp_path, "\ufeff" + quoted(*headings), *rows)
    check(open_forcing(path).to_dataarray(), [[10, 12, 14], [0, np.nan, 2]])
    check(open_forcing(path, quality=0)[PRECIPITATION], [0, 9, 2])


def test_environment_canada_hours_are_in_standard_time(tmp_path):
    def written(lon):
        headings = quoted("Longitude (x)", "Latitude (y)", "Climate ID", "Date/Time (LST)", "Time (LST)")
        headings += "," + quoted("Temp (°C)", "Temp Flag", "Wind Spd (km/h)", "Precip. Amount (mm)")
        rows = [
            quoted(lon, 50, "01", f"{at:%F %R}", f"{at:%R}", air, "", 36, "") for at, air in READINGS.items()
        ]
        return table(tmp_path, headings, *rows, quoted(lon, 50, "01", "2021-06-05 00:00", "00:00"))

    check(open_forcing(written(-97)).to_dataarray(), [[7, 11, 15], [10] * 3], JUNE)
    check(open_forcing(written(-80))[AIR], [8, 12, 16], JUNE)
    check(open_forcing(written(-80), time_zone="America/Winnipeg")[AIR], [7, 11, 15], JUNE)


def test_environment_canadas_api(tmp_path):
    headings = "x,y,CLIMATE_IDENTIFIER,LOCAL_DATE,UTC_DATE,LOCAL_YEAR,TEMP,TEMP_FLAG"
    rows = [f"-80,44,01,{at},{at + pd.Timedelta('6h'):%FT%T},2021,{air}," for at, air in READINGS.items()]
    check(open_forcing(table(tmp_path, headings, *rows))[AIR], [7, 11, 15], JUNE)


NCEI, ORDERED = "STATION,DATE,LATITUDE,LONGITUDE,ELEVATION,NAME", "STATION,NAME,DATE"


@pytest.mark.parametrize(
    ("start", "values"),
    [
        (NCEI, ["  254,  100,    0", "    0,   50,  -50"]),
        (ORDERED, ["25.4,10.0,0.0", "0.0,5.5,-5.5"]),
        (ORDERED, ["1.00,50,32", "0.00,41,23"]),
    ],
)
def test_ghcn_in_each_system_of_units(tmp_path, start, values):
    cells = "USC00000001,{},44,-88,230,ALDER" if start == NCEI else 'USC00000001,"ALDER, WI US",{}'
    rows = [f"{cells.format(f'2021-06-0{day}')},{own}" for day, own in enumerate(values, 2)]
    check(open_forcing(table(tmp_path, f"{start},PRCP,TMAX,TMIN", *rows)).to_dataarray(), [[5, 0], [25.4, 0]])


def test_ghcn_of_doubtful_units_asks_for_them(tmp_path):
    path = table(tmp_path, "STATION,DATE,TMAX,TMIN", "USC00000001,2021-06-02,50,30")
    with pytest.raises(GlstError, match=r"TMAX .*has no units"):
        open_forcing(path)
    check(open_forcing(path, units={AIR: "0.1 degC"})[AIR], 4)
    with pytest.raises(GlstError, match=r"tmax .*has no units"):  # a user's own table, and not GHCN's
        open_forcing(table(tmp_path, "station,date,tmax,tmin", "pier,2021-06-02,40.5,30.1"))
    check(open_forcing(table(tmp_path, "station,date,tmax,tmin", "USC00000001,2021-06-02,20.5,9.5"))[AIR], 15)


@pytest.mark.parametrize("name", ["a.dly", "a.csv.gz"])
def test_ghcn_archives_with_a_failed_check_and_a_mean_on_some_days(tmp_path, name, caplog):
    days = {"TMAX": [(200, " "), (200, " "), (300, "I")], "TMIN": [(100, " ")] * 3, "TAVG": [(140, " ")]}
    if name.endswith("dly"):
        cells = {
            element: "".join(f"{value:5} {flag}0" for value, flag in own) for element, own in days.items()
        }
        text = "".join(
            f"USC00000001202106{key}{own}{'-9999   ' * (31 - len(days[key]))}\n" for key, own in cells.items()
        )
    else:
        rows = [(day, key, *each) for key, own in days.items() for day, each in enumerate(own, 1)]
        text = "".join("USC00000001,2021060{},{},{},,{},0,0700\n".format(*row) for row in rows)
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    opened = open_forcing(tmp_path / name)
    assert list(opened) == [AIR]
    check(opened[AIR], [14, 15, np.nan])
    assert "on 1 days" in caplog.text and "differs from the mean by +1.00 K" in caplog.text


def test_ghcn_in_fahrenheit_is_not_taken_for_tenths_by_its_layout(tmp_path):
    path = table(tmp_path, f"{NCEI},TMAX,TMIN", "USC00000001,2021-06-02,44,-88,230,ALDER,68,50")
    with pytest.raises(GlstError, match=r"units: \{TMAX: degF, TMIN: degF\}"):
        open_forcing(path)


def test_ghcn_with_flags_in_columns_of_their_own(tmp_path):
    flags = "Measurement Flag,Quality Flag,Source Flag"
    rows = ["GHCND:US1,ALDER,20210602,200, , ,0,100, , ,0", "GHCND:US1,ALDER,20210603,450, ,I,0,100, , ,0"]
    path = table(tmp_path, f"STATION,STATION_NAME,DATE,TMAX,{flags},TMIN,{flags}", *rows)
    check(open_forcing(path)[AIR], [15, np.nan])


def test_environment_canada_in_french(tmp_path):
    headings = ["Longitude (x)", "Latitude (y)", "ID climatologique", "Date/Heure", "Temp moy.(°C)"]
    headings += ["Précip. tot. (mm)", "Précip. tot. Indicateur"]
    rows = [quoted("-75,6", "45,3", 1, f"2021-06-0{day}", "15,5", "2,0", flag) for day, flag in ("2T", "3A")]
    opened = open_forcing(table(tmp_path, quoted(*headings), *rows))
    check(opened.to_dataarray(), [[15.5, 15.5], [2, np.nan]])


def test_isimip_profiles_by_the_hour(tmp_path):
    hours = pd.date_range("2021-06-02", periods=25, freq="h").strftime("%Y%m%d%H%M")
    rows = [f"XX,{start},{end},{depth},{20 - depth}" for start, end in pairwise(hours) for depth in (1, 5)]
    path = table(tmp_path, "SITE_ID,TIMESTAMP_START,TIMESTAMP_END,DEPTH,WTEMP", *rows)
    assert open_target(path).lst.to_series().to_dict() == {pd.Timestamp("2021-06-02"): 19}


def test_a_usgs_sensor_that_is_called_upper_may_still_be_deep(tmp_path):
    comments = ["#  7  00010  00003  Temperature, water, degrees Celsius (Mean), [Upper sensor at 20 ft]"]
    with pytest.raises(GlstError, match=r"6\.1 m deep"):
        open_target(table(tmp_path, *rdb("001", ["7_00010_00003"], [["2021-06-02", "8"]], comments)))


def test_modis_and_daymet_from_earth_engine(tmp_path):
    path = table(tmp_path, "system:time_start,LST_Day_1km", '"Jun 2, 2021","14,407.5"')
    with pytest.raises(GlstError, match=r"units: \{LST_Day_1km: 0.02 K\}"):
        open_target(path)
    check(open_target(path, units={"lst": "0.02 K"}).lst, 15)
    path = table(tmp_path, "system:index,dayl,srad,tmax,tmin,.geo", "20210602,43200,400,20,10,")
    check(open_forcing(path).to_dataarray(), [15, 200])
    with pytest.raises(GlstError, match="mean over daylight alone"):
        path = table(tmp_path, "system:index,srad,tmax,tmin", "20210602,400,20,10")
        open_forcing(path, variables={SHORTWAVE: "srad"})


HOBO = '#,Date-Time (MDT),"Temperature , °C"'
HOBO_ROWS = [f"1,{when},{value}" for when, value in READINGS.items()]


@pytest.mark.parametrize(
    "lines",
    [
        [
            HOBO,
            *HOBO_ROWS,
            ",,9",
            "#,Date-Time (MDT),Host Connected",
            "1,2021-06-02 13:22:00,Logged",
            "Details,,,",
        ],
        [HOBO, HOBO_ROWS[0] + ",,Details,Series", *HOBO_ROWS[1:], ",,,,Product,MX2201"],
        [HOBO, *HOBO_ROWS[:5], "Plot Title: pier", HOBO, *HOBO_ROWS[5:]],
        [
            '"Anz.";"Datum Zeit, GMT-06:00";"Temp., °C (LGR S/N: 1)"',
            *(f"1;{when:%d.%m.%y %T};{value:.0f},000" for when, value in READINGS.items()),
        ],
    ],
    ids=["events below", "details beside", "two downloads", "German"],
)
def test_hobo_files_with_more_than_readings(tmp_path, lines):
    check(open_target(table(tmp_path, *lines)).lst, [7, 11, 15], JUNE)


def test_hobo_downloads_on_two_clocks_are_not_read_as_one(tmp_path):
    lines = [HOBO, *HOBO_ROWS[:5], HOBO.replace("MDT", "MST"), *HOBO_ROWS[5:]]
    with pytest.raises(GlstError, match="line 7: another download begins here"):
        open_target(table(tmp_path, *lines))


def test_hobo_as_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["#", "Date-Time (MDT)", "Temperature , °C"])
    for when, value in READINGS.items():
        book.active.append([1, when.to_pydatetime(), value])
    events = book.create_sheet("Events")
    events.append(["#", "Date-Time (MDT)", "Host Connected"])
    events.append([1, "2021-06-02 13:22:00", "Logged"])
    book.save(tmp_path / "a.xlsx")
    check(open_target(tmp_path / "a.xlsx").lst, [7, 11, 15], JUNE)


def test_a_product_is_known_whatever_the_order_of_its_columns(tmp_path):
    lines = [line.split("\t")[::-1] for line in rdb("001", ["2_00010_00003"], [["2021-06-02", "14"]])]
    check(open_target(table(tmp_path, *map("\t".join, lines))).lst, 14)
    check(open_forcing(table(tmp_path, "TMIN,TMAX,DATE,STATION", "10.5,19.5,2021-06-02,US1"))[AIR], 15)


def test_a_row_that_begins_with_a_spreadsheets_error_is_not_taken_for_a_comment(tmp_path):
    lines = ["Station Name,Climate ID,Date/Time,Mean Temp (°C)", "#REF!,1,2021-06-02,10", "A,1,2021-06-03,12"]
    check(open_forcing(table(tmp_path, *lines))[AIR], [10, 12])
