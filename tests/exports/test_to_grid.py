import dask
import numpy as np
import pandas as pd
import planes
import pyproj
import pytest
import shapely
import xarray as xr
from archive_server import GLSEA_GRID
from hypothesis import given
from hypothesis import strategies as st
from planes import assert_known
from scipy.interpolate import LinearNDInterpolator

import glst
from glst import GlstError
from glst.exports.raster import check_grid
from glst.mesh.locate import point_weights
from glst.mesh.sampling import interpolate_cells
from glst.mesh.ugrid import Points, triangle_dataset


@pytest.fixture(autouse=True)
def _no_cluster():
    with dask.config.set(scheduler="synchronous"):
        yield


def check(gridded, lon="lon", lat="lat"):
    east, north = (each.transpose(*gridded.lst.dims[1:]) for each in xr.broadcast(gridded[lon], gridded[lat]))
    assert_known(gridded.lst, gridded.time, east.values, north.values)


def one_triangle(lon, lat):
    nodes = Points(np.array(lon, float), np.array(lat, float), np.ones(3), np.zeros(3))
    return triangle_dataset({"tarn": nodes}, np.array([[0, 1, 2]]))


@given(st.floats(-180, 180), st.floats(-89, 89), st.lists(st.floats(0.01, 1), min_size=3, max_size=3))
def test_weights_are_barycentric_anywhere_on_earth(lon, lat, shares):
    plane = pyproj.Proj(proj="laea", lon_0=lon, lat_0=lat, R=6371000)
    corners, shares = np.array([[0, 0], [3000, 500], [1000, 2000.0]]), np.array(shares) / sum(shares)
    places = np.array([shares @ corners, [3000, 2000]])
    weights = point_weights(one_triangle(*plane(*corners.T, inverse=True)), *plane(*places.T, inverse=True))
    assert np.diff(weights.starts).tolist() == [3, 0]
    np.testing.assert_allclose(weights.shares, shares, atol=1e-4)


def test_nodes_keep_their_own_values():
    mesh = planes.mesh()
    values = np.random.default_rng(0).uniform(0, 20, mesh.sizes["node"])
    np.testing.assert_allclose(
        interpolate_cells(point_weights(mesh, mesh.lon, mesh.lat), values), values, atol=1e-4
    )


@pytest.mark.parametrize("grid", ["1km", "150 m", "0.01deg"])
def test_a_plane_is_kept_and_land_is_empty(grid):
    def refuse(*_, **__):
        raise AssertionError("computed")

    cube = planes.cube().assign_coords(forcing_filled=("time", np.arange(5) == 2))
    with dask.config.set(scheduler=refuse):
        gridded = glst.to_grid(cube.assign(lst=cube.lst.variable.chunk(time=2, node=50)), grid)
    check(gridded)
    np.testing.assert_allclose(gridded.lst_upper, gridded.lst + 2, atol=1e-4)
    assert gridded.forcing_filled.values.tolist() == [False, False, True, False, False]
    assert gridded.model == "planes"
    assert gridded.lake_index.flag_meanings == "land ring _pond"
    expected = gridded.lst[0].notnull() * (1 + (gridded.lon > -83.99))
    assert (gridded.lake_index == expected).all()


def test_a_grid_wider_than_a_chunk():
    grid = xr.Dataset(
        coords={"lat": np.linspace(44.99, 45.21, 130), "lon": np.linspace(-84.31, -83.79, 1500)}
    )
    gridded = glst.to_grid(planes.cube(1).chunk(), grid)
    assert gridded.lst.data.numblocks == (1, 2, 2)
    xr.testing.assert_equal(gridded, glst.to_grid(planes.cube(1), grid))
    check(gridded.compute().thin(lat=3, lon=7))


def test_cells_are_square_kilometres_and_rough_fields_match_scipy():
    mesh = glst.mesh_from_outlines({"round": shapely.Point(10, 60).buffer(0.2)}, coast_km=2, offshore_km=3)
    field = xr.DataArray(np.random.default_rng(0).uniform(0, 1, mesh.sizes["node"]), dims="node")
    gridded = glst.to_grid(field, mesh=mesh).compute()
    assert gridded.count() == pytest.approx(float(mesh.area.sum()), rel=0.02)
    x, y = pyproj.Proj(pyproj.CRS.from_cf(gridded.crs.attrs))(mesh.lon, mesh.lat)
    theirs = LinearNDInterpolator((x, y), field)(*np.meshgrid(gridded.x, gridded.y))
    assert np.mean(np.abs(gridded.values - theirs)[gridded.notnull()] < 1e-4) > 0.95  # a few diagonals differ


@pytest.mark.parametrize("grid", ["1km", "0.02deg"])
def test_a_lake_across_the_date_line(grid):
    mesh = one_triangle([179.8, -179.8, 179.9], [66, 66, 66.2])
    gridded = glst.to_grid(mesh.assign(north=mesh.lat.variable), grid).north.compute()
    assert gridded.size < 700
    assert gridded.count() > 50
    assert np.abs(gridded - gridded.lat).max() < 1e-3


def test_chosen_lakes_lie_on_the_same_cells():
    whole, pond = (glst.to_grid(planes.cube(), lakes=lakes).compute() for lakes in (None, ["=Pond"]))
    assert pond.lst.size < whole.lst.size / 2
    np.testing.assert_array_equal(pond.lst, whole.lst.where(whole.lake_index == 2).sel(x=pond.x, y=pond.y))


