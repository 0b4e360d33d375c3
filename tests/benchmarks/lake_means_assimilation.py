"""On GLSEA's real lake means of 2015-2021: every 16th day assimilated, and forecasts beside persistence.

It reads the folder that GLST_TEST_DATA names. The forecasts are driven by the weather that was observed.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import glst

DATA = Path(os.environ["GLST_TEST_DATA"]) / "lake-means"
TRAIN, TEST = "1995/2014", slice("2015", "2021")
LEADS = (1, 3, 7, 14)
# Each forecast follows 50 observed days. The next 200 are not observed, so no later day has a part in it.
OBSERVED_DAYS, CYCLE_DAYS, SHIFT_DAYS = 50, 250, 10


def rmse(errors):
    """The mean over the lakes, which lie along the last axis."""
    return np.sqrt(np.nanmean(np.square(errors), axis=0)).mean()


def every_16th_day(best, truth):
    cube = best(truth[::16])
    is_inside = (cube.lst_lower <= truth.values) & (truth.values <= cube.lst_upper)
    print(
        f"Every 16th day: {rmse(cube.lst - truth.values):.3f}, "
        f"the model {rmse(cube.lst_background - truth.values):.3f}; "
        f"{is_inside.values[np.isfinite(truth.values)].mean():.1%} inside the interval"
    )


def forecasts(best, truth, cycle):
    day, anomaly, pairs = np.arange(len(truth)), truth.values - cycle, {lead: [] for lead in LEADS}
    for shift in range(0, CYCLE_DAYS, SHIFT_DAYS):
        phase = (day + shift) % CYCLE_DAYS
        cube = best(truth[phase < OBSERVED_DAYS])
        origins = np.flatnonzero((phase == OBSERVED_DAYS - 1) & (day + LEADS[-1] < len(day)))
        for lead, own in pairs.items():
            then, wanted = cube.isel(time=origins + lead), truth.values[origins + lead]
            persisted = np.maximum(cycle[origins + lead] + anomaly[origins], 0)
            is_inside = (then.lst_lower <= wanted) & (wanted <= then.lst_upper)
            own.append([then.lst - wanted, persisted - wanted, then.lst_background - wanted, is_inside])
    table = {}
    for lead, own in pairs.items():
        *errors, is_inside = np.concatenate([np.array(each) for each in own], axis=1)
        is_known = np.isfinite(errors[1])
        table[lead] = [
            *(rmse(np.where(is_known, each, np.nan)) for each in errors),
            is_inside[is_known].mean(),
        ]
    print(f"From {len(is_known)} days:")
    print(pd.DataFrame(table, ["glst", "persistence of the anomaly", "the model", "inside"]).round(3))


if __name__ == "__main__":
    mesh, air, glsea = glst.lake_means_mesh(), DATA / "air.csv", DATA / "glsea.csv"
    model, seasonal = (glst.train(air, glsea, mesh, TRAIN, model=name) for name in ("hybrid", "climatology"))
    with tempfile.TemporaryDirectory() as folder:
        alone = glst.write(glst.reconstruct(model, air, "2015/2021"), Path(folder) / "lst.zarr")
        observed = glst.open_target(glsea).lst.sel(time=TEST, lake=mesh.lake.values)
        observed = observed.reindex(time=alone.time).transpose("time", "lake").compute()

        def best(given):
            return glst.assimilate(alone, model, {"glsea": given}).compute()

        every_16th_day(best, observed)
        forecasts(best, observed, glst.reconstruct(seasonal, air, "2015/2021").lst.values)
