import logging
import pickle
import shutil

import dask
import netCDF4
import numpy as np
import pytest
import xarray as xr
from fields import AIR, LATENT, SHORTWAVE, grid, hours, save, series
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from glst.errors import GlstError
from glst.sources import Source, open_depth, open_forcing, open_target
from glst.sources.formats import blocks


def test_fahrenheit_in_another_order_equals_kelvin(tmp_path):
    wind = grid(5, "wind_speed", "m s**-1")
    kelvin = xr.merge([grid([273.15, 283.15, 293.15, 233.15], "t2m", "K", standard_name=AIR), wind])
    fahrenheit = xr.merge([wind, grid([32, 50, 68, -40], units="degF")])
    one, other = (open_forcing(save(ds, tmp_path / f"{i}.nc")) for i, ds in enumerate([kelvin, fahrenheit]))
    assert list(one) == list(other) == [AIR, "wind_speed"]
    xr.testing.assert_allclose(one, other, atol=1e-5)
    np.testing.assert_allclose(series(other), [0, 10, 20, -40], atol=1e-5)
    assert (other[AIR].dtype, other[AIR].attrs, other.time.dtype) == ("float32", {"units": "degC"}, "M8[ns]")


@pytest.mark.parametrize(
    ("name", "units", "value", "expected"),
    [
        (AIR, "degK", 280.15, 7),
        (AIR, "degree_C", 7, 7),
        (AIR, "°F", 41, 5),
        ("wind_speed", "knots", 36, 18.52),
        ("wind_speed", "km/h", 36, 10),
        ("cloud_area_fraction", "(0 - 1)", 0.4, 40),
        ("relative_humidity", "percent", 40, 40),
        ("surface_air_pressure", "mb", 1000, 1e5),
        ("lwe_precipitation_rate", "kg m-2 s-1", 1e-4, 8.64),
        ("lwe_precipitation_rate", "m/day", 0.002, 2),
        (SHORTWAVE, "W m**-2", 200, 200),
        (SHORTWAVE, "W.m-2", 200, 200),
        (SHORTWAVE, "W.m^-2", 200, 200),
        (SHORTWAVE, "W m\N{MINUS SIGN}2", 200, 200),
        (SHORTWAVE, "MJ.m-2.day-1", 8.64, 100),
        ("wind_speed", "m.s-1", 3, 3),
        ("lwe_precipitation_rate", "kg.m-2.s-1", 1e-4, 8.64),
        *((AIR, units, 7, 7) for units in ("oC", "ºC", "˚C", "℃", "deg. C", "deg.C")),
        (SHORTWAVE, "MJ m-2 day-1", 8.64, 100),
    ],
)
def test_units(name, units, value, expected):
    np.testing.assert_allclose(open_forcing(grid(value, name, units))[name], expected, rtol=1e-6)


def test_only_a_standard_name_turns_a_flux_round():
    downward = grid(-50, "q", "W m-2", standard_name="surface_downward_latent_heat_flux")
    assert series(open_forcing(downward), LATENT)[0] == 50
    assert series(open_forcing(downward, variables={LATENT: "q"}), LATENT)[0] == 50
    bare = grid(-50, "slhf", "W m-2")
    assert series(open_forcing(bare, variables={LATENT: "slhf"}), LATENT)[0] == -50
    assert (
        series(open_forcing(bare, variables={"surface_downward_latent_heat_flux": "slhf"}), LATENT)[0] == 50
    )


@given(
    west=st.integers(-180, 179),
    convention=st.sampled_from([0, -180]),
    falling=st.booleans(),
    dims=st.permutations(["time", "latitude", "longitude"]),
    minute=st.integers(0, 1439),
    shuffle=st.permutations(range(4)),
)
def test_every_layout_gives_the_same_dataset(west, convention, falling, dims, minute, shuffle):
    expected = grid(np.arange(24).reshape(4, 2, 3), lon=west + np.arange(3))
    laid = expected.assign_coords(
        lon=(expected.lon - convention) % 360 + convention, time=expected.time + np.timedelta64(minute, "m")
    )
    laid = laid.sortby("lon").sortby("lat", ascending=not falling).isel(time=list(shuffle))
    laid = laid.rename(lat="latitude", lon="longitude").transpose(*dims).expand_dims(height=[2.0])
    xr.testing.assert_equal(open_forcing(laid), expected)


