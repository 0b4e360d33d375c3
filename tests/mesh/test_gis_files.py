import json
import zipfile

import numpy as np
import pyproj
import pytest
import shapely
import xarray as xr
from gis_files import write_layer

import glst
from glst.errors import GlstError
from glst.mesh import picking
from glst.mesh.gis_files import Layer
from glst.runs.settings import read_run_file

ALDER = shapely.box(-88, 44, -87.98, 44.02)  # 3.564 km2
BIRCH = shapely.box(-87.9, 44, -87.89, 44.02)
POOL = shapely.box(-87.8, 44, -87.795, 44.02)
IN_ALDER, IN_BIRCH, IN_POOL = (44.01, -87.99), (44.01, -87.895), (44.01, -87.798)
FORMATS = ["shp", "gpkg", "geojson", "gdb", "fgb"]


def areas(path, lakes=None, **choice):
    mesh = glst.lake_means_mesh(lakes, path, **choice)
    return dict(zip(mesh.lake.values, mesh.area.values.astype(float).round(3).tolist(), strict=True))


def hydrolakes(path, crs="EPSG:4326", **options):
    properties = {"Hylak_id": [7, 8, 9], "Lake_name": ["Alder", "Björk's", ""], "Country": ["US"] * 3}
    return write_layer(path, [ALDER, BIRCH, POOL], crs, **options, **properties)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in members.items():
            archive.write(file, name)
    return path


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32616", "EPSG:2289", "EPSG:3857"])
def test_lakes_are_picked_in_any_format_and_crs(tmp_path, suffix, crs):
    path = hydrolakes(tmp_path / f"lakes.{suffix}", crs)
    assert areas(path, ["alder"]) == {"Alder": 3.564}
    assert areas(path, at=IN_BIRCH) == {"Björk's": 1.782}
    assert areas(path, where={"hylak_id": [9.0, "7"]}) == {"Alder": 3.564, "Hylak_id 9": 0.891}
    assert areas(path, ["pool"], at=IN_POOL, name="Pool") == {"Pool": 0.891}
    assert areas(path, where={"Country": "us", "Lake_name": "BJÖRK'S"}) == {"Björk's": 1.782}


def test_the_triangles_of_a_projected_outline_cover_the_lake(tmp_path):
    mesh = glst.mesh_from_outlines(hydrolakes(tmp_path / "a.geojson", "EPSG:32616"), ["alder"])
    assert mesh.area.sum() == pytest.approx(3.564, abs=0.002)


def test_kml(tmp_path):
    assert areas(write_layer(tmp_path / "a.kml", [ALDER, BIRCH], Name=["a", "b"]), ["b"]) == {"b": 1.782}


@pytest.mark.parametrize("crs", ["EPSG:3006", "EPSG:4258", "EPSG:25833+5941"])
def test_a_crs_whose_first_axis_is_north_or_that_has_heights(tmp_path, crs):
    lake = shapely.force_3d(shapely.box(15, 60, 15.04, 60.02), 90)
    mesh = glst.mesh_from_outlines(write_layer(tmp_path / "a.gpkg", [lake], crs), at="60.01, 15.02")
    corners = [mesh.lon.min(), mesh.lat.min(), mesh.lon.max(), mesh.lat.max()]
    np.testing.assert_allclose(corners, lake.bounds, atol=3e-4)


@pytest.mark.parametrize("suffix", FORMATS)
def test_islands_basins_and_heights(tmp_path, suffix):
    island = shapely.box(-87.995, 44.005, -87.985, 44.015)
    lake = shapely.force_3d(shapely.MultiPolygon([ALDER - island, BIRCH]), 250)
    path = write_layer(tmp_path / f"Twin.{suffix}", [lake], "EPSG:26916")
    assert areas(path) == areas(path, at=IN_BIRCH) == {"Twin": 4.455}
    with pytest.raises(GlstError, match=r"No lake .* The nearest \(unnamed\) is 0.4 km away"):
        areas(path, at=IN_ALDER)


