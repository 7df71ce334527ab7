"""Modules as their users meet them: names, the tape, optimisers, copies, extensions and mistakes."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_close, assert_same
from peers import torch

import pyrnn
from pyrnn import nn
from pyrnn.nn.errors import NetworkError

TEXTS = [[1, 4, 4], [], [2, 1]]


class Tagger(nn.Module):
    def __init__(self, sparse=True):
        with nn.seeded(0):
            self.embed = nn.Embedding(6, 4, sparse=sparse)
            self.blocks = [nn.Conv1d(4, 4, 3), nn.LayerNorm(4)]
            self.gru = nn.GRU(4, 4)
            self.heads = {"tags": nn.Dense(4, 6)}
        self.scale = nn.Parameter(np.float32(1.5))

    def forward(self, ids):
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x)
        return self.heads["tags"](self.gru(x)[0]) * self.scale


def gradients_of(network, texts=TEXTS):
    with nn.Tape() as tape:
        loss = nn.cross_entropy(network(nn.sequences(texts)), texts)
    return tape.gradients(loss, network)


def dense(gradients):
    return {name: np.asarray(gradient) for name, gradient in gradients.items()}


def test_parts_have_pytorchs_names():
    names = list(Tagger().state_dict())
    assert names[:5] == ["embed.weight", "blocks.0.weight", "blocks.0.bias", "blocks.1.weight", "blocks.1.bias"]
    assert [names[5], *names[-3:]] == ["gru.weight_ih_l0", "heads.tags.weight", "heads.tags.bias", "scale"]
    assert "Conv1d(inputs=4, outputs=4, kernel_size=3)" in str(Tagger())


def test_a_part_may_refer_to_its_owner():
    network = Tagger()
    network.gru.owner = network
    assert_close(network.with_precision("float64").params["scale"], 1.5, 0)
    assert network.state_dict().keys() == Tagger().state_dict().keys()


def test_a_state_dict_that_does_not_fit_changes_nothing():
    network = Tagger()
    before = network.state_dict()
    with pytest.raises(ValueError, match=r"scale must have shape \(\), got \(2,\)"):
        network.load_state_dict({name: w + 1 for name, w in before.items()} | {"scale": [1, 2]})
    assert_same(network.state_dict(), before)


def test_a_module_used_twice_adds_its_gradients():
    network, other = Tagger().with_precision("float64"), [[5, 1]]
    with nn.Tape() as tape:
        network(nn.sequences([[3]]))  # an output that nobody uses
        loss = sum(nn.cross_entropy(network(nn.sequences(texts)), texts) for texts in (TEXTS, other))
    first, second = dense(gradients_of(network)), dense(gradients_of(network, other))
    for name, gradient in dense(tape.gradients(loss, network)).items():
        assert_close(gradient, first[name] + second[name], 1e-12)


def test_gradients_pass_through_a_frozen_module_and_an_unused_one_gets_zeros():
    network, expected = Tagger(), dense(gradients_of(Tagger()))
    for part in (*network.blocks, network.gru):
        part.freeze()
    network.spare = nn.Dense(1, 1)
    kept = {name: d for name, d in expected.items() if not name.startswith(("blocks", "gru"))}
    assert_same(dense(gradients_of(network)), kept | {"spare.weight": np.zeros((1, 1)), "spare.bias": np.zeros(1)})


def test_changes_after_the_forward_pass_change_no_gradient():
    network, ids, factors = Tagger(), np.array([[1, 4, 2]], np.int32), np.ones(6, np.float32)
    expected, targets = dense(gradients_of(network, ids)), ids.copy()
    with nn.Tape() as tape:
        y = network(nn.sequences(ids)) * factors
        loss = nn.cross_entropy(y, targets)
    ids[:], targets[:], factors[:], y.numpy()[0][:] = 0, 0, 0, 0
    network.load_state_dict({name: w + 1 for name, w in network.params.items()})
    for _ in range(2):
        assert_same(dense(tape.gradients(loss, network)), expected)


def test_tapes_on_two_threads_do_not_meet():
    network, batches, together = Tagger(), [TEXTS, [[5, 0]]], threading.Barrier(2, timeout=60)

    def work(texts):
        with nn.Tape() as tape:
            together.wait()
            loss = nn.cross_entropy(network(nn.sequences(texts)), texts)
            together.wait()
        return dense(tape.gradients(loss, network))

    with ThreadPoolExecutor(2) as threads:
        assert_same(list(threads.map(work, batches)), [dense(gradients_of(network, texts)) for texts in batches])


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (pyrnn.optim.Adam, torch.optim.AdamW, {"weight_decay": 0.1}),
        (pyrnn.optim.SGD, torch.optim.SGD, {"momentum": 0.9}),
        (pyrnn.optim.RMSprop, torch.optim.RMSprop, {"momentum": 0.5}),
    ],
)
def test_optimisers_step_tied_weights_once_and_spare_norms_their_decay(ours, theirs, options):
    network = Tagger(sparse=False).with_precision("float64")
    network.heads["tags"].weight = network.embed.weight
    assert nn.check_gradients(network, lambda: nn.cross_entropy(network(nn.sequences(TEXTS)), TEXTS)) < 1e-5
    twins = {name: torch.tensor(w) for name, w in network.state_dict().items() if name != "heads.tags.weight"}
    groups = [{"params": [w]} | ({"weight_decay": 0} if "blocks.1" in name else {}) for name, w in twins.items()]
    optimizer, reference = ours(network, 0.01, **options), theirs(groups, 0.01, **options)
    for _ in range(3):
        gradients = gradients_of(network)
        for name, weights in twins.items():
            weights.grad = torch.tensor(np.asarray(gradients[name]))
        optimizer.step(gradients)
        reference.step()
    for name, weights in twins.items():
        assert_close(network.params[name], weights.numpy(), 1e-9)


def test_only_the_rows_that_were_used_move_and_a_frozen_table_takes_no_decay():
    network = Tagger()
    optimizer, before = pyrnn.optim.Adam(network, weight_decay=0.5), network.state_dict()["embed.weight"]
    optimizer.step(gradients_of(network))
    after = network.state_dict()["embed.weight"]
    assert np.flatnonzero((before != after).any(axis=1)).tolist() == [1, 2, 4]
    network.embed.freeze()
    optimizer.step(gradients_of(network))
    assert_same(network.params["embed.weight"], after)
    network.embed.freeze(False)
    optimizer.step(gradients_of(network))
    assert (network.params["embed.weight"][1] != after[1]).all()


def test_a_network_of_mixed_precisions_trains_in_float32():
    network = Tagger()
    network.gru = network.gru.with_precision("float64")
    assert pyrnn.optim.SGD(network).step(gradients_of(network)) > 0
    assert network.gru.precision == "float32"


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("copied", [copy.deepcopy, pickled])
def test_a_copy_keeps_ties_and_frost_and_trains_on_alone(copied):
    network = Tagger()
    network.heads["tags"].weight = network.embed.weight
    network.blocks[0].freeze()
    optimizer = pyrnn.optim.Adam(network)
    optimizer.step(gradients_of(network))
    twin, twins_optimizer = copied((network, optimizer))
    before = network.state_dict()
    twins_optimizer.step(gradients_of(twin))
    assert_same(network.state_dict(), before)
    optimizer.step(gradients_of(network))
    assert_same(twin.state_dict(), network.state_dict())


def test_a_pickle_brings_no_version_along():
    """Another process's could come up again in this one, and keep a stale pack in use."""
    layer = nn.Dense(1, 1)
    assert pickle.loads(pickle.dumps(layer)).weight.version != layer.weight.version


