"""Small made-up jobs that only a network with a memory can learn, one for each mode and kind of target."""

import numpy as np

import pyrnn
from pyrnn import nn


def words(count, seed, longest=6):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list("abcd"), n)) for n in rng.integers(1, longest + 1, count)]


def signals(count, seed, longest=6):
    rng = np.random.default_rng(seed)
    return [rng.normal(5, 3, size=(n, 2)) for n in rng.integers(2, longest + 1, count)]


def vectors(count, seed):
    return np.random.default_rng(seed).normal(size=(count, 3))


def recordings(count=0, seed=0, bands=None, noise=0.2, texts=None):
    """Frames and their texts. A letter is one of five channels for a few frames; or with `bands`, a smooth bump."""
    rng, X = np.random.default_rng(seed), []
    texts = texts or [word.replace("d", "a") for word in words(count, seed)]
    patterns = np.eye(3, 5) if bands is None else np.exp(-((np.linspace(0, 4, bands) - [[1], [2], [3]]) ** 2))
    for text in texts:
        sounds = np.array([part * patterns["abc".index(letter)] for letter in text for part in (1, 0)])
        frames = sounds.repeat(rng.integers([4, 2] * len(text), [7, 4] * len(text)), axis=0)
        X.append(frames + noise * (1 if bands is None else 0.3) * rng.normal(size=frames.shape))
    return X, list(texts)


def reviews(count, cues, filler=("the", "a", "meal", "room", "staff", "was", "really", "and", "our"), gap=" "):
    """Filler with one cue in it, which decides the label."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=count)
    return [gap.join(rng.permutation([*rng.choice(filler, 8), cues[label]])) for label in labels], labels


def mixed(count):
    """The label needs both the text and a number."""
    texts, cues = reviews(count, ["awful", "lovely"])
    extras = np.random.default_rng(1).normal(size=(count, 2))
    return {"text": texts, "extras": extras}, (cues == 1) & (extras[:, 0] > 0)


class Reviews(nn.Module):
    def __init__(self, text, extras):
        self.embed = nn.Embedding(text, 8)
        self.conv = nn.Conv1d(8, 12, kernel_size=5)
        self.lstm = nn.LSTM(12, 6, bidirectional=True)

    def forward(self, text, extras):
        x = nn.relu(self.conv(self.embed(text)))
        y, _ = self.lstm(x)
        return nn.concat([nn.pool(nn.dropout(x + y, 0.1), "max"), extras])


class Causal(nn.Module):
    def __init__(self, features):
        self.conv, self.gru = nn.Conv1d(features, 8, 3, dilation=2, causal=True), nn.GRU(8, 8)

    def forward(self, x):
        y, _ = self.gru(self.conv(x))
        return y + self.gru(y)[0]


def job(kind, make, answer, **options):
    return kind, options, lambda count, seed=0: (X := make(count, seed), [answer(x) for x in X])


def spell(v):
    return ["up" if value > 0 else "down" for value in v[: 2 + (v[2] > 0)]]


JOBS = {
    "one-label": job(pyrnn.ManyToOne, words, lambda w: w[0], pooling="last", bidirectional=False),
    "one-flags": job(pyrnn.ManyToOne, words, lambda w: sorted(set(w) - {"d"}), task="multilabel"),
    "one-numbers": job(pyrnn.ManyToOne, signals, lambda x: 100 * x.mean(axis=0), task="regression", pooling="mean"),
    "steps-labels": job(pyrnn.ManyToMany, words, lambda w: [*w[1:], "end"]),
    "steps-flags": job(pyrnn.ManyToMany, signals, lambda x: np.r_[x[:1], x[:-1]] > 5, task="multilabel"),
    "steps-numbers": job(pyrnn.ManyToMany, signals, lambda x: x[:, 0].cumsum(), task="regression", loss="mae"),
    "attention-tokens": job(pyrnn.Seq2Seq, words, lambda w: w[::-1]),
    "plain-tokens": job(pyrnn.Seq2Seq, words, lambda w: w[:3].upper(), attention=False),
    "attention-numbers": job(pyrnn.Seq2Seq, signals, lambda x: x[1::-1], task="regression"),
    "vector-tokens": job(pyrnn.OneToMany, vectors, spell),
    "vector-numbers": job(pyrnn.OneToMany, vectors, lambda v: v[0] + v[1] * np.arange(4), task="regression"),
}


def fitted(name, count=24, **options):
    """A briefly trained model of a job, and its data."""
    kind, own, make = JOBS[name]
    X, y = make(count)
    return (
        kind(**{"hidden_size": 7, "embedding_size": 5, "epochs": 2, "random_state": 0} | own | options).fit(X, y),
        X,
        y,
    )


def outputs(model, X):
    """Everything that a model says about X."""
    writes_tokens = hasattr(model, "sample") and model.task != "regression"
    return [model.sample(X, random_state=0) if writes_tokens else model.predict(X), model.transform(X)]


def spelled(length, kind, scheme, is_adjacent=False):
    if scheme == "IOB1":
        letters = "IB"[is_adjacent] + "I" * (length - 1)
    elif len(scheme) == 3:
        letters = "B" + "I" * (length - 1)
    else:
        begin, inside, end, single = {"BIOES": "BIES", "BILOU": "BILU"}[scheme]
        letters = single if length == 1 else begin + inside * (length - 2) + end
    return [f"{letter}-{kind}" if kind else letter for letter in letters]


def sentences(count, scheme="BIO", kinds=("PER", "LOC"), seed=0):
    """Words, tags and spans. A word shows its entity's type, and whether it comes first or last there."""
    rng, samples = np.random.default_rng(seed), []
    for _ in range(count):
        words, tags, spans = [], [], []
        for _ in range(rng.integers(1, 6)):
            kind, length = kinds[rng.integers(len(kinds))], int(rng.integers(1, 4))
            if rng.random() < 0.5:
                words, tags = [*words, "and"], [*tags, "O"]
                continue
            tags += spelled(length, kind, scheme, bool(spans) and spans[-1][1:] == (len(words), kind))
            spans.append((len(words), len(words) + length, kind))
            words += [f"{kind}{'<' * (i == 0)}{'>' * (i == length - 1)}." for i in range(length)]
        samples.append((words, tags, spans))
    return map(list, zip(*samples, strict=True))


def waves(count, seed=0, noise=0.5):
    """Noisy series of unequal lengths and two channels, whose class is the first one's frequency."""
    rng = np.random.default_rng(seed)
    y, X = np.arange(count) % 3, [noise * rng.normal(size=(steps, 2)) for steps in rng.integers(24, 40, count)]
    for series, label in zip(X, y, strict=True):
        series[:, 0] += np.sin(np.arange(len(series)) * (0.3 + 0.25 * label) + rng.uniform(0, 7))
    return X, y
