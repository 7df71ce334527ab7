"""ONNX Runtime and OpenVINO, on a graph of one recurrent node whose sizes are all fixed. Inference only."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
import openvino

from benchmarks.problem import Entry, Problem, time_major
from pyrnn.native import Array

GATE_ORDER = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}  # ONNX's gates, by their places in PyTorch


def enter_onnx_runtime(problem: Problem) -> Entry:
    settings, inputs = onnxruntime.SessionOptions(), _inputs(problem)
    settings.intra_op_num_threads = problem.threads
    session = onnxruntime.InferenceSession(_model(problem, inputs), settings, ["CPUExecutionProvider"])
    return _entry(problem, partial(session.run, None, inputs))


def enter_openvino(problem: Problem) -> Entry:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": problem.threads,
        "INFERENCE_PRECISION_HINT": "f32",  # its default is bfloat16 where the CPU has it
    }
    runtime, inputs = openvino.Core(), _inputs(problem)
    compiled = runtime.compile_model(runtime.read_model(_model(problem, inputs)), "CPU", settings)
    return _entry(
        problem, partial(compiled.create_infer_request().infer, inputs, share_inputs=True, share_outputs=True)
    )


def _entry(problem: Problem, run: Callable[[], Any]) -> Entry:
    return Entry(run, lambda: {"y": run()[0].transpose(2, 0, 1, 3).reshape(problem.dy.shape)})


def _inputs(problem: Problem) -> dict[str, Array]:
    return {"x": time_major(problem.x)} | ({"lengths": problem.lengths.astype(np.int32)} if problem.ragged else {})


def _model(problem: Problem, inputs: dict[str, Array]) -> bytes:
    make, shape = onnx.helper, problem.shape
    typed = [make.make_tensor_value_info(n, make.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in inputs.items()]
    y_shape = shape.time, len(problem.suffixes), shape.batch, shape.hidden
    y = make.make_tensor_value_info("y", onnx.TensorProto.FLOAT, y_shape)
    return recurrent_node(problem.cell, problem.weights, typed, [y], list(inputs)[1:], ["y"])


def recurrent_node(
    cell: str, weights: dict[str, Array], inputs: list[Any], outputs: list[Any], extras: list[str], results: list[str]
) -> bytes:
    """A model of one node, from weights under PyTorch's names. `extras` names the node's inputs after the bias."""
    make, order = onnx.helper, GATE_ORDER[cell]
    suffixes = ["", "_reverse"][: 1 + ("weight_ih_l0_reverse" in weights)]

    def stacked(name: str) -> Array:
        gates = np.split(np.stack([weights[f"{name}_l0{suffix}"] for suffix in suffixes]), len(order), axis=1)
        return np.concatenate([gates[place] for place in order], axis=1)

    arrays = {
        "u": stacked("weight_ih"),
        "w": stacked("weight_hh"),
        "b": np.hstack([stacked("bias_ih"), stacked("bias_hh")]),
    }
    node = make.make_node(
        cell.upper(),
        ["x", *arrays, *extras],
        results,
        hidden_size=arrays["w"].shape[2],
        direction="bidirectional" if len(suffixes) == 2 else "forward",
        linear_before_reset=1 if cell == "gru" else None,
    )
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = make.make_graph([node], cell, inputs, outputs, constants)
    return make.make_model_gen_version(graph, opset_imports=[make.make_opsetid("", 17)]).SerializeToString()