def test_an_island_whose_ring_runs_the_wrong_way_in_a_shapefile(tmp_path):
    island = shapely.box(-87.995, 44.005, -87.985, 44.015)
    path = write_layer(tmp_path / "a.shp", [ALDER - island])
    content = path.read_bytes()
    path.write_bytes(content[:-80] + np.frombuffer(content[-80:]).reshape(5, 2)[::-1].tobytes())
    assert areas(path) == {"a": 2.673}


@pytest.mark.parametrize("suffix", ["shp", "gpkg"])
def test_a_file_with_no_crs(tmp_path, suffix):
    assert areas(write_layer(tmp_path / f"pond.{suffix}", [ALDER], with_crs=False)) == {"pond": 3.564}
    path = write_layer(tmp_path / f"utm.{suffix}", [ALDER], "EPSG:32616", with_crs=False)
    for choice in ({}, {"at": IN_ALDER}):
        with pytest.raises(GlstError, match=r"State its projection.*crs: EPSG"):
            areas(path, **choice)
        assert areas(path, crs=32616, **choice) == {"utm": 3.564}
    with pytest.raises(GlstError, match="seems to be in degrees"):
        areas(tmp_path / f"pond.{suffix}", crs=32616)


def test_a_stated_crs_replaces_the_files_own_with_a_warning(tmp_path, caplog):
    path = write_layer(tmp_path / "a.shp", [ALDER], "EPSG:32616")
    path.with_suffix(".prj").write_text(pyproj.CRS(32615).to_wkt("WKT1_ESRI"))
    assert areas(path, at=IN_ALDER, crs="EPSG:32616") == {"a": 3.564}
    assert "says that it is in WGS 84 / UTM zone 15N" in caplog.text


def test_longitudes_up_to_360(tmp_path):
    path = write_layer(tmp_path / "a.shp", [shapely.box(272, 44, 272.02, 44.02)])
    assert areas(path, at=IN_ALDER) == {"a": 3.564}


def test_layers(tmp_path):
    path = write_layer(tmp_path / "a.gpkg", [ALDER.boundary], layer="rivers")
    with pytest.raises(GlstError, match="no polygons"):
        areas(path)
    write_layer(path, [ALDER], layer="lakes")
    assert areas(path) == areas(path, where={"fid": 1}, name="a") == {"a": 3.564}
    write_layer(path, [BIRCH], layer="basins")
    for choice, message in [({}, "several layers"), ({"layer": "ponds"}, "no layer 'ponds'")]:
        with pytest.raises(GlstError, match=f"{message}.*`layer: NAME`.*: lakes, basins"):
            areas(path, **choice)
    assert areas(path, layer="Basins") == {"a": 1.782}
    write_layer(path, [POOL], layer="NHDWaterbody")
    assert areas(path) == {"a": 0.891}


def test_zip_files(tmp_path):
    hydrolakes(tmp_path / "lakes.shp", "EPSG:32616")
    write_layer(tmp_path / "basins.shp", [BIRCH])
    lakes = {f"GIS data/{file.name}": file for file in tmp_path.glob("lakes.*")}
    from_a_mac = lakes | {"__MACOSX/GIS data/._lakes.shp": tmp_path / "lakes.prj"}
    assert areas(zipped(tmp_path / "one.ZIP", from_a_mac), ["Alder"]) == {"Alder": 3.564}
    two = zipped(tmp_path / "two.zip", lakes | {file.name: file for file in tmp_path.glob("basins.*")})
    with pytest.raises(GlstError, match=r"GIS data/lakes\.shp, basins\.shp"):
        areas(two)
    assert areas(two, layer="basins") == {"two": 1.782}
    parts = hydrolakes(tmp_path / "a.gdb").iterdir()
    geodatabase = zipped(tmp_path / "gdb.zip", {f"a.gdb/{file.name}": file for file in parts})
    assert areas(geodatabase, at=IN_ALDER) == {"Alder": 3.564}
    with pytest.raises(GlstError, match="holds no shapefile"):
        areas(zipped(tmp_path / "none.zip", {"a.txt": tmp_path / "lakes.prj"}))


