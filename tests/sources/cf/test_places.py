"""Calendars, projected and curvilinear grids, and stations."""

import numpy as np
import pandas as pd
import ponds
import pyproj
import pytest
import xarray as xr
from fields import AIR, grid, save, series
from hypothesis import given
from hypothesis import strategies as st

import glst
from glst.errors import GlstError
from glst.forcing.preparation import prepare_forcing
from glst.mesh.sampling import interpolate_cells, observations_on_nodes
from glst.mesh.weights import node_weights
from glst.period import Period
from glst.sources import open_forcing, open_target
from glst.sources.canonical import from_files, from_xarray
from glst.sources.hints import Hints


def at_nodes(forcing, mesh):
    cells = forcing[AIR].values.reshape(forcing.sizes["time"], -1).T
    return interpolate_cells(node_weights(forcing, mesh), cells)


@pytest.mark.parametrize("step", ["D", "6h"])
@pytest.mark.parametrize(
    ("calendar", "absent"), [("noleap", 5), ("360_day", 105), ("all_leap", 0), ("julian", 0)]
)
def test_calendars_keep_the_seasons(tmp_path, calendar, absent, step):
    time = xr.date_range("2061", "2081", freq=step, calendar=calendar, use_cftime=True, inclusive="left")
    length = {"noleap": 365, "360_day": 360, "all_leap": 366}.get(calendar, 365.25)
    data = xr.Dataset(
        {AIR: ("time", 50 * (time.dayofyear - 0.5) / length, {"units": "degC"})}, {"time": time}
    )
    opened = open_forcing(save(data, tmp_path / "a.nc"))
    xr.testing.assert_equal(open_forcing(data), opened)
    days = opened.indexes["time"]
    assert (days[0], days[-1]) == (pd.Timestamp("2061-01-01"), pd.Timestamp("2080-12-31"))
    assert len(days) == 7305 - absent
    assert np.diff(days).max() <= pd.Timedelta(days=2)
    np.testing.assert_allclose(
        opened[AIR] / 50 * (365 + days.is_leap_year), days.day_of_year - 0.5, atol=1.01
    )


def test_a_distant_reference_date_is_in_the_mixed_calendar():
    data = grid(time=["2020"]).assign_coords(
        time=("time", [17_067_072], {"units": "hours since 1-1-1 00:00:0.0"})
    )
    assert open_forcing(data).time.values == np.datetime64("1948-01-01")


def test_unsigned_values_in_a_signed_type():
    data = grid(scale_factor=0.1, _Unsigned="true", _FillValue=np.int8(-1))
    data[AIR] = data[AIR].copy(data=np.broadcast_to(np.int8([10, -56, -1, 0])[:, None, None], (4, 2, 3)))
    np.testing.assert_allclose(series(open_forcing(data)), [1, 20, np.nan, 0])


PROJECTIONS = {
    "lambert": ("+proj=lcc +lat_1=50 +lat_2=50 +lat_0=50 +lon_0=-107 +R=6371200", "km", 1000, 25),
    "polar": ("+proj=stere +lat_0=90 +lat_ts=60 +lon_0=0 +R=6371200", "m", 1, 15_000),
    "rotated": ("rotated", "degrees", 1, 0.22),
}


def slope(lon, lat):
    return 3 * (lon + 84) - 5 * (lat - 45)


def projected(kind):
    definition, units, scale, step = PROJECTIONS[kind]
    pole = {"grid_north_pole_latitude": 42.5, "grid_north_pole_longitude": 83.0}
    rotated = {"grid_mapping_name": "rotated_latitude_longitude", **pole}
    crs = pyproj.CRS.from_cf(rotated) if kind == "rotated" else pyproj.CRS(definition)
    to_grid = pyproj.Transformer.from_crs(crs.source_crs, crs, always_xy=True)
    x, y = (middle / scale + step * np.arange(-15, 16) for middle in to_grid.transform(-83.8, 44.6))
    lon, lat = to_grid.transform(*np.meshgrid(x * scale, y * scale), direction="INVERSE")
    names = (
        ("grid_longitude", "grid_latitude")
        if kind == "rotated"
        else [f"projection_{a}_coordinate" for a in "xy"]
    )
    coords = {
        dim: (dim, values, {"standard_name": name, "units": units})
        for dim, values, name in zip("ij", (x, y), names, strict=True)
    }
    field = ("time", "j", "i"), slope(lon, lat)[None], {"units": "degC", "grid_mapping": "crs"}
    data = xr.Dataset({AIR: field, "crs": ((), 0, crs.to_cf())}, coords | {"time": pd.to_datetime(["2020"])})
    return data, lon, lat