def product(x, gain, side):
    return x * gain * side


def product_backward(dy, x, gain, side):
    return dy * gain * side, (dy * x * side).sum(axis=0), dy * x * gain


class Custom(nn.Module):
    def __init__(self, backward=product_backward):
        self.dense, self.gain = nn.Dense(2, 3, random_state=0), nn.Parameter(np.array([1, 2, 3], "f4"))
        self.product = nn.custom_op(product, backward)

    def forward(self):
        x = self.dense(nn.sequences([[[1.0, 2.0], [0.5, -1.0]], [], [[3.0, 1.0]]]))
        return nn.sum(self.product(x, self.gain, nn.pool(x, "mean")))


def test_a_custom_operation_takes_sequences_rows_and_parameters():
    network = pickled(Custom())
    before = network.state_dict()
    assert nn.check_gradients(network, lambda: network()) < 1e-7
    assert_same(network.state_dict(), before)
    assert network().dtype == np.float32


def test_a_wrong_backward_is_caught():
    with pytest.raises(AssertionError, match=r"the gradient of gain\[0\] is 0, but finite differences give"):
        nn.check_gradients(Custom(lambda *all_: (*product_backward(*all_)[:1], None, product_backward(*all_)[2])), call)
    with pytest.raises(NetworkError, match=r"must return gradients of shapes \[\(3, 3\), \(3,\), \(3, 3\)\]"):
        nn.check_gradients(Custom(lambda dy, *inputs: dy), call)


def call(module):
    return module()


def test_a_gradient_check_is_in_float64_whatever_the_inputs():
    network, x = Custom(), nn.tensor(np.array([[0.1, 0.2, 0.3]], "f4"))
    assert nn.check_gradients(network, lambda: nn.sum(nn.tanh(x * network.gain))) < 1e-7


