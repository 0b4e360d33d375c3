import json
import shutil

import numpy as np
import pandas as pd
import planes
import ponds
import pyproj
import pytest
import rioxarray
import xarray as xr
import xugrid
from archive_server import signal
from compliance_checker.runner import CheckSuite, ComplianceChecker
from planes import assert_known, truth
from scipy.io import FortranFile
from typer.testing import CliRunner

import glst
from glst import GlstError
from glst.cli import app
from glst.exports.grid_store import write_grid

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture(scope="module")
def stored(client, seasonal_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("exports") / "lst.zarr"
    glst.write(glst.reconstruct(seasonal_model, ponds.weather(), "2004/2006"), path)
    return path


def run(*arguments):
    CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)


def cf_complaints(path):
    """The checker reads its own table of names, since the file names no other."""
    CheckSuite.load_all_available_checkers()
    report = path.with_suffix(".json")
    ComplianceChecker.run_checker(str(path), ["cf:1.11"], 0, "normal", None, None, str(report), "json")
    found = json.loads(report.read_text())["cf:1.11"]
    return [text for check in found["high_priorities"] + found["medium_priorities"] for text in check["msgs"]]


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def failing_on(cube, day):
    def fail(block, block_id=None):
        if block_id[0] == day // 366:
            raise OSError("the disk is gone")
        return block

    data = cube.lst.variable.chunk(time=366, node=-1).data
    return cube.assign(lst=cube.lst.variable.copy(data=data.map_blocks(fail, meta=data._meta)))


def test_ugrid(stored, tmp_path):
    run(stored, tmp_path / "south.nc", "--period", "2004-06/2005", "--lakes", "South")
    cube = glst.open_cube(stored).sel(time=slice("2004-06", "2005"))
    south = cube.isel(node=(cube.lake == "south").values)
    opened = xugrid.open_dataset(tmp_path / "south.nc")
    np.testing.assert_allclose(opened["lst"].values, south.lst, atol=1e-5)
    np.testing.assert_array_equal(opened["time"].values, cube.time)
    assert opened.ugrid.grid.area.sum() == pytest.approx(ponds.OUTLINES["south"].area, rel=0.01)
    assert opened.attrs["training_period"] == cube.training_period
    assert opened["basin"].values.tolist() == ["south"]
    # The checker knows only the roles of CF's chapter 9, and so objects to the two that UGRID requires.
    complaints = cf_complaints(tmp_path / "south.nc")
    assert [text.partition(" cf_role")[0] for text in complaints] == [
        "mesh_topology is not a valid",
        "face_node_connectivity is not a valid",
        "There may only be one variable containing the",
    ]


@pytest.mark.parametrize("grid", ["1km", "0.02deg"])
def test_gridded_netcdf_passes_the_checker_and_gdal_places_it(stored, tmp_path, grid):
    run(stored, tmp_path / "grid.nc", "--period", "2004-07", "--grid", grid)
    assert cf_complaints(tmp_path / "grid.nc") == []
    with rioxarray.open_rasterio(f"netcdf:{tmp_path / 'grid.nc'}:lst") as raster:
        x, y = np.meshgrid(raster.x, raster.y)
        lon, lat = pyproj.Transformer.from_crs(raster.rio.crs, 4326, always_xy=True).transform(x, y)
        water = np.isfinite(raster.values[0])
    north = water & (lat > 44.6)
    bounds = lon[north].min(), lat[north].min(), lon[north].max(), lat[north].max()
    np.testing.assert_allclose(bounds, ponds.OUTLINES["north"].bounds, atol=0.015)


@pytest.mark.parametrize("name", ["grid.nc", "grid.zarr"])
def test_gridded_values(tmp_path, name):
    cube = planes.cube(370)
    with xr.open_dataset(glst.export(cube, tmp_path / name, grid="250m")) as gridded:
        gridded = gridded.isel(time=[0, 121, 122, 365, 366, 369]).load()
    assert_known(gridded.lst, gridded.time, gridded.lon, gridded.lat, 7e-3)
    assert_known(gridded.lst_lower + 1, gridded.time, gridded.lon, gridded.lat, 7e-3)
    assert gridded.lst.rio.resolution() == (250, -250)
    assert gridded.lst.rio.crs.is_projected
    assert gridded.synthetic == "yes"


