"""Runs exported C on an emulated Cortex-M4, and reports its flash, RAM and instructions.

It needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm. It fails if a self-test does.
"""

import os
import shlex
import subprocess
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import pyrnn
from benchmarks import report
from pyrnn.export.onnx_graph import Graph
from pyrnn.export.onnx_layers import node_attributes, node_weights

MODELS = ("lstm", 1, 20), ("gru", 6, 32), ("lstm", 16, 64)  # cell, inputs, hidden
COMPILE = "arm-none-eabi-gcc -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -O2 -I. --specs=rdimon.specs"
LINK = "-ffunction-sections -fdata-sections -Wl,--gc-sections,--section-start=.vectors=0,--undefined=vectors -lm"
EMULATE = "qemu-system-arm -M mps2-an386 -nographic -semihosting -icount shift=0 -kernel a.out"
PEER_OPTIONS = "--fp32-accumulation-strategy simple --large-temp-threshold 0 --large-weight-threshold 0"
STEP = "__attribute__((noipa)) static void step(const float *input, float *output)"
NOTHING = f"static int check(void) {{ return 0; }}\n{STEP} {{ *output = *input; }}"


class Cost(NamedTuple):
    flash: int  # bytes
    ram: int  # bytes, with the stack
    instructions: int  # a step
    output: float


def measure(contestant: str, inputs: int) -> Cost:
    Path("contestant.h").write_text(f"enum {{ INPUTS = {inputs} }};\n{contestant}\n")
    _run(f"{COMPILE} {shlex.quote(str(Path(__file__).with_name('cortex_m4.c')))} {LINK}")
    text, data, zeros = map(int, _run("arm-none-eabi-size a.out").splitlines()[1].split()[:3])
    instructions, stack, output = map(int, _run(EMULATE).split())
    return Cost(text + data, data + zeros + stack, instructions, output / 1e6)


def ours(model: Any, inputs: int) -> Cost:
    model.to_c("net.h", name="net")
    opening = '#include "net.h"\nstatic net_state state;\n'
    step = f"{STEP} {{ net_step(&state, input, output); }}"
    measure(f"{opening}static int check(void) {{ return net_self_test(&state); }}\n{step}", inputs)
    return measure(f"{opening}static int check(void) {{ net_reset(&state); return 0; }}\n{step}", inputs)


def peers(model: Any, inputs: int, command: str) -> Cost:
    """The generator gets what suits it best: one step of fixed sizes, in float32, with ONNX's own recurrent node."""
    predictor, graph = model._fitted, Graph()
    op, layer, scaler, target = graph.op, predictor.network.layers, predictor.inputs.leading, predictor.head.scaler
    names, shape = "hc"[: len(layer.state_sizes)], [1, 1, layer.hidden_size]
    x = op(
        "Mul",
        op("Sub", graph.input("x", np.float32, [1, 1, inputs]), np.float32(scaler.mean)),
        np.float32(scaler.factors),
    )
    states = [graph.input(name, np.float32, shape) for name in names]
    attributes = node_attributes(layer)
    del attributes["direction"]  # the generator's GRU takes only the default, and only unnamed
    _, *after = graph.node(layer.cell.upper(), [x, *node_weights(layer, 0), "", *states], 1 + len(names), **attributes)
    y = op("Add", op("MatMul", after[0], predictor.dense.weight.data.T), predictor.dense.bias.data)
    graph.output("y", op("Add", op("Mul", y, np.float32(target.scale)), np.float32(target.mean)), np.float32, [1, 1, 1])
    for name, state in zip(names, after, strict=True):
        graph.output(f"next_{name}", state, np.float32, shape)
    graph.save("peer.onnx", {})
    _run(f"{command} compile peer.onnx peer.c --model-name peer {PEER_OPTIONS}")
    arguments = ["input", *(f"states[turn][{i}]" for i in range(len(names))), "output"]
    arguments += [f"states[!turn][{i}]" for i in range(len(names))]
    return measure(
        f'#include "peer.c"\nstatic float states[2][{len(names)}][{layer.hidden_size}];\nstatic int turn;\n'
        "static int check(void) { return 0; }\n"
        f"{STEP} {{ peer({', '.join(f'(void *){each}' for each in arguments)}); turn = !turn; }}",
        inputs,
    )


def _run(command: str) -> str:
    return subprocess.run(shlex.split(command), check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="COMMAND", help="that runs emx-onnx-cgen, to race its code too")
    peer, rows = parser.parse_args().peer, []
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for cell, inputs, hidden in MODELS:
            X = np.random.default_rng(0).normal(size=(64, 20, inputs))
            model = pyrnn.ManyToMany(task="regression", cell=cell, hidden_size=hidden, epochs=20, random_state=0)
            model.fit(X, X[:, :, 0].cumsum(axis=1))
            costs = {"pyrnn": ours(model, inputs), "pyrnn, int8": ours(model.with_precision("int8"), inputs)}
            if peer:
                costs["emx-onnx-cgen"] = peers(model, inputs, peer)
                np.testing.assert_allclose(costs["emx-onnx-cgen"].output, costs["pyrnn"].output, atol=1e-4)
            harness = measure(NOTHING, inputs)
            for name, cost in costs.items():
                added = (f"{own - base:,}" for own, base in zip(cost[:3], harness[:3], strict=True))
                rows.append([f"{cell.upper()} {inputs}, {hidden}", name, *added])
    report.table("A step on a Cortex-M4", ["model: I, H", "code", "flash, bytes", "RAM, bytes", "instructions"], rows)


if __name__ == "__main__":
    main()
