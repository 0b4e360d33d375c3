"""Whole runs on synthetic records that have the faults and oddities of real ones."""

import pickle

import lake_series as lake
import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr
from lake_series import DAYS, as_source, held, write_run

import glst
from glst.forcing.gaps import LongGapError
from glst.models.climatology import Climatology
from glst.runs.settings import read_run_file
from glst.runs.stages import open_job

pytestmark = pytest.mark.usefixtures("client", "no_report")
AIR = lake.weather()
WATER = lake.water(AIR)
CHANCE = np.random.default_rng(1).random(len(DAYS))


def rms(error):
    return float(np.sqrt(np.mean(np.square(np.asarray(error)))))


def series(cube, name="lst"):
    return cube[name].isel(node=0).to_series()


def scored(results, period="test"):
    return results.scores.query("period == @period").iloc[0]


def trained(air, water, model, period="2002/2009", **keywords):
    sources = as_source(air, "air_temperature"), as_source(water, "lst")
    return glst.train(*sources, glst.named_lakes_mesh(["pond"]), period, model=model, **keywords)


def reconstructed(model, air, period=None, **keywords):
    return glst.reconstruct(model, as_source(air, "air_temperature"), period, **keywords).compute()


@pytest.fixture(scope="module")
def clean(client):
    model = trained(AIR, WATER, "air2water")
    return model, series(reconstructed(model, AIR))


def test_faults_are_listed_counted_and_kept_out_of_fit_and_scores(clean, tmp_path, caplog):
    faulty = held(held(WATER, "2005-06-01", "2005-08-31", 0), "2010-05-01", "2010-06-30")
    faulty["2011-07-04"] = 3.3
    results = glst.run(write_run(tmp_path, held(AIR, "2001-07-10", "2001-07-10", -9.9), faulty))
    assert rms(series(results.cube) - clean[1]) < 0.1
    listed = pd.read_csv(tmp_path / "out/screened.csv")
    assert list(listed) == ["source", "place", "date", "value", "reason"]
    assert listed.iloc[0].tolist() == ["forcing", "pond", "2001-07-10", -9.9, "air_temperature: spike"]
    assert listed.date[1:].str[:4].value_counts().to_dict() == {"2005": 92, "2010": 61, "2011": 1}
    assert set(listed.value[listed.date.str.startswith("2005")]) == {0}
    test = results.scores.query("period == 'test'")
    assert test.left_out.tolist() == [62, 62]
    assert test.n.tolist() == [730 - 62] * 2
    assert scored(results).rmse < 1.1 * rms((clean[1] - WATER)["2010":])
    assert "92 values of target" in caplog.text
    pd.testing.assert_frame_equal(glst.load_model(tmp_path / "out/models").screened, results.model.screened)
    page = glst.write_report(
        results.cube, tmp_path / "r.html", model=results.model, validation=results.validation
    )
    assert "Screening left 62 of 730 observations out" in page.read_text(encoding="utf-8")
    assert "2005-06-01 to 2005-08-31" in page.read_text(encoding="utf-8")


def test_a_models_own_misses_stay_in_its_score(clean):
    cube = reconstructed(clean[0], AIR)
    cube.lst.loc["2010-07-04"] += 20
    result = glst.validate(cube, {"truth": as_source(WATER, "lst")}, test=2010)
    assert result.screened.empty
    assert scored(result).rmse > 20 / 365**0.5


def test_a_faulty_grid_is_screened_at_the_nodes(mesh, seasonal_model):
    target = ponds.target()
    target.lst.loc["2002-06":"2002-08", :44.5] = 0
    target.lst.loc["2005-07-10", :44.5] -= 10
    model = glst.train(ponds.weather(), target, mesh, "2001/2004", model="climatology")
    cube, sound = (glst.reconstruct(each, ponds.weather(), "2005/2006") for each in (model, seasonal_model))
    assert abs(cube.lst - sound.lst).sel(time="2005-07").mean() < 0.6  # 5 C, were the zeros kept
    nodes = int((mesh.lake == "south").sum())
    assert len(model.screened) == 92 * nodes
    result = glst.validate(cube, {"grid": target}, test=2005, baseline=sound)
    assert result.scores.query("period == 'test'").groupby("lake").left_out.first().to_dict() == {
        "north": 0,
        "south": nodes,
    }
    assert result.screened.place.str.fullmatch(r"south node \d+ at 44\.\d+ N 83\.\d+ W").all()


def test_a_drift_that_screening_misses_does_little_harm(clean):
    drift = 8 * np.exp(-(((DAYS - pd.Timestamp("2006-07-15")).days.to_numpy() / 40) ** 2))
    cubes = [reconstructed(trained(AIR, each, "climatology"), AIR, 2010) for each in (WATER + drift, WATER)]
    assert abs(cubes[0].lst - cubes[1].lst).max() < 0.5  # a plain fit to eight years would move by 1


