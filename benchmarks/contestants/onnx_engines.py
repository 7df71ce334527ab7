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


def _weights(problem: Problem) -> dict[str, Array]:
    order = GATE_ORDER[problem.cell]

    def stacked(name: str) -> Array:
        directions = np.stack([problem.weights[f"{name}_l0{suffix}"] for suffix in problem.suffixes])
        gates = np.split(directions, len(order), axis=1)
        return np.concatenate([gates[place] for place in order], axis=1)

    return {
        "u": stacked("weight_ih"),
        "w": stacked("weight_hh"),
        "b": np.hstack([stacked("bias_ih"), stacked("bias_hh")]),
    }


def _model(problem: Problem, inputs: dict[str, Array]) -> bytes:
    make, shape, weights = onnx.helper, problem.shape, _weights(problem)
    x, *lengths = inputs
    node = make.make_node(
        problem.cell.upper(),
        [x, *weights, *lengths],
        ["y"],
        hidden_size=shape.hidden,
        direction="bidirectional" if shape.bidirectional else "forward",
        linear_before_reset=1 if problem.cell == "gru" else None,
    )
    y_shape = shape.time, len(problem.suffixes), shape.batch, shape.hidden
    graph = make.make_graph(
        [node],
        problem.cell,
        [make.make_tensor_value_info(n, make.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in inputs.items()],
        [make.make_tensor_value_info("y", onnx.TensorProto.FLOAT, y_shape)],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return make.make_model_gen_version(graph, opset_imports=[make.make_opsetid("", 17)]).SerializeToString()
