"""Transcriber, on made-up recordings in which each token is a noisy pattern that lasts a few frames."""

import copy
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import assert_close, assert_same
from sklearn.base import clone
from toys import recordings

import pyrnn
from pyrnn import nn
from pyrnn.transcription import alignment, predictor, search
from pyrnn.transcription._frames import levels, redrawn
from pyrnn.transcription.frames import Changes

SMALL = {"hidden_size": 12, "num_layers": 1, "epochs": 2, "random_state": 0}


def fit(X, y, sample_weight=None, **options):
    return pyrnn.Transcriber(**SMALL | options).fit(X, y, sample_weight=sample_weight)


@pytest.fixture(scope="module")
def model():
    return fit(*recordings(200), epochs=8)


@pytest.fixture(scope="module")
def causal():
    return fit(*recordings(200, bands=12), epochs=10, bidirectional=False)


class Strided(nn.Module):
    def __init__(self, features):
        self.conv, self.gru = nn.Conv1d(features, 16, 5, stride=3), nn.GRU(16, 12, bidirectional=True)

    def forward(self, x):
        return self.gru(nn.relu(self.conv(x)))[0]


def test_it_learns_and_answers_in_the_form_of_y(model, causal):
    assert model.score(*recordings(40, seed=1)) > 0.97
    assert causal.score(*recordings(40, seed=1, bands=12)) > 0.95
    assert "separate channels" in model.summary() and "picture" in causal.summary()
    X, y = recordings(60)
    numbers = [["abc".index(letter) for letter in text] for text in y]  # 0 is a token like any other
    assert fit(X, numbers, epochs=20).predict(X[:5]) == numbers[:5]
    assert model.predict([X[0][:0]]) == [""] and model.predict([X[0][:0]], beam_size=3) == [""]
    assert model.predict([]) == model.align([]) == model.nbest([], 2) == []


def test_the_score_counts_edits_over_tokens(model):
    X, y = recordings(3, seed=1)
    assert model.predict(X) == y
    with pytest.raises(TypeError, match="mix str and int"):
        model.score(X, [[1], [2], [0]])
    changed = [y[0] + "zz", y[1][1:], y[2]]
    assert model.score(X, changed) == pytest.approx(1 - 3 / len("".join(changed)))
    assert model.score(X, changed, sample_weight=[2, 0, 1]) == pytest.approx(1 - 4 / (2 * len(changed[0]) + len(y[2])))


def test_the_stride_suits_the_pace_of_the_tokens():
    X, y = recordings(20)
    assert [fit([x.repeat(n, axis=0) for x in X], y, epochs=1).stride_ for n in (1, 4)] == [3, 8]
    assert fit([np.eye(3)] * 2, ["abc"] * 2, epochs=1).stride_ == 1


def test_a_transcript_that_is_too_long_names_its_sample(model):
    X, y = recordings(300)
    wrong = [*y[:7], "ab" * 200, *y[8:]]
    for call in (
        lambda: fit(X, wrong, validation_fraction=0.1, sample_weight=np.arange(300) > 2),
        lambda: pyrnn.Transcriber(**SMALL).fit(X, y, validation_data=(X, wrong)),
        lambda: copy.deepcopy(model).partial_fit(X, wrong),
        lambda: model.loss_and_gradients(X, wrong),
        lambda: model.log_probability(X, wrong),
        lambda: model.align(X, wrong),
    ):
        with pytest.raises(ValueError, match=r"y\[7\] is too long for X\[7\]: its 400 tokens"):
            call()
    with pytest.raises(ValueError, match=r"y\[0\].*2 tokens need 3 steps.*stride of 3"):
        fit([np.ones((8, 2))], ["aa"], stride=4)


def test_one_hurried_sample_is_stretched_and_does_not_set_the_stride():
    X, y = recordings(300)
    usual = fit(X, y, epochs=1).stride_
    hurried = fit([*X, X[0][:1].repeat(7 * usual, 0)], [*y, "abc" * 3], epochs=1)
    assert hurried.stride_ == usual and np.isfinite(hurried.history_["loss"]).all()


