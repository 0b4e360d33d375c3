"""What screening rejects, and what it must leave alone."""

import lake_series as lake
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lake_series import DAYS, held

import glst
from glst.screening.freezing import infer_freezing_point
from glst.screening.observations import screen_water
from glst.screening.weather import screen_weather

AIR = lake.weather()
WATER = lake.water(AIR)
CHANCE = np.random.default_rng(1).random(len(DAYS))
ICE_SURFACE = WATER.mask(WATER <= 0.6, (AIR - 3).clip(-25, -1))
FAULTS = {
    "on deck each spring": WATER.mask((DAYS.month == 4) & DAYS.day.isin([20, 21, 22]), 35),
    "on deck once": held(WATER, "2004-05-01", "2004-05-02", 27.31),
    "cloud": WATER - 10 * (CHANCE < 0.03),
    "zero days": WATER.mask(CHANCE < 0.1, 0),
    "zero on half the days": WATER.mask(CHANCE < 0.5, 0),
    "zero summer": held(WATER, "2005-06-01", "2005-08-31", 0),
    "zero year": held(WATER, "2005-02-01", "2006-02-01", 0),
    "missing code": WATER.mask(CHANCE < 0.1, -9.99),
    "missing code for a month": held(WATER, "2005-10-01", "2005-10-31", -9.99),
    "stuck": held(WATER, "2006-05-01", "2006-06-30"),
    "a cold sensor for a summer": WATER - 9 * ((DAYS >= "2007-06-15") & (DAYS <= "2007-09-15")),
}


def screened(values, air=None, freezing_point=0.0):
    result = screen_water(values.to_numpy("f4")[None], values.index, freezing_point, air)
    return [pd.Series(each[0], values.index) for each in result]


def rejected_weather(values, name="air_temperature"):
    found = screen_weather(np.asarray(values, "f4")[None, :, None], [name])
    return DAYS[found[name].days] if found else DAYS[:0]


@pytest.mark.parametrize("air", [AIR.to_numpy(), None])
@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_rejected_and_sound_values_are_not(fault, air):
    kept, reasons, _ = screened(FAULTS[fault], air)
    assert (abs(kept - WATER) > 2.5).sum() <= 3  # three clouds in a row look like upwelling
    assert (reasons[(abs(FAULTS[fault] - WATER) > 5) & (WATER > 2)] > 0).mean() > 0.95
    assert (reasons[(FAULTS[fault] == WATER) & (WATER > 0.3)] > 0).sum() <= 2


@given(
    seed=st.integers(0, 1000),
    climate=st.sampled_from([(9, 14), (-4, 20), (17, 8), (27, 1)]),
    lag_days=st.integers(8, 60),
    every=st.sampled_from([1, 7, 30]),
    decimals=st.integers(0, 2),
)
def test_a_sound_record_loses_next_to_nothing(seed, climate, lag_days, every, decimals):
    air = lake.weather(*climate, noise=climate[1] / 6, seed=seed)
    water = lake.water(air, lag_days=lag_days, seed=seed).round(decimals)[::every]
    assert (screened(water)[1] > 0).mean() < 0.002
    assert infer_freezing_point(water.reindex(DAYS).to_numpy()[None]) == 0
    assert rejected_weather(air.round(decimals)).empty


@pytest.mark.parametrize(
    "drop",
    [[5, 10, 9, 7, 5, 3, 1], [5, 10, 5], [5, 10, 10, 10, 10], [10, 10, 10, 10], [6, 10, 3], [10] * 21],
)
@pytest.mark.parametrize("every", [1, 4])
def test_upwelling_survives(drop, every):
    water = WATER.copy()
    start = DAYS.get_loc("2005-07-20")
    water.iloc[start : start + len(drop)] -= drop
    water = water[(start + 1) % every :: every]
    pd.testing.assert_series_equal(screened(water)[0], water, check_dtype=False)


def test_months_of_ice_survive_and_its_surface_counts_as_freezing_water():
    coded = WATER.clip(0.2)
    assert (coded == 0.2).sum() > 12 * 60
    assert not screened(coded)[1].any()
    kept, reasons, _ = screened(ICE_SURFACE)
    assert not reasons.any()
    assert (kept[ICE_SURFACE < 0] == 0).all()


def test_a_wild_visit_is_rejected_though_its_neighbours_are_a_month_away():
    visits = WATER[DAYS.day == 15].copy()
    visits["2004-05-15"], visits["2007-08-15"] = 31.4, 1.7
    reasons = screened(visits)[1]
    assert reasons.index[reasons > 0].strftime("%F").tolist() == ["2004-05-15", "2007-08-15"]


def test_a_lone_cold_pixel_is_rejected_under_cloud_and_a_cold_coast_is_not():
    field = np.tile(WATER.to_numpy("f4"), (40, 1))
    field[:, np.arange(len(DAYS)) % 5 > 0] = np.nan
    day = np.flatnonzero(np.isfinite(field[0]) & (DAYS >= "2005-08-01"))[0]
    field[5, day] -= 8
    field[20:26, day] -= 8
    reasons = screen_water(field, DAYS, 0, on_mesh=True).reasons
    assert np.argwhere(reasons).tolist() == [[5, day]]


