import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import glst
from glst.mesh.sampling import observations_on_nodes
from glst.models import kayastha2023
from glst.training import batches, networks
from glst.training.loading import load_training_data

pytestmark = pytest.mark.usefixtures("client")
BRIEF = {"name": "kayastha2023", "max_steps": 5}


def observed(mesh, period):
    return observations_on_nodes(glst.open_target(ponds.target(period)), mesh).T.values


def test_the_network_is_the_papers():
    network = networks.build(kayastha2023.build_network, 7, 0)
    described = [
        (type(layer).__name__, getattr(layer, "units", getattr(layer, "rate", None)))
        for layer in network.layers
    ]
    norm, dropout = ("BatchNormalization", None), ("Dropout", 0.2)
    assert described[1:] == [
        ("LSTM", 32),
        norm,
        dropout,
        ("LSTM", 16),
        norm,
        dropout,
        ("LSTM", 8),
        ("Dense", 1),
    ]
    assert network.input_shape == (None, 5, 7)
    assert (type(network.optimizer).__name__, network.loss) == ("Adam", "mse")
    assert float(network.optimizer.learning_rate) == pytest.approx(0.001)


@given(days=st.integers(1, 40), size=st.integers(1, 9), seed=st.integers(0, 99))
def test_batches_pair_each_observed_day_with_its_own_window_once(days, size, seed):
    rng = np.random.default_rng(seed)
    code = (100 * np.arange(3)[:, None] + np.arange(days)).astype("f4")
    used = rng.random(code.shape) < 0.7
    used[0, 0] = True
    patch = SimpleNamespace(at=lambda nodes: code[nodes, :, None])
    shard = SimpleNamespace(first_node=7, patch=patch, target=np.where(used, code, np.nan))
    draw = batches.Draw(batches.Split(np.zeros(days, bool), 0), batches.Scaler(np.zeros(2), np.ones(2)), 5)
    stretches = batches.draw_stretches(shard, 7 + np.arange(3), draw)
    drawn = batches.shuffled_blocks(stretches, size, -(-used.sum() // size), rng)
    x, y = (np.concatenate([batch for block in each for batch in block]) for each in zip(*drawn, strict=True))
    assert sorted(y[: used.sum(), 0]) == sorted(code[used])
    np.testing.assert_array_equal(x[..., 0], np.maximum(y + np.arange(-4, 1), y // 100 * 100))


def test_the_papers_model_learns_and_keeps_its_curves(paper_model, mesh):
    truth = observed(mesh, "2005/2006")
    error = glst.reconstruct(paper_model, ponds.weather(), "2005/2006").lst.values - truth
    assert np.sqrt(np.mean(error**2)) < 0.45 * truth.std()
    curve = paper_model.loss_curves.loc["north"]
    assert curve.step.tolist() == [200, 400]
    assert curve.loss.iloc[1] < curve.loss.iloc[0]


def test_scalers_see_training_observations_only(paper_model, mesh):
    assert paper_model.validation_years("north").tolist() == [2004]
    sources = glst.open_forcing(ponds.weather()), glst.open_target(ponds.target())
    with load_training_data(*sources, mesh, paper_model.period) as data:
        north = data.lakes[0]
        sample, training_days = (
            north.draw(np.arange(north.nodes.sizes["node"])).result(),
            north.days.year < 2004,
        )
    seen = observed(mesh, "2001/2003")[:, mesh.lake.values == "north"]
    np.testing.assert_allclose(sample.observed[:, training_days], seen.T, atol=1e-5)
    truth = sample.target[:, training_days]
    parameters = paper_model.lakes["north"]
    assert parameters["mean"].values[-1] == pytest.approx(truth.mean(dtype=float), abs=1e-5)
    assert parameters["spread"].values[-1] == pytest.approx(truth.std(dtype=float), abs=1e-5)


def test_a_fit_is_repeatable_and_blind_to_days_outside_its_period(mesh):
    weather, target = ponds.weather(), ponds.target()
    target.lst[100:130] = np.nan
    first = glst.train(weather, target, mesh, "2002/2004", model=BRIEF)
    for data, name in [(weather, "air_temperature"), (target, "lst")]:
        data[name].values[~data.time.dt.year.isin([2002, 2003, 2004]).values] += 3
    second = glst.train(weather, target, mesh, "2002/2004", model=BRIEF)
    xr.testing.assert_identical(first.lakes["south"], second.lakes["south"])
    other_seed = glst.train(weather, target, mesh, "2002/2004", model=BRIEF, seed=1)
    assert not first.lakes["south"].head_kernel.equals(other_seed.lakes["south"].head_kernel)


def test_full_epochs_on_a_random_split_skip_missing_targets(mesh):
    target = ponds.target()
    target.lst[::2] = np.nan
    model = glst.train(
        ponds.weather(), target, mesh, 2002, model={**BRIEF, "epochs": 3, "validation": "random"}
    )
    samples = 0.8 * (mesh.lake == "north").sum().item() * 365 / 2
    steps = int(np.ceil(samples / 2048))
    curve = model.loss_curves.loc["north"]
    assert curve.step.tolist() == [steps, 2 * steps, 3 * steps]
    assert np.isfinite(curve).all(axis=None)


def test_training_stops_when_the_held_out_year_stops_improving():
    mesh = glst.lake_means_mesh(outlines={"north": ponds.OUTLINES["north"]})
    target = ponds.target()
    target.lst.loc["2004":] = 25 - target.lst.loc["2004":]
    model = glst.train(
        ponds.weather(), target, mesh, "2001/2004", model={"name": "kayastha2023", "patience": 2}
    )
    curve = model.loss_curves.loc["north"]
    assert curve.validation_loss.argmin() == len(curve) - 3
    error = glst.reconstruct(model, ponds.weather(), 2004).lst.values[:, 0]
    assert np.isfinite(error).all()


def test_climatology_recovers_a_known_cycle_where_and_when_it_was_not_observed(mesh):
    def cycle(days, lon):
        return 12 + 9 * np.sin(2 * np.pi * days.dt.dayofyear / 365.25) + 5 * (lon + 84)

    target = ponds.target()
    target["lst"] = (0 * target.lst + cycle(target.time, target.lon)).assign_attrs(units="degC")
    target.lst.values[np.random.default_rng(0).random(target.sizes["time"]) < 0.5] = np.nan
    cube = glst.reconstruct(
        glst.train(ponds.weather(), target, mesh, "2001/2004", model="climatology"), ponds.weather()
    )
    assert abs(cube.lst - cycle(cube.time, cube.lon)).max(skipna=False) < 0.2


def test_the_ice_code_is_trained_on_as_cold_water(mesh):
    target = ponds.target()
    target.lst.values[:] = 2.2
    target.lst.values[target.time.dt.year % 2 == 0] = 0.2
    model = glst.train(ponds.weather(), target, mesh, "2001/2004", model="climatology")
    february = glst.reconstruct(model, ponds.weather(), "2006-02").lst.values
    assert np.abs(february - 1.2).max() < 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"period": 2002}, "no training year to hold out"),
        ({"period": "2001-07/2002-06"}, "no training year to hold out"),
        ({"forcing": ponds.weather().drop_sel(time=pd.date_range("2000-11", "2001-01-02"))}, "to 2001-01-02"),
        ({"period": 2000}, "no day in the training period"),
        ({"period": "2004/2008"}, "lacks 2007-01-01 to 2008-12-31"),
        ({"period": "2004-2008"}, "write first/last"),
        ({"model": "lstm9"}, "no model 'lstm9'"),
        ({"model": {**BRIEF, "epoch": 3}}, "`epoch` is not a known key"),
        ({"target": ponds.target() * np.nan}, "no observation of north, south"),
        ({"target": ponds.target().lst.mean(["lat", "lon"], keep_attrs=True)}, "mesh: lake-means"),
    ],
)
def test_what_cannot_be_trained_is_refused(mesh, change, message):
    arguments = {"forcing": ponds.weather(), "target": ponds.target(), "period": "2001/2004", "model": BRIEF}
    with pytest.raises(glst.GlstError, match=message):
        glst.train(mesh=mesh, **arguments | change)


