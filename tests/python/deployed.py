"""Small fitted models that between them use every operation, for the tests of streams and exports."""

from functools import cache

import numpy as np
import pandas as pd
import toys

import pyrnn
from pyrnn import nn

SMALL = {"hidden_size": 9, "epochs": 3, "random_state": 0}
ONE_WAY = SMALL | {"bidirectional": False}


class Stepwise(nn.Module):
    """All that a stream can do."""

    def __init__(self, features):
        self.conv, self.norm = nn.Conv1d(features, 6, 3, dilation=2, causal=True), nn.LayerNorm(6)
        self.first, self.gain = nn.Parameter(np.linspace(-1, 1, 8, dtype="f4")), nn.Parameter(np.float32(0.7))
        self.lstm = nn.LSTM(6, 4, num_layers=2, peephole=True, proj_size=3)
        self.gru = nn.GRU(9, 4, num_layers=2, reset_after=False, recurrent_activation="hard_sigmoid")

    def forward(self, x):
        x = self.norm(nn.silu(self.conv(x)))
        y, h = self.gru(nn.concat([self.lstm(x)[0], nn.softmax(x) * self.gain]), self.first)
        y = nn.log(1 + nn.exp(y[..., ::-1])) / (2 + nn.abs(y)) - nn.sigmoid(y[..., 0])
        return nn.concat([h, *(nn.pool(nn.relu(y), how) for how in ("mean", "max", "sum", "sqrtn", "last"))])


class LookingAhead(nn.Module):
    def __init__(self, features):
        self.conv, self.gru = nn.Conv1d(features, 4, 4, stride=2), nn.GRU(4, 2, bidirectional=True)
        self.query = nn.Parameter(np.arange(4, dtype="f4"))

    def forward(self, x):
        x = self.conv(x)
        y = nn.attend(self.gru(x)[0], x) + nn.softmax(x, over="steps")
        return nn.concat([nn.pool(y, "max"), nn.attend(self.query, y)])


def series(count=12, steps=14, features=2):
    """In float32, which is what C takes, and far from zero."""
    return np.random.default_rng(0).normal(1000, 3, (count, steps, features)).astype("f4")


def of_series(kind, target=None, **options):
    X = series()
    y = X if kind is pyrnn.ManyToMany else X[:, -1]
    y = target(y) if target else (y[..., 0] > 1000).astype(int) + (y[..., 1] > 1000)
    return kind(**options).fit(X, y), X


def messy():
    rng, X = np.random.default_rng(0), series(40).astype(float)
    X[3, 5, 0], X[rng.random(X.shape) < 0.1] = -99999, np.nan
    frames = [pd.DataFrame({"a": x[:, 0], "mode": rng.choice(["on", "off"], len(x)), "b": x[:, 1]}) for x in X]
    model = pyrnn.ManyToMany(missing="indicate", **SMALL).fit(frames, X[..., 1] > 1000)
    assert model._fitted.inputs.leading.closeups
    return model, [frames[3], frames[0].replace("off", "new")]


def tagger(**options):
    X, y, _ = toys.sentences(40)
    return pyrnn.ManyToMany(embedding_size=5, **SMALL, **options).fit(X, y), [[*X[0], "New", *X[1]], X[2]]


def texts(cues, **options):
    X, y = toys.reviews(30, cues, **options)
    return pyrnn.ManyToOne(embedding_size=5, **ONE_WAY).fit(X, y), [x.split() if " " in x else list(x) for x in X]


def video():
    rng = np.random.default_rng(0)
    X = (
        np.sin(np.arange(12)[:, None] * rng.random((20, 4, 1, 1)) / 3 + np.arange(13) / 4)[..., None] + [0, 1, 2]
    ).astype("f4")
    model = pyrnn.ManyToMany(**SMALL).fit(X, rng.random((20, 4)) > 0.5)
    assert model._fitted.inputs.image_names
    return model, X


def transcriber(bands, **options):
    X, y = toys.recordings(12, bands=bands)
    return pyrnn.Transcriber(**SMALL, stride=4, **options).fit(X, y), [x.astype("f4") for x in X]


