"""Assimilation through the public functions, on synthetic lakes whose errors are known."""

import json

import numpy as np
import pandas as pd
import ponds
import pytest
import shapely
import xarray as xr

import glst
from glst.assimilation.analysis import REACH_DAYS
from glst.assimilation.patches import patches_round
from glst.errors import GlstError
from glst.screening.maps import without_cloud_edges

pytestmark = pytest.mark.usefixtures("client")
TRAIN, TEST = "2001/2008", slice("2009", "2012")
DAYS = pd.date_range("2001", "2012-12-31", name="time", unit="ns")
LAKES = ["alder", "birch"]


def red_noise(seed, columns, days=15):
    rng, persistence = np.random.default_rng(seed), np.exp(-1 / days)
    series = rng.standard_normal((len(DAYS), columns))
    for day in range(1, len(DAYS)):
        series[day] = persistence * series[day - 1] + np.sqrt(1 - persistence**2) * series[day]
    return series


SEASON = 14 + 8 * np.sin(2 * np.pi * (DAYS.day_of_year.to_numpy() - 120) / 365.25)


def by_lake(values, name="lst"):
    return xr.DataArray(values, {"time": DAYS, "lake": LAKES}, name=name, attrs={"units": "degC"})


TRUTH = by_lake(SEASON[:, None] + red_noise(0, 2))


@pytest.fixture(scope="module")
def means(client, tmp_path_factory):
    """The seasonal cycle of two lakes, which misses a red noise of 1 C."""
    air = by_lake(SEASON[:, None] + red_noise(1, 2, 3), "air_temperature")
    model = glst.train(air, TRUTH, glst.named_lakes_mesh(LAKES), TRAIN, model="climatology")
    return model, glst.write(glst.reconstruct(model, air), tmp_path_factory.mktemp("means") / "model.zarr")


def best(means, observations, **options):
    return glst.assimilate(means[1], means[0], observations, **options).compute()


def rmse(values):
    return float(np.sqrt(np.mean((values.sel(time=TEST).values - TRUTH.sel(time=TEST).values) ** 2)))


def noisy(spread, seed=2):
    return TRUTH + spread * np.random.default_rng(seed).standard_normal(TRUTH.shape)


def test_visits_give_the_error_and_the_interval_that_theory_gives(means):
    cube = best(means, {"visits": TRUTH.sel(time=TEST)[::10]})
    # Between exact values ten days apart, red noise of 15 days keeps 22% of its variance.
    assert rmse(cube.lst) == pytest.approx(0.22**0.5, abs=0.05)
    assert (
        0.85
        < ((cube.lst_lower <= TRUTH.values) & (cube.lst_upper >= TRUTH.values)).sel(time=TEST).mean()
        < 0.95
    )
    width = (cube.lst_upper - cube.lst_lower).sel(time=TEST)
    assert width[::10].mean() < 0.4 * width[5::10].mean()
    np.testing.assert_allclose(cube.lake_mean_margin, cube.lst_upper - cube.lst, atol=0.02)


def test_far_from_observations_and_in_other_lakes_the_model_stands(means):
    cube, model = best(means, {"one": TRUTH.sel(time="2010-07", lake=["alder"])}), means[1].compute()
    np.testing.assert_array_equal(cube.lst_background, model.lst)
    is_far = abs((DAYS - pd.Timestamp("2010-07-15")).days) > 3 * REACH_DAYS
    for name in ("lst", "lst_lower", "lst_upper"):
        np.testing.assert_array_equal(cube[name][:, 1], model[name][:, 1])
        np.testing.assert_allclose(cube[name][is_far], model[name][is_far], atol=0.011)
    assert abs(cube.lst - TRUTH.values).sel(time="2010-07")[:, 0].max() < 0.4


def test_a_forecast_fades_to_the_model_as_its_interval_widens(means):
    cube = best(means, {"past": TRUTH.sel(time=slice("2009", "2010-06-30"))}).sel(
        time=slice("2010-06-30", "2010-09-15")
    )
    model = means[1].sel(time=cube.time)
    share = ((cube.lst_upper - cube.lst) / (model.lst_upper - model.lst)).values
    assert (np.diff(share, axis=0) >= 0).all()
    assert share[0].max() < 0.3
    assert share[-1].min() > 0.97
    change = abs(cube.lst - cube.lst_background)
    assert (change[-1] < 0.1 * change[0] + 0.02).all()


