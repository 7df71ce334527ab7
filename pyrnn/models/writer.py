"""What the models that write a sequence share."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pyrnn import checks, decoding, storage
from pyrnn.data import ambiguity, copying
from pyrnn.data.batches import Batch, Ids, spans
from pyrnn.data.reading import read_tokens, read_values
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import Shards
from pyrnn.data.tokens import BOUNDARY, UNKNOWN, Tokens, Vocabulary
from pyrnn.data.values import Values
from pyrnn.decoding import Sampler, State, Step, Written
from pyrnn.export.native import decoder_step
from pyrnn.heads import Head, Numbers, Words
from pyrnn.inputs import Encoded, Fields
from pyrnn.inputs.fields import Examples
from pyrnn.models import scores
from pyrnn.models.tunable import Tunable
from pyrnn.native import Array
from pyrnn.nn.losses import OUTPUTS_AT_ONCE
from pyrnn.nn.tape import untaped
from pyrnn.options import Options
from pyrnn.predictor import Predictor

Search = Callable[[Step, State, Array], Written] | Sampler
GREEDY = Sampler()
MOST_ROWS = 1024  # that are written side by side; more would leave the cache


@dataclass(kw_only=True, eq=False, repr=False)
class Writer(Tunable):
    target_tokenizer: str = "auto"
    length_penalty: float = 1.0
    label_smoothing: float = 0.0

    _head_types = (Words, Numbers)

    def predict(
        self,
        X: Any,
        beam_size: int = 1,
        max_length: int | None = None,
        *,
        length: int | None = None,
        length_penalty: float | None = None,
    ) -> Any:
        """The likeliest sequence that is found for each sample, in the form that y had.

        Args:
            X: As in `fit`.
            beam_size: How many sequences the search keeps. 1 is greedy.
            max_length: The most tokens to write. By default it is 10 more than the longest training target, or than
                twice what the input's length suggests. Reaching it warns.
            length: For a regression, how many steps to write. By default the training targets' length, if they all had
                the same.
            length_penalty: In place of the model's option.

        Example:
            >>> pyrnn.Seq2Seq(random_state=0).fit(["ab", "cd"], ["ba", "dc"]).predict(["cd"], beam_size=3)
            ['dc']
        """
        inputs, head = self._encoded(X), self._fitted.head
        width = checks.integer("beam_size", beam_size, high=2**16)
        if isinstance(head, Words):
            if length is not None:
                raise ValueError(
                    "length applies only to task='regression'; a sequence of tokens ends by itself, or at max_length"
                )
            penalty = checks.number("length_penalty", self.length_penalty if length_penalty is None else length_penalty)
            beam = partial(decoding.beam_search, width=width, length_penalty=penalty)
            return self._write_tokens(inputs, GREEDY if width == 1 else beam, max_length, width)
        if width != 1 or max_length is not None:
            raise ValueError("beam_size and max_length apply only to tokens; for a regression, pass length")
        shortest, longest, _ = head.extent
        if length is None and shortest != longest:
            raise ValueError(
                f"the training targets had from {shortest} to {longest} steps; say how many to write with length="
            )
        steps = longest if length is None else checks.integer("length", length, 0)
        checks.room_for(len(inputs.lengths) * steps * head.size, np.dtype(float))
        written = self._write_values(inputs, np.full(len(inputs.lengths), steps))
        if isinstance(X, np.ndarray) and X.ndim > 1:
            return head.restore(written.values).reshape(len(X), steps, *head.scaler.shape)
        return head.restore(written.values, written.lengths)

    def nbest(
        self, X: Any, n: int = 5, *, beam_size: int | None = None, max_length: int | None = None
    ) -> list[list[tuple[Any, float]]]:
        """The best sequences that a beam search finds for each sample.

        Args:
            X: As in `fit`.
            n: How many to give. There are fewer only if the search finds no more.
            beam_size: By default twice `n`.
            max_length: As in `predict`.

        Returns:
            For each sample, pairs `(output, log_probability)`, the likeliest first. The `length_penalty` chooses which
            sequences those are, but is not part of their numbers.

        Example:
            >>> model = pyrnn.Seq2Seq(random_state=0).fit(["ab", "cd"], ["ba", "dc"])
            >>> (best, log_probability), second = model.nbest(["cd"], 2)[0]
            >>> best
            'dc'
        """
        self._need_tokens("nbest")
        n, inputs = checks.integer("n", n, high=2**15), self._encoded(X)
        width = 2 * n if beam_size is None else checks.integer("beam_size", beam_size, low=n, high=2**16)
        penalty = checks.number("length_penalty", self.length_penalty)
        beam = partial(decoding.beam_search, width=width, length_penalty=penalty, count=n)
        written = self._write_within(inputs, beam, max_length, width)
        assert written.scores is not None
        pairs = list(zip(self._restored(written, inputs, each=n), written.scores.tolist(), strict=True))
        found = ([pair for pair in pairs[i : i + n] if pair[1] > -np.inf] for i in range(0, len(pairs), n))
        return [sorted(own, key=lambda pair: -pair[1]) for own in found]

    def log_probability(self, X: Any, y: Any) -> Array:
        """The natural logarithm of the probability that the model writes each y, and then ends, as (samples,).

        Example:
            >>> model = pyrnn.Seq2Seq(random_state=0).fit(["ab", "cd"], ["ba", "dc"])
            >>> int(model.log_probability(["cd", "cd"], ["ba", "dc"]).argmax())
            1
        """
        self._need_tokens("log_probability")
        predictor: Predictor = self._fitted
        return predictor.log_probabilities(self._dataset((X, y, None), predictor))

    def sample(
        self,
        X: Any,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        random_state: Any = None,
        max_length: int | None = None,
    ) -> Any:
        """A random sequence for each sample, in the form that y had.

        Args:
            X: As in `fit`.
            temperature: Divides the logits. 0 is greedy, and above 1 is wilder.
            top_k: Draw each token from only this many of the likeliest.
            top_p: And of those, from the fewest that hold this share of the probability.
            random_state: Seeds the draws.
            max_length: As in `predict`.

        Example:
            >>> pyrnn.Seq2Seq(random_state=0).fit(["ab", "cd"], ["ba", "dc"]).sample(["cd"], top_k=1)
            ['dc']
        """
        self._need_tokens("sample")
        sampler = decoding.Sampler.checked(temperature, top_k, top_p, random_state)
        return self._write_tokens(self._encoded(X), sampler, max_length)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the greedy outputs that match y exactly, or R² for a regression.

        Example:
            >>> X, y = ["ab", "cd"], ["ba", "dc"]
            >>> pyrnn.Seq2Seq(random_state=0).fit(X, y).score(X, y)
            1.0
        """
        inputs, examples = self._scored(X, y, sample_weight)
        head, targets = self._fitted.head, examples.targets
        if isinstance(targets, Values):
            head.column(targets, self._fitted.dtype)
            return scores.r_squared(head.restore(self._write_values(inputs, targets.lengths).values), examples)
        written = self._write(inputs, GREEDY, targets.lengths + 1)  # one more shows that an output is too long
        true = head.vocabulary.ids_of(targets.types)[targets.ids]
        pairs = zip(
            *(np.split(ids, np.cumsum(n)[:-1]) for ids, n in (written[:2], (true, targets.lengths))), strict=True
        )
        return scores.accuracy(np.array([np.array_equal(*pair) for pair in pairs]), scores.step_weights(examples, 1))

    def to_onnx(self, path: storage.PathLike) -> tuple[Path, Path]:  # type: ignore[override]
        """Write an encoder and a one-step decoder, for any batch size and length, and return their paths.

        Args:
            path: For "model.onnx", they are "model.encoder.onnx" and "model.decoder.onnx".

        Example:
            >>> [path.name for path in pyrnn.Seq2Seq(epochs=1).fit(["ab"], ["ba"]).to_onnx("model.onnx")]
            ['model.encoder.onnx', 'model.decoder.onnx']
        """
        from pyrnn.export.onnx_model import export_writer  # late, because few programs need it

        return export_writer(self._fitted, Path(path))

    def _need_tokens(self, method: str) -> None:
        if not isinstance(self._fitted.head, Words):
            raise ValueError(f"a regression has no probabilities, which {method} needs; call predict")

    def _recalled_answers(self, inputs: Fields, rng: np.random.Generator) -> Tokens:
        head = self._fitted.head
        encoded = self._fitted.inputs.encode(inputs, self._fitted.dtype)
        encoded.fillers = None  # slots stay slots
        sampler = decoding.Sampler.checked(0.7, None, None, rng)
        written = self._write(encoded, sampler, self._usual_limits(encoded))
        return Tokens.from_lists("y", head.vocabulary.restore(Ids(written.values, written.lengths)))

    def _write(self, inputs: Encoded, how: Search, limits: Array, beams: int = 1) -> Written:
        predictor = self._fitted
        rows_at_once = max(1, min(MOST_ROWS, OUTPUTS_AT_ONCE // predictor.head.size) // beams)
        with untaped():
            if isinstance(how, Sampler):
                batches = spans(inputs.lengths, predictor.steps_at_once())
                return Written.joined([self._sampled(inputs, rows, how, limits[rows]) for rows in batches])
            batches = spans(inputs.lengths, predictor.steps_at_once(), rows_at_once)
            return Written.joined([how(*self._begin(inputs, rows), limits[rows]) for rows in batches])

    def _sampled(self, inputs: Encoded, rows: Array, sampler: Sampler, limits: Array) -> Written:
        predictor = self._fitted
        source = predictor.network.source(inputs.tensors(Batch(rows)))
        first = predictor.network.bridge(source.summary).values
        raw = np.full((len(rows), 1 + first.shape[1]), float(BOUNDARY))
        raw[:, 1:], barred = first, None
        if inputs.fillers is not None:
            slots, is_empty = self._empty_slots(inputs.fillers, rows)
            barred = np.where(is_empty, slots, -1)
        return sampler.write(predictor.compiled(decoder_step), raw, limits, keys=source.keys, barred=barred)

    def _empty_slots(self, fillers: copying.Fillers, rows: Array) -> tuple[Array, Array]:
        """The tokens that stand for copied ones, and whether each sample has nothing to fill each with."""
        slots, names = copying.slots_among(self._fitted.head.vocabulary)
        is_empty = [[name not in fillers[row] for name in names] for row in rows.tolist()]
        return slots, np.array(is_empty, bool).reshape(len(rows), len(slots))

    def _begin(self, inputs: Encoded, rows: Array) -> tuple[Step, State]:
        predictor = self._fitted
        advance, first = predictor.network.begin(inputs.tensors(Batch(rows)))
        if inputs.fillers is not None:
            slots, is_empty = self._empty_slots(inputs.fillers, rows)

        def step(previous: Array, state: State, owners: Array) -> tuple[Array, State]:
            features, state = advance(previous, state, owners)
            outputs = predictor.read_out(features)
            if inputs.fillers is not None:  # an empty slot's probability goes to the token that is never written
                lost = np.where(is_empty[owners], outputs[:, slots], -np.inf)
                outputs[:, UNKNOWN] = np.logaddexp.reduce(np.c_[outputs[:, UNKNOWN], lost], axis=1)
                outputs[:, slots] = np.where(is_empty[owners], -np.inf, outputs[:, slots])
            return outputs, state

        return step, first

    def _write_values(self, inputs: Encoded, lengths: Array) -> Written:
        return self._write(inputs, partial(decoding.write_values, width=self._fitted.head.size), lengths)

    def _write_tokens(self, inputs: Encoded, how: Search, max_length: int | None, beams: int = 1) -> Any:
        return self._restored(self._write_within(inputs, how, max_length, beams, stacklevel=4), inputs)

    def _write_within(
        self, inputs: Encoded, how: Search, max_length: int | None, beams: int, stacklevel: int = 3
    ) -> Written:
        if max_length is None:
            limits = self._usual_limits(inputs)
        else:
            limits = np.full(len(inputs.lengths), checks.integer("max_length", max_length, 0))
        written = self._write(inputs, how, limits, beams)
        if written.cut_short:
            message = f"{written.cut_short} of {len(limits)} outputs reached max_length; raise it, or train longer"
            warnings.warn(message, stacklevel=stacklevel)
        return written

    def _usual_limits(self, inputs: Encoded) -> Array:
        _, longest, ratio = self._fitted.head.extent
        return np.asarray(np.maximum(longest, 2 * ratio * inputs.lengths).astype(np.int64) + 10)

    def _restored(self, written: Written, inputs: Encoded, each: int = 1) -> Any:
        """In the form of y. There are `each` outputs for a sample."""
        outputs = self._fitted.head.restore(written.values, written.lengths)
        if inputs.fillers is None:
            return outputs
        return [copying.filled_in(output, inputs.fillers[i // each]) for i, output in enumerate(outputs)]

    def _read_pairs(self, X: Any, y: Any, options: Options, predictor: Predictor | None) -> Examples:
        if options.task == "multilabel":
            raise ValueError(
                f"{type(self).__name__} writes one token a step; task must be 'classification' or 'regression'"
            )
        inputs, head = self._read_inputs(X, options, predictor), predictor and predictor.head
        if options.task == "regression":
            return Examples(inputs, read_values("y", y, head.columns if isinstance(head, Numbers) else None))
        tokenizer = head.tokenizer if isinstance(head, Words) else options.target_tokenizer
        texts = ambiguity.column_of_texts("y", y) if tokenizer else None
        y = texts if texts and (predictor or ambiguity.has_several_words(texts)) else y
        known = head.vocabulary.tokens if isinstance(head, Words) else []
        targets = read_tokens("y", y, tokenizer, written=True).complete("token").spelled_like(known)
        is_padded = ambiguity.PADDING not in known and ambiguity.is_padded(targets.types)
        return Examples(inputs, ambiguity.without_padding(targets) if is_padded else targets)

    def _learn_head(self, examples: Examples, options: Options, classes: Any, shards: Shards) -> Head:
        if classes is not None:
            raise ValueError(f"{type(self).__name__} has no classes; its vocabulary comes from the first y")
        targets, lengths = examples.targets, examples.targets.lengths
        own = lengths.min(), lengths.max(), lengths.sum(), examples.inputs.lengths.sum()
        shortest, longest, written, read = zip(*shards.gather("the targets' lengths", own), strict=True)
        extent = [int(min(shortest)), int(max(longest)), float(sum(written) / sum(read))]
        if isinstance(targets, Tokens):
            vocabulary = Vocabulary.learn(targets.types, targets.counts(), options.max_vocabulary, shards)
            return Words(
                vocabulary, shards.same("how to split y (set `target_tokenizer`)", targets.tokenizer), extent=extent
            )
        return Numbers(Scaler.learn(targets, shards, targets=True), options.error, extent=extent)
