"""Shows how training goes: a bar in a terminal or notebook, and plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Progress:
    """Shows nothing."""

    epochs = 0

    def advance(self, done: float) -> None:
        """`done` is the share of the run that is over."""

    def end_epoch(self, record: dict[str, float]) -> None:
        pass


class Bar(Progress):
    def __init__(self, bar: Any, epochs: int) -> None:
        self.bar, self.epochs = bar, epochs

    def advance(self, done: float) -> None:
        self.bar.update(min(done, 1.0) - self.bar.n)

    def end_epoch(self, record: dict[str, float]) -> None:
        self.bar.set_postfix_str(_summary(record, self.epochs), refresh=False)


class Log(Progress):
    """A line for each twentieth of the run, or each epoch if those are fewer, and one a minute within long epochs."""

    def __init__(self, name: str, epochs: int) -> None:
        self.name, self.epochs, self.done, self.shown = name, epochs, 0.0, -1
        self.started = self.last_line = time.monotonic()

    def advance(self, done: float) -> None:
        self.done = done
        if time.monotonic() - self.last_line > 60:
            self._print(f"{done:.0%} done")

    def end_epoch(self, record: dict[str, float]) -> None:
        if (twentieth := int(20 * self.done + 1e-9)) > self.shown or self.epochs <= 20:
            self.shown = twentieth
            self._print(_summary(record, self.epochs))

    def _print(self, text: str) -> None:
        self.last_line = time.monotonic()
        print(f"{self.name}: {text} [{self.last_line - self.started:.1f} s]", file=sys.stderr, flush=True)


@contextmanager
def show_progress(verbose: bool, name: str, epochs: int) -> Iterator[Progress]:
    if not verbose or sys.stderr is None:
        yield Progress()
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm.auto import tqdm

        with tqdm(total=1.0, desc=name, bar_format="{l_bar}{bar}| [{elapsed}<{remaining}{postfix}]") as bar:
            yield Bar(bar, epochs)
    else:
        yield Log(name, epochs)


def _summary(record: dict[str, float], epochs: int) -> str:
    losses = [f"{name.replace('_', ' ')} {value:.4g}" for name, value in record.items() if name.endswith("loss")]
    return ", ".join([f"epoch {record['epoch']}/{epochs}", *losses])