@pytest.mark.parametrize("options", [{}, {"bidirectional": False}, {"network": Strided}])
@pytest.mark.parametrize("bands", [None, 9])
def test_the_gradients_are_those_of_the_log_probability(options, bands):
    X, y = recordings(4, bands=bands)
    y[1] = ""
    model = fit(X, y, precision="float64", **options)
    (loss, gradients), weights = model.loss_and_gradients(X, y), model.state_dict()
    assert loss == pytest.approx(-model.log_probability(X, y).sum() / (len("".join(y)) + len(y)), rel=1e-12)
    rng = np.random.default_rng(0)
    for name, gradient in gradients.items():
        direction, losses = rng.normal(size=gradient.shape), []
        for step in (1e-7, -1e-7):
            model.load_state_dict(weights | {name: weights[name] + step * direction})
            losses.append(model.loss_and_gradients(X, y)[0])
        assert (losses[0] - losses[1]) / 2e-7 == pytest.approx((gradient * direction).sum(), rel=1e-5, abs=1e-7), name


def test_a_sample_gets_the_same_answer_alone_and_in_a_batch(model, causal):
    for fitted, (X, _) in ((model, recordings(9, seed=2)), (causal, recordings(9, seed=2, bands=12))):
        assert_same(fitted.transform(X), [fitted.transform([x])[0] for x in X])
        assert fitted.nbest(X, 3) == [fitted.nbest([x], 3)[0] for x in X]


def test_loudness_and_contrast_of_a_picture_do_not_matter():
    X, y = recordings(20, bands=12)
    model = fit(X, y, precision="float64")
    assert_close(model.transform([3 * X[0] + 20])[0], model.transform(X[:1])[0], 1e-9)


def test_redrawing_reads_only_a_samples_own_frames():
    lengths, frames = np.array([3, 0, 2]), np.array([[1.0, 2], [5, 0], [3, 4], [70, 80], [90, 60]])
    means, deviations = levels(frames, lengths)
    assert_close(means, np.array([2.5, 0, 75]), 1e-12)
    assert_close(deviations, np.array([frames[:3].std(), 0, frames[3:].std()]), 1e-12)
    changes = Changes(np.array([3, 0, 4]), width=2)
    changes.boldness[0], changes.delays[0, 1] = 0.5, 1
    changes.features[2], changes.delays[2], changes.gains[2], changes.offsets[2] = [1, -1], -1, 2, 1
    changes.hidden[4] = True
    expected = [[3, 2], [5, 4], [3, 4], [161, 0], [0, 0], [161, 0], [161, 0]]
    assert redrawn(frames, lengths, changes).tolist() == expected


def paths_by_text(logits):
    """Every alignment with its log-probability, under the classes that it spells."""
    steps, found = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True), {}
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        text = tuple(label for label, _ in itertools.groupby(path) if label)
        found.setdefault(text, {})[path] = steps[np.arange(len(path)), path].sum()
    return found


def test_a_full_beam_equals_enumeration():
    rng = np.random.default_rng(0)
    samples = [2 * rng.normal(size=(steps, 3)) for steps in (6, 1, 4)]
    beams = search.beam_search([nn.sequences(samples)], len(samples), classes=3, width=200, fusion=None)
    for logits, beam in zip(samples, beams, strict=True):
        expected = {text: np.logaddexp.reduce([*paths.values()]) for text, paths in paths_by_text(logits).items()}
        assert {tuple(found.classes): found.log_probability for found in beam} == pytest.approx(expected)
        assert len(beam) == len(expected) and tuple(beam[0].classes) == max(expected, key=expected.get)


@pytest.mark.parametrize("moves_at_once", [1 << 24, 1])
def test_a_forced_path_is_the_likeliest_alignment(moves_at_once, monkeypatch):
    monkeypatch.setattr(alignment, "MOVES_AT_ONCE", moves_at_once)  # 1 cuts these steps into two blocks
    logits = np.random.default_rng(0).normal(size=(9, 3))
    for text, paths in paths_by_text(logits).items():
        assert tuple(alignment.forced_path(logits, np.array(text, np.int32))) == max(paths, key=paths.get)


