import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from rasterio.transform import Affine

import glst
from glst.errors import GlstError
from glst.mesh import geotiff
from glst.runs.settings import read_run_file

LON, LAT, RADIUS = -88.0, 44.0, 0.02
LAKE = {"bowl": shapely.Point(LON, LAT).buffer(RADIUS, quad_segs=32)}
MESH = glst.mesh_from_outlines(LAKE)


def bowl(lon, lat):
    """20 m deep in the middle, deeper in the north than in the south, and negative on land."""
    east, north = ((lon - LON + 180) % 360 - 180) / RADIUS, (lat - LAT) / RADIUS
    return 20 * (1 - east**2 - north**2) * (1 + north / 3)


def raster(
    path, values=None, crs="EPSG:32616", turn=0, shift=0, units=None, scale=1, dtype="float32", **profile
):
    """`values` makes the stored numbers from the true depth. The raster is 300 pixels square."""
    to_map = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    (x, _), (y, north) = to_map.transform([LON, LON], [LAT, LAT + RADIUS])
    step = (north - y) / 100
    transform = (
        Affine.translation(x + shift, y) @ Affine.rotation(turn) @ Affine.scale(step, -step)
    ) @ Affine.translation(-150, -150)
    centres = transform @ tuple(np.meshgrid(np.arange(300) + 0.5, np.arange(300) + 0.5))
    depth = bowl(*to_map.transform(*centres, direction="INVERSE"))
    stored = np.array(values(depth) if values else depth, ndmin=3).astype(dtype)
    profile = {"count": len(stored), "crs": profile.pop("stated", crs), "transform": transform} | profile
    with rasterio.open(path, "w", "GTiff", 300, 300, dtype=dtype, **profile) as file:
        file.write(stored)
        file.scales = [scale] * len(stored)
        if units:
            file.units = [units]
    return path


def assert_is_the_bowl(source):
    depth = glst.with_depth(MESH, source).depth
    error = abs(depth - bowl(MESH.lon, MESH.lat))
    assert depth.min() >= 0
    assert error.max() < 0.8
    assert error.where(MESH.shore_distance > 0).max() < 0.03


def in_lake(code, sign=1):
    return lambda depth: np.where(depth > 0, sign * depth, code)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"crs": "EPSG:4269", "values": np.negative}, id="negative, with land above it"),
        pytest.param({"crs": "EPSG:4326", "shift": 360}, id="longitudes to 360"),
        pytest.param({"crs": "EPSG:4326", "stated": None}, id="degrees with no CRS"),
        pytest.param({"crs": "EPSG:3857", "turn": 30}, id="rotated"),
        pytest.param({"values": in_lake(-9999), "nodata": -9999}, id="nodata"),
        pytest.param({"values": in_lake(-3.4028235e38, -1), "nodata": -3.4028235e38}, id="ArcGIS"),
        pytest.param({"values": in_lake(np.nan)}, id="NaN"),
        pytest.param({"values": lambda d: np.round(d * 100), "scale": 0.01, "dtype": "int16"}, id="packed"),
        pytest.param({"values": lambda d: d / 0.3048, "units": "Feet"}, id="feet"),
        pytest.param({"values": lambda d: -d / 0.3048, "stated": "EPSG:32616+6360"}, id="vertical CRS"),
    ],
)
def test_rasters_that_need_no_keys(tmp_path, options):
    assert_is_the_bowl(raster(tmp_path / "a.tif", **options))


