import os
import pickle
import subprocess
import sys
from pathlib import Path

import intake
import numpy as np
import pytest
import xarray as xr

from glst.archives.driver import ARCHIVES
from glst.errors import GlstError
from glst.runs.settings import read_run_file
from glst.sources import catalog, open_forcing, open_target

# Intake says this of every text parameter.
pytestmark = pytest.mark.filterwarnings("ignore:Shell command not executed")

LAKES = """
sources:
  water:
    driver: glst.sources.driver.Files
    parameters:
      lake: {description: Which lake, type: str, default: erie, allowed: [erie, huron]}
    args:
      path: "{{ CATALOG_DIR }}/{{ lake }}.zarr"
      variables: {lst: temp}
      units: {temp: degC}
"""


@pytest.fixture
def lakes(tmp_path):
    coords = {"time": np.array(["2020-01-01"], "M8[ns]"), "lat": [42.0], "lon": [278.0]}
    for lake, value in {"erie": 1.0, "huron": 2.0}.items():
        store = xr.Dataset({"temp": (tuple(coords), [[[value]]])}, coords)
        store.to_zarr(tmp_path / f"{lake}.zarr", consolidated=False)
    (tmp_path / "lakes.yaml").write_text(LAKES)
    return intake.open_catalog(str(tmp_path / "lakes.yaml"))


def test_a_parameter_picks_the_store(lakes):
    huron = lakes.water(lake="huron")
    assert lakes.water.read().lst.item() == 1
    for source in (huron, huron(missing=[-9]), pickle.loads(pickle.dumps(huron))):
        assert source.to_dask().lst.values.item() == 2
    assert huron(units={"temp": "degF"}).read().lst.item() == pytest.approx(-50 / 3)
    assert np.isnan(open_target(huron, missing=[2]).lst.values.item())


def test_wrong_parameters_are_refused(lakes):
    with pytest.raises(GlstError, match="erie,huron"):
        lakes.water(lake="x")
    with pytest.raises(GlstError, match=r"no parameter 'lkae'. It takes .*lake"):
        lakes.water(lkae="huron")


def test_a_site_lays_its_catalog_over_ours(lakes, tmp_path, monkeypatch):
    (tmp_path / "site.yaml").write_text(LAKES.replace("water:", "glsea:"))
    monkeypatch.setenv("GLST_CATALOG", f"{tmp_path / 'site.yaml'}{os.pathsep}{lakes.path}")
    assert {"cfsr", "glsea", "water"} <= set(catalog())
    assert open_target({"entry": "glsea", "lake": "huron"}).lst.values.item() == 2
    script = "import intake; print(intake.cat.glst.glsea.read().lst.item())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1.0\n"
    monkeypatch.setenv("GLST_CATALOG", str(tmp_path / "absent.yaml"))
    with pytest.raises(GlstError, match=r"GLST_CATALOG names .*absent\.yaml"):
        catalog()


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_describes_itself_truly_and_downloads_nothing(name, server, tmp_path):
    entry, kind = catalog()[name], ARCHIVES[name]
    entry = entry(at=[43.1, -89.4]) if name in ("open_meteo", "nasa_power") else entry
    about, lazy = entry.describe()["metadata"], entry.to_dask()
    assert entry.description
    assert about["citation"]
    assert about["span"] == f"{lazy.time[0].dt.date.item()}/{kind.last or 'present'}"
    assert about["units"] == {name: variable.units for name, variable in lazy.items()}
    more = entry(variables=list(kind.on_request)).to_dask() if kind.on_request else {}
    assert about.get("units_on_request", {}) == {name: variable.units for name, variable in more.items()}
    assert entry.discover()["shape"][0] > 365
    assert not server.requests
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"entry": "glsea", "bbox": [0, 0, 1, 1]}, "no parameter 'bbox'. It takes box"),
        ({"entry": "glsea_means", "box": [0, 0, 1, 1]}, "no parameter 'box'"),
        ({"entry": "glsea", "box": [-80, 42, -84, 44]}, "west, south, east, north"),
        ({"entry": "glsea", "period": 1980}, "covers 1995-01-01/2023-12-31"),
        ({"entry": "glsea", "units": {"lst": "K"}}, "no parameter 'units'"),
        ({"entry": "glsea", "variables": ["wind_speed"]}, "no variable 'wind_speed'. It has lst"),
        ({"entry": "glsea", "host": "127.0.0.1"}, "no web address"),
        ({"entry": "ndbc", "station": "../45004"}, "five letters and digits"),
        ("cfsr", "cannot serve as target"),
    ],
)
def test_wrong_choices_of_an_archive_are_refused(source, message):
    with pytest.raises(GlstError, match=message):
        open_target(source)


@pytest.mark.parametrize("name", ["first-run.yaml", "kayastha2023.yaml"])
def test_the_shipped_run_files_lie_within_their_archives(name):
    run = read_run_file(Path(__file__).parents[2] / "deploy" / name)
    assert set(run.reconstruct.days) <= set(open_forcing(run.forcing).indexes["time"])
    assert set(run.train.days) <= set(open_target(run.target).indexes["time"])


def test_a_run_file_names_an_entry(lakes, monkeypatch):
    monkeypatch.setenv("GLST_CATALOG", lakes.path)
    assert open_target("water").lst.values.item() == 1
    assert np.isnan(open_target({"entry": "water", "missing": [1]}).lst.values.item())


def test_the_files_entry(tmp_path):
    (tmp_path / "a.csv").write_text("date,t,sst (K)\n2020-01-01,5,280.15")
    (tmp_path / "b.csv").write_text("lake,depth (m)\nerie,19")
    source = intake.cat.glst.files(
        path=[tmp_path / "a.csv"], variables={"air_temperature": "t", "lst": "sst"}
    )
    both = source(units={"t": "degC"}).read()
    assert (both.air_temperature.item(), both.lst.item()) == pytest.approx((5, 7))
    assert catalog().files(path=tmp_path / "b.csv").read().depth.item() == 19
    with pytest.raises(GlstError, match="needs a `path`"):
        open_target("files")
