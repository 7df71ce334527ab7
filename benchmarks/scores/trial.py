"""One run of a job, on one split with one seed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyrnn


@dataclass
class Trial:
    data: Path
    split: str
    seed: int
    seconds: float = 0.0

    @staticmethod
    def clock() -> float:
        """On one thread it counts CPU time, which other work on the machine does not inflate."""
        return time.process_time() if pyrnn.get_num_threads() == 1 else time.perf_counter()

    def fit(self, model: Any, *data: Any) -> Any:
        started = self.clock()
        model.set_params(random_state=self.seed).fit(*data)
        self.seconds = self.clock() - started
        return model


Scores = Iterator[tuple[str, float]]
Job = Callable[[Trial], Scores]


def with_defaults(kind: Any, read: Callable[[Path, str], Any], name: str, trial: Trial) -> Scores:
    model = trial.fit(kind(), *read(trial.data / name, "train"))
    yield "accuracy", model.score(*read(trial.data / name, trial.split))
