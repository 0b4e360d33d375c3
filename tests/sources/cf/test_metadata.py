"""What gridded data says of itself: its origin, calendar, statistic, quality and valid range."""

from concurrent.futures import ThreadPoolExecutor

import cftime
import gribs
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import AIR, SHORTWAVE, grid, hours, save, series
from hypothesis import given, settings
from hypothesis import strategies as st

from glst.errors import GlstError
from glst.sources import catalog, open_forcing, open_target
from glst.sources.cf.cells import bilinear
from glst.sources.driver import Files

nan = np.nan


def test_only_glst_can_name_a_source(tmp_path):
    assert open_forcing(grid().assign_attrs(source="model output")).source == open_forcing(grid()).source
    path = save(grid().assign_attrs(source="model output"), tmp_path / "a.nc")
    for opened in (open_forcing(path), catalog().files(path=str(path)).to_dask()):
        again = open_forcing(open_forcing(opened.assign_attrs(source="model output")))
        assert again.source == opened.source == str(path)


def test_a_product_is_known_by_its_metadata_and_not_by_its_folder(tmp_path):
    (folder := tmp_path / "cfsr_vs_era5").mkdir()
    other = grid().assign_attrs(source="cfsr", product="cfsr", history="cp cfsr/a.nc", title="ERA5, for CFSR")
    path = save(other, folder / "cfsr.nc")
    assert open_forcing(path).product == open_forcing(other).product == ""
    assert open_forcing(Files(str(path), metadata={"product": "CFSR"})).product == "cfsr"
    assert (
        open_forcing(grid().assign_attrs(title="NCEP Climate Forecast System Reanalysis")).product == "cfsr"
    )
    for process, product in {96: "", 197: "cfsr"}.items():
        keys = {"generatingProcessIdentifier": process}
        messages = [gribs.message("tmp2m", cycle, 6, 280, **keys) for cycle in gribs.cycles(2)]
        (folder / f"{process}.grb2").write_bytes(b"".join(messages))
        opened = open_forcing(folder / f"{process}.grb2")
        opened.to_zarr(tmp_path / f"{process}.zarr", consolidated=False)
        copy = open_forcing(tmp_path / f"{process}.zarr")
        assert opened.product == copy.product == open_forcing(copy).product == product


def test_a_folder_in_the_history_makes_no_ice_code():
    data = grid(0.2, "sst").assign_attrs(history="ncks /data/glsea_and_oisst/a.nc", source="glsea/*.nc")
    assert "ice_code" not in open_target(data).lst.attrs
    assert "ice_code" in open_target(data.assign_attrs(source="2010_003_glsea.asc")).lst.attrs


@settings(derandomize=True, deadline=None)
@given(
    calendar=st.sampled_from(["julian", "noleap", "all_leap", "standard"]),
    year=st.sampled_from([1702, 1799, 1850, 1899, 1900, 1903, 1999, 2099, 2150]),
    decoded=st.booleans(),
)
def test_a_date_is_the_same_date_in_any_calendar(calendar, year, decoded):
    units, counts = f"days since {year}-01-01", np.arange(800)
    dates = cftime.num2date(counts, units, calendar)
    time = dates if decoded else ("time", counts, {"units": units, "calendar": calendar})
    opened = open_forcing(xr.Dataset({AIR: ("time", counts / 100, {"units": "degC"})}, {"time": time}))
    real = pd.to_datetime([each.strftime("%Y-%m-%d") for each in dates], errors="coerce")
    np.testing.assert_array_equal(opened.time, real.dropna())
    np.testing.assert_allclose(opened[AIR], counts[real.notna()] / 100, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        *(
            (name, {})
            for name in ("tasmax", "tasmin", "TMAX", "t2m_min", "mx2t", "tn", "minimum_temperature")
        ),
        ("t", {"long_name": "Daily Maximum Air Temperature"}),
        ("t2m", {"long_name": "Mean daily min. temperature"}),
        ("t", {"long_name": "highest temperature of the day"}),
        (AIR, {"description": "Daily Minimum Temperature"}),
        ("tas", {"cell_methods": "time: standard_deviation"}),
    ],
)
def test_an_extreme_is_never_taken_for_the_mean(name, attrs):
    extreme = grid(20, name, standard_name=AIR, **attrs)
    with pytest.raises(GlstError, match="never taken for the mean"):
        open_forcing(extreme)
    with pytest.raises(GlstError, match="never taken for the mean"):
        open_target(extreme[name].assign_attrs(standard_name="sea_surface_temperature"))
    assert series(open_forcing(xr.merge([extreme, grid(10, "mean", standard_name=AIR)])))[0] == 10


