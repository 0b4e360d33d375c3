import json
import subprocess
import sys

import numpy as np
import pyproj
import pytest
import shapely
import xarray as xr
import xugrid
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from glst.errors import GlstError
from glst.io.fingerprint import fingerprint
from glst.mesh import MEAN_DEPTH_M, great_lakes_mesh, lake_means_mesh, mesh_from_outlines
from glst.mesh.build import GREAT_LAKES_FILE
from glst.mesh.hilbert import hilbert_order

GEOD = pyproj.Geod(ellps="WGS84")
# Kayastha et al. (2023), Table 1.
AREA_KM2 = {"superior": 82097, "michigan": 57753, "huron": 59565, "erie": 25655, "ontario": 19009}
VOLUME_KM3 = {"superior": 12232, "michigan": 4918, "huron": 3538, "erie": 483, "ontario": 1639}
POND = shapely.box(10, 60, 10.036, 60.018)  # 2 km by 2 km


@pytest.fixture(scope="module")
def great():
    return great_lakes_mesh()


def ring(lon, lat, radii_km):
    count = len(radii_km)
    bearings = np.linspace(360, 0, count, endpoint=False)
    x, y, _ = GEOD.fwd(np.full(count, lon), np.full(count, lat), bearings, np.multiply(radii_km, 1000.0))
    return np.column_stack([x, y])


def disc(lon, lat, radius_km):
    return shapely.Polygon(ring(lon, lat, [radius_km] * 180))


def km_from(lon, lat, lons, lats):
    return GEOD.inv(*np.broadcast_arrays(lon, lat, np.asarray(lons), np.asarray(lats)))[2] / 1000


def true_area(outline):
    return GEOD.geometry_area_perimeter(shapely.orient_polygons(outline))[0] / 1e6


def edges_of(mesh):
    """Each edge's two nodes, its length in km, and the number of triangles that share it."""
    faces = mesh.face_nodes.values
    pairs = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1).reshape(-1, 2))
    ends, uses = np.unique(pairs, axis=0, return_counts=True)
    lon, lat = mesh.lon.values[ends], mesh.lat.values[ends]
    return ends, km_from(lon[:, 0], lat[:, 0], lon[:, 1], lat[:, 1]), uses


def angles_of(mesh):
    """In degrees, from geodesic bearings. They are over 180 in a clockwise triangle."""
    lon, lat = mesh.lon.values[mesh.face_nodes], mesh.lat.values[mesh.face_nodes]
    to_next, to_last = (GEOD.inv(lon, lat, np.roll(lon, k, 1), np.roll(lat, k, 1))[0] for k in (-1, 1))
    return (to_next - to_last) % 360


def triangles_of(mesh):
    return shapely.polygons(np.column_stack([mesh.lon, mesh.lat])[mesh.face_nodes])


def assert_sound(mesh):
    faces = mesh.face_nodes.values
    ends, _, uses = edges_of(mesh)
    np.testing.assert_array_equal(np.unique(faces), np.arange(mesh.sizes["node"]))
    np.testing.assert_allclose(angles_of(mesh).sum(axis=1), 180, atol=0.01)
    assert uses.max() == 2
    assert (mesh.lake.values[ends[:, 0]] == mesh.lake.values[ends[:, 1]]).all()
    assert (abs(mesh.lon) <= 180).all()


def feature(shape, **properties):
    return {"type": "Feature", "properties": properties, "geometry": shape and shape.__geo_interface__}


def collection(*features):
    return {"type": "FeatureCollection", "features": features}


def saved(folder, document, encoding="utf-8"):
    path = folder / "Lake Pond.geojson"
    path.write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
    return path


def test_great_lakes_have_the_published_areas(great):
    assert 31_000 <= great.sizes["node"] <= 35_000
    areas = great.area.to_series().groupby(great.lake.values).sum()
    assert areas.to_dict() == pytest.approx(AREA_KM2, rel=0.01)


def test_mean_depths_are_volume_over_area():
    assert {lake: round(1000 * VOLUME_KM3[lake] / AREA_KM2[lake]) for lake in AREA_KM2} == MEAN_DEPTH_M