def test_global_grid_loses_its_repeated_meridian():
    opened = open_forcing(grid([[[0, 9, 18, 27, 0]]], lon=[0, 90, 180, 270, 360]))
    assert opened.lon.values.tolist() == [-180, -90, 0, 90]
    assert opened[AIR].values[0, 0].tolist() == [18, 27, 0, 9]


@given(
    step=st.sampled_from([1, 3, 6]), lost=st.sets(st.integers(0, 15), max_size=3), chunk=st.integers(1, 30)
)
def test_daily_means_count_their_samples(step, lost, chunk):
    per_day = 24 // step
    values = np.random.default_rng(chunk).uniform(0, 20, 6 * per_day)
    values[-1] = np.nan
    data = grid(values, time=hours(values.size, step=f"{step}h")).drop_isel(time=np.array(list(lost), int))
    values[sorted(lost)] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "CHUNK_BYTES", 24 * chunk)
        opened = open_forcing(data)
    np.testing.assert_allclose(series(opened), values.reshape(6, -1).mean(axis=1), rtol=1e-6)


def test_files_may_differ_in_time_step(tmp_path):
    save(grid(np.arange(24), time=hours(24)), tmp_path / "c.nc")
    save(grid([1, 2, 3, 6], time=hours(4, "2020-01-02", "6h")), tmp_path / "b.nc")
    save(grid([7, 8], time=["2020-01-03T12", "2020-01-05T12"]), tmp_path / "a.nc")
    opened = open_forcing(tmp_path / "*.nc")
    assert opened.time.dt.day.values.tolist() == [1, 2, 3, 5]
    np.testing.assert_allclose(series(opened), [11.5, 3, 7, 8])


def test_a_mean_stamped_at_its_end_belongs_to_the_day_before(tmp_path):
    data = grid([1, 2], time=["2020-01-02", "2020-01-03"])
    data["span"] = ("time", "ends"), np.stack([data.time - np.timedelta64(1, "D"), data.time], axis=1)
    data.time.encoding.update(bounds="span", units="days since 2020-01-01")
    for source in (data, save(data, tmp_path / "a.nc")):
        assert open_forcing(source).time.dt.day.values.tolist() == [1, 2]


def test_each_file_has_its_own_packing_and_units(tmp_path):
    packing = {"dtype": "int16", "_FillValue": -32768, "scale_factor": 0.001}
    cold = grid([250, 270, np.nan, 260], units="K")
    warm = grid([50, 68], units="degF", time=["2020-01-05", "2020-01-06"], lat=(42.00001, 41.00001))
    save(cold, tmp_path / "cold.nc", encoding={AIR: {**packing, "add_offset": 260}}, format="NETCDF3_CLASSIC")
    save(warm, tmp_path / "warm.nc", encoding={AIR: {**packing, "add_offset": 60}})
    grid(3, "wind_speed", "m/s").to_zarr(tmp_path / "wind.zarr", zarr_format=2)
    opened = pickle.loads(pickle.dumps(open_forcing([tmp_path / "*.nc", tmp_path / "wind.zarr"])))
    np.testing.assert_allclose(series(opened), [-23.15, -3.15, np.nan, -13.15, 10, 20], atol=1e-3)
    np.testing.assert_equal(series(opened, "wind_speed"), [3, 3, 3, 3, np.nan, np.nan])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (grid(time=["2020-01-04T12", "2020-01-05T12"]), r"2020-01-04 twice, in .*a.nc and .*b.nc"),
        (grid(time=["2020-01-04"], lat=(41.1, 42.1)), "2020-01-04 twice, on different grids"),
    ],
)
def test_files_that_disagree(tmp_path, second, message):
    with pytest.raises(GlstError, match=message):
        open_forcing([save(grid(), tmp_path / "a.nc"), save(second, tmp_path / "b.nc")])


@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_cut_off_netcdf3(tmp_path, unlimited):
    whole = save(grid(), tmp_path / "a.nc", format="NETCDF3_CLASSIC", unlimited_dims=unlimited)
    (tmp_path / "b.nc").write_bytes(whole.read_bytes()[:-16])
    with pytest.raises(GlstError, match="cut off"):
        open_forcing(tmp_path / "b.nc")


