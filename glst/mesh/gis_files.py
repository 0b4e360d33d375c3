"""The polygon layer of a GIS file, read through pyogrio a few features or a few properties at a time."""

import json
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from glst.errors import GlstError
from glst.mesh.crs import check_crs, chosen_crs, from_degrees, to_degrees

log = logging.getLogger(__name__)

_SUFFIXES = ("json", ".shp", ".gpkg", ".gdb", ".fgb", ".kml", ".kmz")
_GEODATABASE_PART = re.compile(r"(?<=\.gdb)/.*", re.I)
_MAY_HOLD_POLYGONS = re.compile("Polygon|Surface|Unknown|Collection")
_LAKE_LAYER = "nhdwaterbody"  # NHD also has layers of rivers and of watersheds
_NO_POLYGONS = "holds no polygons. Each lake must be a Polygon or MultiPolygon, not a line."


class _Address(NamedTuple):
    dataset: str | bytes  # a path as GDAL takes it, or GeoJSON's text
    layer: int
    label: str  # what the user calls the layer


def is_gis_file(path: str | Path) -> bool:
    """Whether the name is that of a file of outlines, and not of a model's mesh."""
    return Path(path).name.lower().endswith((*_SUFFIXES, ".zip"))


class Layer:
    """One layer of polygons. Its features are tables, with the shapes in the column `SHAPE`."""

    SHAPE = "<shape>"

    def __init__(self, path: Path, layer: str | None, crs: Any) -> None:
        import pyogrio  # it loads GDAL, which most runs do not need

        self.path = path
        with _explained(path):
            self._address = _chosen_layer(_layers(path), layer, path)
            info = pyogrio.read_info(*self._address[:2], force_feature_count=True, force_total_bounds=True)
        self.size: int = info["features"]
        self.properties: list[str] = list(info["fields"])
        self._id_property: str = info["fid_column"]
        if self._id_property and self._id_property not in self.properties:
            self.properties.append(self._id_property)
        # The ids in GeoJSON may repeat, so a feature cannot be fetched by its id.
        self.has_ids = "JSON" not in info["driver"]
        if not self.size or info["total_bounds"] is None:
            raise GlstError(f"{path} {_NO_POLYGONS}")
        x, y = np.reshape(info["total_bounds"], (2, 2)).T
        self._crs, self._middle_x = chosen_crs(crs, info["crs"], path), x.mean()
        check_crs(x, y, self._crs, path)

    def table(self, properties: Sequence[str]) -> pd.DataFrame:
        """These properties of every feature, by its id. No shape is read."""
        return self._read(properties, read_geometry=False)[0]

    def features(self, properties: Sequence[str], **subset: Any) -> pd.DataFrame:
        """The polygon features, in the file's own CRS. `subset` is pyogrio's `fids` or `mask`."""
        table, wkb = self._read(properties, force_2d=True, **subset)
        shapes = shapely.from_wkb(wkb, on_invalid="fix")
        if lost := shapely.is_missing(shapes).sum():
            log.warning("%s: %d features have no shape that can be read, and are left out.", self.path, lost)
        # An island whose ring runs the wrong way is read as more water, lying inside the lake.
        for at in np.flatnonzero(shapely.get_num_geometries(shapes) > 1):
            if shapely.is_valid_reason(shapes[at]).startswith("Nested shells"):
                shapes[at] = shapely.make_valid(shapes[at], method="linework")
        is_polygon = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)
        return table.assign(**{self.SHAPE: shapes})[is_polygon]

    def require_polygons(self, features: pd.DataFrame) -> pd.DataFrame:
        """Refuse an empty table of features."""
        if features.empty:
            raise GlstError(f"{self.path} {_NO_POLYGONS}")
        return features

    def in_degrees(self, features: pd.DataFrame) -> np.ndarray:
        """The features' shapes in longitude and latitude."""
        shapes = features[self.SHAPE].to_numpy()
        return shapely.transform(
            shapes, lambda x, y: to_degrees(x, y, self._crs, self.path), interleaved=False
        )

    def own_coordinates(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Points in degrees, as (point, xy) in the file's own CRS."""
        return np.column_stack(from_degrees(lon, lat, self._crs, self.path, self._middle_x))

    def _read(self, properties: Sequence[str], **options: Any) -> tuple[pd.DataFrame, np.ndarray]:
        import pyogrio.raw

        with _explained(self.path):
            meta, ids, wkb, columns = pyogrio.raw.read(
                *self._address[:2], columns=properties, return_fids=True, datetime_as_string=True, **options
            )
        found = {self._id_property: ids} | dict(zip(meta["fields"], columns, strict=True))
        return pd.DataFrame({name: as_text(found[name]) for name in properties}, ids), wkb


def as_text(values: Any) -> pd.Categorical:
    """A property's values as text, in which 7 and 7.0 are alike. A missing value is blank."""
    values = np.asarray(values)
    codes, distinct = pd.factorize(values)
    texts = [
        str(each).removesuffix(".0") if values.dtype.kind == "f" else str(each).strip() for each in distinct
    ]
    return pd.Categorical(np.array([*texts, ""], object)[codes])


def _layers(path: Path) -> list[_Address]:
    import pyogrio

    return [
        _Address(dataset, index, member if member.lower().endswith((".shp", "json")) else name)
        for member, dataset in _datasets(path).items()
        for index, (name, kind) in enumerate(pyogrio.list_layers(dataset))
        if _MAY_HOLD_POLYGONS.search(kind or "")
    ]


def _datasets(path: Path) -> dict[str, str | bytes]:
    """What GDAL is to open, by name. It does not look into the folders of a zip file by itself."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = {_GEODATABASE_PART.sub("", name) for name in archive.namelist()}
        # macOS adds a hidden twin of each file, and plain .json in an archive is mostly metadata.
        found = [name for name in sorted(members) if name.lower().endswith((".geojson", *_SUFFIXES[1:]))]
        found = [name for name in found if not Path(name).name.startswith("._")]
        if not found:
            raise GlstError(f"{path} holds no shapefile, GeoPackage, geodatabase or .geojson file. Check it.")
        return {name: f"/vsizip/{{{path.absolute()}}}/{name}" for name in found}
    if path.name.lower().endswith("json"):
        content = path.read_bytes()
        return {path.name: content.decode(json.detect_encoding(content)).encode()}
    path.stat()  # GDAL would take some missing paths for the addresses of services
    if path.suffix.lower() == ".shp":
        _refuse_cut_off(path)
    if re.search("[!;]", str(path.absolute())):
        raise GlstError(f"pyogrio cannot open {path.absolute()}, which has ! or ; in its path. Rename it.")
    return {path.name: str(path.absolute())}


def _refuse_cut_off(path: Path) -> None:
    """GDAL would read the lost shapes as empty ones. The header gives the length, in pairs of bytes."""
    with path.open("rb") as file:
        if 2 * int.from_bytes(file.read(28)[24:]) > path.stat().st_size:
            raise GlstError(f"{path} is cut off, or is no shapefile. Copy or download it again.")


def _chosen_layer(layers: list[_Address], wanted: str | None, path: Path) -> _Address:
    if not layers:
        raise GlstError(f"{path} {_NO_POLYGONS}")
    if wanted is None and len(layers) == 1:
        return layers[0]
    asked = (wanted or _LAKE_LAYER).casefold()
    found = [each for each in layers if asked in (each.label.casefold(), Path(each.label).stem.casefold())]
    if len(found) != 1:
        problem = "has several layers of polygons" if found or not wanted else f"has no layer {wanted!r}"
        raise GlstError(
            f"{path} {problem}. Write `layer: NAME` beside the path (`layer=` in Python), with one of: "
            f"{', '.join(each.label for each in layers)}."
        )
    return found[0]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Give GDAL's errors a cure, and keep back its remarks on what it has mended."""
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Measured|Non closed ring|Several features with id|.*winding")
            yield
    except OSError as error:
        raise GlstError(f"Cannot read the outlines {path}: {error.strerror}. Check the path.") from None
    except UnicodeError as error:
        raise GlstError(f"{path} has text in an unknown encoding ({error}). Save it in UTF-8.") from None
    except (DataSourceError, DataLayerError, zipfile.BadZipFile) as error:
        if path.name.lower().endswith("json"):
            raise GlstError(
                f"{path} is not valid GeoJSON. Save the lakes as a FeatureCollection of polygons."
            ) from error
        raise GlstError(
            f"Cannot read the outlines {path} ({str(error).partition('; It might help')[0]}). "
            "If it is cut off, copy it again. A shapefile needs its .shx, .dbf and .prj files beside it."
        ) from None
