"""nn.ctc against PyTorch. tests/cpp/test_ctc.cpp compares the core with the sum over every path."""

import numpy as np
import pytest
from peers import torch

import pyrnn
from pyrnn import nn


def ours(logits, targets):
    x = nn.sequences(logits, requires_grad=True)
    with nn.Tape() as tape:
        loss = nn.ctc(x, targets)
    return float(loss), tape.gradients(loss, x)


def pytorchs(logits, targets):
    leaves = [torch.tensor(sample, dtype=torch.float64, requires_grad=True) for sample in logits]
    padded = torch.nn.utils.rnn.pad_sequence(leaves).log_softmax(-1)
    lengths = list(map(len, logits)), list(map(len, targets))
    loss = torch.nn.functional.ctc_loss(padded, torch.tensor(np.concatenate(targets)), *lengths, reduction="sum")
    (loss / len(logits)).backward()
    return loss.item() / len(logits), [leaf.grad.numpy() for leaf in leaves]


def problem(sizes, dtype, classes=5, spread=3):
    rng = np.random.default_rng(0)
    logits = [spread * rng.normal(size=(steps, classes)).astype(dtype) for steps, _ in sizes]
    return logits, [rng.integers(1, classes, labels) for _, labels in sizes]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-11)])
def test_the_loss_and_its_gradient_are_pytorchs(dtype, tolerance):
    logits, targets = problem([(1, 1), (9, 0), (7, 3), (40, 15), (41, 16), (120, 47)], dtype)
    (loss, gradients), (expected, expected_gradients) = ours(logits, targets), pytorchs(logits, targets)
    assert loss == pytest.approx(expected, rel=tolerance)
    np.testing.assert_allclose(np.concatenate(gradients), np.concatenate(expected_gradients), atol=tolerance)
    assert float(nn.ctc(nn.sequences(logits), targets)) == pytest.approx(expected, rel=tolerance)


def test_ten_thousand_steps_of_extreme_logits_stay_accurate_in_float32():
    logits, targets = problem([(10_000, 150)], "float32", spread=30)
    (loss, (gradient,)), (expected, (expected_gradient,)) = ours(logits, targets), pytorchs(logits, targets)
    assert loss == pytest.approx(expected, rel=1e-6)
    assert np.abs(gradient - expected_gradient).mean() < 1e-4


def test_a_sample_gets_the_same_gradient_in_any_batch_and_on_any_threads():
    logits, targets = problem([(400, 60), (300, 90), (500, 7), (350, 33)], "float32")
    before = pyrnn.get_num_threads()
    pyrnn.set_num_threads(3)
    try:
        together = ours(logits, targets)[1]
    finally:
        pyrnn.set_num_threads(before)
    for sample, target, gradient in zip(logits, targets, together, strict=True):
        np.testing.assert_array_equal(ours([sample], [target])[1][0], 4 * gradient)


def test_empty_targets_sequences_and_batches():
    assert ours([np.zeros((3, 4)), np.zeros((0, 4))], [[], []])[0] == pytest.approx(3 * np.log(4) / 2)
    assert float(nn.ctc(nn.sequences(np.zeros((0, 2, 4))), [])) == 0


def test_a_class_may_be_masked_and_a_nan_is_not_hidden():
    loss, (gradient,) = ours([np.array([[0, 0, -np.inf]] * 2)], [[1]])
    assert loss == pytest.approx(-np.log(0.75))
    assert np.isfinite(gradient).all()
    assert ours([np.array([[0, 0, -np.inf]] * 2)], [[2]])[0] == np.inf
    assert np.isnan(ours([np.array([[0, 0, np.nan]] * 2)], [[1]])[0])


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([[1], [2, 2]], "target 1 into its 2 steps: its 2 labels need 3"),
        ([[1], [0]], "class 0 in target 1"),
        ([[3], [1]], "class 3 in target 0"),
        ([[1]], "for each sample"),
        ([[1.5], [1.0]], "integers"),
        ([1, 2], "a sequence of class numbers"),
    ],
)
def test_bad_targets_are_named(targets, message):
    with pytest.raises(ValueError, match=message):
        nn.ctc(nn.sequences(np.zeros((2, 2, 3))), targets)
