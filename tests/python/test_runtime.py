"""Threads, repeatability, and a native library's manners towards its process."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from helpers import VARIANTS, assert_close, assert_same, random_layer, run_python, shared_library
from peers import needs_torch

import pyrnn
from pyrnn.native import core

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's own interfaces")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("hidden", "batch", "steps"), [(23, 211, 30), (131, 19, 40), (601, 2, 20)])
def test_outputs_are_the_same_to_the_bit_in_any_batch_on_any_threads(variant, hidden, batch, steps):
    rng, layer = np.random.default_rng(0), random_layer(variant, 101, hidden, num_layers=2)
    x = [rng.normal(size=(n, 101)).astype("f4") for n in rng.integers(1, steps + 1, batch)]
    dy = [rng.normal(size=(len(sequence), layer.output_size)) for sequence in x]
    pyrnn.set_num_threads(1)
    alone, serial = [layer(sequence)[0] for sequence in x], layer.backward(layer.forward(x)[2], dy)
    for threads in (1, 2, 3, 7, 16):
        pyrnn.set_num_threads(threads)
        y, _, tape = layer.forward(x)
        grads = layer.backward(tape, dy)
        assert_same([layer(x)[0], y, grads.x], [alone, alone, serial.x])
        assert_same(layer.backward(layer.forward(x)[2], dy).params, grads.params)
        for name, gradient in grads.params.items():
            assert_close(gradient, serial.params[name], 1e-5)


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 16])
def test_training_repeats_to_the_bit_and_predictions_ignore_the_batch(threads):
    pyrnn.set_num_threads(threads)
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), n)) for n in rng.integers(1, 20, 300)]
    for kind, y in [(pyrnn.ManyToOne, [w[0] for w in words]), (pyrnn.Seq2Seq, words)]:
        first, second = (kind(epochs=1, recurrent_dropout=0.1, random_state=3).fit(words, y) for _ in range(2))
        assert_same(first.state_dict(), second.state_dict())
        together = first.transform(words)
        pyrnn.set_num_threads(1)
        assert_same(np.concatenate([first.transform([word]) for word in words[:20]]), together[:20])
        pyrnn.set_num_threads(threads)


def test_calls_from_many_python_threads_give_the_serial_results():
    layer, rng = random_layer("lstm", 16, 48), np.random.default_rng(0)
    inputs = [rng.normal(size=(*rng.integers(1, 30, 2), 16)).astype("f4") for _ in range(50)]
    expected = [layer(x)[0] for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda i: np.array_equal(layer(inputs[i % 50])[0], expected[i % 50]), range(3000)))


def test_threadpoolctl_sees_and_limits_the_pool():
    pyrnn.set_num_threads(5)
    assert [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "pyrnn"] == [5]
    with threadpoolctl.threadpool_limits(1):
        assert pyrnn.get_num_threads() == 1
    assert pyrnn.get_num_threads() == 5


@pytest.mark.parametrize("limit", [-1, 0, 5000])
def test_threadpoolctl_may_lift_the_limit(limit):
    pyrnn.set_num_threads(777)
    with threadpoolctl.threadpool_limits({"pyrnn": limit}):
        assert pyrnn.get_num_threads() == (1024 if limit > 0 else int(run_python("-c", COUNT)))
    assert pyrnn.get_num_threads() == 777


COUNT = "import pyrnn; print(pyrnn.get_num_threads())"


def test_the_default_thread_count_follows_the_environment():
    assert run_python("-c", COUNT, PYRNN_NUM_THREADS="5", OMP_NUM_THREADS="3") == "5\n"
    assert run_python("-c", COUNT, PYRNN_NUM_THREADS="", OMP_NUM_THREADS="3,2") == "3\n"


@linux_only
def test_the_default_thread_count_follows_affinity():
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}]); "
    assert run_python("-c", pin + COUNT, PYRNN_NUM_THREADS="", OMP_NUM_THREADS="") == "1\n"


@linux_only
@pytest.mark.parametrize(
    ("imports", "binding", "pinned"),
    [
        ("torch, sklearn.svm, pyrnn", {"OMP_PROC_BIND": "true"}, False),
        ("pyrnn, sklearn.svm", {"OMP_PLACES": "threads"}, False),
        ("sklearn.svm, pyrnn", {"OMP_PROC_BIND": "true"}, True),
    ],
)
def test_openmps_binding_does_not_confine_the_pool_but_the_users_does(imports, binding, pinned):
    cpus = sorted(os.sched_getaffinity(0))[-1 if pinned else 0 :]
    script = f"""
