"""One lake's daily table: its temperature, whole or by day and night, and the weather."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.forecast.settings import Clouds, Data, Origin
from glst.mesh.outlines import Outline, read_outlines, select_lakes
from glst.screening.freezing import infer_freezing_point
from glst.screening.tables import screen_table
from glst.sources import open_forcing, open_target
from glst.sources.cf.cells import DEGREE_KM, diagonal_km
from glst.sources.cf.quantities import SEES_LAND
from glst.sources.products.modis import PASSES
from glst.sources.provenance import synthetic_label

LST, PASS_COLUMNS = "lst", tuple(f"lst_{name}" for name in PASSES)


def lake_table(data: Any, **settings: Any) -> pd.DataFrame:
    """Read one lake's daily table, as a study would.

    Parameters
    ----------
    data : source or list of sources
        The weather, and the lake temperature unless `target` gives it.
    **settings
        A study file's `target`, `passes`, `outline` and `lake`.

    Returns
    -------
    pandas.DataFrame
        A row for each day. The columns are `lst`, or `lst_day` and `lst_night`, in degC, and then the
        weather. `attrs["units"]` holds their units.

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.date_range("2024-07-02", periods=2)
    >>> given = pd.DataFrame({"air_temperature (degC)": [20, 22], "lst (degC)": [18, 19]}, days)
    >>> lake_table(given).attrs["units"]
    {'lst': 'degC', 'air_temperature': 'degC'}
    """
    return read_table(Data.read({"data": data, **settings}))


def read_table(settings: Data, hints: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """The lake's daily table. `hints` are keys that apply to every source."""
    outline = _outline(settings)
    around = outline and xr.Dataset({"lon": list(outline.bounds[::2]), "lat": list(outline.bounds[1::2])})
    keywords = {**(hints or {}), "around": around}
    fields = _temperatures(settings, keywords)
    for origin in settings.data:
        for name, field in _opened(open_forcing, origin, **keywords).items():
            if name in fields:
                raise SourceKeyError(
                    f"Two sources under `data` hold {name}. Choose with `variables`; or, if they hold "
                    "different years, make them one source with `path: [first, second]`.",
                    key="variables",
                )
            fields[str(name)] = field
    series = {name: _one_series(field.rename(name), outline, settings.lake) for name, field in fields.items()}
    table = pd.DataFrame(series).asfreq("D").rename_axis("date")
    table.attrs = synthetic_label(*fields.values())
    table.attrs["units"] = {name: field.attrs["units"] for name, field in fields.items()}
    return table


def temperature_columns(table: pd.DataFrame) -> list[str]:
    return [LST] if LST in table else [*PASS_COLUMNS]


