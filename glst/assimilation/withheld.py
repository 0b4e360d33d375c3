"""Score an assimilated source on blocks of its own days that the analysis is not given."""

from typing import Any

import numpy as np
import pandas as pd

from glst.assimilation.analysis import REACH_DAYS
from glst.assimilation.departures import Departures
from glst.assimilation.estimate import LakeYear, analysed, correction
from glst.training.timing import timing_correction

# So many days are withheld in every so many: a cloudy spell for maps, and an outage for other sources.
_OF_MAPS, _OF_SERIES = (4, 17), (10, 41)


def withheld_sums(
    work: LakeYear, lakes: dict[str, slice], source: int, background: np.ndarray
) -> list[dict[str, Any]]:
    """For each lake, with and without observations, the sums of the errors on the source's withheld days.

    `lakes` gives each lake's nodes in the `background` (day, node).
    """
    rows = []
    for lake, nodes in lakes.items():
        evidence, errors = work.evidence(lake), work.errors[lake]
        if (scored := evidence[source]) is None:
            continue
        length, every = _OF_MAPS if scored.operator.is_map else _OF_SERIES
        is_hidden = work.days.to_numpy("datetime64[D]").astype(int) % every < length
        shown = Departures(
            *(np.where(is_hidden, each.dtype.type(np.nan), each) for each in scored.departures)
        )
        evidence[source] = scored._replace(departures=shown)
        given = [each for each in evidence if each and np.isfinite(each.departures.of_groups).any()]
        inner = slice(REACH_DAYS, -REACH_DAYS)
        seen, own, hidden = scored.operator.seen, background[:, nodes].T, is_hidden[inner]
        departures = scored.departures.of_places[:, inner] + timing_correction(seen @ own, errors.timing)
        missed = -departures[:, hidden]
        increment = (
            seen @ correction(analysed(errors, given, work.days), own, errors)[:, hidden] if given else 0
        )
        area = (seen > 0) @ errors.area if scored.operator.is_map else np.ones(seen.shape[0])
        for is_best, error in [(True, missed + increment), (False, missed)]:
            known, values = np.isfinite(error), np.nan_to_num(error)
            sums = {"weight": known, "error": values, "absolute": abs(values), "squared": values**2}
            rows.append(
                {"lake": lake, "is_best": is_best, "n": known.sum()}
                | {name: (area @ each).sum() for name, each in sums.items()}
            )
    return rows


def withheld_scores(sums: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the sums of several years into scores."""
    if not sums:
        return []
    total = pd.DataFrame(sums).groupby(["lake", "is_best"], sort=False).sum().query("n > 0")
    means = total[["squared", "error", "absolute"]].div(total.weight, axis=0)
    scores = {"n": total.n, "rmse": means.squared**0.5, "bias": means.error, "mae": means.absolute}
    return pd.DataFrame(scores).round(4).reset_index().to_dict("records")
