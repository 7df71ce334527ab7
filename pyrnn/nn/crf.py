"""The conditional random field."""

from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.entities import Tagset
from pyrnn.native import FLOAT_TYPES, Array, kernels_for, split
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.initializers import initializer_for
from pyrnn.nn.losses import class_targets, with_gradients
from pyrnn.nn.module import Module
from pyrnn.nn.parameter import PackCache, Parameter
from pyrnn.nn.tensors import Tensor, features, steps_of

# Where each weight lies in the table of moves.
START, END = np.s_[-1, :-1], np.s_[:-1, -1]
PLACES: dict[str, Any] = {"start_transitions": START, "end_transitions": END, "transitions": np.s_[:-1, :-1]}


class CRF(Module):
    """A linear-chain conditional random field: it scores each sequence's tags together, and not one by one.

    A path of tags y scores start[y_1] + sum_t logits[t, y_t] + sum_t transitions[y_t, y_t+1] + end[y_T], and its
    probability is the softmax of that over all legal paths. The weights are those of pytorch-crf, and start at zero.

    Args:
        tags: How many there are.
        precision: "float32" or "float64". The narrow precisions keep it in float32.

    Attributes:
        start_transitions: (tags,).
        end_transitions: (tags,).
        transitions: (tags, tags), from a row's tag to a column's.

    Example:
        >>> crf = nn.CRF(3).restrict(["O", "B-PER", "I-PER"])
        >>> logits = nn.sequences([[[1.0, 0.0, 0.0], [0.0, 0.0, 5.0]]])
        >>> crf.decode(logits)  # each step's best would be O and then I-PER
        [array([1, 2], dtype=int32)]
    """

    def __init__(self, tags: int, *, precision: str = "float32") -> None:
        self.tags = checks.integer("tags", tags)
        start = initializer_for(None, FLOAT_TYPES[checks.choice("precision", precision, FLOAT_TYPES)])
        start.expect(self.tags**2)
        self.start_transitions = Parameter(start.zeros((self.tags,)))
        self.end_transitions = Parameter(start.zeros((self.tags,)))
        self.transitions = Parameter(start.zeros((self.tags, self.tags)))
        self.restrict(np.ones((self.tags + 1, self.tags + 1), bool))

    def restrict(self, legal: Any) -> CRF:
        """Allow only some paths, and return the module. At first all are legal. This is no part of `state_dict`.

        Args:
            legal: The names of the tags in order, as BIO, BIOES or BILOU spells them. Or booleans of shape
                (tags + 1, tags + 1) that say whether a column's tag may follow a row's; the last row is for the start
                of a sequence, and the last column for its end.

        Example:
            >>> alternating = nn.CRF(2).restrict([[False, True, True], [True, False, True], [True, False, False]])
            >>> alternating.decode(nn.sequences([np.zeros((5, 2))]))
            [array([0, 1, 0, 1, 0], dtype=int32)]
        """
        table = np.array(legal)
        if table.shape == (self.tags,) and (tagset := Tagset(table.tolist())).marks_entities:
            table = tagset.legal_moves(tagset.strict_scheme)
        if table.shape != (self.tags + 1, self.tags + 1) or table.dtype != bool:
            raise ValueError(
                f"legal must be the names of the {self.tags} tags, such as 'O' and 'B-PER', or booleans of shape "
                f"{(self.tags + 1, self.tags + 1)}; got {legal!r:.200}"
            )
        self._legal = table
        self._moves: PackCache[Array] = PackCache()
        return self

    def loss(self, logits: Tensor, tags: Any) -> Tensor:
        """The mean over the samples of -log P(tags), as a tensor of one number.

        Args:
            logits: Sequences of shape (tags,).
            tags: For each sample, an array with a tag's number for each step. A step with -1 or -100 has no label, and
                is summed over. So is one whose tag no legal path can have after the tags before it.

        Example:
            >>> round(float(nn.CRF(2).loss(nn.sequences([np.zeros((3, 2))]), [[0, -1, 1]])), 3)  # 2 of 8 paths
            1.386
        """
        logits, lengths = self._checked(logits)
        labels, _ = class_targets("CRF", logits, tags)
        loss, summed = self.weighted_loss(logits, lengths, labels, scale=1 / max(len(lengths), 1))
        if summed == np.inf:
            self.decode(logits)  # which says why
        return loss

    def decode(self, logits: Tensor, tags: Any = None) -> list[Array]:
        """Each sample's best legal path, as an array of the tags' numbers.

        Args:
            logits: Sequences of shape (tags,).
            tags: As in `loss`, if some are known. The paths then keep to them.

        Example:
            >>> nn.CRF(2).decode(nn.sequences([[[0.0, 1.0], [0.0, 1.0]]]), [[0, -1]])
            [array([0, 1], dtype=int32)]
        """
        values, lengths = self._given(logits, tags)
        paths = kernels_for(values.dtype).crf_decode(self.moves(), values, lengths)
        _refuse_dead_ends(paths < 0, lengths)
        return split(paths, lengths)

    def marginals(self, logits: Tensor, tags: Any = None) -> list[Array]:
        """For each sample, (steps, tags): each tag's probability at each step, over all legal paths.

        Args:
            logits: Sequences of shape (tags,).
            tags: As in `loss`, if some are known. The probabilities are then conditional on them.

        Example:
            >>> nn.CRF(2).restrict(["B", "I"]).marginals(nn.sequences([np.zeros((2, 2))]))[0].tolist()
            [[1.0, 0.0], [0.5, 0.5]]
        """
        values, lengths = self._given(logits, tags)
        marginals = kernels_for(values.dtype).crf_marginals(self.moves(), values, lengths)
        _refuse_dead_ends(np.isnan(marginals[:, 0]), lengths)
        return split(marginals, lengths)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        raise NetworkError("a CRF is not called; use its loss(logits, tags), decode(logits) or marginals(logits)")

    def moves(self) -> Array:
        """All the weights as the core's one table, laid out as in `restrict`, with -inf for an illegal move."""
        versions = self.start_transitions.version, self.end_transitions.version, self.transitions.version
        return self._moves.get(versions, False, lambda trainable: self._table())

    def weighted_loss(
        self,
        logits: Tensor,
        lengths: Array,
        labels: Array,
        *,
        scale: float,
        weights: Array | None = None,
        has_start: bool = True,
        has_end: bool = True,
    ) -> tuple[Tensor, float]:
        """`scale` times the sum over the labels of weight * -log P(label | those before it); and that sum.

        Where the steps lack a sequence's start or end, any tag may come first or last, and scores nothing for it.
        """
        cut = [START] * (not has_start) + [END] * (not has_end)
        moves, d_logits = self.moves().copy() if cut else self.moves(), logits.values.copy()
        for place in cut:
            moves[place] = 0
        summed, d_moves = kernels_for(moves.dtype).crf_loss(moves, d_logits, lengths, labels, weights, scale)
        for place in cut:
            d_moves[place] = 0
        sources = logits, *(getattr(self, name) for name in PLACES)
        gradients = d_logits, *(np.ascontiguousarray(d_moves[place]) for place in PLACES.values())
        return with_gradients(summed * scale, moves.dtype, sources, gradients), summed

    def _table(self) -> Array:
        table = np.zeros(self._legal.shape, self.transitions.dtype)
        for name, place in PLACES.items():
            table[place] = getattr(self, name).data
        return np.where(self._legal, table, table.dtype.type(-np.inf))

    def _checked(self, logits: Tensor) -> tuple[Tensor, Array]:
        logits = features(logits, "CRF", self.tags, self.transitions.dtype)
        if logits.width != self.tags:
            raise NetworkError(f"CRF takes logits of shape ({self.tags},), got {logits.describe()}; flatten them")
        return logits, steps_of(logits, "CRF")

    def _given(self, logits: Tensor, tags: Any) -> tuple[Array, Array]:
        """The logits, with those that contradict a known tag made impossible."""
        logits, lengths = self._checked(logits)
        if tags is None:
            return logits.values, lengths
        labels = class_targets("CRF", logits, tags)[0][:, None]
        agrees = (labels < 0) | (labels == np.arange(self.tags))
        return np.where(agrees, logits.values, logits.dtype.type(-np.inf)), lengths


def _refuse_dead_ends(failed: Array, lengths: Array) -> None:
    if failed.any():
        sample = int(np.searchsorted(np.cumsum(lengths), failed.argmax(), side="right"))
        raise NetworkError(
            f"CRF found no legal path through the {lengths[sample]} steps of sample {sample}; its logits must not be "
            "NaN or inf, and `restrict` must allow a path of that length with any tags that were given"
        )