@pytest.mark.parametrize("with_target", [True, False])
def test_a_source_s_bias_and_noise_are_learned(means, with_target):
    cube = best(means, {"warm": noisy(0.8) + 3}, target=TRUTH if with_target else None)
    for row in json.loads(cube.observation_errors):
        assert row["learned from"] == ("the target" if with_target else "its departures")
        assert (row["bias"], row["noise"]) == pytest.approx((3, 0.8), abs=0.1 if with_target else 0.35)
    assert rmse(cube.lst) < (0.42 if with_target else 0.5)


def test_the_target_s_test_years_do_not_calibrate_a_source(means):
    spoiled = TRUTH + 5 * (TRUTH.time.dt.year > 2008)
    cubes = [
        best(means, {"buoy": noisy(0.3)}, target=each.assign_attrs(units="degC")) for each in (TRUTH, spoiled)
    ]
    np.testing.assert_array_equal(cubes[0].lst, cubes[1].lst)


@pytest.mark.parametrize(
    "fault", [noisy(4), TRUTH + 3 * red_noise(3, 2, 20), by_lake(SEASON[:, None] + 2 * red_noise(4, 2))]
)
def test_a_poor_source_does_next_to_no_harm(means, fault):
    good = TRUTH.sel(time=TEST)[::10]
    alone = rmse(best(means, {"good": good}).lst)
    assert rmse(best(means, {"good": good, "poor": fault}, target=TRUTH).lst) < alone + 0.03
    assert rmse(best(means, {"poor": fault}, target=TRUTH).lst) < rmse(means[1].lst) + 0.08


def test_a_wild_visit_is_rejected(means):
    visits = TRUTH.sel(time=TEST)[::30].copy()
    visits[19, 0] += 12
    cube = best(means, {"visits": visits})
    assert "1 value of visits" in cube.observations_screened
    assert abs(cube.lst - TRUTH.values).sel(time=visits.time[19])[0] < 3


def test_an_assimilated_source_is_scored_only_on_withheld_days(means):
    source = TRUTH.sel(time=TEST)
    cube = glst.assimilate(means[1], means[0], {"daily": source})
    references = {"daily": source[:900], "renamed": source, "other": noisy(0.1)}
    scores = glst.validate(cube, references, test="2009/2012").scores
    rows = scores.query("period in ['test', 'withheld']").groupby(["reference", "model"]).rmse.mean()
    assert list(rows["daily"].index) == list(rows["renamed"].index) == ["climatology"]
    assert rows["other", "climatology + observations"] < 0.25
    # In a gap of ten days, red noise of 15 days keeps 26% of its variance.
    assert rows["daily (assimilated)", "climatology + observations"] == pytest.approx(0.26**0.5, abs=0.08)
    assert rows["daily (assimilated)", "climatology"] == pytest.approx(1, abs=0.15)


def test_climate_functions_take_the_model_alone(means):
    cube = best(means, {"late": TRUTH.sel(time=TEST)})
    for data in (cube, glst.lake_means(cube)):
        np.testing.assert_allclose(glst.seasonal_means(data), glst.seasonal_means(means[1]), atol=1e-4)
    assert abs(glst.seasonal_means(cube.lst) - glst.seasonal_means(means[1])).max() > 0.3


def test_new_observations_rewrite_only_the_rows_that_they_reach(means, tmp_path):
    def written(last, path):
        cube = glst.assimilate(means[1], means[0], {"buoy": noisy(0.2).sel(time=slice("2005", last))})
        stored = glst.write(cube, path)
        xr.testing.assert_allclose(
            stored.lst_upper.variable.compute(), cube.lst_upper.variable.compute(), atol=0.006
        )
        return stored.compute(), {
            int(each.parent.name): each.stat().st_ino for each in path.glob("lst/c/*/0")
        }

    _, before = written("2011-06-30", tmp_path / "lst.zarr")
    extended, after = written("2011-07-31", tmp_path / "lst.zarr")
    assert [row for row in sorted(before) if before[row] != after[row]] == [9, 10]
    xr.testing.assert_equal(extended, written("2011-07-31", tmp_path / "fresh.zarr")[0])

    (tmp_path / "lst.zarr/lake_mean_margin/c/10/0").unlink()
    with pytest.raises(GlstError, match="lost files"):
        glst.open_cube(tmp_path / "lst.zarr")
    xr.testing.assert_equal(extended, written("2011-07-31", tmp_path / "lst.zarr")[0])


