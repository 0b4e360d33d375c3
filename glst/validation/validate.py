"""A cube against gridded products, lake means and buoys, beside the seasonal cycle."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.archives import fetch
from glst.climate.series import refuse_path
from glst.cluster.worker_files import chunked
from glst.cube.background import (
    assimilated_sources,
    model_alone,
    recorded_table,
    refuse_scenario,
    source_label,
)
from glst.cube.variables import BACKGROUND, ICE_VARIABLES, SAME_EVERY_YEAR
from glst.errors import GlstError
from glst.mesh.sampling import MANY_LAKES, lake_nodes
from glst.mesh.subsets import within_lakes
from glst.mesh.weights import lakes_of_stations
from glst.period import COMMON_YEAR, YEAR_DAYS, Period
from glst.screening.freezing import freezing_points
from glst.screening.listing import combined, describe_rejected
from glst.sources import open_target
from glst.sources.cf.cells import is_grid
from glst.sources.ice import open_ice_sources
from glst.sources.lakes import find_lakes
from glst.sources.products.ndbc import POSITIONS
from glst.statistics.seasons import fit_lake_cycle, fit_node_cycles, whole_year
from glst.validation import pairing
from glst.validation.comparison import BASELINE, compare, is_in_training
from glst.validation.ice import IceValidation, validate_ice
from glst.validation.pairing import SCORED, Cubes, on_days
from glst.validation.scores import score_columns
from glst.validation.trend_checks import check_trends

log = logging.getLogger(__name__)
WITH_OBSERVATIONS = " + observations"  # after a model's name, for the best estimate
WITHHELD = "withheld"  # the period of an assimilated source's scores
_MOST_SHOWN = 10  # lakes
_A_POINT = " (a point, not the lake's mean)"
_LABELS = ["reference", "level", "lake", "place", "series", "days", "period", "model"]


@dataclass(frozen=True, repr=False)
class Validation:
    """What `validate` gives. `scores` has one row for each lake, period, reference and model.

    Parameters
    ----------
    table : pandas.DataFrame
        All scores, as in validation.csv. Errors are in degC.
    series : dict
        For each reference and level, the values that were compared, as (time, place).
    seasons : dict
        For each gridded reference, its and the cube's seasonal means, as (year, season, node).
    screened : pandas.DataFrame
        The values that screening left out of the references, as in screened.csv.
    ice : IceValidation or None
        The `scores` of the cube's ice, as in ice_scores.csv, and the `series` that were compared.
    """

    table: pd.DataFrame
    series: dict[tuple[str, str], xr.Dataset]
    seasons: dict[str, xr.Dataset]
    screened: pd.DataFrame = field(default_factory=combined)
    ice: IceValidation | None = None

    @property
    def scores(self) -> pd.DataFrame:
        """One row for each lake, period, reference and model: all days, in the reference's own form."""
        rows = self.table.query("series == 'continuous' and days == 'all'")
        rows = rows[rows.level == rows.groupby("reference")["level"].transform("first")]
        several = (rows.level == "point") & (rows.groupby("reference").place.transform("nunique") > 1)
        rows = rows.assign(reference=rows.reference.where(~several, rows.reference + ": " + rows.place))
        return rows[["lake", "period", "reference", "model", *score_columns()]].reset_index(drop=True)

    @cached_property
    def trend_checks(self) -> pd.DataFrame:
        """Each reference's trend beside the cube's, wherever they share ten years, as in trend_checks.csv."""
        return check_trends(self.series)

    def __repr__(self) -> str:
        rmse = self.scores.pivot_table("rmse", ["reference", "period", "model"], "lake", sort=False)
        if len(rmse.columns) > _MOST_SHOWN:
            spread = rmse.quantile([0.5, 0.05, 0.95], axis=1).T.set_axis(["median", "5%", "95%"], axis=1)
            rmse = spread.assign(lakes=rmse.count(axis=1)).rename_axis(columns=None)
        tables = {"RMSE (C)": rmse}
        if self.ice is not None:
            scores = self.ice.scores.drop(columns=["lake", "n", "winters"])
            tables["Ice, mean of the lakes (points of cover; days)"] = scores.groupby(
                ["period", "model"], sort=False
            ).mean()
        shown = [
            f"{title}\n{each.to_string(float_format='%.2f', na_rep='-')}"
            for title, each in tables.items()
            if len(each)
        ]
        return "<glst.Validation> " + (
            "\n".join(shown) or "Nothing was scored, since no observations were given."
        )


