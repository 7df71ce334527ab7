"""nn.CRF beside pytorch-crf, on the same weights and the same batch."""

from argparse import Namespace
from functools import partial

import numpy as np

import pyrnn
from benchmarks import report
from benchmarks.process import isolated
from benchmarks.report import Record
from benchmarks.timing import Call, fastest
from pyrnn import nn

# Tags, samples, and the fewest and most steps. The lengths are nearly equal, so that little of a batch is padding.
SIZES = [(9, 32, 18, 20), (17, 64, 45, 50), (72, 32, 9, 10), (9, 1, 20, 20), (128, 32, 90, 100)]


def run(threads: int, options: Namespace) -> list[Record]:
    records = isolated(threads, _measure, threads)
    report.table(
        f"CRF {report.on(threads)}",
        ["job", "tags", "batch", "pyrnn", "pytorch-crf", "speed-up"],
        (
            [r["job"], r["tags"], r["batch"], *map(report.duration, r["seconds"].values()), report.times(r["speedup"])]
            for r in records
        ),
    )
    report.summary("CRF", [record["speedup"] for record in records])
    return records


def _measure(threads: int) -> list[Record]:
    from benchmarks.composed import pytorch  # only in the measurement's own process

    pyrnn.set_num_threads(threads)
    pytorch.set_num_threads(threads)
    records = []
    for tags, samples, fewest, most in SIZES:
        size = {"tags": str(tags), "batch": f"{samples} x {most}", "threads": threads}
        for job, calls in _contests(tags, np.linspace(most, fewest, samples).round().astype(int).tolist()).items():
            seconds = fastest(calls)
            records.append(size | {"job": job, "seconds": seconds, "speedup": seconds["theirs"] / seconds["ours"]})
    return records


def _contests(tags: int, lengths: list[int]) -> dict[str, dict[str, Call]]:
    import torch
    import torchcrf

    rng = np.random.default_rng(0)
    arrays = [rng.normal(0, 2, (n, tags)).astype(np.float32) for n in lengths]
    labels = [rng.integers(tags, size=n) for n in lengths]
    ours, theirs = nn.CRF(tags), torchcrf.CRF(tags)
    ours.load_state_dict(theirs.state_dict())
    logits, targets = nn.sequences(arrays, requires_grad=True), nn.sequences(labels)
    emissions, padded, mask = (
        torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, part)))
        for part in (arrays, labels, [np.ones(n, bool) for n in lengths])
    )
    sources = [emissions.requires_grad_(), *theirs.parameters()]

    def our_gradients() -> list[object]:
        with nn.Tape() as tape:
            loss = ours.loss(logits, targets)
        ours.transitions.changed()  # as in training, where nothing made from the weights can be kept
        found = tape.backward({loss: np.ones((1, 1), np.float32)}, keep=(logits,))
        return [found[source] for source in (*ours.named_parameters().values(), logits)]

    def their_gradients() -> tuple[object, ...]:
        return tuple(torch.autograd.grad(-theirs(emissions, padded, mask, reduction="mean"), sources))

    their_paths = partial(torch.inference_mode()(theirs.decode), emissions.detach(), mask)
    assert [path.tolist() for path in ours.decode(logits)] == their_paths()
    for our_gradient, their_gradient in zip(our_gradients()[:3], their_gradients()[1:], strict=True):
        np.testing.assert_allclose(np.asarray(our_gradient), np.asarray(their_gradient), atol=1e-3)
    return {
        "loss and gradient": {"ours": our_gradients, "theirs": their_gradients},
        "Viterbi": {"ours": partial(ours.decode, logits), "theirs": their_paths},
    }
