import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

import glst
from glst.kernels.interpolation import fill_gaps
from glst.mesh import MEAN_DEPTH_M
from glst.mesh.sampling import observations_on_nodes


def on_nodes(values, lon, lat, mesh):
    grid = xr.DataArray(
        np.array(values, float)[None],
        {"time": pd.to_datetime(["2001-01-01"]), "lat": lat, "lon": lon},
        name="lst",
        attrs={"units": "degC"},
    )
    return observations_on_nodes(glst.open_target(grid), mesh).compute(scheduler="synchronous").values[:, 0]


@given(seed=st.integers(0, 1000), falling=st.booleans(), east=st.sampled_from([0, 360]))
def test_bilinear_matches_scipy_in_any_axis_convention(seed, falling, east):
    rng = np.random.default_rng(seed)
    lon, lat = np.linspace(-85, -80, 7), 42 + np.cumsum(rng.uniform(0.3, 0.5, 6))
    values = rng.uniform(0, 25, (6, 7))
    mesh = ponds.bare_mesh(["a"] * 20, rng.uniform(-85, -80, 20), rng.uniform(lat[0], lat[-1], 20))
    expected = RegularGridInterpolator((lat, lon), values)((mesh.lat.values, mesh.lon.values))
    order = slice(None, None, -1 if falling else 1)
    np.testing.assert_allclose(on_nodes(values[order], lon + east, lat[order], mesh), expected, atol=1e-4)


def test_a_land_cell_does_not_dilute_its_water_neighbours():
    mesh = ponds.bare_mesh(["a"], [-82.5], [42.5])
    assert on_nodes([[10, 10], [10, np.nan]], [-83, -82], [42, 43], mesh) == pytest.approx([10])


def test_a_shore_node_on_land_takes_nearby_water_but_nothing_far_and_not_under_cloud():
    lon, lat = -83 + 0.02 * np.arange(30), 42 + 0.02 * np.arange(5)
    values = np.full((5, 30), np.nan)
    values[:, :3] = 7
    mesh = ponds.bare_mesh(["a"] * 3, [lon[3] + 0.01, lon[20], lon[3] + 0.01], [42.03] * 3)
    mesh.coords["shore_distance"] = ("node", [0, 0, 30])
    np.testing.assert_allclose(on_nodes(values, lon, lat, mesh), [7, np.nan, np.nan], rtol=1e-6)


def test_a_node_outside_the_grid_is_missing_and_never_zero():
    mesh = ponds.bare_mesh(["a", "b"], [-82, -88], [43, 43])
    result = on_nodes(np.full((3, 6), 7), np.arange(275, 281), [44, 43, 42], mesh)
    np.testing.assert_allclose(result, [7, np.nan], rtol=1e-6)


def test_a_lake_means_node_is_the_whole_lakes_mean_or_nothing():
    mesh = glst.lake_means_mesh(outlines={"north": ponds.OUTLINES["north"]})
    lon, lat = np.linspace(-84.4, -83.9, 101), np.linspace(44.9, 45.3, 9)
    values = np.tile(
        ((lon + 84.15) / 0.15) ** 2 * 12, (9, 1)
    )  # 0 in the middle, 12 at the ends, 4 on average
    assert on_nodes(values, lon, lat, mesh) == pytest.approx([4], abs=0.15)
    assert np.isnan(on_nodes(np.where(lon < -84.25, values, np.nan), lon, lat, mesh)).all()


@given(st.lists(st.one_of(st.just(np.nan), st.floats(-30, 30)), min_size=1, max_size=20))
def test_gap_filling_matches_pandas(values):
    column = pd.Series(values, dtype="float32")
    series = column.to_numpy(copy=True).reshape(1, -1, 1)
    lengths = fill_gaps(series)[:, 0]
    np.testing.assert_allclose(series.ravel(), column.interpolate(limit_direction="both"), atol=1e-5)
    np.testing.assert_array_equal(
        lengths, column.isna() * column.isna().groupby(column.notna().cumsum()).transform("sum")
    )


def test_real_bathymetry_gives_the_published_mean_depths(real_data):
    mesh = glst.with_depth(glst.great_lakes_mesh(), real_data / "summer/depth.nc")
    for lake, published in MEAN_DEPTH_M.items():
        mine = mesh.lake.values == lake
        assert np.average(mesh.depth[mine], weights=mesh.area[mine]) == pytest.approx(published, rel=0.06)


def test_depth_that_misses_a_lake_is_refused(mesh):
    depth = xr.DataArray(np.ones((2, 2)), {"lat": [45, 45.2], "lon": [-84.3, -84]}, attrs={"units": "m"})
    with pytest.raises(glst.GlstError, match="0% of the nodes of south"):
        glst.with_depth(mesh, depth)


def test_reordered_lake_means_keep_their_lakes():
    mesh = glst.lake_means_mesh(outlines=ponds.OUTLINES).isel(node=[1, 0])
    assert on_nodes(
        [[3, 3], [3, 3], [9, 9], [9, 9]], [-85, -83], [44, 44.5, 45, 45.5], mesh
    ) == pytest.approx([3, 9])


def test_a_hole_between_two_cut_outs_is_outside_the_grid():
    mesh = ponds.bare_mesh(["a"] * 3, [-90.7, -84, -77.2], [43] * 3)
    result = on_nodes(np.full((2, 4), 7), [-91, -90.5, -77.5, -77], [42, 44], mesh)
    np.testing.assert_allclose(result, [7, np.nan, 7], rtol=1e-6)
