import dataclasses
import shutil
from pathlib import Path

import numpy as np
import ponds
import pytest
import xarray as xr
import xugrid
import zarr
from filelock import FileLock

import glst

pytestmark = pytest.mark.usefixtures("client")


def chunk_times(path):
    return {chunk.relative_to(path): chunk.stat().st_mtime_ns for chunk in path.glob("lst/c/*/*")}


def assert_holds(path, cube):
    np.testing.assert_allclose(xr.open_zarr(path).lst.values, cube.lst.values, atol=0.00501, rtol=0)


@pytest.fixture
def cube(paper_model):
    return glst.reconstruct(paper_model, ponds.weather(), "2004/2005", chunk_nodes=32)


def test_the_store_opens_with_plain_xarray_and_xugrid(cube, mesh, tmp_path):
    glst.write(cube, tmp_path / "c.zarr")
    stored = xr.open_zarr(tmp_path / "c.zarr")
    assert_holds(tmp_path / "c.zarr", cube)
    assert (stored.complete, stored.glst_format, stored.lst.units) == (True, 1, "degC")
    assert stored.lst.encoding["chunks"] == (366, 32)
    assert stored.lake.values.tolist() == mesh.lake.values.tolist()
    assert set(stored.data_vars) == {"lst", "mesh"}
    assert "kayastha2023" in stored.model
    assert xugrid.UgridDataset(stored).ugrid.grid.n_face == mesh.sizes["face"]


def test_lakes_that_share_a_chunk_never_lose_values(tmp_path):
    lon, lat = np.r_[np.linspace(-84.3, -84, 5), np.linspace(-83.6, -83.2, 11)], [45.1] * 5 + [44.1] * 11
    mesh = ponds.bare_mesh(["north"] * 5 + ["south"] * 11, lon, lat)
    model = glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model="climatology")
    cube = glst.reconstruct(model, ponds.weather(), 2005, chunk_nodes=4)
    serial = cube.compute(scheduler="synchronous")
    for attempt in range(10):
        glst.write(cube, tmp_path / f"{attempt}.zarr")
        assert_holds(tmp_path / f"{attempt}.zarr", serial)


