"""What the module of a product can tell glst about that product's files."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from glst.sources.formats.tables.cells import Cells, Row
from glst.sources.formats.tables.forms import TableForm


class StoredField(NamedTuple):
    """What a gridded file says about one of its variables."""

    name: str  # in lower case, with underscores in place of spaces
    attrs: dict[Any, Any]
    file_attrs: dict[Any, Any]

    def file_text(self, *keys: str) -> str:
        """The text of some of the file's attributes, joined, in lower case."""
        return " ".join(str(self.file_attrs.get(key, "")) for key in keys).lower()


class ProductTable(NamedTuple):
    """A product's text file, split into cells for the table reader.

    Attributes
    ----------
    cells : Cells
        The rows, under headings that the table reader knows, such as `year` and `lst (degC)`.
    wide : str, optional
        The variable that the columns hold, if there is a column for each lake.
    station : tuple, optional
        The id, latitude and longitude of the file's one station.
    finish : callable, optional
        Changes the table after the reader has dated its rows, for example to derive a variable.
    """

    cells: Cells
    wide: str | None = None
    station: tuple[str, float, float] | None = None
    finish: Callable[[xr.Dataset], xr.Dataset] | None = None


class Product(NamedTuple):
    """What glst knows of one product's files. A product gives only the parts that it needs.

    Every function is called for files of every product. For another product's file it returns None or False.

    Attributes
    ----------
    table : TableForm, optional
        The names, units, codes and time zone of its tables. Most products need no more.
    true_attributes : callable, optional
        Takes a `StoredField`. Returns the attributes to add or correct, such as `standard_name` and `units`.
    identifies : callable, optional
        Takes a `StoredField`. If it returns True, the provenance names this product, by its module's name.
    rewrite : callable, optional
        Takes an opened dataset and its file's name. Returns a dataset whose variables are ready to be read.
    open_grid : callable, optional
        Takes the path and the first bytes of a file that is not netCDF, Zarr or GRIB. Returns a lazy dataset.
    split_text : callable, optional
        Takes the text and the path of a table that has a layout of its own. Returns a `ProductTable`, or
        numbered rows of cells that start with headings, which are then read as any table is.
    """

    table: TableForm | None = None
    true_attributes: Callable[[StoredField], dict[str, Any] | None] | None = None
    identifies: Callable[[StoredField], bool] | None = None
    rewrite: Callable[[xr.Dataset, str], xr.Dataset | None] | None = None
    open_grid: Callable[[Path, bytes], xr.Dataset | None] | None = None
    split_text: Callable[[str, Path], ProductTable | Iterator[Row] | None] | None = None