def test_each_score_of_nbest_is_a_rescoring():
    X, y = recordings(6)
    unsure = fit(X, y)
    for x, pairs, best in zip(X, unsure.nbest(X, 5, beam_size=5), unsure.predict(X, beam_size=5), strict=True):
        texts, scores = zip(*pairs, strict=True)
        assert len(set(texts)) == 5 and texts[0] == best and list(scores) == sorted(scores, reverse=True)
        assert scores == pytest.approx(unsure.log_probability([x] * 5, texts), rel=1e-12)
    assert unsure.log_probability(X[:1], ["a?"]) == -np.inf


def test_a_language_model_settles_what_the_frames_leave_open(model):
    texts = ["abcabc", "bcabca", "cabcab"]
    language = pyrnn.LanguageModel(hidden_size=16, epochs=60, learning_rate=0.03, random_state=0).fit(texts * 8)
    X, _ = recordings(texts=texts * 10, seed=3, noise=1.6)
    right = [
        sum(map(str.__eq__, model.predict(X, 8, lm, language_model_weight=1), texts * 10, strict=False))
        for lm in (None, language)
    ]
    assert right[1] >= right[0] + 5
    assert model.predict(X, 8, language, language_model_weight=0) == model.predict(X, 8)

    shares = (np.array(model._head.counts) + 1) / (np.array(model._head.counts) + 1).sum()
    for text, score in model.nbest(X[:2], 3, language_model=language, language_model_weight=0.5)[1]:
        stream, bonus = language.stream(), 0
        for letter in [*text, None]:
            place, share = (
                (language.classes_.index(letter), shares[1 + "abc".index(letter)]) if letter else (1, shares[0])
            )
            bonus += 0.5 * np.log(0.02 + 0.98 * stream.probabilities[place] / share)
            stream.run(letter or "")
        assert score == pytest.approx(model.log_probability(X[1:2], [text])[0] + bonus, abs=1e-6)
    with pytest.raises(ValueError, match="same tokenizer"):
        model.predict(X, language_model=pyrnn.LanguageModel(hidden_size=4, epochs=1, tokenizer="words").fit("a b c"))


def test_time_stamps_lie_on_their_tokens(model):
    X, y = recordings(20, seed=1, noise=0)
    assert model.align(X) == model.align(X, model.predict(X))
    for x, text, stamps in zip(X, y, model.align(X, y), strict=True):
        assert "".join(token for token, _, _ in stamps) == text
        assert all(a.last < b.first for a, b in itertools.pairwise(stamps)) and stamps[-1].last < len(x)
        assert all(x[first : last + 1, "abc".index(token)].any() for token, first, last in stamps)
    assert [label.get_text() for label in model.plot_alignment(X, y, sample=3).axes[0].texts] == list(y[3])


def test_a_stream_adds_up_to_predict(model, causal):
    (x, *_), _ = recordings(texts=["abccabbac"], bands=12)
    live, cuts = causal.stream(), [0, 1, 2, 2, 9, 31, len(x)]
    pieces = [live.run(x[start:stop]) for start, stop in itertools.pairwise(cuts)]
    assert "".join(pieces) == live.transcript == causal.predict([x])[0] and sum(map(bool, pieces)) > 1
    live.reset()
    start = live.run(x[:20])
    with pytest.raises(ValueError, match="not finite"):
        live.run(np.r_[x, [x[0] * np.nan]])
    for stream in (live.copy(), live):
        assert start + "".join(map(stream.step, x[20:])) == "".join(pieces)
    with pytest.raises(ValueError, match="bidirectional=False"):
        model.stream()


def test_a_long_recording_is_read_in_pieces(model, causal, monkeypatch):
    (text,) = texts = ["".join(recordings(200, seed=4)[1])]
    X, pictures = recordings(texts=["ab", *texts, "ca"])[0], recordings(texts=texts, bands=12)[0]
    expected = causal.transform(pictures)
    for name, steps in {"LONGEST_WHOLE": 200, "PIECE": 100, "MARGIN": 20}.items():
        monkeypatch.setattr(predictor, name, steps)
    assert_same(causal.transform(pictures), expected)
    assert model.score(X, ["ab", text, "ca"]) > 0.97
    assert model.score(X, model.predict(X, beam_size=4)) > 0.98
    assert len(model.align(X, ["ab", text, "ca"])[1]) == len(text)


