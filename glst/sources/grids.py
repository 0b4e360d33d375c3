"""Fields from files or xarray objects, joined into one lazy daily dataset."""

from collections.abc import Iterable
from functools import partial
from math import ceil, prod
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.sources.axes import Axis, arrange, same_axis
from glst.sources.daily import Days, daily_means, plan_days
from glst.sources.units import Converter
from glst.sources.variables import Match

CHUNK_BYTES = 64 * 2**20
# GLSEA's south-east corner is in Maryland, on land, and in many files holds a false value.
_GLSEA_CORNER = (38.87499, -75.88164)


class Piece(NamedTuple):
    """One file's share of a variable."""

    origin: str
    stored: xr.Variable
    axes: dict[str, Axis]
    convert: Converter


def piece_of(match: Match, dataset: xr.Dataset, convert: Converter) -> Piece:
    stored, axes = arrange(match.field, dataset, convert.label, timed=match.name != "depth")
    return Piece(match.origin, stored, axes, convert)


def join_pieces(pieces: dict[str, list[Piece]]) -> dict[str, xr.DataArray]:
    """Each variable's pieces as one array, on the grid that all of them share."""
    space = _shared_space([piece for each in pieces.values() for piece in each])
    return {name: _join(name, each, space) for name, each in pieces.items()}


def time_chunks(sizes: Iterable[int], cells: int) -> tuple[int, ...]:
    """Chunk lengths that fit `CHUNK_BYTES`, made by splitting or merging those given."""
    most = max(1, CHUNK_BYTES // (4 * cells))
    chunks: list[int] = []
    for size in sizes:
        parts = ceil(size / most)
        for part in range(parts):
            length = (size + part) // parts
            if chunks and chunks[-1] + length <= most:
                chunks[-1] += length
            else:
                chunks.append(length)
    return tuple(chunks)


def _space(piece: Piece) -> dict[str, np.ndarray]:
    return {name: axis.labels for name, axis in piece.axes.items() if name != "time"}


def _shared_space(pieces: list[Piece]) -> dict[str, np.ndarray]:
    space = _space(pieces[0])
    for piece in pieces[1:]:
        other = _space(piece)
        if other.keys() != space.keys() or not all(same_axis(space[name], other[name]) for name in space):
            raise GlstError(
                f"{pieces[0].convert.label} and {piece.convert.label} are on different grids. "
                "Regrid one, or leave it out."
            )
    return space


def _join(name: str, pieces: list[Piece], space: dict[str, np.ndarray]) -> xr.DataArray:
    if "time" not in pieces[0].axes:
        if len(pieces) > 1:
            raise GlstError(f"Both {pieces[0].origin} and {pieces[1].origin} hold {name}. Name one of them.")
        return xr.DataArray(_read(name, pieces[0], 1), space, list(space))
    pieces = sorted(pieces, key=lambda piece: piece.axes["time"].labels[0])
    days = plan_days({piece.origin: piece.axes["time"].labels for piece in pieces}, name)
    samples = da.concatenate([_read(name, *each) for each in zip(pieces, days.per_day, strict=True)])
    if not _is_identity(days.order):
        samples = samples[days.order]
    if max(days.per_day) > 1:
        samples = _reduce_to_days(samples, days)
    return xr.DataArray(samples, {"time": days.dates, **space}, ["time", *space])


def _is_identity(order: np.ndarray) -> bool:
    return np.array_equal(order, np.arange(order.size))


def _read(name: str, piece: Piece, per_day: int) -> da.Array:
    """The piece in canonical units and spatial order. Dask fuses these steps into one task a chunk."""
    data = _chunked(piece)
    for position, axis in enumerate(piece.axes.values()):
        if axis.order.size != data.shape[position] or not _is_identity(axis.order):
            chunks = (*data.chunks[:position], (axis.order.size,), *data.chunks[position + 1 :])
            data = data.map_blocks(np.take, axis.order, position, chunks=chunks, meta=data._meta)
    space = _space(piece)
    glsea = name == "lst" and "lat" in space
    glsea = glsea and np.allclose((space["lat"][0], space["lon"][-1]), _GLSEA_CORNER, rtol=0, atol=1e-3)
    meta = np.empty((0,) * data.ndim, np.float32)
    return data.map_blocks(_convert, piece.convert, per_day, glsea, meta=meta)


def _convert(stored: np.ndarray, convert: Converter, per_day: int, drop_corner: bool) -> np.ndarray:
    if drop_corner:
        stored = stored.astype(np.result_type(stored.dtype, np.float32))
        stored[:, 0, -1] = np.nan
    return convert(stored, per_day)


def _chunked(piece: Piece) -> da.Array:
    """The stored values, with whole grids in each chunk, cut in time where the file is."""
    stored = piece.stored
    chunks: dict[str, int | tuple[int, ...]] = dict.fromkeys(map(str, stored.dims), -1)
    if time := piece.axes.get("time"):
        count = time.labels.size
        native = stored.encoding.get("preferred_chunks", {}).get(time.dim, count)
        sizes = stored.chunksizes.get(time.dim) or np.diff([*range(0, count, native), count]).tolist()
        chunks[time.dim] = time_chunks(sizes, stored.size // count)
    # A file is known by its version: hashing it would differ at every opening.
    version = stored.encoding.get("version")
    token = version and f"{version} {piece.convert.name_in_file}"
    named_errors = {"getitem": partial(_read_chunk, piece.origin)} if version else None
    chunked = xr.Dataset({"stored": stored}).chunk(chunks, token=token, from_array_kwargs=named_errors)[
        "stored"
    ]
    return chunked.transpose(*(axis.dim for axis in piece.axes.values())).data


def _read_chunk(origin: str, *arguments: Any, **options: Any) -> np.ndarray:
    try:
        return da.core.getter(*arguments, **options)
    except (OSError, RuntimeError, ValueError) as error:
        raise GlstError(
            f"{origin} cannot be read ({error}). If it is damaged, copy or download it again."
        ) from None


def _reduce_to_days(samples: da.Array, days: Days) -> da.Array:
    # Each cut moves back to the start of its day, so that no day lies in two chunks.
    first_days = np.unique(np.searchsorted(days.starts, np.cumsum((0, *samples.chunks[0][:-1])), "right") - 1)
    cuts = np.append(days.starts[first_days], len(samples))
    samples = samples.rechunk({0: tuple(np.diff(cuts).tolist())})
    space = (np.newaxis,) * (samples.ndim - 1)
    begins_day = np.isin(np.arange(len(samples)), days.starts)
    along_time = (da.from_array(each, samples.chunks[:1])[:, *space] for each in (begins_day, days.weights))
    chunks = (tuple(np.diff([*first_days, days.dates.size]).tolist()), *samples.chunks[1:])
    return da.map_blocks(_block_means, samples, *along_time, chunks=chunks, meta=samples._meta)


def _block_means(samples: np.ndarray, begins_day: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return daily_means(samples, np.flatnonzero(begins_day), weights.ravel())


def rechunk_in_time(dataset: xr.Dataset) -> xr.Dataset:
    """One chunking for all variables: whole grids, and as many days as fit."""
    chunks: dict = dict.fromkeys(dataset.dims, -1)
    if "time" in chunks:
        first = next(iter(dataset.data_vars.values()))
        chunks["time"] = time_chunks(first.chunksizes.get("time", first.shape[:1]), prod(first.shape[1:]))
    return dataset.chunk(chunks)