def test_the_top_of_the_ice_counts_as_freezing_water_in_fit_interval_and_scores(tmp_path):
    seen = WATER.mask(WATER <= 0.3, (AIR - 3).clip(-25, -1))
    icy, sound = (
        glst.run(write_run(tmp_path / name, AIR, each, model="climatology"))
        for name, each in {"icy": seen, "sound": WATER}.items()
    )
    for name in ("lst", "lst_upper"):
        assert abs(icy.cube[name] - sound.cube[name]).max() < 0.1
    assert scored(icy).rmse == pytest.approx(scored(sound).rmse, abs=0.01)


@pytest.mark.parametrize("model", ["air2water", "climatology", ponds.BRIEF_HYBRID])
def test_a_saline_lake_is_a_fresh_one_that_freezes_lower(tmp_path, model):
    results = glst.run(write_run(tmp_path, AIR - 1.9, WATER - 1.9, model=model))
    fresh = reconstructed(trained(AIR, WATER, model), AIR)
    assert results.cube.freezing_point.item() == -1.9
    for name in fresh:
        assert rms(results.cube[name].values + 1.9 - fresh[name].values) < 0.1
    means = glst.lake_means(results.cube)
    assert float(means.get("lst_lower", means.lst).min()) == pytest.approx(-1.9, abs=0.01)
    ice_days = results.validation.table.query("period == 'test' and days == 'ice'").n.iloc[0]
    assert ice_days == pytest.approx((WATER["2010":] < 0.21).sum(), abs=2)


def test_a_stated_freezing_point_is_obeyed_and_checked(tmp_path):
    run_file = write_run(tmp_path, AIR - 3, lake.water(AIR - 3, -1.9), freezing_point=-1)
    assert float(glst.run(run_file).cube.lst.min()) == -1
    with pytest.raises(glst.GlstError, match=r"freezing_point.*from -30 to 0"):
        glst.run(write_run(tmp_path, AIR, WATER, freezing_point=271.25))


@pytest.mark.parametrize("model", ["air2water", ponds.BRIEF_HYBRID])
def test_a_tropical_lakes_first_year_is_as_good_as_the_rest(model):
    air = lake.weather(26, 1.5, noise=0.6)
    water = lake.water(air, lag_days=150)
    fitted = trained(air, water["2004":], model, "2003/2009")
    error = series(reconstructed(fitted, air)) - water
    assert abs(error["2000"]).max() < 0.5
    assert rms(error["2000"]) < 0.2


def test_air2water_on_one_tropical_series_does_not_start_at_four_degrees():
    air = lake.weather(26, 1.5, noise=0.6)
    water = lake.water(air, lag_days=150)
    fit = glst.calibrate_air2water(pd.DataFrame({"air_temperature": air, "lst": water["2004":]}))
    for simulated in (fit.calibration.simulated, fit.simulate(air)):
        assert abs(simulated - water).max() < 0.5


@pytest.mark.parametrize("months", [range(5, 11), [5, 6, 8, 9, 10]])
@pytest.mark.parametrize("model", ["air2water", "climatology"])
def test_monthly_visits_give_one_unbroken_season(model, months):
    visits = WATER[(DAYS.day == 15) & DAYS.month.isin(months)]
    values = series(reconstructed(trained(AIR, visits, model), AIR, 2010))
    assert values["2010-05":"2010-10"].notnull().all()
    assert values[:"2010-04-25"].isnull().all()
    assert values["2010-11-05":].isnull().all()
    from_daily = series(reconstructed(trained(AIR, WATER, model), AIR, 2010))
    assert rms((values - from_daily).dropna()) < 0.7


def test_a_summer_that_spans_new_year_is_held_out_whole():
    """Each summer is 4 C warmer or colder than the last, so a fit that saw half of one knows too much."""
    air = lake.weather(14, 8, warmest_day=15)
    summers = DAYS.year + (DAYS.month > 6)
    water = (lake.water(air) + 2 * (-1) ** summers)[DAYS.month.isin([11, 12, 1, 2])]
    model = trained(air, water, "climatology", "2002-07/2004-06")
    _, area, _, absolute, _ = model.lakes["pond"].held_out_sums.values
    assert absolute / area > 3


def test_stuck_air_is_a_gap_and_the_refusal_names_the_way_on(clean, tmp_path):
    stuck = held(AIR, "2001-04-01", "2001-04-30", 0)
    with pytest.raises(
        LongGapError, match=r"2001-04-01 to 2001-04-30.*one value.*`longest_gap: 30`"
    ) as refusal:
        glst.run(write_run(tmp_path, stuck, WATER))
    assert len(pd.read_csv(tmp_path / "out/screened.csv")) == 30
    again = pickle.loads(pickle.dumps(refusal.value))
    assert (str(again), again.in_gap.sum()) == (str(refusal.value), 30)
    cube = glst.run(write_run(tmp_path, stuck, WATER, longest_gap=30)).cube
    assert cube.forcing_filled.sum() == 30
    assert "30 values" in cube.forcing_screened
    assert abs(series(cube) - clean[1]).max() < 2  # 5 C with the zeros


