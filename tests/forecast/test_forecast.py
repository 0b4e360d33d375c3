"""The one-day-ahead study on a cluster. One small network is compiled; the others are only called."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tarn
import xarray as xr
from typer.testing import CliRunner

import glst
from glst.cli import app
from glst.forecast import engine
from glst.forecast import study as study_module
from glst.forecast.architectures import NETWORKS, NetworkShape, build_network
from glst.forecast.recipe import Recipe
from glst.training import networks, trainer

RECIPE = {"units": 4, "epochs": 60, "batch": 32}
SETTINGS = tarn.PERIODS | {
    "models": ["persistence", "linear", "air2water", "mlp"],
    "fills": ["linear", "knn"],
    "seeds": 2,
    "recipe": RECIPE,
}


@pytest.fixture(scope="module")
def results(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    data = tarn.write(tarn.table(0.2), folder / "tarn.csv")
    return glst.run_study(SETTINGS | {"data": data, "whole_series": True}, folder / "out")


@pytest.fixture
def run(client, tmp_path, monkeypatch):
    """Without the page, which takes longer than these fits."""
    monkeypatch.setattr(study_module, "write_study_report", lambda *_: None)
    return lambda table, **settings: glst.run_study(SETTINGS | {"data": table} | settings, tmp_path / "out")


def test_every_model_is_scored_on_the_same_days_and_the_leak_is_labelled(results):
    scores, water = pd.read_csv(results.output / "scores.csv"), tarn.table(0.2).lst
    assert len(scores) == 5 * 4
    assert set(scores.n) == {water["2004"].count()}
    assert scores.leaks.equals(scores.fill.str.contains("whole series"))
    rmse = results.summary()["linear"]
    held = (water - water.ffill().shift())["2004"]
    assert rmse["persistence"] == pytest.approx((held**2).mean() ** 0.5, abs=1e-5)
    assert max(rmse["linear"], rmse["mlp"], rmse["air2water"]) < 0.8 * rmse["persistence"]
    assert results.leak.loc["persistence", "linear"] > 0.05
    page = (results.output / "report.html").read_text()
    assert page.count("<img") == 7
    assert "LEAK" in page
    assert "LEAK" in repr(results)
    stored = xr.load_dataset(results.output / "forecasts.nc")
    errors = stored.forecast.sel(model="linear", fill="linear", seed=0) - stored.observed
    assert float((errors**2).mean() ** 0.5) == pytest.approx(rmse["linear"])


def test_a_changed_future_changes_no_earlier_forecast(results, run):
    table = tarn.table(0.2)
    table.loc["2004-06-15":] = table.loc["2004-06-15":].fillna(4) + 3
    changed = run(table, seeds=[1])  # nor does a seed depend on the others
    before, after = results.forecasts[changed.forecasts.columns], changed.forecasts
    day = before.index[before.index <= "2004-06-15"]
    np.testing.assert_allclose(after.loc[day], before.loc[day], atol=1e-6)
    assert ((after - before).abs().max() > 1).all()


def test_a_study_resumes_and_redoes_only_what_changed(results, run, tmp_path):
    shutil.copytree(results.output, tmp_path / "out")
    table = tarn.table(0.2)
    lost, torn = sorted((tmp_path / "out/fits").glob("mlp-*"))[:2]
    lost.unlink()
    torn.write_bytes(torn.read_bytes()[:999])
    again = run(table, whole_series=True)
    assert again.grid.trained == 2
    pd.testing.assert_frame_equal(again.scores, results.scores)
    table.loc["2004-03":, "lst"] += 1
    later = run(table, seeds=3)
    assert later.grid.trained == 2  # the new seed, under each filling
    assert later.summary().loc["air2water", "knn"] > 0.8


def test_the_best_model_is_chosen_in_validation(run):
    table = tarn.table()
    table.loc["2004", "lst"] = np.linspace(0, 0.9, 366) + 0.001 * (np.arange(366) % 2)
    table.loc["2003-12-20":"2003-12-31", "lst"] = np.nan
    found = run(table, models=["persistence", "linear"], fills="linear", hide=0.2)
    assert found.summary().linear.idxmin() == "persistence"
    assert found.best.about.method.name == "linear"
    assert found.scores.mape.isna().all()
    assert set(found.scores.hidden) == {0.2}
    assert "HIDDEN" in repr(found)


@pytest.mark.parametrize(
    ("model", "fill"), [("mlp", "trmf"), ("linear", "regression"), ("air2water", "mean")]
)
def test_the_saved_model_repeats_the_studys_forecast(run, tmp_path, model, fill):
    table = tarn.table(0.2)
    table.loc["2004-05-08":"2004-05-10", "lst"] = [np.nan, np.nan, 12]
    found = run(table, models=model, fills=fill, seeds=1)
    recent = table.loc["2001" if model == "air2water" else "2004-04" : "2004-05-09"]
    forecast = glst.load_forecaster(found.output).predict(tarn.write(recent, tmp_path / "recent.csv"))
    assert forecast["2004-05-10"] == pytest.approx(found.forecasts.loc["2004-05-10"].item(), abs=1e-5)


def test_the_commands_read_recent_days_as_the_study_read_its_table(run, tmp_path):
    table = tarn.table()
    own = pd.DataFrame({"W": table.lst + 273.15, "T": table.air_temperature, "U": table.wind_speed})
    own.to_csv(tmp_path / "own.csv")
    own.loc["2004-08-01":"2004-08-07"].to_csv(tmp_path / "week.csv")
    names = {"lst": "W", "air_temperature": "T", "wind_speed": "U"}
    data = {"path": "own.csv", "variables": names, "units": {"W": "K", "T": "degC", "U": "m/s"}}
    study = SETTINGS | {"data": data, "models": ["linear"], "fills": ["spline"], "months": [7, 8, 9]}
    (tmp_path / "study.yaml").write_text(json.dumps(study | {"output": "out"}))
    assert (
        "Best in validation: linear" in CliRunner().invoke(app, ["forecast", f"{tmp_path}/study.yaml"]).output
    )
    assert pd.read_csv(tmp_path / "out/scores.csv").rmse.item() < 1.3 * tarn.NOISE
    printed = CliRunner().invoke(app, ["tomorrow", f"{tmp_path}/out", f"{tmp_path}/week.csv"]).output
    day, value = printed.splitlines()[1].split(",")
    assert day == "2004-08-08"
    assert float(value) == pytest.approx(table.lst[day], abs=4 * tarn.NOISE)
    forecaster = glst.load_forecaster(tmp_path / "out/model")
    for recent, complaint in [
        (own.loc["2004-08-01":"2004-08-05"], "has 5 days"),
        (own.loc["2004-09-01":"2004-09-30"], "only months 7, 8, 9"),
        (own.loc["2004-08-01":"2004-08-20"].assign(W=own.W[:"2004-08-10"]), "no lst in the 7 days"),
        (table.drop(columns="wind_speed"), "lack `wind_speed"),
    ]:
        with pytest.raises(glst.GlstError, match=complaint):
            forecaster.predict(recent)


def test_a_model_of_day_and_night_reads_the_studys_series(run):
    table = tarn.table(0.2)
    passes = pd.DataFrame({"noon (degC)": table.lst + 2, "midnight (degC)": table.lst.shift() - 2})
    found = run(table.drop(columns="lst"), target=passes, passes=["noon", "midnight"], models="linear")
    day, series = found.observed().index[200], pd.read_csv(found.output / "series.csv", parse_dates=["date"])
    expected = found.forecasts.loc[day, ("linear", found.best.about.fill, 0)]
    for recent in (series[series.date < day], found.table[found.table.index < day]):
        assert found.best.predict(recent)[day] == pytest.approx(expected, abs=1e-5)


def test_a_newer_or_damaged_model_is_refused(results, tmp_path):
    results.best.save(tmp_path)
    assert repr(glst.load_forecaster(tmp_path)) == repr(results.best)
    next(tmp_path.glob("*.nc")).write_bytes(b"cut")
    with pytest.raises(glst.GlstError, match="has changed"):
        glst.load_forecaster(tmp_path)
    (tmp_path / "forecaster.json").write_text('{"format": 99}')
    with pytest.raises(glst.GlstError, match="upgrade"):
        glst.load_forecaster(tmp_path)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"validation": "2002/2003"}, "must start after `train`"),
        ({"test": "2010"}, "`test` .* has 0 observed days"),
        ({"models": ["gpt"]}, "no 'gpt'; choose from"),
        ({"seeds": 10**9}, "count from 1"),
        ({"fill": "mean"}, "not a known key"),
        ({"hide": 34}, "less than 1"),
        ({"recipe": "fast"}, "'default' or 'paper'"),
        ({"train": "2002-06/2002-12"}, "Air2water needs more than a year"),
    ],
)
def test_bad_studies_are_refused_before_anything_is_written(run, tmp_path, settings, complaint):
    with pytest.raises(glst.GlstError, match=complaint):
        run(tarn.table(), **settings)
    assert not (tmp_path / "out").exists()


def test_a_foreign_folder_is_left_alone(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/scores.csv").write_text("mine")
    with pytest.raises(glst.GlstError, match="did not make it"):
        run(tarn.table())


def apart_from_keras():
    """The engine's running mean of the weights after 35 steps, against that of Keras's own AdamW."""
    shape, recipe, random = (
        NetworkShape("mlp", 7, 7, 4),
        Recipe(**RECIPE, averaging=0.9),
        np.random.default_rng(0),
    )
    inputs, targets = random.standard_normal((1100, 7, 7), "f4"), random.standard_normal(1100, "f4")
    keras, model = networks.import_keras(), networks.build(build_network, shape)
    design = engine.design_of(shape, recipe)
    state = trainer.state_from(design, model.get_weights())
    model.compile(keras.optimizers.AdamW(0.02, 0.2, use_ema=True, ema_momentum=0.9), "mae")
    model.fit(inputs, targets, batch_size=32, shuffle=False, verbose=0)
    state = trainer.train_steps(design, state, engine.epoch_blocks(inputs, targets, recipe.batch))
    predicted = engine.network_of(shape).predict(engine.weights_of(state), inputs)
    return np.abs(predicted - model.predict_on_batch(inputs)[:, 0]).max()


def test_the_engine_trains_as_keras_does(client):
    assert client.submit(apart_from_keras).result() < 1e-3


def describe_networks():
    inputs, found = np.random.default_rng(0).standard_normal((3, 7, 5), "f4"), {}
    for name in NETWORKS:
        model = networks.build(build_network, NetworkShape(name, 7, 5, 4))
        outputs = np.asarray(model(inputs))
        found[name] = outputs.shape, np.isfinite(outputs).all(), model.count_params()
    return found


def test_each_network_runs_and_attention_gru_has_the_papers_layers(client):
    found = client.submit(describe_networks).result()
    assert {each[:2] for each in found.values()} == {((3, 1), True)}
    encoder = 2 * 7 * 4 + 7 * 7 + (7 * 4 + 4) + (4 * 7 + 7) + 2 * 2 * 7  # its tokens are 7 days wide
    grus = 3 * 4 * (5 + 4 + 2) + 3 * 4 * (4 + 4 + 2)
    assert found["attention-gru"][2] == 2 * encoder + grus + (2 * 4 + 1)


def test_wrong_files_for_tomorrow_are_explained(results, tmp_path):
    weather = pd.read_csv(results.output / "series.csv").drop(columns="lst (degC)")
    weather.to_csv(tmp_path / "weather.csv", index=False)
    with pytest.raises(glst.GlstError, match="YAML file of `data` and `target`"):
        results.best.predict(tmp_path / "weather.csv")
    with pytest.raises(glst.GlstError, match=r"^`train`, `test` are not known keys \(known: [^(]*$"):
        results.best.predict({"data": "a.csv", "train": 2001, "test": 2002})
    with pytest.raises(glst.GlstError, match="Give the output folder"):
        glst.load_forecaster(tmp_path / "weather.csv")


def test_air2water_is_left_out_of_the_default_models_where_it_cannot_run():
    settings = {key: SETTINGS[key] for key in ("validation", "test")} | {"train": "2002-06/2002-12"}
    table = tarn.table().loc["2002-06":]
    study, notes = study_module._runnable(study_module.Study.read(settings | {"data": table}), table)
    assert "air2water" not in study.models and "linear" in study.models
    assert notes == ["Air2water is left out: it needs more than a year of air temperature."]
