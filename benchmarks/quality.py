"""How good the models are on real data: python -m benchmarks.quality --data FOLDER [--split dev] [JOB ...]

Settings are chosen with `--split dev`. datasets.py describes the folder.
"""

import argparse
from pathlib import Path

import numpy as np

import pyrnn
from benchmarks.scores import cells, entities, forecasting, images, sensors, signals, text, topics, transcription
from benchmarks.scores.trial import Trial

JOBS = (
    topics.JOBS
    | text.JOBS
    | entities.JOBS
    | signals.JOBS
    | transcription.JOBS
    | images.JOBS
    | sensors.JOBS
    | forecasting.JOBS
    | cells.JOBS
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown jobs: {sorted(unknown)}")
    pyrnn.show_config()
    for name in arguments.jobs or JOBS:
        trials = [Trial(arguments.data, arguments.split, seed) for seed in range(arguments.seeds)]
        runs = [dict(JOBS[name](trial)) for trial in trials]
        scores = [f"{label} {np.mean(v := [run[label] for run in runs]):.4f} ± {np.std(v):.4f}" for label in runs[0]]
        print(f"{name}: {', '.join(scores)}; fit {np.mean([trial.seconds for trial in trials]):.1f} s", flush=True)


if __name__ == "__main__":
    main()
