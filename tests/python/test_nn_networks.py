"""Random networks with shared modules: gradients, the same bits in any company, and sequences fed in pieces."""

import copy

import numpy as np
import pytest
from helpers import assert_close, assert_same

import pyrnn
from pyrnn import nn
from pyrnn.nn.carry import Carry
from pyrnn.nn.errors import LookAheadError

WORDS = 11


class Composed(nn.Module):
    """A random graph. Each node reads two earlier ones, and may use any of a few modules, so they come to be shared."""

    def __init__(self, seed, width, causal=False):
        rng = np.random.default_rng(seed)
        with nn.seeded(seed):
            self.embed, self.gain = nn.Embedding(WORDS, width), nn.Parameter(np.ones(width, "f4"))
            self.join, self.norm = nn.Dense(2 * width, width), nn.LayerNorm(width)
            self.conv = nn.Conv1d(
                width, width, int(rng.integers(1, 5)), dilation=int(rng.integers(1, 3)), causal=causal
            )
            self.cells = [nn.GRU(width, width), nn.LSTM(width, width, reverse=not causal)]
        self.load_state_dict({name: rng.uniform(-1, 1, w.shape) / width**0.5 for name, w in self.params.items()})
        choices = 9 if causal else 13
        self.nodes = [(int(rng.integers(choices)), int(rng.integers(i + 2))) for i in range(8)]

    def forward(self, ids, x):
        made = [self.embed(ids), x]
        for choice, other in self.nodes:
            made.append(self.node(choice, made[-1], made[other]))
        return made[-1] + made[0]

    def node(self, choice, a, b):
        return [
            lambda: a + b,
            lambda: nn.sigmoid(a) * b,
            lambda: nn.silu(self.join(nn.concat([a, b]))),
            lambda: self.norm(a) - b * self.gain,
            lambda: nn.tanh(self.conv(a)),
            lambda: self.cells[0](a)[0],
            lambda: self.cells[1](b)[0] + a,
            lambda: nn.softmax(a) + b[..., :1],
            lambda: nn.dropout(a, 0.2) / (1 + nn.exp(b)),
            lambda: a - nn.pool(b, "mean"),
            lambda: nn.attend(a, b),
            lambda: self.cells[0](a, nn.attend(self.gain, b))[0],
            lambda: a * nn.softmax(b, over="steps"),
        ][choice]()


def samples(lengths, width, seed):
    rng = np.random.default_rng(seed)
    return [rng.integers(WORDS, size=n) for n in lengths], [rng.normal(size=(n, width)).astype("f4") for n in lengths]


@pytest.mark.parametrize("seed", range(12))
def test_gradients(seed):
    network, inputs = Composed(seed, 3), list(map(nn.sequences, samples([4, 0, 1, 3], 3, seed)))
    assert nn.check_gradients(network, lambda: nn.mean(nn.tanh(network(*inputs)))) < 1e-5


@pytest.mark.parametrize("precision", ["float32", "float64", "bfloat16", "int8"])
@pytest.mark.parametrize("seed", range(8))
def test_a_sample_has_the_same_bits_alone_in_a_batch_and_on_any_threads(seed, precision):
    width = [5, 19, 70][seed % 3]
    network, (ids, x) = Composed(seed, width).with_precision(precision), samples([300, 0, 1, 37, 2, 450], width, seed)
    pyrnn.set_num_threads(1)
    alone = [network(nn.sequences([a]), nn.sequences([b])).numpy()[0] for a, b in zip(ids, x, strict=True)]
    assert all(np.isfinite(sample).all() for sample in alone)
    for threads in (1, 2, 3):
        pyrnn.set_num_threads(threads)
        assert_same(network(nn.sequences(ids), nn.sequences(x)).numpy(), alone)


@pytest.mark.parametrize("seed", range(4))
def test_threads_change_gradients_only_by_rounding(seed):
    network, found = Composed(seed, 70).with_precision("float64"), []
    for threads in (1, 3):
        pyrnn.set_num_threads(threads)
        with nn.Tape(random_state=0) as tape:
            loss = nn.mean(nn.tanh(network(*map(nn.sequences, samples([300, 0, 450], 70, seed)))))
        found.append(np.concatenate([np.ravel(gradient) for gradient in tape.gradients(loss, network).values()]))
    assert_close(*found, 1e-11)


