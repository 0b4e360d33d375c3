"""A product is added with one module and one line, as docs/development.md describes."""

import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from glst.errors import GlstError
from glst.sources import open_forcing, open_target, products
from glst.sources.products import registry
from glst.sources.provenance import provenance_of

MODULE = """
from glst.sources.formats.tables.cells import cells_under, require_width
from glst.sources.products.product import Product, ProductTable


def _is_pondcast(field):
    return "pondcast" in field.file_text("title")


def _true_attributes(field):
    if field.name == "tair" and _is_pondcast(field):
        return {"standard_name": "air_temperature", "units": "K"}
    return None


def _split_text(text, path):
    if not text.startswith("PONDCAST"):
        return None
    lines = enumerate(text.splitlines()[1:], 2)
    rows = [require_width((line, row.split("/")), 2, path) for line, row in lines]
    return ProductTable(cells_under((1, ["date", "lst (degF)"]), rows, path), station=("pond", 45.0, -84.0))


PRODUCT = Product(true_attributes=_true_attributes, identifies=_is_pondcast, split_text=_split_text)
"""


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
