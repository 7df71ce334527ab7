"""What a long frame costs a default Forecaster: python -m benchmarks.many_series [SERIES]"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import pyrnn
from benchmarks.memory import MIB, peak_added_by

DAYS = 100


def made_up_sales(series: int) -> pd.DataFrame:
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=DAYS)
    rates = np.outer(rng.uniform(5, 100, series), np.where(days.day_of_week < 5, 1, 1.3))
    sales = rng.poisson(rates).ravel().astype(float)
    return pd.DataFrame({"unique_id": np.repeat(np.arange(series), DAYS), "ds": np.tile(days, series), "y": sales})


def fit_predict_and_save(frame: pd.DataFrame) -> None:
    model = pyrnn.Forecaster(horizon=7, random_state=0).fit(frame)
    model.predict()
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", nargs="?", type=int, default=100_000)
    frame = made_up_sales(parser.parse_args().series)
    started, cpu_started = time.perf_counter(), time.process_time()
    added, size = peak_added_by(lambda: fit_predict_and_save(frame)), frame.memory_usage().sum()
    print(f"{len(frame):,} rows: {time.perf_counter() - started:.1f} s, {time.process_time() - cpu_started:.1f} CPU s")
    print(f"it adds {added / MIB:.0f} MiB at its peak to the frame's {size / MIB:.0f} MiB")


if __name__ == "__main__":
    main()