def test_derived_fields():
    cube = planes.cube()
    day = glst.to_grid(cube.isel(time=1)).lst
    xr.testing.assert_equal(day, glst.to_grid(cube).lst.isel(time=1))
    pond = cube.lake == "=pond"
    fields = xr.Dataset({"flag": pond, "kind": 1 + 2 * pond, "date": cube.time[pond.astype(int)].variable})
    gridded = glst.to_grid(fields, mesh=cube).compute()
    np.testing.assert_array_equal(gridded.flag, gridded.lake_index == 2)
    np.testing.assert_array_equal(gridded.kind, np.array([np.nan, 1, 3])[gridded.lake_index])
    np.testing.assert_array_equal(gridded.date == cube.time.values[1], gridded.flag)
    np.testing.assert_array_equal(gridded.date.isnull(), day.isnull())


def test_a_gap_is_not_filled_from_afar():
    cube = planes.cube(1)
    gridded = glst.to_grid(cube.assign(lst=cube.lst.where(cube.lon > -84.15))).lst[0].compute()
    assert gridded.where(gridded.lon < -84.18).count() == 0
    assert gridded.where(gridded.lon > -84.12).count() > 100


def test_a_regular_grid_keeps_its_own_axes(tmp_path):
    axes = {
        "latitude": np.arange(45.3, 44.9, -0.013, dtype="f4"),
        "longitude": np.arange(275.6, 276.3, 0.013),
    }
    xr.Dataset(coords=axes).to_netcdf(tmp_path / "grid.nc", engine="scipy")
    for grid in (xr.Dataset(coords=axes), tmp_path / "grid.nc"):
        gridded = glst.to_grid(planes.cube(), grid)
        check(gridded, "longitude", "latitude")
        xr.align(gridded, xr.Dataset(coords=axes), join="exact")


def test_projected_and_curvilinear_grids():
    crs = pyproj.CRS.from_epsg(32616)
    x, y = np.arange(700, 760.0), np.arange(5020, 4975.0, -1)
    projected = xr.Dataset({"utm": ((), 0, crs.to_cf())}, {"x": ("x", x, {"units": "km"}), "y": y})
    gridded = glst.to_grid(planes.cube(), projected)
    check(gridded)
    assert pyproj.CRS.from_cf(gridded.crs.attrs) == crs
    lon, lat = pyproj.Proj(crs)(*np.meshgrid(1000 * x, 1000 * y), inverse=True)
    dims = "Time", "south_north", "west_east"
    wrf = glst.to_grid(planes.cube(), xr.Dataset({"XLONG_M": (dims, [lon]), "XLAT_M": (dims, [lat])}))
    assert wrf.lst.dims == ("time", *dims[1:])
    np.testing.assert_allclose(wrf.lst, gridded.lst, atol=1e-4)
    xr.testing.assert_allclose(glst.to_grid(planes.cube(), gridded).lst, gridded.lst)


def test_a_catalog_entry_gives_its_grid_with_no_download():
    gridded = glst.to_grid(planes.cube(1), "glsea")
    assert np.abs(np.subtract.outer(gridded.lat.values, GLSEA_GRID[0])).min(axis=1).max() < 1e-5
    check(gridded.sel(lat=slice(44.9, 45.3), lon=slice(-84.4, -83.7)))


def test_real_glsea_file(real_data):
    gridded = glst.to_grid(planes.cube(1), real_data / "formats/glsea/2010_003_glsea_sst.nc")
    assert gridded.lst.shape == (1, 838, 1181)
    check(gridded.sel(lat=slice(44.9, 45.3), lon=slice(-84.4, -83.7)))


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("1m", "limit is 20,000,000"),
        ("1e-7deg", "limit is 20,000,000"),
        ("0km", "no spacing"),
        ("-1km", "no spacing"),
        (1, "no spacing"),
        ("2 miles", "no spacing"),
        ("500km", "No cell"),
        ("nowhere.nc", "No file matches"),
        (xr.Dataset(coords={"lat": [0.0, 1], "lon": [0.0, 1]}), "No cell"),
        (xr.Dataset(coords={"lat": np.arange(9000) / 100, "lon": np.arange(9000) / 100}), "Cut it down"),
        (xr.Dataset(coords={"time": pd.date_range("2000", periods=2)}), "no rows and columns"),
    ],
)
def test_bad_grids(grid, message):
    with pytest.raises(GlstError, match=message):
        check_grid(grid, planes.mesh())


def test_nodes_without_their_triangles():
    cube = planes.cube()
    for field, mesh, message in [
        (cube.isel(node=slice(100)), None, "selected or reordered"),
        (cube.sortby("lat"), None, "selected or reordered"),
        (cube.lst, None, "mesh=cube"),
        (cube.lst.sortby("lat"), cube, "not on the nodes"),
        (glst.lake_means_mesh(["erie"]), None, "lake means has none"),
        (cube.assign_attrs(complete=False), None, "unfinished"),
    ]:
        with pytest.raises(GlstError, match=message):
            glst.to_grid(field, mesh=mesh)


def test_a_longer_cube_adds_only_its_new_years_to_the_gridded_store(client, tmp_path):
    def inodes():
        return {chunk.relative_to(path): chunk.stat().st_ino for chunk in path.glob("lst/c/[012]/*/*")}

    cube, path = planes.cube(800), tmp_path / "grid.zarr"
    glst.export(cube.isel(time=slice(400)), path, grid="2km")
    first_year = inodes()
    glst.export(cube, path, grid="2km")
    assert first_year
    assert inodes() == first_year
    fresh = glst.export(cube, tmp_path / "fresh.zarr", grid="2km")
    xr.testing.assert_equal(xr.open_zarr(path), xr.open_zarr(fresh))
