"""A small mesh, and its file in ADCIRC's format."""

import numpy as np

UTM = "EPSG:32633"


def block(size=7, x=(497_000, 503_000), y=(5_000_000, 5_006_000)):
    """A square of quads, 1 m deep at the shore and 5 m deeper at each ring inwards."""
    east, north = (each.ravel() for each in np.meshgrid(np.linspace(*x, size), np.linspace(*y, size)))
    row, column = np.divmod(np.arange(size**2), size)
    first = np.flatnonzero((row < size - 1) & (column < size - 1))
    ring = np.min([row, column, size - 1 - row, size - 1 - column], axis=0)
    return east, north, 1 + 5.0 * ring, first[:, None] + [0, 1, size + 1, size]


X, Y, DEPTH, QUADS = block()
TRIANGLES = np.vstack([QUADS[:, :3], QUADS[:, [3, 2, 0]]])  # half of them clockwise


def rows(*columns, start=""):
    return [start + " ".join(map(str, row)) for row in zip(*columns, strict=True)]


def write(path, *lines):
    path.write_text("\n".join(lines))
    return path


def count(values):
    return range(1, len(values) + 1)


def fort14(folder, x=X, y=Y, z=DEPTH, faces=TRIANGLES, name="pond.14"):
    elements = rows(count(faces), [faces.shape[1]] * len(faces), *(faces + 1).T)
    return write(
        folder / name, "", f"{len(faces)} {len(x)} ! NE NP", *rows(count(x), x, y, z), *elements, "0"
    )
