"""Two small lakes with synthetic weather and temperatures, quick enough for tests."""

import json

import numpy as np
import shapely
import yaml

import glst
from glst.sources.synthetic import synthetic_lst, synthetic_weather

OUTLINES = {"north": shapely.box(-84.3, 45.0, -84.0, 45.2), "south": shapely.box(-83.6, 44.0, -83.2, 44.25)}
BRIEF_HYBRID = {"folds": 2, "steps": 10}
VARIABLES = ["air_temperature", "eastward_wind", "surface_downwelling_shortwave_flux_in_air"]


def mesh():
    return glst.mesh_from_outlines(OUTLINES, coast_km=3, offshore_km=4)


def weather(period="2000/2006"):
    return (
        synthetic_weather(period, step=0.5)[VARIABLES].sel(lon=slice(-85, -82.5), lat=slice(43.5, 46)).load()
    )


def target(period="2001/2006"):
    lat, lon = np.arange(43.9, 45.35, 0.1), np.arange(-84.4, -83.05, 0.1)
    points = shapely.points(*np.meshgrid(lon, lat))
    shore_km = 90 * shapely.distance(points, shapely.union_all(list(OUTLINES.values())).boundary)
    return synthetic_lst(period, lat, lon, shore_km).load()


def bare_mesh(lakes, lon, lat):
    """Nodes with no triangles."""
    return (
        glst.lake_means_mesh(["erie"])
        .drop_dims(["node", "footprint"])
        .assign_coords(
            lon=("node", np.array(lon, float)),
            lat=("node", np.array(lat, float)),
            lake=("node", np.array(lakes, object)),
            area=("node", np.ones(len(lakes))),
        )
    )


def write_run(folder, **settings):
    """RunInputs, if they are not there yet, and a run file."""
    if not (folder / "weather.nc").exists():
        weather().to_netcdf(folder / "weather.nc")
        target().to_netcdf(folder / "lst.nc")
        features = [
            {"type": "Feature", "properties": {"name": name}, "geometry": shapely.geometry.mapping(outline)}
            for name, outline in OUTLINES.items()
        ]
        (folder / "ponds.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    run = {
        "output": "out",
        "mesh": "ponds.geojson",
        "forcing": "weather.nc",
        "target": "lst.nc",
        "model": "climatology",
        "train": "2001/2004",
        "test": "2005/2006",
        "reconstruct": "2000/2006",
    }
    (folder / "run.yaml").write_text(yaml.safe_dump(run | settings))
    return folder / "run.yaml"
