"""ONNX nodes for a CRF's marginals and best path.

The boundary is one more tag there, and the only one that padding can have, so the recursions need no masks.
"""

import numpy as np

from pyrnn import nn
from pyrnn.export.onnx_graph import Graph
from pyrnn.export.onnx_operations import ZERO, Translation, Value

IMPOSSIBLE = np.float32(-1e30)  # finite, since runtimes differ over a log-sum-exp of infinities


class CrfNodes:
    def __init__(self, translation: Translation, crf: nn.CRF, logits: Value) -> None:
        self._graph, self._tags = translation.graph, crf.tags
        self._moves = np.maximum(crf.moves(), IMPOSSIBLE)
        self._moves[-1, -1] = 0
        op, at_the_boundary = self._graph.op, np.r_[np.full(crf.tags, IMPOSSIBLE), ZERO].astype(np.float32)
        # One more step, so that even the longest sequence ends in padding, and a scan is never empty.
        padded = logits._replace(name=op("Pad", logits.name, [0, 0, 0, 0, 1, 1], IMPOSSIBLE))
        self._logits = translation.padded_with(padded, at_the_boundary)
        self._batch = op("Shape", logits.name, end=1)
        self._boundary = op("Expand", at_the_boundary, op("Concat", self._batch, [1], axis=0))

    def marginals(self) -> str:
        """(batch, time, tags), with anything in the padding."""
        op = self._graph.op
        both_ways = op("Add", *(self._recursion("ReduceLogSumExp", backwards) for backwards in (False, True)))
        scores = op("Slice", op("Sub", both_ways, self._logits), [0, 0], [-1, -1], [1, 2])  # each way has the logits
        return op("Softmax", scores)

    def best_path(self) -> str:
        """(batch, time), with -1 in the padding."""

        def tag_before(body: Graph, later_tag: str, best: str) -> str:
            arriving = body.op("Add", best, body.op("Gather", self._moves.T, later_tag))
            return body.op("ArgMax", arriving, axis=1, keepdims=0)

        op, best = self._graph.op, self._recursion("ReduceMax", backwards=False)
        path = self._graph.scan(tag_before, op("Expand", self._tags, self._batch), np.int64, best, backwards=True)
        path = op("Slice", path, [0], [-1], [1])
        return op("Where", op("Equal", path, self._tags), -1, path)

    def _recursion(self, reduction: str, backwards: bool) -> str:
        """At each step, the scores of the paths from one end to each tag, reduced to one and kept near zero."""

        def step(body: Graph, scores: str, logits: str) -> str:
            moved = body.op("Add", body.op("Unsqueeze", scores, [1]), self._moves if backwards else self._moves.T)
            scores = body.op("Add", body.op(reduction, moved, axes=[2], keepdims=0), logits)
            return body.op("Sub", scores, body.op("ReduceMax", scores, axes=[1]))

        return self._graph.scan(step, self._boundary, np.float32, self._logits, backwards)
