"""The general model's errors on lakes that it has not seen: as it ships, and given some visits."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from calibration import errors_in
from lakes import Lakes

from glst.air2water.simulation import Simulation
from glst.models.general import adaptation
from glst.models.general.shipped import Shipped
from glst.models.general.simulation import corrected, first_guess
from glst.models.general.widths import widening
from glst.period import calendar_day
from glst.statistics.seasons import whole_year
from glst.training.windows import SPIN_UP

VISITS = (0, 1, 3, 5, 15, 50, 150, 500, 3650)
_DRAWS = 4


def print_scores(lakes: Lakes, models: list[Shipped]) -> None:
    """`models` has one for each fold, which has not seen that fold."""
    lakes = lakes.at(np.argsort(lakes.fold, kind="stable"))
    in_many_months, is_untouched = lakes.months_seen >= 6, lakes.fold >= 2
    groups = {
        "all": np.full(len(lakes.fold), True),
        "six months": in_many_months,
        "all, folds 2-3": is_untouched,
        "six months, folds 2-3": in_many_months & is_untouched,
    }
    rows = {}
    for name, given in {
        "all data": lakes,
        "air alone": lakes.without(True, True),
        "air and depth alone": lakes.without(True, True, True),
    }.items():
        found = [
            (rmse(each.misses), np.mean(abs(each.misses) <= each.margins(model.widths)))
            for fold, model in enumerate(models)
            for each in errors_in(given.at(given.fold == fold), model)
        ]
        errors, inside = np.transpose(found)
        rows[name] = {group: np.median(errors[own]) for group, own in groups.items()}
        rows[f"{name}: inside"] = {group: inside[own].mean() for group, own in groups.items()}
    errors = uncalibrated_air2water(lakes)
    rows["uncalibrated Air2water"] = {group: np.median(errors[own]) for group, own in groups.items()}
    print(
        "Median RMSE of the lakes, and the mean share inside the interval:",
        {name: int(own.sum()) for name, own in groups.items()},
    )
    print(pd.DataFrame(rows).T.round(3).to_string())

    some = lakes.at(in_many_months)
    curves = pd.DataFrame(
        [
            row
            for lake, fold in enumerate(some.fold)
            for row in given_visits(some.at([lake]), models[fold], lake)
        ]
    )
    curves = curves.groupby(["lake", "visits"]).mean()
    for name, own in {"all": curves, "folds 2-3": curves.query("fold >= 2")}.items():
        print(f"Lakes seen in six months, {name}, given up to so many visits in other years:")
        print(
            own.groupby("visits")
            .agg(
                median=("rmse", "median"),
                mean=("rmse", "mean"),
                inside=("inside", "mean"),
                given=("given", "median"),
            )
            .round(3)
            .T.to_string()
        )


def rmse(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.nanmean(errors**2, axis=-1))


def given_visits(lake: Lakes, model: Shipped, number: int) -> Iterator[dict]:
    """One lake's scores in every other observed year, given visits that are drawn from the rest."""
    guess = first_guess(model.physics, lake.traits, lake.weather, lake.days, {}, with_variants=True)
    surface = corrected(guess, lake.traits, model.corrector("numba"), {})
    terms = np.column_stack([each[0, SPIN_UP:] for each in adaptation.correction_terms(guess, surface)])
    surface, observed = surface[0, SPIN_UP:], lake.observed[0]
    margin = model.widths.margins(lake.traits, np.zeros((1, 2)))[0]
    prior = model.prior._replace(covariance=model.prior.covariance * widening(lake.traits.novelty()) ** 2)
    days, rng = np.flatnonzero(np.isfinite(observed)), np.random.default_rng(number)
    year = np.unique(lake.days.year[days], return_inverse=True)[1]
    for draw in range(_DRAWS if year.max() else 0):
        is_scored = year % 2 == draw % 2
        scored, offered = days[is_scored], rng.permutation(days[~is_scored])
        for count in VISITS:
            misses = np.full(len(observed), np.nan)
            misses[offered[:count]] = (observed - np.maximum(surface, 0))[offered[:count]]
            weights, own = adaptation.adapt_lake(prior, terms, misses, lake.days, margin)
            errors = np.maximum(surface + terms @ weights, 0)[scored] - observed[scored]
            inside = np.mean(abs(errors) <= whole_year(own)[calendar_day(lake.days[scored])])
            yield {
                "lake": number,
                "fold": lake.fold[0],
                "visits": count,
                "given": len(offered[:count]),
                "rmse": rmse(errors),
                "inside": inside,
            }


def uncalibrated_air2water(lakes: Lakes) -> np.ndarray:
    """Each lake's RMSE, with the parameters that Toffolon et al. (2014) fitted to the mean depth."""
    depth = lakes.traits.completed().mean_depth
    a1, a2, a3 = 0.488 - 0.096 * np.log(depth), 0.207 * depth**-0.672, 0.262 * depth**-0.659
    a4, a5 = 31.331 * depth**-0.33, 0.843 * depth**-0.732
    a6 = 0.628 - 0.03 * np.log(depth) + 0.5 * (lakes.traits.latitude < 0)
    parameters = np.column_stack([a1, a2, a3, a4, a5, a6 % 1, 0 * depth, 0 * depth])
    return rmse(Simulation.of(lakes.weather.air, lakes.days).run(parameters).T - lakes.observed)
