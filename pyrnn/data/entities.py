"""Tags that mark entities, such as B-PER and I-PER: their schemes, their legal orders, and the spans that they make."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyrnn.data.batches import places_within
from pyrnn.native import Array

TAG = re.compile(r"O|([BIESLUM])(?:[-_](.+))?", re.DOTALL)
ALPHABETS = "BIESO", "BILUO", "BMESO"  # each spells begin, inside, end, single and outside
ROLES = str.maketrans("LUM", "ESI")
# "IOB2": an entity starts with B. "BIOES": it also ends with E, or is one S. "IOB1": it starts with I, but with B
# straight after one of its own type. "any": the tags may come in any order.
SCHEMES = "IOB2", "BIOES", "IOB1", "any"
# Of the entities. Slips are far rarer than this, and in IOB1 data nearly every entity breaks IOB2's rule.
MOST_SLIPS = 0.25


class Spans(NamedTuple):
    """Entities among sequences that lie end to end."""

    starts: Array
    ends: Array  # exclusive
    types: Array  # places in `Tagset.type_names`


class Tagset:
    """What each of some labels says. One that is no tag stands for an entity of one step, of a type of its own."""

    def __init__(self, labels: Sequence[Any]) -> None:
        matches = [TAG.fullmatch(label) if isinstance(label, str) else None for label in labels]
        self._letters = {match[0][0] for match in matches if match}
        self._all_match = all(matches)
        roles = [match[0][0].translate(ROLES) if match else "S" for match in matches]
        names = [match[2] or "" if match else label for match, label in zip(matches, labels, strict=True)]
        places = {name: i for i, name in enumerate(dict.fromkeys(names))}
        self.type_names = list(places)
        # The last entry is the boundary of a sequence, which acts as O does.
        self.roles, self.types = np.array([*roles, "O"]), np.array([*map(places.get, names), -1])
        self.in_entity = self.roles != "O"
        self._may_go_on, self._may_follow = np.isin(self.roles, ["B", "I"]), np.isin(self.roles, ["I", "E"])

    @property
    def has_types(self) -> bool:
        return any(self.type_names)

    @property
    def marks_entities(self) -> bool:
        """Bare letters could be anything, such as sizes or buy and sell, so more of a scheme must be there."""
        if not (self._all_match and any(self._letters <= set(alphabet) for alphabet in ALPHABETS)):
            return False
        roles = set(self.roles)
        if self.has_types:
            return bool(roles & {"B", "I"}) or {"S", "O"} <= set(self.roles[:-1])
        return "B" in roles and ("I" in self._letters or {"E", "S"} <= roles or {"I", "E"} <= roles)

    @property
    def strict_scheme(self) -> str:
        return "BIOES" if {"E", "S"} & set(self.roles) else "IOB2"

    def legal_moves(self, scheme: str) -> Array:
        """Whether a column's tag may follow a row's. The last row starts a sequence, and the last column ends it."""
        before, after = np.ogrid[: len(self.roles), : len(self.roles)]
        goes_on = self._goes_on(before, after)
        if scheme == "any":
            return np.ones_like(goes_on)
        if scheme == "IOB1":
            is_adjacent = self.in_entity[before] & (self.types[before] == self.types[after])
            return np.asarray(is_adjacent | (self.roles[after] != "B"))
        legal = goes_on | ~self._may_follow[after]
        if scheme == "BIOES":
            legal &= goes_on | ~self._may_go_on[before]
        # No path can reach I-X if there is no B-X. With no way on from it either, the core sees that at a glance.
        legal[self._may_follow & ~np.isin(self.types, self.types[self.roles == "B"])] = False
        return np.asarray(legal)

    def scheme_of(self, moves_made: Array) -> str:
        """The scheme that tags with these counts of moves keep to."""
        before, after = np.ogrid[: len(self.roles), : len(self.roles)]
        entities = moves_made[self.in_entity[after] & ~self._goes_on(before, after)].sum()
        for scheme in ("BIOES", "IOB2") if self.strict_scheme == "BIOES" else ("IOB2", "IOB1"):
            legal, slips = self.legal_moves(scheme), 0 if scheme == "IOB1" else MOST_SLIPS * entities
            fills_any_length = (legal[-1] & legal.diagonal() & legal[:, -1])[:-1].any()
            if fills_any_length and moves_made[~legal].sum() <= slips:
                return scheme
        return "any"

    def spans(self, tags: Array, lengths: Array) -> Spans:
        """As conlleval reads them, in any scheme: a tag that cannot go on with an entity starts one."""
        goes_on = np.zeros(len(tags) + 1, bool)
        goes_on[1:-1] = self._goes_on(tags[:-1], tags[1:])
        goes_on[np.cumsum(lengths)] = False
        starts = np.flatnonzero(self.in_entity[tags] & ~goes_on[:-1])
        return Spans(starts, np.flatnonzero(self.in_entity[tags] & ~goes_on[1:]) + 1, self.types[tags[starts]])

    def listed_spans(self, tags: Array, lengths: Array) -> list[list[tuple[int, int, str]]]:
        starts, ends, types = self.spans(tags, lengths)
        firsts = places_within(lengths)[starts]
        names = [self.type_names[place] for place in types.tolist()]
        found = list(zip(firsts.tolist(), (firsts + ends - starts).tolist(), names, strict=True))
        cuts = np.searchsorted(starts, np.cumsum(lengths)).tolist()
        return [found[first:last] for first, last in zip([0, *cuts], cuts, strict=False)]

    def _goes_on(self, before: Array, after: Array) -> Array:
        """Whether both tags belong to one entity."""
        return np.asarray(self._may_go_on[before] & self._may_follow[after] & (self.types[before] == self.types[after]))


def count_moves(tags: Array, lengths: Array, size: int, weights: Array | None = None) -> Array:
    """How often each tag follows each, with `size` for the boundary. A move counts with the weight of its second step,
    or of its first if it ends a sequence; and not at all if it has a missing tag."""
    lasts = np.cumsum(lengths[lengths > 0]) - 1
    previous = np.roll(tags, 1)
    previous[lasts + 1 - lengths[lengths > 0]] = size
    before, after = np.r_[previous, tags[lasts]].astype(np.int64), np.r_[tags, np.full(len(lasts), size)]
    known = (before >= 0) & (after >= 0)
    weights = None if weights is None else np.r_[weights, weights[lasts]][known]
    return np.bincount((before * (size + 1) + after)[known], weights, (size + 1) ** 2).reshape(size + 1, size + 1)