def validate(
    cube: xr.Dataset,
    references: Mapping[str, Any],
    *,
    test: str | int | Period | None = None,
    baseline: xr.Dataset | None = None,
    ice: Any = None,
) -> Validation:
    """Score a cube against observations, beside the seasonal cycle.

    Each reference is screened by its own values alone, so every model is scored on the same ones.
    If the cube holds observations, the model alone is scored too. A source that was assimilated scores the
    best estimate only on days that were withheld from it, so give any part of it the name that it had then.

    Parameters
    ----------
    cube : xarray.Dataset
        As `reconstruct` or `open_cube` gives it. It knows its training and validation years.
    references : mapping
        Observations by name. Each is anything that `open_target` opens.
    test : str or int, optional
        The days to report as the test period, such as "2017/2020".
    baseline : xarray.Dataset, optional
        The cube of a `climatology` model. By default, the cube's own mean seasonal cycle.
    ice : xarray object, path or catalog entry, or a list of them, optional
        Ice cover or dates. They score any ice that the cube has, and mark the days of ice for the other
        scores. Without them, only water observed at freezing counts as ice.

    Returns
    -------
    Validation
        The errors in degC, and the series that were compared.
    """
    refuse_path(cube)
    if BACKGROUND in cube:
        options = {"test": test, "baseline": baseline, "ice": ice}
        alone = validate(model_alone(cube), references, **options)
        return with_best_estimate(alone, cube, references, **options)
    if not isinstance(references, Mapping) or isinstance(references, xr.Dataset):
        raise GlstError('Give each reference a name, as in `{"glsea": "glsea/*.nc"}`.')
    if "training_period" not in cube.attrs or "node" not in cube.dims:
        raise GlstError(
            "Give the cube as `reconstruct` or `open_cube` gives it, on its mesh and with its attributes."
        )
    if references or ice is not None:
        refuse_scenario(cube)
    tested = None if test is None else Period.parse(test)
    if tested and is_in_training(cube, tested.days).any():
        raise GlstError(
            f"The test period {tested} overlaps training, {cube.training_period}. Give other days."
        )
    opened = {str(name): open_target(source, around=cube) for name, source in references.items()}
    charts = open_ice_sources(ice, cube)
    days = cube.indexes["time"]
    fetch([each.isel(time=each.indexes["time"].isin(days)) for each in (*opened.values(), *charts)])
    if learned := cube.attrs.get("ice_training_period"):  # for the seasonal cycle
        fetch([each.isel(time=Period.parse(learned).holds(each.indexes["time"])) for each in charts])
    of_ice = validate_ice(cube, charts, tested)
    cover = max(charts, key=is_grid, default=None)  # maps mark the days of ice best
    if baseline is None:
        cube = _within_observed_lakes(cube, list(opened.values()))
    cube = _lazy(cube)
    cubes = Cubes(cube, _checked(baseline, cube) if baseline else _own_cycle(cube) if opened else cube)
    stations = _stations(opened, cube)
    rows: list[dict[str, Any]] = []
    series: dict[tuple[str, str], xr.Dataset] = {}
    seasons: dict[str, xr.Dataset] = {}
    screened = combined()
    for name, reference in opened.items():
        days = reference.indexes["time"].intersection(cube.indexes["time"])
        found = (
            compare(cubes.on(days), on_days(reference, days), cover, stations[name], tested)
            if len(days)
            else None
        )
        if found is None or not found.rows:
            log.warning("%s shares no day and lake with the cube, so it is not scored.", name)
            continue
        if len(found.rejected):
            screened = combined([screened, found.rejected.assign(source=name)])
        if "face_nodes" not in cube.variables and "point" in found.series:
            log.warning(
                "%s is one point of a large lake, so its scores are not errors of the lake's mean.", name
            )
            name += _A_POINT
        rows += [{"reference": name, **row} for row in found.rows]
        series |= {(name, level): each for level, each in found.series.items()}
        seasons |= {} if found.seasons is None else {name: found.seasons}
    if len(screened):
        log.warning("Screening left out of the scores %s.", describe_rejected(screened))
    return Validation(
        pd.DataFrame(rows, columns=[*_LABELS, *score_columns()]), series, seasons, screened, of_ice
    )


