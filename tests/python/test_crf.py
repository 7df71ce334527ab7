"""nn.CRF against enumeration of all paths."""

import itertools

import numpy as np
import pytest

import pyrnn
from pyrnn import nn

NAMES = {"any": None, "BIO": ["O", "B-x", "I-x", "B-y"], "BIOES": ["O", "B", "I", "E", "S"]}
LENGTHS = [3, 0, 1, 5, 2, 4]


def random_crf(rng, scheme="any", precision="float64", spread=1.0, tags=3):
    crf = nn.CRF(len(NAMES[scheme] or range(tags)), precision=precision)
    crf.load_state_dict({name: spread * rng.normal(size=w.shape) for name, w in crf.state_dict().items()})
    return crf.restrict(NAMES[scheme]) if NAMES[scheme] else crf


def random_logits(rng, crf, lengths, spread=1.0):
    return [(spread * rng.normal(size=(n, crf.tags))).astype(crf.transitions.dtype) for n in lengths]


def is_legal(path, scheme):
    if scheme == "any":
        return True
    names = ["O", *(NAMES[scheme][tag] for tag in path), "O"]
    if scheme == "BIO":
        return all(b != "I-x" or a in ("B-x", "I-x") for a, b in itertools.pairwise(names))
    return all((a in "BI") == (b in "IE") for a, b in itertools.pairwise(names))


def enumerated(crf, logits, scheme):
    """All legal paths, and the log-probability of each."""
    weights = {name: w.astype(float) for name, w in crf.state_dict().items()}
    paths = np.array([p for p in itertools.product(range(crf.tags), repeat=len(logits)) if is_legal(p, scheme)])
    scores = logits.astype(float)[np.arange(len(logits)), paths].sum(axis=1)
    scores += weights["transitions"][paths[:, :-1], paths[:, 1:]].sum(axis=1)
    scores += weights["start_transitions"][paths[:, 0]] + weights["end_transitions"][paths[:, -1]]
    return paths, scores - np.logaddexp.reduce(scores)


def shares(paths, logs, tags):
    return np.einsum("p,ptk->tk", np.exp(logs - np.logaddexp.reduce(logs)), np.eye(tags)[paths])


@pytest.mark.parametrize("scheme", NAMES)
@pytest.mark.parametrize(("precision", "rounding"), [("float64", 1e-13), ("float32", 5e-6)])
@pytest.mark.parametrize(("logit_spread", "move_spread"), [(1, 1), (60, 1), (1, 60), (2000, 2000)])
def test_everything_equals_brute_force(scheme, precision, rounding, logit_spread, move_spread):
    rng = np.random.default_rng(0)
    crf = random_crf(rng, scheme, precision, move_spread)
    arrays, tolerance = random_logits(rng, crf, LENGTHS, logit_spread), rounding * max(logit_spread, move_spread)
    truths = [enumerated(crf, x, scheme) if len(x) else None for x in arrays]
    tags = [rng.choice(truth[0]) if truth else np.zeros(0, int) for truth in truths]
    tags = [np.where(rng.random(len(row)) < 0.4, -1, row) for row in tags]
    logits, total = nn.sequences(arrays, requires_grad=True), 0.0
    with nn.Tape() as tape:
        loss = crf.loss(logits, tags)
    gradients = tape.gradients(loss, logits)
    found = crf.decode(logits), crf.marginals(logits), crf.decode(logits, tags), crf.marginals(logits, tags), gradients
    for truth, known, *results in zip(truths, tags, *found, strict=True):
        if truth is None:
            assert not any(map(len, results))
            continue
        (paths, logs), (path, marginals, given_path, given_marginals, gradient) = truth, results
        agrees = ((paths == known) | (known < 0)).all(axis=1)
        free, given = shares(paths, logs, crf.tags), shares(paths[agrees], logs[agrees], crf.tags)
        assert path.tolist() == paths[logs.argmax()].tolist()
        assert given_path.tolist() == paths[agrees][logs[agrees].argmax()].tolist()
        np.testing.assert_allclose(marginals, free, atol=tolerance)
        np.testing.assert_allclose(given_marginals, given, atol=tolerance)
        np.testing.assert_allclose(gradient * len(LENGTHS), free - given, atol=tolerance)
        total -= np.logaddexp.reduce(logs[agrees])
    assert float(loss) == pytest.approx(total / len(LENGTHS), abs=tolerance)


