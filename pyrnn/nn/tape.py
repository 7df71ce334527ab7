"""Reverse-mode differentiation. Each operation records one node for a whole batch, never one for a step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.native import Array
from pyrnn.nn._batch_loops import active, backpropagate, gradients_of, recording
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.gradients import Gradient, added, finished

Backward = Callable[..., Sequence[Any]]  # from the gradient of each output to that of each input; None is zero
__all__ = ["Tape", "active", "recording", "untaped"]


class Tape:
    """Records what is computed within `with`, so that gradients can be taken. Dropout acts only there.

    Args:
        random_state: Seeds dropout: an integer, or a NumPy generator to draw from.
        dropout: False switches dropout off.

    Example:
        >>> dense = nn.Dense(2, 1)
        >>> with nn.Tape() as tape:
        ...     loss = nn.sum(dense(nn.tensor([[1.0, 2.0], [3.0, 4.0]])))
        >>> tape.gradients(loss, dense)["weight"]
        array([[4., 6.]], dtype=float32)
    """

    def __init__(self, random_state: Any = None, *, dropout: bool = True) -> None:
        self.drops = dropout
        self.nodes: list[tuple[Backward, Sequence[Any], Sequence[Any]]] = []
        self._random = random_state
        self._unclaimed: tuple[Any, dict[Any, Any]] = (None, {})  # a loss, and gradients that nobody has asked for yet

    def __enter__(self) -> Tape:
        self._token = active.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        active.reset(self._token)

    def gradients(self, loss: Any, module: Any) -> Any:
        """The gradients of a loss. The tape can be asked again, for another module or another loss.

        Args:
            loss: A tensor of one number that was computed on this tape.
            module: A module; or a tensor that was made with `requires_grad=True`.

        Returns:
            For a module, a gradient for each weight that is not frozen, under the names of `state_dict`. That of an
            embedding holds only the rows that were used; `np.asarray` makes it dense. For a tensor, an array or a
            list of arrays in the form of its `numpy()`.
        """
        if not getattr(loss, "is_number", False):
            raise NetworkError(f"the loss must be a tensor of one number, got {loss!r:.80}; reduce it with nn.mean")
        if hasattr(module, "named_parameters"):
            named = {name: parameter for name, parameter in module.named_parameters().items() if parameter.tracked}
            found = self._claim(loss, set(named.values())) if named else {}
            return dict(zip(named, gradients_of(named.values(), found, finished), strict=True))
        if not hasattr(module, "tracked"):
            raise TypeError(f"gradients are taken for a module or a tensor, got {type(module).__name__}")
        if not module.tracked:
            raise NetworkError("this tensor has no gradient; make it with requires_grad=True")
        gradient = self._claim(loss, {module}).get(module)
        if hasattr(module, "data"):  # a Parameter
            return finished(gradient, module)
        return module.like(np.zeros_like(module.values) if gradient is None else gradient).numpy()

    def _claim(self, loss: Any, wanted: set[Any]) -> dict[Any, Any]:
        """Gradients by source. Those that are not `wanted` are kept, so a second module costs no second pass."""
        known_loss, found = self._unclaimed
        if known_loss is not loss or not wanted <= found.keys():
            seed = np.array([[1]], loss.dtype)
            found = self.backward({loss: seed}, keep=wanted)
            if found.get(loss) is seed and not any(loss in outputs for _, _, outputs in self.nodes):
                raise NetworkError("the loss comes from no weight inside this tape's `with`; move it in there")
        self._unclaimed = loss, {source: found[source] for source in found.keys() - wanted}
        return found

    def seed(self) -> int:
        """For one dropout mask."""
        if type(self._random) is not np.random.Generator:  # made late, since that takes as long as a small batch
            self._random = checks.generator(self._random)
        seed: int = self._random.bit_generator.random_raw()
        return seed

    def record(self, backward: Backward, inputs: Sequence[Any], *outputs: Any) -> None:
        """`backward` must not change the gradients that it is given, nor anything that a second call would need."""
        for output in outputs:
            output.tracked = True
        self.nodes.append((backward, inputs, outputs))

    def backward(self, gradients: dict[Any, Array], keep: Any = ()) -> dict[Any, Gradient]:
        """From the gradients of some outputs to those of the weights, and of the tensors to `keep`."""
        return backpropagate(self.nodes, gradients, keep, added)


class untaped:
    """Within `with`, nothing is recorded or dropped, even inside a tape's."""

    def __enter__(self) -> None:
        self._token = active.set(None)

    def __exit__(self, *error: object) -> None:
        active.reset(self._token)
