"""The report's scores: the verdict on unseen years, and the tables behind it."""

import pandas as pd
import xarray as xr

from glst.errors import listed
from glst.report.answers import disagreements
from glst.report.comparisons import UNSEEN, paired, plot_coverage, plot_skill
from glst.report.many_lakes import MOST_LISTED, spread
from glst.report.observations import gains_of
from glst.report.page import Part, Section, Table, Text, cell, picture, with_interval
from glst.report.style import describe_years, spoken
from glst.validation.comparison import BASELINE
from glst.validation.scores import LEAST_YEARS
from glst.validation.validate import WITH_OBSERVATIONS, WITHHELD, Validation

_UNSEEN_WORDS = {
    "test": "the test years",
    "other": "years outside training",
    "validation": "years held out in training",
}
_LEVELS = {"node": "nodes", "lake_mean": "lake mean", "point": "buoy position", "as_observed": "as observed"}
_COLUMNS = {
    "rmse": "RMSE",
    "baseline": "cycle's RMSE",
    "bias": "bias",
    "mae": "MAE",
    "median_absolute_error": "median AE",
    "mse": "MSE",
    "correlation": "r",
    "anomaly_correlation": "anomaly r",
    "r2": "R²",
    "nse": "NSE",
    "n": "n",
    "left_out": "left out",
}
_CAUTIONS = {
    "scenario": "The cube is a scenario ({}). Any scores are those of the unchanged weather.",
    "days_left_missing": "Training observed no such season, so these days have no value: {}.",
    "lakes_left_out": "These lakes had no observation to train on, and are left out: {}.",
    "lakes_by_general": "These lakes have few observations, so their model is the general one, adapted: {}.",
    "lakes_unlike_training": "The general model was trained on no lake like these, so trust it less: {}.",
    "forcing_adjusted_by": "The forcing is adjusted to that of training, which changes {}.",
    "forcing_steps": "The forcing has steps, which may pass for trends: {}.",
}


def opening_summary(cube: xr.Dataset, validation: Validation) -> Section:
    parts: list[Part] = []
    if "synthetic" in cube.attrs:
        parts.append(
            Text("The data are SYNTHETIC. Nothing here says how accurate glst is on real lakes.", "warning")
        )
    scores = validation.scores
    found = [
        (name, period)
        for name in scores.reference.unique()
        for period in _UNSEEN_WORDS
        if len(_rows(scores, name, period))
    ]
    if found:
        parts += _skill(validation, *found[0])
    elif "lake_unfamiliar" in cube.coords:
        words = (
            "The model is the general one, which was trained on other lakes. No unseen year of these was "
            "scored, so the 90% interval is the guide to its accuracy."
        )
        parts.append(Text(words, "lead"))
    else:
        words = (
            "No unseen year was scored, so the cube's accuracy is not known. "
            "Give the run file a `test` period."
        )
        parts.append(Text(words, "warning"))
    parts += [*_with_observations(validation), *disagreements(validation.trend_checks)]
    parts += [
        Text(words.format(cube.attrs[key]), "warning")
        for key, words in _CAUTIONS.items()
        if cube.attrs.get(key)
    ]
    if "forcing_unfamiliar" in cube.coords and (share := float(cube.forcing_unfamiliar.mean())):
        words = f"On {share:.1%} of lake-days the forcing is well outside what training saw; see Provenance."
        parts.append(Text(words, "warning" if share > 0.01 else "absent"))
    return Section("Verdict", parts)


def _with_observations(validation: Validation) -> list[Part]:
    """What observations gain: by an independent reference if there is one, or else on withheld days."""
    gains = gains_of(validation)
    for period in (*_UNSEEN_WORDS, WITHHELD):
        for reference, rows in gains[gains.period == period].groupby("reference", sort=False):
            days = _UNSEEN_WORDS.get(period, "days withheld from it")
            best, alone = rows["best estimate"].mean(), rows["model alone"].mean()
            words = (
                f"With observations, the RMSE against {spoken(str(reference))} on {days} is "
                f"{best:.2f} °C, where the model alone has {alone:.2f} °C."
            )
            return [Text(words, "lead")]
    return []


def score_tables(validation: Validation) -> Section:
    parts: list[Part] = []
    for reference, rows in _beside_baseline(validation.table).groupby("reference", sort=False):
        for (series, is_split), own in rows.groupby([rows.series, rows.days != "all"], sort=False):
            labels = ["period", "level", "place"]
            if is_split:
                labels.append("days")
            if own.model.nunique() > 1:
                labels.append("model")
            frame = own.assign(level=own["level"].map(_LEVELS)).sort_values("period", kind="stable")
            frame = frame[[*labels, *_COLUMNS]].rename(columns={"level": "compared at", **_COLUMNS})
            what = (
                "open water and ice apart"
                if is_split
                else {"continuous": "daily series"}.get(series, "daily climatologies")
            )
            parts.append(Table(frame, labels=len(labels), folded=f"{reference}: {what}"))
    note = Text(
        "Errors are in °C, and bias is the cube less the reference. "
        "validation.csv has these scores with their intervals."
    )
    return Section(
        "Scores", [note, *parts] if parts else [], "Name references under `validate:` in the run file."
    )


