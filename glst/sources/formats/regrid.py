"""Fields moved between cells: onto another grid, and from water onto the land beside it."""

import dask
import numpy as np
import xarray as xr
from scipy import ndimage

from glst.kernels.interpolation import Weights, interpolate, sparse_shares, weights_of
from glst.sources.cf.cells import bilinear

_WATER_REACH_CELLS = 2  # a node at the shore is interpolated from cells up to one away, on either grid


def onto(field: xr.DataArray, lat: np.ndarray, lon: np.ndarray) -> xr.DataArray:
    """A daily field, lazily and bilinearly, on another regular grid. It is NaN beyond its own."""
    east, north = np.meshgrid(lon, lat)
    weights = weights_of(bilinear(field.coords.to_dataset(), east.ravel(), north.ravel()))
    coords = {"time": field.time, "lat": np.asarray(lat, float), "lon": np.asarray(lon, float)}
    return xr.DataArray(_moved(field, weights, east.shape), coords, list(coords), field.name, field.attrs)


def over_water(flux: xr.DataArray, water: xr.DataArray | np.ndarray) -> xr.DataArray:
    """A daily flux in which land cells near water take the values of the nearest water cells.

    Interpolation to a lake then sees water alone. Land farther off keeps its own flux: it is all that a lake
    too small for the grid has.
    """
    wet = np.asarray(water, bool)
    offsets = np.indices((2 * _WATER_REACH_CELLS + 1,) * 2).reshape(2, -1) - _WATER_REACH_CELLS
    coast = ndimage.binary_dilation(wet, np.ones((3, 3)), _WATER_REACH_CELLS) & ~wet
    rows, columns = (own[:, None] + offset for own, offset in zip(np.nonzero(coast), offsets, strict=True))
    near = np.pad(wet, _WATER_REACH_CELLS)[rows + _WATER_REACH_CELLS, columns + _WATER_REACH_CELLS]
    shares = near / np.maximum(np.hypot(*offsets), 1) ** 4
    shape, others = (wet.size, wet.size), np.flatnonzero(~coast)
    borrowed = sparse_shares(shares, np.flatnonzero(coast)[:, None], rows * wet.shape[1] + columns, shape)
    weights = weights_of(borrowed + sparse_shares(np.ones(len(others)), others, others, shape))
    return flux.copy(data=_moved(flux, weights, wet.shape))


def _moved(field: xr.DataArray, weights: Weights, shape: tuple[int, ...]) -> np.ndarray:
    data = field.variable.chunk(dict.fromkeys(field.dims[1:], -1)).data
    shared = dask.delayed(weights, traverse=False, pure=True)
    return data.map_blocks(_move, shared, shape, chunks=(data.chunks[0], *shape), meta=data)


def _move(block: np.ndarray, weights: Weights, shape: tuple[int, ...]) -> np.ndarray:
    cells = np.ascontiguousarray(block.reshape(len(block), -1).T, np.float32)
    return np.ascontiguousarray(interpolate(weights, cells, np.arange(len(weights.spares))).T).reshape(
        -1, *shape
    )
