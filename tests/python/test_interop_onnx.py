"""ONNX in both directions, against the standard's own cases and ONNX Runtime."""

import io
import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import VARIANTS, assert_close, assert_same, parts, random_layer, random_state
from onnx import helper, numpy_helper
from peers import torch

import pyrnn

RNG = np.random.default_rng(0)
ROLES = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def noise(*shape):
    return RNG.uniform(-0.7, 0.7, shape).astype(np.float32)


def session(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def graph_of(nodes, stored=(), fed=(), outputs=()):
    def declare(name, array):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)

    return helper.make_graph(
        nodes,
        "test",
        [declare(*item) for item in dict(fed).items()],
        [helper.make_tensor_value_info(name, 1, [None] * (4 if name == "Y" else 3)) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in dict(stored).items()],
    )


def model_of(*arguments, **named):
    return helper.make_model(graph_of(*arguments, **named), opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def node_of(operator, roles, **attributes):
    inputs = [role if role in {"X", *roles} else "" for role in ROLES[: 8 if operator == "LSTM" else 6]]
    return helper.make_node(operator, inputs, ["Y", "Y_h", "Y_c"][: 2 + (operator == "LSTM")], "cell", **attributes)


def weights_of(operator, directions=1, roles="WRB"):
    rows = GATES[operator] * 5
    shapes = {"W": (rows, 4), "R": (rows, 5), "B": (2 * rows,), "P": (15,)}
    return {role: noise(directions, *shapes[role]) for role in roles}


def run_as_node(layer, fed, layout=0):
    """The layer's results in the layout of the node's."""
    state = [fed.get(role) for role in ROLES[5:7]]
    state = [part.swapaxes(0, 1) if layout and part is not None else part for part in state]
    x = fed["X"] if layout else fed["X"].swapaxes(0, 1)
    y, final = layer(x, tuple(state) if layer.cell == "lstm" else state[0], fed.get("sequence_lens"))
    y = y.reshape(*y.shape[:2], layer.directions, -1)
    return [y if layout else y.transpose(1, 2, 0, 3), *(p.swapaxes(0, 1) if layout else p for p in parts(final))]


def test_the_standards_own_cases():
    from onnx.backend.test.case import node as cases
    from onnx.backend.test.case.node import gru, lstm, rnn  # noqa: F401  # importing them records their cases

    found = [case for case in cases._NodeTestCases if case.model.graph.node[0].op_type in GATES]
    assert len(found) >= 18
    for case in found:
        graph, ((inputs, outputs),) = case.model.graph, case.data_sets
        node, values = graph.node[0], dict(zip([value.name for value in graph.input], inputs, strict=True))
        fed = {role: values[name] for role, name in zip(ROLES, node.input, strict=False) if name}
        graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in list(values.items())[1:])
        (layer,) = pyrnn.from_onnx(case.model)
        got = run_as_node(layer, fed, any(a.name == "layout" and a.i for a in node.attribute))
        for result, want in zip([a for a, name in zip(got, node.output, strict=False) if name], outputs, strict=True):
            assert_close(result, want, 1e-5)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "roles", "attributes"),
    [
        ("RNN", "WRB", {}),
        ("RNN", "WR", {"activations": ["Relu"]}),
        ("RNN", "WRB", {"activations": ["Sigmoid"]}),
        ("RNN", "WRB", {"activations": ["Affine"], "activation_alpha": [1.0], "activation_beta": [0.0]}),
        ("GRU", "WRB", {}),
        ("GRU", "WRB", {"linear_before_reset": 1, "activations": ["Sigmoid", "Tanh"]}),
        ("LSTM", "WR", {"input_forget": 0}),
        ("LSTM", "WRBP", {}),
    ],
)
def test_an_imported_node_matches_onnx_runtime(operator, roles, attributes, direction):
    d = 1 + (direction == "bidirectional")
    attributes = {name: value * d if isinstance(value, list) else value for name, value in attributes.items()}
    fed = {"X": noise(7, 3, 4), "sequence_lens": np.array([2, 7, 4], np.int32), "initial_h": noise(d, 3, 5)}
    fed |= {"initial_c": noise(d, 3, 5)} if operator == "LSTM" else {}
    node = node_of(operator, [*roles, *fed], hidden_size=5, direction=direction, **attributes)
    model = model_of([node], weights_of(operator, d, roles), fed, node.output)
    for got, want in zip(run_as_node(*pyrnn.from_onnx(model), fed), session(model).run(None, fed), strict=True):
        assert_close(got, want, 1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fold", [True, False])
def test_pytorchs_own_export_imports(fold):
    """Unfolded, its weights lie behind Slice, Concat and Unsqueeze; its zero state is expanded to the batch."""
    module, file, x = torch.nn.LSTM(4, 5, 2, bidirectional=True), io.BytesIO(), torch.randn(7, 3, 4)
    axes = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}}
    torch.onnx.export(module, (x,), file, dynamo=False, do_constant_folding=fold, **axes)
    first, second = pyrnn.from_onnx(onnx.load_from_string(file.getvalue()))
    assert_close(second(first(x.numpy().swapaxes(0, 1))[0])[0].swapaxes(0, 1), module(x)[0].detach().numpy(), 1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_weights_in_constants_subgraphs_and_external_files(dtype, tmp_path):
    weights = {role: array.astype(dtype) for role, array in weights_of("GRU").items()}
    node = node_of("GRU", "WRB")
    (want,) = pyrnn.from_onnx(model_of([node], {role: array.astype(float) for role, array in weights.items()}))
    branch = graph_of([helper.make_node("Transpose", ["turned"], ["R"], perm=[0, 2, 1]), node])
    nodes = [
        helper.make_node("Constant", [], ["W"], value=numpy_helper.from_array(weights["W"])),
        helper.make_node("If", ["flag"], ["out"], then_branch=branch, else_branch=branch),
    ]
    model = model_of(nodes, {"turned": weights["R"].swapaxes(1, 2), "B": weights["B"]})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    layers = pyrnn.from_onnx(tmp_path / "m.onnx")
    assert [layer.precision for layer in layers] == ["float64" if dtype == np.float64 else "float32"] * 2
    assert_same(layers[1].state_dict(), want.state_dict())
    with pytest.raises(ValueError, match="external file"):
        pyrnn.from_onnx(onnx.load(tmp_path / "m.onnx", load_external_data=False))
    (tmp_path / "m.data").unlink()
    with pytest.raises(ValueError, match="cannot read the tensor 'turned'"):
        pyrnn.from_onnx(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("opset", "per_row"), [(10, False), (13, False), (13, True), (18, True), (19, True), (21, True)]
)
@pytest.mark.parametrize("stored_as_float", [False, True])
def test_quantized_weights_at_any_opset(opset, per_row, stored_as_float):
    rng, stored = np.random.default_rng(0), weights_of("GRU", roles="R")
    shape, axis = ((15,), {"axis": 1}) if per_row else ((), {})
    scale, zero = rng.uniform(0.002, 0.004, shape).astype("f4"), rng.integers(120, 136, shape).astype("u1")
    levels = rng.integers(0, 256, (1, 15, 4)).astype("u1")
    want = (levels.astype("f4") - zero.reshape(-1, 1)) * scale.reshape(-1, 1)
    nodes = [helper.make_node("DequantizeLinear", ["levels", "scale", "zero"], ["W"], **axis), node_of("GRU", "WR")]
    if stored_as_float:
        nodes.insert(0, helper.make_node("QuantizeLinear", ["floats", "scale", "zero"], ["levels"], **axis))
    source = {"floats": want + np.float32(0.0005)} if stored_as_float else {"levels": levels}
    model = model_of(nodes, stored | source | {"scale": np.asarray(scale), "zero": np.asarray(zero)})
    model.opset_import[0].version = opset
    (plain,) = pyrnn.from_onnx(model_of(nodes[-1:], stored | {"W": want}))
    assert_same(pyrnn.from_onnx(model)[0].state_dict(), plain.state_dict())


def test_a_node_inside_a_local_function():
    weights, node = weights_of("GRU"), node_of("GRU", "WRB")
    model = model_of([helper.make_node("Encoder", [*"XWRB"], ["Y"], domain="mine")], weights, {"X": noise(7, 3, 4)})
    model.functions.append(helper.make_function("mine", "Encoder", [*"XWRB"], ["Y"], [node], model.opset_import))
    model.opset_import.append(helper.make_opsetid("mine", 1))
    assert_same(*(pyrnn.from_onnx(source)[0].state_dict() for source in (model, model_of([node], weights))))


@pytest.mark.parametrize(
    ("operator", "attributes", "problem"),
    [
        ("LSTM", {"clip": 3.0, "input_forget": 1}, "LSTM node 'cell'.*clip=3.0; input_forget=1"),
        ("GRU", {"activations": ["HardSigmoid", "Tanh"]}, "HardSigmoid"),
        ("RNN", {"activations": ["Affine"], "activation_alpha": [2.0], "activation_beta": [0.0]}, "Affine"),
        ("RNN", {"activations": ["Relu", "Tanh"], "direction": "bidirectional"}, "Relu"),
        ("GRU", {"hidden_size": 6}, r"W has shape \(1, 15, 4\), not \(1, 18, 4\)"),
        ("GRU", {"direction": "up"}, "'up'"),
        ("GRU", {"domain": "com.example"}, "com.example"),
    ],
)
def test_unsupported_attributes_are_named(operator, attributes, problem):
    with pytest.raises(ValueError, match=problem):
        pyrnn.from_onnx(model_of([node_of(operator, "WRB", **attributes)], weights_of(operator)))


def test_stored_states_and_lengths_are_refused_unless_ignored():
    nodes = [
        helper.make_node("Expand", ["learned", "shape"], ["initial_h"]),
        node_of("GRU", [*"WRB", "initial_h", "sequence_lens"]),
    ]
    stored = weights_of("GRU") | {"learned": noise(1, 1, 5), "sequence_lens": np.array([7, 6, 7], np.int32)}
    model = model_of(nodes, stored, {"X": noise(7, 3, 4), "shape": np.array([1, 3, 5])})
    with pytest.raises(ValueError, match=r"initial_h.*sequence_lens"):
        pyrnn.from_onnx(model)
    assert pyrnn.from_onnx(model, ignore_stored_inputs=True)[0].hidden_size == 5


def test_a_state_computed_from_stored_values_is_refused_but_one_from_an_input_is_not():
    nodes = [helper.make_node("Tanh", ["source"], ["initial_h"]), node_of("GRU", [*"WRB", "initial_h"])]
    source = {"source": noise(1, 3, 5)}
    with pytest.raises(ValueError, match="initial_h"):
        pyrnn.from_onnx(model_of(nodes, weights_of("GRU") | source))
    assert len(pyrnn.from_onnx(model_of(nodes, weights_of("GRU"), source))) == 1


def test_what_holds_no_layer_is_refused(tmp_path):
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "text.onnx").write_text("not a model")
    for source, problem in [
        (tmp_path / "text.onnx", "not an ONNX file"),
        (tmp_path / "empty.onnx", "is empty"),
        (model_of([]), "no RNN, GRU or LSTM node"),
        (model_of([node_of("GRU", "WR")], weights_of("GRU", roles="R")), "W .* is not stored"),
        (3, "takes a path"),
    ]:
        with pytest.raises((TypeError, ValueError), match=problem):
            pyrnn.from_onnx(source)


