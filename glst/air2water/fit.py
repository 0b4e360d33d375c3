"""Air2water for one series: `calibrate_air2water` and its result."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from glst.air2water.bounds import lake_bounds
from glst.air2water.calibration import Objective, Problem, Version, calibrate, kge_terms
from glst.air2water.record import Record, RecordLike, read_air, read_record
from glst.air2water.simulation import Scheme, Simulation
from glst.errors import GlstError, explain_invalid
from glst.io.csv_files import write_csv
from glst.io.folders import replacing
from glst.kernels.air2water import DENSEST
from glst.period import describe_days
from glst.sources.cf.quantities import QUANTITIES

log = logging.getLogger(__name__)

_SCHEMES_APART = 3.0  # C; stable schemes stay well within this of each other


class FitSettings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    depth: float | None = Field(gt=0, le=QUANTITIES["depth"].high)
    version: Version
    scheme: Scheme
    objective: Objective
    ice: float = Field(ge=QUANTITIES["lst"].low, le=DENSEST)
    seed: int = Field(ge=0)
    lake: str | None
    screen: bool = True


@dataclass(frozen=True, repr=False)
class Run:
    """A record, and the water temperature simulated for it."""

    record: Record
    simulated: pd.Series

    @property
    def scores(self) -> dict[str, float]:
        observed = self.record.observed.dropna()
        simulated = self.simulated[observed.index]
        mean_square = float(((simulated - observed) ** 2).mean())
        terms = kge_terms(simulated.to_numpy()[:, None], observed.to_numpy()[:, None])
        return {
            "rmse": mean_square**0.5,
            "nse": 1 - mean_square / float(np.var(observed)),
            "kge": 1 - float(np.linalg.norm(terms)),
            "observations": len(observed),
            "filled_days": len(self.record.filled),
        }

    def __repr__(self) -> str:
        days = self.simulated.index
        scores = "RMSE {rmse:.4f} C, NSE {nse:.4f}, KGE {kge:.4f} on {observations} observations"
        return f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}: {scores.format(**self.scores)}"


@dataclass(frozen=True, repr=False, eq=False)
class Air2waterFit:
    """The result of `calibrate_air2water`.

    Attributes
    ----------
    parameters : numpy.ndarray
        a1 to a8. Those that the version lacks are 0.
    settings : FitSettings
        The arguments of the calibration.
    calibration, validation : Run
        Each period's `simulated` series in degC, and its `scores`. `validation` is None if none was given.
    """

    parameters: np.ndarray  # a1 to a8; 0 where the version has none
    settings: FitSettings
    calibration: Run
    validation: Run | None

    def simulate(self, air: RecordLike) -> pd.Series:
        """Simulate the water under other air temperature, with the calibration's deep-water temperature.

        Parameters
        ----------
        air : path, xarray object or pandas object
            Daily air temperature for a year or more. A pandas object is in degC.

        Returns
        -------
        pandas.Series
            Daily surface water temperature in degC.
        """
        deep = _deep_water(self.calibration.record)
        series = read_air(air, self.settings.lake, self.settings.screen)
        first_water = _unobserved_start(self.calibration.record)
        return _water(_simulation(series, self.settings, first_water, deep), self.parameters, series.index)

    def to_dict(self) -> dict[str, Any]:
        """Return the parameters, scores and settings, as plain values that JSON can hold."""
        held_out = self.validation.scores if self.validation else {}
        return {
            "parameters": self.parameters.tolist(),
            **self.calibration.scores,
            **{f"validation_{name}": score for name, score in held_out.items()},
            "settings": self.settings.model_dump(),
        }

    def to_csv(self, path: str | Path) -> None:
        """Write the air, observed and simulated temperature in degC to `path`, with a row for each day."""
        parts = [
            run.record.air.to_frame("air_temperature (degC)").assign(
                **{"lst (degC)": run.record.observed, "simulated (degC)": run.simulated}, period=name
            )
            for name, run in self._runs().items()
        ]
        with replacing(Path(path)) as partial:
            write_csv(pd.concat(parts).round(5).reset_index(), partial)

    def _runs(self) -> dict[str, Run]:
        return {"calibration": self.calibration} | (
            {"validation": self.validation} if self.validation else {}
        )

    def __repr__(self) -> str:
        chosen = self.settings
        depth = "any depth" if chosen.depth is None else f"a mean depth of {chosen.depth:g} m"
        values = (f"a{number} = {a:.6g}" for number, a in enumerate(self.parameters[: chosen.version], 1))
        lines = [
            f"Air2water, {chosen.version} parameters, {chosen.scheme}, best {chosen.objective} for {depth}",
            ", ".join(values),
            *(f"{name:<12}{run!r}" for name, run in self._runs().items()),
        ]
        return "\n  ".join(lines)


def calibrate_air2water(
    data: RecordLike,
    depth: float | None = None,
    *,
    validate: RecordLike | None = None,
    lake: str | None = None,
    version: Version = 6,
    scheme: Scheme = "crank-nicolson",
    objective: Objective = "rmse",
    ice: float | None = None,
    seed: int = 0,
    screen: bool = True,
) -> Air2waterFit:
    """Fit Air2water to one lake's daily air and surface water temperature.

    Parameters
    ----------
    data : path, xarray.Dataset or pandas.DataFrame
        `air_temperature` and `lst` for a year or more. A file is a table with headings, or has the authors'
        five columns. A DataFrame is indexed by date, and is in degC.
    depth : float, optional
        The lake's mean depth in m. It narrows the bounds of the parameters.
    validate : path, xarray.Dataset or pandas.DataFrame, optional
        Another period, on which the fit is scored too.
    lake : str, optional
        Which lake to fit, if the data hold several.
    version : {4, 6, 8}
        The number of parameters.
    scheme : {"crank-nicolson", "euler", "rk2", "rk4"}
        How the equation is integrated.
    objective : {"rmse", "nse", "kge"}
        The score to optimise.
    ice : float, optional
        The water never cools below this, in degC. The default is 0, unless the data show a saline lake.
    seed : int
        The seed of the optimiser's starting points.
    screen : bool
        Whether faulty values are left out. With False every value is used, as in the authors' program.

    Returns
    -------
    Air2waterFit
        The fitted parameters, and for each period the simulated temperature in degC and its scores.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> days = pd.date_range("2001", "2002-12-31")
    >>> angle = 2 * np.pi * np.arange(len(days)) / 365
    >>> air, water = 15 - 10 * np.cos(angle), 16 - 8 * np.cos(angle - 0.3)
    >>> fit = calibrate_air2water(pd.DataFrame({"air_temperature": air, "lst": water}, days), depth=10)
    >>> fit.calibration.scores["rmse"] < 0.3
    True
    """
    try:
        settings = FitSettings(
            depth=depth,
            version=version,
            scheme=scheme,
            objective=objective,
            ice=ice or 0.0,
            seed=seed,
            lake=lake,
            screen=screen,
        )
    except ValidationError as error:
        raise GlstError(explain_invalid(error, FitSettings)) from None
    # A floor above 0 C is for the model alone, as in the authors' program.
    record = read_record(data, lake, "The data", None if ice is None else min(ice, 0.0), screen)
    if ice is None and record.freezing_point:
        log.warning("The water is liquid down to %g C, which is taken for `ice`.", record.freezing_point)
        settings = settings.model_copy(update={"ice": record.freezing_point})
    held_out = (
        None
        if validate is None
        else read_record(validate, lake, "The validation data", record.freezing_point, screen)
    )
    if held_out:
        _warn_of_unfair_validation(record, held_out)
    problem = Problem(_started(record, settings), record.observed.to_numpy()[:, None], version, objective)
    a = calibrate(problem, lake_bounds(settings.depth), settings.seed)
    validation = run_record(held_out, a, settings) if held_out else None
    return Air2waterFit(a, settings, run_record(record, a, settings), validation)


def run_record(record: Record, parameters: np.ndarray, settings: FitSettings) -> Run:
    return Run(record, _water(_started(record, settings), parameters, record.air.index))


def _warn_of_unfair_validation(record: Record, held_out: Record) -> None:
    if shared := len(record.observed.dropna().index.intersection(held_out.observed.dropna().index)):
        log.warning(
            "%d days of the validation are in the calibration too, which flatters its scores.", shared
        )
    deeps = _deep_water(record), _deep_water(held_out)
    if abs(deeps[0] - deeps[1]) > 1:
        log.warning(
            "The deep water starts at %.1f C in calibration but %.1f C in validation: it is the coldest "
            "observation in a record with no gaps, and otherwise 4 C. Expect worse validation scores.",
            *deeps,
        )


def _deep_water(record: Record) -> float:
    """Th at the start. As in the authors' program, a single missing observation makes it 4 C."""
    return max(DENSEST, float(record.observed.fillna(0).min()))


