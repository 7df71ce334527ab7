"""The models of `benchmarks.torch_models` in JAX, with the same batches.

A whole update is one compiled function, and so is greedy decoding. Each shape compiles anew, so lengths are rounded up
to a few sizes.
"""

import torch

from benchmarks.jax_models.models import LanguageModel, ManyToMany, ManyToOne, OneToMany, Seq2Seq

__all__ = ["LanguageModel", "ManyToMany", "ManyToOne", "OneToMany", "Seq2Seq", "set_num_threads"]


def set_num_threads(count: int) -> None:
    """JAX takes the cores that the process has. PyTorch only cuts the batches, and must not compete for them."""
    torch.set_num_threads(1)
