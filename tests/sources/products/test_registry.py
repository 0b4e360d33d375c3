"""A product is added with one module and one line, as docs/development.md describes."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from glst.errors import GlstError
from glst.sources import open_forcing, open_target, products
from glst.sources.products import registry
from glst.sources.provenance import provenance_of

PAGE = (Path(__file__).parents[3] / "docs/development.md").read_text(encoding="utf-8")
MODULE = re.findall(r"## Adding a product.*?```python\n(.*?)```", PAGE, re.DOTALL)[0]


@pytest.fixture
def add_product(tmp_path, monkeypatch):
    def add():
        (tmp_path / "pondcast.py").write_text(MODULE)
        monkeypatch.setattr(products, "__path__", [*products.__path__, str(tmp_path)])
        monkeypatch.setattr(registry, "PRODUCTS", [*registry.PRODUCTS, "pondcast"])

    yield add
    sys.modules.pop("glst.sources.products.pondcast", None)


def test_a_new_products_grids_open_with_no_keys(add_product, tmp_path):
    coords = {"time": pd.date_range("2020-06-01", periods=2), "lat": [45.0], "lon": [-84.0]}
    stored = xr.Dataset({"TAIR": (tuple(coords), [[[283.15]], [[293.15]]])}, coords, {"title": "PondCast 2"})
    stored.to_netcdf(path := tmp_path / "weather.nc")
    with pytest.raises(GlstError, match="no weather is recognised"):
        open_forcing(path)
    add_product()
    opened = open_forcing(path)
    np.testing.assert_allclose(opened.air_temperature.squeeze(), [10, 20], atol=1e-4)
    assert provenance_of(opened).product == "pondcast"


def test_a_new_products_text_gets_the_table_readers_units_and_checks(add_product, tmp_path):
    (path := tmp_path / "water.txt").write_text("PONDCAST\n20200601/50\n20200602/68\n")
    with pytest.raises(GlstError, match="PONDCAST"):
        open_target(path)
    add_product()
    opened = open_target(path).sel(station="pond")
    np.testing.assert_allclose(opened.lst, [10, 20], atol=1e-4)
    assert (opened.lat, opened.lon) == (45, -84)
    path.write_text("PONDCAST\n20200601/50\n20200631/68\n")
    with pytest.raises(GlstError, match="line 3: '20200631' is no"):
        open_target(path)
