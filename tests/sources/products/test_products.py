"""CFSR, ERA5, GLSEA, OISST and MODIS, as their users have them."""

import gzip
import pickle
import tarfile
import zipfile

import dask
import gribs
import netCDF4
import numpy as np
import pandas as pd
import ponds
import pyproj
import pytest
import xarray as xr
from distributed import Client
from fields import AIR, LATENT, SHORTWAVE, grid, hours, save, series
from modis_files import appeears
from pyhdf.SD import SD

from glst.errors import GlstError
from glst.mesh.sampling import observations_on_nodes
from glst.sources import open_forcing, open_ice, open_target
from glst.sources.canonical import as_their_products, read_parts
from glst.sources.formats import grib, unpacking
from glst.sources.formats.files import open_all
from glst.sources.hints import Hints

ECMWF = {"history": "2020-01-15 by grib_to_netcdf-2.15.0"}
JOULES = "J m**-2"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GLST_CACHE", str(tmp_path / "cache"))


def write(path, messages):
    path.write_bytes(b"".join(messages))
    return path


def decoded(path, role="forcing", **hints):
    """Each variable's records in canonical units, with their times: for files too sparse to be made daily."""
    return {
        match.name: (piece.convert(piece.stored.values[piece.times.records], 24), piece.times)
        for match, piece in read_parts(as_their_products(open_all([path], None)), role, Hints(**hints))
    }


def running_means(cycle):
    """Dark, but for 600 W m-2 in the last hour of the 12Z cycle."""
    return [100 * (cycle.hour == 12 and step == 6) for step in range(1, 7)]


@pytest.mark.parametrize("step_zero", [False, True])
def test_cfsr_running_means_in_grib(tmp_path, step_zero):
    messages = []
    for cycle in gribs.cycles(1):
        messages += [gribs.message("dswsfc", cycle, 0, 777)] * step_zero
        messages += [
            gribs.message("dswsfc", cycle, step, mean, True)
            for step, mean in enumerate(running_means(cycle), 1)
        ]
    opened = pickle.loads(pickle.dumps(open_forcing(write(tmp_path / "a.grb2", messages))))
    assert opened.time.values == np.datetime64("2020-01-01")
    assert series(opened, SHORTWAVE) == 25


@pytest.mark.parametrize("stamp", ["middle", "end", "forecast_hour", "cfgrib"])
def test_cfsr_running_means_in_netcdf(tmp_path, stamp):
    starts, steps = gribs.cycles(2).repeat(6), np.tile(np.arange(1, 7), 8)
    ends = starts + pd.to_timedelta(steps, "h")
    values = np.ravel([running_means(cycle) for cycle in gribs.cycles(2)])
    data = grid(
        values, "DSWRF_L1_Avg_1", "W m-2", starts + (ends - starts) / 2 if stamp == "middle" else ends
    )
    if stamp == "cfgrib":
        field = data.DSWRF_L1_Avg_1.values.reshape(8, 6, 2, 3)
        attrs = {"units": "W m**-2", "GRIB_stepType": "avg"}
        coords = {
            "time": gribs.cycles(2),
            "step": pd.to_timedelta(steps[:6], "h"),
            "lat": data.lat,
            "lon": data.lon,
        }
        data = xr.Dataset({"sdswrf": (tuple(coords), field, attrs)}, coords, {"GRIB_centre": "kwbc"})
        data.coords["valid_time"] = data.time + data.step
    elif stamp == "forecast_hour":
        data["forecast_hour"] = "time", steps, {"units": "hours"}
    else:
        data["time_bnds"] = ("time", "ntb"), np.column_stack([starts, ends])
        data.time.encoding.update(bounds="time_bnds", units="minutes since 2020-01-01")
    for source in (data, save(data, tmp_path / "a.nc")):
        np.testing.assert_array_equal(series(open_forcing(source), SHORTWAVE), [25, 25])


