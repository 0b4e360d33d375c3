"""Each climate analysis, validation and the report, on the 42-year cube of the full mesh.

python tests/benchmarks/analysis.py [FOLDER that holds lst.zarr, or where to keep one]
"""

import sys
import tempfile
import time

from common import CORES, full_cube, peak_memory

import glst
from glst.cluster import connect
from glst.demo import synthetic_target

CASES = {
    "lake_means": glst.lake_means,
    "daily_climatology": glst.daily_climatology,
    "seasonal_climatology": glst.seasonal_climatology,
    "normals": glst.normals,
    "anomalies (their spread)": lambda cube: glst.anomalies(cube, "1991/2020").std("time"),
    "period_change": lambda cube: glst.period_change(cube, "1982/1997", "1998/2020"),
    "trend": glst.trend,
    "heatwaves (by year)": lambda cube: glst.heatwaves(cube, "1991/2020").drop_dims(["time", "dayofyear"]),
    "crossing_dates": glst.crossing_dates,
}


def timed(name, work):
    start = time.perf_counter()
    with peak_memory() as peak:
        work()
    print(f"{name}: {time.perf_counter() - start:.1f} s, {peak[0] / 1e9:.1f} GB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with connect(workers=CORES):
            path = full_cube(sys.argv[1] if sys.argv[1:] else scratch)
        with connect(workers=CORES):
            cube = glst.open_cube(path)
            for name, analysis in CASES.items():
                timed(name, lambda analysis=analysis: analysis(cube).compute())
            references = {"target": synthetic_target(cube, "1995/2020")}
            found = []
            timed("validate, 26 years of a grid", lambda: found.append(glst.validate(cube, references)))
            page = path.with_name("report.html")
            timed("write_report", lambda: glst.write_report(cube, page, validation=found[0]))
