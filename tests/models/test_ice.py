"""The ice model: on synthetic ponds whose ice is known, and on real lakes."""

import frozen
import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import glst
from glst.assimilation.ice import IceEvidence, best_ice, interpolated
from glst.cube.regions import Region
from glst.cube.variables import ICE_VARIABLES
from glst.models.ice.charts import with_open_summers
from glst.models.ice.distribution import SPREADS, ice_variables
from glst.models.ice.nodes import LakeIce
from glst.models.ice.pattern import Pattern
from glst.runs.settings import read_run_file
from glst.runs.stages import open_job

pytestmark = pytest.mark.usefixtures("client")
TRAIN, TEST = "2000-09/2004-08", "2004-09/2006-08"


def trained(mesh, ice, model="air2water"):
    return glst.train(
        frozen.weather(),
        (ponds.target() - 2).clip(0).assign_attrs(ponds.target().attrs),
        mesh,
        TRAIN,
        model=model,
        ice=ice,
    )


@pytest.fixture(scope="module")
def model(client, mesh):
    return trained(mesh, frozen.cover())


@pytest.fixture(scope="module")
def cube(model):
    return glst.reconstruct(model, frozen.weather()).compute()


def assert_consistent(cube):
    ice, water = cube.ice_concentration, cube.lst - cube.freezing_point
    assert (
        (cube.ice_lower <= ice) & (ice <= cube.ice_upper) & (cube.ice_lower >= 0) & (cube.ice_upper <= 100)
    ).all()
    assert (ice >= 99).any() and water.where(ice >= 99).max() < 0.1
    assert ice.where(water > 6.01).max() == 0


def test_lake_wide_cover_is_learned_and_beats_the_cycle_on_unseen_winters(cube):
    scores = glst.validate(cube, {}, test=TEST, ice=frozen.cover()).ice.scores.query("period == 'test'")
    own, cycle = (scores[scores.model == name].set_index("lake") for name in ("ice model", "seasonal cycle"))
    assert (own.rmse < 0.5 * cycle.rmse).all() and (own.brier < cycle.brier).all()
    assert (own.break_up_mae < 5).all() and (own.winters == 2).all()
    assert_consistent(cube)
    with pytest.raises(glst.GlstError, match="overlaps"):
        glst.validate(cube.assign_attrs(training_period=""), {}, test=2003, ice=frozen.cover())


def test_without_maps_the_shore_freezes_first_and_the_cube_says_so(cube):
    assert cube.ice_pattern_assumed == "north, south"
    north = cube.isel(node=cube.lake == "north")
    assert stats.spearmanr(north.ice_concentration.mean("time"), north.shore_distance).statistic < -0.9


def test_maps_teach_each_node_and_test_winters_teach_nothing(mesh, model):
    maps = frozen.maps()
    learned = trained(mesh, [frozen.cover(), maps])
    north = glst.reconstruct(learned, frozen.weather(), 2005).isel(node=mesh.lake == "north")
    assert stats.spearmanr(north.ice_concentration.mean("time"), north.lon).statistic > 0.9
    assert not north.ice_pattern_assumed
    spoiled = frozen.cover().where(frozen.cover().time < np.datetime64("2004-09"), 50)
    assert trained(mesh, spoiled).ice_fingerprint == model.ice_fingerprint != learned.ice_fingerprint


def test_one_winter_is_too_short_to_learn_from(mesh, caplog):
    short = trained(mesh, frozen.cover().sel(time=slice("2003-09", "2004-08")))
    assert "ice_concentration" not in glst.reconstruct(short, frozen.weather(), 2005)
    assert "only for scoring" in caplog.text


@pytest.mark.parametrize("name", ["air2water", "climatology"])
def test_a_saved_model_extends_its_store_in_midwinter(name, mesh, tmp_path):
    glst.save_model(trained(mesh, frozen.cover(), name), tmp_path / "model")
    loaded, path = glst.load_model(tmp_path / "model"), tmp_path / "lst.zarr"
    glst.write(glst.reconstruct(loaded, frozen.weather(), "2003/2005-01-20"), path)
    whole = glst.reconstruct(loaded, frozen.weather(), "2003/2005")
    stored = glst.write(whole, path)
    assert Region.of_nodes(path, [], 0).record["computed_from"] == 751
    for variable in ICE_VARIABLES:
        np.testing.assert_allclose(stored[variable], whole[variable], atol=0.001)


