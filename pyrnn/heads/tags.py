"""Heads for a tag at each step, where the tags mean something together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyrnn import checks, nn
from pyrnn.data.entities import SCHEMES, Tagset, count_moves
from pyrnn.data.shards import Shards
from pyrnn.data.tokens import Tokens
from pyrnn.heads.base import Loss, Targets
from pyrnn.heads.classes import Classes
from pyrnn.native import Array, kernels_for
from pyrnn.nn.tensors import steps_of


@dataclass
class Tags(Classes):
    """Labels that mark entities, each decided alone."""

    kind = "tags"
    scheme: str | None = None  # one of SCHEMES, or None if the labels mark no entities

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheme is not None:
            checks.choice("the scheme", self.scheme, SCHEMES)

    @cached_property
    def tagset(self) -> Tagset:
        return Tagset(self.labels)


class CrfLayer(nn.Dense):
    """A dense layer, and the CRF that scores paths through its outputs."""

    def __init__(self, inputs: int, outputs: int, *, precision: str = "float32") -> None:
        super().__init__(inputs, outputs, precision=precision)
        self.crf = nn.CRF(outputs, precision=precision)

    def best_paths(self, outputs: nn.Tensor) -> Array:
        return kernels_for(outputs.dtype).crf_decode(self.crf.moves(), outputs.values, steps_of(outputs, "CRF"))

    def marginals(self, outputs: nn.Tensor) -> Array:
        marginals = kernels_for(outputs.dtype).crf_marginals(self.crf.moves(), outputs.values, steps_of(outputs, "CRF"))
        marginals = marginals.astype(float)
        marginals /= marginals.sum(axis=1, keepdims=True)
        return marginals


@dataclass
class CrfTags(Tags):
    """Labels that a CRF decides together. Which paths are legal follows from the labels and the scheme alone."""

    kind = "crf"

    def new_layer(self, features: int, precision: str) -> CrfLayer:
        layer = CrfLayer(features, self.size, precision=precision)
        layer.crf.restrict(self.tagset.legal_moves(self.scheme or "any"))
        return layer

    def loss(self, dense: Any, features: nn.Tensor, targets: Targets) -> Loss:
        count, weights = self.count(targets.values), self.row_weights(targets.values, targets.weights)
        logits = dense(features)
        mean, total = dense.crf.weighted_loss(
            logits,
            targets.lengths,
            targets.values,
            scale=1 / max(count, 1),
            weights=None if weights is None else weights.astype(logits.dtype, copy=False),
            has_start=targets.has_start,
            has_end=targets.has_end,
        )
        return Loss(mean, total, count)


def for_tags(head: Classes, targets: Tokens, crf: bool | str, shards: Shards) -> Classes:
    """A head with the same classes that suits the `crf` option, and the order that the labels come in."""
    tagset, scheme = Tagset(head.labels), None
    if tagset.marks_entities:
        moves_made = count_moves(head.column(targets).ids, targets.lengths, head.size)
        scheme = tagset.scheme_of(shards.total("the tags' order", moves_made))
        if scheme == "any" and not tagset.has_types:  # mere letters after all
            scheme = None
    if crf is True or (crf == "auto" and scheme):
        return CrfTags(**head.describe(), scheme=scheme)
    return Tags(**head.describe(), scheme=scheme) if scheme else head
