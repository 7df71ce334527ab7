"""Each operation, module and loss against PyTorch, which sees one sample at a time, and against finite differences."""

import itertools

import numpy as np
import pytest
from helpers import assert_close, assert_same, run_python
from peers import F, torch

from pyrnn import nn
from pyrnn.native import core

TOLERANCE = {"float32": 2e-5, "float64": 1e-11}
BATCHES = [([5, 0, 1, 9, 0], 19), ([3], 2), ([2, 2, 2], 33), ([0, 0], 7), ([], 7)]  # lengths, and a width


def or_zeros(pooling):
    return lambda x: pooling(x) if len(x) else x.sum(0)


def attended(queries, keys):
    return (queries @ keys.T).softmax(-1) @ keys


# A letter says what each input is: (s)equences, (r)ows, a (p)arameter; or sequences of (i)mages, of one (c)olumn, of
# (t)okens or of (o)ther lengths.
FUNCTIONS = {
    **{name: ("s", getattr(nn, name), getattr(torch, name)) for name in ("relu", "tanh", "sigmoid", "exp", "abs")},
    "silu": ("i", nn.silu, F.silu),
    "log": ("s", lambda x: nn.log(x * x + 0.1), lambda x: torch.log(x * x + 0.1)),
    "softmax": ("s", nn.softmax, lambda x: x.softmax(-1)),
    "softmax of images": ("i", nn.softmax, lambda x: x.softmax(-1)),
    "softmax over steps": ("s", lambda x: nn.softmax(x, over="steps"), lambda x: x.softmax(0)),
    **{
        f"arithmetic on {kinds}": (kinds, *[lambda a, b: (a + b) * a - b / (a * a + 1) + (b - a)] * 2)
        for kinds in ("ss", "sr", "rs", "rr", "sp", "ps", "rp", "sc", "cs", "cr", "ii")
    },
    "constants": ("s", *[lambda x: 2 - x / 3 + 1 / (x * x + 1) * -x] * 2),
    "slice": ("s", *[lambda x: x[..., 1:] * x[..., :-1]] * 2),
    "strided slice": ("r", *[lambda x: x[..., ::2] * 2] * 2),
    "index": ("s", lambda x: nn.tanh(x[..., -1]), lambda x: x[..., -1:].tanh()),
    "channel of images": ("i", lambda x: nn.tanh(x[..., :1]), lambda x: x[..., :1].tanh()),
    "flatten": ("i", nn.flatten, lambda x: x.flatten(1)),
    "concat": (
        "srpc",
        lambda *parts: nn.concat([nn.tanh(part) for part in parts]),
        lambda *parts: torch.cat([part.tanh().expand(len(parts[0]), -1) for part in parts], -1),
    ),
    "concat of images": (
        "ii",
        lambda a, b: nn.concat([nn.tanh(a[..., :1]), b]),
        lambda a, b: torch.cat([a[..., :1].tanh(), b], -1),
    ),
    "pool mean": ("s", lambda x: nn.pool(x, "mean"), or_zeros(lambda x: x.mean(0))),
    "pool sum": ("i", lambda x: nn.pool(x, "sum"), lambda x: x.sum(0)),
    "pool max": ("s", lambda x: nn.pool(x[..., 1:], "max"), lambda x: or_zeros(lambda x: x.amax(0))(x[:, 1:])),
    "pool last": ("s", lambda x: nn.pool(x, "last"), or_zeros(lambda x: x[-1])),
    **{f"attend {kinds}": (kinds, nn.attend, attended) for kinds in ("so", "rs", "ps")},
}


