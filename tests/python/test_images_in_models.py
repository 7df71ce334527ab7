"""Models that read images and videos."""

import io

import numpy as np
import onnxruntime
import pytest
from helpers import assert_close, assert_same

import pyrnn
from pyrnn import nn
from pyrnn.models.networks.pixels import FrameReader

SHAPES = {"bar": np.outer([0, 1, 0], [1, 1, 1]), "post": np.outer([1, 1, 1], [0, 1, 0]), "block": np.ones((3, 3))}


def clips(count, seed=0):
    """A shape that drifts left or right on a 12 by 14 screen; its name; and which way."""
    rng = np.random.default_rng(seed)
    videos, names, ways = np.zeros((count, 4, 12, 14)), rng.choice(list(SHAPES), count), rng.choice([-1, 1], count)
    for video, name, way in zip(videos, names, ways, strict=True):
        top, left = rng.integers(10), rng.integers(6)
        for step, frame in enumerate(video[::way]):
            frame[top : top + 3, left + 2 * step : left + 2 * step + 3] = SHAPES[name]
    return videos, names, ways


def convolves(model):
    return "Conv2d" in model.summary()


def test_a_caption_is_read_with_convolutions_unless_the_pixels_are_flat():
    videos, names, _ = clips(500)
    images, captions = videos[:, 0], [[name] for name in names.tolist()]
    model = pyrnn.OneToMany(hidden_size=32, epochs=12, random_state=0).fit(images[:400], captions[:400])
    assert convolves(model) and model.score(images[400:], captions[400:]) > 0.95
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    assert_same(pyrnn.load(file).transform(images[:3]), model.transform(images.reshape(500, -1)[:3]))
    assert not convolves(model.set_params(epochs=1).fit(images.reshape(500, -1), captions))


def test_a_table_that_is_no_image_keeps_the_plain_network():
    videos, names, _ = clips(40)
    noise = np.random.default_rng(0).normal(size=videos.shape)
    for X in (noise, (videos + 0.1 * noise) * 10.0 ** np.arange(14), videos[:, :, :5]):
        assert not convolves(pyrnn.ManyToOne(hidden_size=4, epochs=1).fit(X, names))


def test_a_label_that_needs_shape_and_motion():
    videos, names, ways = clips(800)
    labels = np.char.add(names, ways.astype(str))
    model = pyrnn.ManyToOne(random_state=0).fit(videos[:600], labels[:600])
    assert convolves(model) and model.score(videos[600:], labels[600:]) > 0.9


def test_a_label_that_is_a_place():
    videos, _, _ = clips(400)
    labels = videos.sum(axis=(1, 3)).argmax(axis=1) < 5
    model = pyrnn.ManyToOne(epochs=12, random_state=0).fit(videos[:300], labels[:300])
    assert model.score(videos[300:], labels[300:]) > 0.95


def test_a_frames_gradients_are_right_and_no_clip_sees_its_neighbour():
    frames = [np.random.default_rng(steps).normal(size=(steps, 8 * 9 * 2)) for steps in (3, 0, 1, 2)]
    with nn.seeded(0):
        reader = FrameReader((8, 9, 2), "float64")
    alone = [reader(nn.sequences([clip])).values for clip in frames]
    assert_same(reader(nn.sequences(frames)).values, np.concatenate(alone))
    nn.check_gradients(reader, lambda reader: nn.sum(nn.tanh(reader(nn.sequences(frames)))))


@pytest.mark.parametrize("channels_at", [2, 4])
def test_a_video_model_streams_and_exports(channels_at, tmp_path):
    videos, _, ways = clips(20)
    videos = np.stack([videos, 50 - videos[:, ::-1]], axis=channels_at)
    model = pyrnn.ManyToMany(hidden_size=5, epochs=2).fit(videos, np.tile(ways[:, None], 4))
    wanted, stream = model.predict_proba(videos[:3]), model.stream()
    assert convolves(model)
    for frame, probabilities in zip(videos[0], wanted[0], strict=True):
        stream.step(frame)
        assert_close(stream.probabilities, probabilities, 1e-6)
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    fed = {"x": videos[:3].reshape(3, 4, -1), "lengths": np.full(3, 4)}
    assert_close(session.run(None, fed)[0], wanted, 1e-5)


def test_a_users_network_gets_images_that_conv2d_takes():
    class Watcher(nn.Module):
        def __init__(self, size):
            self.conv = nn.Conv2d(1, 3, 3)

        def forward(self, x):
            return nn.pool(nn.flatten(nn.max_pool2d(self.conv(x), 4)), "max")

    videos, names, _ = clips(20)
    for X in (videos, videos[:, :, None], np.random.default_rng(0).normal(size=videos.shape)):
        assert pyrnn.ManyToOne(network=Watcher, epochs=1).fit(X, names).transform(X).shape == (20, 3 * 3 * 3)
