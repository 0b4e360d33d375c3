"""The three commands of a run of the paper's size, with the default model, on synthetic files."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from common import peak_memory

RUN = {"forcing": "weather.nc", "target": "lst.nc", "train": "1995/2016", "test": "2017/2020"}
PREPARE = """
import glst, glst.demo as demo
demo.synthetic_weather("1979/2020").to_netcdf("weather.nc")
demo.synthetic_target(glst.great_lakes_mesh(), "1995/2020").to_netcdf("lst.nc")
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", PREPARE], cwd=folder, check=True)
        Path(folder, "run.yaml").write_text(yaml.safe_dump(RUN))
        for stage in ("train", "reconstruct", "report"):
            start = time.perf_counter()
            with peak_memory() as peak:
                subprocess.run([sys.executable, "-m", "glst", stage, "run.yaml"], cwd=folder, check=True)
            print(f"glst {stage}: {time.perf_counter() - start:.0f} s, {peak[0] / 1e9:.1f} GB", flush=True)