def test_great_lakes_triangles_are_well_shaped(great):
    assert_sound(great)
    smallest = angles_of(great).min(axis=1)
    assert smallest.min() > 20
    assert (smallest > 30).mean() > 0.99


def test_great_lakes_edge_lengths(great):
    ends, length, uses = edges_of(great)
    coast, offshore = length[uses == 1], length[(great.shore_distance.values[ends] > 10).all(axis=1)]
    assert ((coast >= 1) & (coast <= 2)).mean() > 0.98
    assert ((offshore >= 2) & (offshore <= 4)).mean() > 0.98
    assert length.max() < 4.8


@pytest.mark.parametrize(
    ("lon", "lat", "lake"),
    [
        pytest.param(-80.8, 45.2, ["huron"], id="Georgian Bay"),
        pytest.param(-82.9, 46.08, ["huron"], id="North Channel"),
        pytest.param(-87.7, 44.8, ["michigan"], id="Green Bay"),
        pytest.param(-82.7, 42.45, [], id="Lake St. Clair"),
        pytest.param(-88.85, 48.0, [], id="Isle Royale"),
        pytest.param(-82.65, 41.77, [], id="Pelee Island"),
        pytest.param(-76.05, 44.3, [], id="St. Lawrence River"),
    ],
)
def test_known_places(great, lon, lat, lake):
    covering = shapely.contains_xy(triangles_of(great), lon, lat)
    assert list(great.lake.values[great.face_nodes.values[covering, 0]]) == lake


def test_the_straits_of_mackinac_are_not_shore(great):
    ends, _, uses = edges_of(great)
    rim = great.isel(node=np.unique(ends[uses == 1]))
    open_water = rim.isel(node=rim.shore_distance.values > 0)
    assert set(open_water.lake.values) == {"michigan", "huron"}
    assert km_from(-84.75, 45.82, open_water.lon, open_water.lat).max() < 4
    assert open_water.shore_distance.max() > 2


def test_great_lakes_reach_the_satellite_pixels(great, real_data):
    with xr.open_dataset(min((real_data / "summer/glsea").glob("*.nc"))) as glsea:
        row, column = np.nonzero(glsea.sst.notnull().any("time").values)
        pixels = np.column_stack([glsea.lon.values[column], glsea.lat.values[row]])
    km_per_degree = [78.6, 111.2]
    distance, _ = KDTree(np.column_stack([great.lon, great.lat]) * km_per_degree).query(
        pixels * km_per_degree
    )
    assert (distance <= 5).mean() > 0.99


def test_lakes_are_contiguous_and_runs_of_nodes_compact(great):
    lake = great.lake.values
    assert [lake[0], *lake[1:][lake[1:] != lake[:-1]]] == list(AREA_KM2)
    for name in AREA_KM2:
        lon, lat = great.lon.values[lake == name], great.lat.values[lake == name]
        assert km_from(lon[:-1], lat[:-1], lon[1:], lat[1:]).mean() < 4
        assert np.median(km_from(lon[:-1023], lat[:-1023], lon[1023:], lat[1023:])) < 150


def test_hilbert_order_steps_between_adjacent_cells():
    cells = np.random.default_rng(0).permutation(np.argwhere(np.ones((16, 16))))
    assert (abs(np.diff(cells[hilbert_order(cells)], axis=0)).sum(axis=1) == 1).all()


def test_the_built_in_meshes_are_those_of_the_first_release_to_the_last_bit(great):
    """Saved models are found by these fingerprints, so any change would make stored runs train again."""
    assert (great.sizes["node"], great.sizes["face"]) == (33_440, 59_053)
    assert fingerprint(great) == "fdb6949de616faf59ce7e60b0581db87"
    assert fingerprint(lake_means_mesh()) == "81d73e4b814ff0546f1b699f26381146"


def test_meshing_an_outline_gives_the_same_nodes_in_another_process(tmp_path):
    script = "import sys, glst; glst.mesh_from_outlines(sys.argv[1], ['ontario']).to_netcdf(sys.argv[2])"
    subprocess.run([sys.executable, "-c", script, GREAT_LAKES_FILE, tmp_path / "other.nc"], check=True)
    mesh, other = mesh_from_outlines(GREAT_LAKES_FILE, ["ontario"]), xr.load_dataset(tmp_path / "other.nc")
    for name in ("lon", "lat", "area", "shore_distance", "face_nodes"):
        np.testing.assert_array_equal(other[name], mesh[name])
    # The stored mesh must not fall behind the outlines or the mesher.
    assert_sound(mesh)
    stored = great_lakes_mesh(["ontario"])
    assert mesh.sizes["node"] == pytest.approx(stored.sizes["node"], rel=0.01)
    assert mesh.area.sum().item() == pytest.approx(stored.area.sum().item(), rel=1e-4)


