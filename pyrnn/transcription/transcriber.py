"""The model that writes down what it hears or sees."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyrnn import checks, nn
from pyrnn.data import ambiguity
from pyrnn.data.batches import Batch, Dataset, Ids
from pyrnn.data.reading import read_labels, read_tokens
from pyrnn.data.shards import ALONE, Shards
from pyrnn.data.tokens import Tokens
from pyrnn.heads import SKIP, Head
from pyrnn.heads.classes import sorted_labels
from pyrnn.inputs import Fields, Inputs
from pyrnn.inputs.fields import Examples, label_of
from pyrnn.inputs.reading import read_first, read_known
from pyrnn.models.documentation import documented
from pyrnn.models.language_model import LanguageModel
from pyrnn.models.model import Purpose
from pyrnn.models.summary import Summary, summarize
from pyrnn.models.supervised import Supervised
from pyrnn.native import Array, split
from pyrnn.nn.ctc_loss import BLANK
from pyrnn.options import Options
from pyrnn.predictor import Network, Predictor
from pyrnn.training.recipe import Recipe
from pyrnn.transcription import search
from pyrnn.transcription._paths import edit_distance
from pyrnn.transcription.alignment import Stamp, forced_path, plot_stamps, stamps
from pyrnn.transcription.frames import Frames, forms_picture, with_one_scale
from pyrnn.transcription.fusion import Fusion
from pyrnn.transcription.head import Transcripts, only
from pyrnn.transcription.networks import FrameReader, UsersFrameReader
from pyrnn.transcription.predictor import FramePredictor, whole
from pyrnn.transcription.stream import TranscriptStream
from pyrnn.transcription.strides import fewest_frames, suitable_stride

USUAL_BEAM = 16  # where a beam is needed and none is asked for; a wider one seldom finds more
MOST_SLOTS = 1024  # of the beams that are searched side by side
FUSION_WEIGHT = 0.35  # best on printed German, where anything from 0.2 to 0.5 helped


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class Transcriber(Supervised):
    """Writes down speech, print or handwriting. It learns by CTC, so nobody says where each token lies.

    A sample of X is frames of shape (time, features), such as a log-mel spectrogram or the columns of a line of text.
    A sample of y is a str or a list of tokens, in the order in which they occur; it may be empty.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y = ["".join(rng.permutation(list("abc"))) for _ in range(64)]
        >>> X = [np.eye(3)[["abc".index(letter) for letter in text]].repeat(4, axis=0) for text in y]
        >>> pyrnn.Transcriber(hidden_size=16, epochs=15, random_state=0).fit(X, y).predict(X[:2]) == y[:2]
        True
    """

    network: Callable[..., nn.Module] | None = None
    loss: Callable[..., Any] | None = None  # type: ignore[assignment]
    target_tokenizer: str = "chars"
    stride: int | str = "auto"
    augment: bool = True
    cell: str = "gru"  # it learns sooner than an LSTM here, with a quarter less work
    hidden_size: int = 96
    num_layers: int = 2
    bidirectional: bool = True
    dropout: float = 0.15
    learning_rate: float = 3e-3
    weight_decay: float = 0.15
    batch_size: int = 8
    # These options of the other models mean nothing here.
    task: str = field(default="classification", init=False)
    embedding_size: int = field(default=1, init=False)
    max_vocabulary: int | None = field(default=None, init=False)

    _head_types = (Transcripts,)
    _predictor_type = FramePredictor
    _recipe = Recipe(epochs=18, fewest_updates=1500, most_updates=100_000, beta2=0.99, warmup=0.03)

    def predict(
        self,
        X: Any,
        beam_size: int = 1,
        language_model: LanguageModel | None = None,
        *,
        language_model_weight: float = FUSION_WEIGHT,
    ) -> list[Any]:
        """A transcript for each sample, in the form that y had. A sample may be hours long.

        Args:
            X: As in `fit`.
            beam_size: How many prefixes the search keeps. 1 is greedy, or with a language model, a beam of 16.
            language_model: A fitted `LanguageModel` of the same tokens, which then helps to choose.
            language_model_weight: How much it counts beside the frames.

        Example:
            >>> X, y = [np.eye(2).repeat(4, axis=0), np.eye(2)[::-1].repeat(4, axis=0)], ["ab", "ba"]
            >>> pyrnn.Transcriber(hidden_size=8, epochs=99, random_state=0).fit(X, y).predict(X, beam_size=4)
            ['ab', 'ba']
        """
        frames, width = self._encoded(X), checks.integer("beam_size", beam_size, high=2**16)
        if width == 1 and language_model is None:
            return self._head.spell([search.spelled(path) for path in self._best_paths(frames)])
        beams = self._beams(frames, width if width > 1 else USUAL_BEAM, language_model, language_model_weight)
        return self._head.spell([beam[0].classes for beam in beams])

    def nbest(
        self,
        X: Any,
        n: int,
        beam_size: int | None = None,
        language_model: LanguageModel | None = None,
        *,
        language_model_weight: float = FUSION_WEIGHT,
    ) -> list[list[tuple[Any, float]]]:
        """For each sample, `n` pairs of a transcript and its `log_probability`, best first; fewer if no more exist.

        Args:
            X: As in `fit`.
            n: How many.
            beam_size: How many prefixes the search keeps: at least `n`, and by default at least 16.
            language_model: As in `predict`. Each number then includes its bonus, and is no longer a log-probability.
            language_model_weight: As in `predict`.

        Example:
            >>> X, y = [np.eye(2).repeat(4, axis=0), np.eye(2)[::-1].repeat(4, axis=0)], ["ab", "ba"]
            >>> pyrnn.Transcriber(hidden_size=8, epochs=99, random_state=0).fit(X, y).nbest(X, 3)[0]
            [('ab', -...), (...), (...)]
        """
        n = checks.integer("n", n, high=2**16)
        width = max(n, USUAL_BEAM) if beam_size is None else checks.integer("beam_size", beam_size, n, 2**16)
        beams = self._beams(self._encoded(X), width, language_model, language_model_weight, exact=True)
        return [[(self._head.spell([found.classes])[0], found.score) for found in beam[:n]] for beam in beams]

    def log_probability(self, X: Any, y: Any) -> Array:
        """Of each transcript given its frames, summed over all alignments; -inf if it has a token that fit never saw.

        Example:
            >>> X, y = [np.eye(2).repeat(4, axis=0), np.eye(2)[::-1].repeat(4, axis=0)], ["ab", "ba"]
            >>> model = pyrnn.Transcriber(hidden_size=8, epochs=99, random_state=0).fit(X, y)
            >>> model.log_probability(X, y) > model.log_probability(X, y[::-1])
            array([ True,  True])
        """
        frames, examples = self._with_transcripts(X, y)
        classes = self._head.classes_of(examples.targets)
        known = only(classes, classes.ids != SKIP)
        transcripts = split(known.ids, known.lengths)
        found = [
            search.log_probabilities(whole(self._fitted.logits(frames, group)), [transcripts[i] for i in group])
            for group in self._fitted.groups(frames.lengths)
        ]
        return np.where(known.lengths == classes.lengths, np.concatenate(found), -np.inf)

    def align(self, X: Any, y: Any = None) -> list[list[Stamp]]:
        """For each sample, a `(token, first frame, last frame)` for each token. Both ends are inclusive.

        They mark where the network writes the token, which is often only a part of where it sounds or shows.

        Args:
            X: As in `fit`.
            y: The transcripts to align; by default those that greedy `predict` gives.

        Example:
            >>> X, y = [np.eye(2).repeat(4, axis=0), np.eye(2)[::-1].repeat(4, axis=0)], ["ab", "ba"]
            >>> pyrnn.Transcriber(hidden_size=8, epochs=99, random_state=0).fit(X, y).align(X, y)[0]
            [Stamp(token='a', first=..., last=...), Stamp(token='b', first=..., last=...)]
        """
        return self._aligned(X, y)[1]

    def plot_alignment(self, X: Any, y: Any = None, sample: int = 0) -> Any:
        """Draw one sample's frames with the tokens of `align` above them, and return the matplotlib figure.

        Example:
            >>> X, y = [np.eye(2).repeat(4, axis=0), np.eye(2)[::-1].repeat(4, axis=0)], ["ab", "ba"]
            >>> figure = pyrnn.Transcriber(epochs=1).fit(X, y).plot_alignment(X, y, sample=1)
        """
        frames, found = self._aligned(X, y)
        sample = checks.integer("sample", sample, 0, len(found) - 1)
        return plot_stamps(frames.leading.take(Batch(np.array([sample])))[0], found[sample])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """1 minus the token error rate of greedy `predict`: the edits that it needs, over the tokens of y.

        Example:
            >>> X, y = [np.eye(2).repeat(4, axis=0), np.eye(2)[::-1].repeat(4, axis=0)], ["ab", "ba"]
            >>> pyrnn.Transcriber(hidden_size=8, epochs=99, random_state=0).fit(X, y).score(X, ["ab", "bb"])
            0.75
        """
        inputs, examples = self._scored(X, y, sample_weight)
        assert isinstance(examples.targets, Tokens)
        true, paths = self._head.classes_of(examples.targets), self._best_paths(self._fitted.frames(inputs))
        edits = list(map(edit_distance, map(search.spelled, paths), split(true.ids, true.lengths), strict=False))
        tokens = np.average(true.lengths, weights=examples.weights)
        return float(1 - np.average(edits, weights=examples.weights) / (tokens or 1))

    def transform(self, X: Any) -> list[Array]:
        """The features that the head reads: for each sample, (ceil(frames / `stride_`), features).

        Example:
            >>> model = pyrnn.Transcriber(hidden_size=8, stride=2, epochs=1).fit(np.ones((2, 9, 3)), ["ab", "b"])
            >>> model.transform(np.ones((1, 9, 3)))[0].shape
            (5, 144)
        """
        frames, predictor = self._encoded(X), self._fitted
        return [x for rows in predictor.groups(frames.lengths) for x in whole(predictor.pieces(frames, rows)).numpy()]

    def stream(self) -> TranscriptStream:
        """Transcribe frames as they arrive, with the weights as they are now. It needs `bidirectional=False`.

        Example:
            >>> X, y = [np.eye(2).repeat(4, axis=0), np.eye(2)[::-1].repeat(4, axis=0)], ["ab", "ba"]
            >>> live = pyrnn.Transcriber(bidirectional=False, epochs=99, random_state=0).fit(X, y).stream()
            >>> live.run(X[0][:3]) + live.run(X[0][3:])
            'ab'
        """
        return TranscriptStream(self._fitted.snapshot())

    def summary(self) -> Summary:
        """How the frames are read, and the fitted model's parts with their shapes and sizes, as text to print.

        Example:
            >>> print(pyrnn.Transcriber(epochs=1).fit(np.ones((2, 9, 3)), ["ab", "b"]).summary())
            Transcriber(epochs=1)
            stride 3; the features are read as separate channels
            ...
        """
        reading = "the bands of a picture" if self._head.is_picture else "separate channels"
        return summarize(f"{self!r}\nstride {self.stride_}; the features are read as {reading}", self._fitted)

    @property
    def stride_(self) -> int:
        """How many frames make one step of the fitted network."""
        return int(self._fitted.network.stride)

    @property
    def vocabulary_(self) -> list[Any]:
        """The tokens that the model can write. Token i is class i + 1 of its head, after the blank."""
        return list(self._head.labels)

    @property
    def _head(self) -> Transcripts:
        head: Transcripts = self._fitted.head
        return head

    def _best_paths(self, frames: Frames) -> Iterator[Array]:
        for group in self._fitted.groups(frames.lengths):
            yield from search.best_paths(self._fitted.logits(frames, group))

    def _beams(
        self, frames: Frames, width: int, language_model: Any, weight: float, exact: bool = False
    ) -> Iterator[list[search.Hypothesis]]:
        """Rescoring takes steps times tokens, so a long sample gets it only if the scores must be `exact`."""
        predictor, head = self._fitted, self._head
        fusion = None if language_model is None else Fusion(language_model, weight, head)
        for group in predictor.groups(frames.lengths, most=max(1, MOST_SLOTS // width)):
            pieces = predictor.logits(frames, group)
            if predictor.is_long(frames.lengths[group]).any() and not exact:
                yield from search.beam_search(pieces, len(group), head.size, width, fusion)
            else:
                logits = whole(pieces)
                yield from search.rescored(search.beam_search([logits], len(group), head.size, width, fusion), logits)

    def _aligned(self, X: Any, y: Any) -> tuple[Frames, list[list[Stamp]]]:
        if y is None:
            frames = self._encoded(X)
            paths = self._best_paths(frames)
        else:
            frames, examples = self._with_transcripts(X, y)
            paths = self._forced_paths(frames, self._head.known_classes_of(examples.targets))
        pairs = zip(paths, frames.lengths.tolist(), strict=True)
        return frames, [stamps(path, self._head.labels, self.stride_, length) for path, length in pairs]

    def _forced_paths(self, frames: Frames, classes: Ids) -> Iterator[Array]:
        transcripts = split(classes.ids, classes.lengths)
        for group in self._fitted.groups(frames.lengths):
            logits = whole(self._fitted.logits(frames, group)).numpy()
            yield from map(forced_path, logits, [transcripts[i] for i in group], strict=False)

    def _with_transcripts(self, X: Any, y: Any) -> tuple[Frames, Any]:
        inputs, examples = self._scored(X, y, None)
        fewest_frames(examples, self.stride_)
        return self._fitted.frames(inputs), examples

    def _encoded(self, X: Any) -> Frames:
        frames: Frames = self._fitted.frames(super()._encoded(X))
        return frames

    def _read_inputs(self, X: Any, options: Options, predictor: Predictor | None) -> Fields:
        if predictor:
            return read_known(X, predictor.inputs, options)
        fields = read_first(X, options, usual_kind="values")
        if [fields.kinds[name] for name in fields.sequences()] != ["values"]:
            kinds = ", ".join(f"{label_of(name)} holds {kind}" for name, kind in fields.kinds.items())
            raise ValueError(
                f"X must have one sequence, of frames with shape (time, features), but {kinds}; join several along "
                "their features, and for tokens use Seq2Seq"
            )
        return fields

    def _read_pairs(self, X: Any, y: Any, options: Options, predictor: Predictor | None) -> Examples:
        if isinstance(options.loss, str):
            raise ValueError(f"loss must be a function, or None for CTC; got {options.loss!r}")
        head = predictor.head if isinstance(predictor, FramePredictor) else None
        tokenizer, known = (head.tokenizer, head.labels) if head else (options.target_tokenizer, [])
        transcripts = read_tokens("y", y, tokenizer, written=True).complete("token").spelled_like(known)
        if ambiguity.PADDING not in known and ambiguity.is_padded(transcripts.types):
            transcripts = ambiguity.without_padding(transcripts)
        return Examples(self._read_inputs(X, options, predictor), transcripts)

    def _learn(self, examples: Examples, options: Options, classes: Any, shards: Shards) -> tuple[Inputs, Head]:
        frames: Any = examples.inputs.leading
        transcripts: Any = examples.targets
        inputs = Inputs.learn(examples.inputs, options, shards)
        if is_picture := forms_picture(frames, inputs.leading, shards):
            name = next(iter(inputs.codecs))
            inputs = replace(inputs, codecs=inputs.codecs | {name: with_one_scale(frames, inputs.leading, shards)})
        own_counts = Counter(dict(zip(transcripts.types, transcripts.counts().tolist(), strict=True)))
        counts = shards.total("the tokens", own_counts)
        if not counts:
            raise ValueError("every transcript of y is empty, so there is nothing to learn")
        labels = sorted_labels([*counts] if classes is None else read_labels("classes", classes).types)
        return inputs, Transcripts(
            labels,
            tokenizer=shards.same("how to split y (set `target_tokenizer`)", transcripts.tokenizer),
            counts=[shards.total("the samples", len(examples)), *(counts[label] for label in labels)],
            frames_per_token=shards.total("the frames", int(frames.lengths.sum())) / counts.total(),
            stride=suitable_stride(examples, shards) if options.stride == "auto" else options.stride,
            is_picture=is_picture,
        )

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Network:
        assert isinstance(head, Transcripts)
        return UsersFrameReader(options, inputs) if options.network else FrameReader(options, inputs, head)

    def _start_head(self, examples: Examples, predictor: Predictor, shards: Shards) -> None:
        """At each class's share of the steps. Otherwise the layers first saturate to say "blank", and stay so long."""
        assert isinstance(predictor, FramePredictor)
        counts = np.array(predictor.head.counts) + 1.0
        steps = shards.total("the frames", examples.inputs.lengths.sum()) / predictor.network.stride
        counts[BLANK] = max(steps - counts[1:].sum(), counts[1:].max())
        predictor.dense.assign({"bias": np.log(counts / counts[BLANK]).astype(predictor.dtype)})

    def _encode(self, examples: Examples, predictor: Predictor, purpose: Purpose, shards: Shards = ALONE) -> Dataset:
        assert isinstance(predictor, FramePredictor)
        chose_stride = predictor.options.stride == "auto" and not predictor.options.network
        fewest = fewest_frames(examples, predictor.network.stride, may_stretch=chose_stride)
        data = super()._encode(examples, predictor, purpose, shards)
        return replace(data, inputs=predictor.frames(data.inputs, fewest))
