"""WRF's output, Daymet's grids, satellites' swaths, and grids of daily extremes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from glst.errors import GlstError
from glst.sources import open_forcing, open_ice, open_target
from glst.sources.cf.quantities import AIR, LONGWAVE, PRECIPITATION, SHORTWAVE

LAT, LON = np.meshgrid([44.0, 44.1], [-88.0, -87.9], indexing="ij")
DAYS = pd.date_range("2021-07-01T12", periods=2)


def saved(dataset, path, **options):
    dataset.to_netcdf(path, **options)
    return path


def wrfout(times, **fields):
    dims, shape = ("Time", "south_north", "west_east"), (len(times), 2, 2)
    fields |= {"XLAT": (LAT + np.array([0, 0.01]), "degree_north"), "XLONG": (LON, "degree_east")}
    variables = {
        name: (dims, np.broadcast_to(values, shape).astype("f4"), {"units": units})
        for name, (values, units) in fields.items()
    }
    return xr.Dataset(variables | {"Times": ("Time", times.strftime("%F_%T").to_numpy().astype("S19"))})


@pytest.mark.parametrize("kind", ["NETCDF3_64BIT", "NETCDF4", "one time in each file", "xarray"])
def test_wrf(tmp_path, kind):
    times = pd.date_range("2021-06-02", periods=8, freq="6h")
    column = np.arange(8)[:, None, None]
    wind = {"U10": (3, "m s-1"), "V10": (4, "m s-1"), "COSALPHA": (0.8, ""), "SINALPHA": (0.6, "")}
    run = wrfout(times, T2=(283.15 + 2 * (column // 4), "K"), GLW=(300 * (column > 0), "W m-2"), **wind)
    run.attrs = {"SIMULATION_START_DATE": "2021-06-02_00:00:00", "MAP_PROJ": 1}
    if kind.startswith("one"):
        source = [saved(run.isel(Time=[at]), tmp_path / f"wrfout_d01_{at}") for at in range(8)]
    else:
        source = run if kind == "xarray" else saved(run, tmp_path / "wrfout_d01", format=kind)
    cell = open_forcing(source).isel(y=0, x=0)
    expected = {
        AIR: [10, 12],
        LONGWAVE: [np.nan, 300],
        "wind_speed": 5,
        "eastward_wind": 0,
        "northward_wind": 5,
    }
    assert set(cell) == set(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(cell[name], values, atol=1e-4)


def test_wrf_with_only_its_count_of_minutes_and_with_a_moving_nest(tmp_path):
    run = wrfout(pd.date_range("2021-06-02", periods=4, freq="6h"), T2=(283.15, "K"), U10=(1, "m s-1"))
    run = run.drop_vars("Times").assign(
        XTIME=("Time", 360.0 * np.arange(4), {"units": "minutes since 2021-06-02"})
    )
    opened = open_forcing(saved(run, tmp_path / "a.nc"))
    assert list(opened) == [AIR] and opened.time.dt.day.values.tolist() == [2]
    run.XLAT[-1] += 1
    with pytest.raises(GlstError, match="nest that moves"):
        open_forcing(run)


def daymet(name, value, units, long_name):
    attrs = {"units": units, "long_name": long_name, "_FillValue": -9999.0}
    values = np.broadcast_to(np.float32([[value, value], [value, -9999]]), (2, 2, 2))
    coords = {"time": DAYS, "lat": (("y", "x"), LAT - [3.05, 3]), "lon": (("y", "x"), LON)}
    return xr.Dataset({name: (("time", "y", "x"), values, attrs)}, coords, {"source": "Daymet Software 4.0"})


def test_daymet_grids_with_a_file_for_each_variable(tmp_path):
    saved(daymet("tmax", 20, "degrees C", "daily maximum temperature"), tmp_path / "tmax.nc")
    saved(daymet("tmin", 10, "degrees C", "daily minimum temperature"), tmp_path / "tmin.nc")
    saved(daymet("prcp", 2, "mm/day", "daily total precipitation"), tmp_path / "prcp.nc")
    saved(daymet("srad", 400, "W/m2", "daylight average incident shortwave radiation"), tmp_path / "srad.nc")
    day = open_forcing(tmp_path / "*.nc")[[AIR, PRECIPITATION, SHORTWAVE]].isel(time=0).to_dataarray()
    np.testing.assert_allclose(day[:, 0, 0], [15, 2, 400 * 53_632 / 86_400], rtol=1e-3)
    assert day[:, 1, 1].isnull().all()


def test_extremes_under_other_names_are_named_together():
    fields = {"Hi": ("time", [68.0, 86]), "Lo": ("time", [32.0, 50])}
    data, units = xr.Dataset(fields, {"time": DAYS}), {"Hi": "degF", "Lo": "degF"}
    named = {"daily_maximum_air_temperature": "Hi", "daily_minimum_air_temperature": "Lo"}
    np.testing.assert_allclose(open_forcing(data, variables=named, units=units)[AIR], [10, 20], atol=1e-4)
    with pytest.raises(GlstError, match="give both"):
        open_forcing(data, variables={"daily_maximum_air_temperature": "Hi"}, units=units)


def swath(lat, lon, water):
    positions = {"lat": (lat, "degrees_north"), "lon": (lon, "degrees_east")}
    coords = {
        name: (
            ("nj", "ni"),
            np.nan_to_num(degrees, nan=-32768).astype("f4"),
            {"units": units, "_FillValue": -32768.0},
        )
        for name, (degrees, units) in positions.items()
    }
    attrs = {"units": "kelvin", "standard_name": "sea_surface_skin_temperature"}
    fields = dict.fromkeys(
        ["sea_surface_temperature", "sea_surface_temperature_4um"], (("time", "nj", "ni"), [water], attrs)
    )
    return xr.Dataset(fields, coords | {"time": DAYS[:1]}, {"gds_version_id": "2.0"})


def test_a_fill_value_is_no_latitude(tmp_path):
    lat, lon, water = (
        np.pad(each, [(0, 0), (1, 1)], constant_values=np.nan) for each in (LAT, LON, LAT * 0 + 293.15)
    )
    opened = open_target(saved(swath(lat, lon, water), tmp_path / "a.nc"))
    np.testing.assert_allclose(opened.lst, np.full((1, 2, 2), 20), atol=1e-4)
    np.testing.assert_allclose(opened.lon, [-88, -87.9])


def test_a_swath_with_ragged_edges_keeps_each_value_in_its_place(tmp_path):
    row, column = np.indices((5, 6))
    lat, lon = 44 + 0.01 * row + 0.003 * column, -88 + 0.01 * column - 0.003 * row
    outside = (row + column < 2) | (row == 4)
    data = swath(np.where(outside, np.nan, lat), np.where(outside, np.nan, lon), 283.15 + column)
    opened = open_target(saved(data, tmp_path / "a.nc"))
    np.testing.assert_allclose(opened.lst[0], np.where(outside, np.nan, 10 + column)[:4], atol=1e-4)
    np.testing.assert_allclose([opened.lat, opened.lon], [lat[:4], lon[:4]], atol=1e-4)


@pytest.mark.parametrize("chunk", [None, 1, 2])
def test_each_cell_is_the_mean_of_the_passes_that_saw_it(tmp_path, chunk):
    times = pd.to_datetime(["2021-06-02 07:10", "2021-06-02 08:50", "2021-06-02 18:40", "2021-06-04 07:00"])
    water = np.broadcast_to(np.array([10.0, 11, 15, 20])[:, None, None], (4, 2, 2))
    levels = np.full((4, 2, 2), 5)
    levels[0, 0, 0] = levels[:3, 1, 1] = 2
    dims = ("time", "lat", "lon")
    passes = xr.Dataset(
        {"sst": (dims, water, {"units": "degC"}), "quality_level": (dims, levels)},
        {"time": times, "lat": LAT[:, 0], "lon": LON[0]},
    )
    files = [saved(passes.isel(time=[at]), tmp_path / f"{9 - at}.nc") for at in range(4)]
    opened = open_target(passes.chunk(time=chunk) if chunk else files).lst
    assert opened.time.dt.day.values.tolist() == [2, 4]
    np.testing.assert_allclose(opened, [[[13, 12], [12, np.nan]], [[20, 20], [20, 20]]])


def test_wrfs_water_leaves_out_the_land(tmp_path):
    fields = {"SST": ([[0, 300], [288.15, 288.15]], "K"), "LANDMASK": ([[1, 1], [0, 0]], "")}
    run = wrfout(pd.date_range("2021-06-02", periods=4, freq="6h"), **fields)
    water = open_target(saved(run, tmp_path / "wrfout_d01")).lst
    np.testing.assert_allclose(water, [[[np.nan, np.nan], [15, 15]]], atol=1e-4)


def test_the_ice_of_a_ghrsst_analysis_is_a_fraction():
    attrs = {"standard_name": "sea ice area fraction", "units": "fraction (between 0 and 1)"}
    ice = xr.Dataset({"sea_ice_fraction": ("time", [0.25, 0.5], attrs)}, {"time": DAYS})
    assert open_ice(ice).ice_concentration.values.tolist() == [25, 50]
