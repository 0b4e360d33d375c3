"""Finding files, and opening gridded ones without decoding or reading their fields."""

import glob
import os
from pathlib import Path
from typing import Any

import xarray as xr
from dask.base import tokenize

from glst.errors import GlstError

# scipy refuses a cut-off netCDF-3 file, whose lost part netCDF4 would read as zeros.
_ENGINES = {b"CDF\x01": "scipy", b"CDF\x02": "scipy", b"\x89HDF": "netcdf4"}
_UNREAD_FORMATS = {
    b"GRIB": "GRIB",
    b"PK\x03\x04": "a ZIP archive or a spreadsheet",
    b"\x1f\x8b\x08": "compressed with gzip",
    b"\x0e\x03\x13\x01": "HDF4",
    b"CDF\x05": "netCDF in the CDF-5 layout",
}
_FORMATS = "Give netCDF-3, netCDF-4, Zarr, or a table named *.csv."


def path_list(given: Any) -> list[str]:
    paths = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise GlstError("`path` must be a path, a glob or a list of them; pass an xarray object by itself")
    return [os.fspath(path) for path in paths]


def find_files(patterns: list[str]) -> list[Path]:
    """Every file or store that the patterns name, once."""
    found: dict[Path, None] = {}
    for pattern in patterns:
        if "://" in pattern:
            raise GlstError(f"{pattern} is remote, and glst reads only local files so far. Download it.")
        path = Path(pattern).expanduser()
        names = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not names:
            raise GlstError(f"No file matches {pattern}, nor is it a catalog entry. Check the path.")
        found |= dict.fromkeys(Path(name).resolve() for name in names)
    return list(found)


def open_gridded(path: Path) -> xr.Dataset:
    """The file's variables as stored, each with the file's state in `encoding["version"]`."""
    try:
        # Decoding is ours: xarray's fails on GLSEA's numeric `time:bounds`, and unpacks to float64.
        dataset = xr.open_dataset(path, decode_cf=False, cache=False, chunks=None, **_backend(path))
    except GlstError:
        raise
    except (OSError, ValueError, TypeError, IndexError, KeyError) as error:
        raise GlstError(
            f"{path} cannot be read ({error}). If it is cut off or damaged, copy or download it again."
        ) from None
    dataset.close()  # reads reopen it
    parts = sorted(path.rglob("*")) if path.is_dir() else [path]
    version = tokenize([f"{part} {(stat := part.stat()).st_size} {stat.st_mtime_ns}" for part in parts])
    for variable in dataset.variables.values():
        variable.encoding["version"] = version
    return dataset


def _backend(path: Path) -> dict[str, Any]:
    if path.is_dir():
        if (path / "zarr.json").exists() or (path / ".zgroup").exists():
            return {"engine": "zarr", "consolidated": False}
        raise GlstError(f"{path} is a folder but not a Zarr store. Name its files, as in {path / '*.nc'}.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in _ENGINES:
        return {"engine": _ENGINES[magic]}
    for start, kind in _UNREAD_FORMATS.items():
        if magic.startswith(start):
            raise GlstError(f"{path} is {kind}, which glst does not read yet. {_FORMATS}")
    raise GlstError(f"{path} is in no format that glst reads; it may be a failed download. {_FORMATS}")
