import json
import sys
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import glst
from glst import cli
from glst.air2water.bounds import depth_bounds, lake_bounds
from glst.air2water.calibration import Problem, polish
from glst.air2water.fit import FitSettings, run_record
from glst.air2water.record import read_record
from glst.air2water.simulation import Scheme, Simulation

SCHEMES = {"CRN": "crank-nicolson", "RK4": "rk4", "RK2": "rk2", "EUL": "euler"}
FILES = {"calibration": "stndrck_sat_cc.txt", "validation": "stndrck_sat_cv.txt"}
TRUE = np.array([0.08, 0.025, 0.03, 9.0, 0.06, 0.55, 0, 0])
STIFF = np.array([0.05, 0.02, 0.03, 2.5, 0.05, 0.5, 0, 0])
DEPTH = 20


def weather(first="2001-05-17", days=1100, seed=0):
    dates = pd.date_range(first, periods=days)
    season = np.cos(2 * np.pi * (dates.day_of_year.values - 25) / 365)
    return pd.Series(8 - 13 * season + np.random.default_rng(seed).normal(0, 3, days), dates).round(3)


def simulate(air, a, **settings):
    a = np.atleast_2d(a)
    return Simulation.of(np.tile(air, (len(a), 1)), air.index, **settings).run(a)


def lake(a=TRUE, scheme="crank-nicolson", **when):
    """Exact water temperature, with the first day and two in five of the others missing."""
    air = weather(**when)
    seen = np.r_[False, np.random.default_rng(1).random(len(air) - 1) > 0.4]
    water = np.where(seen, simulate(air, a, scheme=scheme)[:, 0], np.nan)
    return pd.DataFrame({"air_temperature": air, "lst": water}).rename_axis("date")


def settings(scheme="crank-nicolson"):
    return FitSettings(depth=None, version=8, scheme=scheme, objective="rmse", ice=0, seed=0, lake=None)


def five_columns(table, path, blank="\t", end="\n"):
    rows = [(day.year, day.month, day.day, *row) for day, *row in table.fillna(-999).itertuples()]
    path.write_text("".join(blank.join(map(str, row)) + end for row in rows), newline="")
    return path


@pytest.fixture(scope="module")
def superior(real_data):
    return real_data / "air2water"


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `glst air2water`; gives the exit status or message, and what was printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["glst", "air2water", *map(str, arguments)])
        monkeypatch.setattr(cli.logging.getLogger("glst"), "handlers", [])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr().out

    return run


@pytest.mark.parametrize("period", FILES)
def test_series_and_scores_match_the_authors_program(superior, period):
    record = read_record(superior / FILES[period], None, "", screen=False)
    series = pd.read_csv(superior / f"superior_{period}_forward.csv").iloc[365:]
    cases = pd.read_csv(superior / "scores.csv").query("resolution == '1d'")
    cases = cases.query("not (case == 'stiff6' and scheme in ('RK2', 'RK4'))")
    assert len(cases) == 16
    for case in cases.itertuples():
        run = run_record(record, np.array(case.a1_to_a8.split(), float), settings(SCHEMES[case.scheme]))
        assert np.abs(run.simulated.values - series[f"{case.case}_{case.scheme}"]).max() < 1e-6, case
        score = run.scores[case.objective.lower().replace("rms", "rmse")]
        assert score == pytest.approx(getattr(case, period), abs=1e-7), case


@pytest.mark.parametrize(("scheme", "tolerance"), [("rk2", 0.25), ("rk4", 0.12)])
def test_runge_kutta_substeps_follow_an_ode_solver(scheme, tolerance):
    air, days = weather("2001-01-01", 365), np.arange(730)
    a1, a2, a3, a4, a5, a6 = a = [40, 1, 6, 30, 6, 0.5]  # so fast a lake needs sub-steps on every day

    def slope(day, water):
        season = a5 * np.cos(2 * np.pi * ((day + 1) / 365 - a6))
        flux = a1 + a2 * np.interp(day, days, np.tile(air, 2)) - a3 * water + season
        return flux * np.exp(np.maximum(water - 4, 0) / a4)

    exact = solve_ivp(slope, (355, 729), [4.0], "LSODA", days[365:], rtol=1e-6).y[0]
    error = np.abs(simulate(air, [*a, 0, 0], scheme=scheme)[:, 0] - exact)
    assert error.max() < tolerance


def test_screening_rejects_29_of_the_authors_values_unless_it_is_turned_off(superior, command):
    runs = [command(superior / FILES["calibration"], "--json", *option) for option in ([], ["--no-screen"])]
    screened, whole = (json.loads(printed) for _, printed in runs)
    assert whole["observations"] - screened["observations"] == 29