@pytest.mark.parametrize("pattern", ["{step}", "{cycle:%d%H}-{step}"])
def test_cfsr_in_a_file_for_each_forecast_hour(tmp_path, pattern):
    for cycle in gribs.cycles(2):
        for step, mean in enumerate([777, *running_means(cycle)]):
            with (tmp_path / pattern.format(cycle=cycle, step=step)).open("ab") as file:
                file.write(gribs.message("dswsfc", cycle, step, mean, step > 0))
                file.write(gribs.message("tmp2m", cycle, step, 273.15 + (step or 30)))
    opened = open_forcing(tmp_path / "[0-9]*")
    np.testing.assert_array_equal(series(opened, SHORTWAVE), [25, 25])
    np.testing.assert_allclose(series(opened), [3.5, 3.5], atol=1e-3)


def test_opening_grib_on_a_cluster_decodes_nothing(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(grib._Records, "_decode", lambda _, record: decoded.append(record))
    messages = [gribs.message("tmp2m", cycle, 6, 280, shape=(300, 300)) for cycle in gribs.cycles(4)]
    here = {"processes": False, "n_workers": 1, "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(**here) as own, dask.config.set(scheduler=own):
        assert open_forcing(write(tmp_path / "a.grb2", messages)).sizes["lat"] == 300
    assert not decoded


def test_other_fields_of_a_grib_file_hide_no_weather(tmp_path):
    layer = {"typeOfFirstFixedSurface": 106, "scaleFactorOfFirstFixedSurface": 2}
    others = [{"mean": True, "typeOfStatisticalProcessing": 2}]  # the maximum, and then layers of soil
    others += [layer | {"scaledValueOfFirstFixedSurface": top} for top in (0, 10)]
    messages = [gribs.message("tmp2m", "2020-01-01", 6, 300, **keys) for keys in others]
    messages += [gribs.message("tmp2m", cycle, 6, 278.15) for cycle in gribs.cycles(1)]
    assert series(open_forcing(write(tmp_path / "a.grb2", messages))) == pytest.approx([5], abs=1e-3)
    messages.append(gribs.message("tmp2m", "2020-01-02", 6, 278.15, shape=(3, 3)))
    with pytest.raises(GlstError, match="on two grids"):
        open_forcing(write(tmp_path / "b.grb2", messages))


def test_an_index_without_its_file_is_no_match(tmp_path):
    (tmp_path / "a.grb2.idx").touch()
    with pytest.raises(GlstError, match="No file matches"):
        open_forcing(tmp_path / "a.*")


def test_running_means_of_unknown_length_are_refused():
    with pytest.raises(GlstError, match="neither time bounds nor forecast hours"):
        open_forcing(grid(100, "DSWRF_L1_Avg_1", "W m-2", hours(48)))


def test_a_cycle_without_its_last_mean_loses_its_day(tmp_path):
    messages = [
        gribs.message("lhtfl", cycle, step, 40, True) for cycle in gribs.cycles(2) for step in (3, 5, 6)
    ]
    opened = open_forcing(write(tmp_path / "a.grb2", messages[:-1]))
    np.testing.assert_array_equal(series(opened, LATENT), [40, np.nan])


def test_both_winds_of_one_message_and_no_spin_up(tmp_path):
    messages = [
        gribs.together(
            gribs.message("u", cycle, step, 3 + 50 * (step == 0)), gribs.message("v", cycle, step, 4)
        )
        for cycle in gribs.cycles(1)
        for step in range(7)
    ]
    opened = open_forcing(write(tmp_path / "wnd10m.grb2", messages))
    np.testing.assert_allclose(
        [series(opened, f"{way}ward_wind") for way in ("east", "north")], [[3], [4]], 1e-6
    )


def test_fluxes_at_the_shore_come_from_water_cells(tmp_path):
    land, shape = np.arange(6) >= 2, (2, 6)
    messages = [gribs.message("land", "2020-01-01", 0, land, shape=shape)]
    for cycle in gribs.cycles(1):
        messages.append(gribs.message("lhtfl", cycle, 6, np.where(land, 8, 72), True, shape))
        messages.append(gribs.message("dswsfc", cycle, 6, [np.nan, 64, 0, 0, 0, 0], True, shape))
    opened = open_forcing(write(tmp_path / "a.grb2", messages))
    np.testing.assert_allclose(opened[LATENT][0, 0], [72, 72, 72, 72, 8, 8], 1e-6)
    np.testing.assert_array_equal(opened[SHORTWAVE][0, 0], [np.nan, 64, 0, 0, 0, 0])


def test_a_change_of_grid_gives_one_record(tmp_path):
    def plane(lat, lon, time):
        return grid(np.add.outer(lat, lon)[None] + 50, lat=lat, lon=lon, time=[time])

    fine = plane(np.arange(41, 42.1, 0.2), np.arange(-83, -80.9, 0.2), "2011-01-01")
    paths = [
        save(plane([41, 42], [-83, -82, -81], "2010-12-31"), tmp_path / "a.nc"),
        save(fine, tmp_path / "b.nc"),
    ]
    np.testing.assert_allclose(open_forcing(paths)[AIR], np.repeat(fine[AIR].values, 2, 0), atol=1e-4)
    with pytest.raises(GlstError, match="different grids"):
        open_target(paths, variables={"lst": AIR})


def test_era5_totals_are_of_one_hour_whatever_the_sampling():
    stamps = hours(8, "2020-01-01T03", "3h")
    latent = grid(-180_000, "slhf", JOULES, stamps, standard_name=LATENT)
    others = [grid(360_000, "ssrd", JOULES, stamps), grid(-1e-4, "e", "m of water equivalent", stamps)]
    opened = open_forcing(xr.merge([latent, *others, grid(2e-4, "tp", "m", stamps)]).assign_attrs(ECMWF))
    assert {name: float(series(opened, name)[0]) for name in opened} == pytest.approx(
        {SHORTWAVE: 100, LATENT: 50, "lwe_water_evaporation_rate": 2.4, "lwe_precipitation_rate": 4.8}
    )
    assert series(open_forcing(latent.slhf, variables={LATENT: "slhf"}), LATENT) == 50


def test_era5_totals_end_at_their_stamp_across_files(tmp_path):
    data = grid(864_000 * (np.arange(49) == 24), "ssrd", JOULES, hours(49))
    for index, part in enumerate((slice(24), slice(24, None))):
        save(data.isel(time=part), tmp_path / f"{index}.nc")
    opened = open_forcing(tmp_path / "*.nc").sel(time="2020")
    np.testing.assert_allclose(series(opened, SHORTWAVE), [10, 0])


@pytest.mark.parametrize(("centre", "expected"), [("ecmf", 30), ("kwbc", -30), ("edzw", None)])
def test_the_centre_and_not_the_name_gives_a_flux_its_sign(centre, expected):
    data = grid(
        -30,
        "avg_slhtf",
        "W m**-2",
        hours(4, "2020-01-01T06", "6h"),
        standard_name=LATENT,
        GRIB_stepType="avg",
    )
    data.attrs["GRIB_centre"] = centre
    if expected:
        assert series(open_forcing(data), LATENT)[0] == expected
    else:
        with pytest.raises(GlstError, match="no weather is recognised"):
            open_forcing(data)


def test_era5_by_forecast_start_and_hour():
    coords = {"forecast_initial_time": hours(5, "2019-12-31T18", "12h"), "forecast_hour": np.arange(1, 13)}
    hour = np.arange(-5, 55).reshape(5, 12, 1, 1)
    data = xr.Dataset({"MSLHF": ((*coords, "lat", "lon"), -hour, {"units": "W m**-2"})}, coords)
    opened = open_forcing(data.assign_coords(lat=[42], lon=[-83]))
    np.testing.assert_allclose(series(opened, LATENT), [np.nan, 12.5, 36.5, np.nan], 1e-6)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (grid(4e5, "ssrd", JOULES), "'J m-2 day-1' for the total of a whole day, or 'J m-2 h-1'"),
        (grid(4e5, "ssrd", JOULES, hours(4, "2020-01-01T12", "D")), "only 1 h of each day"),
        (grid(4e5, "ssrd", JOULES, hours(4, "2020-01-01T12", "12h")), "only 2 h of each day"),
        (grid(280, "t2m", "K", hours(4, "2020-01-01T12", "D")), "only one instant of each day"),
        (grid(-50, "slhf", "W m-2", standard_name=LATENT), "no weather is recognised"),
    ],
)
def test_era5_that_would_mislead(data, message):
    with pytest.raises(GlstError, match=message):
        open_forcing(data.assign_attrs(ECMWF)).compute()


