"""Training the paper's network: `glst.train` from lazy grids, against plain `fit` on arrays in memory.

glst's time is the whole call on a fresh cluster: reading, importing Keras, compiling and validating.
Plain `fit` is timed after a first epoch has compiled it.
"""

import time

import numpy as np
from common import CORES, best_rate

import glst
from glst.cluster import connect
from glst.demo import synthetic_target
from glst.sources.synthetic import synthetic_weather

# The default budget, with early stopping off.
PERIOD, STEPS, BATCH = "2011/2020", 4000, 2048


def ours(lakes):
    mesh = glst.great_lakes_mesh(lakes)
    weather, target = synthetic_weather(PERIOD), synthetic_target(mesh, PERIOD)
    settings = {"name": "kayastha2023", "max_steps": STEPS, "patience": STEPS}
    with connect(workers=CORES):
        start = time.perf_counter()
        model = glst.train(weather, target, mesh, PERIOD, model=settings)
        return BATCH * model.loss_curves.groupby("lake").step.max().sum() / (time.perf_counter() - start)


def plain():
    import keras

    layers = [keras.Input((5, 7))]
    for units in (32, 16):
        layers += [keras.layers.LSTM(units, return_sequences=True)]
        layers += [keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)]
    network = keras.Sequential([*layers, keras.layers.LSTM(8), keras.layers.Dense(1)])
    network.compile(keras.optimizers.Adam(0.001), "mse")
    x = np.random.default_rng(0).standard_normal((300 * BATCH, 5, 7), np.float32)
    return best_rate(lambda: network.fit(x, x[:, -1, :1], batch_size=BATCH, verbose=0), len(x), 3)


if __name__ == "__main__":
    rates = {"five lakes": ours(None), "one lake": ours(["erie"])}
    baseline = plain()
    print(f"plain fit on {CORES} cores: {baseline / 1e3:.0f} thousand samples a second")
    for case, rate in rates.items():
        print(f"glst, {case}: {rate / 1e3:.0f} thousand, {rate / baseline:.2f}x")