import os
os.sched_setaffinity(0, {cpus})
import numpy as np, {imports}
own, before = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
print(len(own), pyrnn.get_num_threads())
pyrnn.set_num_threads(2)
pyrnn.LSTM(8, 64)(np.ones((64, 50, 8)))
(worker,) = set(os.listdir("/proc/self/task")) - before
print(sorted(os.sched_getaffinity(int(worker))), os.sched_getaffinity(0) == own)
"""
    unset = {"PYRNN_NUM_THREADS": "", "OMP_NUM_THREADS": ""}
    count = 1 if pinned else int(run_python("-c", COUNT, **unset))
    assert run_python("-c", script, **unset, **binding) == f"1 {count}\n{cpus} True\n"


@linux_only
def test_training_bits_ignore_the_reported_cache_size(tmp_path):
    source = """
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
extern "C" long sysconf(int name) {
  if (name == _SC_LEVEL2_CACHE_SIZE) return atol(getenv("L2_BYTES"));
  return ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name);
}
"""
    script = """
import hashlib, numpy as np, pyrnn
pyrnn.set_num_threads(2)
layer, x = pyrnn.LSTM(8, 200, random_state=0), np.random.default_rng(0).normal(size=(16, 20, 8))
y, _, tape = layer.forward(x)
print(hashlib.sha256(layer(x)[0].tobytes() + layer.backward(tape, y).params["weight_hh_l0"].tobytes()).hexdigest())
"""
    library = shared_library(source, tmp_path)
    assert len({run_python("-c", script, LD_PRELOAD=library, L2_BYTES=str(size)) for size in (2**17, 2**24)}) == 1


@linux_only
def test_the_core_does_not_need_the_cpp_library_of_gcc_12():
    assert b"GLIBCXX_3.4.30" not in Path(core.__file__).read_bytes()


def test_an_unknown_instruction_set_is_refused_at_import():
    with pytest.raises(AssertionError, match=r"PYRNN_ISA=mmx is not.*baseline"):
        run_python("-c", "import pyrnn", PYRNN_ISA="mmx")


def test_show_config():
    assert "instruction set: baseline" in run_python("-c", "import pyrnn; pyrnn.show_config()", PYRNN_ISA="baseline")


FIT = """
import os, sys, time, numpy as np, pyrnn
pyrnn.set_num_threads(2)
X = np.random.default_rng(0).normal(size=(64, 30, 8))
fit = lambda: pyrnn.ManyToOne(epochs=2, random_state=0).fit(X, X[:, 0, 0] > 0).predict_proba(X)
"""


@linux_only
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fit_fork_and_fit_again():
    run_python(
        "-c", FIT + "want = fit()\nif os.fork() == 0: os._exit(int((fit() != want).any()))\nsys.exit(os.wait()[1])"
    )


@linux_only
def test_idle_workers_sleep():
    script = """
before = set(os.listdir("/proc/self/task"))
fit()
(worker,) = set(os.listdir("/proc/self/task")) - before
while open(f"/proc/self/task/{worker}/stat").read().split()[2] != "S":
    time.sleep(0.01)
"""
    run_python("-c", FIT + script, timeout=60)


@needs_torch
@pytest.mark.parametrize("first", ["pyrnn", "torch, sklearn.svm"])
def test_it_imports_beside_other_native_libraries(first):
    run_python("-c", f"import {first}, torch, sklearn.svm\n{FIT}\ntorch.ones(300, 300) @ torch.ones(300, 300); fit()")


def test_import_pulls_in_no_optional_library():
    optional = {"torch", "keras", "onnx", "sklearn", "pandas", "matplotlib", "tqdm", "mpi4py"}
    script = f"import sys; from pyrnn import *; print({optional} & set(sys.modules))"
    assert run_python("-c", script) == "set()\n"


@linux_only
def test_ctrl_c_ends_a_long_call_and_leaves_the_layer_usable():
    # The call would take hours, and the timer's thread can only fire while the GIL is released.
    script = """
import os, signal, threading, numpy as np, pyrnn
layer = pyrnn.LSTM(1, 2048, num_layers=2, proj_size=1)
x = np.broadcast_to(np.float32(1), (4, 10**8, 1))
want = layer(x[:, :3])[0]
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    layer(x)
except KeyboardInterrupt:
    print((layer(x[:, :3])[0] == want).all())