def test_a_gridded_store_resumes(stored, tmp_path):
    cube, path = glst.open_cube(stored), tmp_path / "lst_grid.zarr"
    write_grid(cube, path, "2km")
    whole, before = xr.open_zarr(path).load(), files(path)
    np.testing.assert_allclose(whole.lst, glst.to_grid(cube, "2km").lst, atol=6e-3)
    assert (whole.complete, whole.glst_export_format, whole.cube_edition) == (True, 1, cube.glst_edition)
    write_grid(cube, path, "2000m")
    assert files(path) == before

    shutil.rmtree(path / "lst/c/4")
    with pytest.raises(OSError, match="disk is gone"):
        write_grid(failing_on(cube, 500), path, "2km")
    unfinished = xr.open_zarr(path)
    assert "lst" not in unfinished
    assert not unfinished.complete
    write_grid(failing_on(cube, 0), path, "2km")  # the first year is not read again
    xr.testing.assert_identical(xr.open_zarr(path).load(), whole)

    write_grid(cube.assign(lst=cube.lst + 1).assign_attrs(glst_edition="next"), path, "2km")
    np.testing.assert_allclose(xr.open_zarr(path).lst, whole.lst + 1, atol=0.011)
    write_grid(cube, path, "4km")
    assert xr.open_zarr(path).rio.resolution()[0] == 4000


def test_an_altered_cube_is_not_taken_for_the_stored_one(stored, tmp_path):
    choices = {"grid": "4km", "period": "2004-07"}
    first = xr.open_zarr(glst.export(stored, tmp_path / "grid.zarr", **choices)).lst.values
    cube = glst.open_cube(stored)
    glst.export(cube.assign(lst=cube.lst + 1), tmp_path / "grid.zarr", **choices)
    np.testing.assert_allclose(xr.open_zarr(tmp_path / "grid.zarr").lst, first + 1, atol=0.011)


def test_a_lazy_reconstruction_and_a_smaller_cube(stored, seasonal_model, tmp_path):
    glst.export(glst.reconstruct(seasonal_model, ponds.weather(), "2003/2006"), tmp_path / "lazy.nc")
    glst.export(stored, tmp_path / "north.zarr", lakes=["north"], period=2005)
    north = glst.open_cube(tmp_path / "north.zarr")
    lazy = xr.load_dataset(tmp_path / "lazy.nc").sel(time="2005")
    np.testing.assert_allclose(north.lst, lazy.lst[:, lazy.lake == "north"], atol=6e-3)


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    path = glst.export(planes.cube(), tmp_path / "lst.nc")
    with pytest.raises(OSError, match="disk is gone"):
        glst.export(failing_on(planes.cube(400), 399), path)
    assert xr.load_dataset(path).sizes["time"] == 5
    assert list(tmp_path.iterdir()) == [path]


def test_nothing_of_the_users_is_overwritten(stored, tmp_path):
    xr.Dataset(coords={"lat": [45.1, 45.15], "lon": [-84.2, -84.1]}).to_netcdf(tmp_path / "mine.nc")
    (tmp_path / "mine.csv").write_text("name,lon,lat\na,-84.1,45.1\n")
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr/thesis.tex").write_text("")
    (tmp_path / "GLST:2004-07-01_06").write_text("another program's")
    shutil.copytree(stored, tmp_path / "cube.zarr")
    before = files(tmp_path), files(stored)
    for out, choices, message in [
        ("mine.nc", {}, "exists"),
        ("mine.csv", {}, "exists"),
        ("cube.zarr", {"grid": "1km"}, "exists"),
        (".", {"format": "wps", "period": "2004-07"}, "did not make it"),
        ("notes.zarr", {"grid": "1km", "overwrite": True}, "not a grid that glst wrote"),
        ("mine.nc", {"grid": tmp_path / "mine.nc", "overwrite": True}, "input"),
        ("mine.csv", {"points": tmp_path / "mine.csv", "overwrite": True}, "input"),
        (stored, {"grid": "1km", "overwrite": True}, "input"),
        (stored / "inside.nc", {}, "input"),
        ("new.tif", {}, "names no format"),
        ("new.csv", {"grid": "1km"}, "does not apply"),
        ("new.nc", {"period": "2003/2005"}, "does not hold"),
        ("new.nc", {"lakes": ["erie"]}, "no lake 'erie'"),
        ("new", {"format": "wps", "interval_hours": 5}, "divides a day"),
        ("new", {"format": "wps", "prefix": "../up"}, "prefix"),
    ]:
        with pytest.raises(GlstError, match=message):
            glst.export(stored, tmp_path / out, **choices)
    with pytest.raises(GlstError, match="not a grid that glst wrote"):
        write_grid(glst.open_cube(stored), tmp_path / "cube.zarr", "1km")
    assert (files(tmp_path), files(stored)) == before
    run(stored, tmp_path / "mine.nc", "--period", "2004-07", "--overwrite")
    assert "lst" in xr.load_dataset(tmp_path / "mine.nc")


