"""CTC, and an epoch of a transcriber's training, against tuned PyTorch; and what a long recording takes."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np

import pyrnn
from benchmarks import datasets, report, timing
from benchmarks.memory import MIB, peak_added_by
from benchmarks.process import isolated
from benchmarks.report import Record
from pyrnn import nn
from pyrnn.data.shards import ALONE
from pyrnn.native import Array

# Samples, steps, labels and classes.
SIZES = {
    "spoken digits": (32, 22, 4, 11),
    "lines of print": (32, 115, 52, 164),
    "sentences, by letter": (32, 400, 150, 29),
    "sentences, by word piece": (16, 200, 40, 1000),
}
EPOCHS = 2  # the faster counts, so that oneDNN's first sight of a shape does not
SAMPLES = 800  # of each set's training split
CELLS = "gru", "lstm"  # the default, and the one for which PyTorch has a fused kernel
FRAMES_AN_HOUR = 360_000
READERS = {"fsdd": datasets.read_digit_strings, "fraktur_lines": datasets.read_transcribed}


def run_ctc(threads: int, options: Namespace) -> list[Record]:
    records = [{"case": name} | isolated(threads, _race_ctc, threads, *size) for name, size in SIZES.items()]
    columns = ["case", "samples, steps, labels, classes", "pyrnn", "PyTorch", "speed-up"]
    rows = ([record["case"], SIZES[record["case"]], *_times(record)] for record in records)
    report.table(f"CTC {report.on(threads)}: from logits to the loss and its gradient", columns, rows)
    return records


def run_epochs(threads: int, options: Namespace) -> list[Record]:
    names = [name for name in READERS if options.data and (options.data / name).is_dir()]
    if not names:
        print(f"A transcriber's epochs were skipped: they need --data FOLDER, with {' or '.join(READERS)}.\n")
        return []
    records = [
        {"data": name, "cell": cell} | isolated(threads, _race_epoch, threads, cell, options.data / name)
        for cell in CELLS
        for name in names
    ]
    columns = ["data", "cell", "pyrnn", "PyTorch", "speed-up", "last epoch's loss, pyrnn / PyTorch"]
    rows = (
        [record["data"], record["cell"].upper(), *_times(record), "{:.2f} / {:.2f}".format(*record["losses"])]
        for record in records
    )
    report.table(f"Transcriber {report.on(threads)}: an epoch of {SAMPLES} samples", columns, rows)
    return records


def run_hours(threads: int, options: Namespace) -> list[Record]:
    if not (options.data and (options.data / "fsdd").is_dir()):
        return []
    X, y = (part[:SAMPLES] for part in datasets.read_digit_strings(options.data / "fsdd", "train"))
    model, speech = pyrnn.Transcriber(epochs=5, random_state=0).fit(X, y), np.concatenate(X)
    records = [
        {"hours": hours, "beam": beam}
        | isolated(threads, _transcribe, threads, model, speech, hours, beam, hoard=False)
        for beam in (1, 16)
        for hours in (1, 4)
    ]
    rows = ([r["hours"], r["beam"], report.duration(r["seconds"]), f"{r['bytes'] / MIB:.1f}"] for r in records)
    report.table(f"One long recording {report.on(threads)}", ["hours", "beam", "time", "MiB added"], rows)
    return records


def _transcribe(threads: int, model: pyrnn.Transcriber, speech: Array, hours: int, beam: int) -> Record:
    pyrnn.set_num_threads(threads)
    frames = np.resize(speech.astype(np.float32), (hours * FRAMES_AN_HOUR, speech.shape[1]))
    call = partial(model.predict, [frames], beam)
    return {"threads": threads, "bytes": peak_added_by(call), "seconds": timing.seconds(call)}


def _times(record: Record) -> list[str]:
    ours, theirs = record["seconds"]["pyrnn"], record["seconds"]["PyTorch"]
    return [report.duration(ours), report.duration(theirs), report.times(theirs / ours)]


def _race_ctc(threads: int, samples: int, steps: int, labels: int, classes: int) -> Record:
    from benchmarks import torch_models
    from benchmarks.torch_models.transcriber import ctc_with_gradient

    torch_models.set_num_threads(threads)
    pyrnn.set_num_threads(threads)
    rng = np.random.default_rng(0)
    logits = rng.standard_normal((samples, steps, classes), np.float32)
    targets = rng.integers(1, classes, (samples, labels))
    calls: dict[str, Callable[[], Any]] = {
        "pyrnn": partial(_ctc_with_gradient, nn.sequences(logits, requires_grad=True), nn.sequences(targets)),
        "PyTorch": ctc_with_gradient(logits, targets),
    }
    np.testing.assert_allclose(calls["pyrnn"]().reshape(logits.shape), calls["PyTorch"](), atol=1e-4)
    return {"threads": threads, "seconds": timing.fastest(calls)}


def _ctc_with_gradient(logits: nn.Tensor, targets: nn.Tensor) -> Array:
    with nn.Tape() as tape:
        loss = nn.ctc(logits, targets)
    return np.asarray(tape.backward({loss: np.ones((1, 1), np.float32)}, keep=[logits])[logits])


def _race_epoch(threads: int, cell: str, folder: Path) -> Record:
    """Both start from the same weights. pyrnn's time includes scaling and augmenting, and PyTorch's does not."""
    from benchmarks import torch_models
    from benchmarks.torch_models.transcriber import Trainer

    torch_models.set_num_threads(threads)
    pyrnn.set_num_threads(threads)
    X, y = (part[:SAMPLES] for part in READERS[folder.name](folder, "train"))
    clock = process_time if threads == 1 else perf_counter  # other work on the machine does not inflate CPU time
    model, ends = pyrnn.Transcriber(cell=cell, epochs=EPOCHS, random_state=0), [clock()]
    model.fit(X, y, callbacks=[lambda *_: ends.append(clock())])

    untrained = pyrnn.Transcriber(random_state=0)._prepare((X, y, None), None, model._fitted.options, 0, ALONE)
    trainer, durations = Trainer(untrained), []
    for _ in range(EPOCHS):
        batches, started = trainer.batches(), clock()
        loss = trainer.train(batches)
        durations.append(clock() - started)
    seconds = {"pyrnn": float(np.diff(ends).min()), "PyTorch": min(durations)}
    return {"threads": threads, "seconds": seconds, "losses": [model.history_["loss"][-1], loss]}
