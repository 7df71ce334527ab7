"""Generated C, compiled and compared with pyrnn."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import toys
from deployed import FORECASTERS, SMALL, STREAMING, TRANSCRIBING, WHOLE, answers, forecaster, model_and_samples, series
from helpers import assert_close

import pyrnn
from pyrnn.export.ends import RawRow

pytestmark = pytest.mark.skipif(not shutil.which("c++") or os.name != "posix", reason="needs a compiler")
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Wdouble-promotion", "-Werror"]
COMPILERS = [("cc", "c99"), ("c++", "c++17"), ("clang", "c99"), ("clang++", "c++17")]
PROGRAM = """
#include <stdio.h>
#include "net.h"
#include "net.h"
static net_state state;
static float input[1 << 16], output[1 << 16];
int main(void) {
  int count = (int)fread(input, sizeof(float), 1 << 16, stdin), written = 0;
  if (net_self_test(&state)) return 1;
  %s
  return count < 0 || fwrite(output, sizeof(float), (size_t)written, stdout) != (size_t)written;
}
"""
STEPS = """net_reset(&state);
  for (int t = 0; t < count; t += net_INPUTS, written += net_OUTPUTS) net_step(&state, input + t, output + written);"""
WINDOW = """if (net_predict(&state, input, net_WINDOW + 1, output) || net_predict(&state, input, 0, output)) return 2;
  written = net_OUTPUTS * net_predict(&state, input, count / net_INPUTS, output);"""
FORECAST = "net_predict(&state, input, input + net_WINDOW * net_TARGETS, output), written = net_OUTPUTS;"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def built(model, body, **options):
    """A function from raw numbers to what the C program makes of them."""
    model.to_c("net.h", name="net", **options)
    Path("main.c").write_text(PROGRAM % body)
    for compiler, standard in COMPILERS:
        if shutil.which(compiler):
            language = ["-x", standard.rstrip("0123456789"), f"-std={standard}"]
            subprocess.run([compiler, *language, *STRICT, "-fsyntax-only", "net.h"], check=True)
    subprocess.run(["cc", "-std=c99", "-O2", *STRICT, "main.c", "-lm"], check=True)

    def run(*arrays):
        given = b"".join(np.asarray(array, "f4").tobytes() for array in arrays)
        return np.frombuffer(subprocess.run("./a.out", input=given, stdout=subprocess.PIPE, check=True).stdout, "f4")

    return run


def raw_rows(model, sample):
    if isinstance(sample, np.ndarray):
        return sample
    return RawRow(model._fitted.inputs).of(model._encoded([sample]), len(sample))


@pytest.mark.parametrize("name", STREAMING)
def test_a_model_that_streams(name):
    model, samples = model_and_samples(name)
    run = built(model, STEPS)
    for sample in samples[:2]:
        want = [answers(model, sample[: t + 1])[-1] for t in range(len(sample))]
        assert_close(run(raw_rows(model, sample)), np.ravel(want), 1e-5)


@pytest.mark.parametrize("name", [*WHOLE, "channels", "picture", "own", "video", "quantiles"])
def test_a_model_over_a_window(name):
    model, samples = model_and_samples(name)
    run = built(model, WINDOW, window=70 if name in TRANSCRIBING else 25)
    for sample in samples[0], samples[1][:-1] if len(samples[1]) > 1 else samples[1], samples[0][:1]:
        assert_close(run(raw_rows(model, sample)), answers(model, sample).ravel(), 1e-5)


def test_a_transcriber_that_streams_holds_each_answer_for_its_stride():
    model, (sample, *_) = model_and_samples("live")
    assert_close(built(model, STEPS)(sample), answers(model, sample).repeat(4, axis=0)[: len(sample)].ravel(), 1e-5)


def test_a_language_model():
    model = pyrnn.LanguageModel(**SMALL).fit("".join(toys.words(40, 0)))
    stream, text = model.stream(), "abdca"
    want = [stream.step(token, out=np.empty(6)) for token in text]
    assert_close(built(model, STEPS)([model.classes_.index(token) for token in text]), np.ravel(want), 1e-5)


@pytest.mark.parametrize("name", FORECASTERS)
def test_a_forecaster(name):
    model, histories, covariates, forecasts = forecaster(name)
    run = built(model, FORECAST)
    for history, want in zip(histories, forecasts, strict=True):
        assert_close(run(history, [] if covariates is None else covariates), want.ravel(), 1e-5)


def test_int8_weights_take_a_byte_each():
    X = series()
    model = pyrnn.ManyToMany(hidden_size=32, epochs=3, random_state=0).fit(X, X[..., 0] > 1000)
    assert_close(built(model.with_precision("int8"), STEPS)(X[0]), answers(model, X[0]).ravel(), 5e-3)
    assert "signed char net_numbers" in Path("net.h").read_text()


def test_the_self_test_notices_a_changed_weight():
    model, _ = model_and_samples("lstm")
    built(model, "")
    before, _, after = Path("net.h").read_text().partition("net_numbers1[72] = {\n  ")
    Path("net.h").write_text(f"{before}{_}9.0f,{after.partition(',')[2]}")
    subprocess.run(["cc", "main.c", "-lm"], check=True)
    assert subprocess.run("./a.out", input=b"").returncode == 1


def test_labels_stay_text():
    labels = sorted(['*/ "a" \\', "two\nlines\r", "??/", "猫@$name", "%s1"])
    model = pyrnn.ManyToOne(bidirectional=False, **SMALL).fit(series(10), labels * 2)
    built(model, 'for (int i = 0; net_label(i); ++i) printf("%s|", net_label(i));')
    assert subprocess.run("./a.out", input=b"", capture_output=True).stdout.decode() == "|".join([*labels, ""])


def test_two_models_share_a_program():
    for name in "lstm", "numbers":
        model_and_samples(name)[0].to_c(f"{name}.h", name)
    Path("both.c").write_text(
        '#include "lstm.h"\n#include "numbers.h"\n'
        "int main(void) { lstm_state a; numbers_state b; return lstm_self_test(&a) + numbers_self_test(&b); }\n"
    )
    subprocess.run(["cc", *STRICT, "both.c", "-lm"], check=True)
    assert subprocess.run("./a.out").returncode == 0


def test_what_c_cannot_hold_is_refused():
    square = pyrnn.nn.custom_op(np.square, lambda gradient, x: 2 * x * gradient)
    custom = pyrnn.ManyToMany(task="regression", network=lambda size: pyrnn.nn.Sequential(square), epochs=1)
    for model, options, message in [
        (model_and_samples("lstm")[0], {"name": "a b"}, "C identifier"),
        (model_and_samples("lstm")[0], {"window": 0}, "window"),
        (toys.fitted("plain-tokens")[0], {}, "writes sequences"),
        (custom.fit(series(), series()), {}, "custom_op cannot be exported to C"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.to_c("net.h", **options)
    assert not list(Path().iterdir())
