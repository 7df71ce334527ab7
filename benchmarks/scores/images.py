"""Captioning images, and labelling videos. `--split dev` holds out the last fifth of the training images."""

from functools import partial

import numpy as np

import pyrnn
from benchmarks.scores.trial import Job, Scores, Trial
from pyrnn.native import Array

FRAMES, SCREEN, SPEED = 6, 28, 2
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def caption(name: str, trial: Trial, flat: bool = False) -> Scores:
    (images, captions), (new, true) = _split(name, trial)
    if flat:
        images, new = (part.reshape(len(part), -1) for part in (images, new))
    model = trial.fit(pyrnn.OneToMany(), images, np.char.split(captions).tolist())
    yield "exact match", float(np.mean([" ".join(words) for words in model.predict(new)] == true))


def label_clips(trial: Trial, flat: bool = False, each_frame: bool = False) -> Scores:
    """A label names the digit and its move. No frame shows the move, and the move says nothing of the digit."""
    rng = np.random.default_rng(0)
    (clips, labels), (new, true) = (_clips(*part, rng, turns=each_frame) for part in _split("mnist_captions", trial))
    if flat:
        clips, new = (part.reshape(len(part), FRAMES, -1) for part in (clips, new))
    if each_frame:
        model = trial.fit(pyrnn.ManyToMany(), clips, [[None, *row] for row in labels.tolist()])
        yield "accuracy", float(np.mean(model.predict(new)[:, 1:] == true))
    else:
        yield "accuracy", trial.fit(pyrnn.ManyToOne(), clips, labels[:, 0]).score(new, true[:, 0])


def _split(name: str, trial: Trial) -> list[tuple[Array, Array]]:
    def read(split: str) -> tuple[Array, Array]:
        with np.load(trial.data / name / f"{split}.npz") as file:
            return file["images"], file["captions"]

    if trial.split == "test":
        return [read("train"), read("test")]
    images, captions = read("train")
    return [(images[rows], captions[rows]) for rows in np.split(np.arange(len(images)), [len(images) * 4 // 5])]


def _clips(images: Array, captions: Array, rng: np.random.Generator, turns: bool) -> tuple[Array, Array]:
    """Each lone digit at half its size, moving over a screen that wraps round; and a label for each move."""
    clips, labels = [], []
    for image, digit in zip(images, captions, strict=True):
        if " " in digit:
            continue
        middle = int(np.average(np.arange(image.shape[1]), weights=image.sum(axis=0)))
        square = np.roll(image, len(image) // 2 - middle, axis=1)[:, : len(image)]
        small = square.reshape(len(image) // 2, 2, -1, 2).mean(axis=(1, 3))
        screen = np.pad(small, (0, SCREEN - len(small))).astype(np.uint8)
        moves = np.resize(rng.choice(list(MOVES), FRAMES - 1 if turns else 1), FRAMES - 1)
        steps = [rng.integers(SCREEN - len(small) + 1, size=2), *(SPEED * np.array(MOVES[move]) for move in moves)]
        places = np.cumsum(steps, axis=0)
        places += steps[0] - places[FRAMES // 2]  # the middle frame's place is drawn, whatever the moves
        clips.append([np.roll(screen, place, axis=(0, 1)) for place in places])
        labels.append([f"{digit} {move}" for move in moves])
    return np.array(clips), np.array(labels)


JOBS: dict[str, Job] = {
    "mnist_captions": partial(caption, "mnist_captions"),
    "mnist_captions_flat": partial(caption, "mnist_captions", flat=True),
    "optdigits_captions": partial(caption, "optdigits_captions"),
    "optdigits_captions_flat": partial(caption, "optdigits_captions", flat=True),
    "moving_digits": label_clips,
    "moving_digits_flat": partial(label_clips, flat=True),
    "turning_digits": partial(label_clips, each_frame=True),
    "turning_digits_flat": partial(label_clips, each_frame=True, flat=True),
}
