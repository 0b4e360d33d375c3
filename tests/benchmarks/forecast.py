"""The paper's grid of networks beside plain Keras `fit` calls: python forecast.py STUDY.yaml [SEEDS]

The study file gives the data, the periods and the recipe. A third of the days are hidden, so that the six
fillings differ. glst is timed from a cold cluster, with its filling, compiling and storing. The plain loop is
timed on a sample, without imports or filling, and scaled to the fits and epochs that glst ran.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import CORES

from glst.cluster import connect
from glst.forecast import methods
from glst.forecast.architectures import NETWORKS, build_network
from glst.forecast.cases import Filling, fill_gaps
from glst.forecast.filling import FILLS
from glst.forecast.grid import run_grid
from glst.forecast.settings import Clouds, Study
from glst.forecast.table import clouded, read_table
from glst.training.networks import import_keras


def plain_fit(name, recipe, seed, train, validation):
    """Seconds that do not grow with the epochs, seconds for each further epoch, and the epochs."""
    keras, ends = import_keras(), []
    keras.utils.set_random_seed(seed)
    start = time.perf_counter()
    layers = [keras.layers.GaussianNoise(recipe.noise)] if recipe.noise else []
    network = keras.Sequential(
        [*layers, build_network(keras, methods.ForecastModel(name, recipe).shape(train[0]))]
    )
    averaging = {"use_ema": bool(recipe.averaging), "ema_momentum": recipe.averaging}
    decay = recipe.weight_decay or None
    network.compile(keras.optimizers.Adam(recipe.learning_rate, weight_decay=decay, **averaging), "mae")
    callbacks = [
        *([keras.callbacks.SwapEMAWeights(swap_on_epoch=True)] if recipe.averaging else []),
        keras.callbacks.EarlyStopping(patience=recipe.patience, restore_best_weights=True),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter())),
    ]
    sizes = {"batch_size": recipe.batch, "validation_batch_size": len(validation[0]), "epochs": recipe.epochs}
    network.fit(*train, validation_data=validation, callbacks=callbacks, verbose=0, **sizes)
    network.predict_on_batch(validation[0])
    later = ends[-1] - ends[0]
    return {
        "model": name,
        "fixed": time.perf_counter() - start - later,
        "each_epoch": later / (len(ends) - 1),
        "epochs": len(ends),
    }


def report(label, sample, epochs, at_once, ours):
    costs = pd.DataFrame(sample).groupby("model").mean()
    seconds = (
        costs.fixed * epochs.size() + costs.each_epoch * (epochs.sum() - epochs.size())
    ).sum() / at_once
    unscaled = (epochs.size() * (costs.fixed + costs.each_epoch * (costs.epochs - 1))).sum() / at_once
    print(costs.assign(grid_epochs=epochs.mean()).round(3))
    print(f"If every fit stopped as early as the sample's: {unscaled / ours:.1f} times as fast.")
    print(f"{label}: {seconds:.0f} s, from {len(sample)} fits. glst is {seconds / ours:.1f} times as fast.")


def main(path, seeds=10):
    grid = {"models": [*NETWORKS], "fills": [*FILLS], "seeds": [*range(int(seeds))], "whole_series": False}
    study = Study.read(path).model_copy(update=grid)
    table = clouded(read_table(study)[study.train.first : study.test.last], Clouds(share=0.34))
    prepared = fill_gaps(table, Filling("linear"), [*study.periods.values()], study.months, study.window)
    scales = methods.scales_of(prepared.train, study.recipe)
    pairs = [methods.standardised(each, study.recipe, scales) for each in prepared[:2]]
    with connect(workers=CORES) as client, tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = run_grid(study, table, Path(folder))
        ours = time.perf_counter() - start
        print(f"glst: {done.trained} fits in {ours:.0f} s on {CORES} cores", flush=True)
        epochs = pd.Series([fit.epochs for fit in done.fits.values()])
        epochs = epochs.groupby([cell.method.name for cell in done.fits])
        linear = [fit.epochs for cell, fit in done.fits.items() if cell.filling.method == "linear"]
        print(f"Mean epochs under the sample's filling, linear: {sum(linear) / len(linear):.0f}")
        sample = [client.submit(plain_fit, name, study.recipe, 0, *pairs) for name in NETWORKS]
        report("Plain fits, one process a core", client.gather(sample), epochs, CORES, ours)
    plain_fit("mlp", study.recipe.model_copy(update={"epochs": 2}), 0, *pairs)  # imports
    sample = [plain_fit(name, study.recipe, 0, *pairs) for name in NETWORKS]
    report("Plain fits, one process on all cores", sample, epochs, 1, ours)


if __name__ == "__main__":
    main(*sys.argv[1:])
