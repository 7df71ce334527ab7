"""JAX: one compiled scan a direction, with the input's product taken out of the loop. One layer only."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.problem import LEARNING_RATE, Entry, Problem, time_major
from pyrnn.native import Array

State = tuple[jax.Array, ...]  # h comes first
Weights = dict[str, jax.Array]  # transposed, so that each product is `rows @ weight`


def _rnn(state: State, fed: jax.Array, recurrent: jax.Array) -> State:
    return (jnp.tanh(fed + recurrent),)


def _gru(state: State, fed: jax.Array, recurrent: jax.Array) -> State:
    u, w = jnp.split(fed, 3, axis=1), jnp.split(recurrent, 3, axis=1)
    reset, update = jax.nn.sigmoid(u[0] + w[0]), jax.nn.sigmoid(u[1] + w[1])
    return ((1 - update) * jnp.tanh(u[2] + reset * w[2]) + update * state[0],)


def _lstm(state: State, fed: jax.Array, recurrent: jax.Array) -> State:
    admit, keep, candidate, emit = jnp.split(fed + recurrent, 4, axis=1)
    memory = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    return jax.nn.sigmoid(emit) * jnp.tanh(memory), memory


CELLS = {"rnn": _rnn, "gru": _gru, "lstm": _lstm}


def _direction(problem: Problem, weights: Weights, x: jax.Array, suffix: str) -> jax.Array:
    u, w, b_u, b_w = (weights[f"{name}_l0{suffix}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
    # Only a reverse pass meets padding before the real steps, so only it pays for a mask.
    mask = time_major(problem.real) if suffix and problem.ragged else None

    def advance(state: State, step: tuple[jax.Array, jax.Array | None]) -> tuple[State, jax.Array]:
        fed, real = step
        state = CELLS[problem.cell](state, fed, state[0] @ w + b_w)
        state = state if real is None else tuple(part * real for part in state)
        return state, state[0]

    start = (jnp.zeros((problem.shape.batch, problem.shape.hidden)),) * (2 if problem.cell == "lstm" else 1)
    return jax.lax.scan(advance, start, (x @ u + b_u, mask), reverse=bool(suffix))[1]


def _forward(problem: Problem, weights: Weights, x: jax.Array) -> jax.Array:
    return jnp.concatenate([_direction(problem, weights, x, suffix) for suffix in problem.suffixes], axis=2)


def enter(problem: Problem) -> Entry:
    weights = {name: jnp.asarray(array.T.copy()) for name, array in problem.weights.items()}
    x, dy = jnp.asarray(time_major(problem.x)), jnp.asarray(time_major(problem.dy))
    forward = partial(_forward, problem)
    infer = jax.jit(forward)

    def outputs() -> dict[str, Array]:
        return {"y": np.asarray(infer(weights, x)).swapaxes(0, 1)}

    if not problem.training:
        return Entry(lambda: infer(weights, x).block_until_ready(), outputs)

    def gradients(weights: Weights, x: jax.Array, dy: jax.Array) -> tuple[Weights, jax.Array]:
        _, backward = jax.vjp(forward, weights, x)
        return backward(dy)

    @jax.jit
    def train(weights: Weights, x: jax.Array, dy: jax.Array) -> tuple[Weights, jax.Array]:
        grads, dx = gradients(weights, x, dy)
        return {name: weights[name] - LEARNING_RATE * grads[name] for name in weights}, dx

    def answer() -> dict[str, Array]:
        grads, dx = jax.device_get(jax.jit(gradients)(weights, x, dy))
        return outputs() | {"x": dx.swapaxes(0, 1)} | {name: grad.T for name, grad in grads.items()}

    return Entry(lambda: jax.block_until_ready(train(weights, x, dy)), answer)
