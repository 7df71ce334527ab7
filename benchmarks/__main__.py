"""Measures speed and memory, and prints Markdown tables. Needs Linux, an idle machine and the benchmark extra."""

import json
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from benchmarks import (
    crf,
    deployed,
    extremes,
    jobs,
    layers,
    memory,
    modern,
    peak,
    precisions,
    report,
    streams,
    sweep,
    text,
    transcription,
)
from benchmarks.composed import parts, training
from benchmarks.problem import GATES

# A section's tables, and the thread counts it runs on by default.
SECTIONS = {
    "layers": ([layers.run], [1, 2]),
    "modern": ([modern.run], [1]),
    "jobs": ([jobs.run], [2]),
    "composed": ([training.run], [2]),
    "parts": ([parts.run], [2]),
    "crf": ([crf.run], [1, 2]),
    "ctc": ([transcription.run_ctc], [2]),
    "transcriber": ([transcription.run_epochs, transcription.run_hours], [2]),
    "text": ([text.run], [2]),
    "memory": ([memory.run], [2]),
    "peak": ([peak.run], [1, 2]),
    "sweep": ([sweep.run, extremes.run], [2]),
    "streams": ([streams.run, deployed.run_steps], [1]),
    "keras": ([deployed.run_keras], [1]),
    "precisions": ([precisions.run], [1]),
}


def count(given: str) -> int:
    if int(given) < 1:
        raise ArgumentTypeError(f"must be at least 1, got {given}")
    return int(given)


def parse(cores: int) -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("section", nargs="?", choices=[*SECTIONS, "all"], default="all")
    add("--data", type=Path, metavar="FOLDER", help="the data sets, laid out as benchmarks/datasets.py says")
    add("--threads", type=count, nargs="+", metavar="N", help="by default each section has its own")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    add("--cells", nargs="+", choices=GATES, default=list(GATES), help="wherever layers are measured; default: all")
    add("--jobs", nargs="+", choices=jobs.JOBS, default=list(jobs.JOBS), metavar="JOB", help="any of: %(choices)s")
    add("--seeds", type=count, default=1, metavar="N", help="how many seeds each job is run with (default: 1)")
    add("--cases", type=count, default=100, metavar="N", help="how many layers the sweep draws (default: 100)")
    add("--seed", type=int, default=0, help="of the sweep's draws (default: 0)")
    options = parser.parse_args()
    if max(options.threads or [1]) > cores:
        parser.error(f"--threads cannot exceed the {cores} cores that this process may use")
    needed = options.jobs if options.data and options.section in ("jobs", "precisions", "all") else []
    if missing := [name for name in needed if not (options.data / name).is_dir()]:
        parser.error(f"{options.data} has no folder for {', '.join(missing)}; add them, or choose with --jobs")
    return options


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    options, machine = parse(cores), report.machine()
    report.table("Machine", list(machine), [machine.values()])
    results: dict[str, Any] = {"machine": machine}
    for name in SECTIONS if options.section == "all" else [options.section]:
        runs, usual = SECTIONS[name]
        counts = options.threads or sorted({min(threads, cores) for threads in usual})
        results[name] = [record for threads in counts for run in runs for record in run(threads, options)]
        if options.json:  # after each section, so that an interrupted run keeps what it has
            options.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
