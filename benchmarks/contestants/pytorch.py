"""PyTorch, both ways: packed input skips the padding, but only padded input reaches oneDNN's fused LSTM."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.problem import LEARNING_RATE, Contestant, Entry, Problem, time_major
from benchmarks.torch_models import set_num_threads
from benchmarks.torch_models.networks import Reversal
from pyrnn.native import Array


def variants(problem: Problem) -> dict[str, Contestant]:
    return {"PyTorch": padded} | ({"PyTorch packed": packed} if problem.ragged else {})


def padded(problem: Problem) -> Entry:
    stack, x, dy = _stack(problem), _tensor(problem.x), _tensor(problem.dy)
    two_passes = problem.ragged and problem.shape.bidirectional
    forward = _with_reversal(stack, problem) if two_passes else lambda steps: stack(steps)[0]
    return _entry(problem, stack, lambda: forward(x), x, dy, lambda steps: steps)


def packed(problem: Problem) -> Entry:
    stack = _stack(problem)
    x, dy = (pack_padded_sequence(_tensor(a), problem.lengths, enforce_sorted=False) for a in (problem.x, problem.dy))

    def unpack(rows: Tensor) -> Tensor:
        return pad_packed_sequence(x._replace(data=rows))[0]

    return _entry(problem, stack, lambda: stack(x)[0].data, x.data, dy.data, unpack)


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(time_major(array))


def _stack(problem: Problem) -> nn.RNNBase:
    shape, kind = problem.shape, getattr(nn, problem.cell.upper())
    stack = kind(shape.inputs, shape.hidden, shape.layers, bidirectional=shape.bidirectional)
    stack.load_state_dict({name: torch.tensor(array) for name, array in problem.weights.items()}, assign=True)
    return stack


def _with_reversal(stack: nn.RNNBase, problem: Problem) -> Callable[[Tensor], Tensor]:
    """The stack as one-way layers that share its weights. Its own reverse pass would start in the padding."""
    passes = []
    for weights in stack.all_weights:
        passes.append(type(stack)(weights[0].shape[1], stack.hidden_size))
        passes[-1].load_state_dict(dict(zip(passes[-1].state_dict(), weights, strict=True)), assign=True)
    reverse = Reversal(torch.from_numpy(problem.lengths))

    def forward(steps: Tensor) -> Tensor:
        for onward, backward in zip(passes[::2], passes[1::2], strict=True):
            steps = torch.cat([onward(steps)[0], reverse(backward(reverse(steps))[0])], dim=2)
        return steps

    return forward


def _entry(
    problem: Problem,
    stack: nn.RNNBase,
    forward: Callable[[], Tensor],
    x: Tensor,
    dy: Tensor,
    to_padded: Callable[[Tensor], Tensor],
) -> Entry:
    def in_our_layout(steps: Tensor) -> Array:
        return to_padded(steps.detach()).numpy().swapaxes(0, 1)

    set_num_threads(problem.threads)
    if not problem.training:
        infer = torch.inference_mode()(forward)
        return Entry(infer, lambda: {"y": in_our_layout(infer())})
    x.requires_grad_()
    optimizer = torch.optim.SGD(stack.parameters(), lr=LEARNING_RATE, fused=True)

    def step() -> Tensor:
        optimizer.zero_grad()
        x.grad = None
        y = forward()
        y.backward(dy)
        optimizer.step()
        return y

    def answer() -> dict[str, Array]:
        y = in_our_layout(step())
        return {"y": y, "x": in_our_layout(x.grad)} | {name: w.grad.numpy() for name, w in stack.named_parameters()}

    return Entry(step, answer)
