"""Air2water on one core: our kernel against a plain scalar numba loop, and the fit to Lake Superior."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_rate
from numba import njit

import glst
from glst.air2water.simulation import Simulation

SUPERIOR = np.array([0.021233, 0.006620, 0.009015, 3.459309, 0.018934, 0.448172, 0, 0])
DAYS = pd.date_range("1994", "2005-12-31")
CALLS = 50


@njit(error_model="numpy")
def scalar_loop(a, air, tau):
    """The 6-parameter Crank-Nicolson step as it is written, with the C library's exp and cos."""
    water = np.empty(len(air))
    water[0] = now = 4.0
    for day in range(len(air) - 1):
        delta = np.exp((4 - now) / a[3]) if now >= 4 else 1.0
        today = a[0] + a[1] * air[day] + a[4] * np.cos(2 * np.pi * (tau[day] - a[5]))
        tomorrow = a[0] + a[1] * air[day + 1] + a[4] * np.cos(2 * np.pi * (tau[day] + 1 / 365 - a[5]))
        now = max((2 * delta * now + today - a[2] * now + tomorrow) / (2 * delta + a[2]), 0.0)
        water[day + 1] = now
    return water[365:]


def rate(evaluate, evaluations):
    def work():
        for _ in range(CALLS):
            evaluate()

    return best_rate(work, CALLS * evaluations, repeats=15)


def compare_kernels():
    rng = np.random.default_rng(0)
    air = 5 - 12 * np.cos(2 * np.pi * (DAYS.day_of_year.values - 30) / 365) + rng.normal(0, 3, len(DAYS))
    one = Simulation.of(air[None], DAYS)
    series = one.air.ravel()
    plain = rate(lambda: scalar_loop(SUPERIOR, series, one.tau), 1)
    print(f"Evaluations a second, each of {len(one.tau):,} days\nscalar loop       {plain:9,.0f}")
    for columns in (32, 64):
        simulation = Simulation.of(np.tile(air, (columns, 1)), DAYS)
        a = SUPERIOR * rng.uniform(0.95, 1.05, (columns, 8))
        assert np.abs(simulation.run(a)[:, -1] - scalar_loop(a[-1], series, one.tau)).max() < 1e-6
        ours = rate(lambda simulation=simulation, a=a: simulation.run(a), columns)
        print(f"glst, {columns} columns  {ours:9,.0f}  {ours / plain:.1f} times the scalar loop")


def calibrate_superior(path):
    glst.calibrate_air2water(path, 147, screen=False)
    errors, seconds = [], []
    for seed in range(20):
        start = time.perf_counter()
        fit = glst.calibrate_air2water(path, 147, seed=seed, screen=False)
        errors.append(fit.calibration.scores["rmse"])
        seconds.append(time.perf_counter() - start)
    print(f"Superior, 20 seeds: worst RMSE {max(errors):.6f} C")
    print(f"Seconds each, with reading the file: median {np.median(seconds):.2f}, most {max(seconds):.2f}")


if __name__ == "__main__":
    compare_kernels()
    if "GLST_TEST_DATA" in os.environ:
        calibrate_superior(Path(os.environ["GLST_TEST_DATA"]) / "air2water" / "stndrck_sat_cc.txt")
