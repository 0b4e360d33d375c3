"""Give a trained model its ice."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from glst.cluster import compute
from glst.cluster.progress import gather
from glst.cluster.worker_files import to_worker_file
from glst.errors import GlstError, listed
from glst.forcing.preparation import prepare_forcing
from glst.io.fingerprint import fingerprint
from glst.mesh.sampling import BATCH, has_one_node_a_lake, node_groups, node_table
from glst.mesh.subsets import within_lakes
from glst.models.general.method import General, is_general, traits_of
from glst.models.general.traits import Traits, likely_latitude
from glst.models.ice.adaptation import Adapted, adapt_ice
from glst.models.ice.charts import charted_cover, normal_of
from glst.models.ice.cover import winter_numbers
from glst.models.ice.pattern import ASSUMED_SPREAD, MapSums, assumed_pattern, learned_pattern, summed_maps
from glst.models.ice.prior import shipped_prior
from glst.models.model import Model
from glst.period import YEAR_DAYS, Period, calendar_day
from glst.sources.cf.cells import is_grid
from glst.sources.cf.quantities import AIR
from glst.sources.ice import joined_by_places
from glst.sources.provenance import provenance_of
from glst.training.loading import weather_days

log = logging.getLogger(__name__)
LEAST_WINTERS = 2
_LEAST_CHARTS = 5  # in the colder half of the year, for a winter to count
_REVISION = 1  # raise it when the same inputs would now give another fit


def with_ice(
    model: Model, sources: list[xr.Dataset], forcing: xr.Dataset, period: Period | None, longest_gap: int
) -> Model:
    """The model with the ice that `sources` chart in `period`. The general model has ice without any."""
    is_always_given, sources = isinstance(model.method, General), joined_by_places(sources)
    charted = charted_cover(sources, model.mesh, period) if period else pd.DataFrame()
    if not is_always_given and (charted.empty or AIR not in model.variables or len(charted) < YEAR_DAYS):
        return _without_ice(model, sources)
    air = _lake_air(model, charted, forcing, longest_gap)
    if not is_always_given and max(_winters(charted[lake], air[lake]) for lake in charted) < LEAST_WINTERS:
        return _without_ice(model, sources)
    if sources and charted.empty:
        log.warning(
            "`ice` has no chart of these lakes in the training period, so it serves only for scoring."
        )
    traits = {group: _traits(model, group, nodes, air) for group, nodes in node_groups(model.mesh).items()}
    lakes = {
        group: pd.unique(model.mesh.lake.values[nodes]) for group, nodes in node_groups(model.mesh).items()
    }
    adapted = _adapted(lakes, traits, charted, air)
    maps = [each for each in sources if is_grid(each) and not has_one_node_a_lake(model.mesh)]
    sums = summed_maps(maps, model.mesh, period) if period else {}
    ice = {}
    for group, nodes in node_groups(model.mesh).items():
        parameters = _parameters(lakes[group], traits[group], adapted)
        is_charted = pd.Index(lakes[group]).isin(list(adapted))
        parameters["follows_water"] = (
            "basin",
            _has_own_temperatures(model.lakes[group], len(is_charted)) & ~is_charted,
        )
        if nodes.stop - nodes.start > len(lakes[group]):
            parameters = _with_pattern(parameters, node_table(model.mesh, nodes), sums.get(group))
        ice[group] = parameters.assign_attrs(made_from=fingerprint(_REVISION, parameters))
    uncharted = [lake for own in lakes.values() for lake in own if lake not in adapted]
    provenance = {
        "ice_training_period": str(period) if adapted else "",
        "ice_training_sources": "; ".join(provenance_of(each).label for each in sources) if adapted else "",
        "ice_from_size_alone": listed(uncharted),
        "ice_pattern_assumed": listed(
            [lake for lake, own in ice.items() if "log_odds" in own and lake not in sums]
        ),
    }
    return replace(model, ice=ice, provenance=model.provenance | provenance)


def ice_period_of(sources: list[xr.Dataset], forcing: xr.Dataset) -> Period | None:
    """The days from which ice is learned if none are stated: all that have both charts and weather."""
    record = Period.spanning(forcing.indexes["time"])
    charted = [day for each in sources for day in each.indexes["time"][record.holds(each.indexes["time"])]]
    return Period(min(charted), max(charted)) if charted else None


def _without_ice(model: Model, sources: list[xr.Dataset]) -> Model:
    if sources:
        log.warning(
            "To learn ice, glst needs %s and %d charted winters of a lake in the training period. "
            "So the cube has no ice, and `ice` serves only for scoring.",
            AIR,
            LEAST_WINTERS,
        )
    return model


def _lake_air(model: Model, charted: pd.DataFrame, forcing: xr.Dataset, longest_gap: int) -> pd.DataFrame:
    """The air over each charted lake (day, lake), in degrees above its freezing point."""
    if charted.empty:
        return pd.DataFrame()
    period = weather_days(forcing, Period.spanning(charted.index), needs_a_year=True)
    mesh = within_lakes(model.mesh.drop_vars(BATCH, errors="ignore"), list(charted))
    read = prepare_forcing(forcing[[AIR]], mesh, period, for_training=True, longest_gap=longest_gap)
    return pd.DataFrame({lake: read.lake_means[lake][AIR] - model.freezing_point(lake) for lake in charted})


def _winters(charted: pd.Series, air: pd.Series) -> int:
    days = pd.DatetimeIndex(air.index)
    normal = normal_of(air.to_numpy(), days)
    is_used = charted.reindex(days).notna().to_numpy() & (normal < np.median(normal))[calendar_day(days)]
    winters = winter_numbers(days, likely_latitude(air.to_numpy(), days) < 0)
    return int((np.bincount(winters[is_used]) >= _LEAST_CHARTS).sum())


def _traits(model: Model, group: str, nodes: slice, air: pd.DataFrame) -> Traits:
    """Those of each lake of a group."""
    parameters, table = model.lakes[group], node_table(model.mesh, nodes)
    traits = Traits.of(parameters) if is_general(parameters) else traits_of(group, table)
    if BATCH in table:
        return traits
    if np.isnan(latitude := traits.latitude.mean()):
        latitude = _likely_latitude(model, group, air)
    return traits.at(slice(1))._replace(latitude=np.array([latitude]))


def _has_own_temperatures(parameters: xr.Dataset, lakes: int) -> np.ndarray:
    """Whether the temperature of a lake, or of each in a batch, was fitted to its own observations."""
    if not is_general(parameters) or "adaptation" not in parameters:
        return np.array(not is_general(parameters))
    is_adapted = parameters.adaptation.values.any(axis=1)
    return is_adapted.reshape(lakes, -1).any(axis=1)


def _likely_latitude(model: Model, lake: str, air: pd.DataFrame) -> float:
    if lake not in air:
        raise GlstError(
            f"`ice` has no chart of {lake}, and that lake has no position, so its ice is unknown. Give "
            "its charts too, leave it out with `lakes`, or give `mesh: lakes.csv` with positions and depths."
        )
    return likely_latitude(air[lake].to_numpy(), pd.DatetimeIndex(air.index))


def _adapted(
    lakes: dict[str, np.ndarray], traits: dict[str, Traits], charted: pd.DataFrame, air: pd.DataFrame
) -> dict[str, Adapted]:
    """Fit each charted lake in a task of its own."""
    prior, tasks = shipped_prior(), {}
    for group, names in lakes.items():
        coefficients, spread = prior.coefficients(traits[group]), prior.spread(traits[group])
        for index in np.flatnonzero(pd.Index(names).isin(charted.columns)):
            series = (
                air[names[index]].to_numpy(),
                charted[names[index]].reindex(air.index).to_numpy(),
                air.index,
            )
            fit = partial(
                adapt_ice, *series, traits[group].latitude[index], coefficients[index], spread[index]
            )
            tasks[names[index]] = to_worker_file(fit, "ice")()
    return dict(
        zip(tasks, gather(compute(list(tasks.values())), "Learning ice") if tasks else [], strict=True)
    )


def _parameters(lakes: np.ndarray, traits: Traits, adapted: dict[str, Adapted]) -> xr.Dataset:
    coefficients, spread = shipped_prior().coefficients(traits), shipped_prior().spread(traits)
    for index, lake in enumerate(lakes):
        if lake in adapted:
            coefficients[index], spread[index], _ = adapted[lake]
    return xr.Dataset(
        {
            "coefficients": (("basin", "coefficient"), coefficients),
            "spread": ("basin", spread),
            "latitude": ("basin", traits.latitude),
        }
    )


def _with_pattern(parameters: xr.Dataset, nodes: xr.Dataset, sums: MapSums | None) -> xr.Dataset:
    pattern, spread = (
        (assumed_pattern(nodes), ASSUMED_SPREAD) if sums is None else learned_pattern(nodes, sums)
    )
    return parameters.assign(
        log_odds=("node", pattern.log_odds),
        cover_at_shifts=("shift", pattern.cover_at_shifts),
        pattern_spread=spread,
    )
