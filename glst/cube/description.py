"""What a cube says of itself: how it was made, and where not to trust it."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd
import xarray as xr

from glst.cube.error_record import EXTRAPOLATION, error_coordinates
from glst.cube.variables import OF_LAKES
from glst.errors import listed
from glst.forcing.adjustment import Adjustment
from glst.forcing.blocks import NodeForcing
from glst.forcing.extrapolation import extrapolation_margin
from glst.forcing.gaps import describe_filled
from glst.forcing.out_of_range import out_of_range
from glst.forcing.steps import find_steps
from glst.mesh.sampling import BATCH, lake_nodes, node_groups
from glst.models.general.method import is_general
from glst.models.general.traits import UNFAMILIAR, Traits
from glst.models.model import Model, freezing_point
from glst.period import COMMON_YEAR, Period, calendar_day, describe_days
from glst.screening.listing import describe_rejected
from glst.sources.provenance import provenance_of, synthetic_label
from glst.training.intervals import margins
from glst.version import __version__

_MOST_SHOWN = 6


def describe(
    cube: xr.Dataset,
    model: Model,
    forcing: xr.Dataset,
    prepared: NodeForcing,
    period: Period,
    adjustment: Adjustment,
) -> tuple[xr.Dataset, list[str]]:
    """The cube with its days, flags and provenance; and what its user should be told."""
    filled = prepared.filled.loc[period.days]
    unknown = _unknown_days(model, period.days)
    flags, strange = _unfamiliar_forcing(model, prepared, period)
    means = {
        lake: table.loc[period.days, list(model.variables_in_use)]
        for lake, table in prepared.lake_means.items()
    }
    steps = find_steps(means, provenance_of(forcing).product) if model.method.reads_weather else {}
    cube = cube.assign_coords(
        forcing_step=(
            "time",
            period.days.is_year_start & period.days.year.isin(steps),
            {"long_name": "the forcing steps at the start of this year"},
        ),
        time=("time", period.days, {"standard_name": "time", "long_name": "UTC day"}),
        forcing_filled=(
            "time",
            filled.any(axis=1).to_numpy(),
            {"long_name": "a gap in the forcing was filled"},
        ),
    ).assign_coords(lake_coordinates(model, period.days))
    cube = _with_extrapolation(cube.assign_coords(error_coordinates(model)), model, prepared)
    if flags.size:
        about = {"long_name": "forcing is well outside that of training"}
        cube = cube.assign_coords(forcing_unfamiliar=(("time", "basin"), flags, about))
    unlike = _unfamiliar_lakes(model)
    if any(map(is_general, model.lakes.values())):
        about = {"long_name": "the lake is unlike those that the general model was trained on"}
        cube = cube.assign_coords(lake_unfamiliar=("basin", cube.indexes["basin"].isin(unlike), about))
        cube.attrs["lakes_unlike_training"] = listed([f"{lake} ({why})" for lake, why in unlike.items()])
    cube.attrs |= {
        "title": "Daily lake surface temperature, reconstructed from weather",
        "source": f"glst {__version__}",
        "model": json.dumps(model.method.settings()),
        "model_fingerprint": model.fingerprint,
        "training_period": str(model.period or ""),
        "validation_years": json.dumps({lake: model.validation_years(lake).tolist() for lake in model.lakes}),
        **model.provenance,
        **synthetic_label(forcing),
        "forcing": provenance_of(forcing).label,
        "forcing_adjustment": adjustment.statement,
        "forcing_adjusted_by": adjustment.change,
        "forcing_screened": describe_rejected(prepared.rejected),
        "forcing_variables": " ".join(model.variables),
        "forcing_gaps_filled": describe_filled(filled, most=len(filled)),
        "forcing_outside_training": "\n".join(strange),
        "forcing_steps": "; ".join(f"{year}: {', '.join(what)}" for year, what in steps.items()),
        "days_left_missing": unknown,
    }
    if model.ice:
        cube.attrs["ice_fingerprint"] = model.ice_fingerprint
        spread = np.concatenate([each.spread.values for each in model.ice.values()])
        about = {"long_name": "variance of the lake's ice cover c, over c (1 - c)", "units": "1"}
        cube = cube.assign_coords(ice_spread=("basin", spread, about))
    notes = []
    if adjustment.rescalings:
        notes.append(
            f"The forcing differs from training's, so it is adjusted: {adjustment.statement}. "
            f"That changes {adjustment.change}. "
            "If it differs on purpose, state `same_product`."
        )
    if steps:
        notes.append(f"The forcing has steps, which may pass for trends ({cube.attrs['forcing_steps']}).")
    if unlike:
        notes.append(
            "The general model has seen no lake like these, so it rests on physics there and its interval is "
            f"wider: {cube.attrs['lakes_unlike_training']}."
        )
    if unknown:
        notes.append(f"Training observed no such season, so these days are left missing: {unknown}.")
    if len(prepared.rejected):
        notes.append(f"Screening rejected {cube.attrs['forcing_screened']}.")
    if filled.any(axis=None):
        notes.append(f"Filled gaps in the forcing ({describe_filled(filled)}).")
    if strange:
        shown = [*strange[:_MOST_SHOWN], "and more, in the cube's attribute `forcing_outside_training`"][
            : len(strange)
        ]
        heading = f"On {flags.mean():.1%} of lake-days the forcing is well outside what training saw:"
        notes.append("\n  ".join([heading, *shown]))
    return cube, notes


def lake_coordinates(model: Model, days: pd.DatetimeIndex) -> dict[str, tuple]:
    lakes, area = lake_nodes(model.mesh), model.mesh.area.values
    areas = [area[nodes].sum() for nodes in lakes.values()]
    freezing = np.concatenate(
        [
            np.full(nodes.stop - nodes.start, freezing_point(model.lakes[group]))
            for group, nodes in node_groups(model.mesh).items()
        ]
    )
    coordinates: dict[str, tuple] = {
        "freezing_point": ("node", freezing, {"long_name": "freezing point of the water", "units": "degC"}),
        "basin": ("basin", np.array(list(lakes), object), {"long_name": "name of the lake"}),
        "basin_area": (
            "basin",
            areas,
            {"long_name": "area of the lake", "units": model.mesh.area.attrs.get("units", "km2")},
        ),
    }
    # The lakes of a batch have one node each, whose own interval is that of the mean.
    if model.has_interval and BATCH not in model.mesh.variables:
        widths = np.stack([margins(lake, lake.lake_margin.values, days) for lake in model.lakes.values()])
        attributes = OF_LAKES["lake_mean_margin"].attributes_of_lakes
        coordinates["lake_mean_margin"] = ("time", "basin"), widths.T, attributes
    return coordinates


def _with_extrapolation(cube: xr.Dataset, model: Model, prepared: NodeForcing) -> xr.Dataset:
    """Record what widens the interval in a climate beyond training's, and widen that of the lakes' means."""
    found = {lake: extrapolation_margin(own, prepared.lake_means[lake]) for lake, own in model.lakes.items()}
    # For lakes in batches the record would be as large as the cube, so only their intervals show it.
    if BATCH in model.mesh.variables or all(each is None for each in found.values()):
        return cube
    margin = (
        pd.DataFrame(found, prepared.days, dtype=np.float32).fillna(0).loc[cube.indexes["time"]].to_numpy()
    )
    about = {
        "long_name": "what a climate beyond training's adds to the 90% interval, in quadrature",
        "units": "K",
    }
    cube = cube.assign_coords({EXTRAPOLATION: (("time", "basin"), margin, about)})
    if "lake_mean_margin" in cube.coords:
        cube.coords["lake_mean_margin"] = cube.lake_mean_margin.variable.copy(
            data=np.hypot(cube.lake_mean_margin.values, margin)
        )
    return cube


def _unfamiliar_forcing(model: Model, prepared: NodeForcing, period: Period) -> tuple[np.ndarray, list[str]]:
    found = {
        lake: out_of_range(parameters, model.variables_in_use, prepared.lake_means[lake], period)
        for lake, parameters in model.lakes.items()
        if not is_general(parameters)
    }
    sentences = [f"{lake}: {sentence}" for lake, (_, own) in found.items() for sentence in own]
    never = np.zeros(len(period.days), bool)
    flags = [found[lake][0] if lake in found else never for lake in model.lakes] if found else []
    return np.transpose(flags), sentences


def _unfamiliar_lakes(model: Model) -> dict[str, str]:
    """The lakes that are unlike those which the general model was trained on, each with the chief reason."""
    unlike: dict[str, str] = {}
    for group, nodes in node_groups(model.mesh).items():
        if is_general(parameters := model.lakes[group]):
            reasons = pd.DataFrame(Traits.of(parameters).distances(), model.mesh.lake.values[nodes]).idxmax(
                axis=1
            )
            unlike |= reasons[parameters.novelty.values > UNFAMILIAR].to_dict()
    return unlike


def _unknown_days(model: Model, days: pd.DatetimeIndex) -> str:
    year = COMMON_YEAR.days
    lakes = defaultdict(list)
    for lake, parameters in model.lakes.items():
        unknown = ~parameters.known_days.values
        if unknown[calendar_day(days)].any():
            lakes[describe_days(year, unknown, "%d %b")].append(lake)
    return "; ".join(f"{spans} ({', '.join(names)})" for spans, names in lakes.items())
