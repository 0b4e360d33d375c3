"""Models' mesh files in text: FVCOM's, ADCIRC's fort.14 and SMS's .2dm."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from glst.errors import GlstError
from glst.mesh.stored import NO_NODE, StoredMesh, refuse_size

# Where the corners are among an element's nodes; the others lie along its edges.
_CORNERS = {"E3T": (0, 1, 2), "E4Q": (0, 1, 2, 3), "E6T": (0, 2, 4), "E8Q": (0, 2, 4, 6), "E9Q": (0, 2, 4, 6)}
_FORTRAN = str.maketrans("Dd,", "EE ")
_BATCH = 100_000


def read_text_mesh(path: Path) -> StoredMesh:
    """Read a mesh in any of these formats. The first lines tell which it is."""
    # Only numbers are read, so a title may be in any encoding.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        title = file.readline(1000)
        lines = filter(str.strip, file)
        first = title if title.strip() else ""
        second = next(lines, "")
        try:
            if re.match(r"\s*MESH2D", first or second, re.I):
                return _sms([second], lines, path)
            if re.match(r"\s*(node|cell) number", first or second, re.I):
                return _fvcom(first + second + ("" if first else next(lines)), lines, path)
            if counts := re.match(r"\s*(\d+)[\s,]+(\d+)\s*([^\d\s.].*)?$", second):
                return _adcirc(int(counts[2]), int(counts[1]), lines, path)
        except GlstError:
            raise
        except (ValueError, LookupError, OverflowError, StopIteration) as error:
            raise GlstError(f"{path} is damaged or cut off ({error}). Export or copy it again.") from None
    raise GlstError(
        f"{path} is no mesh that glst reads. Give FVCOM's _grd.dat with its `Node Number =` line, "
        "fort.14, .2dm, UGRID netCDF or Zarr, or outlines named *.geojson, *.shp, *.gpkg or *.zip."
    )


def _numbers(lines: Iterable[str], count: int, columns: int, what: str) -> np.ndarray:
    rows = list(islice(lines, count))
    if len(rows) < count or not count:
        raise ValueError(f"it has {len(rows)} of {count} {what}")
    return np.loadtxt(
        (row.translate(_FORTRAN) for row in rows), usecols=range(columns), ndmin=2, comments=None
    )


def _integers(numbers: np.ndarray) -> np.ndarray:
    if not ((numbers % 1 == 0) & (numbers >= 0) & (numbers < 2**31)).all():
        raise ValueError("an id is not a whole number, so its counts may be wrong")
    return numbers.astype(np.int64)


def _adcirc(node_count: int, face_count: int, lines: Iterator[str], path: Path) -> StoredMesh:
    refuse_size(path, node_count, face_count)
    ids, x, y, depth = _numbers(lines, node_count, 4, "nodes").T
    # SCHISM's files, of the same layout, mix triangles and quads.
    padded = (re.split(r"[!#]", line)[0].rstrip() + " 0" for line in lines)
    faces = _integers(_numbers(padded, face_count, 6, "elements"))
    if not np.isin(faces[:, 1], (3, 4)).all():
        raise ValueError("an element has neither 3 nor 4 nodes")
    faces[faces[:, 1] == 3, 5] = NO_NODE
    return StoredMesh(_integers(ids), x, y, faces[:, 2:], depth)


def _fvcom(header: str, lines: Iterator[str], path: Path) -> StoredMesh:
    counts = {name: int(count) for name, count in re.findall(r"(\w+) number *= *(\d+)", header.lower())}
    if "cell" not in counts:
        raise GlstError(f"{path} has no `Cell Number =` line. Name FVCOM's _grd.dat, not its _dep.dat.")
    refuse_size(path, counts["node"], counts["cell"])
    faces = _integers(_numbers(lines, counts["cell"], 4, "cells")[:, 1:])
    ids, x, y, z = _numbers((line.rstrip() + " nan" for line in lines), counts["node"], 4, "nodes").T
    beside = path.with_name(re.sub(r"grd(?=\.dat$)", "dep", path.name))
    depth = _fvcom_depth(beside, len(ids)) if beside != path and beside.exists() else z
    return StoredMesh(_integers(ids), x, y, faces, depth)


def _fvcom_depth(path: Path, count: int) -> np.ndarray:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = list(islice((line for line in file if line.strip() and "=" not in line), count + 1))
    try:
        if len(rows) > count:
            raise ValueError(f"it has more than {count} depths")
        return _numbers(rows, count, 3, "depths")[:, 2]
    except ValueError as error:
        raise GlstError(
            f"{path} does not fit the grid beside it ({error}). Replace it, or move it away."
        ) from None


def _sms(batch: list[str], lines: Iterator[str], path: Path) -> StoredMesh:
    nodes, faces = [], []
    while batch:
        rows_by_type: dict[str, list[str]] = {}
        for line in batch:
            line_type, *rest = line.split(None, 1)
            rows_by_type.setdefault(line_type.upper(), []).append("".join(rest) or "none")
        if rows := rows_by_type.get("ND"):
            nodes.append(_numbers(rows, len(rows), 4, "nodes"))
        faces += [
            _sms_faces(rows, _CORNERS[line_type])
            for line_type, rows in rows_by_type.items()
            if line_type in _CORNERS
        ]
        refuse_size(path, sum(map(len, nodes)), sum(map(len, faces)))
        batch = list(islice(lines, _BATCH))
    if not nodes or not faces:
        raise ValueError("it lacks nodes or elements")
    ids, x, y, z = np.vstack(nodes).T
    return StoredMesh(_integers(ids), x, y, np.vstack(faces), z)


def _sms_faces(rows: list[str], corners: tuple[int, ...]) -> np.ndarray:
    faces = _integers(_numbers(rows, len(rows), corners[-1] + 2, "elements")[:, 1:][:, corners])
    return np.pad(faces, ((0, 0), (0, 4 - len(corners))), constant_values=NO_NODE)
