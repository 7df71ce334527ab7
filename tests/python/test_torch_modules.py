"""pyrnn.torch against torch.nn."""

import copy
import gc
import pickle
import sys
import weakref

import pytest
import torch
from helpers import run_python, shared_library
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torch.utils.checkpoint import checkpoint

import pyrnn.torch
from pyrnn.torch.stack import Stack

KINDS = {
    "tanh": ("RNN", {}),
    "relu": ("RNN", {"nonlinearity": "relu", "bias": False}),
    "gru": ("GRU", {}),
    "lstm": ("LSTM", {}),
    "projected": ("LSTM", {"proj_size": 2}),
}
DEEP = {"num_layers": 2, "bidirectional": True}
LENGTHS = [2, 7, 4]
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections", "ignore:.*torch.jit")


@pytest.fixture(autouse=True)
def core_calls(monkeypatch):
    """Counts runs on the core: a comparison would also pass if both sides ran on PyTorch."""
    calls, on_core, threads = [], Stack.on_core, torch.get_num_threads()
    monkeypatch.setattr(Stack, "on_core", lambda *args, **named: calls.append(1) or on_core(*args, **named))
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield calls
    torch.set_num_threads(threads)


def pair(kind="gru", dtype=torch.float64, **options):
    name, own = KINDS[kind]
    theirs = getattr(nn, name)(4, 5, dtype=dtype, **own, **options)
    ours = getattr(pyrnn.torch, name)(4, 5, dtype=dtype, **own, **options)
    ours.load_state_dict(theirs.state_dict())
    return theirs, ours


def steps(*shape, dtype=torch.float64):
    return torch.randn(*(shape or (7, 3, 4)), dtype=dtype, requires_grad=True)


def states(module, *batch):
    widths = [module.proj_size or 5, 5][: 1 + (module.mode == "LSTM")]
    passes = module.num_layers * (1 + module.bidirectional)
    return [steps(passes, *batch, width, dtype=module.weight_hh_l0.dtype) for width in widths]


def call(module, x, state=(), form="padded"):
    if form in ("packed", "sorted"):
        lengths = sorted(LENGTHS, reverse=True) if form == "sorted" else LENGTHS
        x = pack_padded_sequence(x, lengths, enforce_sorted=form == "sorted")
    y, final = module(x, None if not state else tuple(state) if module.mode == "LSTM" else state[0])
    if isinstance(x, PackedSequence):
        assert all(a is b for a, b in zip(x[1:], y[1:], strict=True))
        y = y.data
    return y, *(final if module.mode == "LSTM" else [final])


def results(module, x, state=(), form="padded"):
    torch.manual_seed(1)
    outputs = call(module, x, state, form)
    seeds = [torch.randn(output.shape, dtype=output.dtype) for output in outputs]
    return *outputs, *torch.autograd.grad(outputs, [x, *state, *module.parameters()], seeds)


def assert_agree(function, theirs, ours):
    want = function(theirs)
    single = theirs.weight_hh_l0.dtype == torch.float32
    torch.testing.assert_close(function(ours), want, rtol=0, atol=1e-5 if single else 1e-11)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("form", ["padded", "batch_first", "unbatched", "packed", "sorted"])
@pytest.mark.parametrize(
    "options", [{}, DEEP, DEEP | {"num_layers": 3, "dropout": 0.4}], ids=["one", "deep", "dropout"]
)
@pytest.mark.parametrize("kind", KINDS)
def test_outputs_gradients_and_dropout_masks_are_torch_nns(kind, options, form, dtype, core_calls):
    theirs, ours = pair(kind, dtype, batch_first=form == "batch_first", **options)
    x = steps(*{"batch_first": (3, 7, 4), "unbatched": (7, 4)}.get(form, ()), dtype=dtype)
    for state in ((), states(ours, *([] if form == "unbatched" else [3]))):
        assert_agree(lambda module, state=state: results(module, x, state, form), theirs, ours)
    with torch.inference_mode():
        assert_agree(lambda module: call(module.eval(), x, state, form), theirs, ours)
    assert len(core_calls) == (7 if "dropout" in options else 3)


@pytest.mark.parametrize("form", ["padded", "packed"])
@pytest.mark.parametrize("kind", KINDS)
def test_gradcheck_to_second_order(kind, form, core_calls):
    _, ours = pair(kind, **DEEP)

    def function(x, *rest):  # gradcheck nudges the parameters in place, through .data
        return call(ours, x, rest[: len(state)], form)

    state = states(ours, 3)
    inputs = steps(), *state, *ours.parameters()
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)
    assert core_calls


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_gradient_penalty_with_carried_state_and_tied_weights(dtype):
    def penalized(module):
        module.weight_hh_l0_reverse = module.weight_hh_l0
        y, _ = module(x, module(x)[1])
        first = torch.autograd.grad(y.sum(), [x, *module.parameters()], create_graph=True)
        return first, torch.autograd.grad(first[0].square().sum(), list(module.parameters()))

    x = steps(dtype=dtype)
    assert_agree(penalized, *pair("lstm", dtype, **DEEP))


