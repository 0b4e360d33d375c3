"""GRIB files as lazy datasets. A record is decoded only when it is asked for."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from glst.errors import GlstError
from glst.sources.cf.times import UNTOUCHED

LONGEST_SPAN = "glst_longest_span"  # an attribute: the most hours that any record of the field covers
_READING = threading.Lock()  # ecCodes keeps the rest of a message with several fields in global state
# By edition. The last of each says whether the field is an instant or spans a time.
_KIND_KEYS = {
    1: ("table2Version", "indicatorOfParameter", "indicatorOfTypeOfLevel", "level", "timeRangeIndicator"),
    2: ("discipline", "parameterCategory", "parameterNumber", "typeOfFirstFixedSurface",
        "scaledValueOfFirstFixedSurface", "productDefinitionTemplateNumber"),
}  # fmt: skip
_DESCRIPTION_KEYS = (
    "cfVarName", "name", "units", "centre", "stepType", "gridType", "typeOfLevel", "level",
    "edition", "generatingProcessIdentifier", "uvRelativeToGrid",
)  # fmt: skip
_SURFACE_LEVELS = ("surface", "heightAboveGround", "atmosphere", "atmosphereSingleLayer")


class _FieldLocation(NamedTuple):
    offset: int
    field: int  # within its message
    cycle: datetime
    first_hour: float
    last_hour: float


def open_grib(path: Path) -> xr.Dataset:
    """A variable for each kind of field, each with its own time axis and bounds."""
    codes = _eccodes()
    records: dict[tuple, list[_FieldLocation]] = defaultdict(list)
    descriptions: dict[tuple, dict[str, Any]] = {}
    grids: dict[str, xr.Dataset] = {}
    with _READING, _opened(path) as file:
        last = _FieldLocation(-1, 0, datetime.min, 0, 0)
        for handle in _handles(file):
            keys = _KIND_KEYS[codes.codes_get_long(handle, "edition")]
            kind = (
                *(codes.codes_get_long(handle, key) for key in keys),
                codes.codes_get(handle, "md5GridSection"),
            )
            if kind not in descriptions:
                descriptions[kind] = {key: codes.codes_get(handle, key) for key in _DESCRIPTION_KEYS}
            if kind[-1] not in grids:
                grids[kind[-1]] = _grid(handle, len(grids), path)
            last = _record(handle, last)
            records[kind].append(last)
    names = _names(descriptions)
    fields = [
        _field(path, name, records[kind], descriptions[kind], grids[kind[-1]]) for kind, name in names.items()
    ]
    return xr.merge(fields, compat="override", join="exact", combine_attrs="override")


def _eccodes() -> Any:
    try:
        import eccodes
    except ImportError:
        raise GlstError(
            "GRIB needs ecCodes. Install glst with its extra `grib`, or `pip install eccodes`."
        ) from None
    return eccodes


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Without this support, ecCodes would give only U of a message that holds U and V."""
    codes = _eccodes()
    with path.open("rb") as file:
        codes.codes_grib_multi_support_on()
        try:
            yield file
        except codes.CodesInternalError as error:
            raise OSError(error) from None
        finally:
            codes.codes_grib_multi_support_reset_file(file)
            codes.codes_grib_multi_support_off()


def _handles(file: BinaryIO) -> Iterator[int]:
    codes = _eccodes()
    while (handle := codes.codes_grib_new_from_file(file)) is not None:
        try:
            yield handle
        finally:
            codes.codes_release(handle)


def _record(handle: int, before: _FieldLocation) -> _FieldLocation:
    codes = _eccodes()
    codes.codes_set_long(handle, "stepUnits", 1)  # hours
    offset, date, time, first, last = (
        codes.codes_get_long(handle, key)
        for key in ("offset", "dataDate", "dataTime", "startStep", "endStep")
    )
    cycle = datetime(date // 10_000, date // 100 % 100, date % 100) + timedelta(
        minutes=time // 100 * 60 + time % 100
    )
    return _FieldLocation(offset, before.field + 1 if offset == before.offset else 0, cycle, first, last)


