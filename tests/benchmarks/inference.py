"""The paper's network: our kernel against ONNX Runtime, JAX, TensorFlow XLA and Keras `predict`.

Each runs in a process of its own, one after another, on the same weights and weather. The others get
their windows ready-made, and both ways to use the cores: their own threads, or a copy a core.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import CORES, best_rate, on_all_cores, quick_model, random_weather

import glst
from glst.cluster import connect
from glst.models import kayastha2023
from glst.models.method import Tile
from glst.training import batches, networks

NODES, DAYS = 64, 2048
BATCH_SIZES = (64, 128, 256, 512, 1024, 2048, 8192, 32768)


def keras_network(parameters, unroll=True):
    network = networks.build(kayastha2023.build_network, 7, 0)
    networks.set_named_weights(network, parameters)
    for layer in network.layers:
        if hasattr(layer, "unroll"):
            layer.unroll = unroll
    return network


def keras_predict(parameters, threads):
    network = keras_network(parameters, unroll=False)
    return lambda x, size: network.predict(x, batch_size=size, verbose=0)


def in_batches(call):
    return lambda x, size: np.concatenate([call(x[at : at + size]) for at in range(0, len(x), size)])


def tensorflow_xla(parameters, threads):
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    network = keras_network(parameters)
    compiled = tf.function(lambda x: network(x, training=False), jit_compile=True)
    return in_batches(lambda x: compiled(x).numpy())


def keras_on_jax(parameters, threads):
    import jax

    network = keras_network(parameters)
    compiled = jax.jit(lambda x: network(x, training=False))
    return in_batches(lambda x: np.asarray(compiled(x)))


def onnx_runtime(parameters, threads):
    """The runtime's own fused LSTM operator, with the batch normalisations folded away."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    def gate_order(matrix):
        i, f, g, o = np.split(matrix, 4, axis=-1)
        return np.concatenate([i, o, f, g], axis=-1).T[None]

    constants = {
        "one": np.array([1]),
        "head": parameters.head_kernel.values,
        "bias": parameters.head_bias.values,
    }
    nodes = [helper.make_node("Transpose", ["x"], ["in0"], perm=[1, 0, 2])]
    for index, units in enumerate(kayastha2023.UNITS):
        layer = kayastha2023.folded_layer(parameters, index)
        constants[f"w{index}"] = gate_order(layer.kernel).astype("f4")
        constants[f"r{index}"] = gate_order(layer.recurrent).astype("f4")
        constants[f"b{index}"] = np.pad(gate_order(layer.bias), [(0, 0), (0, 4 * units)]).astype("f4")
        inputs = [f"{name}{index}" for name in ("in", "w", "r", "b")]
        outputs = [f"all{index}"] if index < 2 else ["", "last"]
        nodes.append(helper.make_node("LSTM", inputs, outputs, hidden_size=units))
        if index < 2:
            nodes.append(helper.make_node("Squeeze", [f"all{index}", "one"], [f"in{index + 1}"]))
    nodes += [
        helper.make_node("MatMul", ["last", "head"], ["sum"]),
        helper.make_node("Add", ["sum", "bias"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "lstm",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 5, 7])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return in_batches(lambda x: session.run(None, {"x": x})[0][0])


RIVALS = {rival.__name__: rival for rival in (onnx_runtime, keras_on_jax, tensorflow_xla, keras_predict)}


def time_rival(name, folder, threads):
    """Print the rate at each batch size. Copies start each size together, on a line from the parent."""
    model = glst.load_model(folder)
    parameters = model.lakes["erie"]
    weather = random_weather(parameters, NODES, DAYS)
    scaler = batches.Scaler(parameters["mean"].values, parameters["spread"].values)
    x = np.ascontiguousarray(batches.windows(scaler.inputs(weather), 5).reshape(-1, 5, 7))
    predict = RIVALS[name](parameters, threads)
    ours = model.method.predictor(parameters, "numba")(Tile(weather, None, None, None))["lst"].ravel()
    for size in BATCH_SIZES if name != "keras_predict" else (2048, 8192, 32768):
        theirs = predict(x, size).ravel() * scaler.spread[-1] + scaler.mean[-1]
        assert np.abs(theirs - ours).max() < 0.005
        print("ready", flush=True)
        input()
        print(json.dumps([size, best_rate(lambda size=size: predict(x, size), len(x), 3)]), flush=True)


def rival_rates(name, folder, copies):
    env = os.environ | {"KERAS_BACKEND": "jax" if name == "keras_on_jax" else "tensorflow"}
    cores = sorted(os.sched_getaffinity(0))
    command = [sys.executable, __file__, name, folder, str(CORES // copies)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    pinning = [["taskset", "-c", str(cores[copy])] if copies > 1 else [] for copy in range(copies)]
    processes = [subprocess.Popen([*pin, *command], env=env, **pipes) for pin in pinning]
    while all([process.stdout.readline() for process in processes]):  # noqa: C419 (every line must be read)
        for process in processes:
            print(file=process.stdin, flush=True)
        results = [json.loads(process.stdout.readline()) for process in processes]
        yield name, copies, results[0][0], sum(rate for _, rate in results)
    assert not any(process.wait() for process in processes), f"{name} failed"


def kernel_rate(model):
    parameters = next(iter(model.lakes.values()))
    predict, weather = (
        model.method.predictor(parameters, "numba"),
        random_weather(parameters, 4 * NODES, DAYS),
    )
    return best_rate(
        lambda: on_all_cores(lambda: predict(Tile(weather, None, None, None))), CORES * weather[..., 0].size
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = str(Path(scratch) / "model")
        with connect(workers=1):
            model = quick_model({"name": "kayastha2023", "max_steps": 200}, glst.great_lakes_mesh(["erie"]))
        glst.save_model(model, folder)
        rows = [row for name in RIVALS for copies in {1, CORES} for row in rival_rates(name, folder, copies)]
    table = pd.DataFrame(rows, columns=["engine", "processes", "batch", "rate"])
    as_in_paper = table.query("engine == 'keras_predict' and processes == 1 and batch == 2048")
    table = pd.concat([table.loc[table.groupby(["engine", "processes"]).rate.idxmax()], as_in_paper])
    ours = kernel_rate(model)
    print(f"glst on {CORES} cores: {ours / 1e3:,.0f} thousand samples a second")
    print(
        table.assign(rate=table.rate / 1e3, glst_is_faster_by=ours / table.rate)
        .round(1)
        .to_string(index=False)
    )


if __name__ == "__main__":
    time_rival(sys.argv[1], sys.argv[2], int(sys.argv[3])) if len(sys.argv) > 1 else main()