@pytest.mark.parametrize(
    ("name", "long_name"),
    [("tas", "Average of the maximum and minimum"), ("t_10min", "10 min mean"), ("t_10_min", "10-min mean")],
)
def test_means_that_only_mention_an_extreme(name, long_name):
    assert series(open_forcing(grid(10, name, standard_name=AIR, long_name=long_name)))[0] == 10


def satellite(flag="quality_level"):
    """The six cells have the levels 0 to 5, and as many degrees."""
    levels = np.arange(6).reshape(1, 2, 3)
    data = grid(273.15 + levels, "lake_surface_water_temperature", "kelvin")
    return data.assign({flag: grid(levels)[AIR].astype("int8").drop_attrs()})


@pytest.mark.parametrize("flag", ["quality_level", "lswt_quality_level"])
@pytest.mark.parametrize(("quality", "least"), [(None, 4), (5, 5), (2, 2), (0, 0)])
def test_values_of_poor_quality_are_dropped(tmp_path, flag, quality, least):
    data = satellite(flag)
    packing = {"dtype": "int16", "_FillValue": -32768, "scale_factor": 0.01, "add_offset": 273.15}
    path = save(data, tmp_path / "a.nc", encoding={"lake_surface_water_temperature": packing})
    expected = np.where(np.arange(6) >= least, np.arange(6), nan)
    turned = data.assign({flag: data[flag].transpose()})
    for source in (path, data, data.chunk(time=3), xr.open_dataset(path), turned):
        opened = open_target(source, quality=quality)
        np.testing.assert_allclose(opened.lst.values.reshape(4, 6), [expected] * 4, atol=1e-4)
    in_run_file = open_target({"path": path, "quality": quality})
    np.testing.assert_allclose(in_run_file.lst[0].values.ravel(), expected, atol=1e-4)


def test_a_bad_pixel_may_hold_anything_and_a_pixel_with_no_level_is_bad(tmp_path):
    data = satellite()
    data.lake_surface_water_temperature[:, 0, 1] = 150
    data.quality_level[:, 1, 1] = 127
    path = save(data, tmp_path / "a.nc", encoding={"quality_level": {"_FillValue": 127}})
    for source in (path, xr.load_dataset(path)):
        np.testing.assert_allclose(open_target(source).lst[0].values.ravel(), [nan] * 5 + [5], atol=1e-4)


def test_each_quality_has_its_own_dask_name(tmp_path):
    path = save(satellite(), tmp_path / "a.nc")
    assert len({open_target(path, quality=each).lst.data.name for each in (0, 3, 4)}) == 3


@pytest.mark.parametrize(
    "hints",
    [
        {"where": {"lake": "erie"}},
        {"dates": "day-first"},
        {"columns": {"date": "time"}},
        {"decimal": ","},
        {"sheet": "one"},
        {"wide": "lst"},
        {"positions": {"a": {"lat": 1, "lon": 2}}},
        {"quality": 0},
        {"totals": "running"},
    ],
)
def test_keys_that_do_not_apply_to_a_grid_are_refused(tmp_path, hints):
    for source in (grid(name="sst"), save(grid(name="sst"), tmp_path / "a.nc")):
        with pytest.raises(GlstError, match=f"`{next(iter(hints))}` does not apply"):
            open_target(source, **hints)


PACKED = {"dtype": "int16", "_FillValue": -32768, "scale_factor": 0.01, "add_offset": 273.15}