def test_a_lake_is_the_same_alone(great):
    alone, mine = great_lakes_mesh(["michigan"]), great.lake.values == "michigan"
    for name in ("lon", "lat", "area", "shore_distance"):
        np.testing.assert_array_equal(alone[name], great[name].values[mine])
    faces = great.face_nodes.values
    np.testing.assert_array_equal(alone.face_nodes, faces[mine[faces[:, 0]]] - mine.argmax())


def test_changing_a_mesh_leaves_the_next_one_alone():
    changed, expected = great_lakes_mesh(["erie"]), great_lakes_mesh(["erie"]).copy(deep=True)
    changed.area.values[:] = 0
    changed.face_nodes.values[:] = 0
    changed.lon.attrs.clear()
    xr.testing.assert_identical(great_lakes_mesh(["erie"]), expected)


@pytest.mark.parametrize("build", [great_lakes_mesh, lake_means_mesh])
def test_choosing_lakes(build):
    assert list(dict.fromkeys(build(["Lake Ontario", "ERIE", "erie"]).lake.values)) == ["erie", "ontario"]
    assert set(build("Erie").lake.values) == {"erie"}
    for lakes in ([], ["erie", "tahoe"]):
        with pytest.raises(GlstError, match="superior, michigan, huron, erie, ontario"):
            build(lakes)


def test_opens_in_xugrid(tmp_path):
    mesh = great_lakes_mesh(["ontario"])
    assert not mesh.data_vars
    assert not mesh.indexes
    assert (mesh.face_nodes.dtype, mesh.lake.dtype) == (np.int32, object)
    # xugrid looks for the topology among data variables only.
    mesh.reset_coords("mesh").to_netcdf(tmp_path / "mesh.nc")
    with xugrid.open_dataset(tmp_path / "mesh.nc") as opened:
        np.testing.assert_array_equal(opened.grid.face_node_connectivity, mesh.face_nodes)
        np.testing.assert_array_equal(opened.grid.node_x, mesh.lon)
        np.testing.assert_array_equal(opened.grid.node_y, mesh.lat)


def test_node_area_is_a_third_of_each_triangle():
    mesh = mesh_from_outlines({"pond": POND})
    assert 200 < mesh.sizes["node"] < 1000
    expected = np.zeros(mesh.sizes["node"])
    for face, triangle in zip(mesh.face_nodes.values, triangles_of(mesh), strict=True):
        expected[face] += true_area(triangle) / 3
    np.testing.assert_allclose(mesh.area, expected, rtol=1e-4)


@pytest.mark.parametrize(("lon", "lat"), [(8, 47), (-69, -16), (180, 67), (-180, -40), (100, 82)])
def test_round_lake_with_a_round_island(lon, lat):
    lake = shapely.Polygon(ring(lon, lat, [10] * 180), [ring(lon, lat, [3] * 180)])
    mesh = mesh_from_outlines({"ring": lake})
    radius = km_from(lon, lat, mesh.lon, mesh.lat)
    assert_sound(mesh)
    assert mesh.area.sum() == pytest.approx(np.pi * (10**2 - 3**2), rel=0.003)
    np.testing.assert_allclose(mesh.shore_distance, np.minimum(10 - radius, radius - 3), atol=0.02)


@given(
    lon=st.floats(-170, 170),
    lat=st.floats(-75, 75),
    size_km=st.floats(0.05, 30),
    radii=st.lists(st.floats(0.2, 1), min_size=5, max_size=40),
)
def test_any_star_shaped_lake_is_covered_once(lon, lat, size_km, radii):
    lake = shapely.Polygon(ring(lon, lat, np.multiply(radii, size_km)))
    mesh = mesh_from_outlines({"star": lake})
    triangles = triangles_of(mesh)
    covered = shapely.union_all(triangles)
    assert_sound(mesh)
    assert shapely.area(triangles).sum() == pytest.approx(covered.area, rel=1e-9)
    assert covered.symmetric_difference(lake).area < 0.05 * lake.area
    assert mesh.area.sum() == pytest.approx(true_area(covered), rel=1e-3)
    assert angles_of(mesh).min() > 15


