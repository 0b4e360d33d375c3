"""A mesh as a file holds it, whatever the format."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from glst.errors import GlstError

MOST_NODES = 5_000_000
MOST_FACES = 2 * MOST_NODES
NO_NODE = -1


class StoredMesh(NamedTuple):
    """The nodes and faces of a mesh file, before they are checked."""

    ids: np.ndarray
    x: np.ndarray
    y: np.ndarray
    faces: np.ndarray  # (face, corner) of ids, in order round each face, then NO_NODE
    z: np.ndarray | None = None  # depth or height
    crs: object = None  # what pyproj.CRS takes, where the file states one
    projected: bool = False  # as the file says, even with no CRS
    lakes: np.ndarray | None = None  # of each node
    shore_distance: np.ndarray | None = None


def refuse_size(path: Path, nodes: int, faces: int) -> None:
    """Raise an error if a mesh file is too large to read."""
    if nodes > MOST_NODES or faces > MOST_FACES:
        raise GlstError(
            f"{path} passes the limit of {MOST_NODES:,} nodes and {MOST_FACES:,} elements. "
            "Give a coarser mesh, or a file for each lake."
        )