def test_a_long_gap_is_filled_from_the_normal_and_the_anomaly_around_it(clean):
    air = lake.weather(noise=0) + np.random.default_rng(0).normal(0, 0.05, len(DAYS))
    air["2005"] += 1.0
    gappy = held(air, "2005-06-01", "2005-08-31", np.nan)  # a straight line would miss the peak by 4 C
    whole, filled = (
        reconstructed(clean[0], each, same_product=True, longest_gap=92) for each in (air, gappy)
    )
    assert abs(filled.lst - whole.lst).max() < 0.15
    summer = reconstructed(clean[0], gappy, "2005-07/2005-09", same_product=True, longest_gap=92)
    np.testing.assert_allclose(summer.lst, filled.lst.sel(time=summer.time), atol=0.15)
    with pytest.raises(glst.GlstError, match="more than 91 days"):
        reconstructed(clean[0], gappy, same_product=True, longest_gap=91)
    with pytest.raises(glst.GlstError, match="whole number of days from 0 to 366"):
        reconstructed(clean[0], gappy, longest_gap=10**9)


def test_training_fills_a_long_gap_if_it_may(clean):
    gappy = held(AIR, "2005-03-01", "2005-03-04", np.nan)
    model = trained(gappy, WATER, "air2water", longest_gap=4)
    assert "2005-03-01 to 2005-03-04" in model.provenance["training_gaps_filled"]
    assert rms(series(reconstructed(model, gappy, longest_gap=4)) - clean[1]) < 0.05


def test_a_lake_with_no_observations_is_named_and_left_out(tmp_path, caplog):
    run_file = ponds.write_run(tmp_path, target="north.nc")
    ponds.target().sel(lat=slice(44.9, None)).to_netcdf(tmp_path / "north.nc")
    cube = glst.run(run_file).cube
    assert "no observation of south" in caplog.text
    assert cube.lakes_left_out == '["south"]'
    assert set(cube.lake.values) == {"north"}
    assert cube.face_nodes.max() == cube.sizes["node"] - 1
    assert cube.lst.notnull().all()
    with open_job(read_run_file(run_file)) as job:
        assert set(job.report().scores.lake) == {"north"}


def buoys(*rows, lon=-86.6, lat=47.6):
    places = {"lon": ("station", [lon] * len(rows)), "lat": ("station", [lat] * len(rows))}
    coords = {"time": DAYS.values, "station": [f"b{index}" for index in range(len(rows))], **places}
    return xr.DataArray(np.transpose(rows), coords, ["time", "station"], "lst", {"units": "degC"})


def test_a_buoy_is_not_the_mean_of_a_great_lake():
    mesh, air = glst.lake_means_mesh(["superior"]), as_source(AIR, "air_temperature")
    with pytest.raises(glst.GlstError, match=r"b0 is one point of superior.*lakes: \[\"b0\"\]"):
        glst.train(air, buoys(WATER), mesh, "2002/2009", model="climatology")
    own = glst.train(air, buoys(WATER), glst.named_lakes_mesh(["b0"]), "2002/2009", model="climatology")
    assert list(own.lakes) == ["b0"]
    cube = glst.reconstruct(
        glst.train(air, as_source(WATER, "lst"), mesh, "2002/2009", model="climatology"), air
    )
    result = glst.validate(cube, {"buoy": buoys(WATER)}, test=2010)
    assert set(result.table.level) == {"point"}
    assert set(result.scores.reference) == {"buoy (a point, not the lake's mean)"}
    assert result.scores.in_90.isna().all()


def test_a_small_lakes_stations_are_screened_before_they_are_averaged():
    mesh = glst.lake_means_mesh(outlines={"north": ponds.OUTLINES["north"]})
    both = buoys(WATER, held(WATER, "2005-05-01", "2005-07-31"), lon=-84.1, lat=45.1)
    air = as_source(AIR, "air_temperature")
    model, sound = (
        glst.train(air, each, mesh, "2002/2009", model="air2water") for each in (both, both[:, :1])
    )
    assert model.screened.place.value_counts().to_dict() == {"b1": 92}
    cube = glst.reconstruct(model, air)
    np.testing.assert_allclose(cube.lst, glst.reconstruct(sound, air).lst, atol=1e-3)
    row = scored(glst.validate(cube, {"both": both}), "train")
    assert (row.left_out, row.n) == (92, 2922)
    assert row.rmse == pytest.approx(rms((series(cube) - WATER)["2002":"2009"]), abs=1e-3)


