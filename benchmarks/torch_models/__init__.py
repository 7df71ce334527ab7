"""pyrnn's models written in PyTorch and tuned for a CPU, as the baseline for whole jobs.

Batches hold sequences of similar length and are cut from one flat tensor. They are padded rather than packed, since
only padded input reaches oneDNN. Adam is fused, and denormals are flushed.
"""

import torch

from benchmarks.torch_models.models import LanguageModel, ManyToMany, ManyToOne, OneToMany, Seq2Seq

__all__ = ["LanguageModel", "ManyToMany", "ManyToOne", "OneToMany", "Seq2Seq", "set_num_threads"]


def set_num_threads(count: int) -> None:
    torch.set_flush_denormal(True)  # first, so that the workers inherit it
    torch.set_num_threads(count)