def test_daily_era5_with_stated_units_keeps_its_days():
    opened = open_forcing(grid([36e4, 72e4, 0, 0], "ssrd", JOULES), units={"ssrd": "J m-2 h-1"})
    np.testing.assert_allclose(opened[SHORTWAVE].sel(time="2020-01-02"), 200)


def test_final_and_preliminary_era5_are_merged(tmp_path):
    parts = [grid(values, "t2m", "K") for values in ([280, 281, np.nan, np.nan], [np.nan, np.nan, 282, 283])]
    data = xr.concat(parts, pd.Index([1, 5], name="expver")).transpose("time", ...)
    packing = {"dtype": "int16", "_FillValue": -32767, "scale_factor": 0.001, "add_offset": 280}
    opened = open_forcing(save(data, tmp_path / "a.nc", encoding={"t2m": packing}))
    np.testing.assert_allclose(series(opened), [6.85, 7.85, 8.85, 9.85], atol=1e-3)


def test_packed_files_equal_their_members(tmp_path):
    stamps = hours(49)
    members = [
        save(each.rename(time="valid_time"), tmp_path / f"data_stream-oper_stepType-{kind}.nc")
        for kind, each in {
            "instant": grid(280, "t2m", "K", stamps),
            "accum": grid(36e4, "ssrd", JOULES, stamps),
        }.items()
    ]
    with (
        zipfile.ZipFile(tmp_path / "era5.nc", "w") as zipped,
        tarfile.open(tmp_path / "a.tgz", "w:gz") as tar,
    ):
        for member in members:
            zipped.write(member, f"../{member.name}")
            tar.add(member)
            member.with_suffix(".gz").write_bytes(gzip.compress(member.read_bytes()))
        zipped.writestr("README.txt", "words")
    for packed in ("era5.nc", "a.tgz", "*.gz"):
        xr.testing.assert_equal(open_forcing(tmp_path / packed), open_forcing(members))


