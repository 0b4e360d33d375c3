import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from sklearn import metrics

import glst
from glst.kernels.comparison import BINS, add_pairs
from glst.validation.scores import scores_of

pytestmark = pytest.mark.usefixtures("client")
DAYS = pd.date_range("2001", "2008-12-31")
RNG = np.random.default_rng(0)
CYCLE = 12 - 9 * np.cos(2 * np.pi * DAYS.day_of_year.to_numpy() / 365)
WEATHER = RNG.normal(0, 1, len(DAYS))
MODELLED = (CYCLE + WEATHER + RNG.normal(0.3, 0.5, len(DAYS))).round(2)
OBSERVED = (CYCLE + WEATHER).clip(2).round(2)


def slope(lon):
    return 4 * (np.asarray(lon) + 84)


def cube_of(mesh, series, **more):
    fields = {"lst": series, **more}
    arrays = {name: (("time", "node"), each[:, None] + slope(mesh.lon)) for name, each in fields.items()}
    attrs = {
        "training_period": "2001/2004",
        "validation_years": '{"north": [2004]}',
        "model": '{"name": "m"}',
    }
    return mesh.assign(arrays).assign_coords(time=DAYS).assign_attrs(attrs)


def product(series, step=0.05):
    lat, lon = np.arange(43.9, 45.35, step), np.arange(-84.4, -83.05, step)
    values = np.broadcast_to(series[:, None, None] + slope(lon), (len(DAYS), len(lat), len(lon))).copy()
    return xr.DataArray(values, {"time": DAYS, "lat": lat, "lon": lon}, name="lst", attrs={"units": "degC"})


def buoys(series):
    places = {
        "station": ["afloat", "ashore"],
        "lon": ("station", [-84.1, -83.8]),
        "lat": ("station", [45.1, 45.1]),
    }
    values = series[:, None] + slope([-84.1, -83.8])
    return xr.DataArray(values, {"time": DAYS, **places}, ["time", "station"], "lst", {"units": "degC"})


def row(result, **labels):
    labels = {"series": "continuous", "days": "all", "period": "test", "model": "m", "lake": "north"} | labels
    [(_, found)] = result.table[(result.table[list(labels)] == pd.Series(labels)).all(axis=1)].iterrows()
    return found


def expected(observed, modelled, cycle, weights=None):
    def correlation(x, y):
        covariance = np.cov(x, y, aweights=weights)
        return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])

    options = {"sample_weight": weights}
    mse = metrics.mean_squared_error(observed, modelled, **options)
    return {
        "rmse": mse**0.5,
        "mse": mse,
        "bias": np.average(modelled - observed, weights=weights),
        "mae": metrics.mean_absolute_error(observed, modelled, **options),
        "nse": metrics.r2_score(observed, modelled, **options),
        "correlation": correlation(observed, modelled),
        "r2": correlation(observed, modelled) ** 2,
        "anomaly_correlation": correlation(observed - cycle, modelled - cycle),
        "skill": 1 - mse / metrics.mean_squared_error(observed, cycle, **options),
    }


@pytest.fixture(scope="module")
def result(client, mesh):
    cube = cube_of(mesh, MODELLED, lst_lower=MODELLED - 1, lst_upper=MODELLED + 0.5)
    means = pd.DataFrame({"north": OBSERVED}, DAYS).rename_axis(index="time", columns="lake")
    references = {
        "grid": product(OBSERVED),
        "buoy": buoys(OBSERVED),
        "means": xr.DataArray(means, attrs={"units": "degC"}),
    }
    return glst.validate(cube, references, test="2005/2007", baseline=cube_of(mesh, CYCLE))


def test_scores_at_nodes_equal_scikit_learns(result, mesh):
    north, test = mesh.isel(node=mesh.lake.values == "north"), DAYS.year.isin([2005, 2006, 2007])
    arrays = [(each[test, None] + slope(north.lon)).ravel() for each in (OBSERVED, MODELLED, CYCLE)]
    found, error = row(result, reference="grid", level="node"), (MODELLED - OBSERVED)[test]
    wanted = expected(*arrays, np.tile(north.area, test.sum()))
    assert dict(found[list(wanted)]) == pytest.approx(wanted, abs=1e-3)
    assert (found.n, found.years) == (arrays[0].size, 3)
    assert found.median_absolute_error == pytest.approx(np.median(abs(error)), abs=0.005)
    miss = np.maximum(error - 1, 0) + np.maximum(-error - 0.5, 0)
    assert found.in_90 == pytest.approx(np.mean(miss < 1e-9), abs=0.01)
    assert found.interval_score == pytest.approx(1.5 + 20 * miss.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("reference", "level"), [("grid", "lake_mean"), ("grid", "point"), ("buoy", "point")]
)
def test_scores_of_series_and_their_climatologies(result, reference, level):
    table = pd.DataFrame({"o": OBSERVED, "p": MODELLED, "b": CYCLE}, DAYS)["2005":"2007"]
    normals = table.groupby([table.index.month, table.index.day]).mean()
    for series, values in {"continuous": table, "climatology": normals}.items():
        found, wanted = (
            row(result, reference=reference, level=level, series=series),
            expected(*values.to_numpy().T),
        )
        assert dict(found[list(wanted)]) == pytest.approx(wanted, abs=3e-3)
        assert found.correlation == pytest.approx(stats.pearsonr(values.o, values.p)[0], abs=1e-5)
    baseline = row(result, reference=reference, level=level, model="climatology")
    assert baseline.rmse == pytest.approx(metrics.root_mean_squared_error(table.o, table.b), abs=1e-3)


