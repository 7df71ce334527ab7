"""The head of a model that writes tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.batches import Ids
from pyrnn.data.tokenizers import check_tokenizer, join
from pyrnn.data.tokens import BOUNDARY, RESERVED, Tokens, Vocabulary
from pyrnn.heads.base import Head
from pyrnn.native import Array


@dataclass
class Words(Head):
    """The next token of a sequence that the model writes, or its end."""

    kind = "words"
    vocabulary: Vocabulary
    tokenizer: str | None
    ends: bool = True  # whether the training sequences had an end; one long text has none
    left_out: int = 0  # training tokens that max_vocabulary made unknown; they share the unknown token's probability

    @property
    def size(self) -> int:
        return len(self.vocabulary)

    def column(self, targets: Tokens, dtype: Any = None) -> Ids:
        ids = self.vocabulary.ids_of(targets.types)[targets.ids]
        return Ids(np.insert(ids, targets.ends[1:], BOUNDARY), targets.lengths + 1)

    def restore(self, decisions: Array, lengths: Array | None = None) -> Any:
        if lengths is None:
            return np.array(
                [self.vocabulary.tokens[i - RESERVED] if i >= RESERVED else None for i in decisions.tolist()], object
            )
        lists = self.vocabulary.restore(Ids(decisions, lengths))
        return lists if self.tokenizer is None else [join(tokens, self.tokenizer) for tokens in lists]

    @classmethod
    def from_description(cls, **fields: Any) -> Head:
        check_tokenizer(fields["tokenizer"])
        checks.integer("left_out", fields["left_out"], 0)
        return cls(Vocabulary(**fields.pop("vocabulary")), **fields)