def test_a_saved_model_comes_back_whole(paper_model, tmp_path):
    glst.save_model(paper_model, tmp_path / "m")
    loaded = glst.load_model(tmp_path / "m")
    assert (loaded.method, loaded.period, loaded.variables) == (
        paper_model.method,
        paper_model.period,
        paper_model.variables,
    )
    pd.testing.assert_frame_equal(loaded.loss_curves, paper_model.loss_curves)
    cubes = [glst.reconstruct(model, ponds.weather(), 2000) for model in (loaded, paper_model)]
    xr.testing.assert_identical(*cubes)


def test_a_damaged_or_newer_model_and_a_foreign_folder_are_refused(paper_model, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(glst.GlstError, match="glst did not make it"):
        glst.save_model(paper_model, tmp_path)
    glst.save_model(paper_model, tmp_path / "m")
    [path] = (tmp_path / "m").glob("north*")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(glst.GlstError, match=r"north.*train again"):
        glst.load_model(tmp_path / "m")
    (tmp_path / "m/model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(glst.GlstError, match="upgrade"):
        glst.load_model(tmp_path / "m")


def test_one_month_is_enough_for_a_seasonal_cycle_of_that_month(mesh):
    model = glst.train(ponds.weather(), ponds.target(), mesh, "2002-07", model="climatology")
    cube = glst.reconstruct(model, ponds.weather(), 2003)
    assert "lst_lower" not in cube
    assert cube.lst[:, 0].notnull().sum() == 31 + 2 * 7