STEPS = nn.sequences([np.ones((3, 2)), np.ones((1, 2))])
SHOWN = r"2 sequences of 1 to 3 steps, shape \(2,\)"
MISTAKES = [
    (nn.Dense(5, 1), rf"\.0: Dense takes rows of shape \(5,\), got {SHOWN}; give it 2 inputs"),
    (nn.Conv1d(5, 1, 3), rf"\.0: Conv1d takes rows of shape \(5,\), got {SHOWN}; give it 2 inputs"),
    (nn.LayerNorm(5), rf"\.0: LayerNorm takes rows of shape \(5,\), got {SHOWN}; give it 2 inputs"),
    (nn.LSTM(5, 1), rf"\.0: LSTM takes rows of shape \(5,\), got {SHOWN}; give it 2 inputs"),
    (nn.Embedding(5, 1), rf"\.0: Embedding takes integer ids, got {SHOWN}; .*nn.Dense"),
    (lambda x: x + nn.concat([x, x]), rf": add takes rows of one shape, got {SHOWN} and .*\(4,\); .*nn.Dense"),
    (lambda x: x + nn.sequences(np.ones((2, 3, 2))), rf": add .*{SHOWN} and .*sample 1 has 1 and 3 steps; pool"),
    (lambda x: nn.concat([x, nn.tensor(np.ones((3, 1)))]), rf": concat .*{SHOWN} and 3 rows.*; make both from one"),
    (lambda x: nn.attend(nn.Parameter([1.0] * 3), x), rf": attend .*\(3,\) and {SHOWN}; .*nn.Dense"),
    (lambda x: nn.pool(nn.pool(x, "max"), "max"), r": pool takes sequences, got 2 rows, shape \(2,\); use it before"),
    (lambda x: nn.relu(nn.GRU(2, 2)(x)), r": relu takes a tensor, got tuple; a recurrent layer gives \(y, state\)"),
    (lambda x: nn.relu(None), ": relu takes a tensor, got NoneType; make one with"),
    (lambda x: nn.tanh(nn.sequences([[1]])), ": tanh takes numbers, .*; pass them through an nn.Embedding"),
    (
        lambda x: nn.GRU(2, 3)(x, nn.pool(x, "max")),
        r"\.GRU: the state of GRU must be 2 rows, shape \(3,\).*\(2,\); make",
    ),
    (lambda x: nn.Embedding(5, 1)(nn.tensor([5])), r"\.Embedding: .* from 0 to 4, got 5; give it more rows"),
    (lambda x: nn.Embedding(5, 1)(nn.tensor([-1])), r"\.Embedding: .* got -1; .* need no padding"),
    (lambda x: x[:, -1], rf": only the last axis of Tensor\({SHOWN}\) can be sliced.*nn.pool"),
    (lambda x: nn.cross_entropy(x, [[0, 1, 2], [0]]), ": cross_entropy got the class 2, .*; give the last layer"),
    (lambda x: nn.cross_entropy(x, [0, 1]), f": cross_entropy cannot pair its targets with {SHOWN}"),
    (lambda x: nn.mse(x, [np.ones(3), np.ones(1)]), rf": mse .*{SHOWN} and .*; give the last layer 1 output"),
    (lambda x: nn.binary_cross_entropy(x, x * 9), ": binary_cross_entropy takes targets from 0 to 1, got 6.8.*; for"),
    (nn.custom_op(np.sum, np.sum), r": custom_op\(sum\) must return a row for each of its 4 rows"),
]


@pytest.mark.parametrize(("part", "message"), MISTAKES)
def test_a_mistake_names_the_path_the_shapes_and_the_fix(part, message):
    with pytest.raises(NetworkError, match=r"^Sequential\.1" + message) as caught:
        nn.Sequential(nn.tanh, nn.Sequential(part))(STEPS)
    assert str(pickled(caught.value)) == str(caught.value)


def test_mistakes_with_the_tape():
    layer = nn.Dense(2, 1)
    with nn.Tape() as tape:
        y = layer(STEPS)
        loss = nn.sum(y)
    with pytest.raises(NetworkError, match=r"the loss must be a tensor of one number.*nn\.mean"):
        tape.gradients(y, layer)
    with pytest.raises(NetworkError, match="inside this tape's `with`; move it in there"):
        tape.gradients(nn.sum(y), layer)
    with pytest.raises(NetworkError, match="requires_grad=True"):
        tape.gradients(loss, STEPS)


def test_the_state_of_one_unit_in_both_directions_feeds_a_dense_layer():
    dense, (_, h) = nn.Dense(2, 1), nn.GRU(3, 1, bidirectional=True)(nn.sequences(np.ones((4, 5, 3))))
    assert_close(dense(h).numpy(), h.numpy() @ dense.weight.data.T + dense.bias.data, 1e-6)
