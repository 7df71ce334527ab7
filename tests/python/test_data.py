"""Data as users hold it gives the result of clean data, or an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, assert_same
from toys import fitted, signals, words

import pyrnn

QUICK = {"hidden_size": 6, "embedding_size": 4, "epochs": 2, "random_state": 0}
TEXTS, SIGNALS = words(20, 0), signals(20, 0)
LABELS = [text[0] for text in TEXTS]


def objects(items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


def probabilities(X, y, kind=pyrnn.ManyToOne, **options):
    return kind(**QUICK | options).fit(X, y).predict_proba(X)


CONTAINERS = {
    "tuple": tuple,
    "objects": objects,
    "strings": np.array,
    "pandas": lambda items: pd.Series(items, index=range(100, 100 + len(items))),
    "pandas string": lambda items: pd.Series(items, dtype="string"),
    "categorical": lambda items: pd.Series(items, dtype="category"),
    "pandas frame": lambda items: pd.DataFrame({"text": items}),
    "polars": pl.Series,
    "polars categorical": lambda items: pl.Series(items, dtype=pl.Categorical),
    "polars frame": lambda items: pl.DataFrame({"text": items}),
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_of_text_and_labels_equals_lists(wrap):
    assert_same(probabilities(wrap(TEXTS), wrap(LABELS)), probabilities(TEXTS, LABELS))


@pytest.mark.parametrize("wrap", [tuple, objects, pd.Series, pl.Series, lambda rows: [np.array(row) for row in rows]])
def test_any_container_of_token_lists_equals_lists(wrap):
    tokens = [list(text) for text in TEXTS]
    assert_same(
        probabilities(wrap(tokens), wrap(tokens), pyrnn.ManyToMany), probabilities(tokens, tokens, pyrnn.ManyToMany)
    )


@pytest.mark.parametrize(
    "wrap",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        lambda x: x.astype(object),
        lambda x: x.astype(">f8"),
    ],
)
def test_any_form_of_numeric_sequence_equals_arrays(wrap):
    assert_same(probabilities(objects([*map(wrap, SIGNALS), None])[:-1], LABELS), probabilities(SIGNALS, LABELS))


def test_arrays_of_any_rank_are_sets_of_sequences(tmp_path):
    video = np.random.default_rng(0).integers(0, 256, (20, 5, 2, 3)).astype("u1")
    np.save(tmp_path / "video.npy", video)
    want = probabilities(list(video.reshape(20, 5, 6).astype(float)), LABELS)
    assert_same(probabilities(np.load(tmp_path / "video.npy", mmap_mode="r"), LABELS), want)
    flat = video[:, :, 0, 0].astype(float)
    for X in (flat, pd.DataFrame(flat), flat.tolist()):
        assert_same(probabilities(X, LABELS), probabilities(flat[:, :, None], LABELS))
    tagger = pyrnn.ManyToMany(**QUICK).fit(flat, flat > 100)
    assert tagger.predict(flat).shape == (20, 5) and tagger.predict_proba(flat).shape == (20, 5, 2)
    assert tagger.predict(list(flat)) == tagger.predict(flat).tolist()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    frames = [frame({"speed": x[:, 0], "heat": x[:, 1]}) for x in SIGNALS]
    model = pyrnn.ManyToOne(**QUICK).fit(frames, LABELS)
    assert_same(model.predict_proba([f[["heat", "speed"]] for f in frames]), model.predict_proba(SIGNALS))
    with pytest.raises(ValueError, match=r"X\[0\] must have the columns \['speed', 'heat'\]"):
        model.predict([frame({"speed": [1.0], "cold": [2.0]})])


@pytest.mark.parametrize("labels", [["x", "y\0"], [7, -3], [True, False], [2**70, 1]])
def test_labels_come_back_as_given(labels, tmp_path):
    X, y = ["aaa", "bbb"], labels
    pyrnn.ManyToOne(hidden_size=8, epochs=60, random_state=0).fit(X, y).save(tmp_path / "m")
    predicted = pyrnn.load(tmp_path / "m").predict(X).tolist()
    assert predicted == labels and type(predicted[0]) is type(labels[0])


def test_missing_targets_at_a_step_are_skipped():
    X, known = [np.ones((3, 1)), np.zeros((2, 1))], [np.ones((2, 1)), np.zeros((2, 1))]
    for task, full in [("classification", [[1, 2], [2, 1]]), ("regression", [[1.0, 2.0], [2.0, 1.0]])]:
        model = pyrnn.ManyToMany(task=task, **QUICK).fit(known, full)
        for gap in (None, np.nan, pd.NA):
            y = [[*full[0], gap], full[1]]
            assert model.score(X, y) == model.score(known, full)
            assert_same(model.loss_and_gradients(X, y), model.loss_and_gradients(known, full))


def test_scaling_happens_in_float64():
    y = np.array([x[:, 0].mean() for x in SIGNALS])
    want = pyrnn.ManyToOne(task="regression", **QUICK).fit(SIGNALS, y).predict(SIGNALS)
    far = [x * [1e-12, 1] + [0, 1.7e9] for x in SIGNALS]
    assert_close(pyrnn.ManyToOne(task="regression", **QUICK).fit(far, y + 1e9).predict(far) - 1e9, want, 1e-5)


def test_a_constant_feature_is_not_blown_up():
    X = [np.c_[x, np.full(len(x), 0.1)] for x in SIGNALS]
    model = pyrnn.ManyToOne(**QUICK).fit(X, LABELS)
    assert_close(model.predict_proba([x + np.array([0, 0, 1e-6]) for x in X]), model.predict_proba(X), 1e-5)


def test_token_zero_a_zero_step_and_an_empty_sequence_are_ordinary():
    for X, options in [
        ([[], [0], [0, 0], [1]], {"inputs": "tokens"}),
        ([np.zeros((n, 2)) for n in range(3)] + [np.ones((1, 2))], {}),
    ]:
        model = pyrnn.ManyToOne(hidden_size=16, dropout=0.0, epochs=200, random_state=0, **options).fit(X, list("abcd"))
        assert list(model.predict(X)) == list("abcd") and model.predict([]).shape == (0,)


def test_a_taggers_labels_show_how_to_split_its_text():
    X = ["Hello, world!", "Good morning, all."]
    for split in (str.split, list, lambda text: text.replace(",", " ,").replace("!", " !").replace(".", " .").split()):
        y = [["tag"] * len(split(text)) for text in X]
        assert pyrnn.ManyToMany(**QUICK).fit(X, y).predict(X) == y
    assert pyrnn.ManyToMany(**QUICK).fit(["你好吗", "好"], ["SSS", "S"]).predict(["你好"]) == ["SS"]


def test_subwords_give_unseen_words_a_meaning():
    stems = words(300, 0, longest=8)
    X, y = [[stem + ending] for stem in stems for ending in ("ing", "ly")], [["verb"], ["adverb"]] * 300
    unseen = [["zzzing"], ["zzzly"]]
    assert pyrnn.ManyToMany(**QUICK | {"epochs": 10}).fit(X, y).predict(unseen) == [["verb"], ["adverb"]]
    assert_same(*pyrnn.ManyToMany(subwords=False, **QUICK).fit(X, y).predict_proba(unseen))


def with_value(value):
    X = [x.copy() for x in SIGNALS]
    X[3][1, 1] = value
    return X


def fit(X, y, kind=pyrnn.ManyToOne, **options):
    return lambda: kind(**QUICK | options).fit(X, y)


BAD_CALLS = [
    (fit(with_value(np.nan), LABELS), r"X\[3\], step 1, feature 1 is nan"),
    (fit(with_value(np.inf), LABELS), r"X\[3\], step 1, feature 1 is inf"),
    (lambda: fitted("one-numbers")[0].predict(with_value(-np.inf)), r"X\[3\], step 1, feature 1 is -inf"),
    (lambda: fitted("one-numbers")[0].predict(with_value(1e300)), "too far from the training data"),
    (lambda: fitted("one-numbers")[0].predict(SIGNALS[0]), r"2 feature.*write \[sample\]"),
    (lambda: fitted("one-label")[0].predict("abc"), r"write \[sample\]"),
    (lambda: fitted("one-label")[0].predict([[1, 2]]), "the model's tokens are like"),
    (lambda: fit([["a", "b"]], [["x", "y"]], pyrnn.ManyToMany)().predict(["a", "b"]), "fitted on lists of tokens"),
    (lambda: pyrnn.ManyToOne().predict(TEXTS), "not fitted"),
    (lambda: fitted("one-numbers")[0].predict_proba(SIGNALS), "no probabilities"),
    (fit(TEXTS, LABELS[1:]), "X has 20 samples, but y has 19"),
    (fit([], []), "no samples"),
    (lambda: fitted("one-label")[0].predict([["abcd", "dc"]]), "the model's tokens are like"),
    (lambda: pyrnn.LanguageModel(**QUICK).fit("text").perplexity([[1, 2]]), "the model's tokens are like"),
    (fit(pd.DataFrame({"title": ["a"], "day": pd.to_datetime(["2024"])}), [0]), r"X\['day'\] holds dates"),
    (lambda: pyrnn.ManyToOne().fit(TEXTS, LABELS, validation_data=(TEXTS, ["z"] * 20)), "validation data: no label"),
    (lambda: fit(TEXTS, [0, 1] * 10)().score(TEXTS, ["0", "1"] * 10), "mix str and int"),
    (lambda: fit(TEXTS, LABELS)().partial_fit(TEXTS, LABELS, classes=["a"]), "classes must stay"),
    (lambda: fit(TEXTS, LABELS)().set_params(cell="gru").partial_fit(TEXTS, LABELS), r"\['cell'\] changed"),
    (fit(set(TEXTS), LABELS), "list, tuple, array or Series"),
    (fit([*TEXTS[:-1], np.nan], LABELS), r"X\[19\] is missing"),
    (fit(TEXTS, [*LABELS[:-1], None]), r"y\[19\] is a missing label"),
    (fit(TEXTS, [1.5] * 19 + [None], task="regression"), r"y\[19\].* is nan"),
    (fit(TEXTS, np.linspace(0, 1, 20)), "looks continuous.*task='regression'"),
    (fit(TEXTS, [*LABELS[:-1], 1]), "mix str and int"),
    (fit(TEXTS, np.eye(20)), "task='multilabel'"),
    (fit(TEXTS, 2 * np.eye(20), task="multilabel"), "must be 0 or 1"),
    (fit([[1, 2], [3]], [0, 1]), "inputs='tokens' or inputs='values'"),
    (fit([np.ones((2, 3)), np.ones((2, 4))], [0, 1]), r"X\[1\] have shape \(4,\)"),
    (fit([pd.DataFrame({"a": [1.0], "price": ["1,5"]})], [0]), "column 'price'"),
    (fit([pd.DataFrame({"a": [1.0], "when": pd.to_datetime(["2020-01-01"])})], [0]), "column 'when'"),
    (fit(pd.Series(TEXTS), pd.Series(LABELS)[::-1]), "same index labels in another order"),
    (fit([["a"], ["b", "c"]], [["x"], ["y"]], pyrnn.ManyToMany), r"X\[1\] has 2 steps, but y\[1\] has 1"),
    (fit(TEXTS, LABELS, cell="transformer"), "cell must be one of 'lstm', 'gru', 'rnn'"),
    (fit(TEXTS, LABELS, epochs="many"), "epochs must be an integer.*'auto'"),
    (fit(TEXTS, LABELS, dropout=1), r"dropout must be in \[0, 1\)"),
    (fit(TEXTS, LABELS, activation="relu"), "only to cell='rnn'"),
    (fit(TEXTS, LABELS, class_weight={"z": 2}), r"class_weight names \['z'\]"),
    (fit(TEXTS, TEXTS, pyrnn.ManyToMany, bidirectional=True, bptt=5), "cannot be bidirectional under bptt"),
    (lambda: pyrnn.LanguageModel(bidirectional=True).fit("text"), "cannot be bidirectional"),
    (lambda: pyrnn.ManyToOne(hidden=3), "hidden"),
    (lambda: pyrnn.ManyToOne().set_params(hidden=3), "no option"),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_refused_fit_leaves_the_model_as_it_was():
    model, X, y = fitted("one-numbers")
    before = model.predict(X)
    for call in (model.fit, model.partial_fit, lambda *bad: model.fit(X, y, validation_data=bad)):
        with pytest.raises(ValueError, match="nan"):
            call(with_value(np.nan), y[:20])
    assert_same(model.predict(X), before)


@pytest.mark.parametrize("dtype", ["Float64", "str"])
def test_a_table_with_a_row_a_sequence_is_matched_by_name(dtype, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=list("abc")).astype(dtype)
    pyrnn.ManyToOne(**QUICK).fit(table, LABELS).save(tmp_path / "m")
    assert_same(*(pyrnn.load(tmp_path / "m").predict_proba(X) for X in (table, table[list("cab")])))


def test_a_column_array_of_texts_or_labels_is_its_column():
    assert_same(probabilities(np.array(TEXTS)[:, None], np.array(LABELS)[:, None]), probabilities(TEXTS, LABELS))


def test_a_small_feature_keeps_its_voice_among_many_large_ones():
    X = np.random.default_rng(0).random((900, 1, 32)) * np.repeat([100, 0.01], [8, 24])
    y = X[:, 0, -1] > 0.005
    assert pyrnn.ManyToOne(dropout=0.0, random_state=0).fit(X[:700], y[:700]).score(X[700:], y[700:]) > 0.85


@pytest.mark.parametrize("value", [1e-9, 1e6])
def test_a_constant_target_comes_back_exactly(value):
    np.testing.assert_allclose(
        pyrnn.ManyToOne(task="regression", **QUICK).fit(SIGNALS, [value] * 20).predict(SIGNALS), value, rtol=1e-12
    )
