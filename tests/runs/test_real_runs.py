"""Whole runs on real data, checked without glst's interpolation or scoring."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from scipy.spatial import KDTree

import glst

pytestmark = pytest.mark.usefixtures("client", "no_report")


def run(folder, **settings):
    (folder / "run.yaml").write_text(yaml.safe_dump({"output": "out", **settings}))
    return glst.run(folder / "run.yaml")


def test_lake_means_cover_43_years(real_data, tmp_path):
    files = {
        "forcing": str(real_data / "lake-means/air.csv"),
        "target": str(real_data / "lake-means/glsea.csv"),
    }
    results = run(
        tmp_path,
        mesh="lake-means",
        model="climatology",
        train="1995/2014",
        test="2015/2021",
        reconstruct="1979/2021",
        **files,
    )
    cube = xr.open_zarr(tmp_path / "out/lst.zarr").load()
    assert cube.lst.shape == (15706, 5)
    assert cube.lst.notnull().all()
    truth = pd.read_csv(files["target"], parse_dates=["date"]).pivot(
        index="date", columns="lake", values="lst (degC)"
    )
    error = (cube.lst.to_pandas().set_axis(cube.lake.values.tolist(), axis=1) - truth).loc["2015":"2021"]
    reported = results.scores.query("period == 'test'").set_index("lake").rmse
    np.testing.assert_allclose(reported, np.sqrt((error**2).mean())[reported.index], atol=1e-4)
    assert reported.max() < 1.6


def test_the_papers_model_on_satellite_data_gives_every_pixel_a_summer_and_no_winter(real_data, tmp_path):
    summer = real_data / "summer"
    cube = run(
        tmp_path,
        lakes=["ontario"],
        forcing=str(summer / "weather.nc"),
        target=str(summer / "glsea/*201[456]*.nc"),
        model={"name": "kayastha2023", "max_steps": 400},
        train="2014/2015",
        reconstruct=2016,
    ).cube
    assert cube.lst.sel(time="2016-01").isnull().all()
    sst = xr.open_dataset(summer / "glsea/glsea3_2016_jun-oct.nc").sst.sel(
        lat=slice(43.1, 44.3), lon=slice(-79.9, -76.1)
    )
    pixels = sst.stack(pixel=["lat", "lon"]).dropna("pixel", how="all")
    nodes = KDTree(np.column_stack([cube.lon * 80, cube.lat * 111]))
    km, nearest = nodes.query(np.column_stack([pixels.lon * 80, pixels.lat * 111]))
    assert (km < 5).mean() > 0.96
    error = cube.lst.sel(time=sst.time.dt.floor("D")).values[:, nearest] - pixels.values
    assert np.sqrt(np.mean(error**2)) < pixels.values.std()


def test_the_default_beats_both_of_its_first_guesses_in_every_lake(real_data, tmp_path):
    """Inside the years that the published scores train on, so that those scores' test years stay unseen."""
    settings = {
        "mesh": "lake-means",
        "forcing": str(real_data / "lake-means/air.csv"),
        "target": str(real_data / "lake-means/glsea.csv"),
        "train": "1995/2009",
        "test": "2010/2014",
    }
    scores = pd.concat(
        [run(tmp_path, model=model, **settings).scores for model in ({"folds": 3}, "air2water")]
    )
    test = scores.query("period == 'test'").groupby(["model", "lake"]).first()
    assert (test.rmse["hybrid"] < test.rmse["air2water"]).all()
    assert (test.rmse["air2water"] < test.rmse["climatology"]).all()
    assert (test.interval_score["hybrid"] < test.interval_score["climatology"]).all()
    assert 0.85 < test.in_90["hybrid"].mean() < 0.95
