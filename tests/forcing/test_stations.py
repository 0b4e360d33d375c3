"""Stations that come and go must not change the climate at the lake."""

import lake_series as lake
import numpy as np
import ponds
import pytest
import xarray as xr
from lake_series import DAYS

import glst
from glst.forcing.preparation import prepare_forcing
from glst.period import Period

pytestmark = pytest.mark.usefixtures("client")
MESH = ponds.bare_mesh(["pond"], [-84], [45])


def network():
    """The nearest station is on an island, 4 C cooler in summer. Each year is warmer than the last."""
    air = lake.weather().to_numpy() + 0.3 * (DAYS.year.to_numpy() - 2000)
    offsets = np.outer(np.sin(np.pi * DAYS.day_of_year.to_numpy() / 365) ** 2, [-4, 0, 1, 0.5])
    noise = np.random.default_rng(0).normal(0, 0.3, offsets.shape)
    places = {"lon": ("station", [-84.05, -85.0, -83.0, -84.0]), "lat": ("station", [45.0, 45.2, 44.8, 46.0])}
    coords = {"time": DAYS.values, "station": list("abcd"), **places}
    return xr.DataArray(
        air[:, None] + offsets + noise, coords, ["time", "station"], "air_temperature", {"units": "degC"}
    )


def air_at(mesh, stations, period, training):
    prepared = prepare_forcing(
        glst.open_forcing(stations), mesh, Period.parse(period), training=Period.parse(training)
    )
    return next(iter(prepared.lake_means.values())).air_temperature, prepared.rejected


def test_a_station_that_starts_late_or_sticks_leaves_no_step():
    partial = network()
    partial.loc[:"2006", "a"] = np.nan
    partial.loc["2010-06":"2010-07", "a"] = 12.5
    (whole, _), (got, rejected) = (
        air_at(MESH, each, "2000/2011", "2002/2009") for each in (network(), partial)
    )
    assert abs((got - whole).resample("QS").mean()).max() < 0.15
    assert rejected.place.value_counts().to_dict() == {"a": 61}


def test_a_station_that_training_never_had_adds_weather_but_no_climate():
    late = network()
    late.loc[:"2009", "a"] = np.nan
    without = air_at(MESH, network()[:, 1:], "2000/2011", "2002/2009")[0]
    got = air_at(MESH, late, "2000/2011", "2002/2009")[0]
    assert abs((got - without).resample("QS").mean()).max() < 0.25


def test_later_days_change_no_earlier_one():
    partial = network()
    partial.loc[:"2006", "a"] = np.nan
    short, long = (air_at(MESH, partial, period, "2002/2009")[0] for period in ("2000/2009", "2000/2011"))
    np.testing.assert_array_equal(short, long[:"2009"])


def test_superiors_summers_do_not_depend_on_when_its_nearest_stations_start(real_data):
    stations, mesh = xr.load_dataset(real_data / "summer/stations.nc"), glst.lake_means_mesh(["superior"])
    nearest = np.argsort(
        np.hypot(0.68 * (stations.lon - mesh.lon.item()), stations.lat - mesh.lat.item()).values
    )[:3]
    late = stations.copy(deep=True)
    late.air_temperature[stations.time.dt.year.values < 2017, nearest] = np.nan
    whole, got = (
        air_at(mesh, each[["air_temperature"]], "2014/2023", "2014/2019")[0] for each in (stations, late)
    )
    change = (got - whole)[:"2016"]
    assert abs(change[change.index.month.isin([6, 7, 8])].mean()) < 0.2
