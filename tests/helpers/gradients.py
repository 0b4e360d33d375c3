"""Compares fused training with Keras's own. As a script, it prints the backend and the differences."""

import json

import numpy as np

from glst.kernels import tape
from glst.kernels.cell import Layer
from glst.kernels.lanes import LANES
from glst.models import kayastha2023
from glst.training import correctors, networks, trainer


def stack(keras, shape, seed):
    """LSTMs with these units, trained by plain gradient descent at a rate of 1: a step is the gradient."""
    days, units, every_day, dropout = shape
    x = inputs = keras.Input((days, 3))
    for index, count in enumerate(units):
        is_last = index == len(units) - 1
        x = keras.layers.LSTM(count, return_sequences=every_day or not is_last, name=f"lstm{index}")(x)
        if not is_last:
            norm = keras.layers.BatchNormalization(momentum=0.5, name=f"norm{index}")
            x = keras.layers.Dropout(dropout, seed=index)(norm(x))
    network = keras.Model(inputs, keras.layers.Dense(1, name="head")(x))
    rng = np.random.default_rng(seed)  # Keras's own seed is global, and a worker's other threads move it
    for each in network.trainable_variables:
        each.assign(rng.normal(each.name == "gamma", 0.4, each.shape))
    network.compile(keras.optimizers.SGD(1.0), "mse")
    return network


def masks_of(dropout, samples, days, units):
    """The factors (sample, day, unit) that the kernels apply in place of this layer, at its first step."""
    padded, lstm = units + units % 2, Layer(*(np.zeros((rows, 4 * units)) for rows in (1, units, 1)))
    layer = tape.layer_pass(
        tape.Stage(lstm, dropout=dropout.rate), samples, days, 1, is_first=True, is_last=False
    )
    layer.seed[:] = dropout.seed_generator.state.numpy()
    masks = np.zeros((-(-samples // LANES), days, padded, LANES), np.float32)
    for tile, day in np.ndindex(masks.shape[:2]):
        tape.dropout_mask(layer, tile, day, masks[tile, day])
    return masks.transpose(0, 3, 1, 2).reshape(-1, days, padded)[:samples, :, :units]


def with_the_same_masks(keras, network, samples):
    """The same layers and weights, with each dropout replaced by the kernels' masks."""
    x = inputs = keras.Input(network.input_shape[1:], batch_size=samples)
    for layer in network.layers[1:]:
        is_dropout = isinstance(layer, keras.layers.Dropout) and layer.rate
        x = x * masks_of(layer, samples, *x.shape[1:]) if is_dropout else layer(x)
    same = keras.Model(inputs, x)
    same.compile(type(network.optimizer).from_config(network.optimizer.get_config()), network.loss)
    return same


def values_of(network):
    return {name: each.numpy() for name, each in networks.named_variables(network).items()}


def difference(design, block, reference):
    """How far our change of each variable is from Keras's, relative to the largest of Keras's changes."""
    before = values_of(reference)
    ours = trainer.train_steps(design, trainer.initial_state(design, 0), [block], threads=2)
    losses = []
    for batch in zip(*block, strict=True):
        reference.reset_metrics()
        losses.append(reference.train_on_batch(*batch))
    errors = [
        np.abs(ours.weights[name] - after).max() / np.abs(after - before[name]).max()
        for name, after in values_of(reference).items()
    ]
    return float(max(*errors, abs(ours.loss / np.mean(losses) - 1)))


def of_stack(shape, samples, is_fused=True):
    rng, (days, _, every_day, _) = np.random.default_rng(0), shape
    x = rng.standard_normal((1, samples, days, 3), "f4")
    y = 1 + rng.standard_normal((1, samples, *([days, 1] if every_day else [1])), "f4")
    reference = networks.build(with_the_same_masks, networks.build(stack, shape, 0), samples)
    return difference(trainer.NetworkDesign(stack, shape, is_fused), (x, y), reference)


def of_hybrid():
    """Several steps, with the schedule, the clipping, the weight decay and the weights of the samples."""
    rng, shape = np.random.default_rng(0), correctors.CorrectorShape(4, 6, 12)
    x = rng.standard_normal((6, 48, 60, 4), "f4")
    block = x, 3 + x[..., :1], (rng.random(x.shape[:3]) < 0.6).astype("f4")
    design = trainer.NetworkDesign(correctors.build_network, shape)
    return difference(design, block, networks.build(correctors.build_network, shape, 0))


CASES = {
    "the paper's layers": lambda: of_stack((5, kayastha2023.UNITS, False, 0.2), 600),
    "odd units on every day": lambda: of_stack((47, (5, 3), True, 0.3), 37),
    "one sample and one unit": lambda: of_stack((2, (1,), False, 0.0), 1),
    "Keras's own layers, as on a GPU": lambda: of_stack((4, (5, 3), False, 0.0), 37, is_fused=False),
    "hybrid": of_hybrid,
}


def difference_in(case):
    return CASES[case]()


if __name__ == "__main__":
    print(
        json.dumps([networks.import_keras().backend.backend(), {case: difference_in(case) for case in CASES}])
    )