@pytest.mark.parametrize(
    ("spacing", "coast", "offshore"),
    [
        ({"coast_km": 0.2, "offshore_km": 1}, 0.2, 1),
        ({"coast_km": 0.5, "offshore_km": 0.5}, 0.5, 0.5),
        ({"coast_km": 0.4}, 0.4, 1),
        ({"offshore_km": 1}, 0.4, 1),
    ],
)
def test_spacing_is_obeyed(spacing, coast, offshore):
    mesh = mesh_from_outlines({"disc": disc(0, 0, 10)}, **spacing)
    ends, length, uses = edges_of(mesh)
    assert np.median(length[uses == 1]) == pytest.approx(coast, rel=0.1)
    assert np.median(length[mesh.shore_distance.values[ends[:, 0]] > 4]) == pytest.approx(offshore, rel=0.02)


def test_a_narrow_lake_has_nodes_off_the_shore():
    mesh = mesh_from_outlines({"fjord": shapely.box(0, 0, 0.5, 0.002)})
    assert (mesh.shore_distance > 0).mean() > 0.3


def test_a_line_between_two_basins_is_not_shore():
    basins = {"west": shapely.box(-0.1, -0.05, 0, 0.05), "east": shapely.box(0, -0.05, 0.1, 0.05)}
    mesh = mesh_from_outlines(basins, ["east"])
    expected = np.minimum((0.1 - mesh.lon) * 111.32, (0.05 - abs(mesh.lat)) * 110.57)
    np.testing.assert_allclose(mesh.shore_distance, expected, atol=0.1)


@pytest.mark.parametrize(
    ("document", "name"),
    [
        (POND.__geo_interface__, "Lake Pond"),
        (feature(POND), "Lake Pond"),
        (feature(shapely.force_3d(POND, 120), NAME="Pond"), "Pond"),
        (feature(shapely.GeometryCollection([POND, shapely.Point(0, 0)]), name=None, lake=" pond "), "pond"),
        (
            collection(feature(POND, Lake_name="LAKE POND"), feature(shapely.Point(0, 0)), feature(None)),
            "LAKE POND",
        ),
    ],
)
def test_forms_of_geojson(tmp_path, document, name):
    xr.testing.assert_identical(
        mesh_from_outlines(saved(tmp_path, document)), mesh_from_outlines({name: POND})
    )


def test_features_with_one_name_are_one_lake(tmp_path):
    north, south, other = disc(10, 60.1, 2), disc(10, 60, 1), disc(20, 50, 1)
    features = [feature(north, name="Mjøsa"), feature(other, name="b"), feature(south, name="MJØSA")]
    mesh = mesh_from_outlines(saved(tmp_path, collection(*features, features[0]), encoding="utf-8-sig"))
    areas = mesh.area.to_series().groupby(mesh.lake.values).sum()
    assert areas.to_dict() == pytest.approx({"Mjøsa": 5 * np.pi, "b": np.pi}, rel=0.01)


