"""One framework training one network on one core, with its batches ready. `training.py` runs this script.

It compiles, prints a line, and waits for one, so that all cores are timed together. Then it prints its rate.
"""

import os
import sys
import time
from itertools import pairwise

import numpy as np

STEPS = 25
SECONDS = 3
BATCHES = {"paper": ((2048, 5, 7), (2048, 1)), "hybrid": ((48, 256, 12), (48, 256, 1))}


def in_keras(name, x, y, options):
    import keras

    if name == "paper":
        layers = []
        for units in (32, 16):
            layers += [keras.layers.LSTM(units, return_sequences=True, unroll="unrolled" in options)]
            layers += [keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)]
        layers += [keras.layers.LSTM(8, unroll="unrolled" in options)]
        optimizer = keras.optimizers.Adam(0.001)
    else:
        layers = [keras.layers.LSTM(16, return_sequences=True, unroll="unrolled" in options)]
        optimizer = keras.optimizers.AdamW(0.01, 0.5, global_clipnorm=1.0)
    network = keras.Sequential([keras.Input(x.shape[2:]), *layers, keras.layers.Dense(1)])
    network.compile(optimizer, "mse", jit_compile="xla" in options or "jax" in options)
    samples, targets = np.concatenate([*x] * 4), np.concatenate([*y] * 4)

    def by_batch():
        for batch in zip(x, y, strict=True):
            network.train_on_batch(*batch)
        return len(x)

    def by_fit():
        network.fit(samples, targets, batch_size=x.shape[1], shuffle=False, verbose=0)
        return 4 * len(x)

    return [by_batch, by_fit]


def in_pytorch(name, x, y):
    import torch
    from torch import nn

    torch.set_num_threads(1)

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            widths = [x.shape[3], *([32, 16, 8] if name == "paper" else [16])]
            self.lstms = nn.ModuleList(nn.LSTM(*pair) for pair in pairwise(widths))
            self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:-1])
            self.head = nn.Linear(widths[-1], 1)

        def forward(self, days):
            for lstm, norm in zip(self.lstms, self.norms, strict=False):
                days = lstm(days)[0]
                days = nn.functional.dropout(norm(days.flatten(0, 1)).view(days.shape), 0.2)
            days = self.lstms[-1](days)[0]
            return self.head(days[-1] if name == "paper" else days)

    network = Network()
    optimizer = torch.optim.AdamW(network.parameters(), 0.001, fused=True)
    # PyTorch is quickest with the days first.
    inputs = torch.from_numpy(x.swapaxes(1, 2).copy())
    targets = torch.from_numpy(y if name == "paper" else y.swapaxes(1, 2).copy())

    def train():
        for days, wanted in zip(inputs, targets, strict=True):
            optimizer.zero_grad()
            nn.functional.mse_loss(network(days), wanted).backward()
            if name == "hybrid":
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
        return len(x)

    return [train]


def in_glst(name, x, y):
    """With its batches ready, as the peers have them."""
    from glst.models import kayastha2023
    from glst.training import correctors, trainer

    design, block = trainer.NetworkDesign(kayastha2023.build_network, 7), (x, y)
    if name == "hybrid":
        design = trainer.NetworkDesign(correctors.build_network, correctors.CorrectorShape(12, 16, 250))
        block = x, y, np.ones(y.shape[:3], np.float32)
    state = trainer.initial_state(design, 0)

    def train():
        trainer.train_steps(design, state, [block] * 2)
        return 2 * len(x)

    return [train]


def steps_per_second(train):
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        steps += train()
    return steps / (time.perf_counter() - start)


if __name__ == "__main__":
    core, name, *options = sys.argv[1:]
    os.sched_setaffinity(0, [int(core)])
    os.environ |= {"TF_NUM_INTEROP_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    os.environ["KERAS_BACKEND"] = "jax" if "jax" in options else "tensorflow"
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((STEPS, *shape), np.float32) for shape in BATCHES[name])
    if "pytorch" in options:
        ways = in_pytorch(name, x, y)
    else:
        ways = in_glst(name, x, y) if "glst" in options else in_keras(name, x, y, options)
    for way in ways:
        way()
    print("compiled", flush=True)
    input()
    print(max(map(steps_per_second, ways)), flush=True)