@pytest.mark.parametrize(
    ("start", "message"), [(b"GRIB", "cut off"), (b"PK\3\4", "cannot be unpacked"), (b"<html>", "download")]
)
def test_other_formats(tmp_path, start, message):
    (tmp_path / "a.nc").write_bytes(start)
    with pytest.raises(GlstError, match=message):
        open_forcing(tmp_path / "a.nc")


@pytest.mark.parametrize(
    ("source", "hints", "message"),
    [
        (grid(units=""), {}, r"no units. Write `units: \{air_temperature"),
        (grid(units="furlongs"), {}, "cannot be converted to degC"),
        (grid(units="wibble"), {}, "not known units"),
        (grid(1e5, SHORTWAVE, "J m**-2"), {}, "accumulated"),
        (grid(name="temp"), {}, r"\(temp\).*variables: \{air_temperature"),
        (grid(name="tasmax", standard_name=AIR, cell_methods="time: maximum"), {}, "no weather"),
        (grid(name="sst"), {}, "no weather"),
        (xr.merge([grid(), grid(name="t", standard_name=AIR)]), {}, "both"),
        (grid(), {"variables": {"air_temprature": AIR}}, "misspelling of 'air_temperature'"),
        (grid(name="t2m"), {"variables": {"air_temp": "t2m"}}, "misspelling of 'air_temperature'"),
        (grid(name="t2m"), {"variables": {"t2m": AIR}}, "canonical name comes first"),
        (grid(), {"variables": {AIR: "t2m"}}, "no variable 't2m'"),
        (grid(), {"units": {"t2m": "K"}}, "no variable 't2m'"),
        (grid(), {"unit": {AIR: "K"}}, "`unit` is not a known key.*units"),
        (grid().expand_dims(level=[850, 1000]), {}, "2 values along 'level'"),
        (grid().drop_vars(["lat", "lon"]), {}, "with its coordinates"),
        (grid(lat=(4e6, 5e6)), {}, "not in degrees"),
        (grid().rename(lat="y", lon="x"), {}, "no `grid_mapping`"),
        (grid().assign_coords(time=range(4)), {}, "does not hold a date"),
        (grid().sel(time=slice("2021", None)), {}, "no values"),
        (grid(time=hours(4, step="MS")), {}, "monthly"),
        (grid(time=hours(5)), {}, "no day is evenly covered"),
        ("https://example.invalid/a.nc", {}, "remote"),
        ("absent/*.nc", {}, "No file matches"),
        ({"path": grid()}, {}, "xarray object by itself"),
    ],
)
def test_refusals(source, hints, message):
    with pytest.raises(GlstError, match=message):
        open_forcing(source, **hints)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (grid(283.15), r"air_temperature holds 283.15, which is impossible in degC.*`units:"),
        (grid(10, units="K"), "holds 10, which is impossible in K"),
        (grid([1, -999, 2, 3]), r"missing: \[-999\]"),
        (grid(999, SHORTWAVE, "W m-2"), "holds 999"),
        (grid(0.7, "relative_humidity", "%", hours(30, step="D")), "it is a fraction"),
    ],
)
def test_impossible_values(data, message):
    with pytest.raises(GlstError, match=message):
        open_forcing(data).compute()


def test_stated_units_and_missing_codes():
    opened = open_forcing(grid([283.15, -999.9, 273.15, 273.15]), units={AIR: "K"}, missing=[-999.9])
    np.testing.assert_allclose(series(opened), [10, np.nan, 0, 0], atol=1e-5)


def test_roles_share_a_source(caplog):
    data = xr.merge([grid(), grid(4, "sst", "Celsius"), grid(2, "snow", "kg  m**-2")])
    with caplog.at_level(logging.INFO):
        assert list(open_forcing(data)) == [AIR]
    assert caplog.messages == ["xarray Dataset: not recognised, so not used: snow"]
    assert series(open_target(data), "lst")[0] == 4
    variables = {"swe": "snow", "lst": AIR}
    assert list(open_forcing(data, variables=variables)) == ["swe"]
    assert series(open_target(data, variables=variables), "lst")[0] == 10
    with pytest.raises(GlstError, match="but no target"):
        open_target(data, variables={"water": "snow"})


