"""Where in a lake its ice lies. Each node's odds of ice are a fixed multiple of the other nodes'."""

from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit

from glst.cluster import compute
from glst.cluster.progress import gather
from glst.mesh.sampling import lake_nodes
from glst.models.ice.charts import mean_of_chart, shares_on_nodes
from glst.period import Period

# The assumed log-odds fall by these with the logarithms of the depth in m and the distance from shore in km.
_BY_DEPTH, _BY_SHORE, _BY_SHORE_ALONE = 1.5, 0.1, 1.0
ASSUMED_SPREAD = 0.4  # of a node's cover, when the lake's is known
_PRIOR_WIDTH = 3.0  # of a node's log-odds, round what its depth and distance give
_SPELL_DAYS = 10  # the maps of so many days count as one
_LEVELS = expit(np.linspace(-6, 6, 97))  # of the lake's cover, by which maps are counted
_SHIFTS = np.linspace(-30, 30, 241)
_ROUNDS = 30


class Pattern(NamedTuple):
    """One lake's pattern."""

    log_odds: np.ndarray  # of each node, up to a shift that all share
    cover_at_shifts: np.ndarray  # the lake's cover at each of `_SHIFTS`

    @classmethod
    def of(cls, log_odds: np.ndarray, area: np.ndarray) -> "Pattern":
        log_odds = np.clip(log_odds - np.median(log_odds), -15, 15)
        return cls(log_odds, area @ expit(log_odds[:, None] + _SHIFTS) / area.sum())

    def at_nodes(self, cover: np.ndarray, nodes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The share (node, day) at some nodes. Its mean over all nodes is the lake's `cover` of each day."""
        shift = np.interp(logit(np.clip(cover, 0, 1), dtype=float), logit(self.cover_at_shifts), _SHIFTS)
        odds = np.outer(np.exp(self.log_odds[nodes]).astype(np.float32), np.exp(shift).astype(np.float32))
        return np.divide(odds, odds + np.float32(1), out=odds)


class MapSums(NamedTuple):
    """All that a pattern needs of one lake's maps. Each map is weighted."""

    by_level: np.ndarray  # the weight of the maps whose mean is nearest to each of `_LEVELS`
    shares: np.ndarray  # summed at each node
    squares: np.ndarray


def assumed_pattern(nodes: xr.Dataset) -> Pattern:
    """Shallow and nearshore water freezes first."""
    return Pattern.of(_remoteness(nodes) @ _assumed_weights(nodes), nodes.area.values)


def learned_pattern(nodes: xr.Dataset, sums: MapSums) -> tuple[Pattern, float]:
    """The likeliest pattern of these maps, and the spread of a node's cover round it."""
    area, terms = nodes.area.values, _remoteness(nodes)
    weights = _assumed_weights(nodes)
    own = np.zeros(len(area))
    for _ in range(_ROUNDS):
        expected = Pattern.of(terms @ weights + own, area).at_nodes(_LEVELS).astype(float)
        misses, information = (
            sums.shares - expected @ sums.by_level,
            expected * (1 - expected) @ sums.by_level,
        )
        own += np.clip((misses - own / _PRIOR_WIDTH**2) / (information + 1 / _PRIOR_WIDTH**2), -1, 1)
        # What depth and distance explain of the well-seen nodes carries over to those that never froze.
        seen = np.sqrt(information / (information + 1 / _PRIOR_WIDTH**2))
        explained = np.linalg.lstsq(terms * seen[:, None], own * seen)[0]
        weights, own = weights + explained, own - terms @ explained
    spread = area @ (sums.squares - expected**2 @ sums.by_level) / (area @ information)
    # A few maps fit their own pattern better than any later winter will.
    share = sums.by_level.sum() / (sums.by_level.sum() + 10)
    return Pattern.of(terms @ weights + own, area), float(share * spread + (1 - share) * ASSUMED_SPREAD)


def summed_maps(maps: list[xr.Dataset], mesh: xr.Dataset, period: Period) -> dict[str, MapSums]:
    """Read the maps once. A lake is left out if none of them shows it partly frozen."""
    lakes, tasks = lake_nodes(mesh), []
    layout = dask.delayed((list(lakes.values()), mesh.area.values), traverse=False)
    for source in maps:
        own = source.sel(time=slice(period.first, period.last))
        if not own.sizes["time"]:
            continue
        shares = shares_on_nodes(own, mesh).data
        spells = pd.Series((own.indexes["time"] - period.first).days // _SPELL_DAYS)
        weights = np.split(1 / spells.map(spells.value_counts()).to_numpy(), np.cumsum(shares.chunks[1])[:-1])
        chunks = zip(shares.to_delayed().ravel(), weights, strict=True)
        tasks += [dask.delayed(_sums)(*chunk, layout) for chunk in chunks]
    parts = gather(compute(tasks), "Reading the ice maps") if tasks else []
    totals = [MapSums(*map(sum, zip(*of_lake, strict=True))) for of_lake in zip(*parts, strict=True)]  # type: ignore[arg-type]
    return {lake: own for lake, own in zip(lakes, totals, strict=False) if own.by_level.any()}


def _sums(shares: np.ndarray, weights: np.ndarray, layout: tuple[list[slice], np.ndarray]) -> list[MapSums]:
    lakes, area = layout
    found = []
    for nodes in lakes:
        cover = mean_of_chart(shares[nodes], area[nodes])
        partly = (cover > _LEVELS[0]) & (cover < _LEVELS[-1])
        values = shares[nodes][:, partly]
        values, weight = np.where(np.isnan(values), cover[partly], values), weights[partly]
        level = abs(logit(cover[partly, None]) - logit(_LEVELS)).argmin(axis=1)
        found.append(MapSums(np.bincount(level, weight, len(_LEVELS)), values @ weight, values**2 @ weight))
    return found


def _remoteness(nodes: xr.Dataset) -> np.ndarray:
    """For each node: 1, and the logarithms of its depth and its distance from shore where those are known."""
    none = np.zeros(nodes.sizes["node"])
    logarithms = [np.log1p(np.nan_to_num(nodes.get(name, none))) for name in ("depth", "shore_distance")]
    return np.column_stack([none + 1, *logarithms])


def _assumed_weights(nodes: xr.Dataset) -> np.ndarray:
    has_depths = "depth" in nodes and np.ptp(nodes.depth.values) > 0
    return -np.array([0, _BY_DEPTH, _BY_SHORE] if has_depths else [0, 0, _BY_SHORE_ALONE])