def _grid(handle: int, index: int, path: Path) -> xr.Dataset:
    codes = _eccodes()
    if codes.codes_is_missing(handle, "Ni") or codes.codes_get_long(handle, "jPointsAreConsecutive"):
        raise GlstError(
            f"{path} is on a reduced or transposed grid. Convert it with `cdo setgridtype,regular`."
        )
    shape = codes.codes_get_long(handle, "Nj"), codes.codes_get_long(handle, "Ni")
    lat, lon = (codes.codes_get_array(handle, key).reshape(shape) for key in ("latitudes", "longitudes"))
    dims = f"row{index}", f"column{index}"
    regular = codes.codes_get(handle, "gridType").startswith("regular")
    north, east = (
        ((dims[0], lat[:, 0].copy()), (dims[1], lon[0].copy())) if regular else ((dims, lat), (dims, lon))
    )
    coords = {
        f"lat{index}": (*north, {"units": "degrees_north"}),
        f"lon{index}": (*east, {"units": "degrees_east"}),
    }
    return xr.Dataset(coords=coords, attrs={"dims": dims, "shape": shape})


def _names(descriptions: dict[tuple, dict[str, Any]]) -> dict[tuple, str]:
    """ecCodes' names. Instants among a field's means are the step 0 of each forecast, and are left out."""
    averaged = {kind[:-2] for kind, about in descriptions.items() if about["stepType"] in ("avg", "accum")}
    names = {
        kind: _name(kind, about)
        for kind, about in descriptions.items()
        if about["stepType"] != "instant" or kind[:-2] not in averaged
    }
    # ecCodes rounds levels, so that layers of soil share a name.
    shared = _repeated(names.values())
    names |= {kind: _numbered(name, kind[:-2]) for kind, name in names.items() if name in shared}
    if twice := _repeated(names.values()):
        raise GlstError(
            f"A GRIB file holds {twice[0]} in two forms or on two grids. Split it with `grib_copy`."
        )
    return names


def _name(kind: tuple, about: dict[str, Any]) -> str:
    if about["cfVarName"] == "unknown":
        return _numbered("parameter", kind[:-1])
    level = "" if about["typeOfLevel"] in _SURFACE_LEVELS else f"_{about['typeOfLevel']}_{about['level']}"
    return about["cfVarName"] + level


def _numbered(name: str, codes: tuple) -> str:
    return "_".join(map(str, [name, *codes]))


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _field(
    path: Path, name: str, records: list[_FieldLocation], about: dict[str, Any], grid: xr.Dataset
) -> xr.Dataset:
    offsets, fields, cycles, first, last = map(np.array, zip(*records, strict=True))
    hours = (cycles.astype("datetime64[m]") - np.datetime64(0, "m")) / np.timedelta64(1, "h")
    dim, bounds = f"time_{name}", f"bounds_{name}"
    attrs = {f"GRIB_{key}": value for key, value in about.items()} | {
        "units": about["units"],
        UNTOUCHED: True,
        LONGEST_SPAN: (last - first).max(),
    }
    if about["stepType"] in ("accum", "max", "min"):
        attrs["cell_methods"] = (
            "time: " + {"accum": "sum", "max": "maximum", "min": "minimum"}[about["stepType"]]
        )
    data = indexing.LazilyIndexedArray(_Records(path, offsets, fields, grid.attrs["shape"]))
    time = {"standard_name": "time", "units": "hours since 1970-01-01", "bounds": bounds}
    coords = {
        f"valid_{name}": (dim, hours + last, time),
        f"step_{name}": (dim, last, {"standard_name": "forecast_period", "units": "hours"}),
        bounds: ((dim, "ends"), np.column_stack([hours + first, hours + last])),
    }
    return xr.Dataset({name: ((dim, *grid.attrs["dims"]), data, attrs)}, {**grid.coords, **coords})


class _Records(BackendArray):
    def __init__(self, path: Path, offsets: np.ndarray, fields: np.ndarray, grid: tuple[int, int]) -> None:
        self._path, self._offsets, self._fields = path, offsets, fields
        self.shape, self.dtype = (len(offsets), *grid), np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        wanted = np.arange(self.shape[0])[key[0]]
        grids = [self._decode(record)[key[1]][..., key[2]].copy() for record in wanted.ravel()]
        return np.stack(grids) if wanted.ndim else grids[0]

    def _decode(self, record: int) -> np.ndarray:
        codes = _eccodes()
        with _READING, _opened(self._path) as file:
            file.seek(self._offsets[record])
            handles = [codes.codes_grib_new_from_file(file) for _ in range(self._fields[record] + 1)]
        try:
            codes.codes_set_double(handles[-1], "missingValue", np.nan)
            return codes.codes_get_values(handles[-1]).astype(np.float32).reshape(self.shape[1:])
        except codes.CodesInternalError as error:
            raise OSError(error) from None
        finally:
            for handle in filter(None, handles):
                codes.codes_release(handle)
