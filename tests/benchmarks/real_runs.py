"""`glst run` from an empty folder to the report, beside the same command of the last release.

    python tests/benchmarks/real_runs.py RUN.yaml [RUN.yaml ...]

Each version first runs the demo, so that its kernels are compiled.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

RELEASE = "6b6445a"
CLONE = Path(__file__).parents[2]


def seconds(code, folder, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "glst", *arguments]
    subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": str(code)}, check=True, capture_output=True
    )
    return time.perf_counter() - start


def mean_test_rmse(output):
    scores = pd.read_csv(output / "scores.csv")
    return scores.query("period == 'test' and model != 'climatology'").rmse.mean()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        released = Path(scratch) / "released"
        subprocess.run(["git", "clone", "--quiet", CLONE, released], check=True)
        subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=released, check=True)
        versions = {RELEASE: released, "now": CLONE}
        for name, code in versions.items():
            (Path(scratch) / name).mkdir()
            seconds(code, Path(scratch) / name, "demo", "--lakes", "erie")
        for run_file in (Path(each).resolve() for each in sys.argv[1:]):
            spent = {}
            for name, code in versions.items():
                output = Path(scratch) / name / run_file.stem
                spent[name] = seconds(code, output.parent, "run", run_file, "--output", output)
                print(
                    f"{run_file.name}, {name}: {spent[name]:.0f} s, RMSE {mean_test_rmse(output):.3f}",
                    flush=True,
                )
            print(f"  {spent[RELEASE] / spent['now']:.2f}x")
