"""What each kind of source sees of a lake: a node, a point, a mean over a cell, or the lake's mean."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from glst.assimilation.error_model import ErrorModel
from glst.assimilation.patches import row_means
from glst.kernels.interpolation import Weights, sparse_shares, weights_of
from glst.mesh.locate import point_weights
from glst.mesh.sampling import lake_nodes
from glst.mesh.weights import LARGE_LAKE_KM2, lakes_of_stations, node_weights, select
from glst.sources.cf.cells import centres, diagonal_km, is_grid, positions

_COARSE_NODES = 4  # a cell is coarse if it holds this many of the open lake's nodes
_LEAST_WATER, _LEAST_WATER_IF_LAND_COUNTS = 0.2, 0.9  # of a coarse cell's area
_SHARED_ERROR_KM = 20  # a satellite's errors on one day are alike over about this distance


class Operator(NamedTuple):
    """One source in one lake. The source has a value at each of some places, which fall into groups.

    The modes are fitted to the groups' means. A group is the places of a map that lie in one patch, or else
    one station or one lake-wide series.
    """

    reading: Weights  # from `cells` to the places
    cells: np.ndarray  # of the source, numbered in C order
    seen: sparse.csr_array  # (place, node): each place's value is this mean of the nodes
    grouping: sparse.csr_array  # (group, place): the share of each place in its group
    patterns: np.ndarray  # (group, state): what each state gives in the group's mean
    local_variance: np.ndarray  # of each group's standard error, beyond the modes
    sharing: np.ndarray  # for each group, how many have about the same error on one day
    is_map: bool
    is_point: bool
    is_point_for_mean: bool  # a station in a large lake that has only one node

    @property
    def is_local(self) -> bool:
        """Whether it tells one part of the lake from another."""
        return self.seen.shape[1] > 1 and (self.is_map or self.is_point)

    @property
    def group_of_place(self) -> np.ndarray:
        return self.grouping.tocsc().indices

    @property
    def group_seen(self) -> sparse.csr_array:
        """The weights (group, node) of each group's mean."""
        return self.grouping @ self.seen


def operators_of(
    source: xr.Dataset, mesh: xr.Dataset, sees_land: bool, errors: dict[str, ErrorModel]
) -> dict[str, Operator]:
    """The source's operator in each lake that it sees."""
    is_means = mesh.sizes["node"] == len(errors)
    is_map, is_point = is_grid(source) and not is_means, "station" in source.dims
    if is_point:
        reading, seen = _of_stations(source, mesh, is_means)
    elif is_map and _is_coarse(source, mesh):
        reading, seen = _of_coarse_cells(source, mesh, sees_land)
    elif is_grid(source):
        reading = node_weights(source, mesh, sees_land, extend=False)
        seen = sparse.eye_array(mesh.sizes["node"], format="csr")
    else:
        reading, seen = _of_lake_means(source, mesh)
    first_nodes, operators = seen.indices[seen.indptr[:-1]], {}
    for lake, nodes in lake_nodes(mesh).items():
        places = slice(*np.searchsorted(first_nodes, [nodes.start, nodes.stop]))
        if reading.starts[places.stop] > reading.starts[places.start]:
            own = row_means(seen[places, nodes])
            is_point_for_mean = is_point and is_means and mesh.area.values[nodes.start] > LARGE_LAKE_KM2
            groups = _groups(own, errors[lake], is_map)
            operators[lake] = Operator(
                *select(reading, places), own, *groups, is_map, is_point, is_point_for_mean
            )
    return operators


def _of_stations(source: xr.Dataset, mesh: xr.Dataset, is_means: bool) -> tuple[Weights, sparse.csr_array]:
    """Each function like this gives the reading, and what the places see, in the order of their lakes."""
    count, nodes = source.sizes["station"], mesh.sizes["node"]
    if is_means:
        found = lakes_of_stations(source, mesh)
        stations = source.indexes["station"].get_indexer(found.index)
        return _picking(stations, count), sparse.eye_array(nodes, format="csr")[found.node.to_numpy()]
    weights = point_weights(mesh, source.lon.values, source.lat.values)
    seen = sparse.csr_array((weights.shares, weights.cells, weights.starts), (count, nodes))
    afloat = np.flatnonzero(np.diff(seen.indptr))
    afloat = afloat[np.argsort(seen.indices[seen.indptr[afloat]], kind="stable")]
    return _picking(afloat, count), seen[afloat]


