"""pyrnn, through its public interface."""

import pyrnn
from benchmarks.problem import LEARNING_RATE, Entry, Problem
from pyrnn.native import Array
from pyrnn.nn.recurrent import Gradients


def enter(problem: Problem) -> Entry:
    pyrnn.set_num_threads(problem.threads)
    shape, kind = problem.shape, getattr(pyrnn, problem.cell.upper())
    layer = kind(shape.inputs, shape.hidden, shape.layers, shape.bidirectional, precision=shape.precision)
    layer.load_state_dict(problem.weights)
    x, dy, lengths = problem.x, problem.dy, problem.lengths if problem.ragged else None
    if not problem.training:
        return Entry(lambda: layer(x, lengths=lengths), lambda: {"y": layer(x, lengths=lengths)[0]})

    def there_and_back() -> tuple[Array, Gradients]:
        y, _, tape = layer.forward(x, lengths=lengths)
        return y, layer.backward(tape, dy)

    def answer() -> dict[str, Array]:
        y, grads = there_and_back()
        return {"y": y, "x": grads.x, **grads.params}

    optimizer = pyrnn.optim.SGD(layer, LEARNING_RATE)
    return Entry(lambda: optimizer.step(there_and_back()[1]), answer)