def convolution(kernel_size, stride=1, dilation=1, causal=False, bias=True):
    reach = dilation * (kernel_size - 1)
    front = reach if causal else reach // 2

    def run(conv, x):  # one more zero at the end gives an empty sequence something to read
        return conv(F.pad(x.T, (front, reach - front + 1))).T[: -(-len(x) // stride)]

    return (
        "s",
        lambda n: nn.Conv1d(n, 5, kernel_size, stride, dilation, causal, bias=bias),
        lambda n: torch.nn.Conv1d(n, 5, kernel_size, stride, dilation=dilation, bias=bias),
        run,
    )


def recurrent(name, **options):
    def run(layer, x):
        return layer(F.pad(x, (0, 0, 0, int(not len(x)))))[0][: len(x)]

    return "s", lambda n: getattr(nn, name)(n, 5, **options), lambda n: getattr(torch.nn, name)(n, 5, **options), run


def call(module, x):
    return module(x)


MODULES = {
    "Dense": ("s", lambda n: nn.Dense(n, 21), lambda n: torch.nn.Linear(n, 21), call),
    "Dense on rows": ("r", lambda n: nn.Dense(n, 1, False), lambda n: torch.nn.Linear(n, 1, False), call),
    "Dense on images": (
        "i",
        lambda n: nn.Dense(n, 4, tanh=True),
        lambda n: torch.nn.Linear(n, 4),
        lambda m, x: m(x).tanh(),
    ),
    "LayerNorm": ("s", lambda n: nn.LayerNorm(n, 0.1), lambda n: torch.nn.LayerNorm(n, 0.1), call),
    "LayerNorm on images": ("i", lambda n: nn.LayerNorm(n, 0.1), lambda n: torch.nn.LayerNorm(n, 0.1), call),
    "Embedding": ("t", lambda n: nn.Embedding(6, n), lambda n: torch.nn.Embedding(6, n), call),
    "Conv1d": convolution(3),
    "Conv1d of one step": convolution(1, bias=False),
    "Conv1d, even and strided": convolution(4, stride=3),
    "Conv1d, dilated": convolution(5, stride=2, dilation=3),
    "Conv1d, causal": convolution(3, dilation=2, causal=True),
    "RNN": recurrent("RNN"),
    "GRU": recurrent("GRU", num_layers=2),
    "LSTM": recurrent("LSTM", bidirectional=True),
    "Sequential": (
        "t",
        lambda n: nn.Sequential(nn.Embedding(6, n), nn.Dense(n, 4), nn.silu, nn.LayerNorm(4)),
        lambda n: torch.nn.Sequential(
            torch.nn.Embedding(6, n), torch.nn.Linear(n, 4), torch.nn.SiLU(), torch.nn.LayerNorm(4)
        ),
        call,
    ),
}

LOSSES = {
    "cross_entropy": (nn.cross_entropy, lambda x, t: F.cross_entropy(x, t, reduction="none")[t >= 0]),
    "binary_cross_entropy": (nn.binary_cross_entropy, lambda x, t: F.softplus(x) - x * t),
    "mse": (nn.mse, lambda x, t: (x - t) ** 2),
    "mae": (nn.mae, lambda x, t: (x - t).abs()),
    "mean": (lambda x, t: nn.mean(x * t), lambda x, t: x * t),
    "sum": (lambda x, t: nn.sum(x * t) / max(x.values.size, 1), lambda x, t: x * t),
}


class Input:
    """The same random numbers as a tensor of ours, and as a PyTorch tensor of all rows that is cut into samples."""

    def __init__(self, kind, lengths, width, dtype, rng):
        self.kind, lengths = kind, lengths[::-1] if kind == "o" else lengths
        shape = {"i": (3, width), "c": (1,)}.get(kind, (width,))
        count = {"r": len(lengths), "p": 1}.get(kind, sum(lengths))
        rows = rng.integers(6, size=count) if kind == "t" else rng.normal(size=(count, *shape)).astype(dtype)
        self.theirs = torch.tensor(rows, requires_grad=kind != "t")
        if kind == "p":
            self.ours, self.samples = nn.Parameter(rows[0]), [self.theirs[0]] * len(lengths)
        elif kind == "r":
            self.ours, self.samples = nn.tensor(rows, requires_grad=True), list(self.theirs)
        else:
            arrays = np.split(rows, np.cumsum(lengths)[:-1]) if lengths else rows.reshape(0, 1, *rows.shape[1:])
            self.ours, self.samples = nn.sequences(arrays, requires_grad=kind != "t"), self.theirs.split(lengths or [0])
            self.samples = self.samples[: len(lengths)]


def flat(arrays):
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def gradient_of(tensor):
    return np.zeros(tensor.shape) if tensor.grad is None else tensor.grad.numpy()


def check_input_gradients(tape, loss, inputs, dtype):
    for given in inputs:
        if given.kind != "t":
            assert_close(flat(tape.gradients(loss, given.ours)), gradient_of(given.theirs).ravel(), TOLERANCE[dtype])


def compare(inputs, ours, theirs, dtype, rng):
    """Checks the outputs and the inputs' gradients, and returns the tape and its loss."""
    with nn.Tape() as tape:
        y = ours(*(given.ours for given in inputs))
        y = y[0] if isinstance(y, tuple) else y
        dy = rng.normal(size=y.values.shape).astype(dtype)
        loss = nn.sum(y * y.like(dy))
    expected = [theirs(*sample) for sample in zip(*(given.samples for given in inputs), strict=True)]
    assert y.dtype == dtype
    assert [np.shape(sample) for sample in y.numpy()] == [sample.shape for sample in expected]
    assert_close(flat(y.numpy()), flat(sample.detach().numpy() for sample in expected), TOLERANCE[dtype])
    if expected:
        torch.cat([sample.ravel() for sample in expected]).backward(torch.tensor(dy.ravel()))
    check_input_gradients(tape, loss, inputs, dtype)
    return tape, loss


def compare_function(name, dtype):
    (kinds, ours, theirs), rng = FUNCTIONS[name], np.random.default_rng(0)
    for lengths, width in BATCHES:
        compare([Input(kind, lengths, width, dtype, rng) for kind in kinds], ours, theirs, dtype, rng)


def twins(name, width, precision):
    """A PyTorch module none of whose weights is zero or one, and ours after loading them."""
    _, make_ours, make_theirs, _ = MODULES[name]
    torch.manual_seed(0)
    ours, theirs = make_ours(width), make_theirs(width)
    for weights in theirs.parameters():
        torch.nn.init.uniform_(weights, -0.5, 0.5)
    ours.load_state_dict(theirs.state_dict())
    return ours.with_precision(precision), theirs.double() if precision == "float64" else theirs


def compare_module(name, dtype):
    (kind, *_, run), rng = MODULES[name], np.random.default_rng(0)
    for lengths, width in BATCHES:
        ours, theirs = twins(name, width, dtype)
        given = Input(kind, lengths, width, dtype, rng)
        tape, loss = compare([given], ours, lambda x, theirs=theirs: run(theirs, x), dtype, rng)
        gradients = tape.gradients(loss, ours)
        assert list(gradients) == list(theirs.state_dict())
        for key, weights in theirs.named_parameters():
            assert_close(np.asarray(gradients[key]), gradient_of(weights), TOLERANCE[dtype])


def compare_loss(name, dtype):
    (ours, terms_of), rng = LOSSES[name], np.random.default_rng(0)
    for (lengths, width), kind in itertools.product(BATCHES, "sr"):
        x = Input(kind, lengths, width, dtype, rng)
        targets = rng.random(x.theirs.shape).astype(dtype)
        if name == "cross_entropy":
            targets = rng.choice([-100, *range(width)], len(targets))
        with nn.Tape() as tape:
            pieces = targets if kind == "r" else np.split(targets, np.cumsum(lengths))[:-1]
            loss = 3 * ours(x.ours, pieces)
        terms = terms_of(x.theirs, torch.tensor(targets))
        expected = 3 * terms.sum() / max(terms.numel(), 1)
        expected.backward()
        assert_close(float(loss), expected.item(), TOLERANCE[dtype])
        check_input_gradients(tape, loss, [x], dtype)


CASES = {
    **dict.fromkeys(FUNCTIONS, compare_function),
    **dict.fromkeys(MODULES, compare_module),
    **dict.fromkeys(LOSSES, compare_loss),
}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", CASES)
def test_against_pytorch(name, dtype):
    CASES[name](name, dtype)


@pytest.mark.parametrize("isa", [isa for isa in core.supported_instruction_sets() if isa != core.instruction_set()])
def test_the_other_instruction_sets(isa):
    assert run_python(__file__, PYRNN_ISA=isa).strip() == isa


class Shifted(nn.Module):
    """Adds weights to each input of a function, so that a check of their gradients checks the function's."""

    def __init__(self, function, inputs):
        self.function, self.inputs = function, [x * 1.0 if x.shared else x for x in inputs]
        self.shifts = [nn.Parameter(np.zeros(x.shape)) for x in inputs if x.dtype.kind == "f"]

    def forward(self):
        y = self.function(*([x + s for x, s in zip(self.inputs, self.shifts, strict=False)] or self.inputs))
        y = y[0] if isinstance(y, tuple) else y
        return nn.sum(y * y.like(np.random.default_rng(0).normal(size=y.values.shape)))


@pytest.mark.parametrize("name", CASES)
def test_against_finite_differences(name):
    rng, lengths = np.random.default_rng(1), [3, 0, 2]
    if name in LOSSES:
        targets = [rng.integers(4, size=n) if name == "cross_entropy" else rng.random((n, 4)) for n in lengths]
        kinds, function = "s", lambda x: LOSSES[name][0](x, targets)
    else:
        kinds, function = FUNCTIONS[name][:2] if name in FUNCTIONS else (MODULES[name][0], twins(name, 4, "float64")[0])
    network = Shifted(function, [Input(kind, lengths, 4, "float64", rng).ours for kind in kinds])
    assert nn.check_gradients(network, lambda network: network()) < 1e-5


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
@pytest.mark.parametrize("name", ["Dense", "Conv1d", "Conv1d, dilated", "LSTM", "Sequential"])
def test_narrow_products(name, precision):
    x = Input(MODULES[name][0], [5, 0, 9], 19, "float32", np.random.default_rng(0)).ours
    full, narrow = (nn.Sequential(twins(name, 19, kind)[0]) for kind in ("float32", precision))
    assert_close(narrow(x).values, full(x).values, 2e-2)  # both keep 8 bits
    assert not np.array_equal(narrow(x).values, full(x).values)

    def gradients(module):
        with nn.Tape() as tape:
            loss = nn.sum(nn.tanh(module(x)))
        return flat(map(np.asarray, tape.gradients(loss, module).values()))

    if precision == "int8":
        with pytest.raises(ValueError, match="int8 is for inference only"):
            gradients(narrow)
    else:
        assert_close(gradients(narrow), gradients(full), 2e-2)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_first_and_last_states(name):
    rng, count = np.random.default_rng(0), 2 if name == "LSTM" else 1
    theirs = getattr(torch.nn, name)(3, 5, 2, bidirectional=True).double()
    ours = getattr(nn, name)(3, 5, 2, bidirectional=True, precision="float64")
    ours.load_state_dict(theirs.state_dict())

    def our_state(x, *first):
        last = ours(x, first if count == 2 else first[0])[1]
        return nn.concat(last) if count == 2 else last

    def their_state(x, *first):
        first = tuple(part.view(4, 5) for part in first)
        last = theirs(x, first if count == 2 else first[0])[1] if len(x) else first
        return torch.cat([part.ravel() for part in last])

    inputs = [Input(kind, [4, 0, 1], width, "float64", rng) for kind, width in [("s", 3), *[("r", 20)] * count]]
    compare(inputs, our_state, their_state, "float64", rng)


@pytest.mark.parametrize("name", ["relu", "tanh", "sigmoid", "exp", "log", "abs"])
def test_extreme_values(name):
    x = np.array([-np.inf, -1e30, -200, -1, 0, 1e-30, 88, 200, 1e30, np.inf, np.nan], np.float32)
    expected = getattr(torch, name)(torch.tensor(x)).numpy()
    np.testing.assert_allclose(getattr(nn, name)(nn.tensor(x)).numpy(), expected, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("name", ["binary_cross_entropy", "mse", "mae"])
def test_targets_may_be_missing_or_need_a_gradient(name):
    x, targets = nn.tensor([0.3, -2.0, 1.0], requires_grad=True), nn.tensor([0.5, np.nan, 0.25], requires_grad=True)
    with nn.Tape() as tape:
        loss = LOSSES[name][0](x, targets)
    kept = [torch.tensor(part.numpy()[::2], requires_grad=True) for part in (x, targets)]
    expected = LOSSES[name][1](*kept).mean()
    expected.backward()
    assert_close(float(loss), expected.item(), 1e-12)
    for ours, theirs in zip((x, targets), kept, strict=True):
        assert_close(tape.gradients(loss, ours), np.insert(theirs.grad.numpy(), 1, 0), 1e-12)


def test_dropout_masks_the_gradient_as_it_did_the_values():
    x = nn.sequences([np.ones((n, 37)) for n in (200, 0, 99)], requires_grad=True)
    with nn.Tape(random_state=0) as tape:
        first, second = nn.dropout(x, 0.25), nn.dropout(x, 0.25)
        loss = nn.sum(first)
    assert_same(tape.gradients(loss, x), first.numpy())
    assert abs((first.values == 0).mean() - 0.25) < 0.02
    assert abs(((first.values == 0) & (second.values == 0)).mean() - 0.25**2) < 0.02
    assert nn.dropout(x, 0.25) is x
    with nn.Tape(dropout=False):
        assert nn.dropout(x, 0.25) is x


def test_arrays_as_operands():
    x, row = nn.sequences([np.ones((2, 3), "f4"), np.ones((1, 3), "f4")]), np.arange(3.0)
    assert_same((row * x).numpy(), [[row, row], [row]])
    assert_same((x * np.array([row, -row])).numpy(), [[row, row], [-row]])
    assert_same((nn.Parameter(2.0) * row).numpy(), 2 * row)
    assert (row * x).dtype == (x * nn.Parameter(row)).dtype == np.float32


if __name__ == "__main__":
    for (case, check), precision in itertools.product(CASES.items(), TOLERANCE):
        check(case, precision)
    print(core.instruction_set())
