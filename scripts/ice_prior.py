"""Fit the ice of a lake that has no charts, write the file that glst ships, and score it on unseen lakes.

    GLST_TEST_DATA=... python scripts/ice_prior.py

It reads only the training winters of the Great Lakes and of the small lakes. It takes some minutes.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

import glst
from glst.kernels.ice import COEFFICIENTS
from glst.mesh.sampling import lake_nodes, node_table
from glst.models.general.method import traits_of
from glst.models.general.traits import Traits
from glst.models.ice.adaptation import adapt_ice, fit_coefficients, measured_spread
from glst.models.ice.charts import charted_cover, in_ice_season, with_open_summers
from glst.models.ice.cover import IceWeather, expected_cover
from glst.models.ice.distribution import ALL_OR_NOTHING
from glst.models.ice.prior import WIDTHS, IcePrior, size_terms
from glst.period import Period
from glst.sources import open_ice

ROUNDS = 8
START = np.zeros((3, len(COEFFICIENTS)))
START[0] = [2.7, 1.2, 0.5, -2, -4, 0.7, 1.2, -1.5, 0, 0.3, -0.6, 0.02, 1.5, 1]
START[1, 0] = 0.6
START[2] = [0, 0, 0, 0, -1, -1.4, 0, 2.5, -1, -1, -1, 0.1, 0.5, -0.4]
# Depth sets the memory, and little else.
TERM_WIDTHS = np.array([2 * WIDTHS, [0.3, *(0.1 * WIDTHS[1:])], 2 * WIDTHS])


class Lake(NamedTuple):
    name: str
    fold: str  # lakes that share their weather share a fold
    traits: Traits
    air: pd.Series
    charted: np.ndarray

    @property
    def weather(self) -> IceWeather:
        return IceWeather.of(self.air.to_numpy()[None], self.traits.latitude, self.air.index)


def read_lakes(mesh: xr.Dataset, weather: Path, ice: Path, span: str, folds: dict[str, str]) -> list[Lake]:
    period = Period.parse(span)
    air = glst.open_forcing(weather).air_temperature.to_pandas().reindex(period.days).interpolate()
    charted = charted_cover([open_ice(ice)], mesh, period)
    return [
        Lake(
            name,
            folds.get(name, name),
            traits_of(name, node_table(mesh, nodes)),
            air[name],
            charted[name].values,
        )
        for name, nodes in lake_nodes(mesh).items()
        if name in charted
    ]


def fit_weights(lakes: list[Lake]) -> np.ndarray:
    """In turn, fit each lake near the weights, and the weights to the lakes' coefficients."""
    terms, weights = np.vstack([size_terms(lake.traits) for lake in lakes]), START
    observed = [with_open_summers(lake.charted, lake.air.to_numpy(), lake.air.index) for lake in lakes]
    for _ in range(ROUNDS):
        own = np.array(
            list(map(fit_coefficients, [lake.weather for lake in lakes], observed, terms @ weights))
        )
        changes = [
            np.linalg.solve(terms.T @ terms + np.diag((width / of_terms) ** 2), terms.T @ departures)
            for width, of_terms, departures in zip(
                WIDTHS, TERM_WIDTHS.T, (own - terms @ START).T, strict=True
            )
        ]
        weights = START + np.transpose(changes)
    return weights


def date_errors(lake: Lake, expected: np.ndarray) -> pd.DataFrame:
    frozen = [pd.Series(100.0 * each, lake.air.index) for each in (expected > 0.5, lake.charted)]
    model, observed = (glst.ice_dates(each, southern=False).compute() for each in frozen)
    return abs(model[["freeze_up_day", "break_up_day"]] - observed).to_dataframe()


def print_scores(title: str, great: list[Lake], small: list[Lake], expected: dict[str, np.ndarray]) -> None:
    def rmse(lake: Lake) -> float:
        errors = (expected[lake.name] - lake.charted)[lake.air.index.month.isin([12, 1, 2, 3, 4])]
        return 100 * np.sqrt(np.nanmean(errors**2))

    dates = pd.concat(date_errors(lake, expected[lake.name]) for lake in small).mean()
    print(f"{title}: the Great Lakes' RMSE is {np.mean([rmse(lake) for lake in great]):.2f} points;")
    print(f"  ice-on is off by {dates.freeze_up_day:.1f} days, and ice-off by {dates.break_up_day:.1f}.")


if __name__ == "__main__":
    data = Path(os.environ["GLST_TEST_DATA"])
    table = data / "ice/small-lakes/lakes.csv"
    cells = pd.read_csv(table, index_col="lake").weather_cell
    folds = {lake: str(number % 4) for lake, number in zip(cells.index, pd.factorize(cells)[0], strict=True)}
    with glst.cluster.connect(None, None, None, True):
        files = data / "lake-means/air.csv", data / "ice/lake_cover.csv"
        great = read_lakes(glst.lake_means_mesh(), *files, "1986-09/2014-08", {})
        files = table.with_name("weather.nc"), table.with_name("dates.csv")
        small = read_lakes(glst.mesh_from_table(table), *files, "1981-09/2002-08", folds)
    lakes, unseen = great + small, {}
    for fold in dict.fromkeys(lake.fold for lake in lakes):
        weights = fit_weights([lake for lake in lakes if lake.fold != fold])
        for lake in (lake for lake in lakes if lake.fold == fold):
            unseen[lake.name] = expected_cover(size_terms(lake.traits) @ weights, lake.weather)[0]
    in_season = [in_ice_season(lake.charted, lake.air.index) & np.isfinite(lake.charted) for lake in great]
    pairs = [
        (unseen[lake.name][days], lake.charted[days]) for lake, days in zip(great, in_season, strict=True)
    ]
    prior = IcePrior(fit_weights(lakes), min(measured_spread(*np.hstack(pairs)), ALL_OR_NOTHING))
    prior.save()
    print_scores("Lakes that the fit has not seen", great, small, unseen)
    held_out = {
        lake.name: adapt_ice(
            lake.air.to_numpy(),
            lake.charted,
            lake.air.index,
            lake.traits.latitude[0],
            prior.coefficients(lake.traits)[0],
            1,
        ).held_out
        for lake in lakes
    }
    print_scores("Adapted to each lake, on held-out winters", great, small, held_out)