def test_what_cannot_be_assimilated_is_refused(means, seasonal_model):
    model, cube = means
    for arguments, words in [
        ((cube, seasonal_model, {"a": TRUTH}), "not this model's"),
        ((cube, model, TRUTH), "a name"),
        ((cube, model, {"a": "target"}), "`target=`"),
        ((cube.isel(time=slice(0, None, 2)), model, {"a": TRUTH}), "consecutive days"),
        ((glst.assimilate(cube, model, {"a": TRUTH}), model, {"b": TRUTH}), "already holds"),
        ((cube, model, {"a": TRUTH.assign_coords(lake=["cedar", "elm"])}), "alder"),
    ]:
        with pytest.raises(GlstError, match=words):
            glst.assimilate(*arguments)


# A lake shaped like a U. Its arms are 3 km apart over land, and up to 130 km apart by water.
BENT = shapely.box(-84.3, 45.0, -84.0, 45.6) - shapely.box(-84.17, 45.08, -84.13, 45.7)
LAT, LON = np.arange(44.99, 45.62, 0.015), np.arange(-84.31, -83.98, 0.02)


@pytest.fixture(scope="module")
def bent(client, tmp_path_factory):
    """Each arm has its own error, and the two meet in the south."""
    lon, lat = np.meshgrid(LON, LAT)
    west = 0.5 + np.sign(-84.15 - lon) * 0.5 * np.clip((lat - 45.05) / 0.2, 0, 1)
    arms = red_noise(5, 2)[..., None, None]
    values = SEASON[:, None, None] + arms[:, 0] * west + arms[:, 1] * (1 - west)
    is_water = shapely.contains_xy(BENT, lon, lat)
    coords = {"time": DAYS, "lat": LAT, "lon": LON}
    truth = xr.DataArray(np.where(is_water, values, np.nan), coords, name="lst", attrs={"units": "degC"})
    air = by_lake(SEASON[:, None] + red_noise(1, 2, 3), "air_temperature").sel(lake=["alder"])
    mesh = glst.mesh_from_outlines({"alder": BENT}, coast_km=1.5, offshore_km=2)
    model = glst.train(air, truth, mesh, TRAIN, model="climatology")
    cube = glst.write(
        glst.reconstruct(model, air, "2009/2010"), tmp_path_factory.mktemp("bent") / "model.zarr"
    )
    return model, cube, truth.sel(time=cube.time)


def errors_by_arm(bent, observations):
    """The RMSE at the northern ends of the west and the east arm, as a share of the model's."""
    model, cube, truth = bent
    cube = glst.assimilate(cube, model, observations).compute()
    error = cube[["lst", "lst_background"]] - truth.sel(lon=cube.lon, lat=cube.lat, method="nearest").variable
    arms = [(cube.lat > 45.4) & side for side in (cube.lon < -84.15, cube.lon > -84.15)]
    squares = [(error**2).isel(node=arm.values).mean() for arm in arms]
    return [float(np.sqrt(each.lst / each.lst_background)) for each in squares]


def test_a_buoy_corrects_its_own_arm_and_not_the_one_across_the_land(bent):
    buoy = bent[2].sel(lon=-84.19, lat=45.5, method="nearest")
    station = buoy.drop_vars(["lon", "lat"]).expand_dims(station=["west"], axis=1)
    station = station.assign_coords(lon=("station", [-84.19]), lat=("station", [45.5]))
    west, east = errors_by_arm(bent, {"buoy": station})
    assert west < 0.5
    assert 0.9 < east < 1.06


