# cython: boundscheck=False, wraparound=False, cdivision=True
"""Searches over CTC's alignments, and the edit distance. Class 0 is the blank."""

from cpython.exc cimport PyErr_CheckSignals
from cython.operator cimport dereference
from libc.math cimport INFINITY, exp, log1p
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport partial_sort
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

import numpy as np

cdef struct Prefix:
    int64_t node  # in the tree of all prefixes; for a new candidate, its parent's
    double ends_in_blank, ends_in_label  # the log-probabilities of its alignments so far
    double bonus  # from a language model
    double score
    int32_t source, added  # the slot that it came from, and the class that it gained or 0

cdef struct Node:
    int64_t parent
    int32_t label
    int32_t slot  # in its beam, or -1


cdef inline double log_add(double a, double b) noexcept nogil:
    if a < b:
        a, b = b, a
    return a if b == -INFINITY else a + log1p(exp(b - a))


cdef bint is_better(const Prefix& a, const Prefix& b) noexcept nogil:
    return a.score > b.score


cdef class PrefixBeams:
    """A prefix beam search for each of some samples. Sample i has the slots from i * width on."""

    cdef vector[vector[Prefix]] beams
    cdef vector[Prefix] candidates
    cdef vector[Node] nodes
    cdef unordered_map[int64_t, int64_t] children  # by parent * classes + label
    cdef Py_ssize_t width, classes

    def __init__(self, Py_ssize_t samples, Py_ssize_t width, Py_ssize_t classes):
        self.width, self.classes = width, classes
        self.beams.resize(samples)
        for sample in range(samples):
            self.nodes.push_back(Node(-1, 0, 0))
            self.beams[sample].push_back(Prefix(sample, 0, -INFINITY, 0, 0, 0, 0))

    def advance(self, const double[:, ::1] log_probabilities, const int64_t[::1] rows, const double[:, ::1] bonuses):
        """One step, in which sample i reads `rows[i]`, or rests if that is -1. `bonuses` is (slots, classes) or None.

        Returns the slot that each slot's prefix came from, and the class that it gained or 0.
        """
        source_array = np.arange(self.beams.size() * self.width, dtype=np.int64)
        added_array = np.zeros(len(source_array), np.int32)
        cdef int64_t[::1] sources = source_array
        cdef int32_t[::1] added = added_array
        cdef Py_ssize_t sample, slot, first
        cdef const double* own_bonuses = NULL
        for sample in range(<Py_ssize_t>self.beams.size()):
            if rows[sample] < 0:
                continue
            first = sample * self.width
            if bonuses is not None:
                own_bonuses = &bonuses[first, 0]
            self._keep_each(self.beams[sample], &log_probabilities[rows[sample], 0])
            self._extend_each(self.beams[sample], &log_probabilities[rows[sample], 0], own_bonuses)
            self._select(self.beams[sample])
            for slot in range(<Py_ssize_t>self.beams[sample].size()):
                sources[first + slot] = first + self.beams[sample][slot].source
                added[first + slot] = self.beams[sample][slot].added
        return source_array, added_array

    def prefixes(self, Py_ssize_t sample):
        """For each of a sample's slots: its classes, their log-probability within the beam, and their bonus."""
        found = []
        cdef Prefix prefix
        cdef int64_t node
        for prefix in self.beams[sample]:
            labels, node = [], prefix.node
            while self.nodes[node].parent >= 0:
                labels.append(self.nodes[node].label)
                node = self.nodes[node].parent
            found.append((np.array(labels[::-1], np.int32), prefix.score - prefix.bonus, prefix.bonus))
        return found

    cdef inline double _into(self, const Prefix& prefix, int32_t label) noexcept:
        """The alignments that may go on to a new `label`: a repeat needs a blank first."""
        return prefix.ends_in_blank if label == self.nodes[prefix.node].label else prefix.score - prefix.bonus

    cdef int _keep_each(self, vector[Prefix]& beam, const double* step) except -1:
        """A prefix stays as it is through a blank or a repeat, and is also reached from its parent."""
        cdef Prefix kept
        cdef Node node
        cdef int32_t slot
        self.candidates.clear()
        for slot in range(<int32_t>beam.size()):
            kept, node = beam[slot], self.nodes[beam[slot].node]
            if node.parent >= 0 and self.nodes[node.parent].slot >= 0:
                kept.ends_in_label = log_add(
                    kept.ends_in_label, self._into(beam[self.nodes[node.parent].slot], node.label)
                )
            kept.ends_in_label += step[node.label]
            kept.ends_in_blank = kept.score - kept.bonus + step[0]
            kept.score = log_add(kept.ends_in_blank, kept.ends_in_label) + kept.bonus
            kept.source, kept.added = slot, 0
            self.candidates.push_back(kept)
        return 0

    cdef int _extend_each(self, vector[Prefix]& beam, const double* step, const double* bonuses) except -1:
        cdef double to_beat = -INFINITY, score, bonus
        cdef int32_t slot, label
        if <Py_ssize_t>beam.size() == self.width:
            to_beat = INFINITY
            for slot in range(self.width):
                to_beat = min(to_beat, self.candidates[slot].score)
        for slot in range(<int32_t>beam.size()):
            for label in range(1, self.classes):
                score = self._into(beam[slot], label) + step[label]
                bonus = beam[slot].bonus + (bonuses[slot * self.classes + label] if bonuses else 0)
                if score + bonus <= to_beat:
                    continue
                child = self.children.find(beam[slot].node * self.classes + label)
                if child == self.children.end() or self.nodes[dereference(child).second].slot < 0:  # else it was kept
                    self.candidates.push_back(
                        Prefix(beam[slot].node, -INFINITY, score, bonus, score + bonus, slot, label)
                    )
        return 0

    cdef int _select(self, vector[Prefix]& beam) except -1:
        cdef Py_ssize_t slot, count = min(self.width, <Py_ssize_t>self.candidates.size())
        partial_sort(self.candidates.begin(), self.candidates.begin() + count, self.candidates.end(), is_better)
        for slot in range(<Py_ssize_t>beam.size()):
            self.nodes[beam[slot].node].slot = -1
        beam.assign(self.candidates.begin(), self.candidates.begin() + count)
        for slot in range(count):
            if beam[slot].added:
                beam[slot].node = self._child(beam[slot].node, beam[slot].added)
            self.nodes[beam[slot].node].slot = slot
        return 0

    cdef int64_t _child(self, int64_t parent, int32_t label) except -1:
        cdef int64_t key = parent * self.classes + label
        if not self.children.count(key):
            self.children[key] = self.nodes.size()
            self.nodes.push_back(Node(parent, label, -1))
        return self.children[key]