def padded(sequences, filler, dtype):
    time = max(map(len, sequences)) + 1
    array = np.full((len(sequences), time, *np.shape(sequences[0])[1:]), filler, dtype)
    for row, sequence in zip(array, sequences, strict=True):
        if len(sequence):
            row[: len(sequence)] = sequence
    return array


@pytest.mark.parametrize("options", [{}, {"reverse": True}, {"num_layers": 2, "bidirectional": True}])
@pytest.mark.parametrize("variant", VARIANTS)
def test_an_exported_layer_matches_onnx_runtime(variant, options, tmp_path):
    layer = random_layer(variant, **options)
    layer.to_onnx(tmp_path / "layer.onnx")
    runtime = session(onnx.load(tmp_path / "layer.onnx"))
    for lengths in [3, 0, 6], [9], [0, 0]:
        x, state = padded([noise(n, 4) for n in lengths], np.nan, np.float32), random_state(layer, len(lengths), RNG)
        fed = {"x": x, "lengths": np.array(lengths), **dict(zip(["h0", "c0"], parts(state), strict=False))}
        y, final = layer(x, state, lengths)
        for got, want in zip(runtime.run(None, fed), [y, *parts(final)], strict=True):
            assert_close(got, want, 1e-5)
    if ("-" in variant and variant not in ("gru-reset-before", "lstm-peephole")) or variant == "mingru":
        return  # from_onnx reads only the usual cells
    back = pyrnn.from_onnx(tmp_path / "layer.onnx")
    assert len(back) == layer.num_layers
    assert back[0].options() == layer.options() | {"num_layers": 1}