"""
    assert run_python("-c", script, timeout=60) == "True\n"


LONG_CALLS = {
    "attention": "k.attend(rows(n, 64), lengths(n), rows(n, 64), lengths(n), None)",
    "attention backward": "k.attend_backward(rows(n, 64), lengths(n), rows(n, 64), lengths(n), rows(n, 128))",
    "attention on a worker": "k.attend(rows(n, 64), lengths(1, n - 1), rows(n, 64), lengths(1, n - 1), None)",
    "attention in a batch": "k.attend(rows(n, 512), lengths(*[1] * n), rows(10**5, 512), lengths(10**5), owners)",
    "dense": "dense(2**20, 64).forward(rows(n, 2**20), True)",
    "dense backward": "dense(2**12, 2**12).backward(rows(10 * n, 2**12), None, rows(10 * n, 2**12), None)",
    "loss": "k.log_softmax(np.lib.stride_tricks.as_strided(np.zeros(n, 'f4'), (n, n), (0, 4)))",
}


@linux_only
@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_ends_the_other_long_calls(call):
    # Each would take many minutes.
    script = f"""
import os, signal, threading, numpy as np, pyrnn
from pyrnn.native import core
pyrnn.set_num_threads(2)
k, n = core.float32, 10**6
owners = np.zeros(n, "i4")
rows = lambda count, width: np.broadcast_to(np.ones(width, "f4"), (count, width))
lengths = lambda *values: np.array(values, "i8")
dense = lambda inputs, outputs: k.Linear(rows(outputs, inputs), None, False, core.Precision.float32)
try:
    threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
    {LONG_CALLS[call]}
except KeyboardInterrupt:
    print(dense(3, 1).forward(rows(1, 3), False))
"""
    assert run_python("-c", script, timeout=60) == "[[3.]]\n"


@pytest.mark.parametrize(
    "call",
    [
        "layer(x)",
        "layer(np.broadcast_to(x[0, 0], (10**6, 8)))",  # so long that it takes the GIL to look for signals
        "layer.stream().run(x[0])",
        "pyrnn.ManyToOne(epochs=1).fit(x, x[:, 0, 0] > 0)",
    ],
)
def test_the_process_exits_cleanly_while_daemon_threads_are_inside(call):
    script = f"""
import threading, time, numpy as np, pyrnn, pyrnn.models
layer, x = pyrnn.LSTM(8, 64), np.random.default_rng(0).normal(size=(16, 200, 8)).astype("f4")
def work():
    while True:
        {call}
class Lingering:  # gives the threads time to ask for the GIL while Python shuts down
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
time.lingering = Lingering()
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
    run_python("-c", script, timeout=60)


@linux_only
def test_running_out_of_address_space_on_many_threads_is_a_memory_error():
    script = """
import os, resource, numpy as np, pyrnn
pyrnn.set_num_threads(1)
layer, x = pyrnn.LSTM(16, 64), np.ones((64, 50, 16), "f4")
want = layer(x)[0]
pyrnn.set_num_threads(8)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for room in range(0, 80 << 20, 500 << 10):
    if os.fork() == 0:
        tapes, unlimited = [], resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + room, unlimited[1]))
        try:
            while True:
                tapes.append(layer.forward(x)[2])
        except MemoryError:
            resource.setrlimit(resource.RLIMIT_AS, unlimited)
            os._exit(int((layer(x)[0] != want).any()))
    assert os.wait()[1] == 0, room
"""
    run_python("-c", script)


def test_numpy_keeps_its_subnormals_and_its_global_generator():
    def subnormals_work():
        return np.array([1e-40], "f4")[0] * np.float32(2) > 0 and float("1e-310") / 2 > 0

    X, seen = np.random.default_rng(0).normal(size=(20, 5, 3)), []
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    pyrnn.ManyToOne(epochs=1).fit(X, X[:, 0, 0] > 0, callbacks=[lambda *_: seen.append(subnormals_work())])
    with pytest.raises(FloatingPointError):
        pyrnn.ManyToOne(learning_rate=1e38).fit(X, X[:, 0, 0] > 0)
    assert seen == [True] and subnormals_work()
    assert_same(np.random.get_state()[1], state)  # noqa: NPY002


def test_the_core_flushes_a_vanishing_gradient_before_it_turns_slow():
    layer = pyrnn.RNN(1, 1, activation="identity", bias=False)
    layer.load_state_dict({"weight_ih_l0": [[1]], "weight_hh_l0": [[0.5]]})
    dx = layer.backward(layer.forward(np.zeros((200, 1)))[2], None, np.ones((1, 1))).x
    assert dx[dx > 0].min() == np.finfo("f4").tiny
