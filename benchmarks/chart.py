"""Draws the README's chart from the results of `python -m benchmarks jobs --json FILE`."""

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks import report
from benchmarks.report import Record

COLOURS = {"fit": "#1f5fa8", "predict": "#f0a030"}
THICKNESS = 0.38


def draw(jobs: list[Record], cpu: str) -> Figure:
    """Shows the runs with the most threads."""
    threads = max(job["threads"] for job in jobs)
    jobs = [job for job in jobs if job["threads"] == threads]
    figure = Figure(figsize=(6.4, 3.2), dpi=130, layout="constrained")
    axes, places = figure.subplots(), np.arange(len(jobs))
    for shift, (stage, colour) in zip((-THICKNESS / 2, THICKNESS / 2), COLOURS.items(), strict=True):
        bars = axes.barh(places + shift, [job["speedup"][stage] for job in jobs], THICKNESS, color=colour, label=stage)
        axes.bar_label(bars, fmt="%.1fx", padding=3, fontsize=8)
    axes.axvline(1, color="0.25", linewidth=0.8, linestyle="--")
    axes.set_xticks([1], ["peer"])
    axes.set_yticks(places, [job["job"] for job in jobs])
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.03)
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    figure.suptitle(f"Speed-up over the faster of PyTorch and JAX {report.on(threads)} ({cpu})", fontsize=10)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file")
    parser.add_argument("image", type=Path, help="where to write the chart")
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    if not results.get("jobs"):
        parser.error(f"{options.results} holds no jobs; run `python -m benchmarks jobs --data FOLDER --json FILE`")
    draw(results["jobs"], results["machine"]["CPU"]).savefig(options.image)


if __name__ == "__main__":
    main()