def coverage(validation: Validation) -> Section:
    rows = _beside_baseline(validation.table).query(
        "series == 'continuous' and days == 'all' and period in @UNSEEN"
    )
    rows = rows.dropna(subset="in_90")
    absent = (
        "It needs a model with an interval, as the default has, "
        "and observations in `test` or other unseen years."
    )
    if rows.empty:
        return Section("Interval coverage", [], absent)
    columns = {
        "reference": rows.reference,
        "period": rows.period,
        "compared at": rows["level"].map(_LEVELS),
        "place": rows.place,
    } | ({"model": rows.model} if rows.model.nunique() > 1 else {})
    frame = pd.DataFrame(
        columns
        | {"inside (%)": (100 * rows.in_90).map("{:.0f}".format), "interval score": rows.interval_score}
    )
    caption = (
        "The interval score is the width plus 20 times any miss, in °C. "
        "The interval is calibrated on the target alone."
    )
    folded_under = "By reference and place" if len(frame) > 12 else ""
    parts: list[Part] = [Table(frame, caption, len(columns), folded_under)]
    reference = rows.reference.iloc[0]
    series = paired(validation, reference, UNSEEN) if _has_series(validation, reference) else {}
    if "model_lst_lower" in series and series["model_lst_lower"].count():
        words = (
            f"Days in unseen years on which the series of {spoken(reference)} lies within its 90% interval, "
            "by month."
        )
        parts.insert(0, picture(plot_coverage(validation, reference), words))
    return Section("Interval coverage", parts)


def _has_series(validation: Validation, reference: str) -> bool:
    return any(name == reference for name, _ in validation.series)


def _rows(scores: pd.DataFrame, reference: str, period: str) -> pd.DataFrame:
    return scores[(scores.reference == reference) & (scores.period == period)]


def _beside_baseline(table: pd.DataFrame) -> pd.DataFrame:
    """The model's rows, with the seasonal cycle's RMSE as `baseline`."""
    keys = [
        key for key in ("reference", "level", "lake", "place", "series", "days", "period") if key in table
    ]
    cycle = table[table.model == BASELINE]
    models = table[table.model != BASELINE] if len(cycle) < len(table) else table
    return models.merge(cycle[[*keys, "rmse"]].rename(columns={"rmse": "baseline"}), "left", keys)


def _skill(validation: Validation, reference: str, period: str) -> list[Part]:
    rows = _beside_baseline(_rows(validation.scores, reference, period))
    rows = rows[rows.model == rows.model.iloc[0]]
    # With other forcing there is a third model, and the series are its.
    alone = validation.table.model.str.removesuffix(WITH_OBSERVATIONS)
    has_own_series = _has_series(validation, reference) and alone.nunique() <= 2
    seen = paired(validation, reference, [period]) if has_own_series else None
    years = f" ({describe_years(seen.time.dt.year.values)})" if seen and seen.sizes["time"] else ""
    is_many = len(rows) > MOST_LISTED
    typical = rows[["rmse", "baseline"]].agg("median" if is_many else "mean")
    over_lakes = (
        f", as the median of {len(rows):,} lakes" if is_many else ", as a mean over lakes" * (len(rows) > 1)
    )
    lead = (
        f"On {_UNSEEN_WORDS[period]}{years}, "
        f"the RMSE against {spoken(reference)} is {typical.rmse:.2f} °C{over_lakes}."
    )
    if pd.notna(typical.baseline):
        lead += f" The seasonal cycle alone has {typical.baseline:.2f} °C."
    parts: list[Part] = [Text(lead, "lead")]
    if left_out := int(rows.left_out.sum()):
        words = (
            f"Screening left {left_out:,} of {left_out + int(rows.n.sum()):,} observations out of this score."
        )
        parts.append(Text(words, "warning"))
    if rows.model.iloc[0] == BASELINE:
        parts.append(
            Text("This model is the seasonal cycle: it knows nothing of any year's weather.", "warning")
        )
    elif len(worse := rows.lake[rows.rmse >= rows.baseline]):
        parts.append(Text(f"The model is no better than the seasonal cycle in: {listed(worse)}.", "warning"))
    if period == "validation":
        parts.append(
            Text("Held-out years can steer a fit. For a stricter verdict, give a `test` period.", "absent")
        )

    if is_many:
        shown = {
            "rmse": "RMSE (°C)",
            "baseline": "cycle's RMSE (°C)",
            "bias": "bias (°C)",
            "in_90": "share inside the interval",
        }
        worst = rows.nlargest(10, "rmse")[["lake", *shown, "n"]].rename(columns=shown)
        by_lake = rows[list(shown)].astype(float).rename(columns=shown)
        return [*parts, spread(by_lake, "scores.csv has each lake."), Table(worst, "The ten worst lakes.")]

    def bounded(name: str) -> list[str]:
        return [with_interval(*each) for each in rows[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)]

    columns = {
        "lake": rows.lake,
        "RMSE (°C)": bounded("rmse"),
        "cycle's RMSE (°C)": rows.baseline,
        "skill": bounded("skill"),
        "bias (°C)": bounded("bias"),
        "anomaly correlation": bounded("anomaly_correlation"),
        "inside the 90% interval": [
            cell(share) if pd.isna(share) else f"{share:.0%}" for share in rows.in_90
        ],
    }
    caption = "Skill is the share of the seasonal cycle's squared error that the model removes. " + (
        "Brackets are 95% intervals from resampling whole years."
        if rows.rmse_low.notna().any()
        else f"Confidence intervals need {LEAST_YEARS} test years or more."
    )
    figure = picture(
        plot_skill(validation, reference, period),
        f"RMSE against {spoken(reference)} on {_UNSEEN_WORDS[period]}.",
    )
    return [*parts, Table(pd.DataFrame(columns), caption), figure]
