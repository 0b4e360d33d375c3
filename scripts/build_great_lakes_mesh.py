"""Write glst/mesh/data/great_lakes.npz: the triangles and the lake-means footprint of each Great Lake.

The nodes depend on the last digits of the map projection, so this needs the pyproj that first made them:

    .uv/bin/uv run --no-project --with pyproj==3.7.2 python scripts/build_great_lakes_mesh.py

Any change to the file makes users' stored runs train again.
"""

import numpy as np

from glst.mesh import lake_means_mesh, mesh_from_outlines
from glst.mesh.build import GREAT_LAKES_FILE, GREAT_LAKES_MESH_FILE, great_lake_outlines
from glst.mesh.ugrid import Points


def arrays_of(lake: str) -> dict[str, np.ndarray]:
    mesh = mesh_from_outlines(GREAT_LAKES_FILE, [lake])
    means = lake_means_mesh([lake], GREAT_LAKES_FILE)
    return {
        f"{lake}_nodes": np.array([mesh[column] for column in Points._fields]),
        f"{lake}_faces": mesh.face_nodes.values,
        f"{lake}_footprint": np.array([means[f"footprint_{column}"] for column in Points._fields]),
    }


if __name__ == "__main__":
    arrays = {name: array for lake in great_lake_outlines() for name, array in arrays_of(lake).items()}
    np.savez_compressed(GREAT_LAKES_MESH_FILE, **arrays)
