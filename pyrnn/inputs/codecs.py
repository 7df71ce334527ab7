"""What a model learns about its inputs, and how that turns them into tensors."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Batch, Column
from pyrnn.data.copying import Fillers, fillers_of
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.scaling import Scaler
from pyrnn.data.shards import ALONE, Shards
from pyrnn.data.token_column import TokenColumn
from pyrnn.data.tokens import Tokens, Vocabulary
from pyrnn.data.values import Values
from pyrnn.data.vectors import read_vectors
from pyrnn.inputs.fields import KINDS, SEQUENCES, UNNAMED, Fields
from pyrnn.native import Array
from pyrnn.nn.tensors import Ids, Tensor
from pyrnn.options import Options


def vectors_of(name: str) -> str:
    """The name of the tensor that holds an input's rows among the pretrained vectors."""
    return f"{name}_vector_ids" if name else "vector_ids"


@dataclass
class Encoded:
    """A column for each input. The first leads, as in `Fields`."""

    columns: dict[str, Any]
    kinds: dict[str, str]
    fillers: Fillers | None = field(default=None, kw_only=True)  # for a model that copies unknown tokens

    @property
    def leading(self) -> Any:
        return next(iter(self.columns.values()))

    @property
    def lengths(self) -> Array:
        return self.leading.lengths

    def tensors(self, batch: Batch, rng: np.random.Generator | None = None) -> dict[str, Tensor]:
        """With a generator, tokens are augmented as for training."""
        tensors: dict[str, Tensor] = {}
        for name, column in self.columns.items():
            has_steps = self.kinds[name] in SEQUENCES
            values, lengths = column.take(batch if has_steps else Batch(batch.rows))
            if isinstance(column, TokenColumn):
                ids = column.augmented(values, lengths, rng)
                tensors[name] = Ids(ids, lengths if has_steps else None, bags=column.features)
                if column.vectors is not None:
                    tensors[vectors_of(name)] = Ids(ids, lengths, bags=column.vectors)
            else:
                tensors[name] = Tensor(values, lengths if has_steps else None)
        return tensors


