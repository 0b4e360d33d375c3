"""The general model: on synthetic climates, on real lakes new to it, and adapted to a few visits."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import glst
from glst.errors import GlstError
from glst.kernels.heat_budget import ICE, LAYERS
from glst.models.general import physics
from glst.models.general.shipped import FILE, shipped
from glst.models.general.traits import Traits

pytestmark = pytest.mark.usefixtures("client")
DAYS = pd.date_range("2001", "2006-12-31", name="time")
# Latitude, mean depth, elevation, and the air's mean and seasonal amplitude.
CLIMATES = {
    "north": (45, 6, 250, 7, 15),
    "south": (-45, 6, 250, 7, -15),
    "deep": (45, 200, 250, 7, 15),
    "tropical": (1, 6, 100, 26.5, 0.5),
    "high": (35, 20, 4500, -2, 11),
}


def table(climates):
    rows = {name: [lat, 10, depth, height] for name, (lat, depth, height, _, _) in climates.items()}
    return pd.DataFrame(rows, ["lat", "lon", "depth (m)", "elevation (m)"]).T.rename_axis("lake")


def air(climates, days=DAYS):
    season = -np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 20) / 365.25)
    weather = pd.Series(np.random.default_rng(0).standard_normal(len(days))).ewm(span=5).mean().to_numpy()
    values = [mean + size * season + (1 + abs(size) / 3) * weather for *_, mean, size in climates.values()]
    coords = {"time": days, "lake": list(climates)}
    return xr.DataArray(np.transpose(values), coords, name="air_temperature", attrs={"units": "degC"})


def reconstructed(weather, mesh, target=None, period=None, **options):
    model = glst.train(weather, target, mesh, period, **options)
    return model, glst.reconstruct(model, weather).compute()


@pytest.fixture(scope="module")
def lakes(client):
    return reconstructed(air(CLIMATES), glst.mesh_from_table(table(CLIMATES)))[1]


def monthly(cube, lake):
    return glst.lake_means(cube).lst.sel(lake=lake).groupby("time.month").mean().to_series()


def test_it_ships_small_with_a_notice():
    assert FILE.stat().st_size < 2e6
    assert "Open-Meteo" in (FILE.parent / "NOTICE").read_text()


def test_each_climate_behaves_as_its_lakes_do(lakes):
    north, south, deep, tropical, high = (monthly(lakes, each) for each in CLIMATES)
    assert north[[1, 2]].max() < 1.5 and 21 < north[[7, 8]].max() < 27
    np.testing.assert_allclose(np.roll(south, 6), north, atol=1.5)
    # A deep lake is late to warm and late to cool.
    assert deep[6] < north[6] - 5 and deep[12] > north[12] + 2
    assert 26.5 < tropical.min() <= tropical.max() < 32
    assert high[2] < 1 and 9 < high.max() < 18
    first, last = (lakes.lst.sel(time=each).mean("time") for each in ("2001", "2006"))
    assert abs(first - last).max() < 1


def test_unfamiliar_lakes_are_flagged_and_have_wider_intervals(lakes):
    assert lakes.lake_unfamiliar.values.tolist() == [False, False, True, True, True]
    assert lakes.lakes_unlike_training == "deep (depth), tropical (latitude), high (elevation)"
    width = (lakes.lst_upper - lakes.lst).mean("time").values
    assert width[2:].min() > 1.3 * width[:2].max()


@given(st.floats(0.3, 500), st.floats(0.001, 80_000), st.integers(0, 100))
def test_mixing_and_freezing_keep_the_heat(depth, area, seed):
    """With no exchange at the surface, the layers' heat less the ice stays as it was."""
    rng = np.random.default_rng(seed)
    traits = Traits(*np.array([[45], [depth], [np.nan], [area], [0]])).completed()
    shared, shapes = shipped().physics
    none = dict.fromkeys(
        ["absorbed", "absorbed_by_ice", "calm_exchange", "wind_exchange", "convective_exchange"], 0.0
    )
    shared = shared._replace(**none, clear_emissivity=1.0, vapour_emissivity=0.0)
    thickness = physics._constants(shapes, traits)[0, :LAYERS]
    assert thickness.sum() == pytest.approx(depth, abs=0.04, rel=1e-5)
    state = np.float32([[*rng.uniform(0, 25, LAYERS), rng.choice([0, 5])]])
    before = state[0, :LAYERS] @ thickness - state[0, ICE]
    for _ in range(20):  # air as warm as the water takes no longwave from it
        weather = np.float32([[[state[0, 0], 0, 0.5, 8]]])
        physics.run_lakes(physics.Physics(shared, shapes), traits, weather, state)
    assert state[0, :LAYERS] @ thickness - state[0, ICE] == pytest.approx(before, rel=2e-3, abs=0.1)
    assert state.min() >= 0


