"""Small GIS files, written as GDAL writes them."""

import warnings

import numpy as np
import pyogrio.raw
import pyproj
import shapely


def write_layer(path, shapes, crs="EPSG:4326", *, with_crs=True, layer=None, **properties):
    """`shapes` are in degrees, and are stored in `crs`."""
    move = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    shapes = shapely.transform(shapes, move, include_z=None, interleaved=False)
    kind = shapes[0].geom_type + " Z" * shapes[0].has_z
    columns = [np.array(each, object if isinstance(each[0], str) else None) for each in properties.values()]
    with warnings.catch_warnings(action="ignore"):  # of a missing CRS, and of shortened names
        pyogrio.raw.write(
            path,
            shapely.to_wkb(shapes),
            columns,
            list(properties),
            layer=layer,
            driver={".gdb": "OpenFileGDB", ".kml": "KML"}.get(path.suffix),
            geometry_type=kind,
            crs=crs if with_crs else None,
        )
    return path