def screened(table: pd.DataFrame, training: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table without its faulty values, and those values. The `training` days tell the freezing point."""
    water = temperature_columns(table)
    return screen_table(table, water, infer_freezing_point(training[water].to_numpy().T))


def with_one_temperature(table: pd.DataFrame) -> pd.DataFrame:
    """One pass alone is too warm or too cold, so a day is observed only if both are."""
    own = temperature_columns(table)
    return pd.concat([table[own].mean(axis=1, skipna=False).rename(LST), table.drop(columns=own)], axis=1)


def clouded(table: pd.DataFrame, clouds: Clouds) -> pd.DataFrame:
    """Cloud and clear sky follow a Markov chain, so a later end changes no earlier day."""
    clears = 1 / clouds.run
    closes = clears * clouds.share / (1 - clouds.share)
    hidden = np.zeros(len(table) + 1, bool)
    for day, draw in enumerate(np.random.default_rng(clouds.seed).random(len(table))):
        hidden[day + 1] = draw >= clears if hidden[day] else draw < closes
    return table.assign(**{name: table[name].mask(hidden[1:]) for name in temperature_columns(table)})


def _temperatures(settings: Data, keywords: dict[str, Any]) -> dict[str, xr.DataArray]:
    origin = settings.data[0] if settings.target is None else settings.target
    if not settings.passes:
        lst = _opened(open_target, origin, **keywords)[LST]
        if SEES_LAND not in lst.attrs:
            return {LST: lst}
    return {
        column: _opened(open_target, origin, **keywords | {"variables": {LST: name}})[LST]
        for column, name in zip(PASS_COLUMNS, settings.passes or PASSES, strict=True)
    }


def _opened(opener: Callable[..., xr.Dataset], origin: Origin, **hints: Any) -> xr.Dataset:
    """Each variable carries the dataset's labels."""
    dataset = opener(origin, **hints)
    return dataset.assign(
        {name: field.assign_attrs(dataset.attrs | field.attrs) for name, field in dataset.items()}
    )


def _outline(settings: Data) -> Outline | None:
    if settings.outline is None:
        return None
    outlines = read_outlines(settings.outline, None if settings.lake is None else [settings.lake])
    return outlines[_the_lake(list(outlines), None, str(settings.outline))]


def _the_lake(known: list[str], lake: str | None, label: str) -> str:
    first, *others = select_lakes(known, None if lake is None else [lake])
    if others:
        raise GlstError(f"{label} has several lakes: {', '.join(known)}. Choose one with `lake`.")
    return first


def _one_series(field: xr.DataArray, outline: Outline | None, lake: str | None) -> pd.Series:
    if "lake" in field.dims:
        field = field.sel(lake=_the_lake(field.lake.values.tolist(), lake, str(field.name)))
    if field.sizes.get("station", 1) > 1:
        raise GlstError(f"{field.name} comes from several stations. Choose one with `where`.")
    places = [name for name in field.dims if name != "time"]
    if field.size == field.sizes["time"]:
        return field.squeeze(places, drop=True).compute(scheduler="synchronous").to_series().astype(float)
    if outline is None:
        raise GlstError(f"{field.name} is a map. Give the lake's `outline`, as a GIS file.")
    if SEES_LAND in field.attrs:
        # A satellite sees the top of the ice, under which the water is at its freezing point.
        field = field.clip(min=0, keep_attrs=True)
    return field.where(_cells_of(field, outline)).astype(float).mean(places).to_series()


def _cells_of(field: xr.DataArray, outline: Outline) -> xr.DataArray:
    """Those whose centres are in the lake. Of weather on a grid too coarse for any, the nearest."""
    lon, lat = xr.broadcast(field.lon.compute(), field.lat.compute())
    centre = outline.centroid
    east = (lon - centre.x + 180) % 360 - 180
    inside = lon.copy(data=shapely.contains_xy(outline, east.values + centre.x, lat.values))
    if inside.any() and SEES_LAND in field.attrs:
        return _clear_of_shore(inside, east, lat, outline)
    if inside.any():
        return inside
    surrounded = east.min() <= 0 <= east.max() and lat.min() <= centre.y <= lat.max()
    if str(field.name) in (LST, *PASS_COLUMNS) or not surrounded:
        raise GlstError(f"No cell of {field.name} has its centre within the outline. Check that they match.")
    distance = (east * np.cos(np.radians(centre.y))) ** 2 + (lat - centre.y) ** 2
    return distance == distance.min()


def _clear_of_shore(
    inside: xr.DataArray, east: xr.DataArray, lat: xr.DataArray, outline: Outline
) -> xr.DataArray:
    """The pixels that hold no land, which by day is far warmer. `east` is counted from the lake's centre."""
    centre, wet = outline.centroid, inside.values
    to_km = DEGREE_KM * np.array([np.cos(np.radians(centre.y)), 1])
    shore = shapely.transform(outline.boundary, lambda lonlat: (lonlat - [centre.x, 0]) * to_km)
    pixels = shapely.points(np.column_stack([east.values[wet], lat.values[wet]]) * to_km)
    clear = wet.copy()
    clear[wet] = (
        shapely.distance(shore, pixels) >= diagonal_km(inside.coords.to_dataset(), lat.values[wet]) / 2
    )
    if not clear.any():
        raise GlstError(
            "Every pixel within the outline reaches the shore. The lake is too small for this satellite."
        )
    return inside.copy(data=clear)
