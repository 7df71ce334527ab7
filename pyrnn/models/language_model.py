"""A model of text: it predicts each token from those before it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pyrnn import checks, decoding, nn, storage
from pyrnn.data.ambiguity import column_of_texts
from pyrnn.data.batches import Batch, Dataset, Ids, even_pieces
from pyrnn.data.containers import plain
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.reading import read_tokens
from pyrnn.data.shards import ALONE, Shards
from pyrnn.data.token_column import TokenColumn
from pyrnn.data.tokenizers import continued, join, unit_of
from pyrnn.data.tokens import BOUNDARY, RESERVED, UNKNOWN, Tokens
from pyrnn.export.native import ModelStep
from pyrnn.heads import Head, Words
from pyrnn.inputs import UNNAMED, Encoded, Fields, Inputs
from pyrnn.models import recall
from pyrnn.models.carried import CarriedNetwork
from pyrnn.models.documentation import documented
from pyrnn.models.model import Callbacks, Model, Purpose
from pyrnn.models.networks.readers import NextToken
from pyrnn.models.networks.users import UsersNetwork
from pyrnn.models.streaming import ModelStream
from pyrnn.native import Array, split
from pyrnn.nn import tensors
from pyrnn.nn.carry import Carry
from pyrnn.options import Options
from pyrnn.predictor import Network, Predictor
from pyrnn.training.flow import GradientFlow
from pyrnn.training.holdout import hold_out
from pyrnn.training.recipe import Recipe

KINDS = {UNNAMED: "tokens"}
SHORTEST_LANE = 256  # tokens; each lane starts from no context, which a shorter one would mostly lack
EPOCHS_TO_MEMORISE = 2900  # over the root of the number of weights: 5 for the default network, and more for a smaller
WEIGHTS_A_RECALLED_TOKEN = 12  # with fewer tokens, `fine_tune` would learn them by heart and lose the language


@dataclass
class Texts:
    tokens: Tokens
    ends: bool  # each text of a list has an end; one long text has none


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModel(Model):
    """Learns to continue text, by truncated BPTT.

    Its data is one str, or a list of str or of token lists. Each text of a list starts afresh and has an end.

    Example:
        >>> model = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100)
        >>> model.generate("ab", max_length=4, temperature=0)
        'cabc'
    """

    network: Callable[..., nn.Module] | None = None
    loss: Callable[..., Any] | None = None
    hidden_size: int = 256
    embedding_size: int = 64
    bidirectional: bool = False
    recurrent_dropout: float = 0.1
    tokenizer: str = "chars"
    max_vocabulary: int | None = None
    bptt: int | None = 50
    optimizer: str = "muon"
    learning_rate: float = 2e-2
    weight_decay: float = 0.1

    _head_types = (Words,)
    _recipe = Recipe(epochs=2, fewest_updates=250, most_updates=10_000, beta2=0.99, warmup=0.02, fine_tuning_rate=0.25)

    def fit(
        self,
        text: Any,
        y: None = None,
        *,
        validation_data: Any = None,
        callbacks: Callbacks = (),
        checkpoint: storage.PathLike | None = None,
        comm: Any = None,
    ) -> LanguageModel:
        """Learn from scratch, and return the model.

        Args:
            text: One str, or a list of str or of token lists.
            y: Must be None; it is there for scikit-learn.
            validation_data: More text. The weights with the least loss on it are kept.
            callbacks: Functions that get `(model, record)` after each epoch, and may return True to stop.
            checkpoint: A path that the run saves itself to as it goes, and resumes from.
            comm: An mpi4py communicator. Each rank then passes its own shard of the text.

        Example:
            >>> model = pyrnn.LanguageModel(hidden_size=16, epochs=2).fit(["ann", "bob"])
        """
        return self._fit(
            (text, y), None if validation_data is None else (validation_data, None), callbacks, checkpoint, comm
        )

    def partial_fit(self, text: Any, y: None = None) -> LanguageModel:
        """Make one more pass, and return the model. The first call fixes the vocabulary.

        Example:
            >>> model = pyrnn.LanguageModel(hidden_size=16).partial_fit("abcabc").partial_fit("cabcab")
        """
        return self._partial_fit((text, y))

    def fine_tune(self, text: Any, y: None = None) -> LanguageModel:
        """Go on learning from text that may bring new tokens, beside some of the model's own; return the model.

        Example:
            >>> model = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).fine_tune("xyz" * 100)
            >>> model.generate("xy", max_length=2, temperature=0), model.generate("ab", max_length=2, temperature=0)
            ('zx', 'ca')
        """
        return self._fine_tune((text, y))

    def log_probability(self, texts: Any) -> Any:
        """The natural logarithm of each text's probability, as (texts,); or one number for one str.

        A text of a list must also end there, if the model was trained on a list.

        Example:
            >>> model = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100)
            >>> int(model.log_probability(["cba", "abc"]).argmax())
            1
        """
        totals = self._fitted.log_probabilities(self._dataset((texts, None), self._fitted))
        return float(totals[0]) if isinstance(texts, str) else totals

    def loss_and_gradients(self, text: Any, y: None = None) -> tuple[float, dict[str, Array]]:
        """The mean loss a token and its gradients, truncated at `bptt` as in training, without dropout.

        Example:
            >>> model = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100)
            >>> loss, gradients = model.loss_and_gradients("abcabc")
        """
        return self._loss_and_gradients((text, y))

    def gradient_flow(self, text: Any, y: None = None) -> GradientFlow:
        """How the gradient of a loss at the last step shrinks or grows on its way back through pieces of the text.

        Example:
            >>> model = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100)
            >>> model.gradient_flow("abcabc").typical_length
            6
        """
        return self._gradient_flow((text, y))

    def perplexity(self, text: Any) -> float:
        """exp of the mean loss a token, in one pass with carried state.

        Example:
            >>> pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).perplexity("abc" * 9) < 1.5
            True
        """
        return math.exp(min(-self.score(text), 700))

    def score(self, text: Any, y: None = None) -> float:
        """The mean log-probability of a token. Higher is better.

        An unknown token gets only its share of the probability of all those that `max_vocabulary` left out.

        Example:
            >>> model = pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100)
            >>> model.score("abcabc") > model.score("cbacba")
            True
        """
        predictor, data = self._fitted, self._dataset((text, None), self._fitted)
        assert isinstance(data.targets, Ids)
        unknown = np.mean(data.targets.ids == UNKNOWN)
        return -float(predictor.mean_loss(data, ALONE) + unknown * math.log(max(predictor.head.left_out, 1)))

    def transform(self, text: Any) -> Any:
        """The hidden features after each token: one (T, H) array, or a list of them for a list of texts.

        Example:
            >>> pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).transform("abca").shape
            (4, 16)
        """
        predictor = self._fitted
        tokens = _read_texts(
            "text", [text] if isinstance(text, str) else text, predictor.head.tokenizer, predictor.inputs.leading
        )
        ids = np.insert(predictor.head.vocabulary.ids_of(tokens.types)[tokens.ids], tokens.ends[:-1], BOUNDARY)
        column = _input_column(ids, tokens.lengths + 1, predictor)
        features = [
            rows[1:] for rows in split(predictor.apply(Encoded({UNNAMED: column}, KINDS), None), column.lengths)
        ]
        return features[0] if isinstance(text, str) else features

    def stream(self, batch_size: int | None = None) -> ModelStream:
        """Predict the next token as each arrives, with the weights as they are now.

        Args:
            batch_size: How many texts step together; by default one, with no batch axis.

        Example:
            >>> pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).stream().run("abca")[-1]
            'b'
        """
        predictor = self._fitted.snapshot()
        return ModelStream(predictor, partial(_read_pieces, predictor.inputs.leading), batch_size)

    @property
    def classes_(self) -> list[Any]:
        """The tokens in the order of a stream's probabilities. The first two, None, are "unknown" and "the end"."""
        return [None] * RESERVED + list(self._fitted.head.vocabulary.tokens)

    def generate(
        self,
        prompt: Any = "",
        max_length: int = 200,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        random_state: Any = None,
    ) -> Any:
        """Text that continues a prompt, without the prompt itself.

        Args:
            prompt: A str, or a list of tokens.
            max_length: The most tokens to write.
            temperature: Divides the logits. 0 is greedy, and above 1 is wilder.
            top_k: Draw each token from only this many of the likeliest.
            top_p: And of those, from the fewest that hold this share of the probability.
            random_state: Seeds the draws.

        Example:
            >>> len(pyrnn.LanguageModel(hidden_size=16, random_state=0).fit("abc" * 100).generate("a", max_length=10))
            10
        """
        predictor, sampler = self._fitted, decoding.Sampler.checked(temperature, top_k, top_p, random_state)
        limit, head = checks.integer("max_length", max_length, 0), predictor.head
        if not isinstance(prompt, (str, list, tuple)) and not np.ndim(prompt):
            raise TypeError(f"prompt must be a str or a list of tokens, got {type(prompt).__name__}")
        spaced = unit_of(head.tokenizer) == "spaced words" and isinstance(prompt, str) and prompt.endswith(" ")
        prompt = prompt[:-1] if spaced else prompt  # that space belongs to the next word
        tokens = _read_texts("prompt", [prompt if len(prompt) else []], head.tokenizer, predictor.inputs.leading)
        ids = np.insert(head.vocabulary.ids_of(tokens.types)[tokens.ids], 0, BOUNDARY)
        written = self._continue(ids, np.array([limit]), sampler)
        (continuation,) = head.vocabulary.restore(Ids(written.values, written.lengths))
        if head.tokenizer is None:
            return continuation
        return "".join(continuation) if len(prompt) and not spaced else join(continuation, head.tokenizer)

    def _recipe_for(self, predictor: Predictor) -> Recipe:
        return replace(self._recipe, most_epochs=EPOCHS_TO_MEMORISE / math.sqrt(_weight_count(predictor)))

    def _probed(self, data: Dataset) -> Dataset:
        assert isinstance(data.targets, Ids)
        lengths = _lanes(data.targets.lengths, len(data.targets.ids))
        return Dataset(
            Encoded({UNNAMED: replace(data.inputs.leading, lengths=lengths)}, KINDS), Ids(data.targets.ids, lengths)
        )

    def _continue(self, ids: Array, limits: Array, sampler: decoding.Sampler) -> decoding.Written:
        """A continuation of the same tokens for each limit."""
        predictor, ends = self._fitted, self._fitted.head.ends
        step = predictor.compiled(ModelStep)
        if step.runs_network:
            raw = np.full((len(limits), 1), float(ids[0]))
            return sampler.write(step.program, raw, limits, prompt=ids[1:].astype(np.int32), ends=ends)
        written = []
        for limit in limits:  # the program is the head alone, so it writes one token at a time
            network, latest, tokens = CarriedNetwork(predictor, 1), ids, [ids[:0]]
            while len(latest) and len(tokens) <= limit:
                features = network.forward({UNNAMED: tensors.Ids(latest, np.array([len(latest)], np.int64))})
                latest = sampler.write(step.program, features[-1:].astype(float), np.ones(1), ends=ends).values
                tokens.append(latest)
            written.append(decoding.Written(np.concatenate(tokens), np.array([sum(map(len, tokens))], np.int64)))
        return decoding.Written.joined(written)

    def _grown(self, examples: Texts, old: Predictor) -> tuple[Inputs, Head]:
        lexicon = old.inputs.leading.extended(examples.tokens, old.options.max_vocabulary)
        return Inputs.one("tokens", lexicon), replace(self._fitted.head, vocabulary=lexicon.words)

    def _with_recalled(self, examples: Texts, rng: np.random.Generator) -> Texts:
        new, head = examples.tokens, self._fitted.head
        fewest = _weight_count(self._fitted) // WEIGHTS_A_RECALLED_TOKEN
        limits = np.full(np.clip(max(len(new.ids), fewest) // SHORTEST_LANE, 4, 512), SHORTEST_LANE)
        if head.ends:
            limits = np.full(np.clip(max(len(new), fewest // 32), 32, 4096), new.lengths.max() + SHORTEST_LANE)
        sampler = decoding.Sampler.checked(1.0, None, None, rng)
        written = self._continue(np.array([BOUNDARY], np.int32), limits, sampler)
        recalled = Tokens.from_lists("text", head.vocabulary.restore(Ids(written.values, written.lengths)))
        return Texts(recall.joined(new, recalled), examples.ends)

    def _network(self, options: Options, inputs: Inputs, head: Head) -> Network:
        if not options.network:
            return NextToken(options, inputs)
        network = UsersNetwork(options, inputs, per_step=True)
        if network.looks_ahead:  # it would see the token that it must predict
            with Carry(network):
                network.forward(inputs.example(np.dtype(float)))  # which raises, and names the part that does
        return network

    def _read(self, data: tuple[Any, ...], options: Options, predictor: Predictor | None) -> Texts:
        text, y = data
        if y is not None:
            raise ValueError("a LanguageModel takes no y: its targets are the text's own next tokens")
        if options.bptt == "auto":
            raise ValueError("bptt must be a number of steps or None, got 'auto'")
        if isinstance(options.loss, str):
            raise ValueError(f"loss must be a function or None, got {options.loss!r}")
        if options.bidirectional:
            raise ValueError("a LanguageModel cannot be bidirectional: it would see the token that it must predict")
        tokenizer = predictor.head.tokenizer if predictor and isinstance(predictor.head, Words) else options.tokenizer
        single = isinstance(text, str)
        texts = [text] if single else (tokenizer and column_of_texts("text", text)) or text
        lexicon = predictor.inputs.leading if predictor else None
        tokens = _read_texts("text", texts, tokenizer, lexicon)
        if not len(tokens.ids):
            raise ValueError("text is empty")
        # A model that has never seen an end is not asked to predict one.
        return Texts(tokens, not single and (predictor is None or getattr(predictor.head, "ends", True)))

    def _split(self, examples: Texts, options: Options, rng: np.random.Generator) -> tuple[Texts, Texts]:
        tokens = examples.tokens
        if len(tokens) > 1:
            kept, aside = hold_out(len(tokens), options.validation_fraction or 0, None, rng)
        else:  # the end of the one text
            last = max(1, round((options.validation_fraction or 0) * len(tokens.ids)))
            if last >= len(tokens.ids):
                raise ValueError("the text is too short to set a part aside; drop validation_fraction")
            tokens, kept, aside = (
                replace(tokens, lengths=np.array([len(tokens.ids) - last, last])),
                np.array([0]),
                np.array([1]),
            )
        return Texts(tokens.subset(kept), examples.ends), Texts(tokens.subset(aside), examples.ends)

    def _learn(self, examples: Texts, options: Options, classes: Any, shards: Shards) -> tuple[Inputs, Words]:
        lexicon = Lexicon.learn(examples.tokens, "auto", None, options.max_vocabulary, shards)
        ends = shards.same("whether the text is a list", examples.ends)
        left_out = len(set(shards.total("the tokens", examples.tokens.types))) - len(lexicon.words.tokens)
        return Inputs.one("tokens", lexicon), Words(lexicon.words, lexicon.tokenizer, ends, left_out)

    def _encode(self, examples: Texts, predictor: Predictor, purpose: Purpose, shards: Shards = ALONE) -> Dataset:
        ended = predictor.head.column(examples.tokens, predictor.dtype)
        targets, lengths = ended.take(Batch(np.arange(len(ended.lengths))))
        previous = np.roll(targets, 1)  # so each text starts with the boundary that ended the one before
        if not examples.ends:
            previous, targets, lengths = previous[targets != BOUNDARY], targets[targets != BOUNDARY], lengths - 1
        if purpose == "training":
            lengths = _lanes(lengths, predictor.options.batch_size)
        inputs = _input_column(previous, lengths, predictor)
        inputs = inputs.with_hiding(0.0, shards) if purpose == "training" else inputs
        return Dataset(Encoded({UNNAMED: inputs}, KINDS), Ids(targets, lengths))


def _weight_count(predictor: Predictor) -> int:
    return sum(array.size for array in predictor.weights.values())


def _read_pieces(lexicon: Lexicon, pieces: Any, started: Array) -> Fields:
    """The next piece of each of a stream's texts."""
    pieces = plain("X", pieces)
    if lexicon.tokenizer and unit_of(lexicon.tokenizer) == "spaced words" and len(pieces) == len(started):
        pieces = [continued(piece, begun, lexicon.tokenizer) for piece, begun in zip(pieces, started, strict=True)]
    return Fields({UNNAMED: _read_texts("X", pieces, lexicon.tokenizer, lexicon)}, KINDS)


def _read_texts(name: str, texts: Any, tokenizer: str | None, known: Lexicon | None) -> Tokens:
    tokens = read_tokens(name, texts, tokenizer, written=True).complete("token")
    if known:
        known.check_same_kind(tokens)
    if tokens.tokenizer or (known and known.exact):
        return tokens
    return tokens.spelled_like(known.words.tokens if known else [])


def _input_column(ids: Array, lengths: Array, predictor: Predictor) -> TokenColumn:
    return TokenColumn(ids, lengths, np.arange(predictor.head.size, dtype=np.int32)[:, None])


def _lanes(lengths: Array, batch_size: int) -> Array:
    """Cuts texts that are too long to share a batch with others into lanes, which train side by side."""
    pieces = np.maximum(np.minimum(lengths * batch_size // lengths.sum(), lengths // SHORTEST_LANE), 1)
    return even_pieces(lengths, pieces)