@pytest.mark.parametrize("kind", PROJECTIONS)
def test_projected_grids_recover_a_plane(tmp_path, mesh, kind):
    data, lon, lat = projected(kind)
    curvilinear = data.drop_vars("crs").assign_coords(lon=(("i", "j"), lon.T % 360), lat=(("j", "i"), lat))
    for source in (save(data, tmp_path / "a.nc"), curvilinear, open_forcing(data)):
        np.testing.assert_allclose(
            at_nodes(open_forcing(source), mesh)[:, 0], slope(mesh.lon, mesh.lat), atol=0.01
        )
    far = ponds.bare_mesh(["far", "antipode"], [-70, 96.2], [44.6, -44.6])
    assert np.isnan(at_nodes(open_forcing(data), far)).all()


@given(st.floats(-84.9, -83), st.floats(43.6, 45.6), st.booleans())
def test_cutting_to_a_box_changes_no_node(lon, lat, regular):
    axes = {"lat": np.arange(50, 40, -0.2), "lon": np.arange(270, 282, 0.2)}
    data = grid(0, time=["2020"], **axes) if regular else projected("lambert")[0]
    noise = np.random.default_rng(0).uniform(0, 30, data[AIR].shape)
    data[AIR] = data[AIR].copy(data=np.where(noise < 15, np.nan, noise))
    nodes = ponds.bare_mesh(["a"] * 2, [lon, lon + 0.1], [lat, lat + 0.1])
    whole, cut = (
        from_xarray(data, "forcing", Hints(), box) for box in (None, (lon, lat, lon + 0.1, lat + 0.1))
    )
    assert cut[AIR].size < whole[AIR].size
    np.testing.assert_allclose(at_nodes(cut, nodes), at_nodes(whole, nodes), rtol=1e-4)


def test_cells_outside_the_box_are_not_judged(tmp_path):
    lon = np.arange(0, 360, 2.0)
    path = save(grid(np.where(lon == 180, -120, lon / 10)[None, None], lon=lon), tmp_path / "a.nc")
    opened = from_files([path], "forcing", Hints(), (-2, 41, 2, 42))
    np.testing.assert_allclose(opened[AIR].sel(lon=[-2, 0, 2])[0, 0], [35.8, 0, 0.2], rtol=1e-6)


def stations(values, lon, lat, names=None, name=AIR):
    coords = {
        "time": pd.date_range("2020-01-01", periods=len(values)),
        "lon": ("site", lon),
        "lat": ("site", lat),
    }
    coords |= {"id": ("site", names, {"cf_role": "timeseries_id"})} if names else {}
    return xr.Dataset({name: (("time", "site"), np.array(values, float), {"units": "degC"})}, coords)


def test_stations_share_a_node_and_stand_in_for_each_other():
    forcing = open_forcing(stations([[0, 10], [np.nan, 10]], [-85, -83], [45, 45]))
    values = at_nodes(forcing, ponds.bare_mesh(["a"] * 3, [-84, -85, -70], [45] * 3))
    np.testing.assert_allclose(values, [[5, 10], [0.084, 10], [np.nan] * 2], atol=2e-3)


def test_stations_in_separate_files(tmp_path):
    save(stations([[1], [2]], [-85], [45], ["west"]), tmp_path / "a.nc", format="NETCDF3_CLASSIC")
    save(stations([[3, 4]], [-83, -84], [44, 43], ["east", "south"]), tmp_path / "b.nc")
    opened = open_forcing(tmp_path / "*.nc")
    assert dict(opened.lat.to_series()) == {"east": 44, "south": 43, "west": 45}
    np.testing.assert_array_equal(opened[AIR], [[3, 4, 1], [np.nan, np.nan, 2]])


def test_a_buoy_observes_only_its_own_lake(mesh):
    target = open_target(stations([[7, 20]], [-84.1, -80], [45.1, 45], name="lst"))
    means = glst.lake_means_mesh(outlines=ponds.OUTLINES)
    np.testing.assert_array_equal(observations_on_nodes(target, means), [[7], [np.nan]])
    with pytest.raises(GlstError, match="says nothing of other places"):
        observations_on_nodes(target, mesh)


def test_real_stations_match_the_grid_made_from_them(real_data):
    nodes = glst.lake_means_mesh()
    direct, gridded = (
        at_nodes(open_forcing(real_data / f"summer/{n}.nc"), nodes) for n in ("stations", "weather")
    )
    assert np.sqrt(np.mean((direct - gridded) ** 2)) < 0.25  # the grid is smoother, being at 0.5 degrees


def test_forcing_far_from_the_lakes_is_refused_in_its_own_terms(mesh):
    far = stations([[1], [2]], [-60], [45])
    for forcing, message in [
        (far, "no station within 400 km"),
        (projected("polar")[0].isel(i=slice(3)), "longitudes"),
    ]:
        forcing = open_forcing(forcing)
        with pytest.raises(GlstError, match=f"does not cover north, south: it has {message}"):
            prepare_forcing(forcing, mesh, Period.spanning(forcing.indexes["time"]))
