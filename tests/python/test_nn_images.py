"""Conv2d and max_pool2d against PyTorch and finite differences."""

import numpy as np
import pytest
from peers import torch

import pyrnn
from pyrnn import nn

rng = np.random.default_rng(0)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-12), ("float32", 1e-5), ("bfloat16", 0.03)])
@pytest.mark.parametrize(
    ("shape", "outputs", "kernel", "pool"),
    [((7, 9, 1), 16, 3, 2), ((5, 4, 3), 7, 4, 1), ((2, 3, 5), 70, 5, 2), ((31, 40, 18), 3, 3, 3), ((4, 6, 2), 2, 1, 4)],
)
def test_values_and_gradients_are_pytorchs(shape, outputs, kernel, pool, precision, tolerance):
    theirs = torch.nn.Conv2d(shape[2], outputs, kernel, padding="same").double()
    ours = nn.Conv2d(shape[2], outputs, kernel, precision=precision)
    ours.load_state_dict(theirs.state_dict())
    pool = 1 if precision == "bfloat16" else pool  # rounding would change which pixel wins
    images = rng.normal(size=(3, *shape))
    their_x, x = torch.tensor(images, requires_grad=True), nn.tensor(images, requires_grad=True)
    their_y = torch.max_pool2d(theirs(their_x.permute(0, 3, 1, 2)), pool).permute(0, 2, 3, 1)
    (their_y**2).sum().backward()
    with nn.Tape() as tape:
        y = nn.max_pool2d(ours(x), pool)
        loss = nn.sum(y * y)
    gradients, dx = tape.gradients(loss, ours), tape.gradients(loss, x)
    pairs = [(y.numpy(), their_y.detach()), (dx, their_x.grad)]
    for found, wanted in pairs + [(gradients[name], p.grad) for name, p in theirs.named_parameters()]:
        np.testing.assert_allclose(np.asarray(found), wanted, atol=tolerance * float(wanted.abs().max()))


def test_gradients_through_a_video_match_finite_differences():
    with nn.seeded(0):
        net = nn.Sequential(nn.Conv2d(1, 3, 3), nn.max_pool2d, nn.tanh, nn.Conv2d(3, 2, 2, bias=False), nn.flatten)
    clips = nn.sequences([rng.normal(size=(steps, 5, 6)) for steps in (2, 0, 3)])
    assert nn.check_gradients(net, lambda net: nn.sum(nn.tanh(net(clips)))) < 1e-6


def test_of_equal_pixels_the_first_gets_the_gradient_and_a_nan_shows():
    x = nn.tensor(np.ones((1, 2, 2)), requires_grad=True)
    with nn.Tape() as tape:
        loss = nn.sum(nn.max_pool2d(x))
    assert np.asarray(tape.gradients(loss, x)).tolist() == [[[1, 0], [0, 0]]]
    assert np.isnan(nn.max_pool2d(nn.tensor([[[1, np.nan], [2, 3]]])).numpy()).all()


@pytest.mark.parametrize("precision", ["float32", "float64", "bfloat16", "int8"])
def test_an_image_has_the_same_bits_in_any_batch_on_any_threads(precision):
    exact, images = nn.Conv2d(6, 20, 3, random_state=0), rng.normal(size=(9, 20, 30, 6))
    conv, threads = exact.with_precision(precision), pyrnn.get_num_threads()
    alone = np.concatenate([nn.max_pool2d(conv(nn.tensor(image[None]))).numpy() for image in images])
    try:
        for count in (1, 3):
            pyrnn.set_num_threads(count)
            np.testing.assert_array_equal(nn.max_pool2d(conv(nn.tensor(images))).numpy(), alone)
    finally:
        pyrnn.set_num_threads(threads)
    np.testing.assert_allclose(alone, nn.max_pool2d(exact(nn.tensor(images))).numpy(), atol=0.05)
    assert nn.max_pool2d(conv(nn.tensor(images[:0]))).numpy().shape == (0, 10, 15, 20)


@pytest.mark.parametrize(
    ("call", "shape", "message"),
    [
        (nn.Conv2d(1, 2, 3), (64,), "do not flatten"),
        (nn.Conv2d(3, 2, 3), (3, 8, 8), "move the channels to the last axis"),
        (nn.max_pool2d, (1, 8, 3), "at least 2 by 2"),
    ],
)
def test_a_wrong_shape_is_explained(call, shape, message):
    with pytest.raises(ValueError, match=message):
        call(nn.tensor(np.ones((2, *shape))))
