"""Turns next-step scores into sequences, a batch at a time: greedily, by sampling, or by beam search."""

from pyrnn.decoding.beam import beam_search
from pyrnn.decoding.sampling import Sampler
from pyrnn.decoding.stepping import State, Step, Written, write_values

__all__ = ["Sampler", "State", "Step", "Written", "beam_search", "write_values"]