@pytest.mark.parametrize("spread", [1, 300])
@pytest.mark.parametrize("cut", [{}, {"has_start": False, "has_end": False}])
def test_the_gradients_with_weights_gaps_and_illegal_tags(spread, cut):
    rng = np.random.default_rng(1)
    crf, lengths = random_crf(rng, "BIOES", spread=spread), np.array([9, 0, 1, 12])
    labels, weights = rng.integers(-1, 5, lengths.sum(), np.int32), rng.uniform(0, 2, lengths.sum())
    crf.logits = nn.Parameter(np.concatenate(random_logits(rng, crf, lengths, spread)))

    def loss():
        logits = nn.Tensor(crf.logits.data.copy(), lengths)
        logits.tracked = True
        return logits, *crf.weighted_loss(logits, lengths, labels, scale=1.0, weights=weights, **cut)

    with nn.Tape() as tape:
        logits, mean, _ = loss()
    gradients = tape.gradients(mean, crf) | {"logits": np.concatenate(tape.gradients(mean, logits))}
    for name, array in crf.state_dict().items():
        direction, totals = rng.normal(size=array.shape), []
        for step in (1e-5, -1e-5, 0):
            crf.assign({name: array + step * direction})
            totals.append(loss()[2])
        assert (totals[0] - totals[1]) / 2e-5 == pytest.approx((gradients[name] * direction).sum(), abs=1e-6)


def test_a_tag_that_no_legal_path_has_counts_as_missing():
    rng = np.random.default_rng(2)
    crf = random_crf(rng, "BIO")
    logits = nn.sequences(random_logits(rng, crf, [4, 2]))
    assert float(crf.loss(logits, [[0, 2, 2, 0], [2, 3]])) == float(crf.loss(logits, [[0, -1, 2, 0], [-100, 3]]))


@pytest.mark.parametrize("spread", [3, 1e4, 1e30])
def test_long_sequences_and_extreme_logits_stay_finite(spread):
    rng = np.random.default_rng(3)
    crf = random_crf(rng, "BIOES", "float32")
    arrays = random_logits(rng, crf, [10_000], spread)
    logits, tags = nn.sequences(arrays, requires_grad=True), [np.tile([0, 1, -1, 3, 4], 2000)]
    with nn.Tape() as tape:
        loss = crf.loss(logits, tags)
    assert all(np.isfinite(gradient).all() for gradient in tape.gradients(loss, crf).values())
    assert np.abs(tape.gradients(loss, logits)[0]).max() < 1.001
    assert is_legal(crf.decode(logits)[0], "BIOES")
    exact = crf.with_precision("float64")
    assert float(loss) == pytest.approx(float(exact.loss(logits, tags)), rel=1e-5)
    np.testing.assert_allclose(crf.marginals(logits)[0], exact.marginals(logits)[0], atol=min(1, 3e-6 * spread))


def test_a_sample_gets_the_same_bits_alone_and_on_any_threads():
    rng = np.random.default_rng(4)
    crf = random_crf(rng, precision="float32", tags=37)
    arrays, before = random_logits(rng, crf, rng.integers(0, 200, 40), 5), pyrnn.get_num_threads()
    try:
        pyrnn.set_num_threads(3)
        together = crf.marginals(nn.sequences(arrays)), crf.decode(nn.sequences(arrays))
    finally:
        pyrnn.set_num_threads(before)
    for x, marginals, path in zip(arrays, *together, strict=True):
        assert np.array_equal(crf.marginals(nn.sequences([x]))[0], marginals)
        assert np.array_equal(crf.decode(nn.sequences([x]))[0], path)


def test_the_weights_are_those_of_pytorch_crf():
    shapes = {name: weights.shape for name, weights in nn.CRF(4).state_dict().items()}
    assert shapes == {"start_transitions": (4,), "end_transitions": (4,), "transitions": (4, 4)}


def test_an_empty_batch():
    crf, nothing = nn.CRF(3), nn.sequences([])
    assert (float(crf.loss(nothing, [])), crf.decode(nothing), crf.marginals(nothing)) == (0, [], [])


PAIRS = [[False, True, False], [True, False, True], [True, False, False]]
ODD = nn.sequences([np.zeros((2, 2)), np.zeros((3, 2))])


@pytest.mark.parametrize(("call", "message"), [
    (lambda crf: crf.loss(nn.tensor(np.zeros((2, 2))), [0, 1]), "takes sequences"),
    (lambda crf: crf.decode(nn.sequences([np.zeros((2, 3))])), r"shape \(2,\)"),
    (lambda crf: crf.loss(ODD, [[0, 1], [0, 1]]), "sample 1 has 3 and 2 steps"),
    (lambda crf: crf.loss(ODD, [[0, 1], [0, 1, 2]]), "class 2"),
    (lambda crf: crf.restrict(["cat", "dog"]), "names of the 2 tags"),
    (lambda crf: crf.restrict(PAIRS).decode(ODD), "no legal path through the 3 steps of sample 1"),
    (lambda crf: crf.restrict(PAIRS).marginals(ODD), "no legal path"),
    (lambda crf: crf.restrict(PAIRS).loss(ODD, [[0, 1], [0, 1, 0]]), "no legal path"),
    (lambda crf: crf(ODD), "use its loss"),
])  # fmt: skip
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(nn.CRF(2))
