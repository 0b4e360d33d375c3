import numpy as np
import ponds
import pyproj
import pytest
import shapely
import xarray as xr
import xugrid
from hypothesis import given
from hypothesis import strategies as st
from mesh_files import DEPTH, QUADS, TRIANGLES, UTM, X, Y, block, count, fort14, rows, write

import glst
from glst.errors import GlstError
from glst.mesh import stored
from glst.mesh.sampling import observations_on_nodes
from glst.mesh.spec import MeshSpec
from glst.mesh.weights import observation_weights
from glst.sources import Source

TO_DEGREES = pyproj.Transformer.from_crs(UTM, "EPSG:4326", always_xy=True).transform
GEOD = pyproj.Geod(ellps="WGS84")


LON, LAT = TO_DEGREES(X, Y)


def fvcom(folder, x=X, y=Y):
    write(folder / "pond_dep.dat", "Node Number = 49", *rows(x, y, DEPTH))
    cells = rows(count(TRIANGLES), *(TRIANGLES + 1).T, [1] * 72)
    return write(
        folder / "pond_grd.dat", "Node Number = 49", "Cell Number = 72", *cells, *rows(count(x), x, y)
    )


def sms(folder, x=X, y=Y, ids=None):
    ids = np.arange(1, 50) if ids is None else ids
    quads = rows(count(QUADS[1:]), *ids[QUADS[1:]].T, start="E4Q ")
    triangles = rows([90, 91], *ids[TRIANGLES[[0, 36]]].T, [1, 1], start="E3T ")
    return write(
        folder / "pond.2dm", "MESH2D", *quads, *triangles, *rows(ids, x, y, -DEPTH, start="ND "), "NS 1 -2"
    )


def ugrid(folder, x=X, y=Y, start=1, state_start=True, crs=None, name="pond.nc"):
    faces = np.vstack(
        [QUADS[1:] + start, np.pad(TRIANGLES[[0, 36]] + start, ((0, 0), (0, 1)), constant_values=999)]
    )
    units = ("m", "m") if x.max() > 360 else ("degrees_east", "degrees_north")
    topology = {"node_coordinates": "node_y node_x", "face_node_connectivity": "faces", "face_dimension": "f"}
    data = {
        "topology": ((), 0, {"cf_role": "mesh_topology", **topology}),
        "node_x": ("n", x, {"units": units[0]}),
        "node_y": ("n", y, {"units": units[1]}),
        "faces": (("corner", "f"), faces.T, {"start_index": start} if state_start else {}),
        "depth": ("n", DEPTH, {"units": "m"}),
    }
    dataset = xr.Dataset(data | ({"crs": ((), 0, pyproj.CRS(crs).to_cf())} if crs else {}))
    save = dataset.to_netcdf if name.endswith("nc") else dataset.to_zarr
    save(folder / name, encoding={"faces": {"_FillValue": 999}})
    return folder / name


def triangles_of(mesh):
    return shapely.polygons(np.column_stack([mesh.lon, mesh.lat])[mesh.face_nodes])


def assert_is_the_block(mesh, at):
    assert set(mesh.lake.values) == {"pond"}
    np.testing.assert_allclose([mesh.lon, mesh.lat], [LON[at], LAT[at]], atol=1e-8)
    np.testing.assert_equal(mesh.depth.values, DEPTH[at])
    # UTM's central meridian is drawn at 0.9996 of its length.
    assert mesh.area.values.sum() == pytest.approx(36 / 0.9996**2, rel=1e-5)
    np.testing.assert_allclose(mesh.shore_distance, (DEPTH[at] - 1) / 5 / 0.9996, atol=1e-4)
    assert shapely.is_ccw(shapely.get_exterior_ring(triangles_of(mesh))).tolist() == [True] * 72