def _started(record: Record, settings: FitSettings) -> Simulation:
    first = float(record.observed.iloc[0])
    return _simulation(
        record.air, settings, _unobserved_start(record) if np.isnan(first) else first, _deep_water(record)
    )


def _unobserved_start(record: Record) -> float | None:
    """Th, as in the authors' program. But a lake never seen that cold starts from its own balance."""
    return _deep_water(record) if record.observed.min() <= DENSEST else None


def _simulation(air: pd.Series, settings: FitSettings, first_water: float | None, deep: float) -> Simulation:
    start = {"first_water": first_water, "deep": deep}
    return Simulation.of(air.to_numpy()[None], air.index, scheme=settings.scheme, ice=settings.ice, **start)


def _water(simulation: Simulation, parameters: np.ndarray, days: pd.DatetimeIndex) -> pd.Series:
    water = pd.Series(simulation.run(parameters[None])[:, 0], days, name="lst")
    if (wild := ~(water <= QUANTITIES["lst"].high)).any():
        raise GlstError(
            f"The simulated water reaches {water[wild].iloc[0]:.3g} C on {wild.idxmax():%Y-%m-%d}. "
            "Check the air temperature there, or calibrate with crank-nicolson on all seasons."
        )
    stable = replace(simulation, scheme="crank-nicolson").run(parameters[None])[:, 0]
    if (unstable := np.abs(water.to_numpy() - stable) > _SCHEMES_APART).any():
        log.warning(
            "%s is over %g C from crank-nicolson on %s, so it may be unstable there. Prefer crank-nicolson.",
            *(simulation.scheme, _SCHEMES_APART, describe_days(days, unstable)),
        )
    return water