@pytest.mark.parametrize("batch", [[], [[]], [[], []]])
@pytest.mark.parametrize("seed", range(4))
def test_nothing_in_gives_nothing_out_and_no_gradient(seed, batch):
    network = Composed(seed, 3)
    with nn.Tape() as tape:
        y = network(nn.sequences(batch), nn.sequences(np.zeros((len(batch), 0, 3))))
        loss = nn.cross_entropy(y, batch)
    assert [sample.shape for sample in y.numpy()] == [(0, 3)] * len(batch)
    assert float(loss) == pyrnn.optim.Adam(network).step(tape.gradients(loss, network)) == 0


def in_pieces(columns, cuts):
    """For each piece, the arguments of a network. Each sample is cut at places of its own."""
    pieces = [[np.split(sample, own) for sample, own in zip(column, cuts, strict=True)] for column in columns]
    return [[nn.sequences([parts[i] for parts in column]) for column in pieces] for i in range(len(cuts[0]) + 1)]


@pytest.mark.parametrize("seed", range(12))
def test_pieces_give_the_bits_of_the_whole(seed):
    network, columns = Composed(seed, 7, causal=True), samples([12, 0, 5, 9], 7, seed)
    whole, carry, outputs = network(*map(nn.sequences, columns)).numpy(), Carry(network), []
    for piece in in_pieces(columns, np.sort(np.random.default_rng(seed).integers(10, size=(4, 4)))):
        with carry:
            outputs.append(network(*piece).numpy())
        network, carry = copy.deepcopy((network, carry))
    assert_same([np.concatenate(parts) for parts in zip(*outputs, strict=True)], whole)


def test_a_fresh_sequence_starts_again_and_a_failed_piece_changes_nothing():
    network = nn.Sequential(nn.Conv1d(2, 3, 3, causal=True), nn.LSTM(3, 4))
    x, carry = samples([4, 4], 2, 0)[1], Carry(network)
    with carry:
        first = network(nn.sequences(x)).numpy()
    with pytest.raises(LookAheadError), carry:
        nn.attend(*[network(nn.sequences(x))] * 2)
    carry.fresh = np.array([True, False])
    with carry:
        second = network(nn.sequences(x)).numpy()
    assert_same(second, [first[0], network(nn.sequences([np.tile(x[1], (2, 1))])).numpy()[0][4:]])


@pytest.mark.parametrize("how", ["mean", "sum", "max", "last"])
def test_a_stream_pools_all_steps_so_far(how):
    network = nn.Sequential(nn.GRU(2, 3), lambda y: nn.pool(y, how), nn.Dense(3, 2))
    x, carry = samples([9, 7], 2, 0)[1], Carry(network)
    for (piece,) in in_pieces([x], [[2, 2, 5], [0, 1, 6]]):
        with carry:
            y = network(piece)
    assert_same([steps[-1] for steps in y.numpy()], list(network(nn.sequences(x)).numpy()))


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (nn.Conv1d(2, 2, 3), r"Sequential\.1: a convolution .* looks ahead.*causal=True"),
        (nn.Conv1d(2, 2, 1, stride=2, causal=True), r"Sequential\.1: a convolution .* looks ahead.*stride=1"),
        (nn.GRU(2, 2, bidirectional=True), r"Sequential\.1: a layer .* looks ahead.*bidirectional=False"),
        (nn.GRU(2, 2, reverse=True), r"Sequential\.1: a layer .* looks ahead"),
        (lambda x: nn.attend(x, x), "Sequential: attention looks ahead"),
        (lambda x: x - nn.pool(x, "mean"), "Sequential: subtract .* looks ahead.*pool only at the end"),
        (lambda x: nn.softmax(x, over="steps"), "looks ahead"),
        (lambda x: nn.GRU(2, 2)(x, nn.pool(x, "last")), "a first state .* looks ahead"),
    ],
)
def test_what_looks_ahead_is_refused(part, message):
    network = nn.Sequential(nn.Dense(2, 2), part)
    with pytest.raises(LookAheadError, match=message), Carry(network):
        network(nn.sequences([np.ones((3, 2))]))
