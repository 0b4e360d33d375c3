import numpy as np
import pandas as pd
import ponds
import pytest
from mesh_files import UTM, fort14

import glst
from glst.errors import GlstError
from glst.period import Period
from glst.runs.settings import read_run_file

SOURCES = "forcing: air.csv\ntarget: water.csv\ntrain: 2001/2004\n"


def read(folder, text):
    (folder / "run.yaml").write_text(text, encoding="utf-8")
    return read_run_file(folder / "run.yaml")


def test_run_files_as_people_type_them(tmp_path):
    clean = read(tmp_path, SOURCES + "mesh: lake-means\nseed: 10\nlakes: ['no', '007']")
    typed = (
        "\ufeffMesh:\xa0Lake Means \r\nSEED : 010\r\nlakes:\r\n\xa0\xa0- no\r\n\xa0\xa0- 007\r\n" + SOURCES
    )
    assert read(tmp_path, typed) == clean


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Train: 2001/2002", "`Train` is given again on line 4"),
        ("depth:\n\tpath: a.nc", "line 5.*tab"),
        ("mesh: {path: a.2dm, coast_km: 1}", "`coast_km` does not apply to a mesh file"),
        ("mesh: {path: a.2dm, at: [44, -88]}", "`at` does not apply to a mesh file"),
        ("mesh: {path: a.shp, at: [-120, 39]}", "lat.*greater than or equal to -90"),
        ("depth: {path: a.tif, sheet: one}", "`sheet` does not apply to a GeoTIFF"),
        ("depth: {path: a.nc, surface: 176}", "`surface` is not a known key"),
        ("depth: {path: a.csv, dates: european}", "day-first"),
        ("reconstruct: 1700/2200", "limit of 500 years"),
        ("reconstruct: 1979/20200", "write first/last"),
        ("reconstruct: 1979/2300", "1700 to 2260"),
    ],
)
def test_faults_are_named(tmp_path, line, message):
    with pytest.raises(glst.GlstError, match=message):
        read(tmp_path, SOURCES + line)


def test_the_longest_period():
    assert len(Period.parse("1701/2200").days) == 182_621


def test_meshes_from_files(tmp_path):
    fort14(tmp_path)
    ponds.write_run(tmp_path)

    def mesh(given):
        return read(tmp_path, f"{SOURCES}mesh: {given}").build_mesh()

    assert mesh(f"{{path: pond.14, crs: {UTM}, name: Mendota}}").lake.values.tolist() == ["Mendota"] * 49
    spaced = glst.mesh_from_outlines(tmp_path / "ponds.geojson", coast_km=1.2, offshore_km=2)
    assert mesh("{path: ponds.geojson, coast_km: 1.2, offshore_km: 2}").identical(spaced)
    assert mesh("{path: ponds.geojson, means: yes}").lake.values.tolist() == ["north", "south"]
    with pytest.raises(glst.GlstError, match="There is no mesh"):
        mesh("absent.2dm")


def test_lake_means_of_other_lakes(tmp_path, client):
    days = pd.date_range("2000", "2005-12-31", name="date")
    season = 12 - 8 * np.cos(2 * np.pi * days.day_of_year / 365.25)
    noise = np.random.default_rng(0).normal(0, 0.2, len(days))
    water = pd.DataFrame({"Feeagh (degC)": season + noise, "Lake Mendota (degC)": season + noise + 3}, days)
    water.to_csv(tmp_path / "water.csv")
    (water - 1).to_csv(tmp_path / "air.csv")
    (tmp_path / "depth.csv").write_text("lake,depth (m)\nfeeagh,14.5\nmendota,12.75")
    sources = "forcing: {path: air.csv, wide: air_temperature}\ntarget: {path: water.csv, wide: lst}\n"
    text = f"{sources}mesh: lake-means\ndepth: depth.csv\nmodel: climatology\ntrain: 2001/2004\ntest: 2005\n"
    with pytest.raises(glst.GlstError, match=r"no lake 'mendoza'. Choose from: Feeagh, Lake Mendota"):
        read(tmp_path, text + "lakes: [mendoza]").build_mesh()
    read(tmp_path, text)
    results = glst.run(tmp_path / "run.yaml", tmp_path / "out")
    assert results.cube.lake.values.tolist() == ["Feeagh", "Lake Mendota"]
    assert results.cube.depth.values.tolist() == [14.5, 12.75]
    assert results.scores.query("period == 'test'").rmse.between(0.15, 0.3).all()
    assert np.isfinite(results.cube.lst_upper.values).all()


def test_one_series_is_one_lake(tmp_path):
    (tmp_path / "air.csv").write_text("date,air_temperature (degC)\n2001-01-01,1")
    (tmp_path / "water.csv").write_text("date,lst (degC)\n2001-01-01,1")
    for line, name in (("", "water"), ("lakes: Lough Feeagh", "Lough Feeagh")):
        assert read(tmp_path, f"{SOURCES}mesh: lake-means\n{line}").build_mesh().lake.values.tolist() == [
            name
        ]


def test_one_lakes_depth_may_be_a_number(tmp_path):
    def mesh_with(**settings):
        return read_run_file(ponds.write_run(tmp_path, **settings)).build_mesh()

    assert set(mesh_with(lakes=["north"], depth=14.5).depth.values) == {14.5}
    with pytest.raises(GlstError, match="several lakes"):
        mesh_with(depth=14.5)
    with pytest.raises(GlstError, match="depth"):
        mesh_with(lakes=["north"], depth=-3)
