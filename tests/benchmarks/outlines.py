"""Time the picking of one lake from a synthetic file of HydroLAKES' size."""

import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

import glst

LAKES, CORNERS, BATCH, PER_ROW = 1_430_000, 40, 110_000, 2000
WANTED = 1_200_000


def centres(numbers):
    return -150 + numbers % PER_ROW * 0.1, -10 + numbers // PER_ROW * 0.1


def write_files(folder):
    """Like HydroLAKES, they have 21 properties and few names, and the shapefile has no spatial index."""
    random, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
    for first in range(0, LAKES, BATCH):
        numbers = np.arange(first, first + BATCH)
        radius, (lon, lat) = random.uniform(0.01, 0.012, (BATCH, CORNERS)), centres(numbers[:, None])
        rings = np.stack([lon + radius * np.cos(angles), lat + radius * np.sin(angles)], axis=-1)
        names = np.array([f"Tarn {each}" if each % 500 == 0 else "" for each in numbers], object)
        columns = {"Hylak_id": numbers, "Lake_name": names}
        columns |= {f"number_{at}": random.integers(0, 1000, BATCH, np.int32) for at in range(19)}
        layer = shapely.to_wkb(shapely.polygons(rings.round(4))), list(columns.values()), list(columns)
        for name in ("shp/lakes.shp", "lakes.gpkg"):
            (folder / name).parent.mkdir(exist_ok=True)
            pyogrio.raw.write(
                folder / name, *layer, geometry_type="Polygon", crs="EPSG:4326", append=first > 0
            )
    shutil.make_archive(folder / "lakes", "zip", folder, "shp")


def pick(path, choice):
    build, start = glst.lake_means_mesh, time.perf_counter()
    mesh = build(outlines=path, **choice)
    assert mesh.lake.item() == f"Tarn {WANTED}"
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(folder):
    choices = {"at": centres(WANTED)[::-1], "where": {"Hylak_id": WANTED}, "lakes": [f"Tarn {WANTED}"]}
    # Each task has a process of its own, so that its peak memory is its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        if not (folder / "lakes.zip").exists():
            pool.submit(write_files, folder).result()
        for path in (folder / name for name in ("shp/lakes.shp", "lakes.gpkg", "lakes.zip")):
            for key, value in choices.items():
                seconds, peak = pool.submit(pick, path, {key: value}).result()
                print(
                    f"{path.name}, {path.stat().st_size / 1e6:.0f} MB, {key} {seconds:.1f} s, {peak:.0f} MiB"
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
