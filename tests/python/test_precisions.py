"""bfloat16 and int8, on whichever kernels this machine has for them."""

import numpy as np
import pytest
from helpers import VARIANTS, assert_close, assert_same, random_layer, run_python
from peers import needs_torch, torch
from toys import JOBS, fitted, outputs

import pyrnn
from pyrnn.native import core

NARROW = ["bfloat16", "int8"]
TOLERANCE = 2e-2  # both keep 8 bits, so each product is good to 0.4%; two layers of recurrence compound that


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("f4")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("precision", NARROW)
def test_outputs_are_near_float32_and_ignore_the_batch_and_the_threads(variant, precision):
    layer, x = random_layer(variant, 45, 67, num_layers=2, bidirectional=True), normal(9, 20, 45)
    narrow = layer.with_precision(precision)
    y = narrow(x)[0]
    assert y.dtype == "f4" and (y != layer(x)[0]).any()
    assert_close(y, layer(x)[0], TOLERANCE)
    pyrnn.set_num_threads(7)
    x[1:] *= 1000
    assert_same(narrow(x)[0][0], y[0])


@pytest.mark.parametrize(
    "variant", [name for name in VARIANTS if name not in ("relu", "gru-relu", "gru-hard", "lstm-hard", "mingru")]
)  # rounding moves kinks
def test_bfloat16_gradients_are_near_float32(variant):
    layer, x = random_layer(variant, 45, 67, num_layers=2), normal(9, 21, 45)
    got, want = (
        each.backward(each.forward(x)[2], normal(9, 21, layer.output_size))
        for each in (layer.with_precision("bfloat16"), layer)
    )
    for a, b in [(got.x, want.x), *zip(got.params.values(), want.params.values(), strict=True)]:
        assert_close(a, b, TOLERANCE)


def test_int8_sums_do_not_saturate_and_nan_shows():
    layer = pyrnn.RNN(4096, 2, activation="identity", bias=False, precision="int8")
    layer.load_state_dict({"weight_ih_l0": np.outer([1, -1], np.ones(4096)), "weight_hh_l0": np.zeros((2, 2))})
    x = np.outer([1, -1, 0, 1], np.ones(4096))[:, None]
    x[3, 0, 5] = np.nan
    np.testing.assert_allclose(layer(x)[0][:, 0], [[4096, -4096], [-4096, 4096], [0, 0], [np.nan] * 2], rtol=1e-6)


@needs_torch
def test_without_a_dot_product_float32_runs_on_the_rounded_weights():
    assert run_python(__file__, PYRNN_ISA="baseline").count("float32 kernels run on the rounded weights") == 2


@pytest.mark.parametrize("name", JOBS)
def test_models_train_in_bfloat16_convert_to_int8_and_load(name, tmp_path):
    kind, options, make = JOBS[name]
    model = kind(hidden_size=48, embedding_size=32, dropout=0.0, precision="bfloat16", random_state=0, **options).fit(
        *make(1500)
    )
    X, y = make(300, seed=1)
    assert model.score(X, y) > 0.85
    for narrow in (model, model.with_precision("int8")):
        assert narrow.score(X, y) == pytest.approx(model.with_precision("float32").score(X, y), abs=0.01)
        narrow.save(tmp_path / "m")
        assert_same(outputs(pyrnn.load(tmp_path / "m"), X), outputs(narrow, X))


@pytest.mark.parametrize("precision", NARROW)
def test_the_language_model_and_the_forecaster_convert(precision):
    text, series = "abcab" * 100, np.sin(np.arange(200) / 3)
    model = pyrnn.LanguageModel(hidden_size=32, epochs=20, random_state=0).fit(text)
    assert model.with_precision(precision).perplexity(text) == pytest.approx(model.perplexity(text), rel=0.01)
    model = pyrnn.Forecaster(horizon=130, window=20, epochs=2, random_state=0).fit(series)
    assert_close(model.with_precision(precision).predict(), model.predict(), 0.01)


def test_int8_does_not_train():
    model, X, y = fitted("one-label")
    model = model.with_precision("int8")
    for call in (
        model.fit,
        model.partial_fit,
        model.loss_and_gradients,
        lambda *_: pyrnn.GRU(2, 3, precision="int8").forward(normal(1, 2)),
    ):
        with pytest.raises(ValueError, match="inference only"):
            call(X, y)


if __name__ == "__main__":
    assert core.instruction_set() == "baseline"
    wide, block = random_layer("lstm", 40, 40), normal(5, 40)
    narrowed = wide.with_precision("bfloat16")
    wide.load_state_dict({n: torch.tensor(w).bfloat16().float() if w.ndim == 2 else w for n, w in wide.params.items()})
    assert_same(narrowed(block), wide(block))
    pyrnn.show_config()
