"""The model of any lake, as it ships or adapted to a lake's own observations."""

import logging
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.cluster.progress import results
from glst.errors import GlstError
from glst.mesh import MEAN_DEPTH_M
from glst.mesh.sampling import BATCH, in_batches
from glst.mesh.weights import nearest_among
from glst.models.general import adaptation
from glst.models.general.shipped import Shipped, shipped
from glst.models.general.simulation import Weather, corrected, first_guess
from glst.models.general.traits import Traits, likely_latitude
from glst.models.general.widths import widening
from glst.models.method import Advance, Engine, LakeMethod, Predictor, State, Tile
from glst.period import DAY, YEAR_DAYS, Period
from glst.sources.cf.quantities import AIR, GREATEST_WIND, SHORTWAVE
from glst.training.correctors import Corrector
from glst.training.data import LakeData, Shard, joined
from glst.training.intervals import FOLDS
from glst.training.windows import SPIN_UP

log = logging.getLogger(__name__)
_COMPONENTS = ("eastward_wind", "northward_wind")
# The model learned from each day's greatest hourly wind. That is taken to be so many times each of these.
_WINDS = {(GREATEST_WIND,): 1.0, ("wind_speed",): 1.5, _COMPONENTS: 1.7}


class General(LakeMethod):
    name: ClassVar[str] = "general"
    has_network: ClassVar[bool] = True
    is_pretrained: ClassVar[bool] = True
    serves_any_lake: ClassVar[bool] = True
    history: ClassVar[int | None] = None

    def prepared_mesh(self, mesh: xr.Dataset) -> xr.Dataset:
        return in_batches(mesh)

    def chosen_variables(self, forcing: xr.Dataset) -> xr.Dataset:
        if AIR not in forcing:
            raise GlstError(f"The general model needs {AIR}; the forcing has {', '.join(map(str, forcing))}.")
        wind = _wind_among(list(map(str, forcing)))
        return forcing[[name for name in forcing if name in (AIR, SHORTWAVE, *wind)]]

    def days_needed(self, forcing: xr.Dataset, period: Period) -> Period:
        """The days that need forcing. They include the record's whole first year, which is the spin-up."""
        record = Period.spanning(forcing.indexes["time"])
        _require_a_year(len(record.days))
        return Period(period.first, max(period.last, record.first + (YEAR_DAYS - 1) * DAY))

    def parameters_for(self, name: str, nodes: xr.Dataset, variables: list[str]) -> xr.Dataset:
        traits = traits_of(name, nodes)
        if np.isnan(traits.latitude).any() or (traits.has_no_depth.any() and "depth" not in nodes):
            raise GlstError(
                f"With no observations, the general model needs the latitude and the depth of {name}. Give "
                "`mesh: lakes.csv`, with the columns lake, lat, lon and depth (m); or an outline and `depth`."
            )
        return _as_shipped(traits, variables)

    def fit_lake(self, lake: LakeData, seed: int, advance: Advance) -> xr.Dataset:
        _require_a_year(len(lake.days))
        traits = traits_of(lake.name, lake.nodes)
        if np.isnan(traits.latitude).any():
            latitude = likely_latitude(lake.mean_forcing[:, lake.variables.index(AIR)], lake.days)
            log.warning(
                "%s has no position. By its air, it is taken to be at latitude %.0f.", lake.name, latitude
            )
            traits = traits._replace(latitude=np.full_like(traits.latitude, latitude))
        parameters = _as_shipped(traits, lake.variables).assign(freezing_point=lake.freezing_point)
        if not lake.count_per_node.any():
            return parameters
        is_one_node = lake.nodes.sizes["node"] == 1
        weights, margin, errors = joined(*results(lake.map(_adapt_shard, parameters, lake.days, is_one_node)))
        if BATCH not in lake.nodes:
            nearest = nearest_among(lake.nodes, lake.well_observed)
            weights, margin = weights[nearest], margin[nearest]
        parameters = _with_margin(parameters.assign(adaptation=(("node", "term"), weights)), margin)
        if not len(errors):
            return parameters
        sums = [len(errors), len(errors), errors.sum(), abs(errors).sum(), errors @ errors]
        return parameters.assign(held_out_sums=("error_sum", np.array(sums, float)))

    def predictor(self, parameters: xr.Dataset, engine: Engine) -> Predictor:
        lakes, weights = _Lakes.of(parameters, engine), parameters.get("adaptation")

        def predict(tile: Tile) -> dict[str, np.ndarray]:
            state = {} if tile.state is None else tile.state
            seen = int(bool(state))  # a resumed state has taken in its first day
            forcing, days = tile.forcing[:, seen:], tile.days[seen:]
            surface, terms = lakes.run(tile.nodes, forcing, days, state, with_terms=weights is not None)
            for index, term in enumerate(terms):
                surface += parameters.adaptation.values[tile.nodes, index, None] * term
            return {"lst": np.pad(surface, [(0, 0), (seen, 0)]) if seen else surface}

        return predict


def is_general(parameters: xr.Dataset) -> bool:
    """Whether one lake's parameters are those of the general model."""
    return "novelty" in parameters


