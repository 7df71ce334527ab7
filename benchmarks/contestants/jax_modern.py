"""Mamba, minGRU and a layer-norm LSTM in JAX, with all that does not recur taken out of the scan. Time comes first."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from benchmarks.timing import Call
from pyrnn.native import Array

Weights = dict[str, jax.Array]  # transposed, so that each product is `rows @ weight`
Wrapper = Callable[[Callable[..., object]], Callable[..., object]]
WRAPPERS: dict[str, Wrapper] = {"plain": lambda step: step, "checkpointed": jax.checkpoint}


def _mamba(wrap: Wrapper, w: Weights, x: jax.Array) -> jax.Array:
    v, gate = jnp.split(x @ w["in_proj.weight"], 2, axis=2)
    taps, rates, rank = w["conv1d.weight"][:, 0], -jnp.exp(w["A_log"]), len(w["dt_proj.weight"])
    padded = jnp.pad(v, ((len(taps) - 1, 0), (0, 0), (0, 0)))
    u = jax.nn.silu(sum(tap * padded[i : i + len(x)] for i, tap in enumerate(taps)) + w["conv1d.bias"])
    low, b, c = jnp.split(u @ w["x_proj.weight"], [rank, rank + len(rates)], axis=2)
    dt = jax.nn.softplus(low @ w["dt_proj.weight"] + w["dt_proj.bias"])

    def advance(h: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        dt, drive, b, c = step
        h = jnp.exp(dt[:, None] * rates) * h + drive[:, None] * b[:, :, None]
        return h, (h * c[:, :, None]).sum(axis=1)

    _, y = jax.lax.scan(wrap(advance), jnp.zeros((x.shape[1], *rates.shape)), (dt, dt * u, b, c))
    return ((y + w["D"] * u) * jax.nn.silu(gate)) @ w["out_proj.weight"]


def _normed_lstm(wrap: Wrapper, w: Weights, x: jax.Array) -> jax.Array:
    def norm(v: jax.Array, which: str) -> jax.Array:
        return jax.nn.standardize(v, epsilon=1e-5) * w[f"gain_{which}_l0"] + w[f"bias_{which}_l0"]

    def advance(state: tuple[jax.Array, ...], fed: jax.Array) -> tuple[tuple[jax.Array, ...], jax.Array]:
        admit, keep, candidate, emit = jnp.split(fed + norm(state[0] @ w["weight_hh_l0"], "hh"), 4, axis=1)
        c = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
        h = jax.nn.sigmoid(emit) * jnp.tanh(norm(c, "c"))
        return (h, c), h

    return jax.lax.scan(wrap(advance), (jnp.zeros_like(x[0]),) * 2, norm(x @ w["weight_ih_l0"], "ih"))[1]


def _min_gru(wrap: Wrapper, w: Weights, x: jax.Array) -> jax.Array:
    def advance(h: jax.Array, fed: jax.Array) -> tuple[jax.Array, jax.Array]:
        z, v = jnp.split(fed, 2, axis=1)
        h += jax.nn.sigmoid(z) * (jnp.where(v >= 0, v + 0.5, jax.nn.sigmoid(v)) - h)
        return h, h

    return jax.lax.scan(wrap(advance), jnp.zeros_like(x[0]), x @ w["weight_ih_l0"] + w["bias_ih_l0"])[1]


LAYERS = {"Mamba": _mamba, "layer-norm LSTM": _normed_lstm, "minGRU": _min_gru}


def steps(name: str, weights: dict[str, Array], x: Array, dy: Array) -> dict[str, Call]:
    """With and without checkpoints. Each finds every gradient, and returns that of x."""
    arguments = jax.device_put(({key: w.T.copy() for key, w in weights.items()}, x.swapaxes(0, 1), dy.swapaxes(0, 1)))

    def compiled(wrap: Wrapper) -> Call:
        gradients = jax.jit(lambda w, x, dy: jax.vjp(partial(LAYERS[name], wrap), w, x)[1](dy))
        return lambda: jax.block_until_ready(gradients(*arguments))[1]

    return {variant: compiled(wrap) for variant, wrap in WRAPPERS.items()}