def test_lake_means_as_csv_that_glst_reads_again(stored, tmp_path):
    run(stored, tmp_path / "means.csv")
    table = pd.read_csv(tmp_path / "means.csv").query("lake == 'south'")
    means = glst.lake_means(glst.open_cube(stored)).sel(lake="south").compute()
    for name in means:
        np.testing.assert_allclose(table[f"{name} [degC]"], means[name], atol=1e-3)
    np.testing.assert_allclose(
        glst.open_target(tmp_path / "means.csv").lst.sel(lake="south"), means.lst, atol=1e-3
    )


def test_a_cube_of_lake_means(tmp_path):
    mesh = glst.lake_means_mesh(["erie", "ontario"])
    attributes = {"units": "degC", "long_name": "temperature", "mesh": "mesh"}
    cube = mesh.assign(lst=(("time", "node"), [[1.0, 2.0]], attributes))
    cube["time"] = pd.to_datetime(["2020-01-01"])
    path = glst.export(cube, tmp_path / "means.nc", lakes=["ontario"])
    assert xr.load_dataset(path).lst.values.tolist() == [[2]]
    assert cf_complaints(path) == []
    assert pd.read_csv(glst.export(cube, tmp_path / "means.csv"))["lst [degC]"].tolist() == [1, 2]
    for choices in (
        {"format": "wps"},
        {"format": "zarr", "grid": "1km"},
        {"format": "csv", "points": "buoys"},
    ):
        with pytest.raises(GlstError, match="lake means has none"):
            glst.export(cube, tmp_path / "other", **choices)


def test_points(tmp_path):
    (tmp_path / "sites.csv").write_text("Name,Latitude,Longitude\n007,45.03,-84.21\n@intake,45.05,276.1\n")
    cube = planes.cube()
    path = glst.export(cube, tmp_path / "series.csv", points=tmp_path / "sites.csv")
    table = pd.read_csv(path, dtype={"name": str})
    assert table[["date", "name", "lake"]][:2].values.tolist() == [
        ["2011-06-28", "007", "ring"],
        ["2011-06-28", "'@intake", "'=pond"],
    ]
    expected = truth(cube.time, [-84.21, -83.9], [45.03, 45.05]).ravel()
    np.testing.assert_allclose(table["lst_upper [degC]"], expected + 2, atol=2e-3)
    for points, message in [
        ({"isle": {"lon": -84.15, "lat": 45.1}, "wet": {"lon": -84.21, "lat": 45.03}}, "1 of .* land.* isle"),
        ("buoys", "9 of the points"),
        ({"nowhere": {"lon": 0, "lat": 100}}, "'100' in column lat is not in degrees"),
        (pd.DataFrame({"x": [1]}), "name, lon and lat"),
    ]:
        with pytest.raises(GlstError, match=message):
            glst.export(cube, tmp_path / "bad.csv", points=points)


def test_buoys_are_those_of_the_cubes_lakes(tmp_path):
    mesh = glst.great_lakes_mesh(["erie"])
    cube = mesh.assign(lst=(("time", "node"), [mesh.lat.values])).assign_coords(time=pd.to_datetime(["2020"]))
    table = pd.read_csv(glst.export(cube, tmp_path / "buoys.csv", points="buoys"))
    assert table[["name", "lst [degC]"]].values.tolist() == [[45005, 41.677]]


def read_wps(path):
    """As WPS's read_met_module does, through SciPy's reader of Fortran records."""
    header = np.dtype(
        {
            "names": [
                "date",
                "hour",
                "source",
                "field",
                "units",
                "meaning",
                "level",
                "nx",
                "ny",
                "projection",
            ],
            "formats": ["S24", ">f4", "S32", "S9", "S25", "S46", ">f4", ">i4", ">i4", ">i4"],
        }
    )
    fields = {}
    with path.open("rb") as stream, FortranFile(stream, header_dtype=">u4") as file:
        while stream.peek(1):
            assert file.read_ints(">i4").tolist() == [5]
            [about] = file.read_record(header)
            [(corner, (south, west, up, across, radius))] = file.read_record(np.dtype("S8, (5,)>f4"))
            assert (about["level"], about["projection"], corner, radius) == (200100, 0, b"SWCORNER", 6370)
            assert about["date"].decode() == f"{path.name.partition(':')[2]}:00:00     "
            assert file.read_ints(">i4").tolist() == [0]
            values = file.read_reals(">f4").reshape(about["ny"], about["nx"])
            assert np.isfinite(values).all()
            lon, lat = np.meshgrid(
                west + across * np.arange(about["nx"]), south + up * np.arange(about["ny"])
            )
            fields[about["field"].decode().strip()] = np.where(values == np.float32(-1e30), np.nan, values)
    return fields, lon, lat


