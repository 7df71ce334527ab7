"""The network in float64 NumPy, written as its equations are, one sequence and one step at a time."""

import numpy as np


def sigmoid(z):
    return 0.5 + 0.5 * np.tanh(z / 2)


ACTIVATIONS = {"tanh": np.tanh, "relu": lambda z: np.maximum(z, 0), "sigmoid": sigmoid, "identity": lambda z: z}
SLOPES = {
    "tanh": lambda s: 1 - s**2,
    "relu": lambda s: s > 0,
    "sigmoid": lambda s: s * (1 - s),
    "identity": np.ones_like,
}


def elman_step(layer, p, x, h, c):
    return ACTIVATIONS[layer.activation](p["U"] @ x + p["W"] @ h + p["b_ih"] + p["b_hh"]), c


def normalized(v, gain):
    return gain * (v - v.mean()) / np.sqrt(v.var() + 1e-5)


def product(layer, p, which, v, rows=slice(None)):
    raw = p[{"ih": "U", "hh": "W"}[which]][rows] @ v
    return (normalized(raw, p[f"g_{which}"][rows]) if layer.layer_norm else raw) + p[f"b_{which}"][rows]


def gate(layer, z):
    slope = {"hard_sigmoid": 1 / 6, "steep_hard_sigmoid": 1 / 5}.get(layer.recurrent_activation)
    return np.clip(slope * z + 0.5, 0, 1) if slope else sigmoid(z)


def gru_step(layer, p, x, h, c):
    x_r, x_z, x_n = np.split(product(layer, p, "ih", x), 3)
    if layer.reset_after:
        h_r, h_z, h_n = np.split(product(layer, p, "hh", h), 3)
    else:
        h_r, h_z = np.split(product(layer, p, "hh", h, slice(2 * len(h))), 2)
    r, z = gate(layer, x_r + h_r), gate(layer, x_z + h_z)
    n = ACTIVATIONS[layer.activation](
        x_n + (r * h_n if layer.reset_after else product(layer, p, "hh", r * h, slice(2 * len(h), None)))
    )
    return (1 - z) * n + z * h, c


def lstm_step(layer, p, x, h, c):
    i, f, g, o = np.split(product(layer, p, "ih", x) + product(layer, p, "hh", h), 4)
    p_i, p_f, p_o = np.split(p["peephole"], 3) if layer.peephole else (0, 0, 0)
    c = gate(layer, f + p_f * c) * c + gate(layer, i + p_i * c) * ACTIVATIONS[layer.activation](g)
    h = gate(layer, o + p_o * c) * ACTIVATIONS[layer.activation](
        normalized(c, p["g_c"]) + p["b_c"] if layer.layer_norm else c
    )
    return p["W_hr"] @ h if layer.proj_size else h, c


def min_gru_step(layer, p, x, h, c):
    z, v = np.split(product(layer, p, "ih", x), 2)
    return (1 - sigmoid(z)) * h + sigmoid(z) * np.where(v >= 0, v + 0.5, sigmoid(v)), c


STEPS = {"rnn": elman_step, "gru": gru_step, "lstm": lstm_step, "mingru": min_gru_step}
NAMES = {
    "U": "weight_ih",
    "W": "weight_hh",
    "b_ih": "bias_ih",
    "b_hh": "bias_hh",
    "W_hr": "weight_hr",
    "peephole": "weight_peephole",
    "g_ih": "gain_ih",
    "g_hh": "gain_hh",
    "g_c": "gain_c",
    "b_c": "bias_c",
}


def run(layer, x, h0, c0):
    """x is (T, I); h0 and c0 are (L*D, size). Returns y and the final h and c."""
    weights, finals = layer.state_dict(), []
    for level in range(layer.num_layers):
        outputs = []
        for suffix in ("", "_reverse")[: layer.directions]:
            zero = np.zeros(len(weights["weight_ih_l0"]))
            p = {short: weights.get(f"{name}_l{level}{suffix}", zero).astype(float) for short, name in NAMES.items()}
            h, c = h0[len(finals)], c0[len(finals)]
            y = np.zeros((len(x), len(h)))
            for t in reversed(range(len(x))) if suffix or layer.reverse else range(len(x)):
                h, c = STEPS[layer.cell](layer, p, x[t], h, c)
                y[t] = h
            outputs.append(y)
            finals.append((h, c))
        x = np.concatenate(outputs, axis=1)
    return x, np.array([h for h, _ in finals]), np.array([c for _, c in finals])


def elman_bptt(U, W, b, activation, x, dE_ds):
    """Returns the gradients of U, W and b, given each step's own dE_t/ds_t."""
    s = [np.zeros(len(W))]
    for x_t in x:
        s.append(ACTIVATIONS[activation](U @ x_t + W @ s[-1] + b))
    dU, dW, db, from_later = np.zeros_like(U), np.zeros_like(W), np.zeros_like(b), 0
    for t in reversed(range(len(x))):
        delta = dE_ds[t] + from_later
        dz = delta * SLOPES[activation](s[t + 1])
        dU += np.outer(dz, x[t])
        dW += np.outer(dz, s[t])
        db += dz
        from_later = W.T @ dz
    return dU, dW, db