def test_memory_does_not_follow_a_recordings_length(model):
    x = np.tile(np.concatenate(recordings(50)[0]), (150, 1))
    tracemalloc.start()
    model.predict([x])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_a_weight_of_two_is_a_second_copy_and_a_users_loss_may_be_ctc():
    X, y = recordings(5)
    y[0] = ""
    exact = {"network": Strided, "augment": False, "precision": "float64", "batch_size": 99}
    X = [X[0], *(np.r_[x, -x] for x in X[1:])]
    twice, weighted = fit(X, y, **exact), fit(X, y, **exact)
    twice.partial_fit([X[0], *X], ["", *y])
    weighted.partial_fit(X, y, sample_weight=[2, 1, 1, 1, 1])
    assert weighted.history_["loss"] == pytest.approx(twice.history_["loss"], rel=1e-9)
    own, builtin = (fit(X, y, sample_weight=[2, 1, 3, 1, 1], loss=loss, **exact) for loss in (nn.ctc, None))
    assert own.history_["loss"] == pytest.approx(builtin.history_["loss"], rel=1e-9)


def test_copies_files_and_precisions(causal, tmp_path):
    X, y = recordings(30, bands=12)
    causal.save(tmp_path / "model")
    for twin in (pyrnn.load(tmp_path / "model"), pickle.loads(pickle.dumps(causal))):
        assert twin.nbest(X, 2) == causal.nbest(X, 2)
    for precision in ("float64", "bfloat16", "int8"):
        assert causal.with_precision(precision).score(X, y) > 0.93
    assert clone(causal).set_params(precision="bfloat16", epochs=1).fit(X, y).gradient_flow(X, y).reach > 1
    own = fit(X, y, network=Strided)
    own.save(tmp_path / "own")
    assert own.stride_ == 3 and pyrnn.load(tmp_path / "own", network=Strided).nbest(X, 2) == own.nbest(X, 2)


def test_a_checkpoint_resumes_to_the_same_weights(tmp_path):
    X, y = recordings(30, bands=12)
    options, data = SMALL | {"epochs": 3}, {"validation_data": (X[:2], [y[0], y[1] + "?"])}
    pyrnn.Transcriber(**options).fit(X, y, **data, checkpoint=tmp_path / "run", callbacks=[lambda *_: True])
    resumed = pyrnn.Transcriber(**options).fit(X, y, **data, checkpoint=tmp_path / "run")
    assert_same(resumed.state_dict(), pyrnn.Transcriber(**options).fit(X, y, **data).state_dict())


def test_partial_fit_needs_all_tokens_at_first():
    X, y = recordings(texts=["ab", "ba", "ca"])
    with pytest.raises(ValueError, match=r"y\[2\], step 0 is 'c'"):
        pyrnn.Transcriber(**SMALL).partial_fit(X[:2], y[:2]).partial_fit(X, y)
    assert pyrnn.Transcriber(**SMALL).partial_fit(X[:2], y[:2], list("abc")).partial_fit(X, y).history_.epochs == 2


def test_frames_may_come_with_other_inputs_and_with_gaps():
    X, y = recordings(10)
    X[3][2, 1] = np.nan
    named = {"speaker": ["ann", "bob"] * 5, "frames": X}
    model = fit(named, y, missing="indicate", bidirectional=False)
    assert model.stream().run({"speaker": "bob", "frames": X[3]}) == model.predict(named)[3]
    with pytest.raises(ValueError, match=r"X\[3\], step 2"):
        fit(X, y)
    with pytest.raises(ValueError, match="one sequence"):
        fit({"left": X, "right": X}, y)
    with pytest.raises(ValueError, match="every transcript"):
        fit(X[:2], ["", ""])