def test_more_visits_lower_the_error_and_narrow_the_interval(lakes):
    """The truth is a lake that is warmer and far deeper than the table says."""
    north = {"north": CLIMATES["north"]}
    weather, mesh = air(north), glst.mesh_from_table(table(north))
    truth = reconstructed(air({"north": (0, 0, 0, 8, 15)}), glst.with_depth(mesh, 20))[1]
    truth = glst.lake_means(truth).lst.drop_vars(["lat", "freezing_point"]).reset_coords(drop=True)

    def error_and_width(count, seed):
        days = np.sort(np.random.default_rng(seed).permutation(4 * 365)[:count])
        _, cube = reconstructed(weather, mesh, truth[days], "2001/2004", model="general")
        squares = ((cube.lst - truth.values) ** 2).sel(time=slice("2005", None))
        return float(np.sqrt(squares.mean())), float((cube.lst_upper - cube.lst).mean())

    # One draw of a few visits may miss the seasons in which the lake differs.
    errors, widths = np.mean([[error_and_width(n, seed) for n in (1, 15, 400)] for seed in (1, 2, 3)], 0).T
    unadapted = float(np.sqrt(((lakes.lst[:, :1] - truth.values) ** 2).sel(time=slice("2005", None)).mean()))
    assert errors[0] < 1.05 * unadapted and errors[1] < 0.75 * unadapted and errors[2] < 0.75 * errors[1]
    assert widths[2] < widths[0]


def test_the_default_serves_a_lake_with_one_summer_of_visits_and_says_so(lakes, caplog, tmp_path):
    north = {"north": CLIMATES["north"]}
    visits = (glst.lake_means(lakes).lst[:, :1] + 2).sel(time=slice("2003-06", "2003-08"))[::6]
    visits = visits.reset_coords(drop=True).assign_attrs(units="degC")
    model, cube = reconstructed(air(north), glst.named_lakes_mesh(["north"]), visits, "2003-06/2003-08")
    assert json.loads(cube.model)["name"] == "general"
    assert "too few observations for hybrid" in caplog.text and "has no position" in caplog.text
    summer = (cube.lst - lakes.lst[:, :1].values).sel(time="2005-07").mean()
    assert 1.2 < summer < 2.5 and cube.lst.notnull().all()
    glst.save_model(model, tmp_path / "model")
    again = glst.reconstruct(glst.load_model(tmp_path / "model"), air(north))
    np.testing.assert_array_equal(again.lst, cube.lst)


def test_a_longer_period_goes_on_from_the_stored_state_and_the_engines_agree(lakes, tmp_path):
    model = glst.train(air(CLIMATES), None, glst.mesh_from_table(table(CLIMATES)))
    glst.write(glst.reconstruct(model, air(CLIMATES), "2001/2003"), tmp_path / "lst.zarr")
    longer = glst.write(glst.reconstruct(model, air(CLIMATES)), tmp_path / "lst.zarr")
    assert '"computed_from": 1095' in (tmp_path / "lst.zarr/glst_progress/0/zarr.json").read_text()
    np.testing.assert_allclose(longer.lst, lakes.lst, atol=0.0051)
    by_keras = glst.reconstruct(model, air(CLIMATES), 2001, engine="keras").lst[:, 0]
    np.testing.assert_allclose(by_keras, lakes.lst[:365, 0], atol=0.005)


