"""Pure functions of nested weights and time-major batches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks.contestants.jax_scan import CELLS, State
from benchmarks.torch_models.data import BEGIN, NO_TARGET, STOP

type Weights = dict[str, Any]
type Attend = Callable[[Array], Array]
BETAS, EPSILON = (0.9, 0.999), 1e-8


class Adam(NamedTuple):
    weights: Weights
    means: Weights
    squares: Weights
    updates: Array


@partial(jax.jit, static_argnums=(0, 1, 2, 3), donate_argnums=4)
def update(loss: Callable[..., Any], cell: str, rate: float, clip_norm: float, adam: Adam, *batch: Any) -> Any:
    """The next `Adam`, and the state that the loss ended in."""
    gradients, state = jax.grad(partial(loss, cell), has_aux=True)(adam.weights, *batch)
    norm = jnp.sqrt(sum(jnp.vdot(each, each) for each in jax.tree.leaves(gradients)))
    factor, updates = jnp.minimum(1, clip_norm / (norm + 1e-6)), adam.updates + 1
    means = jax.tree.map(lambda m, g: m + (1 - BETAS[0]) * (factor * g - m), adam.means, gradients)
    squares = jax.tree.map(lambda s, g: s + (1 - BETAS[1]) * ((factor * g) ** 2 - s), adam.squares, gradients)
    step, correction = rate / (1 - BETAS[0] ** updates), 1 / (1 - BETAS[1] ** updates)
    weights = jax.tree.map(
        lambda w, m, s: w - step * m / (jnp.sqrt(s * correction) + EPSILON), adam.weights, means, squares
    )
    return Adam(weights, means, squares, updates), state


def dense(weights: Weights, x: Array) -> Array:
    return x @ weights["weight"] + weights["bias"]


def state_of(cell: str, h: Array) -> State:
    return (h, h) if cell == "lstm" else (h,)


def recur(cell: str, weights: Weights, x: Array, state: State) -> tuple[State, Array]:
    def advance(state: State, fed: Array) -> tuple[State, Array]:
        state = CELLS[cell](state, fed, dense(weights["state"], state[0]))
        return state, state[0]

    return jax.lax.scan(advance, state, dense(weights["input"], x))


def read(cell: str, weights: Weights, x: Array, lengths: Array) -> tuple[Array, Array]:
    """Each step's outputs, and each sequence's summary. XLA drops the one that is not used."""
    x = weights["embedding"][x] if "embedding" in weights else x
    times, rows = jnp.arange(len(x))[:, None], jnp.arange(len(lengths))
    backwards = jnp.where(times < lengths, lengths - 1 - times, times), rows
    steps, summary = [], []
    for direction, layer in enumerate(weights["layers"]):
        zeros = jnp.zeros((len(lengths), len(layer["state"]["weight"])))
        _, y = recur(cell, layer, x[backwards] if direction else x, state_of(cell, zeros))
        steps.append(y[backwards] if direction else y)
        summary.append(y[lengths - 1, rows])
    return jnp.concatenate(steps, axis=2), jnp.concatenate(summary, axis=1)


def token_loss(logits: Array, targets: Array) -> Array:
    counts = targets != NO_TARGET
    logs = jnp.take_along_axis(jax.nn.log_softmax(logits), jnp.maximum(targets, 0)[..., None], axis=-1)[..., 0]
    return -(logs * counts).sum() / counts.sum()


def labelling_loss(cell: str, weights: Weights, x: Array, lengths: Array, targets: Array) -> tuple[Array, None]:
    steps, summary = read(cell, weights, x, lengths)
    return token_loss(dense(weights["head"], steps if targets.ndim == 2 else summary), targets), None


@partial(jax.jit, static_argnums=(0, 1))
def label(cell: str, each_step: bool, weights: Weights, x: Array, lengths: Array) -> Array:
    steps, summary = read(cell, weights, x, lengths)
    return dense(weights["head"], steps if each_step else summary).argmax(axis=-1)


def next_logits(cell: str, weights: Weights, ids: Array, state: State, attend: Attend | None) -> tuple[Array, State]:
    state, y = recur(cell, weights["decoder"], weights["words"][ids], state)
    return dense(weights["head"], attend(y) if attend else y), state


def language_loss(cell: str, weights: Weights, fed: Array, following: Array, state: State) -> tuple[Array, State]:
    logits, state = next_logits(cell, weights, fed, state, None)
    return token_loss(logits, following), state


compiled_language_loss = jax.jit(language_loss, static_argnums=0)


def _source(cell: str, weights: Weights, x: Array, lengths: Array) -> tuple[State, Attend | None]:
    steps, summary = read(cell, weights, x, lengths) if "layers" in weights else (x, x[0])
    state = state_of(cell, jnp.tanh(dense(weights["bridge"], summary)))
    if "project" not in weights:
        return state, None
    keys = dense(weights["project"], steps)
    barred = jnp.where(jnp.arange(len(x)) < lengths[:, None, None], 0, -jnp.inf)

    def attend(y: Array) -> Array:
        attention = jax.nn.softmax(jnp.einsum("tbh,sbh->bts", y, keys) + barred)
        context = jnp.einsum("bts,sbh->tbh", attention, keys)
        return jnp.tanh(dense(weights["blend"], jnp.concatenate([y, context], axis=2)))

    return state, attend


def writing_loss(cell: str, weights: Weights, x: Array, lengths: Array, targets: Array) -> tuple[Array, None]:
    fed = jnp.pad(jnp.where(targets == NO_TARGET, STOP, targets)[:-1], ((1, 0), (0, 0)), constant_values=BEGIN)
    return token_loss(next_logits(cell, weights, fed, *_source(cell, weights, x, lengths))[0], targets), None


@partial(jax.jit, static_argnums=(0, 1))
def write(cell: str, limit: int, weights: Weights, x: Array, lengths: Array) -> tuple[Array, Array]:
    """The likeliest token at each step, and the lengths before STOP."""
    first, attend = _source(cell, weights, x, lengths)

    def advance(carried: Any) -> Any:
        t, state, written, counts = carried
        logits, state = next_logits(cell, weights, written[t][None], state, attend)
        ids = logits[0].argmax(axis=1)
        return t + 1, state, written.at[t + 1].set(ids), counts + ((counts == t) & (ids != STOP))

    start = 0, first, jnp.full((limit + 1, len(lengths)), BEGIN, int), jnp.zeros(len(lengths), int)
    _, _, written, counts = jax.lax.while_loop(lambda c: (c[0] < limit) & (c[3] == c[0]).any(), advance, start)
    return written[1:], counts