@pytest.mark.parametrize("part", ["shp", "shx", "dbf"])
def test_a_shapefile_that_is_cut_off_loses_no_lake_silently(tmp_path, part):
    path = write_layer(tmp_path / "a.shp", [ALDER, BIRCH, POOL], name=["a", "b", "c"])
    file = path.with_suffix(f".{part}")
    file.write_bytes(file.read_bytes()[: -8 if part == "shx" else -60])
    with pytest.raises(GlstError, match="cut off"):
        areas(path)


def test_a_shapefile_without_its_other_files(tmp_path):
    path = hydrolakes(tmp_path / "a.shp")
    path.with_suffix(".dbf").unlink()
    with pytest.raises(GlstError, match=r"no lake 'Alder'.*\.dbf"):
        areas(path, ["Alder"])
    path.with_suffix(".shx").unlink()
    with pytest.raises(GlstError, match=r"needs its \.shx"):
        areas(path)


def test_names_of_nhd(tmp_path):
    def nhd(*names):
        ids = ["01", "02", "03"]
        return write_layer(tmp_path / "a.shp", [ALDER, BIRCH, POOL], GNIS_Name=names, GNIS_ID=ids)

    assert areas(nhd("Alder Lake", "Birch Lake", ""), ["alder"]) == {"Alder Lake": 3.564}
    path = nhd("Alder Lake", "Lake Alder", "")
    assert areas(path, ["lake alder"]) == {"Lake Alder": 1.782}
    with pytest.raises(GlstError, match="may be any of Alder Lake, Lake Alder"):
        areas(path, ["alder"])
    with pytest.raises(GlstError, match=r"different lakes named 'Mud Lake'.*\[44.01000, -87.89500\]"):
        areas(nhd("Mud Lake", "Mud Lake", ""), ["Mud Lake"])
    assert areas(path, ["Mud Lake"], at=IN_BIRCH) == {"Mud Lake": 1.782}
    joined = write_layer(path, [ALDER, BIRCH], name=["Twin"] * 2, GNIS_Name=["a", "b"], GNIS_ID=["1", "2"])
    assert areas(joined) == {"Twin": 5.346}


def test_a_lone_feature_still_answers_to_its_files_name(tmp_path):
    assert areas(write_layer(tmp_path / "a.geojson", [ALDER], GNIS_Name=["Alder"]), ["a"]) == {"a": 3.564}


def test_a_point_picks_all_of_a_lake_that_is_cut_into_features(tmp_path):
    reaches = [shapely.box(-88, 44 + step / 200, -87.98, 44 + (step + 1) / 200) for step in range(4)]
    path = write_layer(tmp_path / "a.gpkg", [*reaches, POOL], name=["Long Lake"] * 5)
    assert areas(path, at=(44.001, -87.99)) == {"Long Lake": 3.564}