def test_many_lakes_are_batched_and_each_has_the_values_that_it_has_alone(lakes, tmp_path):
    many = {f"{name} {number}": each for number in range(60) for name, each in CLIMATES.items()}
    table(many).to_csv(tmp_path / "lakes.csv")
    air(many).transpose().to_netcdf(tmp_path / "weather.nc")
    visits = (glst.lake_means(lakes).lst.sel(lake="north", time="2002-07") + 2)[::5].to_series()
    visits.to_frame("lst (degC)").assign(lake="north 55").to_csv(tmp_path / "visits.csv")
    run = {
        "mesh": "lakes.csv",
        "forcing": "weather.nc",
        "target": "visits.csv",
        "train": 2002,
        "output": "out",
    }
    (tmp_path / "run.yaml").write_text(json.dumps(run))
    results = glst.run(tmp_path / "run.yaml")
    assert len(list((tmp_path / "out/models").glob("*.nc"))) == 5  # the mesh, two batches and their ice
    difference = (results.cube.lst - np.tile(lakes.lst, 60)).compute()
    assert results.cube.lake.values[(abs(difference) > 0.0051).any("time")].tolist() == ["north 55"]
    assert 1 < difference.sel(time="2004-07")[:, 275].mean() < 2.3
    assert set(results.scores.lake) == {"north 55"}
    assert "of 300 lakes" in (tmp_path / "out/report.html").read_text()


def test_lakes_read_a_grid_at_their_positions(lakes):
    north = {f"pond {number}": CLIMATES["north"] for number in range(101)}
    series = air(north)[:, 0].drop_vars("lake")
    grid = (
        series + xr.DataArray([-1.0, 3.0], {"lon": [9.0, 13.0]}) + xr.DataArray([0, 0], {"lat": [44.0, 46.0]})
    )
    grid = grid.rename("air_temperature").assign_attrs(units="degC")
    cube = reconstructed(grid, glst.mesh_from_table(table(north)))[1]
    np.testing.assert_allclose(cube.lst[:, 100], lakes.lst[:, 0], atol=0.002)


def test_what_the_model_needs_is_named():
    mesh, weather = glst.mesh_from_table(table(CLIMATES)), air(CLIMATES)
    wind = weather.rename("wind_speed").assign_attrs(units="m s-1")
    for work, words in [
        (lambda: glst.train(weather, None, glst.named_lakes_mesh(["north"])), "latitude and the depth"),
        (lambda: glst.train(wind, None, mesh), "needs air_temperature"),
        (lambda: glst.train(weather, None, mesh, model="hybrid"), "Give a `target`"),
        (lambda: glst.reconstruct(glst.train(weather, None, mesh), weather[:200]), "365 days"),
    ]:
        with pytest.raises(GlstError, match=words):
            work()


def scores_in(real_cube, reference):
    scores = glst.validate(real_cube, {"real": reference}).scores
    return scores.query("model == 'general'").set_index("lake")


def test_lough_feeagh_which_it_has_not_seen(real_data):
    lough = {"lake": ["feeagh"], "lat": 53.95, "lon": -9.58, "depth (m)": 14.5, "area (km2)": 3.9}
    daily = real_data / "feeagh/daily.csv"
    scores = scores_in(reconstructed(daily, glst.mesh_from_table(pd.DataFrame(lough)))[1], daily)
    assert scores.rmse.item() < 1.3 and scores.in_90.item() > 0.85


def test_the_great_lakes_which_it_has_not_seen(real_data):
    cube = reconstructed(real_data / "lake-means/air.csv", glst.lake_means_mesh())[1]
    scores = scores_in(cube, real_data / "lake-means/glsea.csv")
    assert cube.lake_unfamiliar.all()
    assert scores.rmse.max() < 3 and scores.in_90.min() > 0.8
