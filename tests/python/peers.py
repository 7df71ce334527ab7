"""PyTorch, for the files in which only some tests need it. Where it is not installed, just those are skipped."""

from importlib.util import find_spec

import pytest


class Missing:
    def __getattr__(self, name):
        if name.startswith(("_", "pytest")):  # pytest looks at all that a module holds
            raise AttributeError(name)
        pytest.skip("needs PyTorch", allow_module_level=True)


has_torch = find_spec("torch") is not None
needs_torch = pytest.mark.skipif(not has_torch, reason="needs PyTorch")
if has_torch:
    import torch
    from torch.nn import functional as F
else:
    torch = F = Missing()

__all__ = ["F", "has_torch", "needs_torch", "torch"]