def test_wps(tmp_path):
    glst.export(planes.cube(), tmp_path, format="wps", period="2011-06-30/2011-07-01", interval_hours=12)
    stamps = ["2011-06-30_00", "2011-06-30_12", "2011-07-01_00", "2011-07-01_12"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"GLST:{stamp}" for stamp in stamps]
    for stamp in stamps:
        fields, lon, lat = read_wps(tmp_path / f"GLST:{stamp}")
        [sst], inland = fields.values(), planes.inland_km(lon, lat)
        expected = 273.15 + truth([stamp[:10]], lon, lat)[0]
        np.testing.assert_allclose(sst[inland < 0], expected[inland < 0], atol=2e-3)
        assert set(sst[(inland > 0) & (inland < 3)]) <= set(sst[inland < 0])
        assert np.isnan(sst[inland > 7]).all()
    glst.export(planes.cube(), tmp_path, format="wps", grid="1km", period="2011-07-01")
    assert len(list(tmp_path.glob("GLST:2011-07-01*"))) == 4


def test_freezing_days_need_ice_or_open_water(server, tmp_path):
    cube = planes.cube()
    cold = cube.assign(lst=cube.lst.where(cube.time.dt.day != 29, 0.2))
    colder = cube.assign(lst=cube.lst.clip(max=0.2))
    gap = cube.assign(lst=cube.lst.where(cube.time.dt.day != 30))
    out = tmp_path / "wps"
    for refused, choices, message in [
        (cold, {}, "frozen, on 2011-06-29. .*Give `ice`"),
        (colder, {"ice": "glsea_ice"}, "on 2011-07-01 to 2011-07-02. The ice source has no chart"),
        (gap, {"open_water": True}, "no temperature on 2011-06-30"),
    ]:
        with pytest.raises(GlstError, match=message):
            glst.export(refused, out, format="wps", **choices)
    assert not out.exists()

    glst.export(cold, out, format="wps", ice="glsea_ice")
    fields, lon, lat = read_wps(out / "GLST:2011-06-29_18")
    water = planes.inland_km(lon, lat) < 0
    expected = (6 + signal(["2011-06-29"], lat[:, 0], lon[0])[0]) / 100
    np.testing.assert_allclose(fields["SEAICE"][water], expected[water], atol=1e-5)
    assert (read_wps(out / "GLST:2011-07-02_00")[0]["SEAICE"][water] == 0).all()
    glst.export(cold, out, format="wps", open_water=True)
    assert (read_wps(out / "GLST:2011-06-29_18")[0]["SEAICE"][water] == 0).all()
    glst.export(cold.assign(ice_concentration=xr.full_like(cold.lst, 40)), out, format="wps")
    np.testing.assert_allclose(read_wps(out / "GLST:2011-06-29_18")[0]["SEAICE"][water], 0.4, atol=1e-6)


@pytest.mark.parametrize("choice", [{"open_water": True}, {"ice": "glsea_ice"}])
def test_ice_comes_with_a_land_mask_on_its_own_grid(choice, server, tmp_path):
    """With an earlier source's mask, metgrid would read out of bounds, or drop ice."""
    glst.export(planes.cube(), tmp_path / "wps", format="wps", period="2011-06-30", **choice)
    fields, lon, lat = read_wps(tmp_path / "wps/GLST:2011-06-30_06")
    assert list(fields) == ["SST", "SEAICE", "LANDSEA"]
    np.testing.assert_array_equal(fields["LANDSEA"], np.isnan(fields["SEAICE"]))
    inland = planes.inland_km(lon, lat)
    assert (set(fields["LANDSEA"][inland < 3]), set(fields["LANDSEA"][inland > 7])) == ({0}, {1})


@pytest.mark.parametrize("open_water", [False, True])
def test_ice_charts_of_another_year_are_refused(open_water, tmp_path):
    coords = {"time": pd.date_range("2023-01-01", periods=2), "lat": [44.0, 46.0], "lon": [-85.0, -83.0]}
    chart = xr.DataArray(np.full((2, 2, 2), 50.0), coords, name="ice_concentration", attrs={"units": "%"})
    with pytest.raises(GlstError, match=r"2023-01-01/2023-01-02.*2011.*no date in common"):
        glst.export(planes.cube(), tmp_path / "wps", format="wps", ice=chart, open_water=open_water)
    assert not (tmp_path / "wps").exists()


def test_a_runs_folder_stands_for_its_cube(stored):
    run(stored.parent, stored.parent / "means.csv", "--period", "2004-06")
    assert pd.read_csv(stored.parent / "means.csv").date.nunique() == 30