@pytest.mark.parametrize("name", ["a.zip", "a.nc.gz"])
def test_expansion_is_limited(tmp_path, monkeypatch, name):
    monkeypatch.setattr(unpacking, "_ALWAYS_ALLOWED_BYTES", 0)
    content = b"x" * 2**23
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("a.nc", content)
    (tmp_path / "a.nc.gz").write_bytes(gzip.compress(content))
    with pytest.raises(GlstError, match="unpacks to more than"):
        open_forcing(tmp_path / name)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.stat().st_size]


def test_real_era5_in_the_old_layout(real_data):
    path = real_data / "formats/era5/ERA5_example_data.nc"
    plain = xr.load_dataset(path).sortby("latitude")
    opened = open_forcing(path).sel(time="2017")
    np.testing.assert_allclose(opened[AIR], plain.t2m.coarsen(time=24).mean() - 273.15, atol=1e-3)
    sunshine = plain.ssrd[1:].coarsen(time=24, boundary="trim").sum() / 86_400
    np.testing.assert_allclose(opened[SHORTWAVE][:-1], sunshine, atol=1e-3)
    assert opened[SHORTWAVE][-1].isnull().all()
    assert len(opened) == 5


def test_real_era5_in_the_new_layout(real_data):
    accum, instant = (
        real_data / f"formats/era5/data_stream-oper_stepType-{k}.nc" for k in ("accum", "instant")
    )
    plain, records = xr.load_dataset(accum), decoded(accum)
    np.testing.assert_allclose(records[LATENT][0], plain.slhf / -3600, rtol=1e-6)
    np.testing.assert_allclose(
        records["surface_net_downward_longwave_flux"][0], plain["str"] / 3600, rtol=1e-6
    )
    assert records[LATENT][0].mean() > 0  # the sea loses heat
    np.testing.assert_allclose(
        open_target(instant).lst, xr.load_dataset(instant).sst[:, ::-1] - 273.15, atol=1e-4
    )
    with pytest.raises(GlstError, match="14 days apart"):
        open_forcing([accum, instant])


