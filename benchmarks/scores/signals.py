"""Classifying short recordings of speech."""

from functools import partial

import pyrnn
from benchmarks import datasets
from benchmarks.scores.trial import Job, with_defaults

JOBS: dict[str, Job] = {
    "japanese_vowels": partial(with_defaults, pyrnn.ManyToOne, datasets.read_series_npz, "japanese_vowels"),
    "fsdd_digits": partial(with_defaults, pyrnn.ManyToOne, datasets.read_transcribed, "fsdd"),
}
