"""Makes up inputs like those that a model was trained on, which it does not keep.

`fine_tune` mixes them in with the answers that the model gave before, so that it goes on giving those. Each takes its
shape from one of the new samples.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrnn.data.batches import Batch
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.scaling import Scaler
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.heads import Classes
from pyrnn.inputs import Fields
from pyrnn.native import Array, split
from pyrnn.predictor import Predictor

FEWEST, FOR_EACH_OUTPUT = 500, 50  # made-up samples
NEW_SHARE = 0.15  # of their number; fewer new samples are repeated
MOST_WORDS = 10_000  # the commonest; rarer ones would hardly be drawn
MOST_NUMBERS = 1 << 24  # in all the made-up samples
KEPT_SHARE = 0.3  # of a new sample's known words, which keep some of its grammar
ON_TOPIC = 0.5  # the share of a text's words that speak for its class


def made_up(new: Fields, predictor: Predictor, count: int, rng: np.random.Generator) -> Fields:
    numbers = sum(raw.lengths.mean() * getattr(raw, "width", 1) for raw in new.raw.values())
    count = max(1, min(count, int(MOST_NUMBERS / max(numbers, 1))))
    shapes = new.subset(np.sort(rng.integers(len(new), size=count)))
    raw: dict[str, Any] = {}
    for name, field in shapes.raw.items():
        codec = predictor.inputs.codecs[name]
        if isinstance(field, Values):
            raw[name] = _wandering(field, codec, rng)
        else:
            is_topic = len(new.raw) == 1 and isinstance(predictor.head, Classes)
            raw[name] = _worded(field, codec, _leanings(codec, new, predictor) if is_topic else None, rng)
    return replace(shapes, raw=raw)


def joined(first: Any, second: Any) -> Any:
    """The samples of two fields, one after the other."""
    if isinstance(first, Tokens):
        both = Tokens.joined([first, second])
        return replace(first, ids=both.ids, lengths=both.lengths, types=both.types)
    arrays = [*_samples(first), *_samples(second)]
    return replace(first, arrays=arrays, lengths=np.r_[first.lengths, second.lengths], rows=None)


def _samples(values: Values) -> list[Array]:
    steps, lengths = values.take(Batch(np.arange(len(values))))
    return split(steps.astype(float).reshape(-1, *values.shape), lengths)


def _wandering(shapes: Values, scaler: Scaler, rng: np.random.Generator) -> Values:
    """Each feature has the training data's mean and spread, as a level, a drift and a wave of its own, and noise."""
    arrays = []
    for sample in _samples(shapes):
        time = np.linspace(-1, 1, len(sample))[:, None]
        level, drift, wave, phase = rng.normal(size=(4, shapes.width))
        turns = np.exp(rng.uniform(0, np.log(max(len(sample), 2))))
        smooth = 0.75 * level + 0.6 * drift * time + 0.6 * wave * np.sin(turns * time + 4 * phase)
        steps = (smooth + 0.2 * rng.normal(size=smooth.shape)) * scaler.scale + scaler.mean
        kept = list(shapes.categories)
        steps[:, kept] = sample.reshape(len(sample), shapes.width)[:, kept]
        arrays.append(steps.reshape(sample.shape))
    return replace(shapes, arrays=arrays, rows=None)


def _leanings(lexicon: Lexicon, fields: Fields, predictor: Predictor) -> Array:
    """Each class's probability for each word on its own, as (words, classes)."""
    (name,) = fields.raw
    words = Tokens.from_lists(name, [[word] for word in lexicon.words.tokens[:MOST_WORDS]])
    alone = predictor.inputs.encode(replace(fields, raw={name: words}), predictor.dtype)
    return predictor.apply(alone, predictor.head.probabilities)


def _worded(shapes: Tokens, lexicon: Lexicon, leanings: Array | None, rng: np.random.Generator) -> Tokens:
    words = lexicon.words.tokens[:MOST_WORDS]
    frequencies = 1 / np.arange(2, len(words) + 2)  # by Zipf's law, since a vocabulary is in order of frequency
    ids = rng.choice(len(words), size=len(shapes.ids), p=frequencies / frequencies.sum())
    own = {word: place for place, word in enumerate(words)}
    known = np.array([own.get(word, -1) for word in shapes.types], int)[shapes.ids]
    if leanings is None:
        ids = np.where((known >= 0) & (rng.random(len(ids)) < KEPT_SHARE), known, ids)
    else:
        topics = np.repeat(rng.integers(leanings.shape[1], size=len(shapes)), shapes.lengths)
        topics[rng.random(len(ids)) > ON_TOPIC] = -1
        for topic, leaning in enumerate(leanings.T):
            odds = frequencies * leaning**2 + 1e-300
            ids[topics == topic] = rng.choice(len(words), size=np.count_nonzero(topics == topic), p=odds / odds.sum())
    return replace(shapes, ids=ids.astype(np.int32), types=words).subset(np.arange(len(shapes)))