def test_an_unstable_scheme_is_reported(superior, caplog):
    run_record(read_record(superior / FILES["calibration"], None, ""), STIFF, settings("rk2"))
    assert "may be unstable" in caplog.text


def test_bounds_match_the_authors_script(superior):
    np.testing.assert_allclose(depth_bounds(147), np.loadtxt(superior / "parameters.txt"), rtol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_superior_calibrates_from_any_seed(superior, seed):
    fit = glst.calibrate_air2water(superior / FILES["calibration"], 147, seed=seed, screen=False)
    assert fit.calibration.scores["rmse"] <= 1.1365


def test_each_objective_wins_on_its_own_score(superior):
    path = superior / FILES["calibration"]
    rmse, nse, kge = (
        glst.calibrate_air2water(path, 147, objective=each, screen=False).calibration.scores
        for each in ("rmse", "nse", "kge")
    )
    assert nse["nse"] > 0.9527 > kge["nse"]
    assert kge["kge"] > 0.9757 > rmse["kge"] + 0.01


@pytest.mark.parametrize(
    ("version", "scheme", "objective", "depth"),
    [
        *((6, scheme, "rmse", DEPTH) for scheme in get_args(Scheme)),
        (4, "crank-nicolson", "nse", DEPTH),
        (8, "crank-nicolson", "rmse", DEPTH),
        (6, "crank-nicolson", "kge", DEPTH),
        (6, "crank-nicolson", "rmse", None),
    ],
)
def test_known_parameters_are_recovered_through_gaps(version, scheme, objective, depth):
    a = np.where(np.arange(8) < version, [*TRUE[:6], 12, 0.4], 0)
    fit = glst.calibrate_air2water(
        lake(a, scheme), depth, version=version, scheme=scheme, objective=objective
    )
    np.testing.assert_allclose(fit.parameters, a, rtol=0.01)


def test_polish_fits_each_column_by_itself():
    air, a = weather(), TRUE * np.linspace(0.9, 1.1, 35)[:, None]
    problem = Problem(Simulation.of(np.tile(air, (35, 1)), air.index), simulate(air, a))
    bounds = np.repeat(lake_bounds(DEPTH)[:, None], 35, axis=1)
    np.testing.assert_allclose(polish(problem, np.tile(TRUE, (35, 1)), bounds), a, rtol=1e-4)


@given(st.integers(1, 70), st.sampled_from(get_args(Scheme)), st.floats(-5, 3), st.integers(0, 999))
def test_a_column_ignores_its_neighbours_and_keeps_above_the_floor(columns, scheme, ice, seed):
    rng = np.random.default_rng(seed)
    a = np.array([*TRUE[:6], 12, 0.4]) * rng.uniform(0.7, 1.3, (columns, 8))
    a[rng.random(columns) < 0.5, 6:] = 0
    air, column = weather(days=400), rng.integers(columns)
    together = Simulation.of(air.values + rng.normal(0, 2, (columns, 400)), air.index, scheme=scheme, ice=ice)
    alone = replace(together, air=together.air[:, [column]].copy())
    np.testing.assert_array_equal(together.run(a)[:, column], alone.run(a[[column]])[:, 0])
    assert together.run(a).min() >= ice


@pytest.mark.parametrize("scheme", get_args(Scheme))
def test_missing_air_never_becomes_a_number(scheme):
    air = weather()
    air.iloc[500] = np.nan
    assert np.array_equal(np.isnan(simulate(air, TRUE, scheme=scheme)[:, 0]), np.arange(len(air)) >= 500)


def test_a_fit_simulates_other_air_in_any_units():
    data = xr.Dataset(lake()).rename(date="time") + 273.15
    for field in data.values():
        field.attrs["units"] = "K"
    fit, air = glst.calibrate_air2water(data, DEPTH), weather("2050-01-01", seed=5)
    np.testing.assert_allclose(fit.simulate(air), simulate(air, TRUE)[:, 0], atol=1e-3)
    assert fit.simulate(data.air_temperature).values == pytest.approx(fit.calibration.simulated.values)


def test_a_warm_lake_keeps_its_deep_water(caplog):
    air = weather() / 3 + 22
    warm = pd.DataFrame({"air_temperature": air, "lst": simulate(air, TRUE, deep=20, first_water=20)[:, 0]})
    fit = glst.calibrate_air2water(warm, DEPTH, validate=warm.assign(lst=warm.lst.iloc[1:]))
    assert np.abs(fit.simulate(air) - warm.lst).max() < 0.1
    assert "but 4.0 C in validation" in caplog.text
    assert "in the calibration too" in caplog.text


def test_short_gaps_are_filled_and_ice_counts_as_zero(tmp_path, caplog):
    table = lake()
    table.loc["2002-03-01":"2002-03-02", "air_temperature"] = np.nan
    table.loc["2002-01-20", "lst"] = -3
    record = read_record(five_columns(table.drop(pd.Timestamp("2002-03-03")), tmp_path / "a.txt"), None, "")
    ends = table.air_temperature[["2002-02-28", "2002-03-04"]]
    assert record.air["2002-02-28":"2002-03-04"].values == pytest.approx(np.linspace(*ends, 5))
    assert "2002-03-01 to 2002-03-03" in caplog.text
    assert record.observed["2002-01-20"] == 0


def test_the_command_reads_five_columns(tmp_path, command):
    first = five_columns(lake(), tmp_path / "cc.txt", "   ", "\r\n")
    later = lake(first="2010-01-01", seed=2)
    second = five_columns(later.assign(lst=later.lst + 0.5), tmp_path / "cv.txt")
    output = tmp_path / "out.csv"
    status, printed = command(first, "--depth", DEPTH, "--validate", second, "--json", "--output", output)
    result, series = json.loads(printed), pd.read_csv(output).query("period == 'validation'")
    assert not status
    assert result["parameters"] == pytest.approx(TRUE, rel=1e-4)
    assert (result["rmse"], result["validation_rmse"]) == pytest.approx((0, 0.5), abs=1e-4)
    assert series.date.iloc[0] == "2010-01-01"
    assert (series["lst (degC)"] - series["simulated (degC)"]).mean() == pytest.approx(0.5, abs=1e-4)


def test_the_command_reads_one_lake_of_a_table(tmp_path, command):
    table = pd.concat({"Erie": lake(), "Huron": lake(TRUE * 0.8)}, names=["lake"]) * 1.8 + 32
    table.add_suffix(" (degF)").to_csv(path := tmp_path / "lakes.csv")
    assert "erie, huron. Choose one with --lake" in command(path)[0]
    assert "Choose one with --lake" in command(path, "--lake", "Eerie")[0]
    printed = command(path, "--lake", "Lake Huron")[1]
    assert "RMSE 0.0000 C" in printed
    assert float(printed.split("a4 = ")[1].split(",")[0]) == pytest.approx(7.2, abs=1e-3)
    table.add_suffix(" (degF)").rename(columns={"lst (degF)": "water (degF)"}).to_csv(path)
    assert "name the columns `air_temperature` and `lst`" in command(path)[0]


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda t: t.drop(t.index[20:24]), [], "2001-06-06 to 2001-06-09"),
        (lambda t: t.iloc[:300], [], "300 days"),
        (lambda t: t.assign(air_temperature=np.nan), [], "has 0 days"),
        (lambda t: t.assign(lst=t.lst.iloc[:20]), [], "Give 30 or more"),
        (lambda t: t.assign(lst=7.0), [], "always at 7 C"),
        (lambda t: t + 273.15, [], "line 1: air_temperature is 2"),
        (lambda t: t.fillna(-99), [], "line 1: lst is -99"),
        (lambda t: t.assign(extra=1), [], "line 1: '2001"),
        (lambda t: pd.concat([t, t.iloc[:1]]), [], "2001-05-17 comes twice"),
        (lambda t: t.iloc[:0], [], "has no data"),
        *((lambda t: t, ["--depth", depth], "`depth`") for depth in (0, -5, "nan", 9000)),
        (lambda t: t, ["--version", 5], "4, 6 or 8"),
        (lambda t: t, ["--ice", 20], "`ice`"),
        (lambda t: t, ["--validate", "absent.txt"], "absent.txt cannot be read"),
        (lambda t: t, ["--output", "lake.txt"], "is an input"),
        (lambda t: t, ["--output", "absent/out.csv"], "a folder that exists"),
    ],
)
def test_bad_input_is_explained(tmp_path, monkeypatch, command, spoil, options, message):
    monkeypatch.chdir(tmp_path)
    status, printed = command(five_columns(spoil(lake()), tmp_path / "lake.txt"), *options)
    assert message in status
    assert not printed


def test_air_and_water_in_two_files(tmp_path, command):
    for name, column in lake().add_suffix(" (degC)").items():
        column.dropna().to_csv(tmp_path / f"{name[:3]}.csv")
    assert "put air and water in one table" in command(tmp_path / "air.csv")[0]
    both = glst.open_forcing(tmp_path / "air.csv").assign(glst.open_target(tmp_path / "lst.csv"))
    np.testing.assert_allclose(glst.calibrate_air2water(both, DEPTH).parameters, TRUE, rtol=0.01)