class Warmer(Climatology):
    name = "warmer"
    by: float = 1.0

    def predictor(self, parameters, engine):
        return lambda tile: Climatology.predictor(self, parameters, engine)(tile)["lst"] + self.by


def test_a_users_own_model_is_saved_and_loaded(tmp_path):
    model = trained(AIR, WATER, Warmer(by=2), folder=tmp_path)
    assert glst.load_model(tmp_path).method == model.method
    manifest = tmp_path / "model.json"
    manifest.write_text(manifest.read_text().replace("Warmer", "NotImported"))
    with pytest.raises(glst.GlstError, match=r"your own class NotImported\. Import or define it"):
        glst.load_model(tmp_path)


@pytest.mark.parametrize("model", [{"steps": 10**12}, {"name": "kayastha2023", "epochs": 10**12}])
def test_a_budget_that_would_never_end_is_refused(tmp_path, model):
    with pytest.raises(glst.GlstError, match="less than or equal"):
        read_run_file(write_run(tmp_path, AIR, WATER, model=model))


def test_a_depth_in_quotes_is_a_depth(tmp_path):
    assert read_run_file(write_run(tmp_path, AIR, WATER, depth="14.5")).build_mesh().depth.item() == 14.5


@pytest.mark.parametrize("means", [False, True])
def test_land_or_cloud_written_as_zero_does_not_cool_the_water_beside_it(mesh, means):
    mesh = glst.lake_means_mesh(outlines=ponds.OUTLINES) if means else mesh
    summers = ponds.target().sel(time=ponds.target().time.dt.month.isin([6, 7, 8, 9]))
    masked = summers.where(summers.lon > -84.25)
    cubes = [
        glst.reconstruct(
            glst.train(ponds.weather(), each, mesh, "2001/2004", model="climatology"), ponds.weather(), 2005
        )
        for each in (masked, masked.fillna(0))
    ]
    assert abs(cubes[1].lst - cubes[0].lst).max() < 0.05


def test_air2water_on_one_series_is_screened_and_follows_a_saline_lake(caplog):
    def fitted(air, water):
        return glst.calibrate_air2water(pd.DataFrame({"air_temperature": air, "lst": water}))

    sound, faulty = fitted(AIR, WATER), fitted(AIR, held(WATER, "2005-06-01", "2005-08-31", 0))
    assert abs(faulty.calibration.simulated - sound.calibration.simulated).max() < 0.1
    assert "92 values" in caplog.text
    assert fitted(AIR - 1.9, WATER - 1.9).calibration.simulated.min() == -1.9
    with pytest.raises(glst.GlstError, match="no air temperature on 2002-04-01 to 2002-04-30"):
        fitted(held(AIR, "2002-04-01", "2002-04-30", 0), WATER)


def test_a_forecast_study_is_screened(tmp_path):
    water = held(held(WATER, "2001-06-01", "2001-08-31", 0), "2005-07-04", "2005-07-04", -9.99)
    table = pd.DataFrame({"lst (degC)": water, "air_temperature (degC)": AIR})
    periods = {"train": "2000/2003", "validation": "2004", "test": "2005"}
    results = glst.run_study({"data": table, "models": ["linear"], "fills": ["linear"], **periods}, tmp_path)
    assert results.scores.rmse.item() < 0.3
    assert len(pd.read_csv(tmp_path / "screened.csv")) == 93
    assert "Test days left out: 1." in " ".join(results.notes)
    assert abs(results.best.predict(table[:"2005-07-04"]).item() - WATER["2005-07-05"]) < 1.5


def test_cold_cloud_edges_are_rejected_in_training_and_listed(mesh):
    lat, lon = np.arange(43.9, 45.35, 0.02), np.arange(-84.4, -83.05, 0.02)
    whole = ponds.target().sel(time=slice("2001-06", "2001-09")).interp(lat=lat, lon=lon)
    is_cloud = (whole.lon > -84.15) & (whole.time.dt.day % 2 == 0)
    is_edge = (
        is_cloud.shift(lon=-1, fill_value=False) & ~is_cloud & (np.arange(len(lat)) % 5 == whole.lat * 0)
    )
    clean, cooled = (
        glst.train(
            ponds.weather(), each.where(~is_cloud).assign_attrs(whole.attrs), mesh, 2001, model="climatology"
        )
        for each in (whole.where(~is_edge), whole - 5 * is_edge)
    )
    assert clean.screened.empty and set(cooled.screened.reason) == {"cold at the edge of a cloud"}
    cubes = [glst.reconstruct(each, ponds.weather(), "2001-07").lst for each in (clean, cooled)]
    np.testing.assert_array_equal(*cubes)
