"""Print and speech. The errors are edits over true tokens."""

import numpy as np

import pyrnn
from benchmarks import datasets
from benchmarks.scores.trial import Job, Scores, Trial
from pyrnn.native import Array
from pyrnn.transcription._paths import edit_distance


def fraktur_lines(trial: Trial) -> Scores:
    """The language model sees only the training lines' text. Its time is not in the fit's."""
    folder = trial.data / "fraktur_lines"
    (lines, texts), (X, y) = (datasets.read_transcribed(folder, split) for split in ("train", trial.split))
    model = trial.fit(pyrnn.Transcriber(), lines, texts)
    language = pyrnn.LanguageModel(random_state=trial.seed).fit(texts)
    yield "character error", error_rate(model.predict(X), y)
    yield "with a beam of 16", error_rate(model.predict(X, beam_size=16), y)
    yield "and a language model", error_rate(model.predict(X, beam_size=16, language_model=language), y)


def fsdd_strings(trial: Trial) -> Scores:
    folder = trial.data / "fsdd"
    model = trial.fit(pyrnn.Transcriber(), *datasets.read_digit_strings(folder, "train"))
    X, y = datasets.read_digit_strings(folder, trial.split)
    yield "digit error on 1-7", 1 - model.score(X, y)
    yield "all as one recording", 1 - model.score([np.concatenate(X)], ["".join(y)])
    if trial.split == "test":
        yield "on 12-16", 1 - model.score(*datasets.read_digit_strings(folder, "test", "_long"))


def error_rate(written: list[str], true: list[str]) -> float:
    return sum(map(edit_distance, map(_code_points, written), map(_code_points, true), strict=False)) / sum(
        map(len, true)
    )


def _code_points(text: str) -> Array:
    return np.array(list(map(ord, text)), np.int32)


JOBS: dict[str, Job] = {"fraktur_lines": fraktur_lines, "fsdd_strings": fsdd_strings}