@pytest.mark.parametrize("save", [fort14, fvcom, sms, ugrid])
def test_each_format_gives_the_same_mesh(tmp_path, save):
    with pytest.raises(GlstError, match=r"497000, 5000000.*crs"):
        glst.read_mesh(save(tmp_path))
    for mesh in (glst.read_mesh(save(tmp_path), UTM), glst.read_mesh(save(tmp_path, LON, LAT))):
        assert_is_the_block(mesh, mesh.node_id.values - 1)
    with pytest.raises(GlstError, match="seems to be in degrees"):
        glst.read_mesh(save(tmp_path, LON, LAT), UTM)


@given(ids=st.lists(st.integers(1, 2**31 - 1), min_size=49, max_size=49, unique=True))
def test_ids_may_have_gaps_and_any_order(tmp_path_factory, ids):
    mesh = glst.read_mesh(sms(tmp_path_factory.mktemp("mesh"), LON, LAT, np.array(ids)))
    assert_is_the_block(mesh, [ids.index(each) for each in mesh.node_id.values])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize(
    ("start", "stated", "name"), [(0, False, "pond.nc"), (1, False, "pond.nc"), (0, True, "pond.zarr")]
)
def test_ugrid_gives_its_own_crs_and_first_index(tmp_path, start, stated, name):
    mesh = glst.read_mesh(ugrid(tmp_path, start=start, state_start=stated, crs=UTM, name=name))
    assert_is_the_block(mesh, mesh.node_id.values - start)
    assert xugrid.UgridDataset(mesh.reset_coords("mesh")).grid.n_face == 72


def test_a_cube_gives_back_its_mesh(tmp_path, mesh, client):
    cube = mesh.assign(lst=(("time", "node"), np.zeros((1, mesh.sizes["node"]))))
    glst.write(cube.assign_coords(time=[np.datetime64("2001-01-01", "ns")]), tmp_path / "lst.zarr")
    xr.testing.assert_allclose(glst.read_mesh(tmp_path / "lst.zarr").drop_vars("node_id"), mesh, rtol=1e-4)


def test_a_bent_quad_is_cut_along_its_inner_diagonal(tmp_path):
    x, y = np.array([[0, 1, 2, 1, 9], [0, 1, 0, 3, 9]]) * 1000 + [[500_000], [5_000_000]]
    mesh = glst.read_mesh(
        fort14(tmp_path, x, y, np.zeros(5), np.array([[0, 1, 2, 3]])), UTM, name="Lake Dart"
    )
    assert mesh.area.values.sum() == pytest.approx(2, rel=1e-3)
    assert (mesh.lake.values.tolist(), "depth" in mesh) == (["Lake Dart"] * 4, False)


def test_one_mesh_across_the_straits_is_two_lakes_with_open_ends(tmp_path):
    lon, lat, depth, quads = block(31, (275.0, 275.5), (45.795, 45.825))
    path = fort14(tmp_path, lon, lat, depth, quads)
    mesh = glst.read_mesh(path)
    west = mesh.lon.values < -84.751
    assert mesh.lake.values.tolist() == sorted(mesh.lake.values, reverse=True)
    assert (set(mesh.lake.values[west]), set(mesh.lake.values[mesh.lon > -84.749])) == (
        {"michigan"},
        {"huron"},
    )
    assert mesh.sizes["face"] == 1800
    assert mesh.shore_distance.values[mesh.lon == -85].max() > 4
    huron = glst.read_mesh(path, lakes=["Lake Huron"])
    xr.testing.assert_equal(huron.area, mesh.area[mesh.lake == "huron"])
    assert shapely.total_bounds(triangles_of(huron))[0] > -84.751


