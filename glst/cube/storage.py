"""What glst's Zarr stores share: packed values, records of progress, and being unfinished."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from glst.cube.variables import CubeVariable
from glst.errors import GlstError

FORMAT = 1
MARKER = "glst_progress"  # a group in the store, with a group for each finished region
UNFINISHED = "unfinished_"
MISSING = np.iinfo(np.int16).min
_CACHED_DAYS = 366
_CODECS = (BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec())


def local_path(path: str | PathLike[str]) -> Path:
    """The absolute path of a store. A URL is refused."""
    if "://" in str(path):
        raise GlstError(f"A cube is a folder on a file system that all workers share, not {path}.")
    return Path(path).expanduser().resolve()


def beside(path: Path, role: str) -> Path:
    """A hidden name next to a store, as for its lock or its successor."""
    return path.with_name(f".{path.name}.glst-{role}")


@contextmanager
def quiet_zarr() -> Iterator[None]:
    """Silence Zarr's warning that consolidated metadata is not yet part of its specification."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        yield


@contextmanager
def replacement(path: Path, **marker: str | int) -> Iterator[Path]:
    """Yield a place to build a store in; it then takes the place of `path`."""
    new = beside(path, "new")
    shutil.rmtree(new, ignore_errors=True)
    try:
        yield new
        zarr.open_group(new / MARKER, mode="a").attrs.update(marker)
        take_place(new, path)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def take_place(new: Path, path: Path) -> None:
    """Rename the folder `new` to `path`, and delete what was there."""
    old = beside(path, "old")
    shutil.rmtree(old, ignore_errors=True)
    if path.exists():
        path.rename(old)
    new.rename(path)
    shutil.rmtree(old, ignore_errors=True)


def share_regions(donor: Path, new: Path, names: list[str]) -> None:
    """Give an unfinished store another's chunks, and the records of its regions."""
    folders = {
        donor / (prefix + name) / "c": new / (UNFINISHED + name) / "c"
        for name in names
        for prefix in ("", UNFINISHED)
    }
    folders |= {region: new / MARKER / region.name for region in (donor / MARKER).iterdir()}
    for source in filter(Path.is_dir, folders):
        shutil.copytree(source, folders[source], copy_function=_link)


def copy_store(store: Path, path: Path) -> None:
    """Make `path` a copy of a store. The two share their files until one of them is written again."""
    with replacement(path) as new:
        shutil.copytree(store, new, copy_function=_link)


def _link(source: str, destination: str) -> None:
    """Zarr replaces a chunk and never changes it, so two stores can share its file."""
    try:
        os.link(source, destination)
    except OSError:  # as on a file system with no hard links
        shutil.copy2(source, destination)


def recorded(group: Path) -> dict[str, Any]:
    """A Zarr group's attributes, or none if it is absent or damaged."""
    try:
        return dict(zarr.open_group(group, mode="r").attrs)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def publish(path: Path, names: list[str], attributes: dict[Any, Any], *, complete: bool) -> None:
    """Give the arrays their finished or unfinished names. `complete` is true only once all else is so."""
    # xarray lists here the coordinates that belong to no array.
    coordinates = {key: value for key, value in recorded(path).items() if key == "coordinates"}
    attributes = {**attributes, **coordinates, "glst_format": FORMAT}
    if not complete:
        zarr.open_group(path, mode="r+").attrs.put({**attributes, "complete": False})
    for name in names:
        finished, unfinished = path / name, path / (UNFINISHED + name)
        source, destination = (unfinished, finished) if complete else (finished, unfinished)
        if source.exists():
            source.rename(destination)
    zarr.consolidate_metadata(path)
    zarr.open_group(path, mode="r+").attrs.put({**attributes, "complete": complete})


def is_published(path: Path, attributes: dict[Any, Any]) -> bool:
    """Whether a store is complete and has just these attributes."""
    stored = {key: value for key, value in recorded(path).items() if key != "coordinates"}
    return stored == {**attributes, "glst_format": FORMAT, "complete": True}


def pack(block: np.ndarray, variable: CubeVariable) -> np.ndarray:
    """Values as int16 multiples of the variable's step."""
    packed = np.empty(block.shape, np.int16)
    for first in range(0, len(block), _CACHED_DAYS):  # in pieces that stay in cache
        steps = np.rint(block[first : first + _CACHED_DAYS] * np.float32(1 / variable.step))
        if (steps > -(MISSING + 1)).any() or (
            variable.least < MISSING * variable.step and (steps <= MISSING).any()
        ):
            raise GlstError(
                f"The model gave a {variable.long_name} whose size is above {int(-MISSING * variable.step)} "
                f"{variable.units}. Check the forcing for wild values."
            )
        packed[first : first + _CACHED_DAYS] = np.fmax(steps, MISSING, out=steps)  # fmax drops NaN
    return packed


def unpack(packed: np.ndarray, step: float) -> np.ndarray:
    """The reverse of `pack`, in float32."""
    values = np.asarray(np.divide(packed, np.float32(1 / step), dtype=np.float32))
    np.putmask(values, packed == MISSING, np.nan)
    return values


def packed_encoding(chunks: tuple[int, ...], step: float) -> dict[str, Any]:
    """How xarray is to lay out an array that `pack` fills."""
    return {
        "dtype": "int16",
        "scale_factor": step,
        "_FillValue": MISSING,
        "fill_value": MISSING,  # without this, unwritten chunks would read as 0 C
        "chunks": chunks,
        "compressors": _CODECS,
    }