def test_periods_are_kept_apart_and_scores_have_one_row_each(result, mesh):
    counts = result.scores.query("model == 'm' and reference == 'buoy'").set_index("period").n
    assert dict(counts) == {"train": 1095, "validation": 366, "test": 1095, "other": 366}
    assert not result.scores.duplicated(["lake", "period", "reference", "model"]).any()
    assert "validation" not in set(result.scores.query("lake == 'south'").period)
    north = mesh.isel(node=mesh.lake.values == "north")
    offset = np.average(slope(north.lon), weights=north.area)
    difference = row(result, reference="means").bias - row(result, reference="buoy").bias
    assert difference == pytest.approx(offset, abs=2e-3)


def test_lake_means_are_compared_over_the_area_that_both_cover(mesh):
    western = product(MODELLED).where(lambda field: field.lon < -84.16)
    result = glst.validate(cube_of(mesh, MODELLED), {"west": western}, test=2005)
    assert row(result, level="lake_mean").rmse < 0.03  # over the whole lake it would be 0.3
    assert row(result, level="node").n < 0.6 * 365 * (mesh.lake == "north").sum()
    assert set(result.table.lake) == {"north"}


def test_references_may_give_other_places_the_same_name(mesh):
    here = buoys(MODELLED + 5).isel(station=[0])  # so that none is below freezing
    there = (here - 0.4).assign_coords(lon=here.lon - 0.1).assign_attrs(units="degC")
    nowhere = here.assign_coords(lon=here.lon * np.nan)
    references = {"nowhere": nowhere, "here": here, "there": there}
    result = glst.validate(cube_of(mesh, MODELLED + 5), references, test=2005)
    assert [row(result, reference=name).rmse for name in ("here", "there")] == pytest.approx([0, 0], abs=0.01)


def test_days_of_ice_are_reported_apart(mesh):
    frozen, charted = DAYS.month == 2, DAYS.month == 3
    references = {"grid": product(OBSERVED).where(~frozen[:, None, None], 0.2), "buoy": buoys(OBSERVED)}
    ice = (0 * product(OBSERVED) + 60).sel(time=charted).assign_attrs(units="%").rename("ice_concentration")
    result = glst.validate(cube_of(mesh, MODELLED), references, test=2005, ice=ice)
    for labels, count in [({"reference": "grid", "level": "lake_mean"}, 59), ({"reference": "buoy"}, 31)]:
        assert [row(result, days=days, **labels).n for days in ("ice", "open water")] == [count, 365 - count]
    assert row(result, reference="grid", level="node", days="ice").n == 59 * (mesh.lake == "north").sum()


def test_intervals_resample_years_as_scipy_does():
    bias = np.random.default_rng(1).normal(0.5, 0.4, 30)
    observed, no_bounds = np.zeros((30, 200), "f4"), np.full((30, 200), np.nan, "f4")
    modelled, histogram = (observed + bias[:, None]).astype("f4"), np.zeros((1, 2, BINS))
    sums = add_pairs(
        observed,
        modelled,
        observed,
        (no_bounds,) * 2,
        observed > 0,
        np.ones(200),
        np.zeros(30, int),
        histogram,
    )
    found = scores_of(sums[:, 0], histogram[0, 0])
    wanted = stats.bootstrap([bias], np.mean, method="percentile", rng=0).confidence_interval
    assert (found["bias_low"], found["bias_high"]) == pytest.approx(wanted, abs=0.015)
    assert "bias_low" not in scores_of(sums[:2, 0], histogram[0, 0])


def test_what_cannot_be_validated_is_said(mesh, caplog):
    cube = cube_of(mesh, MODELLED)
    later = product(OBSERVED)[:9].assign_coords(time=pd.date_range("2030", periods=9))
    assert glst.validate(cube, {"later": later}).table.empty
    assert "later shares no day" in caplog.text
    for arguments, message in [
        ({"test": 2004}, "overlaps training"),
        ({"baseline": cube.isel(time=[0])}, "all of its days"),
    ]:
        with pytest.raises(glst.GlstError, match=message):
            glst.validate(cube, {"later": later}, **arguments)