def test_what_slips_through_is_drawn_in_for_fitting():
    drifting = WATER + 8 * np.exp(-(((DAYS - pd.Timestamp("2006-07-15")).days.to_numpy() / 40) ** 2))
    kept, _, for_fitting = screened(drifting, AIR.to_numpy())
    assert (kept - WATER).max() > 7.9
    assert (for_fitting - WATER).max() < 4
    assert (for_fitting != kept)[DAYS.year != 2006].mean() < 0.01


@pytest.mark.parametrize(
    ("observed", "freezing_point"),
    [
        (lake.water(AIR - 3, -1.9), -1.9),
        (lake.water(AIR - 3, -1.9).mask(CHANCE < 0.1, -9.99), -1.9),
        (held(lake.water(AIR - 3, -1.9), "2003-01-01", "2003-01-31", -9), -1.9),
        (lake.water(AIR - 3, -0.7), -0.7),
        (ICE_SURFACE, 0),
        (ICE_SURFACE.where(CHANCE < 0.2), 0),
        (WATER - 0.1, 0),
        (held(WATER, "2003-01-01", "2003-03-31", -1), 0),
    ],
)
def test_the_freezing_point_is_that_of_liquid_water(observed, freezing_point):
    assert infer_freezing_point(observed.to_numpy()[None]) == pytest.approx(freezing_point)


@pytest.mark.parametrize(
    ("faulty", "first", "last"),
    [
        (held(AIR, "2002-04-01", "2002-04-30", 0), "2002-04-01", "2002-04-30"),
        (held(AIR, "2002-05-01", "2002-07-31"), "2002-05-01", "2002-07-31"),
        (held(AIR, "2002-01-10", "2002-01-15"), "2002-01-10", "2002-01-15"),
        (held(AIR, "2002-07-10", "2002-07-11", -9.9), "2002-07-10", "2002-07-11"),
    ],
)
def test_stuck_and_spiked_air_is_rejected(faulty, first, last):
    assert rejected_weather(faulty).equals(DAYS[(first <= DAYS) & (last >= DAYS)])


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("code", [0, -9.99, -17.78])
def test_a_missing_code_within_the_limits_of_air_is_rejected(code, share):
    coded = share > CHANCE
    found = DAYS.isin(rejected_weather(AIR.mask(coded, code)))
    assert found[coded & (abs(AIR - code) > 12)].mean() > 0.97
    assert found[~coded].sum() <= 3


def test_weather_that_rests_at_one_value_is_not_stuck():
    random, season = np.random.default_rng(0), np.cos(2 * np.pi * (DAYS.day_of_year.to_numpy() - 172) / 365)
    rain = (random.exponential(6, len(DAYS)) * (random.random(len(DAYS)) < 0.4) * (season < 0.3)).round()
    sun = np.maximum(0, 100 + 200 * season) * random.uniform(0.3, 1, len(DAYS))
    for name, values in {
        "lwe_precipitation_rate": rain,
        "my_snowfall": rain,
        "surface_downwelling_shortwave_flux_in_air": sun,
        "cloud_area_fraction": np.clip(50 - 90 * season + random.normal(0, 30, len(DAYS)), 0, 100),
        "wind_speed": np.full(len(DAYS), 3.0),
        "my_monthly_index": DAYS.month * 1.5,
    }.items():
        assert rejected_weather(values, name).empty, name
    dead = held(pd.Series(sun, DAYS), "2003-06-01", "2003-06-04", 0)
    assert len(rejected_weather(dead, "surface_downwelling_shortwave_flux_in_air")) == 4


def test_real_records_keep_their_extremes(real_data):
    """The nearshore buoys of Lake Michigan have dozens of upwellings, of up to 15 C."""
    for path in ("buoys/michigan_daily_2012_2018.csv", "lake-means/glsea.csv", "feeagh/daily.csv"):
        target = glst.open_target(real_data / path).lst.compute(scheduler="synchronous")
        values = target.values.reshape(len(target), -1).T
        reasons = screen_water(values, target.indexes["time"], 0).reasons
        assert not reasons[:, target.time.dt.month.isin(range(5, 12))].any()
        assert np.count_nonzero(reasons) < 0.001 * np.isfinite(values).sum()
    for path in ("summer/weather.nc", "lake-means/air.csv", "feeagh/LakeEnsemblR_meteo_standard_daily.csv"):
        forcing = glst.open_forcing(real_data / path).compute(scheduler="synchronous")
        cells = np.stack([each.values.reshape(len(each), -1).T for each in forcing.values()], axis=-1)
        assert not screen_weather(cells, list(forcing))