def viterbi(const double[:, ::1] logits, const int32_t[::1] states, double[::1] scores):
    """Takes each state's best score through these steps, in place. `states` has each one's class.

    Returns (steps, states): how many states back the best way into each lay.
    """
    move_array = np.empty((logits.shape[0], states.shape[0]), np.uint8)
    cdef uint8_t[:, ::1] moves = move_array
    cdef Py_ssize_t t, state
    cdef double best, one_back, two_back, here
    cdef uint8_t move
    for t in range(logits.shape[0]):
        PyErr_CheckSignals()
        one_back = two_back = -INFINITY
        for state in range(states.shape[0]):
            here = scores[state]
            if state < 2 or states[state] == states[state - 2]:  # only a blank between two other labels is skipped
                two_back = -INFINITY
            move, best = one_back > here, max(here, one_back)
            moves[t, state] = 2 if two_back > best else move
            scores[state] = max(best, two_back) + logits[t, states[state]]
            one_back, two_back = here, one_back
    return move_array


def edit_distance(const int32_t[::1] a, const int32_t[::1] b):
    """The fewest insertions, deletions and substitutions that turn one into the other."""
    cdef int64_t[::1] row = np.arange(b.shape[0] + 1, dtype=np.int64)
    cdef Py_ssize_t i, j
    cdef int64_t diagonal
    for i in range(a.shape[0]):
        PyErr_CheckSignals()
        diagonal, row[0] = row[0], i + 1
        for j in range(b.shape[0]):
            diagonal, row[j + 1] = row[j + 1], min(diagonal + (a[i] != b[j]), row[j] + 1, row[j + 1] + 1)
    return row[b.shape[0]]