def _of_lake_means(source: xr.Dataset, mesh: xr.Dataset) -> tuple[Weights, sparse.csr_array]:
    edges = np.array([0, *(nodes.stop for nodes in lake_nodes(mesh).values())])
    seen = sparse.csr_array((mesh.area.values, np.arange(edges[-1]), edges))
    return node_weights(source, mesh.drop_dims("face", errors="ignore").isel(node=edges[:-1])), seen


def _cell_area(grid: xr.Dataset, lat: np.ndarray) -> np.ndarray:
    return diagonal_km(grid, lat) ** 2 / 2


def _is_coarse(grid: xr.Dataset, mesh: xr.Dataset) -> bool:
    area = mesh.area.values
    typical = np.quantile(area, 0.5, weights=area, method="inverted_cdf")
    return bool(np.median(_cell_area(grid, mesh.lat.values)) > _COARSE_NODES * typical)


def _of_coarse_cells(grid: xr.Dataset, mesh: xr.Dataset, sees_land: bool) -> tuple[Weights, sparse.csr_array]:
    """A place is one lake's water in one cell, if it is most of the cell's water."""
    shape, area = centres(grid)[0].shape, mesh.area.values
    row, column = np.rint(positions(grid, mesh.lon.values, mesh.lat.values))
    nodes = np.flatnonzero(np.isfinite(row + column))
    cell = (row[nodes] * shape[1] + column[nodes] % shape[1]).astype(np.int64)
    lake = np.searchsorted([each.stop for each in lake_nodes(mesh).values()], nodes, side="right")
    keys, first, place = np.unique([lake, cell], axis=1, return_index=True, return_inverse=True)
    water, of_cell = np.bincount(place, area[nodes]), np.unique(keys[1], return_inverse=True)[1]
    least = _LEAST_WATER_IF_LAND_COUNTS if sees_land else _LEAST_WATER
    # A lake that is smaller than the cell is all in it, but the cell's value is then hardly the lake's.
    is_kept = water >= least * _cell_area(grid, mesh.lat.values[nodes[first]])
    is_kept &= water >= 0.8 * np.bincount(of_cell, water)[of_cell]
    seen = sparse_shares(area[nodes], place, nodes, (len(water), len(area)))
    return _picking(keys[1][is_kept], shape[0] * shape[1]), seen[np.flatnonzero(is_kept)]


def _picking(cells: np.ndarray, count: int) -> Weights:
    """Weights that read one cell for each place."""
    return weights_of(sparse_shares(np.ones(len(cells)), np.arange(len(cells)), cells, (len(cells), count)))


def _groups(
    seen: sparse.csr_array, errors: ErrorModel, is_map: bool
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray, np.ndarray]:
    """An operator's `grouping`, `patterns`, `local_variance` and `sharing`."""
    patches, places = errors.patches, np.arange(seen.shape[0])
    if is_map:
        used, group = np.unique(patches.of_node[seen.argmax(axis=1)], return_inverse=True)
        grouping = row_means(sparse_shares((seen > 0) @ errors.area, group, places, (len(used), len(places))))
        sharing = np.exp(-0.5 * (patches.distance[np.ix_(used, used)] / _SHARED_ERROR_KM) ** 2).sum(axis=1)
    else:
        grouping, sharing = (
            sparse.eye_array(len(places), dtype=np.float32, format="csr"),
            np.ones(len(places)),
        )
    of_nodes = grouping @ seen
    of_patches = of_nodes @ patches.to_nodes
    local = of_patches**2 @ errors.patch_variance + (of_nodes**2).sum(axis=1) * errors.node_variance
    return grouping, of_patches @ errors.patterns, local, sharing