def test_cloudy_maps_coarse_maps_and_lake_means_each_have_their_operator(bent):
    truth = bent[2]
    rng = np.random.default_rng(0)
    cloudy = truth.where(
        abs(truth.lat - xr.DataArray(rng.uniform(44.9, 45.9, len(truth)), dims="time")) < 0.15
    )
    assert max(errors_by_arm(bent, {"cloudy": cloudy})) < 0.45
    coarse = truth.coarsen(lat=8, lon=8, boundary="trim").mean()
    assert max(errors_by_arm(bent, {"coarse": coarse})) < 0.3
    # A lake-wide mean gives the sum of two independent errors, and so about half of the variance of each.
    mean = truth.mean(["lat", "lon"], keep_attrs=True).expand_dims(lake=["alder"], axis=1)
    assert errors_by_arm(bent, {"mean": mean}) == pytest.approx([0.5**0.5] * 2, abs=0.13)


def test_distances_go_round_the_land():
    mesh = glst.mesh_from_outlines({"alder": BENT}, coast_km=1.5, offshore_km=2)
    patches = patches_round(np.arange(0, mesh.sizes["node"], 9), mesh)
    is_west, is_north = mesh.lon.values < -84.15, mesh.lat.values > 45.4
    west, east = (np.flatnonzero((is_north & side)[patches.anchors]) for side in (is_west, ~is_west))
    assert patches.distance[np.ix_(west, east)].min() > 2 * 35
    assert patches.to_nodes[np.flatnonzero(is_north & is_west)][:, east].sum() == 0
    np.testing.assert_allclose(patches.to_nodes.sum(axis=1), 1, atol=1e-6)


def test_cloud_edges_go_and_upwelling_at_the_coast_stays():
    maps = np.full((2, 20, 20), 18, np.float32) + np.linspace(0, 1, 400, dtype="f4").reshape(20, 20)
    maps[:, :, :2], maps[:, :, 2] = np.nan, 9 + np.linspace(0, 1, 20)  # land, and cold water beside it
    maps[1, :, 2], maps[1, 5:12, 8:15], maps[1, 4, 10] = 18, np.nan, 13
    kept, rejected = without_cloud_edges(maps, np.flatnonzero(np.indices((20, 20))[1] > 3))
    np.testing.assert_array_equal(kept[0], maps[0])
    assert (rejected.days.tolist(), rejected.places.tolist(), rejected.values.tolist()) == ([1], [90], [13])


@pytest.mark.parametrize("name", ["paper_model", "water_model", "hybrid_model"])
def test_every_model_comes_near_a_target_that_it_is_given(name, request):
    model, target = request.getfixturevalue(name), ponds.target().sel(time="2005")
    cube = glst.assimilate(
        glst.reconstruct(model, ponds.weather(), 2005), model, {"maps": "target"}, target=target
    )
    assert ("lst_lower" in cube) == model.has_interval
    withheld = pd.DataFrame(json.loads(cube.withheld_scores)).groupby("is_best").rmse.mean()
    assert withheld[True] < 0.6 * withheld[False]
    assert abs(cube.lst - cube.lst_background).mean() > 0.1


def test_a_run_gains_and_loses_observations_without_training_or_reconstructing_again(tmp_path, monkeypatch):
    def chunks(store):
        return [each.stat().st_ino for each in sorted((tmp_path / "out" / store).glob("lst/c/*/*"))]

    with monkeypatch.context() as patch:
        patch.setattr("glst.runs.stages.Job._report", lambda job, results: results)
        plain = glst.run(ponds.write_run(tmp_path)).cube.compute()
    first = chunks("lst.zarr")
    results = glst.run(ponds.write_run(tmp_path, observations={"maps": "target"}))
    assert chunks("background.zarr") == first
    np.testing.assert_array_equal(results.cube.lst_background, plain.lst)
    best_rows = results.scores[results.scores.model.str.endswith("observations")]
    assert set(zip(best_rows.reference, best_rows.period, strict=True)) == {
        ("maps (assimilated)", "withheld")
    }
    page = (tmp_path / "out/report.html").read_text()
    assert "With observations, the RMSE against maps (assimilated) on days withheld" in page
    assert "How far observations move the record" in page
    exported = glst.export(results.output, tmp_path / "means.csv", period=2005)
    assert "lst_background [degC]" in pd.read_csv(exported)

    monkeypatch.setattr("glst.runs.stages.Job._report", lambda job, results: results)
    assert "lst_background" not in glst.run(ponds.write_run(tmp_path)).cube
    assert chunks("lst.zarr") == first