def test_assimilated_charts_are_met_and_distant_days_keep_the_model(cube, model):
    day = "2005-02-10"
    chart = pd.DataFrame({"date": [day], "lake": ["north"], "ice cover (%)": [20.0]})
    best = glst.assimilate(cube, model, {"chart": chart}).compute()
    before, after = (glst.lake_means(each).ice_concentration for each in (cube, best))
    assert before.sel(time=day, lake="north") > 60
    assert after.sel(time=day, lake="north") == pytest.approx(20, abs=0.5)
    xr.testing.assert_equal(after.sel(lake="south"), before.sel(lake="south"))
    xr.testing.assert_equal(after.sel(time="2004-02"), before.sel(time="2004-02"))
    assert_consistent(best)
    assert glst.validate(best, {}, ice=frozen.cover()).ice is None  # it is no longer the model's

    maps = frozen.maps().sel(time=["2005-01-05"])
    mapped = (
        glst.assimilate(cube, model, {"maps": maps}).sel(time="2005-01-05").isel(node=cube.lake == "north")
    )
    truth = maps[0].interp(lon=mapped.lon, lat=mapped.lat)
    np.testing.assert_allclose(mapped.ice_concentration, truth, atol=1)
    assert (mapped.ice_upper - mapped.ice_lower).max() < 10


def test_water_that_is_seen_to_be_warm_loses_the_models_ice():
    ice = LakeIce(np.zeros((1, 14)), np.array([45.0]), np.array([0.03]), np.array([False]), None, 0)
    model = {"lst": np.full((3, 1), 0.5, "f4")} | ice_variables(
        np.full((3, 1), 0.8), ice.spread, np.array(False)
    )
    seen = model | {"lst": np.array([[0.4], [3.0], [7.0]], "f4")}
    best = best_ice(IceEvidence(slice(3), {}, None), {"pond": (slice(0, 1), 0.0, ice)}, 0, model, seen)
    np.testing.assert_allclose(best["ice_concentration"].ravel(), [80, 50, 0])
    np.testing.assert_allclose(best["lst"].ravel(), [0.4, 3, 7])


def test_ice_cannot_be_assimilated_into_a_model_that_has_none(water_model):
    plain = glst.reconstruct(water_model, ponds.weather(), 2005)
    with pytest.raises(glst.GlstError, match="gives none to correct"):
        glst.assimilate(plain, water_model, {"charts": frozen.cover()})


def test_a_run_learns_ice_without_training_again_and_exports_it(tmp_path, caplog):
    caplog.set_level("INFO", "glst")
    run_file = ponds.write_run(tmp_path, model="air2water", train=TRAIN, test=TEST)
    frozen.weather().to_netcdf(tmp_path / "weather.nc")
    frozen.cover().to_series().rename("ice cover (%)").to_csv(tmp_path / "ice.csv")
    with open_job(read_run_file(run_file)) as job:
        job.train()
    ponds.write_run(tmp_path, model="air2water", train=TRAIN, test=TEST, ice="ice.csv")
    with open_job(read_run_file(run_file)) as job, pytest.raises(glst.GlstError, match="other inputs"):
        job.reconstruct()
    results = glst.run(run_file)
    assert "already trained" in caplog.text
    assert set(pd.read_csv(tmp_path / "out/ice_scores.csv").period) == {"train", "test", "other"}
    assert "assumed to freeze first" in (tmp_path / "out/report.html").read_text()
    means = glst.lake_means(results.cube)
    table = pd.read_csv(glst.export(results.cube, tmp_path / "means.csv"))
    for name, units in {"ice_concentration": "%", "ice_upper": "%", "ice_probability": "1"}.items():
        np.testing.assert_allclose(table[f"{name} [{units}]"], means[name].values.ravel(), atol=0.01)
    grid = xr.load_dataset(glst.export(results.cube, tmp_path / "grid.nc", grid="2km", period="2005-02-10"))
    assert grid.ice_concentration.mean() == pytest.approx(
        means.ice_concentration.sel(time="2005-02-10").mean(), abs=5
    )


