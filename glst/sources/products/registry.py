"""The list of known products, and the functions that ask each of them about a file."""

import re
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import xarray as xr

from glst.sources.cf.quantities import fold
from glst.sources.formats.tables.cells import Row
from glst.sources.formats.tables.forms import ORDINARY, TableForm
from glst.sources.products.product import Product, ProductTable, StoredField
from glst.sources.products.shared_names import shared_attributes

# Each is a module of this package that defines PRODUCT. The first product that knows a file is used.
PRODUCTS = [
    "glsea",
    "wrf",
    "ghrsst",
    "daymet",
    "nasa_power",
    "earth_engine",
    "open_meteo",
    "era5",
    "cfsr",
    "oisst",
    "modis",
    "ndbc",
    "glerl",
    "eccc",
    "ghcn",
    "usgs",
    "hobo",
    "lake_analyzer",
    "isimip_lakes",
    "cmip",
]


def with_true_attributes(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset, with the true standard name, sign and timing on each field of a known product."""
    dataset = dataset.copy()
    functions = [*(product.true_attributes for product in _products().values()), shared_attributes]
    for name in dataset.data_vars:
        variable = dataset.variables[name]
        field = StoredField(fold(name), variable.attrs, dataset.attrs)
        variable.attrs = variable.attrs | (_first_answer(functions, field) or {})
    return dataset


def product_of(variable: xr.DataArray, dataset: xr.Dataset) -> str:
    """The product that a file says its variable belongs to. Empty if it does not say."""
    field = StoredField(fold(variable.name), variable.attrs, dataset.attrs)
    return next(
        (name for name, each in _products().items() if each.identifies and each.identifies(field)), ""
    )


def rewritten(dataset: xr.Dataset, origin: str) -> xr.Dataset:
    """The dataset as its product rewrites it. Most products need no rewriting."""
    answer = _first_answer((product.rewrite for product in _products().values()), dataset, origin)
    return dataset if answer is None else answer


def open_product_grid(path: Path, start: bytes) -> xr.Dataset | None:
    """Open a grid in a product's own format. `start` is the first bytes of the file."""
    return _first_answer((product.open_grid for product in _products().values()), path, start)


def split_product_text(text: str, path: Path) -> tuple[str, ProductTable | Iterator[Row]] | None:
    """Return the product's name and the split text, if that is in a product's own layout."""
    for name, product in _products().items():
        if product.split_text and (split := product.split_text(text, path)) is not None:
            return name, split
    return None


def form_of(top: str) -> tuple[str, TableForm]:
    """Return the name and the form of the product that a table's title and headings show it to be."""
    for name, product in _products().items():
        if product.table and re.search(product.table.known_by, top, re.IGNORECASE | re.MULTILINE):
            return name, product.table
    return "", ORDINARY


def _products() -> dict[str, Product]:
    return {name: import_module(f"glst.sources.products.{name}").PRODUCT for name in PRODUCTS}


def _first_answer[T](functions: Iterable[Callable[..., T | None] | None], *arguments: Any) -> T | None:
    answers = (function(*arguments) for function in functions if function)
    return next((answer for answer in answers if answer is not None), None)