def test_real_grib(real_data):
    folder = real_data / "formats"
    options = {"engine": "cfgrib", "indexpath": "", "decode_timedelta": True}
    plain = xr.load_dataset(folder / "cfsr/gdas_tmp2m.grib2", **options).t2m[:, 1:]
    values, times = decoded(folder / "cfsr/gdas_tmp2m.grib2")[AIR]
    np.testing.assert_allclose(values, plain.values.reshape(12, 94, 192) - 273.15, atol=1e-4)
    assert (times.stamps + np.timedelta64(1, "s") == plain.valid_time.values.ravel()).all()
    with pytest.raises(GlstError, match="no day is evenly covered"):
        open_forcing(folder / "cfsr/gdas_tmp2m.grib2")

    flux = folder / "grib/ncep_flux_not_cfsr.grb"
    plain, records = (
        xr.load_dataset(flux, filter_by_keys={"typeOfLevel": "surface"}, **options),
        decoded(flux),
    )
    extremes = ["daily_maximum_air_temperature", "daily_minimum_air_temperature"]
    assert list(records) == [*extremes, "lwe_precipitation_rate", "surface_air_pressure"]
    np.testing.assert_allclose(records["lwe_precipitation_rate"][0][0], 86_400 * plain.prate, rtol=1e-5)
    np.testing.assert_allclose(records["surface_air_pressure"][0][0], plain.sp)
    with pytest.raises(GlstError, match="only 12 h of each day"):
        open_forcing(flux)


def test_real_ncar_subset(real_data):
    path, variables = real_data / "formats/cfsr/flxf06.gdas.1979.grb2.nc", {SHORTWAVE: "CSDSF_L1_FcstAvg"}
    values, times = decoded(path, variables=variables)[SHORTWAVE]
    with netCDF4.Dataset(path) as file:
        np.testing.assert_array_equal(values, file["CSDSF_L1_FcstAvg"][:])
    assert (times.stamps[1], times.seconds[1]) == (np.datetime64("1979-02-15"), 28 * 86_400)
    for hints in ({}, {"variables": variables}):
        with pytest.raises(GlstError, match="such as months"):
            open_forcing(path, **hints)


def test_real_oisst_and_ice(real_data):
    path = real_data / "formats/oisst/oisst-avhrr-v02r01.20211025.nc"
    plain = xr.load_dataset(path).isel(zlev=0).roll(lon=720)
    assert open_target(path).time.values == np.datetime64("2021-10-25")
    np.testing.assert_allclose(open_target(path).lst, plain.sst, atol=1e-5)
    np.testing.assert_allclose(open_ice(path).ice_concentration, 100 * plain.ice, atol=1e-4)

    path = real_data / "formats/glsea/2023_305_glsea_ice.nc"
    with netCDF4.Dataset(path) as file:
        stored = file["ice_concentration"][:].filled(np.nan)
    assert (stored < 0).sum() == 1
    np.testing.assert_array_equal(open_ice(path).ice_concentration, np.where(stored < 0, np.nan, stored))
    for each in (real_data / "formats/glsea").glob("*_sst.nc"):
        assert open_target(open_target(each)).lst.ice_code == 0.2


def test_glsea_text_grid(tmp_path):
    header = "ncols 2\nnrows 2\nxllcorner -10288921.955\nyllcorner 4676874.158\ncellsize 1800\n"
    (tmp_path / "2020_032_glsea.asc").write_text(header + "NODATA_value -9999\n255 99.085\n3.5 0.0\n")
    water, ice = open_target(tmp_path / "*.asc"), open_ice(tmp_path / "*.asc")
    np.testing.assert_allclose(water.lst.sel(time="2020-02-01"), [[3.5, 0], [np.nan, 0.2]])
    np.testing.assert_allclose(ice.ice_concentration[0], [[0, 0], [np.nan, 85]])
    np.testing.assert_allclose([water.lon[0], water.lat[0]], [-92.4189, 38.8807], atol=1e-4)