@given(st.lists(st.floats(-12, 12), min_size=2, max_size=30), st.floats(0, 1))
def test_a_pattern_keeps_the_lakes_mean(log_odds, cover):
    area = np.arange(1.0, len(log_odds) + 1)
    shares = Pattern.of(np.array(log_odds), area).at_nodes(np.array([cover]))[:, 0]
    assert np.average(shares, weights=area) == pytest.approx(cover, abs=0.003)


@pytest.mark.parametrize("expected", [0.1, 0.4, 0.8])
def test_the_interval_and_the_chance_are_those_of_beta_samples(expected):
    spread = SPREADS[25]
    size = 1 / spread - 1
    samples = 100 * np.random.default_rng(0).beta(expected * size, (1 - expected) * size, 200_000)
    assert samples.var() == pytest.approx(1e4 * spread * expected * (1 - expected), rel=0.02)
    found = ice_variables(np.array([expected]), np.array(spread), np.array(False))
    np.testing.assert_allclose(
        [found["ice_lower"][0], found["ice_upper"][0]], np.percentile(samples, [5, 95]), atol=0.3
    )
    assert found["ice_probability"] == pytest.approx(np.mean(samples >= 15), abs=0.005)


def test_interpolated_charts_equal_kriging():
    departures = np.full((1, 50), np.nan)
    at = [7, 8, 20, 41]
    departures[0, at] = [0.3, -0.1, 0.2, -0.4]
    covariance = np.exp(-abs(np.subtract.outer(np.arange(50), at)) / 12)
    weights = covariance @ np.linalg.inv(covariance[at])
    increment, share_left = interpolated(departures)
    np.testing.assert_allclose(increment[0], weights @ departures[0, at], atol=1e-9)
    np.testing.assert_allclose(share_left[0], 1 - (weights * covariance).sum(axis=1), atol=1e-9)


def test_an_uncharted_day_is_unknown_unless_it_is_in_a_warm_season_that_never_had_ice():
    days = pd.date_range("2001", "2003-12-31")
    air = 8 - 15 * np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 20) / 365)
    filled = pd.Series(with_open_summers(np.where(days.month == 2, 0.9, np.nan), air, days), days)
    assert (filled["2002-06":"2002-08"] == 0).all()
    assert filled["2002-11":"2003-01"].isna().all() and filled["2002-03"].isna().all()


def test_the_great_lakes_and_small_lakes_on_unseen_winters(real_data):
    air, charts = real_data / "lake-means/air.csv", real_data / "ice/lake_cover.csv"
    model = glst.train(air, None, glst.lake_means_mesh(), "1986-09/2014-08", ice=charts)
    scores = glst.validate(glst.reconstruct(model, air), {}, test="2014-09/2021-08", ice=charts).ice.scores
    means = scores.query("period == 'test'").groupby("model").mean(numeric_only=True)
    assert means.rmse["ice model"] < 0.5 * means.rmse["seasonal cycle"]
    assert 0.85 < means.in_90["ice model"] < 0.95

    folder = real_data / "ice/small-lakes"
    mesh = glst.mesh_from_table(folder / "lakes.csv")
    errors = []
    for ice in (None, folder / "dates.csv"):
        model = glst.train(folder / "weather.nc", None, mesh, "1981-09/2002-08", ice=ice)
        cube = glst.reconstruct(model, folder / "weather.nc", "2002/2010")
        scores = glst.validate(cube, {}, test="2002-09/2010-08", ice=folder / "dates.csv").ice.scores
        errors.append(
            scores.query("period == 'test' and model == 'ice model'")[
                ["freeze_up_mae", "break_up_mae"]
            ].mean()
        )
    assert (errors[1] < errors[0]).all() and (errors[1] < 5).all() and (errors[0] < 7).all()
    assert cube.lake_unfamiliar.sum() == 3  # which have no depth