@dataclass
class Inputs:
    """A kind and a codec for each input. All inputs of tokens of one type share a lexicon, so that they can also share
    an embedding."""

    kinds: dict[str, str]
    codecs: dict[str, Any]  # a Lexicon for tokens and categories, and a Scaler for numbers
    groups: list[list[str]] = field(default_factory=list)  # of the sequences that are read side by side
    table: dict[str, Any] = field(default_factory=dict)  # as in `Fields`

    @classmethod
    def one(cls, kind: str, codec: Lexicon | Scaler) -> Inputs:
        return cls({UNNAMED: kind}, {UNNAMED: codec}, [[UNNAMED]] * (kind in SEQUENCES))

    @classmethod
    def learn(
        cls, fields: Fields, options: Options, shards: Shards, labels_steps: bool = False, images: bool = False
    ) -> Inputs:
        kinds = dict(
            shards.same("the inputs' kinds (set `inputs`)", [(name, fields.kinds[name]) for name in fields.raw])
        )
        codecs: dict[str, Any] = {}
        alike: dict[bool, dict[str, Tokens]] = {}
        for name, raw in fields.raw.items():
            if not raw.lengths.any():
                raise ValueError(f"every sequence of {raw.name} is empty")
            if isinstance(raw, Values):
                codecs[name] = Scaler.learn(raw, shards, indicates=options.missing == "indicate", finds_images=images)
            elif kinds[name] == "category":
                codecs[name] = replace(Lexicon.learn(raw, "auto", None, None, shards), ignores_case=True)
            else:
                is_text = shards.all("the tokens' type", all(isinstance(token, str) for token in raw.types))
                alike.setdefault(is_text, {})[name] = raw
        for members in alike.values():
            codecs |= dict.fromkeys(members, _learn_lexicon(Tokens.joined(list(members.values())), options, shards))
        if options.embeddings is not None:
            _add_vectors(next((codecs[name] for name in alike.get(True, ())), None), options)
        groups = [[name] for name in fields.sequences()] if options.network else _groups(fields, shards, labels_steps)
        return cls(kinds, {name: codecs[name] for name in kinds}, groups, fields.table)

    @property
    def leading(self) -> Any:
        return next(iter(self.codecs.values()))

    @property
    def lexicons(self) -> list[Lexicon]:
        """Those of the inputs of tokens, each once."""
        return list({id(self.codecs[n]): self.codecs[n] for n, kind in self.kinds.items() if kind == "tokens"}.values())

    @property
    def image_names(self) -> list[str]:
        return [name for name, codec in self.codecs.items() if isinstance(codec, Scaler) and codec.is_image]

    def sizes(self) -> dict[str, int]:
        """Each input's number of ids, or of features."""
        return {name: codec.size for name, codec in self.codecs.items()}

    def encode(
        self, fields: Fields, dtype: np.dtype[Any], word_dropout: float | None = None, shards: Shards = ALONE
    ) -> Encoded:
        """For training, give `word_dropout`: the share of the tokens to show as unknown."""
        columns: dict[str, Column] = {}
        for name, codec in self.codecs.items():
            raw = fields.raw[name]
            if isinstance(codec, Scaler):
                assert isinstance(raw, Values)
                scaled = codec.column(raw, dtype)
                columns[name] = scaled if word_dropout is None else scaled.for_many_passes()
            elif word_dropout is None:
                columns[name] = codec.column(raw)
            else:
                columns[name] = codec.training_column(raw, word_dropout * (self.kinds[name] == "tokens"), shards)
        source = fields.raw[next(iter(columns))]
        if word_dropout is None and isinstance(source, Tokens) and self.leading.has_slots:
            return Encoded(columns, self.kinds, fillers=fillers_of(source))
        return Encoded(columns, self.kinds)

    def example(self, dtype: np.dtype[Any], lengths: tuple[int, ...] = (7, 4)) -> dict[str, Tensor]:
        """A made-up batch, to see what a network does with one."""
        tensors: dict[str, Tensor] = {}
        for name, codec in self.codecs.items():
            steps = np.array(lengths, np.int64) if self.kinds[name] in SEQUENCES else None
            rows = len(lengths) if steps is None else sum(lengths)
            if isinstance(codec, Scaler):
                tensors[name] = Tensor(np.ones((rows, codec.size), dtype), steps)
            else:
                for own in [name, vectors_of(name)] if codec.pretrained else [name]:
                    tensors[own] = Ids(np.zeros(rows, np.int32), steps)
        return tensors

    def describe(self) -> dict[str, Any]:
        codecs: dict[str, Any] = {}
        for name, codec in self.codecs.items():
            first = next(other for other in self.codecs if self.codecs[other] is codec)
            if first != name:
                codecs[name] = {"shared with": first}
            else:
                codecs[name] = (
                    {"lexicon": codec.describe()} if isinstance(codec, Lexicon) else {"scaler": asdict(codec)}
                )
        return {"kinds": self.kinds, "codecs": codecs, "groups": self.groups, "table": self.table}

    @classmethod
    def from_description(cls, kinds: Any, codecs: Any, groups: Any, table: Any) -> Inputs:
        restored: dict[str, Any] = {}
        for name, kind in kinds.items():
            described = codecs[name]
            if checks.choice("an input's kind", kind, KINDS) in ("values", "vector"):
                restored[name] = Scaler(**described["scaler"])
            elif "shared with" in described:
                restored[name] = restored[described["shared with"]]
            else:
                restored[name] = Lexicon.from_description(**described["lexicon"])
        grouped = sorted(name for group in groups for name in group)
        if not kinds or not all(groups) or grouped != sorted(name for name in kinds if kinds[name] in SEQUENCES):
            raise ValueError("each sequence must be in one group")
        return cls(dict(kinds), restored, [list(group) for group in groups], dict(table))


def _learn_lexicon(tokens: Tokens, options: Options, shards: Shards) -> Lexicon:
    # A whole text's label follows from what its words mean. Tags and translations also need their grammar. A user's own
    # embedding sums a token's rows as they are, which suits only a fixed number of them.
    kind = "ngrams" if "pooling" in options.names and not options.network else "affixes"
    lexicon = Lexicon.learn(
        tokens, options.tokenizer, kind if options.subwords else None, options.max_vocabulary, shards
    )
    # Subwords carry a token's lower-case form. A model that writes has none by default.
    lexicon.ignores_case = "target_tokenizer" in options.names and not options.subwords
    return lexicon


def _add_vectors(lexicon: Lexicon | None, options: Options) -> None:
    if lexicon is None:
        raise ValueError("embeddings gives vectors for words, but X holds no text")
    words, vectors = read_vectors(options.embeddings() if callable(options.embeddings) else options.embeddings)
    lexicon.pretrained, lexicon.pretrained_size, lexicon.first_vectors = Vocabulary(words), vectors.shape[1], vectors
    if not any(str(token).lower() in lexicon.pretrained.caseless for token in lexicon.words.tokens):
        raise ValueError(
            f"embeddings has none of the tokens of X: its words are like {words[:3]}, and those of X like "
            f"{lexicon.words.tokens[:3]}; check the language, and `tokenizer`"
        )


def _groups(fields: Fields, shards: Shards, labels_steps: bool) -> list[list[str]]:
    """Sequences of the same lengths in every sample. Two texts stay apart, unless their steps are labelled."""
    groups: list[list[str]] = []
    for name in fields.sequences():
        raw = fields.raw[name]
        may_join = labels_steps or not getattr(raw, "tokenizer", None)
        for group in groups if may_join else ():
            if shards.all("the alignment", np.array_equal(raw.lengths, fields.raw[group[0]].lengths)):
                group.append(name)
                break
        else:
            groups.append([name])
    return groups