def test_only_what_changed_is_written_again(cube, paper_model, mesh, tmp_path):
    path = tmp_path / "c.zarr"
    glst.write(cube, path)
    before = chunk_times(path)
    glst.write(glst.reconstruct(paper_model, ponds.weather("1999/2007"), "2004/2005", chunk_nodes=32), path)
    assert chunk_times(path) == before

    weather = ponds.weather()
    weather.air_temperature.loc[:, :44.0] += 2
    warmer_south = glst.reconstruct(paper_model, weather, "2004/2005", same_product=True, chunk_nodes=32)
    glst.write(warmer_south, path)
    assert_holds(path, warmer_south)
    kept = {int(chunk.name) for chunk, time in chunk_times(path).items() if time == before[chunk]}
    assert kept == set(range((mesh.lake == "north").sum().item() // 32))


def test_another_model_or_period_replaces_the_cube(cube, seasonal_model, paper_model, tmp_path):
    for model, period in [(paper_model, "2004/2005"), (seasonal_model, "2004/2005"), (seasonal_model, 2001)]:
        other = glst.reconstruct(model, ponds.weather(), period, chunk_nodes=32)
        assert model.method.name in glst.write(other, tmp_path / "c.zarr").model
        assert_holds(tmp_path / "c.zarr", other)


def test_a_failed_write_leaves_no_lst_of_its_own_and_spares_the_old_cube(cube, paper_model, tmp_path):
    path, old = tmp_path / "c.zarr", tmp_path / "old.zarr"
    glst.write(cube, old)
    south = paper_model.lakes["south"]
    wild = dataclasses.replace(
        paper_model, lakes={**paper_model.lakes, "south": south.assign(head_bias=south.head_bias + 99)}
    )
    for store in (path, old):
        with pytest.raises(glst.GlstError, match="above 327"):
            glst.write(glst.reconstruct(wild, ponds.weather(), "2004/2005", chunk_nodes=32), store)
    assert_holds(old, cube)
    stored = xr.open_zarr(path)
    assert stored.complete is False
    assert "lst" not in stored
    assert stored.unfinished_lst[:, -1].isnull().all()
    with pytest.raises(glst.GlstError, match="unfinished"):
        glst.open_cube(path)
    glst.write(cube, path)
    assert_holds(path, cube)


def test_an_altered_cube_never_takes_anothers_regions(cube, tmp_path):
    path = tmp_path / "c.zarr"
    edited = cube.copy()
    edited.lst[0, 0] = 999
    for version in (
        cube,
        cube * 2,
        cube,
        edited,
        cube.assign(lst=cube.lst + 400),
        cube.isel(time=slice(9)),
        cube,
    ):
        glst.write(version, path)
        assert_holds(path, version)


def test_a_cube_can_be_written_over_the_store_that_it_reads(cube, tmp_path):
    stored = glst.write(cube, tmp_path / "c.zarr")
    expected = (stored + 1).compute()
    assert "altered" in glst.write(stored + 1, tmp_path / "c.zarr").attrs
    assert_holds(tmp_path / "c.zarr", expected)


def test_a_store_that_glst_did_not_make_is_never_overwritten(cube, tmp_path):
    glst.write(cube, tmp_path / "ours.zarr")
    xr.open_zarr(tmp_path / "ours.zarr")[["lst"]].mean("node", keep_attrs=True).to_zarr(
        tmp_path / "theirs.zarr", consolidated=False
    )
    shutil.copytree(tmp_path / "theirs.zarr", tmp_path / "copy.zarr")
    for version in (cube, cube * 2):
        with pytest.raises(glst.GlstError, match="glst did not make it"):
            glst.write(version, tmp_path / "theirs.zarr")
    xr.testing.assert_identical(
        *(xr.open_zarr(tmp_path / name, consolidated=False) for name in ("theirs.zarr", "copy.zarr"))
    )


def test_two_writers_do_not_share_a_store(cube, tmp_path):
    with FileLock(tmp_path / ".c.zarr.glst-lock"), pytest.raises(glst.GlstError, match="Another run"):
        glst.write(cube, tmp_path / "c.zarr")


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0xFF
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"),
    [("lst/c/1/0", Path.unlink), ("lst/c/0/2", flip), ("time/c/0", lambda file: file.write_bytes(b"?"))],
)
def test_damage_is_an_error_and_is_mended_alone(cube, tmp_path, name, damage):
    path = tmp_path / "c.zarr"
    glst.write(cube, path)
    before = chunk_times(path)
    damage(path / name)
    with pytest.raises(glst.GlstError, match="Repeat the run"):
        glst.open_cube(path).load()
    glst.write(cube, path)
    assert_holds(path, cube)
    assert len({chunk.name for chunk, time in chunk_times(path).items() if time != before[chunk]}) <= 1


def test_an_altered_cube_that_has_lost_a_chunk_is_refused(cube, tmp_path):
    glst.write(cube + 1, tmp_path / "c.zarr")
    (tmp_path / "c.zarr/lst/c/1/0").unlink()
    with pytest.raises(glst.GlstError, match="lost files"):
        glst.open_cube(tmp_path / "c.zarr")


def first_days_computed(path):
    return {each.attrs["computed_from"] for _, each in zarr.open_group(path / "glst_progress").groups()}


@pytest.mark.parametrize("name", ["paper_model", "seasonal_model", "water_model", "hybrid_model"])
def test_a_later_end_computes_only_the_new_days(request, name, tmp_path):
    model, weather = request.getfixturevalue(name), ponds.weather()
    weather.air_temperature.loc["2005-12-26":"2005-12-27"] = np.nan  # just before the first end
    path, options = tmp_path / "c.zarr", {"chunk_nodes": 64}
    glst.write(
        glst.reconstruct(model, weather.sel(time=slice("2005-12-28")), "2004/2005-12-28", **options), path
    )
    for end, stored in [("2006-01-07", 728), ("2006-01-08", 738)]:
        extended = glst.write(glst.reconstruct(model, weather, f"2004/{end}", **options), path)
        assert first_days_computed(path) == {stored}
    whole = glst.write(
        glst.reconstruct(model, weather, "2004/2006-01-08", **options), tmp_path / "whole.zarr"
    )
    xr.testing.assert_identical(extended, whole)


@pytest.mark.parametrize(("day", "first_value"), [("2005-03-01", 20), ("2005-12-31", np.nan)])
def test_days_that_later_forcing_changes_are_not_built_on(water_model, tmp_path, day, first_value):
    earlier = ponds.weather("2000/2005")
    earlier.air_temperature.loc[day] = first_value
    glst.write(glst.reconstruct(water_model, earlier), tmp_path / "c.zarr")
    longer = glst.reconstruct(water_model, ponds.weather())
    glst.write(longer, tmp_path / "c.zarr")
    assert first_days_computed(tmp_path / "c.zarr") == {0}
    assert_holds(tmp_path / "c.zarr", longer)


def test_an_open_cube_never_reads_its_successors_values(cube, paper_model, tmp_path):
    first = glst.write(cube, tmp_path / "c.zarr")
    glst.write(cube, tmp_path / "c.zarr")
    assert first.lst[0].notnull().all()
    glst.write(
        glst.reconstruct(paper_model, ponds.weather(), "2003-07/2005-06", chunk_nodes=32), tmp_path / "c.zarr"
    )
    with pytest.raises(glst.GlstError, match="rewritten"):
        first.lst[0].compute()
