import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from glst.sources import catalog, open_forcing
from glst.sources.provenance import Provenance, provenance_of

CFSR = Provenance("cfsr", is_named=True, product="cfsr", is_remote=True)


@pytest.fixture
def archive(server):
    return open_forcing(
        catalog().cfsr(period="2005-01", variables=["air_temperature"], box=[-84, 45, -83, 46])
    )


def test_an_archive_stays_remote_while_it_is_lazy(archive):
    part = archive.isel(time=slice(3))[["air_temperature"]]
    for each in (archive, part, part.copy(deep=True), pickle.loads(pickle.dumps(part)), open_forcing(part)):
        assert provenance_of(each) == CFSR


def test_loaded_and_saved_data_keeps_its_product_but_is_not_remote(archive, tmp_path):
    loaded, local = archive.compute(scheduler="synchronous"), CFSR._replace(is_remote=False)
    loaded.to_zarr(store := tmp_path / "copy.zarr", consolidated=False)
    loaded.to_netcdf(file := tmp_path / "copy.nc")
    for each in (loaded, xr.open_zarr(store, consolidated=False), xr.load_dataset(file).chunk()):
        assert provenance_of(each) == provenance_of(open_forcing(each)) == local
    assert provenance_of(open_forcing(store)) == local._replace(label=str(store))


def test_objects_have_no_name_whatever_their_attributes_say():
    days = pd.date_range("2020-01-01", periods=3)
    attrs = {"source": "cfsr", "product": "cfsr"}
    dataset = xr.Dataset({"air_temperature": ("time", np.ones(3), {"units": "degC"})}, {"time": days}, attrs)
    table = pd.DataFrame({"air_temperature (degC)": 1.0}, days)
    for data, label in [(dataset, "xarray Dataset"), (table, "xarray Dataset from a pandas DataFrame")]:
        opened = open_forcing(data)
        assert provenance_of(opened) == provenance_of(open_forcing(opened)) == (label, False, "", False)


def test_a_path_is_a_name_whatever_it_starts_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "xarray output.csv").write_text("date,air_temperature (degC)\n2020-01-01,3\n")
    assert provenance_of(open_forcing("xarray output.csv")) == ("xarray output.csv", True, "", False)
