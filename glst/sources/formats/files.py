"""Finding files, and opening gridded ones without decoding or reading their fields."""

import glob
import os
import pickle
from functools import partial
from pathlib import Path
from typing import Any

import dask
import xarray as xr
from dask.base import tokenize

from glst.errors import GlstError
from glst.sources.cf.axes import Box
from glst.sources.formats.grib import open_grib
from glst.sources.formats.kinds import refuse_other_formats, unknown_format
from glst.sources.formats.unpacking import is_packed, unpacked
from glst.sources.products.modis import open_tiles
from glst.sources.products.registry import open_product_grid

# scipy refuses a cut-off netCDF-3 file, whose lost part netCDF4 would read as zeros.
_ENGINES = {b"CDF\x01": "scipy", b"CDF\x02": "scipy", b"\x89HDF": "netcdf4"}
_HDF4 = b"\x0e\x03\x13\x01"
_SIDECARS = (".idx", ".inv", ".gbx9", ".ncx4", ".aux.xml", ".hdf.xml")  # that tools leave beside data
_START_BYTES = 64  # enough to tell the format of a file
_SMALL_BYTES = 2**20  # axes and bounds are read while the file is open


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
            raise GlstError(f"{pattern} is remote. Download it, or open it with xarray and pass the dataset.")
        path = Path(pattern).expanduser()
        names = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        names = [name for name in names if not name.endswith(_SIDECARS)]
        if not names:
            raise GlstError(f"No file matches {pattern}, nor is it a catalog entry. Check the path.")
        found |= dict.fromkeys(Path(name).resolve() for name in names)
    return list(found)


def open_all(paths: list[Path], box: Box | None) -> dict[str, xr.Dataset]:
    """Gridded files by origin, with the members of those that are packed."""
    files: dict[str, Path] = {}
    for path in paths:
        refuse_other_formats(path, str(path))
        files |= unpacked(path) if is_packed(path) else {str(path): path}
    tiles = {origin: path for origin, path in files.items() if _start(path).startswith(_HDF4)}
    # GRIB has no header that lists its records, so whole files are scanned: side by side, on any cluster.
    gribs = [origin for origin, path in files.items() if _start(path).startswith(b"GRIB")]
    scans = dask.compute(*(dask.delayed(_scan_grib)(files[origin], origin) for origin in gribs))
    scanned = dict(zip(gribs, map(pickle.loads, scans), strict=True))
    datasets = {
        origin: scanned[origin] if origin in scanned else open_gridded(path, origin)
        for origin, path in files.items()
        if origin not in tiles
    }
    return datasets | ({next(iter(tiles)): open_tiles(list(tiles.values()), box)} if tiles else {})


def _scan_grib(path: Path, origin: str) -> bytes:
    """Return the dataset as bytes. Given a dataset, Dask would decode every record to learn its size."""
    return pickle.dumps(open_gridded(path, origin))


def open_gridded(path: Path, origin: str) -> xr.Dataset:
    """The file's variables as stored, each with the file's state in `encoding["version"]`."""
    try:
        with _open(path, origin) as dataset:  # reads reopen it
            for variable in dataset.variables.values():
                if variable.size * variable.dtype.itemsize <= _SMALL_BYTES and variable.ndim < 3:
                    variable.load()
    except GlstError:
        raise
    except (OSError, ValueError, TypeError, IndexError, KeyError) as error:
        raise GlstError(
            f"{origin} cannot be read ({error}). If it is cut off or damaged, copy or download it again."
        ) from None
    version = version_of(path)
    for variable in dataset.variables.values():
        variable.encoding["version"] = version
    return dataset


def version_of(path: Path) -> str:
    """Changes whenever the file or store does."""
    parts = sorted(path.rglob("*")) if path.is_dir() else [path]
    return tokenize([f"{part} {(stat := part.stat()).st_size} {stat.st_mtime_ns}" for part in parts])


def _start(path: Path) -> bytes:
    if path.is_dir():
        return b""
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _open(path: Path, origin: str) -> xr.Dataset:
    # Decoding is ours: xarray's fails on GLSEA's numeric `time:bounds`, and unpacks to float64.
    as_stored = partial(xr.open_dataset, path, decode_cf=False, cache=False, create_default_indexes=False)
    if path.is_dir():
        if (path / "zarr.json").exists() or (path / ".zgroup").exists():
            return as_stored(engine="zarr", consolidated=False)
        raise GlstError(f"{path} is a folder but not a Zarr store. Name its files, as in {path / '*.nc'}.")
    start = _start(path)
    if start[:4] in _ENGINES:
        return as_stored(engine=_ENGINES[start[:4]])
    if start.startswith(b"GRIB"):
        return open_grib(path)
    if (dataset := open_product_grid(path, start)) is not None:
        return dataset
    if start.startswith(b"CDF\x05"):
        raise GlstError(f"{origin} is netCDF in the CDF-5 layout. Convert it with `nccopy -k netCDF-4`.")
    raise unknown_format(path, origin)