def with_best_estimate(
    alone: Validation, cube: xr.Dataset, references: Mapping[str, Any], **options: Any
) -> Validation:
    """Add the scores of a cube that holds observations to those of its model `alone`."""
    sources, model = assimilated_sources(cube), json.loads(cube.model)["name"]
    opened = {name: open_target(each, around=cube) for name, each in references.items()}
    independent = {
        name: each
        for name, each in opened.items()
        if name not in sources and source_label(each) not in sources.values()
    }
    best = cube.drop_vars([BACKGROUND, *ICE_VARIABLES], errors="ignore").assign_attrs(
        model=json.dumps({"name": model + WITH_OBSERVATIONS})
    )
    of_best = validate(best, independent, **options).table
    tables = [alone.table, of_best[of_best.model != BASELINE]]
    if len(withheld := recorded_table(cube, "withheld_scores")):
        labels = {"level": "as_observed", "series": "continuous", "days": "all", "period": WITHHELD}
        withheld = withheld.assign(
            reference=withheld.source + " (assimilated)",
            model=withheld.is_best.map({True: model + WITH_OBSERVATIONS, False: model}),
            place=withheld.lake,
            mse=withheld.rmse**2,
            left_out=0,
            **labels,
        )
        tables.append(withheld)
    table = pd.concat([each for each in tables if len(each)] or tables[:1], ignore_index=True)
    return replace(alone, table=table.reindex(columns=alone.table.columns))


def _stations(references: dict[str, xr.Dataset], cube: xr.Dataset) -> dict[str, pd.DataFrame]:
    """Each reference's points in the lakes. A grid takes the others' stations, or else the NDBC buoys."""
    if "face_nodes" not in cube.variables:
        means = cube.sizes["node"] == len(lake_nodes(cube))
        return {
            name: lakes_of_stations(each, cube) if means and "station" in each.dims else pd.DataFrame()
            for name, each in references.items()
        }
    own = {name: _afloat(each, cube) for name, each in references.items() if "station" in each.dims}
    buoys = pd.DataFrame.from_dict(POSITIONS, "index", columns=["lat", "lon"])
    every = pd.concat(own.values()) if own else pairing.points_on_water(buoys, cube)
    return dict.fromkeys(references, every[~every.index.duplicated()]) | own


def _afloat(reference: xr.Dataset, cube: xr.Dataset) -> pd.DataFrame:
    places = reference.reset_coords()[["lon", "lat"]].to_dataframe()
    points = pairing.points_on_water(places, cube)
    if (outside := places.index.difference(points.index)).size:
        log.warning("These stations have no position, or none in the cube's lakes: %s.", ", ".join(outside))
    return points


def _within_observed_lakes(cube: xr.Dataset, references: list[xr.Dataset]) -> xr.Dataset:
    """Of many lakes, only those that a reference names need be read."""
    lakes = np.array(list(lake_nodes(cube)), object)
    if len(lakes) <= MANY_LAKES or not references or not all("lake" in each.dims for each in references):
        return cube
    is_named = np.any([find_lakes(lakes, each.lake.values) >= 0 for each in references], axis=0)
    return within_lakes(cube, lakes[is_named].tolist()) if is_named.any() else cube


def _lazy(cube: xr.Dataset) -> xr.Dataset:
    return cube.assign(
        {name: chunked(cube[name].variable, {}).transpose("time", "node") for name in SCORED if name in cube}
    )


def _checked(baseline: xr.Dataset, cube: xr.Dataset) -> xr.Dataset:
    has_days = SAME_EVERY_YEAR in baseline.attrs or cube.time.isin(baseline.time).all()
    if not np.array_equal(baseline.lon, cube.lon, equal_nan=True) or not has_days:
        raise GlstError("The baseline must have the cube's nodes, and all of its days.")
    return _lazy(baseline)


def _own_cycle(cube: xr.Dataset) -> xr.Dataset:
    days = cube.indexes["time"]
    trained = is_in_training(cube, days)
    if trained.sum() < 365 and "lake_unfamiliar" in cube.coords:  # the general model needs no training years
        trained[:] = True
    if trained.sum() < 365:
        raise GlstError(
            "The cube holds too little of its training period to give a seasonal cycle. "
            "Pass the cube of a `climatology` model as `baseline`."
        )
    series = on_days(cube, days[trained]).lst.data.rechunk((-1, "auto"))
    cycles = series.map_blocks(_cycle, days[trained], chunks=(YEAR_DAYS, series.chunks[1]), dtype=np.float32)
    cycles = da.maximum(cycles, freezing_points(cube).astype(np.float32))
    year = cube.drop_dims("time").assign_coords(time=COMMON_YEAR.days).assign_attrs({SAME_EVERY_YEAR: True})
    return year.assign(lst=(("time", "node"), cycles))


def _cycle(lst: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    mean = fit_lake_cycle(pd.DataFrame(lst).mean(axis=1).to_numpy(), days)
    return whole_year(fit_node_cycles(lst.T, days, mean)).T