def test_what_onnx_cannot_hold_is_refused(tmp_path):
    for name in "float64", "bfloat16", "int8":
        with pytest.raises(ValueError, match=f"precision='{name}'"):
            pyrnn.GRU(4, 5, precision=name).to_onnx(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def exported(model, samples, tmp_path):
    """ONNX Runtime's result, and the metadata. Token ids come from the docs' own recipe."""
    model.to_onnx(tmp_path / "model.onnx")
    runtime = session(onnx.load(tmp_path / "model.onnx"))
    metadata = {key: json.loads(value) for key, value in runtime.get_modelmeta().custom_metadata_map.items()}
    if "subwords" in metadata:
        page, recipe = (Path(__file__).parents[2] / "docs/how-to/export-to-onnx.md").read_text("utf-8"), {}
        exec(next(code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "def token_ids" in code), recipe)
        fed = {"ids": padded([recipe["token_ids"](sample, metadata) for sample in samples], 0, np.int64)}
    else:
        fed = {"x": padded(samples, np.nan, float)}
    fed["lengths"] = np.array(list(map(len, samples)))
    fed |= {v.name: np.zeros((v.shape[0], len(samples), v.shape[2]), np.float32) for v in runtime.get_inputs()[2:]}
    return runtime.run(None, fed)[0], metadata


SMALL = {"hidden_size": 5, "embedding_size": 6, "epochs": 3, "random_state": 0}
WORDS = ["The cat walked 12 miles", "the Dog talked", "<unk> cats talk 3.5 DOGS 猫", "A cat walked", "DOGS walk 12"] * 2
NEW = ["The Cats stalked 77 <unk> miles 狗", "", "cat", "THE dog"]


@pytest.mark.parametrize("subwords", [True, False])
@pytest.mark.parametrize("split", [str.split, list, lambda text: list(text.encode())], ids=["words", "chars", "ints"])
@pytest.mark.parametrize(("pooling", "cell"), [("last", "lstm"), ("mean", "gru"), ("max", "rnn")])
def test_an_exported_classifier_of_tokens(pooling, cell, split, subwords, tmp_path):
    model = pyrnn.ManyToOne(pooling=pooling, cell=cell, num_layers=2, subwords=subwords, inputs="tokens", **SMALL)
    model.fit(list(map(split, WORDS)), list("abcab") * 2)
    samples = list(map(split, NEW))
    got, metadata = exported(model, samples, tmp_path)
    assert_close(got, model.predict_proba(samples), 1e-5)
    assert metadata["classes"] == list(model.classes_)


def test_an_exported_tagger(tmp_path):
    sentences, samples = ([text.split() for text in texts] for texts in (WORDS, NEW))
    model = pyrnn.ManyToMany(**SMALL).fit(sentences, [[len(word) % 3 for word in words] for words in sentences])
    assert_close(exported(model, samples, tmp_path)[0], padded(model.predict_proba(samples), 0, float), 1e-5)


@pytest.mark.parametrize("task", ["regression", "multilabel"])
@pytest.mark.parametrize("kind", [pyrnn.ManyToOne, pyrnn.ManyToMany])
def test_an_exported_model_of_values_scales_in_float64(kind, task, tmp_path):
    offset = 1e9  # float32 cannot tell the values apart
    x = [noise(n, 3).astype(float) * [1, 10, 0.1] + offset for n in (4, 2, 6, 3, 5)]
    y = [noise(len(sample), 2).astype(float) for sample in x]
    y = [target * [5, 1] + offset if task == "regression" else (target > 0).astype(int) for target in y]
    model = kind(task=task, **SMALL).fit(x, y if kind is pyrnn.ManyToMany else [target[0] for target in y])
    got, _ = exported(model, x[:3], tmp_path)
    want = model.predict(x[:3]) if task == "regression" else model.predict_proba(x[:3])
    want = padded(want, 0, float) if kind is pyrnn.ManyToMany else want
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5)