@pytest.mark.parametrize("suffix", ["shp", "geojson"])
def test_a_lakes_mesh_is_the_same_however_it_is_picked(tmp_path, suffix):
    """Water next to it is no shore, but a marsh is."""
    lakes = {"west": ALDER, "east": shapely.box(-87.98, 44, -87.96, 44.02)}
    shapes = [*lakes.values(), shapely.box(-88.02, 44, -88, 44.02)]
    path = write_layer(tmp_path / f"a.{suffix}", shapes, name=[*lakes, "marsh"], FType=[390, 390, 466])
    expected = glst.mesh_from_outlines(lakes, ["west"])
    for choice in ({"lakes": ["west"]}, {"at": IN_ALDER}, {"where": {"name": "west"}}):
        xr.testing.assert_identical(glst.mesh_from_outlines(path, **choice), expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_geojson_whose_ids_repeat(tmp_path, encoding):
    features = [
        {"type": "Feature", "id": number, "properties": {"name": name}, "geometry": shape.__geo_interface__}
        for number, name, shape in [(5, "a", ALDER), (5, "b", BIRCH), (1, "c", POOL)]
    ]
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding)
    assert areas(path, ["b"]) == {"b": 1.782}
    assert list(areas(path)) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "1 of the 3 features .* have no name.*`at: .*properties are Hylak_id, Lake_name, Country"),
        ({"lakes": ["Aldre"]}, "no lake 'Aldre'.*Choose from: Alder, Björk's"),
        ({"where": {"id": 7}}, "no property 'id'.*Hylak_id"),
        ({"where": {"Hylak_id": [7, 70]}}, "has Hylak_id '70'"),
        ({"at": (44.01, -88.001)}, r"nearest \(Alder\) is 0.08 km away.*\[44.01000, -87.99000\]"),
        ({"at": IN_ALDER[::-1]}, "latitude first"),
        ({"at": IN_ALDER, "lakes": ["Björk's"]}, "Choose from: Alder"),
        ({"at": IN_ALDER, "name": "a", "lakes": ["b"]}, "no lake 'b'"),
        ({"at": 44}, "latitude and then the longitude"),
        ({"were": {}}, "`were` is not a known key"),
    ],
)
def test_refusals_say_how_to_choose(tmp_path, choice, message):
    with pytest.raises(GlstError, match=message):
        areas(hydrolakes(tmp_path / "a.shp"), **choice)


def test_features_that_overlap_at_the_point(tmp_path):
    path = write_layer(tmp_path / "a.shp", [ALDER, ALDER.buffer(0.01)], kind=["lake", "basin"])
    with pytest.raises(GlstError, match=r"2 features .* overlap"):
        areas(path, at=IN_ALDER)
    assert areas(path, at=IN_ALDER, where={"kind": "lake"}, name="a") == {"a": 3.564}


def test_only_the_shapes_that_are_wanted_are_read(tmp_path, monkeypatch):
    path, counts, features = hydrolakes(tmp_path / "a.shp"), [], Layer.features

    def counted(*arguments, **subset):
        counts.append(len(found := features(*arguments, **subset)))
        return found

    monkeypatch.setattr(Layer, "features", counted)
    monkeypatch.setattr(picking, "MOST_FEATURES", 2)
    for choice in ({"lakes": ["Alder"]}, {"at": IN_ALDER}, {"where": {"Hylak_id": 7}}):
        areas(path, **choice)
    for choice in ({}, {"where": {"Country": "US"}}):
        with pytest.raises(GlstError, match=r"3 features .* limit is 2"):
            areas(path, **choice)
    assert set(counts) == {1}


def test_the_keys_of_a_run_file(tmp_path):
    def mesh(keys):
        (tmp_path / "run.yaml").write_text(f"forcing: a.nc\ntarget: b.nc\ntrain: 2001\n{keys}")
        return read_run_file(tmp_path / "run.yaml").build_mesh()

    path = hydrolakes(tmp_path / "lakes.gpkg", "EPSG:32616", with_crs=False)
    expected = glst.mesh_from_outlines(path, ["alder"], crs=32616)
    for keys in ("at: [44.01, -87.99]", "at: {lat: 44.01, lon: -87.99}", "where: {Hylak_id: 7}"):
        assert mesh(f"mesh: {{path: lakes.gpkg, crs: 32616, layer: lakes, {keys}}}").identical(expected)
    means = mesh("mesh: {path: lakes.gpkg, crs: EPSG:32616, where: {Hylak_id: 9}, name: Pool, means: true}")
    assert means.lake.values.tolist() == ["Pool"]