@pytest.mark.parametrize(
    ("attrs", "encoding"),
    [
        ({"valid_range": np.int16([-200, 3000])}, PACKED),
        ({"valid_min": np.int16(-200), "valid_max": np.int16(3000)}, PACKED),
        ({"valid_range": np.float32([271.15, 303.15])}, PACKED),
        ({"valid_range": np.int16([-3000, 200])}, PACKED | {"scale_factor": -0.01}),
        ({"valid_range": [271.15, 303.15]}, {"dtype": "float32"}),
        ({"valid_min": 271, "valid_max": 304}, {}),
    ],
)
def test_values_outside_the_valid_range_are_missing(tmp_path, attrs, encoding):
    data = grid(273.15 + np.array([-30, -2, 30, 99]), "sst", "K", **attrs)
    path = save(data, tmp_path / "a.nc", encoding={"sst": encoding})
    for source in (path, xr.load_dataset(path)):
        np.testing.assert_allclose(series(open_target(source), "lst"), [nan, -2, 30, nan], atol=1e-3)


def test_one_end_of_a_valid_range():
    np.testing.assert_equal(series(open_forcing(grid([-9, 0, 9, 50], valid_min=0.0))), [nan, 0, 9, 50])


@pytest.mark.parametrize(
    ("value", "units", "limits"),
    [(10, "degC", np.float32([185, 331])), (283.15, "K", np.int16([-200, 100])), (10, "degC", "0 to 5")],
)
def test_a_range_left_over_from_other_numbers_masks_nothing(value, units, limits):
    np.testing.assert_allclose(series(open_forcing(grid(value, units=units, valid_range=limits))), 10, 1e-5)


@pytest.mark.parametrize(
    "name",
    ["surface_upwelling_longwave_flux_in_air", "surface_net_upward_longwave_flux", "air_temperature_2"],
)
def test_a_variable_of_ones_own_may_resemble_a_canonical_one(name):
    assert series(open_forcing(grid(300, "rlus", "W m-2"), variables={name: "rlus"}), name)[0] == 300


def test_reading_leaves_the_chunk_cache_as_the_user_set_it(tmp_path):
    opened = [open_forcing(save(grid(), tmp_path / f"{index}.nc")) for index in range(8)]
    before = netCDF4.get_chunk_cache()
    netCDF4.set_chunk_cache(12_345_678, 1009, 0.5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda each: each.compute(scheduler="synchronous"), opened))
        assert netCDF4.get_chunk_cache() == (12_345_678, 1009, 0.5)
    finally:
        netCDF4.set_chunk_cache(*before)


@pytest.mark.parametrize("first", [-180, -179.5, 0, 0.5])
@pytest.mark.parametrize("lon", [179.3, 179.8, -179.8, 180.2, -0.2, 0.2])
def test_a_global_grid_has_no_seam(first, lon):
    lons = first + np.arange(360)
    data = grid(((lons - lon + 180) % 360 - 180)[None, None] / 4, lon=lons)  # 0 at the point itself
    for around in (None, xr.Dataset({"lon": [lon], "lat": [41.5]})):
        opened = open_forcing(data, around=around)
        weights = bilinear(opened, np.array([lon]), np.array([41.5]))
        assert weights.sum() == pytest.approx(1)
        assert weights @ opened[AIR][0].values.ravel() == pytest.approx([0], abs=1e-5)


YEAR = hours(365, step="D")
SEASON = (1 - np.cos(2 * np.pi * np.arange(365) / 365)) / 2


@pytest.mark.parametrize(
    ("name", "values", "wrong", "right"),
    [
        ("lst", 25 * SEASON, "degF", "degC"),
        (AIR, 30 * SEASON - 8, "degF", "degC"),
        (SHORTWAVE, 3 + 25 * SEASON, "W m-2", "MJ m-2 day-1"),
        ("wind_speed", 22 - 8 * SEASON, "m s-1", "km h-1"),
    ],
)
def test_wrong_units_that_a_year_makes_plain(name, values, wrong, right):
    opener = open_target if name == "lst" else open_forcing
    with pytest.raises(GlstError, match=f"in a whole year.*probably in {right}"):
        opener(grid(values, name, wrong, YEAR)).compute()
    assert opener(grid(values, name, right, YEAR))[name].notnull().all()
    # A winter may well be so cold, dark or stormy.
    assert opener(grid(values, name, wrong, YEAR).isel(time=slice(60)))[name].notnull().all()