@pytest.mark.parametrize("z", [174 - DEPTH, 8 - DEPTH, np.where(DEPTH > 15, -9999, DEPTH)])
def test_heights_above_the_sea_are_not_taken_for_depths(tmp_path, caplog, z):
    assert "depth" not in glst.read_mesh(fort14(tmp_path, z=z), UTM)
    assert "depths are not used" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-200], "cut off"),
        (lambda text: text.replace("72 49", "72 48"), "damaged"),
        (lambda text: text.replace("72 49", "9000000 5000001"), "limit of 5,000,000 nodes"),
        (lambda text: text.replace("\n1 3 1 2 9", "\n1 3 1 2 50"), "names node 50"),
        (lambda text: text.replace("\n1 3 1 2 9", "\n1 3 9 10 17"), "overlap between nodes"),
        (lambda text: text.replace("\n2 498000.0", "\n1 498000.0"), "node 1 twice"),
        (lambda text: text.replace("\n2 498000.0", "\n2 nan"), "node 2 has no position"),
        (lambda text: "<html>\n<body>", "no mesh that glst reads"),
    ],
)
def test_bad_files_are_explained(tmp_path, spoil, message):
    path = fort14(tmp_path)
    with pytest.raises(GlstError, match=message):
        glst.read_mesh(write(path, spoil(path.read_text())), UTM)


@pytest.mark.parametrize("save", [fvcom, sms, ugrid])
def test_every_format_keeps_to_the_limit(tmp_path, monkeypatch, save):
    monkeypatch.setattr(stored, "MOST_NODES", 48)
    with pytest.raises(GlstError, match="limit of 48 nodes"):
        glst.read_mesh(save(tmp_path), UTM)


def test_depths_of_another_grid_are_refused(tmp_path):
    path = fvcom(tmp_path)
    write(tmp_path / "pond_dep.dat", "Node Number = 2", "0 0 1", "0 1 1")
    with pytest.raises(GlstError, match=r"pond_dep.dat does not fit.*2 of 49"):
        glst.read_mesh(path, UTM)


@pytest.mark.parametrize(
    ("name", "nodes", "faces", "first"),
    [
        ("Lake_Erie_mesh_refined.14", 5095, 9688, (-82.7991532963, 42.0024366514, 2.4143404372)),
        ("Erie_v5_Substrates_LL.2dm", 18383, 8686 + 2 * 13198, (-78.9043, 42.8717, 7.90825748)),
    ],
)
def test_real_meshes_of_erie(real_data, name, nodes, faces, first):
    mesh = glst.read_mesh(real_data / "formats/meshes" / name)
    assert (mesh.sizes["node"], mesh.sizes["face"], set(mesh.lake.values)) == (nodes, faces, {"erie"})
    node = mesh.isel(node=mesh.node_id.values.argmin())
    np.testing.assert_allclose([node.lon, node.lat, node.depth], first, rtol=1e-7)
    water = shapely.orient_polygons(shapely.coverage_union_all(triangles_of(mesh)))
    assert mesh.area.values.sum() == pytest.approx(GEOD.geometry_area_perimeter(water)[0] / 1e6, rel=1e-4)
    assert np.average(mesh.depth, weights=mesh.area) == pytest.approx(19, abs=1)
    assert 40 < mesh.shore_distance.max() < 50
    assert np.median(np.hypot(np.diff(mesh.lon), np.diff(mesh.lat))) < 0.03


def test_one_series_is_led_to_one_node_and_its_weather_is_not_warned_of_twice(tmp_path, caplog):
    (tmp_path / "air.csv").write_text("date,lake,air_temperature (degC),snow\n2001-01-02,Lake Tarn,3,0\n")
    (tmp_path / "water.csv").write_text("date,lst (degC)\n2001-01-02,3\n")
    forcing, target = (Source.parse(tmp_path / name) for name in ("air.csv", "water.csv"))
    assert MeshSpec(path="lake-means").build(None, forcing, target).lake.values.tolist() == ["Lake Tarn"]
    assert not caplog.text
    series = glst.open_target(target)
    with pytest.raises(glst.GlstError, match=r"2 lakes.*`mesh: lake-means`"):
        observation_weights(series, glst.named_lakes_mesh(["tarn", "mere"]), False, False)
    with pytest.raises(glst.GlstError, match="means: true"):
        observations_on_nodes(series, ponds.mesh())