ONE, MANY = pyrnn.ManyToOne, pyrnn.ManyToMany
STREAMING = {
    "lstm": lambda: of_series(MANY, **SMALL),
    "elman": lambda: of_series(ONE, cell="rnn", pooling="last", num_layers=2, **ONE_WAY),
    "numbers": lambda: of_series(MANY, lambda y: y * [1, -50], task="regression", cell="gru", **SMALL),
    "quantiles": lambda: of_series(MANY, lambda y: y, task="regression", quantiles=[0.9, 0.1, 0.5], **SMALL),
    "flags": lambda: of_series(ONE, lambda y: y > 1000, task="multilabel", cell="gru", layer_norm=True, **ONE_WAY),
    "normed": lambda: of_series(MANY, layer_norm=True, **SMALL),
    "mamba": lambda: of_series(MANY, cell="mamba", **SMALL),
    "mingru": lambda: of_series(ONE, cell="mingru", num_layers=2, **ONE_WAY),
    "own": lambda: of_series(ONE, network=Stepwise, epochs=3, random_state=0),
    "messy": messy,
    "crf": lambda: tagger(bidirectional=False, embeddings={"and": [1.0, 2.0], "new": [3.0, -1.0]}),
    "ngrams": lambda: texts(["awful", "lovely"]),
    "pairs": lambda: texts("好坏", filler=list("我的菜很了"), gap=""),
    "video": video,
}
WHOLE = {
    "bidirectional": lambda: of_series(MANY, bidirectional=True, num_layers=2, **SMALL),
    "both-mamba": lambda: of_series(ONE, cell="mamba", pooling="last", **SMALL),
    "reservoir": lambda: of_series(ONE, cell="reservoir", random_state=0),
    "ahead": lambda: of_series(ONE, network=LookingAhead, epochs=3, random_state=0),
    "both-crf": tagger,
}
TRANSCRIBING = {
    "channels": lambda: transcriber(None),
    "picture": lambda: transcriber(11),
    "live": lambda: transcriber(11, bidirectional=False),
}


@cache
def model_and_samples(name):
    return (STREAMING | WHOLE | TRANSCRIBING)[name]()


def answers(model, sample):
    """The probabilities or numbers for one sample, as flat rows."""
    if isinstance(model, pyrnn.Transcriber):
        return model._fitted.read_out(model.transform([sample])[0], model._fitted.head.probabilities)
    result = np.asarray((model.predict if model.task == "regression" else model.predict_proba)([sample])[0])
    return result.reshape(len(sample) if isinstance(model, MANY) else 1, -1)


def forecaster(name):
    """The model; its latest windows, as (series, window, targets); their covariates; and `predict`'s forecasts."""
    rng, steps, options, covariates = np.random.default_rng(0), np.arange(160), SMALL | {"horizon": 5}, None
    growing = [
        np.exp(steps / 90 + np.sin(steps * np.pi / 3) / 5 + rng.normal(0, 0.03, 160)) * size for size in (1, 30, 900)
    ]
    if name == "dated":
        price, kind = rng.random(165), rng.choice(["a", "b"], 165)
        frame = pd.DataFrame(
            {
                "y": 50 + 9 * price + 4 * (kind == "a") + rng.normal(size=165),
                "price": price,
                "kind": kind,
                "heat": rng.random(165),
            }
        )
        frame.index = pd.date_range("2024-01-01", periods=165)
        frame["y"] += 5 * (frame.index.day_of_week == 6)
        model = pyrnn.Forecaster(target="y", known=["price", "kind"], **options).fit(frame[:160])
        head, last = model._fitted.head, frame[160 - model.window_ :]
        columns = {"weekday": last.index.day_of_week, "kind": last["kind"].map(head.roles.categories["kind"].index)}
        covariates = np.column_stack([columns.get(c, last.get(c)) for c in head.cycles + head.roles.covariates])
        want = model.predict(future=frame[160:][["price", "kind"]]).to_numpy()
        return model, last[["y"]].to_numpy()[None, :-5], covariates[None].astype(float), want[None, :, None]
    if name == "targets":
        data = np.c_[np.sin(steps) + rng.normal(0, 0.2, 160), rng.poisson(0.6, 160)][None]
        options |= {"quantiles": [0.8, 0.1, 0.5]}
    else:
        data = np.array(growing)[..., None]
    model = pyrnn.Forecaster(**options).fit(data)
    if name == "shocks":
        data = 10 + np.sin(steps * np.pi / 3)[:, None] + rng.normal(0, 0.05, (3, 160, 1))
        data[0, -9], data[1, -8:], data[2] = 80, data[1, -8:] + 30, 0
        model._fitted.head.smoothing_share, model._fitted.head.framing.power = 0.3, 0.5
    return model, data[:, -model.window_ :], covariates, np.array(model.predict(data))


FORECASTERS = "growing", "shocks", "targets", "dated"
