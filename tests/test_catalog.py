import pickle

import intake
import numpy as np
import pytest
import xarray as xr

from glst.errors import GlstError
from glst.sources import catalog, open_target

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
    with pytest.raises(GlstError, match=r"no parameter 'lkae'. It takes lake"):
        lakes.water(lkae="huron")


def test_a_run_file_names_an_entry(lakes, monkeypatch):
    monkeypatch.setitem(catalog()._entries, "water", lakes.walk()["water"])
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
