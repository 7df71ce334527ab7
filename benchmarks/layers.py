"""One layer against the fastest peer on each shape."""

from argparse import Namespace

from benchmarks import report
from benchmarks.problem import MODES, Contestant, Problem, Shape
from benchmarks.process import isolated
from benchmarks.race import race
from benchmarks.report import Record

SHAPES = (
    Shape(1, 200, 32, 64),
    Shape(1, 100, 256, 256),
    Shape(8, 500, 1, 40),
    Shape(32, 50, 16, 32),
    Shape(32, 100, 64, 128),
    Shape(32, 60, 50, 100, "ragged"),
    Shape(32, 40, 100, 128, "ragged", bidirectional=True),
    Shape(64, 100, 128, 256),
    Shape(64, 50, 512, 512),
)


def run(threads: int, options: Namespace) -> list[Record]:
    return [record for mode in MODES for record in isolated(threads, _grid, mode, threads, options.cells)]


def _grid(mode: str, threads: int, cells: list[str]) -> list[Record]:
    problems = ([Problem(cell, shape, mode, threads) for cell in cells] for shape in SHAPES)
    grid = [[race(problem, _peers(problem)) for problem in row] for row in problems]
    report.table(
        f"Layer {mode} {report.on(threads)}: speed-up over the fastest peer",
        ["B, T, I, H", *map(str.upper, cells)],
        (
            [shape, *(f"{report.times(record['speedup'])} {record['peer']}" for record in row)]
            for shape, row in zip(SHAPES, grid, strict=True)
        ),
    )
    records = [record for row in grid for record in row]
    report.summary("Speed-up", [record["speedup"] for record in records])
    return records


def _peers(problem: Problem) -> dict[str, Contestant]:
    from benchmarks.contestants import jax_scan, onnx_engines, pytorch  # only once the process is prepared for them

    trainers = pytorch.variants(problem) | {"JAX": jax_scan.enter}
    engines = {"ONNX Runtime": onnx_engines.enter_onnx_runtime, "OpenVINO": onnx_engines.enter_openvino}
    return trainers if problem.training else trainers | engines
