"""Networks that read a sequence and answer once, or at every step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyrnn.data.batches import Batch, Column
from pyrnn.data.lexicon import Lexicon
from pyrnn.layers.weights import Initializer
from pyrnn.native import Array, kernels_for
from pyrnn.network.base import STEPS_AT_ONCE, Network, stacked
from pyrnn.network.parts import Backward, Run


class Reader(Network):
    def apply(self, inputs: Column, finish: Callable[[Array], Array] | None) -> Array:
        """`finish` of the head's outputs, or else the features, for all the data in order."""
        run = Run()
        features = (self.features(inputs, batch, run)[0] for batch in self.batches(inputs.lengths))
        results = features if finish is None else (self.read_out(rows, finish) for rows in features)
        return stacked(results, int(inputs.lengths.sum()) if isinstance(self, Tagger) else len(inputs.lengths))


class Summarizer(Reader):
    """Layers, then a read-out of the whole sequence."""

    hidden_share = 0.4

    def wire(self, start: Initializer) -> int:
        return self.add_encoder(start, bool(self.options.bidirectional))

    def steps_at_once(self) -> int:
        # With no outputs to hold, a batch of tokens can be large, and each distinct one is multiplied less often.
        stateless = self.options.pooling == "last" and self.options.num_layers == 1
        return super().steps_at_once() * (8 if stateless and self.embedding else 1)

    def features(self, inputs: Any, batch: Batch, run: Run) -> tuple[Array, Backward]:
        pooling = self.options.pooling
        recurrence, backward = self.encode(inputs, batch, run, outputs=pooling != "last")
        if pooling == "last":
            return recurrence.summary(), lambda d: backward(None, d)
        kernels = kernels_for(self.dtype)
        pooled, steps = kernels.pool(recurrence.y, recurrence.lengths, pooling == "max")
        return pooled, lambda d: backward(kernels.pool_backward(d, recurrence.lengths, steps))


class Tagger(Reader):
    """Layers, then the head at every step."""

    hidden_share = 0.3

    def wire(self, start: Initializer) -> int:
        o = self.options
        # A series must not see its own future unless asked to; a word's tag does depend on the words after it.
        automatic = isinstance(self.inputs, Lexicon) and not isinstance(o.bptt, int)
        return self.add_encoder(start, automatic if o.bidirectional == "auto" else o.bidirectional)

    def features(self, inputs: Any, batch: Batch, run: Run) -> tuple[Array, Backward]:
        recurrence, backward = self.encode(inputs, batch, run, outputs=True)
        return recurrence.y, backward

    def window(self, lengths: Array) -> int | None:
        # Results stay in order: only a span's last sequence, the one that fills it, can outlast a window.
        return None if self.layers.bidirectional or lengths.max(initial=0) <= STEPS_AT_ONCE else STEPS_AT_ONCE