@pytest.mark.parametrize(
    ("options", "message", "cure"),
    [
        ({"values": lambda d: 259 - d}, "not come near 0.*`surface", {"surface": 259}),
        ({"values": lambda d: 25 - d}, "not come near 0.*`surface", {"surface": 25}),
        ({"values": lambda d: 3812 - d}, "up to 38.*`surface", {"surface": 3812}),
        ({"values": lambda d: 10 - d}, "puts water at.*`surface", {"surface": 10}),
        ({"values": lambda d: -430 - d}, "not come near 0.*`surface", {"surface": -430}),
        ({"values": in_lake(-9999)}, r"`missing: \[-9999\]`", {"missing": [-9999]}),
        ({"values": in_lake(-999, -1)}, r"`missing: \[-999\]`", {"missing": -999}),
        ({"values": in_lake(255)}, r"`missing: \[255\]`", {"missing": [255]}),
        ({"values": in_lake(3.4028235e38)}, r"`missing: \[3.4028235e\+38\]`", {"missing": [3.4028235e38]}),
        ({"values": lambda d: d / 0.3048, "crs": "EPSG:2289"}, "in feet", {"units": {"depth": "ft"}}),
        ({"units": "degC"}, "no unit of length", {"units": "m"}),
        ({"stated": None}, "State its projection", {"crs": 32616}),
        ({"stated": "EPSG:32615"}, "covers only 0%", {"crs": 32616}),
        ({"values": lambda d: [d * 0 + 1, d]}, "`band: 1`", {"band": 2}),
    ],
)
def test_refusals_name_a_cure_that_works(tmp_path, options, message, cure):
    path = raster(tmp_path / "a.tif", **options)
    with pytest.raises(GlstError, match=message):
        glst.with_depth(MESH, path)
    assert_is_the_bowl({"path": path, **cure})


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": lambda d: np.maximum(259 - d, 259)}, "not come near 0"),  # a terrain model
        ({"values": lambda d: np.where(d > 10, 0, d)}, "puts water at"),
        ({"values": lambda d: np.where(d > 10, np.nan, d)}, "covers only"),
        ({"values": lambda d: [d.clip(0)] * 3, "dtype": "uint8"}, "picture"),
        ({"transform": None, "stated": None}, "where its pixels lie"),
    ],
)
def test_rasters_that_hold_no_depth_of_the_lake(tmp_path, options, message):
    with pytest.raises(GlstError, match=message):
        glst.with_depth(MESH, raster(tmp_path / "a.tif", **options))


def test_a_file_that_is_cut_off(tmp_path):
    path = raster(tmp_path / "a.tif")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(GlstError, match="cut off"):
        glst.with_depth(MESH, path)


def test_what_is_assumed_is_said_until_it_is_stated(tmp_path, caplog):
    path = raster(tmp_path / "a.tif", lambda depth: depth * 0 - 12)
    np.testing.assert_allclose(
        glst.with_depth(MESH, {"path": path, "units": "m", "positive": "up"}).depth, 12
    )
    assert not caplog.text
    np.testing.assert_allclose(glst.with_depth(MESH, path).depth, 12)
    assert "taken as metres: bowl is up to 12.0 m deep" in caplog.text
    assert "`positive: up` confirms it" in caplog.text
    with pytest.raises(GlstError, match="puts water at 0%"):
        glst.with_depth(MESH, {"path": path, "positive": "down"})


def test_a_lakes_mean_depth(tmp_path):
    path = raster(tmp_path / "a.tif", in_lake(np.nan, -1))
    assert glst.with_depth(glst.lake_means_mesh(outlines=LAKE), path).depth.item() == pytest.approx(10, 0.01)
    with pytest.raises(GlstError, match="has no outline"):
        glst.with_depth(glst.named_lakes_mesh(["bowl"]), path)


def test_a_fine_raster_is_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr(geotiff, "_MOST_PIXELS", 60)
    error = glst.with_depth(MESH, raster(tmp_path / "a.tif")).depth - bowl(MESH.lon, MESH.lat)
    assert 0.03 < abs(error).max() < 0.4


def test_tiles_in_a_run_file(tmp_path):
    raster(tmp_path / "east.tif", lambda depth: 259 - depth, shift=3300)
    raster(tmp_path / "west.tif", lambda depth: 259 - depth, shift=-3300)
    run = "forcing: a.nc\ntarget: b.nc\ntrain: 2001\ndepth: {path: '*.tif', surface: 259}"
    (tmp_path / "run.yaml").write_text(run)
    assert_is_the_bowl(read_run_file(tmp_path / "run.yaml").depth)
