"""Each entry's values, against a server whose fields are known."""

import numpy as np
import pytest
from archive_requests import BOX, LATENT, assert_known, read
from archive_server import SHORE

import glst
from glst.archives import fetch
from glst.archives.reanalyses import Era5
from glst.errors import GlstError

SEVEN = {
    "air_temperature": 5,
    "eastward_wind": 3,
    "northward_wind": -4,
    "surface_downwelling_longwave_flux_in_air": 300,
    "surface_downwelling_shortwave_flux_in_air": 150,
    LATENT: 60,
    "surface_upward_sensible_heat_flux": 30,
}
MORE = {
    "cloud_area_fraction": 40,
    "dew_point_temperature": 1,
    "lwe_precipitation_rate": 20,
    "lwe_water_evaporation_rate": 12,
    "surface_air_pressure": 99_000,
    "surface_net_downward_longwave_flux": -50,
    "surface_net_downward_shortwave_flux": 140,
}


def test_cfsr_is_one_record_across_the_change_of_grid(server):
    weather = read("cfsr", box=BOX, period="2010-12-30/2011-01-02")
    assert list(weather) == list(SEVEN)
    assert weather.sizes["time"] == 4
    np.testing.assert_allclose(np.diff(weather.lon), 360 / 1760)
    for name, usual in SEVEN.items():
        assert_known(weather[name], usual)
    assert (
        len(server.asked("d093001/2010/"))
        == len(server.asked("d094001/2011/")) - len(server.asked("201107"))
        == 7
    )


@pytest.mark.parametrize("period", ["1979-01-01", "2011-03-31/2011-04-01"])
def test_cfsr_on_its_first_day_and_across_the_renaming(server, period):
    assert_known(read("cfsr", box=BOX, period=period, variables="air_temperature").air_temperature, 5)


def test_era5_agrees_with_cfsr_in_name_and_sign_and_has_more(server):
    assert list(glst.catalog().era5.to_dask()) == list(SEVEN)
    weather = read("era5", box=BOX, period="2020-02", variables=[*SEVEN, *MORE])
    assert weather.sizes["time"] == 29
    for name, usual in (SEVEN | MORE).items():
        assert_known(weather[name], usual)


@pytest.mark.parametrize(("entry", "month"), [("cfsr", "2010-12"), ("cfsr", "2011-01"), ("era5", "2011-01")])
def test_heat_fluxes_at_the_shore_come_from_water(server, entry, month):
    def at_shore(**more):
        flux = read(entry, box=[-84, 45.4, -83.9, 45.6], period=month, variables=[LATENT], **more)[LATENT]
        return flux.interp(lat=SHORE, lon=-84).isel(time=0).item()

    assert at_shore() == pytest.approx(60.2, abs=0.2)
    assert at_shore(land_mask=False) > 80


def test_a_lake_that_the_mask_lacks_keeps_the_flux_of_land(server, caplog):
    assert_known(read("era5", box=[-84, 50, -84, 50], period="2011-01", variables=[LATENT])[LATENT], 260)
    assert "those of land" in caplog.text


def test_a_mask_on_another_grid_is_refused(server, monkeypatch):
    water = Era5.water
    monkeypatch.setattr(Era5, "water", lambda *given: (at := water(*given)).assign_coords(lon=at.lon + 0.1))
    with pytest.raises(GlstError, match=r"another grid.*land_mask: false"):
        read("era5", box=[-84, 45.6, -84, 45.6], period="2011-01", variables=[LATENT])


def test_a_missing_mask_is_not_passed_over(server):
    server.faults["soilt1"] = [403]
    with pytest.raises(GlstError, match="land_mask: false"):
        read("cfsr", box=BOX, period="2011-01", variables=[LATENT])


@pytest.mark.parametrize(
    ("entry", "name", "usual"), [("cfsr", "eastward_wind", 3), ("era5", LATENT, 60), ("oisst", "lst", 8)]
)
def test_a_box_across_greenwich(server, entry, name, usual):
    field = read(entry, box=[-0.3, 39, 0.3, 39.2], period="2010-12", variables=[name])[name]
    assert field.lon[0] < -0.3 < 0.3 < field.lon[-1]
    assert_known(field, usual)


@pytest.mark.parametrize(("entry", "usual"), [("glsea", 6), ("glsea_acspo", 7)])
def test_glsea_keeps_its_land_and_its_ice_code(server, entry, usual):
    lst = read(entry, box=[-84, 43.8, -83.9, 45.4], period="2011-01-31/2011-02-01").lst
    assert list(lst.time.dt.strftime("%d %H").values) == ["31 00", "01 00"]
    assert_known(lst.sel(lat=slice(43.9, 45.3)), usual)
    assert lst.sel(lat=slice(45.3, None)).isnull().all()
    assert (lst.sel(lat=slice(None, 43.9)) == np.float32(lst.ice_code)).all()


def test_glsea_at_the_edge_of_its_grid_and_beyond(server):
    assert_known(read("glsea", box=[-93, 44, -92.4, 44.1], period="2011-01").lst, 6)
    with pytest.raises(GlstError, match=r"glsea covers longitudes -92\.42"):
        read("glsea", box=[99, 36, 101, 37])


def test_months_without_ice_charts_are_missing_and_need_no_network(server):
    ice = glst.catalog().glsea_ice(box=BOX, period="2011-06/2011-07").to_dask().ice_concentration
    assert fetch(ice) == 2
    server.stop()
    ice = ice.compute(scheduler="threads")
    assert_known(ice.sel(time="2011-06"), 6)
    assert ice.sel(time="2011-07").isnull().all()


def test_lake_means(server):
    server.faults["2011"] = ["cut", "html"]
    lst = read("glsea_means", period="2010-12-31/2011-01-02").lst
    assert lst.sel(lake="erie").values.tolist() == [31, 1, 2]
    assert lst.isel(time=1).to_series().to_dict() == {
        "erie": 1,
        "huron": 3,
        "michigan": 2,
        "ontario": 5,
        "superior": 1,
    }


def test_buoys_and_their_absent_years(server):
    server.faults["45001h2010"] = [404, "cut", "html"]
    buoys = glst.catalog().ndbc(period="2009/2010").to_dask()
    assert (buoys.lat.sel(station="45004"), buoys.lon.sel(station="45004")) == (47.585, -86.585)
    fetch(buoys)
    server.stop()
    buoys = buoys.compute(scheduler="threads")
    np.testing.assert_array_equal(
        buoys.lst.sel(time="2010-06-02"), [1.5, 2.5, 3.5, np.nan, 5.5, 6.5, 7.5, 8.5, 2.5]
    )
    assert buoys.lst.sel(time="2009").count() == 2
    assert buoys.air_temperature.max() == 15


def test_any_other_buoy_by_its_id(server):
    position = {"SGNW3": {"lat": 43.75, "lon": -87.69}}
    pier = read("ndbc", station="SGNW3", positions=position, period=2010, variables=["lst", "eastward_wind"])
    assert (pier.lat.item(), pier.lst.max(), pier.eastward_wind.max()) == (43.75, 3.5, 5)
    with pytest.raises(GlstError, match="no station 45999"):
        read("ndbc", station=45999, period=2010)
