"""float32 results within 1e-5 of PyTorch's, on every instruction set that this machine runs."""

import numpy as np
import pytest
import torch
from helpers import assert_close, parts, random_state, run_python
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import pyrnn
from pyrnn.native import core

SIZES = [1, 2, 3, 7, 8, 9, 15, 16, 17, 20, 31, 33, 40, 63, 65, 100, 129]


def compare_one_case(seed, large=False):
    rng = np.random.default_rng(seed)
    inputs, hidden = (int(rng.choice(SIZES)) for _ in range(2))
    batch, time = int(rng.choice([1, 2, 3, 5, 6, 7, 13, 37, 101])), int(rng.integers(1, 30))
    if large:  # weights beyond L2 take their gradients in deeper chunks
        inputs, hidden, batch, time = 530, 515, 45, 60
    name = ["RNN", "GRU", "LSTM"][seed % 3]
    options = {
        "num_layers": int(rng.integers(1, 4)),
        "bidirectional": bool(rng.integers(2)),
        "bias": bool(rng.integers(4)),
    }
    if name == "LSTM" and hidden > 2 and seed % 4 == 0:
        options["proj_size"] = int(rng.integers(1, hidden))
    torch.manual_seed(seed)
    peer, layer = getattr(torch.nn, name)(inputs, hidden, **options), getattr(pyrnn, name)(inputs, hidden, **options)
    layer.load_state_dict(peer.state_dict())
    peer.double()  # so that the whole tolerance is ours

    lengths = rng.integers(1, time + 1, batch)
    x, dy = (rng.normal(size=(batch, time, n)).astype("f4") for n in (inputs, layer.output_size))
    state, dstate = random_state(layer, batch, rng), random_state(layer, batch, rng)
    y, final, tape = layer.forward(x, state, lengths)
    grads = layer.backward(tape, dy, dstate)

    leaves = [torch.tensor(a, dtype=torch.double, requires_grad=True) for a in (x, *parts(state))]
    packed = pack_padded_sequence(leaves[0], torch.tensor(lengths), batch_first=True, enforce_sorted=False)
    packed_y, peer_final = peer(packed, tuple(leaves[1:]) if name == "LSTM" else leaves[1])
    outputs = [pad_packed_sequence(packed_y, batch_first=True, total_length=time)[0], *parts(peer_final)]
    torch.autograd.backward(outputs, [torch.tensor(a, dtype=torch.double) for a in (dy, *parts(dstate))])

    ours = [y, *parts(final), grads.x, *parts(grads.state), *(grads.params[n] for n, _ in peer.named_parameters())]
    theirs = outputs + [tensor.grad for tensor in (*leaves, *peer.parameters())]
    for got, want in zip(ours, theirs, strict=True):
        assert_close(got, want.detach().numpy(), 1e-5)


@pytest.mark.parametrize("isa", core.supported_instruction_sets())
def test_outputs_and_gradients(isa):
    assert run_python(__file__, PYRNN_ISA=isa).strip() == isa


@pytest.mark.parametrize("seed", range(3))
def test_large_layers(seed):
    compare_one_case(seed, large=True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda m: pyrnn.optim.SGD(m, 0.1, clip_norm=2.0), lambda p: torch.optim.SGD(p, 0.1)),
        (lambda m: pyrnn.optim.SGD(m, 0.1, momentum=0.8), lambda p: torch.optim.SGD(p, 0.1, momentum=0.8)),
        (lambda m: pyrnn.optim.RMSprop(m, 0.01, momentum=0.5), lambda p: torch.optim.RMSprop(p, 0.01, momentum=0.5)),
        (lambda m: pyrnn.optim.Adam(m, 0.01, weight_decay=0.3), lambda p: torch.optim.AdamW(p, 0.01, weight_decay=0.3)),
    ],
)
def test_optimisers(ours, theirs):
    rng, layer = np.random.default_rng(0), pyrnn.GRU(30, 91, precision="float64", random_state=0)
    tensors = {name: torch.tensor(array) for name, array in layer.state_dict().items()}
    optimizer, peer = ours(layer), theirs(list(tensors.values()))
    for _ in range(6):
        gradients = {name: rng.normal(size=tensor.shape) for name, tensor in tensors.items()}
        for name, tensor in tensors.items():
            tensor.grad = torch.tensor(gradients[name])
        norm = torch.nn.utils.clip_grad_norm_(list(tensors.values()), optimizer.clip_norm or np.inf)
        assert optimizer.step(gradients) == pytest.approx(norm.item())
        peer.step()
    for name, tensor in tensors.items():
        assert_close(layer.params[name], tensor.numpy(), 1e-8)


if __name__ == "__main__":
    for case in range(90):
        compare_one_case(case)
    print(core.instruction_set())
