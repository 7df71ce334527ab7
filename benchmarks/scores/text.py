"""Tagging, modelling and translating text."""

import math
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

import pyrnn
from benchmarks import datasets
from benchmarks.scores.trial import Job, Scores, Trial, with_defaults


def shakespeare(trial: Trial, **options: Any) -> Scores:
    train, dev, test = (
        datasets.read_text(trial.data / "tiny_shakespeare", split) for split in ("train", "dev", "test")
    )
    model = trial.fit(pyrnn.LanguageModel(**options), train)
    yield "nats a character on dev", math.log(model.perplexity(dev))
    if trial.split == "test":
        yield "on dev + test", math.log(model.perplexity(dev + test))


def pronunciation(trial: Trial, **options: Any) -> Scores:
    read = partial(datasets.read_pronunciations, trial.data / "cmudict_g2p")
    model = pyrnn.Seq2Seq(cell="lstm", num_layers=2, weight_decay=0.05, **options)
    trial.fit(model, *read("train"))
    listed = defaultdict(list)
    for word, phones in zip(*read(trial.split), strict=True):
        listed[word].append(phones)
    for label, width in [("word error rate, beam 5", 5), ("greedy", 1)]:
        said = model.predict(list(listed), beam_size=width)
        yield label, float(np.mean([phones not in right for phones, right in zip(said, listed.values(), strict=True)]))


def translation(trial: Trial) -> Scores:
    import sacrebleu

    read = partial(datasets.read_labelled, trial.data / "tatoeba_en_zh")
    model = pyrnn.Seq2Seq(
        hidden_size=256,
        embedding_size=256,
        subwords=True,
        dropout=0.2,
        label_smoothing=0.1,
        weight_decay=0.1,
        optimizer="muon",
        learning_rate=8e-3,
        batch_size=128,
        epochs=8,
    )
    english, chinese = read(trial.split)
    written = trial.fit(model, *read("train")).predict(english, beam_size=5)
    yield "BLEU", sacrebleu.corpus_bleu(written, [chinese], tokenize="zh").score
    yield "chrF", sacrebleu.corpus_chrf(written, [chinese]).score


JOBS: dict[str, Job] = {
    "ud_english_ewt": partial(with_defaults, pyrnn.ManyToMany, datasets.read_tagged, "ud_english_ewt"),
    "tiny_shakespeare": shakespeare,
    "tiny_shakespeare_short": partial(shakespeare, epochs=7, weight_decay=0.08),
    "tiny_shakespeare_long": partial(shakespeare, hidden_size=384, epochs=12, weight_decay=0.12, learning_rate=1.5e-2),
    "cmudict_g2p_short": partial(
        pronunciation, hidden_size=160, dropout=0.1, optimizer="muon", learning_rate=1e-2, batch_size=256, epochs=6
    ),
    "cmudict_g2p": partial(pronunciation, hidden_size=192, dropout=0.15, batch_size=128, epochs=14),
    "tatoeba_en_zh": translation,
}
