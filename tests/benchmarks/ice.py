"""On real ice: the Great Lakes' cover, small lakes' dates, and maps, each beside simpler rules.

It reads the folder that GLST_TEST_DATA names. The scores are made here, with pandas, and not by glst.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

import glst
from glst.mesh.sampling import lake_nodes, node_table
from glst.models.ice import pattern
from glst.period import Period
from glst.sources import open_ice

DATA = Path(os.environ["GLST_TEST_DATA"])


def great_lakes():
    air, charts = DATA / "lake-means/air.csv", DATA / "ice/lake_cover.csv"
    model = glst.train(
        air, DATA / "lake-means/glsea.csv", glst.lake_means_mesh(), "1986-09/2014-08", ice=charts
    )
    cube = (
        glst.lake_means(glst.reconstruct(model, air, "2014-09/2021-08"))
        .reset_coords(drop=True)
        .to_dataframe()
    )
    observed = pd.read_csv(charts, parse_dates=["date"], index_col=["date", "lake"]).iloc[:, 0]
    days = cube.join(observed.rename("observed").rename_axis(["time", "lake"]), how="inner")
    days = days[days.index.get_level_values("time").month.isin([12, 1, 2, 3, 4])]
    rmse = ((days.ice_concentration - days.observed) ** 2).groupby("lake", sort=False).mean() ** 0.5
    inside = days.observed.round(1).between(days.ice_lower - 0.01, days.ice_upper + 0.01)
    print(f"Dec-Apr: RMSE {rmse.round(2).to_dict()}, mean {rmse.mean():.2f}; inside {inside.mean():.1%}")
    chance = days.assign(frozen=days.observed >= 15).groupby(
        pd.cut(days.ice_probability, [-1, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
    )
    print(
        chance.agg(said=("ice_probability", "mean"), found=("frozen", "mean"), days=("frozen", "size")).round(
            2
        )
    )


def small_lakes():
    folder = DATA / "ice/small-lakes"
    mesh, weather = glst.mesh_from_table(folder / "lakes.csv"), folder / "weather.nc"
    air = xr.load_dataset(weather).air_temperature.to_pandas()
    table = pd.read_csv(folder / "dates.csv", parse_dates=["ice_on", "ice_off"])
    table["year"] = table.ice_off.dt.year.fillna((table.ice_on + pd.Timedelta(days=120)).dt.year).astype(int)
    table = table.set_index(["lake", "year"])
    is_test = table.index.get_level_values("year") > 2002
    guesses = {}
    for name, ice in {"glst": folder / "dates.csv", "glst, given no dates": None}.items():
        model = glst.train(weather, None, mesh, "1981-09/2002-08", ice=ice)
        dates = glst.ice_dates(glst.lake_means(glst.reconstruct(model, weather, "2001/2011")))
        guesses[name] = dates.to_dataframe(["lake", "year"]).rename(
            columns={"freeze_up": "ice_on", "break_up": "ice_off"}
        )
    for event, start, sign in [("ice_on", "{}-09-01", -1), ("ice_off", "{}-02-01", 1)]:
        seen = table[event].dropna()
        first = pd.Series(
            [pd.Timestamp(start.format(year - (sign < 0))) for _, year in seen.index], seen.index
        )
        sums = {key: (sign * air[key[0]][day:][:300]).clip(lower=0).cumsum() for key, day in first.items()}
        taught = ~pd.Series(is_test, table.index)[seen.index]
        needed = (
            pd.Series({key: sums[key].get(day, 0) for key, day in seen[taught].items()})
            .groupby(level=0)
            .median()
        )
        usual = (seen - first)[taught].groupby("lake").mean()
        tested = seen[~taught & seen.index.get_level_values("lake").isin(usual.index)]
        errors = {name: each[event].reindex(tested.index) - tested for name, each in guesses.items()}
        errors["degree-days"] = pd.Series(
            {key: (sums[key] >= needed[key[0]]).idxmax() - day for key, day in tested.items()}
        )
        errors["mean date"] = pd.Series(
            {key: first[key] + usual[key[0]] - day for key, day in tested.items()}
        )
        found = {name: f"{(abs(each) / pd.Timedelta(days=1)).mean():.1f}" for name, each in errors.items()}
        print(f"{event}, {len(tested)} dates ({errors['glst'].count()} that glst gives): {found}")


def maps():
    """Each pixel of 2025 against its nearest node, given each lake's cover on that day."""
    charts = open_ice(DATA / "ice/grids.nc")
    mesh = glst.with_depth(glst.great_lakes_mesh(), DATA / "summer/depth.nc")
    sums = pattern.summed_maps([charts], mesh, Period.parse("2023-09/2024-08"))
    tested = charts.ice_concentration.sel(time=slice("2024-12", "2025-04")).stack(pixel=["lat", "lon"])
    tested = tested.compute().dropna("pixel", how="all")
    distance, node = KDTree(np.c_[0.7 * mesh.lon, mesh.lat]).query(np.c_[0.7 * tested.lon, tested.lat])
    errors = {}
    for lake, nodes in lake_nodes(mesh).items():
        is_own = (node >= nodes.start) & (node < nodes.stop) & (distance < 0.04)
        observed, table = tested.values[:, is_own].T, node_table(mesh, nodes)
        cover, at = np.nanmean(observed, axis=0) / 100, node[is_own] - nodes.start
        guesses = {
            "even": cover,
            "assumed": pattern.assumed_pattern(table).at_nodes(cover, at),
            "assumed, with no depths": pattern.assumed_pattern(table.drop_vars("depth")).at_nodes(cover, at),
            "learned": pattern.learned_pattern(table, sums[lake])[0].at_nodes(cover, at),
        }
        errors[lake] = {name: np.nanmean((100 * each - observed) ** 2) for name, each in guesses.items()}
        errors[lake]["pixels"] = is_own.sum()
    squares = pd.DataFrame(errors)
    rmse = squares.drop("pixels") ** 0.5
    pooled = (rmse**2 @ squares.loc["pixels"] / squares.loc["pixels"].sum()) ** 0.5
    print(rmse.assign(mean=rmse.mean(axis=1), pooled=pooled).round(1))


if __name__ == "__main__":
    with glst.open_cluster():
        great_lakes()
        small_lakes()
        maps()
