"""A stream's latency: one step from Python beside ONNX Runtime's best such call, and a block in native code."""

from argparse import Namespace
from functools import partial
from itertools import cycle, product
from time import perf_counter_ns
from typing import Any

import numpy as np

import pyrnn
from benchmarks import report
from benchmarks.problem import noise
from benchmarks.process import isolated
from benchmarks.report import Record
from benchmarks.timing import Call, fastest
from pyrnn.native import Array
from pyrnn.nn.recurrent import CELLS, Layer

STEPPED = ((16, 16), (32, 32), (32, 64))  # inputs, hidden
BLOCKS = ((1, 20), (1, 40), (32, 64))
CALLS, BLOCK_STEPS = 200, 2048


def run(threads: int, options: Namespace) -> list[Record]:
    return isolated(1, _measure)


def _measure() -> list[Record]:
    steps = [_race(cell, *sizes) for cell, sizes in product(("lstm", "gru"), STEPPED)]
    report.table(
        "One step from Python",
        ["cell", "I, H", "pyrnn", "99.9th percentile", "ONNX Runtime", "99.9th percentile", "speed-up"],
        (
            [
                r["cell"].upper(),
                r["sizes"],
                *map(report.duration, (*r["pyrnn"], *r["ONNX Runtime"])),
                report.times(r["speedup"]),
            ]
            for r in steps
        ),
    )
    report.summary("Speed-up", [record["speedup"] for record in steps])
    blocks: list[Record] = []
    for inputs, hidden in BLOCKS:
        call = partial(pyrnn.LSTM(inputs, hidden).stream().run, noise(BLOCK_STEPS, inputs))
        blocks.append({"sizes": f"{inputs}, {hidden}", "seconds": fastest({0: call})[0] / BLOCK_STEPS})
    report.table(
        "An LSTM's `stream.run`", ["I, H", "a step"], ([b["sizes"], report.duration(b["seconds"])] for b in blocks)
    )
    return steps + blocks


def _race(cell: str, inputs: int, hidden: int) -> Record:
    layer, x = CELLS[cell](inputs, hidden, random_state=0), noise(inputs)
    calls: dict[str, Call] = {"pyrnn": partial(layer.stream().step, x), **_onnx_steps(layer, x)}
    for _ in range(3):  # more than one step, so that the state is checked too
        outputs = [np.array(call()).ravel() for call in calls.values()]
        np.testing.assert_allclose(outputs[1:], outputs[:1] * (len(calls) - 1), atol=1e-5)
    seconds = fastest({name: partial(_repeat, call) for name, call in calls.items()})
    peer = min(seconds.keys() - {"pyrnn"}, key=seconds.__getitem__)
    ours, theirs = ((seconds[name] / CALLS, _slowest_thousandth(calls[name])) for name in ("pyrnn", peer))
    return {
        "cell": cell,
        "sizes": f"{inputs}, {hidden}",
        "pyrnn": ours,
        "ONNX Runtime": theirs,
        "speedup": theirs[0] / ours[0],
    }


def _onnx_steps(layer: Layer, x: Array) -> dict[str, Call]:
    """A graph of the one recurrent node with fixed sizes, called plainly and with its buffers bound in advance."""
    import onnx
    import onnxruntime

    from benchmarks.contestants.onnx_engines import recurrent_node

    states = ["h", "c"][: 1 + (layer.cell == "lstm")]
    shapes = {"x": (1, 1, layer.input_size)} | dict.fromkeys(
        [*states, *(f"next_{s}" for s in states)], (1, 1, layer.hidden_size)
    )
    typed = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    settings, nexts = onnxruntime.SessionOptions(), list(shapes)[1 + len(states) :]
    settings.intra_op_num_threads = 1
    model = recurrent_node(
        layer.cell, layer.state_dict(), typed[: -len(states)], typed[-len(states) :], ["", *states], ["", *nexts]
    )
    session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    feed = {"x": x.reshape(shapes["x"])} | {name: np.zeros(shapes[name], "f4") for name in states}

    def plain() -> Any:
        feed.update(zip(states, session.run(nexts, feed), strict=True))
        return feed["h"]

    buffers = [[np.zeros(shapes["h"], "f4") for _ in states] for _ in range(2)]
    bindings = []
    for before, after in (buffers, buffers[::-1]):
        binding = session.io_binding()
        for name, array in zip(["x", *states], [feed["x"], *before], strict=True):
            binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        for name, array in zip(nexts, after, strict=True):
            binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        bindings.append((binding, after[0]))
    turns = cycle(bindings)

    def bound() -> Any:
        binding, h = next(turns)
        session.run_with_iobinding(binding)
        return h

    return {"plain": plain, "bound": bound}


def _repeat(call: Call) -> None:
    for _ in range(CALLS):
        call()


def _slowest_thousandth(call: Call) -> float:
    """In seconds, with the cost of reading the clock."""
    times = []
    for _ in range(50_000):
        start = perf_counter_ns()
        call()
        times.append(perf_counter_ns() - start)
    return float(np.quantile(times, 0.999)) / 1e9