class _Lakes(NamedTuple):
    """A lake's or a batch's parameters, ready to run."""

    model: Shipped
    traits: Traits
    correct: Corrector
    variables: list[str]
    freezing_point: float

    @classmethod
    def of(cls, parameters: xr.Dataset, engine: Engine) -> "_Lakes":
        model, variables = Shipped(parameters), parameters.attrs["forcing_variables"].split()
        freezing_point = float(parameters.get("freezing_point", 0))
        return cls(model, Traits.of(parameters), model.corrector(engine), variables, freezing_point)

    def run(
        self, nodes: np.ndarray, forcing: np.ndarray, days: pd.DatetimeIndex, state: State, with_terms: bool
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The surface temperature (node, day) before any adaptation, and perhaps the terms that adapt it."""
        if not state:
            _require_a_year(len(days))
        traits, spin_up = self.traits.at(nodes), 0 if state else SPIN_UP
        guess = first_guess(self.model.physics, traits, self._weather(forcing), days, state, with_terms)
        surface = corrected(guess, traits, self.correct, state)
        terms = adaptation.correction_terms(guess, surface) if with_terms else []
        return surface[:, spin_up:], [each[:, spin_up:] for each in terms]

    def _weather(self, forcing: np.ndarray) -> Weather:
        given = dict(zip(self.variables, np.moveaxis(forcing, 2, 0), strict=True))
        none = np.full(forcing.shape[:2], np.nan, np.float32)
        names = _wind_among(self.variables)
        speed = (
            np.hypot(*(given[name] for name in names))
            if names == _COMPONENTS
            else given.get("".join(names), none)
        )
        air = given[AIR] - np.float32(self.freezing_point)
        return Weather(air, given.get(SHORTWAVE, none), speed * np.float32(_WINDS.get(names, 1)))


def _wind_among(variables: list[str]) -> tuple[str, ...]:
    return next((names for names in _WINDS if set(names) <= set(variables)), ())


def _require_a_year(days: int) -> None:
    if days < YEAR_DAYS:
        raise GlstError(
            f"The general model spins up for a year, so it needs {YEAR_DAYS} days of weather, not {days}. "
            "Give a longer record of it."
        )


def traits_of(name: str, nodes: xr.Dataset) -> Traits:
    """Every node of a lake has the whole lake's depth and area."""
    unknown = np.full(nodes.sizes["node"], np.nan)
    if "lake_area" in nodes:  # a table of lakes
        columns = ("lat", "depth", "max_depth", "lake_area", "elevation")
        return Traits(*(np.array(nodes.get(each, unknown), float) for each in columns))
    depth = (
        np.average(nodes.depth, weights=nodes.area) if "depth" in nodes else MEAN_DEPTH_M.get(name, np.nan)
    )
    area = np.where(np.isnan(nodes.lat), np.nan, float(nodes.area.sum()))
    return Traits(nodes.lat.values, np.full_like(unknown, depth), unknown, area, unknown)


def _as_shipped(traits: Traits, variables: list[str]) -> xr.Dataset:
    is_lacking = np.array([[SHORTWAVE not in variables, not _wind_among(variables)]])
    parameters = shipped().arrays.assign(
        novelty=("node", traits.novelty()), known_days=("calendar_day", np.ones(YEAR_DAYS, bool))
    )
    parameters = parameters.assign_coords({name: ("node", each) for name, each in traits._asdict().items()})
    parameters.attrs = {"forcing_variables": " ".join(each.replace(" ", "_") for each in variables)}
    return _with_margin(parameters, shipped().widths.margins(traits, is_lacking))


def _with_margin(parameters: xr.Dataset, margin: np.ndarray) -> xr.Dataset:
    """The model has nearly the same error all over a lake, so the lake's mean has the nodes' interval."""
    return parameters.assign(
        margin=(("node", "margin_knot"), margin),
        lake_margin=("margin_knot", margin.mean(axis=0)),
        margin_days=parameters.known_days,
    )


class _Adapted(NamedTuple):
    weights: np.ndarray  # (node, term)
    margin: np.ndarray  # (node, knot)
    held_out_errors: np.ndarray


def _adapt_shard(shard: Shard, parameters: xr.Dataset, days: pd.DatetimeIndex, hold_out: bool) -> _Adapted:
    """With `hold_out`, each year is also predicted by weights that did not see it."""
    lakes, shared = _Lakes.of(parameters, "numba"), Shipped(parameters).prior
    margin = parameters.margin.values[shard.first_node : shard.first_node + len(shard.target)].copy()
    weights, errors = np.zeros((len(margin), len(shared.covariance)), np.float32), [np.empty(0)]
    for sample in shard.samples():
        visited = np.isfinite(sample.observed).any(axis=1)
        if not visited.any():
            continue
        nodes, observed = sample.nodes[visited], sample.observed[visited]
        surface, terms = lakes.run(nodes, sample.forcing[visited], days, {}, with_terms=True)
        for row, node in enumerate(nodes):
            prior = shared._replace(
                covariance=shared.covariance * widening(parameters.novelty.values[node]) ** 2
            )
            own_terms, own = np.column_stack([each[row] for each in terms]), node - shard.first_node
            misses = observed[row] - np.maximum(surface[row], 0)
            years = days.year[np.isfinite(misses)].unique()
            for first in range(min(FOLDS, len(years)) if hold_out and len(years) > 1 else 0):
                is_held = days.year.isin(years[first::FOLDS])
                fitted = adaptation.adapt_lake(
                    prior, own_terms, np.where(is_held, np.nan, misses), days, margin[own]
                )[0]
                error = np.maximum(surface[row] + own_terms @ fitted, 0) - observed[row]
                errors.append(error[is_held & np.isfinite(error)])
            weights[own], margin[own] = adaptation.adapt_lake(prior, own_terms, misses, days, margin[own])
    return _Adapted(weights, margin, np.concatenate(errors))
