"""The stages of a run as functions, such as `train`. Each opens and downloads its own sources."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from glst.assimilation.best_cube import best_cube, check_cube
from glst.cube.reconstruction import (
    check_options,
    log_notes,
    reconstruct_from,
    scan_forcing,
    select_variables,
)
from glst.errors import GlstError
from glst.forcing.blocks import BLOCK_NODES
from glst.forcing.gaps import SHORT_GAP, check_longest_gap
from glst.forcing.scenario import check_scenario, read_scenario
from glst.io.folders import claim, disk_errors
from glst.models import saving
from glst.models.choosing import method_for
from glst.models.fitting import fit, pretrained, training_data_for
from glst.models.ice.fitting import ice_period_of, with_ice
from glst.models.method import Engine, Method
from glst.models.model import Model
from glst.period import Period
from glst.runs.downloads import (
    download,
    needs_of_assimilation,
    needs_of_ice,
    needs_of_reconstruction,
    needs_of_training,
)
from glst.screening.freezing import check_freezing_point
from glst.screening.listing import TARGET, describe_rejected
from glst.sources import open_forcing, open_target
from glst.sources.ice import open_ice_sources, open_observed
from glst.sources.provenance import provenance_of
from glst.training.loading import refuse_unusable_target
from glst.validation.importance import days_of_importance, importance_table


def train(
    forcing: Any,
    target: Any,
    mesh: xr.Dataset,
    period: str | int | None = None,
    *,
    model: str | Mapping[str, Any] | Method | None = None,
    ice: Any = None,
    seed: int = 0,
    folder: str | PathLike[str] | None = None,
    freezing_point: float | None = None,
    longest_gap: int = SHORT_GAP,
) -> Model:
    """Fit a model of each lake to the target's observations in `period`, on the current Dask cluster.

    Parameters
    ----------
    forcing, target : xarray object, path or catalog entry
        Weather and observed water temperature, as `open_forcing` and `open_target` take them.
        Both are screened, and `Model.screened` lists what was rejected. With None for the target, the
        result is the general model as it ships.
    mesh : xarray.Dataset
        The nodes. A lake that has no observation in `period` is left out, unless `general` serves it.
    period : str or int, optional
        The days to learn from, such as "1995/2016".
    model : str, mapping or Method, optional
        A name, or a mapping of `name` and settings. By default `hybrid`, or `general` where that has too
        few observations.
    ice : xarray object, path or catalog entry, or a list of them, optional
        Lake-wide cover, maps, or dates of ice-on and ice-off, as `open_ice` takes them. The model then gives
        ice too, if they chart two winters of `period`. The general model gives ice in any case.
    seed : int
        The same inputs and seed give the same model.
    folder : path, optional
        Where each lake is saved as it finishes. One that is already there from the same inputs is kept.
    freezing_point : float, optional
        In degC. By default 0, unless a lake's observations show liquid water below that.
    longest_gap : int
        The most days in a row of missing forcing that may be filled.

    Returns
    -------
    Model
        The trained model, for `reconstruct`.
    """
    method = method_for(model, mesh, has_target=target is not None)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise GlstError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    if target is not None and period is None:
        raise GlstError('Give the `period` of the target to learn from, such as "1995/2016".')
    freezing_point, longest_gap = check_freezing_point(freezing_point), check_longest_gap(longest_gap)
    store = None if folder is None else claim(folder, saving.MARKER)
    mesh, weather = method.prepared_mesh(mesh), method.chosen_variables(open_forcing(forcing, around=mesh))
    charts = open_ice_sources(ice, mesh)
    span = ice_period_of(charts, weather) if period is None else Period.parse(period)
    download(*needs_of_ice(weather, charts, span), longest_gap)
    if target is None or span is None:
        trained = pretrained(method, mesh, weather, freezing_point)
    else:
        observations = open_target(target, around=mesh)
        refuse_unusable_target(observations, mesh, span)
        download(*needs_of_training(weather, observations, method, span), longest_gap)
        loading = training_data_for(method, weather, observations, mesh, span, freezing_point, longest_gap)
        with disk_errors(store or Path()), loading as data:
            trained = fit(data, method, int(seed), store)
    trained = with_ice(trained, charts, weather, span, longest_gap)
    if store and (trained.ice or target is None):
        saving.save_model(trained, store)
    return trained


def reconstruct(
    model: Model,
    forcing: Any,
    period: str | int | Period | None = None,
    *,
    scenario: Mapping[str, float | str] | None = None,
    same_product: bool | None = None,
    engine: Engine | None = None,
    chunk_nodes: int = BLOCK_NODES,
    longest_gap: int = SHORT_GAP,
) -> xr.Dataset:
    """Make the lazy cube of daily lake surface temperature.

    The forcing is read and screened now. The temperatures are computed when they are asked for.

    Parameters
    ----------
    model : Model
        From `train` or `load_model`.
    forcing : xarray object, path or catalog entry
        The weather, as `open_forcing` takes it.
    period : str or int, optional
        Such as "1979/2020". By default, all of the forcing.
    scenario : mapping, optional
        Changes to the forcing, made after any adjustment: an amount in the variable's own units, such as
        `{"air_temperature": 3}`, or a share, such as `{"wind_speed": "-10%"}`.
    same_product : bool, optional
        True uses the forcing as it is, and False adjusts it to training's. By default its values tell.
    engine : {"numba", "keras"}, optional
        By default, workers with a `GPU` resource use "keras" and the others "numba".
    chunk_nodes : int
        The nodes in a chunk.
    longest_gap : int
        The most days in a row of missing forcing that may be filled.

    Returns
    -------
    xarray.Dataset
        `lst` in degC, with the bounds of its 90% interval if the model has them; and likewise any ice.
    """
    check_options(engine, chunk_nodes)
    changes = read_scenario(scenario)
    check_scenario(changes, model.variables_in_use if model.method.reads_weather else {})
    longest_gap = check_longest_gap(longest_gap)
    weather = select_variables(
        model.variables, open_forcing(forcing, around=model.mesh, needed=model.variables)
    )
    span = Period.spanning(weather.indexes["time"]) if period is None else Period.parse(period)
    # An archive of training's own name is taken at its word, so its training years are not downloaded.
    is_same = same_product or (
        same_product is None and provenance_of(weather).label == model.provenance.get("training_forcing")
    )
    has_ice = bool(model.ice)
    download(
        needs_of_reconstruction(weather, model.method, model.period, span, is_same, has_ice), [], longest_gap
    )
    scanned = scan_forcing(
        weather, model.mesh, model.method, model.period, span, longest_gap, chunk_nodes, has_ice
    )
    cube, notes = reconstruct_from(model, scanned, same_product, engine, changes)
    log_notes(notes)
    return cube


def assimilate(
    cube: xr.Dataset, model: Model, observations: Mapping[str, Any], *, target: Any = None
) -> xr.Dataset:
    """Correct a model's cube with observations, before and after each day.

    The observations are read and screened now, and held on the current cluster. The temperatures are computed
    when they are asked for, so write the result before you close the cluster.

    Parameters
    ----------
    cube : xarray.Dataset
        The model's own cube. One that is stored is read twice; a lazy one would be computed twice.
    model : Model
        The model that made the cube. Its held-out errors say how far an observation reaches.
    observations : mapping
        Sources by name. Each is anything that `open_target` opens, or ice, or the word "target".
    target : xarray object, path or catalog entry, optional
        What the model was trained on. A source that overlaps it in the training period is brought to its
        scale. Without it, each source's bias and noise are learned from its departures from the model.

    Returns
    -------
    xarray.Dataset
        The best estimate `lst` in degC, with its 90% interval if the model has one, and the model alone as
        `lst_background`.
    """
    check_cube(cube, model)
    if not isinstance(observations, Mapping) or isinstance(observations, xr.Dataset) or not observations:
        raise GlstError('Give each source of observations a name, as in `{"buoy": "45004h*.txt.gz"}`.')
    opened, sources = None if target is None else open_target(target, around=model.mesh), {}
    for name, source in observations.items():
        is_target = source is target or (isinstance(source, str) and source in (TARGET, str(target)))
        if not is_target:
            sources[str(name)] = open_observed(source, around=model.mesh)
        elif opened is None:
            raise GlstError(f"The observations '{name}' are the target. Give that too, as `target=`.")
        else:
            sources[str(name)] = opened
    period = Period.spanning(cube.indexes["time"])
    download([], needs_of_assimilation(sources.values(), opened, model.period, period), SHORT_GAP)
    best, rejected = best_cube(cube, model, sources, opened)
    log_notes([f"Screening rejected {describe_rejected(rejected)}."] if len(rejected) else [])
    return best


def weather_importance(
    model: Model, forcing: Any, target: Any, period: str | int, *, longest_gap: int = SHORT_GAP
) -> pd.DataFrame:
    """Measure which weather matters: the error on unseen years with each variable replaced by its normal.

    Variables that move together can stand in for each other. So a small increase shows that the model can
    do without a variable, and not that the lake is indifferent to it. On a mesh, 64 nodes stand for each
    lake.

    Parameters
    ----------
    model : Model
        From `train` or `load_model`.
    forcing, target : xarray object, path or catalog entry
        The products that the model was trained on.
    period : str or int
        Years that it was not trained on, such as "2017/2020".
    longest_gap : int
        The most days in a row of missing forcing that may be filled.

    Returns
    -------
    pandas.DataFrame
        For each `lake`, `season` and `variable`: the `rmse` with all the weather, `rmse_without` the
        variable, and the `increase`, in degC. `n` counts the observations.
    """
    if not isinstance(model, Model):
        raise GlstError("Give the model first, as `glst.train` or `glst.load_model` returns it.")
    span, longest_gap = Period.parse(period), check_longest_gap(longest_gap)
    weather = select_variables(
        model.variables, open_forcing(forcing, around=model.mesh, needed=model.variables)
    )
    observations = open_target(target, around=model.mesh)
    download([(weather, days_of_importance(weather, span))], [(observations, span)], longest_gap)
    return importance_table(model, weather, observations, span, longest_gap)