def test_real_modis_tile(real_data):
    [path] = (real_data / "formats/mod11a1").iterdir()
    file, opened = SD(str(path)), open_target(path)
    passes = []
    for when in ("Day", "Night"):
        stored, quality = file.select(f"LST_{when}_1km")[:], file.select(f"QC_{when}")[:]
        bits = np.unpackbits(quality[..., None], axis=-1)
        bad = bits[..., 6] | (bits[..., 2] & bits[..., 3]) | bits[..., 0] | (stored == 0)
        passes.append(np.where(bad, np.nan, stored * 0.02 - 273.15))
    assert opened.time.values == np.datetime64("2021-08-15")
    assert opened.lst.count() > 1000
    np.testing.assert_allclose(opened.lst[0], np.mean(passes, axis=0), atol=1e-4)
    corner = pyproj.Proj("+proj=sinu +R=6371007.181")(
        -7783653.638 + 463.31, 4447802.079 - 463.31, inverse=True
    )
    np.testing.assert_allclose([opened.lon[0, 0], opened.lat[0, 0]], corner, atol=1e-5)


def test_appeears_keeps_its_dates_and_land_reaches_no_node(tmp_path):
    path = appeears(tmp_path / "MOD11A1.061_1km_aid0001.nc")
    for source in (path, xr.load_dataset(path)):
        observed = observations_on_nodes(open_target(source), ponds.mesh()).compute()
        assert observed.time.values[0] == np.datetime64("2020-07-01")
        assert observed[:, 0].count() > 10
        np.testing.assert_allclose(observed[:, 0].dropna("node"), 10.01, atol=1e-3)
        assert observed[:, 1].isnull().all()  # the night's error is over 2 K


def test_appeears_of_eight_day_means_is_refused(tmp_path):
    with pytest.raises(GlstError, match="means of eight days"):
        open_target(appeears(tmp_path / "MOD11A2.061_1km_aid0001.nc"))


@pytest.mark.parametrize("label", ["MS", "ME"])
def test_monthly_means_with_no_bounds_are_no_target(label):
    with pytest.raises(GlstError, match="such as months"):
        open_target(grid(5, "sst", time=hours(12, step=label)))
    assert open_target(grid(5, "sst", time=hours(12, "2020-01-01T12", label))).sizes["time"] == 12


def test_cfsr_that_a_tool_has_converted(tmp_path):
    stated = {"variables": {SHORTWAVE: "DSWRF_surface"}}
    data = grid(
        np.ravel([running_means(cycle) for cycle in gribs.cycles(2)]),
        "DSWRF_surface",
        "W/m^2",
        hours(48, "2020-01-01T01"),
    )
    for wrong, message in [(data, "keep only 00, 06"), (data.coarsen(time=24).mean(), "made daily")]:
        with pytest.raises(GlstError, match=message):
            open_forcing(wrong, **stated)
    np.testing.assert_array_equal(
        series(open_forcing(data.isel(time=slice(5, None, 6)), **stated), SHORTWAVE), [25, 25]
    )


def test_daily_era5_in_a_file_for_each_day(tmp_path):
    data = xr.merge(
        [grid([280, 281, 282, 283], "t2m", "K"), grid([-1, -2, -3, -4], "mslhf", "W m-2")]
    ).assign_attrs(ECMWF)
    paths = [save(data.isel(time=[day]), tmp_path / f"{day}.nc") for day in range(4)]
    xr.testing.assert_equal(open_forcing(paths), open_forcing(data))


def test_a_land_mask_for_one_grid_of_two_is_refused(tmp_path):
    first = xr.merge([grid(9, LATENT, "W m-2", ["2010-12-31"]), grid(0, "lsm", "1", ["2010-12-31"])])
    second = grid(9, LATENT, "W m-2", ["2011-01-01"], lat=(41, 41.5, 42))
    with pytest.raises(GlstError, match="only some have a land mask"):
        open_forcing([save(first, tmp_path / "a.nc"), save(second, tmp_path / "b.nc")])
