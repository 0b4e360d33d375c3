"""What a run gives without Python: its tables of climate, a scenario's response, and `glst plot`."""

import base64
import subprocess
import sys

import lake_series
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr
from PIL import Image

import glst
from glst.report import style
from glst.report.page import picture

pytestmark = pytest.mark.usefixtures("client")


def test_a_run_warns_of_a_step_in_its_observations_and_gives_a_scenarios_response(tmp_path):
    air = lake_series.weather()
    water = lake_series.water(air)
    water += 0.8 * (water.index.year >= 2007)
    run = {"model": "air2water", "train": "2000/2005", "test": "2006/2011", "reconstruct": "2000/2011"}
    results = glst.run(lake_series.write_run(tmp_path, air, water, scenario={"air_temperature": 2}, **run))
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    verdict = page[: page.index("Response to the scenario</h2>")]
    assert "trends disagree" in verdict and "in 2007" in verdict and "is a scenario" in verdict

    control = glst.open_cube(tmp_path / "out/control.zarr")
    response = (results.cube.lst - control.lst).groupby("time.season").mean().sel(season="JJA").values.item()
    assert response == pytest.approx(2, abs=0.2) and f">{response:.2f}<" in page
    assert (
        results.scores.query("period == 'train' and model == 'air2water'").rmse.item() < 0.4
    )  # the control's

    yearly, trends = (pd.read_csv(tmp_path / "out" / name) for name in ("climate.csv", "trends.csv"))
    daily = results.cube.lst[:, 0].to_series()
    summers = daily[daily.index.month.isin([6, 7, 8])].groupby(lambda day: day.year).mean()
    np.testing.assert_allclose(yearly["mean_JJA [degC]"], summers, atol=1e-3)
    assert trends.set_index("quantity").slope["mean_JJA"] == pytest.approx(
        10 * np.polyfit(summers.index, summers, 1)[0], abs=1e-3
    )
    assert yearly["heatwave_intensity [K]"].isna().equals(~(yearly["heatwave_days [day]"] > 0))
    exported = pd.read_csv(glst.export(results.cube, tmp_path / "means.csv", period=2005))
    assert set(exported.scenario) == set(yearly.scenario)
    assert set(yearly.scenario) == {"air_temperature +2 degC"} and yearly["heatwave_days [day]"].notna().any()


def test_a_summer_cube_keeps_its_september_and_october(mesh, tmp_path):
    summers = ponds.target().sel(time=ponds.target().time.dt.month.isin(range(6, 11)))
    model = glst.train(ponds.weather(), summers, mesh, "2001/2004", model="climatology")
    page = glst.write_report(glst.reconstruct(model, ponds.weather(), 2005), tmp_path / "a.html").read_text(
        encoding="utf-8"
    )
    assert ">JJA<" in page and ">SO<" in page


def test_plot_years_labels_days_as_days_and_takes_several_seasons():
    values = xr.DataArray(
        np.ones((12, 2, 3)), {"year": range(2001, 2013), "season": ["DJF", "JJA"], "lake": list("abc")}
    )
    figure = glst.plot_years(values.assign_attrs(units="degC"))
    assert len(figure.axes) == 6 and "°C" in figure.get_supylabel()
    figure = glst.plot_years(values[:, 0].rename("warm_days").assign_attrs(units="day"))
    assert figure.get_supylabel() == "Warm days (days)"
    plt.close("all")


def test_a_name_that_no_font_can_write_is_left_to_the_browser(monkeypatch):
    assert picture(style.panels(["Байкал"])[0], "").image.startswith("data:image/png")
    monkeypatch.setattr("glst.report.fonts._family_with", lambda letter: None)
    kind, content = picture(style.panels(["琵琶湖"])[0], "").image.split(";base64,")
    assert kind == "data:image/svg+xml" and "琵琶湖</text>" in base64.b64decode(content).decode()


def test_plot_draws_maps_series_and_animations(seasonal_model, tmp_path):
    cube = glst.write(glst.reconstruct(seasonal_model, ponds.weather(), 2005), tmp_path / "lst.zarr")
    command = [sys.executable, "-m", "glst", "plot", tmp_path, "--day", "2005-08-01"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    files = [tmp_path / "glst-plot.png", glst.plot_cube(cube, tmp_path / "a.png", at="45.1,-84.1")]
    assert all(plt.imread(each).std() > 0.05 for each in files)
    with Image.open(glst.plot_cube(cube, tmp_path / "a.gif", period="2005-06-01/2005-06-03")) as animation:
        assert animation.n_frames == 3
    for name, options, message in [
        ("a.png", {}, "exists"),
        ("b.txt", {}, "cannot be the figure"),
        ("b.png", {"at": "45.1,84.1"}, "none of the cube's lakes"),
        ("b.png", {"day": "2005-08"}, "not one day"),
        ("b.png", {"variable": "ice_concentration"}, "has no ice"),
    ]:
        with pytest.raises(glst.GlstError, match=message):
            glst.plot_cube(cube, tmp_path / name, **options)
    assert not plt.get_fignums() and not list(tmp_path.glob("b.*"))
