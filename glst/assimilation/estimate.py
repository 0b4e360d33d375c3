"""The best estimate for some lakes over one row of the cube's chunks: the model plus its analysed error."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.assimilation.analysis import REACH_DAYS, Analysis, Evidence, analyse
from glst.assimilation.error_model import ErrorModel
from glst.assimilation.operators import Operator
from glst.assimilation.scanning import SourceYear, evidence_in
from glst.cluster import reuse_freed_memory
from glst.period import DAY, Period
from glst.training.timing import timing_correction

# An interval's width goes as this power of the variance. Normal errors would have 0.5, which holds 94% to
# 97% of real values: most of what is left lies in a few fronts and upwellings.
_NARROWING = 0.7


class LakeYear(NamedTuple):
    """The days that one task analyses, and what it may use."""

    period: Period
    errors: dict[str, ErrorModel]
    sources: list[tuple[dict[str, Operator], list[SourceYear]]]

    @property
    def days(self) -> pd.DatetimeIndex:
        """The period, and the days round it that can affect it."""
        return Period(self.period.first - REACH_DAYS * DAY, self.period.last + REACH_DAYS * DAY).days

    def evidence(self, lake: str) -> list[Evidence | None]:
        """That of each source."""
        return [
            evidence_in(lake, years, operators[lake], self.days) if lake in operators else None
            for operators, years in self.sources
        ]


def analysed(errors: ErrorModel, evidence: list[Evidence], days: pd.DatetimeIndex) -> Analysis:
    """The `Analysis` of a `LakeYear`'s period. Days round it that have no observation are not computed."""
    observed = np.flatnonzero(
        np.any([np.isfinite(each.departures.of_groups).any(axis=0) for each in evidence], axis=0)
    )
    span = slice(min(observed[0], REACH_DAYS), max(observed[-1] + 1, len(days) - REACH_DAYS))
    wanted = slice(REACH_DAYS - span.start, len(days) - REACH_DAYS - span.start)
    return analyse(errors, [each.during(span) for each in evidence], days[span], wanted)


def correction(analysis: Analysis, background: np.ndarray, errors: ErrorModel) -> np.ndarray:
    """What to add to the `background` (node, day). Far from observations it is 0, and the model stands."""
    nearness = np.clip(3 * (1 - analysis.share_left), 0, 1)
    return analysis.increment + nearness * timing_correction(background, errors.timing)


def best_estimate(
    work: LakeYear, lakes: dict[str, tuple[slice, float]], model: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The cube's new values, by name.

    `lakes` gives each lake's nodes in the `model`'s arrays, and its freezing point. The arrays are `lst` and,
    if the model has an interval, its ends and `lake_mean_margin`.
    """
    reuse_freed_memory()
    best = {name: np.array(each, np.float32) for name, each in model.items()}
    best["observed_share"] = np.zeros((len(work.period.days), len(lakes)), np.float32)
    for index, (lake, (nodes, freezing_point)) in enumerate(lakes.items()):
        evidence, errors = [each for each in work.evidence(lake) if each], work.errors[lake]
        if not evidence:
            continue
        analysis = analysed(errors, evidence, work.days)
        _, share_left, share_left_of_mean = analysis
        lst, floor = best["lst"][:, nodes], np.float32(freezing_point)
        np.maximum(lst + correction(analysis, lst.T, errors).T, floor, out=lst)
        best["observed_share"][:, index] = (
            1 - (errors.area / errors.area.sum()).astype(np.float32) @ share_left
        )
        if "lst_upper" in model:
            narrowing = share_left.T ** np.float32(_NARROWING)
            margin = (model["lst_upper"][:, nodes] - model["lst"][:, nodes]) * narrowing
            np.maximum(lst - margin, floor, out=best["lst_lower"][:, nodes])
            np.add(lst, margin, out=best["lst_upper"][:, nodes])
        if "lake_mean_margin" in model:
            best["lake_mean_margin"][:, index] *= share_left_of_mean ** (
                _NARROWING if len(errors.area) == 1 else 0.5
            )
    return best
