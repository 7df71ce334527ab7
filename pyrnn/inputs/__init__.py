"""From X, as one input or several named ones, to the tensors that a network reads."""

from pyrnn.inputs.codecs import Encoded, Inputs
from pyrnn.inputs.fields import SEQUENCES, UNNAMED, Fields

__all__ = ["SEQUENCES", "UNNAMED", "Encoded", "Fields", "Inputs"]