def test_opening_again_changes_and_computes_nothing(tmp_path):
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    path = save(xr.merge([grid(280, units="K"), grid(2, "snow", "kg  m**-2")]), tmp_path / "a.nc")
    with dask.config.set(scheduler=refuse):
        once = open_forcing(path, variables={"swe": "snow", AIR: AIR})
        twice = open_forcing(once)
    xr.testing.assert_identical(once, twice)
    assert (twice.swe.units, twice.source) == ("kg m-2", str(path))
    assert open_forcing(once.sel(time="2020-01-02", lat=42)).swe.shape == (1, 1, 3)
    with pytest.raises(GlstError, match="impossible"):
        open_forcing(once.assign({AIR: (once[AIR] + 273.15).assign_attrs(units="degC")})).compute()


def test_chunks_follow_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "CHUNK_BYTES", 24 * 10)
    path = save(grid(time=hours(20, step="D")), tmp_path / "a.nc", encoding={AIR: {"chunksizes": (4, 1, 1)}})
    assert open_forcing(path)[AIR].chunks == ((8, 8, 4), (2,), (3,))


def test_a_changed_file_has_another_dask_name(tmp_path):
    names = [open_forcing(save(grid(), tmp_path / "a.nc"))[AIR].data.name]
    names.append(open_forcing(tmp_path / "a.nc")[AIR].data.name)
    names.append(open_forcing(save(grid(11), tmp_path / "a.nc"))[AIR].data.name)
    assert names[0] == names[1] != names[2]


def test_lone_arrays():
    depth = grid([[[1, 2, 3]]], "h", "ft", time=["2020"]).h
    np.testing.assert_allclose(open_depth(depth).depth, [[0.3048, 0.6096, 0.9144]] * 2)
    with pytest.raises(GlstError, match="positive up"):
        open_depth(depth.assign_attrs(positive="up"))
    with pytest.raises(GlstError, match="no lake temperature"):
        open_target(grid()[AIR])


def test_source_forms():
    assert Source.model_validate("files").entry == "files"
    assert Source.model_validate("a/*.nc") == Source(path="a/*.nc")
    for bad in ({}, {"path": "a", "entry": "files"}, {"entry": "nowhere"}, {"path": "a", "unit": {}}):
        with pytest.raises(ValidationError):
            Source.model_validate(bad)


def test_paths_are_relative_to_a_folder_named_like_a_glob(tmp_path, monkeypatch):
    for name, value in {"run[1]": 1, "run1": 2}.items():
        (tmp_path / name).mkdir()
        save(grid(value), tmp_path / name / "a[x].nc")
    monkeypatch.setenv("HOME", str(tmp_path / "run1"))
    for path, value in {"*.nc": 1, "a[x].nc": 1, "~/*.nc": 2}.items():
        assert series(open_forcing(Source(path=[path]).relative_to(tmp_path / "run[1]")))[0] == value


def test_glsea_with_the_old_header_and_a_false_corner(real_data, tmp_path):
    path = shutil.copyfile(real_data / "formats/glsea/2018_200_glsea_sst.nc", tmp_path / "a.nc")
    with netCDF4.Dataset(path, "a") as file:
        expected = file["sst"][:].filled(np.nan)
        file["sst"][0, 0, -1], expected[0, 0, -1] = -1e8, np.nan
    target = open_target(path)
    np.testing.assert_array_equal(target.lst, expected)
    forcing = open_forcing(real_data / "summer/weather.nc")
    assert np.intersect1d(target.time, forcing.time) == np.datetime64("2018-07-19")


def test_glsea_keeps_its_ice_code(real_data):
    winter = open_target(real_data / "formats/glsea/*_sst.nc").lst.sel(time="2010-01-03").values
    assert (winter == np.float32(0.2)).sum() / np.isfinite(winter).sum() == pytest.approx(0.29, abs=0.01)


def test_six_hourly_zarr_equals_plain_xarray(real_data):
    path = real_data / "formats/ncep_r1_air.zarr"
    plain = xr.open_zarr(path, chunks=None).air.load().coarsen(time=4).mean().sortby("lat") - 273.15
    np.testing.assert_allclose(open_forcing(path, variables={AIR: "air"})[AIR], plain, atol=1e-4)