@pytest.mark.parametrize(
    ("outline", "share"),
    [
        pytest.param(shapely.Polygon([(0, 0), (0.1, 0.1), (0.1, 0), (0, 0.1)]), 0.5, id="crossed ring"),
        pytest.param(shapely.box(275, 0, 275.1, 0.1), 1, id="longitudes to 360"),
        pytest.param(
            shapely.box(179.95, 0, 180, 0.1) | shapely.box(-180, 0, -179.95, 0.1), 1, id="date line"
        ),
    ],
)
def test_awkward_outlines(outline, share):
    mesh = mesh_from_outlines({"a": outline})
    assert_sound(mesh)
    assert mesh.area.sum() == pytest.approx(share * true_area(shapely.box(0, 0, 0.1, 0.1)), rel=0.01)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (feature(shapely.box(500_000, 4_600_000, 510_000, 4_610_000)), "EPSG:4326"),
        (feature(shapely.box(39, -120, 39.2, -119.9)), "not longitude then latitude"),
        (feature(shapely.box(0, 0, 80, 60)), "spans 80 degrees"),
        (feature(POND.boundary), "no polygons"),
        (collection(), "no polygons"),
        (collection(feature(POND), feature(POND, name="a")), "1 of the 2 features"),
        (feature(shapely.Polygon([(0, 0), (0.1, 0.3), (0.3, 0.9)])), "encloses no water"),
        (feature(shapely.Polygon([(0, 0), (1, 1), (2, 2)])), "encloses no water"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 1]]]}, "encloses no water. Check its rings"),
        ({"type": "Topology"}, "not valid GeoJSON"),
        ([1, 2], "not valid GeoJSON"),
    ],
)
def test_bad_geojson(tmp_path, document, message):
    with pytest.raises(GlstError, match=message):
        mesh_from_outlines(saved(tmp_path, document))


def test_unreadable_files(tmp_path):
    with pytest.raises(GlstError, match="Cannot read"):
        mesh_from_outlines(tmp_path / "lake.shp")
    (tmp_path / "lake.shp").write_bytes(b"\x00\x00\x27\x0a\xff\xfe")
    with pytest.raises(GlstError, match="If it is cut off"):
        mesh_from_outlines(tmp_path / "lake.shp")


@pytest.mark.parametrize(
    ("outlines", "options", "message"),
    [
        ({}, {}, "no outlines"),
        ({" ": POND}, {}, "blank"),
        ({"a": shapely.Point(0, 0)}, {}, "no polygons"),
        ({"a": POND}, {"lakes": ["b"]}, "Choose from: a"),
        ({"a": POND}, {"coast_km": 0}, "positive"),
        ({"a": POND}, {"offshore_km": float("nan")}, "positive"),
        ({"a": POND}, {"coast_km": 0.2, "offshore_km": 0.1}, "less than coast_km"),
        ({"a": POND}, {"coast_km": 0.0001}, "limit is 5,000,000"),
        ({"a": POND}, {"coast_km": 100}, "smaller coast_km"),
        ({"a": disc(0, 0, 1)}, {"coast_km": 1.5}, "smaller coast_km"),
    ],
)
def test_bad_arguments(outlines, options, message):
    with pytest.raises(GlstError, match=message):
        mesh_from_outlines(outlines, **options)


def test_lake_means_agree_with_the_triangles(great):
    means = lake_means_mesh()
    assert list(means.lake.values) == list(AREA_KM2)
    assert "face_nodes" not in means
    assert (np.diff(means.footprint_node) >= 0).all()
    for node, lake in enumerate(AREA_KM2):
        mine, theirs = means.footprint_node.values == node, great.lake.values == lake
        assert 1000 <= mine.sum() <= 2000
        assert means.area[node] == pytest.approx(AREA_KM2[lake], rel=0.01)
        for name, tolerance in (("lon", 0.02), ("lat", 0.02), ("shore_distance", 0.3)):
            expected = np.average(great[name].values[theirs], weights=great.area.values[theirs])
            assert means[f"footprint_{name}"].values[mine].mean() == pytest.approx(expected, abs=tolerance)


def test_lake_mean_node_is_in_the_water_when_the_centre_is_not():
    means = lake_means_mesh(outlines={"ring": disc(30, -5, 10) - disc(30, -5, 4)})
    assert km_from(30, -5, means.lon, means.lat) == pytest.approx([7], abs=0.1)
    assert means.shore_distance.values == pytest.approx([3], abs=0.1)
    assert means.area.values == pytest.approx([np.pi * (10**2 - 4**2)], rel=0.001)
    assert means.footprint_area.sum() == pytest.approx(means.area.item())


def test_footprint_of_a_lake_that_lies_between_lattice_rows():
    arms = shapely.box(0, 0.001, 1, 0.0011) | shapely.box(0, -0.0011, 1, -0.001)
    means = lake_means_mesh(outlines={"arms": arms})
    assert means.sizes["footprint"] >= 1000
    assert shapely.contains_xy(
        arms.buffer(1e-8), means.footprint_lon.values, means.footprint_lat.values
    ).all()