def test_the_tape_lasts_as_long_as_the_graphs_buffers():
    _, ours = pair()
    y, _ = ours(steps())
    tape = weakref.ref(y.grad_fn.saved_tensors[0].tape)
    loss = y.mul_(2).sum()  # editing the output in place is allowed
    loss.backward(retain_graph=True)
    once = ours.weight_hh_l0.grad.clone()
    loss.backward()
    assert torch.equal(ours.weight_hh_l0.grad, 2 * once)
    gc.collect()
    assert tape() is None
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


EDITS = {
    "data": lambda m: m.weight_hh_l0.data.mul_(2),
    "numpy": lambda m: m.bias_hh_l0.detach().numpy().fill(0.3),
    "strided": lambda m: setattr(m.weight_hh_l0, "data", m.weight_hh_l0.data.flip(0).T.contiguous().T),
    "replaced": lambda m: setattr(m, "weight_hh_l0", nn.Parameter(m.weight_hh_l0.detach() / 2)),
    "pruned": lambda m: prune.l1_unstructured(m, "weight_hh_l0", 0.5),
    "parametrized": lambda m: parametrizations.weight_norm(m, "weight_hh_l0"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_weights_take_effect_on_the_next_call(edit, core_calls):
    x, modules = steps(), pair()
    for module in modules:
        module(x)
        EDITS[edit](module)
    assert_agree(lambda module: results(module, x), *modules)
    assert len(core_calls) == 2


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_the_outputs_layout_gives_a_later_dropout_the_same_mask(kind, batch_first, core_calls):
    def dropped(module):
        torch.manual_seed(0)
        y, _ = module(x)
        return y.stride(), torch.dropout(y, 0.5, True)

    x = torch.randn(7, 6, 4)
    assert_agree(dropped, *pair(kind, torch.float32, batch_first=batch_first, **DEEP))
    assert core_calls


def test_strided_input_frozen_weights_and_unused_outputs():
    def gradients(module):
        module.weight_ih_l0.requires_grad_(False)
        _, (_, c) = module(x[..., ::2].expand(7, 3, 4), (h.expand(4, 3, 5), h.expand(4, 3, 5)))
        c.sum().backward()
        return [p.grad for p in module.parameters()], torch.autograd.grad(module(x[..., :4])[0].sum(), x)

    x, h = steps(7, 1, 8), steps(4, 1, 5)
    assert_agree(gradients, *pair("lstm", **DEEP))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    def gradients(module):
        checkpoint(lambda x: module(x)[0], x, use_reentrant=reentrant).square().sum().backward()
        return [p.grad for p in module.parameters()]

    x = steps()
    assert_agree(gradients, *pair())


def dual(module, x):
    with torch.autograd.forward_ad.dual_level():
        y, _ = module(torch.autograd.forward_ad.make_dual(x, torch.ones_like(x)))
        return torch.autograd.forward_ad.unpack_dual(y).tangent


ELSEWHERE = {
    "one step": lambda m, x: m(x[:1]),
    "no sequences": lambda m, x: m(x[:, :0]),
    "bfloat16": lambda m, x: m.bfloat16()(x.bfloat16()),
    "autocast": torch.autocast("cpu")(lambda m, x: m(x)),
    "another device": lambda m, x: m.to("meta")(x.to("meta"))[0].shape,
    "func": lambda m, x: torch.func.grad(lambda x: m(x)[0].sum())(x),
    "forward mode": dual,
    "trace": lambda m, x: torch.jit.trace(m, x, check_trace=False)(x + 1),
    "script": lambda m, x: torch.jit.script(nn.Sequential(m))(x),
    "export": lambda m, x: torch.export.export(m, (x,)).module()(x + 1),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ELSEWHERE)
def test_what_the_core_cannot_do_runs_on_pytorch(case, core_calls):
    x = torch.randn(7, 3, 4)
    want, got = (ELSEWHERE[case](module, x) for module in pair(dtype=torch.float32))
    torch.testing.assert_close(got, want, rtol=0, atol=0)
    assert not core_calls


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_bad_input_gets_pytorchs_error(kind):
    theirs, ours = pair(kind, torch.float32)
    x = torch.randn(7, 3, 4)
    for arguments in [[x[..., :3]], [x.double()], [x[None]], [x[:0]], [x, states(ours, 1)], [x[:, 0], states(ours, 1)]]:
        with pytest.raises((RuntimeError, ValueError)) as expected:
            call(theirs, *arguments)
        with pytest.raises(expected.type) as raised:
            call(ours, *arguments)
        assert str(raised.value) == str(expected.value)


def test_copies_and_pickles_stay_on_the_core(core_calls):
    theirs, ours = pair("lstm", **DEEP)
    x = steps()
    ours(x)
    for twin in copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert twin.weight_hh_l0 is not ours.weight_hh_l0
        assert_agree(lambda module: results(module, x), theirs, twin)
    assert len(core_calls) == 3
    assert repr(ours) == repr(theirs)


def test_accelerate_keeps_parameters_hooks_and_the_loss_curve(core_calls):
    def curve(convert):
        torch.manual_seed(0)
        model = nn.ModuleDict({"a": nn.Sequential(nn.GRU(4, 5, **DEEP, dropout=0.3)), "b": nn.LSTM(10, 2)}).double()
        parameters, hooked, losses = list(model.parameters()), [], []
        optimizer = torch.optim.Adam(parameters, 0.05)
        model["b"].register_forward_hook(lambda *_: hooked.append(1))
        assert convert(model) is model
        assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
        for _ in range(10):
            optimizer.zero_grad()
            losses.append((model["b"](model["a"](steps())[0])[0] - 0.5).square().mean())
            losses[-1].backward()
            optimizer.step()
        assert len(hooked) == 10
        return losses

    torch.testing.assert_close(curve(pyrnn.torch.accelerate), curve(lambda model: model))
    assert len(core_calls) == 30


def test_accelerate_names_a_subclass_that_it_leaves():
    class Mine(nn.GRU):
        pass

    model = nn.ModuleDict({"encoder": Mine(2, 3)})
    with pytest.warns(UserWarning, match="encoder stays on PyTorch"):
        assert type(pyrnn.torch.accelerate(model)["encoder"]) is Mine
    with pytest.raises(TypeError, match=r"torch\.nn\.Module, got GRU"):
        pyrnn.torch.accelerate(pyrnn.GRU(2, 3))


def test_distributed_data_parallel(tmp_path, core_calls):
    torch.distributed.init_process_group("gloo", init_method=(tmp_path / "store").as_uri(), rank=0, world_size=1)

    def gradients(module):
        wrapped = nn.parallel.DistributedDataParallel(module)
        for _ in range(2):  # the second fails if the first left a parameter's hook uncalled
            wrapped(x)[0].square().sum().backward()
        return [p.grad for p in module.parameters()]

    try:
        x = steps()
        assert_agree(gradients, *pair("lstm", **DEEP))
    finally:
        torch.distributed.destroy_process_group()
    assert len(core_calls) == 2


def test_optional_libraries_are_imported_on_first_use():
    script = """
import sys, pyrnn
assert not {"torch", "onnx", "keras"} & set(sys.modules)
sys.modules["onnx"] = None
try:
    pyrnn.from_onnx("model.onnx")
except ImportError as error:
    print(error, pyrnn.torch.LSTM.__module__)
"""
    assert "pip install onnx pyrnn.torch.modules" in run_python("-c", script)


def test_batch_first_input_may_change_in_place_afterwards():
    def gradient(module):
        x = torch.linspace(0, 1, 96).view(3, 8, 4).requires_grad_()
        hidden = x * 2
        hidden += module(hidden)[0]
        return torch.autograd.grad(hidden.square().sum(), [x, *module.parameters()])

    theirs = nn.GRU(4, 4, batch_first=True)
    torch.testing.assert_close(gradient(pyrnn.torch.accelerate(copy.deepcopy(theirs))), gradient(theirs))


def test_fx_keeps_a_module_whole():
    model, x = pyrnn.torch.accelerate(nn.Sequential(nn.LSTM(4, 5))), torch.randn(7, 3, 4)
    torch.testing.assert_close(torch.fx.symbolic_trace(model)(x), model(x))


def test_scripting_never_drops_a_subclass():
    class Doubled(pyrnn.torch.GRU):
        def forward(self, input, hx=None):
            return super().forward(2 * input, hx)

    with pytest.raises(TypeError, match="Doubled"):
        torch.jit.script(Doubled(4, 5))


def test_accelerate_warns_if_it_finds_nothing():
    with pytest.warns(UserWarning, match="nothing to accelerate"):
        pyrnn.torch.accelerate(nn.GRUCell(4, 5))


LONG_CALL = """
def long_call():
    import pyrnn.torch
    pyrnn.set_num_threads(2)
    with torch.no_grad():
        return pyrnn.torch.GRU(16, 64)(x)[0].shape == (100, 64, 64)
import os, signal, sys, torch
torch.set_num_threads(2)
x = torch.ones(100, 64, 16)
torch.ones(10**6).sin()  # starts the workers
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("before_the_fork", ["import pyrnn.torch", ""])
def test_a_forked_child_does_not_wait_for_its_parents_openmp_workers(before_the_fork):
    script = f"""{LONG_CALL}{before_the_fork}
if os.fork() == 0:
    signal.alarm(60)
    os._exit(not long_call())
sys.exit(os.wait()[1] != 0)
"""
    run_python("-c", script)


@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's linker")
@pytest.mark.parametrize("preloaded", [True, False])
def test_the_openmp_runtime_that_pytorch_calls_is_the_one_paused(preloaded, tmp_path):
    other = shared_library(
        '#include <cstdio>\nextern "C" int omp_pause_resource_all(int) { return puts("other"); }', tmp_path
    )
    script = f"""import ctypes; ctypes.CDLL({other!r}, {"ctypes.RTLD_GLOBAL" if preloaded else "ctypes.RTLD_LOCAL"})
{LONG_CALL}long_call()"""
    assert run_python("-c", script) == "other\n" * preloaded
