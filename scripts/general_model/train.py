"""Train the general model on all the lakes, write the file that glst ships, and score it on unseen lakes.

    GLST_TEST_DATA=... python scripts/general_model/train.py

It takes some minutes, and needs about 3 GB for each core. The design was chosen on folds 0 and 1 alone.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations

import numpy as np
from calibration import Errors, calibrated, errors_of_all_kinds
from fitting import NETWORKS, fit_model
from lakes import FOLDS, read_lakes
from scoring import print_scores

from glst.models.general.shipped import FILE, Shipped

type Fit = tuple[dict[str, np.ndarray], dict[int, list[Errors]]]


def fit_without(folds: tuple[int, ...]) -> Fit:
    """A model that has not seen these folds, and its errors in each of them."""
    lakes = read_lakes()
    # A model without two folds only calibrates the interval of a scored one, so it can be smaller.
    arrays = fit_model(lakes.at(~np.isin(lakes.fold, folds)), NETWORKS if len(folds) < 2 else 1)
    return arrays, {
        fold: errors_of_all_kinds(lakes.at(lakes.fold == fold), Shipped.of(arrays)) for fold in folds
    }


def with_interval(fits: dict[tuple[int, ...], Fit], unseen: tuple[int, ...]) -> dict[str, np.ndarray]:
    """The model without the `unseen` folds. Each other fold calibrates it, by a model that lacks both."""
    others = [fold for fold in range(FOLDS) if fold not in unseen]
    errors = [each for fold in others for each in fits[tuple(sorted({*unseen, fold}))][1][fold]]
    return fits[unseen][0] | calibrated(errors)


if __name__ == "__main__":
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1")
    left_out = [folds for count in range(3) for folds in combinations(range(FOLDS), count)]
    with ProcessPoolExecutor() as pool:
        fits = dict(zip(left_out, pool.map(fit_without, left_out), strict=True))
    np.savez_compressed(FILE, **with_interval(fits, ()))
    print_scores(read_lakes(), [Shipped.of(with_interval(fits, (fold,))) for fold in range(FOLDS)])
