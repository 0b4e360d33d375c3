"""On GLSEA's real lake means: the interval in years warmer than training's, and the response to scenarios.

It reads the folder that GLST_TEST_DATA names. Years run from November, when a lake remembers least.
"""

import os
from pathlib import Path

import pandas as pd

import glst

DATA = Path(os.environ["GLST_TEST_DATA"]) / "lake-means"
YEARS = range(1996, 2022)
COLD_YEARS, WARM_YEARS = 13, 7
MESH = glst.lake_means_mesh()


def days_of(year):
    return pd.date_range(f"{year - 1}-11-01", f"{year}-10-31")


def spliced(source, years):
    """These years one after another, so that training sees neither the weather nor the water of others."""
    parts = []
    for label, year in enumerate(years, 2001):
        days = days_of(label)
        same_dates = days + pd.DateOffset(years=year - label)
        parts.append(source.reindex(same_dates).set_axis(days))
    return pd.concat(parts)


def as_source(table, name):
    return table.rename_axis("date").stack().rename(f"{name} (degC)").reset_index()


def warm_years():
    air, water = (
        pd.read_csv(DATA / name, index_col=["date", "lake"], parse_dates=["date"]).squeeze().unstack()
        for name in ("air.csv", "glsea.csv")
    )
    warmth = pd.Series({year: air.loc[days_of(year)].mean(axis=None) for year in YEARS}).sort_values()
    cold, warm = sorted(warmth.index[:COLD_YEARS]), warmth.index[-WARM_YEARS:]
    model = glst.train(
        as_source(spliced(air, cold), "air_temperature"),
        as_source(spliced(water, cold), "lst"),
        MESH,
        f"2000-11/{2000 + COLD_YEARS}-10",
    )
    means = glst.lake_means(glst.reconstruct(model, DATA / "air.csv", same_product=True)).compute()
    observed = pd.concat(water.reindex(days_of(year)) for year in warm).stack().dropna()
    rows = means[["lst", "lst_lower", "lst_upper"]].to_dataframe(["time", "lake"]).loc[observed.index]
    inside, error = observed.between(rows.lst_lower, rows.lst_upper), rows.lst - observed
    print(f"The warm years' air is {warmth[warm].mean() - warmth[cold].mean():.1f} C above the cold years'.")
    print(f"Inside: {inside.mean():.1%}; by lake {inside.groupby('lake').mean().round(3).to_dict()}")
    print(f"RMSE {(error**2).mean() ** 0.5:.2f} C, bias {error.mean():+.2f} C")


def scenarios():
    """Superior's summer."""
    for name in ("hybrid", "air2water"):
        model = glst.train(DATA / "air.csv", DATA / "glsea.csv", MESH, "1995/2014", model=name)
        summers = {}
        for warming in (0, 1, 3, 6):
            cube = glst.reconstruct(
                model, DATA / "air.csv", "1995/2014", scenario={"air_temperature": warming}
            )
            means = glst.lake_means(cube).sel(lake="superior", time=cube.time.dt.season == "JJA")
            summers[warming] = {name: float(each.mean()) for name, each in means.items()}
        table = pd.DataFrame(summers).T
        print(name, (table - table.lst[0]).round(2), sep="\n")


if __name__ == "__main__":
    warm_years()
    scenarios()