@pytest.mark.parametrize("observed_months", [range(1, 13), range(5, 11)])
def test_a_whole_season_of_zeros_is_rejected_in_a_cold_lake(observed_months):
    water = lake.water(lake.weather(0, 12))["2007":"2009"]
    zeroed = held(water, "2008-01-01", "2008-12-31", 0)[water.index.month.isin(observed_months)]
    kept = screened(zeroed)[0]
    assert kept["2008-06":"2008-09"].isna().all()
    assert kept.drop(kept.loc["2007-10":"2009-06"].index).notna().all()


def test_a_place_is_screened_alike_whatever_places_are_beside_it():
    visits = WATER.where(np.isin(np.arange(len(DAYS)), [201, 565, 930, 1297, 1661, 2027]))
    field = np.array([WATER, visits, FAULTS["cloud"]], "f4")
    together = screen_water(field, DAYS, 0)
    assert not together.reasons[1].any()
    for place, series in enumerate(field):
        alone = screen_water(series[None], DAYS, 0)
        np.testing.assert_allclose(alone.for_fitting[0], together.for_fitting[place], atol=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_fresh_water_is_not_taken_for_saline(seed):
    air, noise = lake.weather(seed=seed), np.random.default_rng(seed).standard_normal(len(DAYS))
    water = lake.water(air)
    surface = water.mask(water <= 0, air.clip(-25, 0))
    every = {days: np.arange(len(DAYS)) % days == 0 for days in (8, 16)}
    for observed in [
        *(surface.rolling(days).mean().where(kept) for days, kept in every.items()),
        surface.where(every[8]).interpolate(),
        water.mask(DAYS.year == 2004, surface.rolling(20).mean() / 3),  # a logger frozen into the ice
        water + 0.2 * noise,
        water + 0.5 * noise,
        water - 0.4 * (DAYS.year == 2004),
    ]:
        assert infer_freezing_point(observed.to_numpy()[None]) == 0
    assert infer_freezing_point((water - 1.9 + 0.2 * noise).to_numpy()[None]) == pytest.approx(-1.9, abs=0.21)


@pytest.mark.parametrize(
    "sound",
    [
        WATER.clip(0.3).round(1),
        WATER.clip(1.0),
        WATER.round().mask(DAYS == "2003-07-01", 22.1),
        WATER.round().where(DAYS.year < 2007, WATER),
    ],
)
def test_cold_plateaus_and_changes_of_instrument_are_not_stuck(sound):
    assert not screened(sound)[1].any()


def test_faults_of_coarse_or_dim_weather_are_rejected():
    tropical = lake.weather(27, 1.5, 0.6)
    assert len(rejected_weather(held(tropical.round(), "2010-04-01", "2010-04-30", 0))) == 30
    assert rejected_weather(tropical.round().where(DAYS.year < 2007, tropical)).empty
    wind = pd.Series(np.random.default_rng(0).gamma(4, 1, len(DAYS)), DAYS).round().clip(1)
    assert len(rejected_weather(held(wind, "2003-05-01", "2003-07-31", 0), "wind_speed")) == 92
    frozen = AIR.mask((DAYS >= "2010-07-10") & (DAYS < "2010-08-09"), -30 + CHANCE)
    assert len(rejected_weather(frozen)) == 30
    sun = pd.Series((170 + 120 * np.cos(2 * np.pi * (DAYS.day_of_year - 172) / 365)) * (0.4 + CHANCE), DAYS)
    assert (
        len(
            rejected_weather(
                held(sun, "2003-05-01", "2003-05-31", 1.2), "surface_downwelling_shortwave_flux_in_air"
            )
        )
        == 31
    )


def test_real_sparse_visits_and_upwelling_are_kept(real_data):
    visits = pd.read_csv(real_data / "many-lakes/observations.csv.gz", parse_dates=["date"])
    table = visits.pivot_table("lst (degC)", "date", "lake").asfreq("D")
    assert np.count_nonzero(screen_water(table.to_numpy().T, table.index, 0).reasons) < 0.002 * len(visits)
    buoys = pd.read_csv(
        real_data / "buoys/michigan_daily_2012_2018.csv", parse_dates=["date"], index_col="date"
    )
    coast = buoys[buoys.station == "45026"]["lst (degC)"].asfreq("D")
    for every in (3, 7):
        for first in range(every):
            assert not screened(coast[first::every])[1].any()


def test_spikes_under_ice_and_a_record_of_winters_alone_cost_no_ice():
    spiked = held(held(WATER, "2003-02-03", "2003-02-03", 31.5), "2005-02-09", "2005-02-10", 33.1)
    assert (screened(spiked)[1] > 0).sum() == 3
    assert not screened(WATER[DAYS.month.isin([12, 1, 2, 3, 4])])[1].any()


def test_among_thousands_of_lakes_a_short_run_is_chance_and_a_long_one_is_not():
    wind = np.random.default_rng(0).normal(6, 0.8, 3000).round(1)
    wind[1000:1009], wind[2000:2020] = 6.1, 5.9
    for has_many_lakes, first in [(False, 1000), (True, 2000)]:
        found = screen_weather(wind.astype("f4")[None, :, None], ["wind_speed"], has_many_lakes)
        assert found["wind_speed"].days.min() == first
