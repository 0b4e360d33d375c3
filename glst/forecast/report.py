"""The study's page."""

from pathlib import Path

import pandas as pd

from glst.forecast import figures
from glst.forecast.architectures import NETWORKS
from glst.forecast.figures import short, spelt
from glst.forecast.results import METRICS, StudyResults
from glst.forecast.statistics import BLOCK_DAYS, COLDEST_FOR_MAPE
from glst.forecast.table import LST
from glst.report.page import Part, Section, Table, Text, cell, picture, with_interval, write_page

_VERDICTS = {True: "yes", False: "no"}


def write_study_report(results: StudyResults, path: Path) -> None:
    sections = [
        Section("Result", _result(results)),
        Section("Scores", _scores(results)),
        Section("Do the models differ?", _differences(results), "List two or more `models`."),
        Section("Gaps", _gaps(results)),
        Section("The leak", _leak(results), "Add `whole_series: true` to measure the paper's filling too."),
        Section("Weather and memory", _influences(results), "It needs days that have every variable."),
        Section("ForecastModel", _method(results)),
    ]
    write_page(path, "Lake temperature one day ahead", sections)


def _result(results: StudyResults) -> list[Part]:
    about = results.best.about
    rmse = results.summary()[about.fill].drop(about.method.name)
    beside = "".join(
        f" {label} has {rmse[name]:.3f} °C."
        for name, label in {"persistence": "Persistence", "linear": "The linear model"}.items()
        if name in rmse
    )
    lead = (
        f"The best model in validation is {spelt(about.method.name)}, with {about.fill} filling. As saved, "
        f"its RMSE on {len(results.observed()):,} test days is {about.test_rmse:.3f} °C.{beside}"
    )
    return [
        Text(lead, "lead"),
        *(Text(note, "warning") for note in results.notes),
        picture(figures.plot_forecasts(results), "The saved model on the test days."),
    ]


def _scores(results: StudyResults) -> list[Part]:
    parts: list[Part] = []
    for number, (metric, label) in enumerate(METRICS.items(), 5):
        if metric == "mape" and results.scores.mape.isna().all():
            reason = f"the water falls below {COLDEST_FOR_MAPE:g} °C, where a percentage of it means nothing"
            parts.append(Text(f"MAPE is not given: {reason}.", "absent"))
            continue
        spread = results.summary(metric, "std").map(lambda std: "" if pd.isna(std) else f" ({std:.3f})")
        table = results.summary(metric).map(cell, digits=3) + spread
        caption = (
            f"Test {label}, with a column for each filling: mean (standard deviation) over seeds. "
            f"Compare the paper's Table {number}."
        )
        parts.append(Table(_by_model(table[results.study.fills]), caption))
        if results.study.whole_series:
            leaking = table.drop(columns=results.study.fills)
            parts.append(Table(_by_model(leaking), f"Test {label} with the paper's leak."))
    parts.append(picture(figures.plot_models(results), "Mean test scores. Compare the paper's Figure 5."))
    if len(results.study.seeds) > 1 and NETWORKS.keys() & results.study.models:
        parts.append(
            picture(figures.plot_seeds(results), "A dot for each seed. Compare the paper's Figure 6.")
        )
    return parts


def _by_model(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(index=spelt, columns=spelt).rename_axis("Model").reset_index()


def _differences(results: StudyResults) -> list[Part]:
    pairs, about = results.comparisons, results.best.about
    if pairs.empty:
        return []
    table = pd.DataFrame(
        {
            "Filling": pairs.fill.map(spelt),
            "Model": pairs.model.map(spelt),
            "Against": pairs.other.map(spelt),
            "RMSE difference (°C)": _intervals(pairs, "difference"),
            "Seed noise": pairs.seed_noise.map(lambda noise: cell(noise, 4)),
            "Sampling noise": pairs.sampling_noise.map(lambda noise: cell(noise, 4)),
            "p": pairs.p_holm.map(_p),
            "Exceeds noise": [
                _VERDICTS.get(each, "needs more seeds") for each in pairs.exceeds_noise.tolist()
            ],
        }
    )
    shown = (pairs.fill == about.fill) & (pairs[["model", "other"]] == about.method.name).any(axis=1)
    caption = (
        f"With 95% intervals. Noises are standard errors: over seeds, and over blocks of {BLOCK_DAYS} days. "
        "p is adjusted, by Holm's method, for all the pairs under one filling."
    )
    return [Table(table[shown], caption, 3), Table(table, labels=3, folded="All pairs")]


def _gaps(results: StudyResults) -> list[Part]:
    missing = results.season[LST].isna().mean()
    filled = "Each day's temperature as the next day's forecast was given it. Compare the paper's Figure 4."
    return [
        Text(f"Lake temperature is missing on {missing:.1%} of the study's days."),
        picture(figures.plot_fillings(results), filled),
        picture(figures.plot_filling_scores(results), "Mean test scores. Compare the paper's Figure 8."),
    ]


def _leak(results: StudyResults) -> list[Part]:
    caption = (
        "How far the test RMSE falls, in °C, when gaps are filled over the whole series. Models then also "
        "learn from the filled days, as in the paper, so a poor filling can make it rise."
    )
    return [] if results.leak.empty else [Table(_by_model(results.leak.map(cell, digits=3)), caption)]


def _influences(results: StudyResults) -> list[Part]:
    parts: list[Part] = []
    if not (pairs := results.partial_correlations).empty:
        own = pairs[pairs.variable == LST].sort_values("pcorr", key=abs, ascending=False)
        table = {
            "Variable": own.other.map(short),
            "Partial correlation": _intervals(own, "pcorr"),
            "p": own.p.map(_p),
            "Effective days": own.n_effective,
            "p if days were independent": own.p_independent.map(_p),
        }
        caption = (
            f"With lake temperature on the same day, given the other variables, on {pairs.n.iloc[0]:,} "
            "observed days; 95% intervals. The seasonal cycle is not removed. Compare the paper's Table 8."
        )
        matrix = figures.plot_partial_correlations(results)
        parts += [
            Table(pd.DataFrame(table), caption),
            picture(matrix, "A star marks p < 0.05. Compare the paper's Figure 7."),
        ]
    if not results.partial_autocorrelation.empty:
        caption = "Of the observed lake temperature. Chance keeps 95% of bars within the band."
        parts.append(picture(figures.plot_partial_autocorrelation(results), caption))
    return parts


def _method(results: StudyResults) -> list[Part]:
    study = results.study
    rows = {
        name.capitalize(): f"{period}: {len(results.observed(name)):,} observed days"
        for name, period in study.periods.items()
    } | {
        "Months": ", ".join(map(str, study.months)),
        "Inputs": f"{study.window} days of {', '.join(map(short, results.season))}",
        "Seeds": ", ".join(map(str, study.seeds)),
        "Recipe": ", ".join(f"{key}: {value}" for key, value in study.recipe),
    }
    return [
        Text("After Hao et al. (2023), whose tables and figures the captions name."),
        Table(pd.DataFrame(rows.items(), columns=["Setting", "Value"]), labels=2),
    ]


def _intervals(table: pd.DataFrame, column: str) -> list[str]:
    return [
        with_interval(value, low, high, 3) for value, low, high in table[[column, "low", "high"]].to_numpy()
    ]


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else cell(value, 3)
