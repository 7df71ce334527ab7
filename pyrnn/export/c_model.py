"""A fitted model to one C header."""

import copy
from typing import Any

import numpy as np

from pyrnn import checks
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.tokens import BOUNDARY, RESERVED
from pyrnn.export.c_lowering import CLowering
from pyrnn.export.c_source import Header
from pyrnn.export.calls import traced
from pyrnn.export.ends import RawRow, lower_answer, output_labels
from pyrnn.export.program import state
from pyrnn.heads import Numbers, Words
from pyrnn.heads.tags import CrfLayer
from pyrnn.inputs import UNNAMED
from pyrnn.native import Array
from pyrnn.nn.carry import Carry
from pyrnn.nn.errors import LookAheadError
from pyrnn.nn.tape import untaped
from pyrnn.predictor import Predictor, Tensors
from pyrnn.storage import PathLike

USUAL_WINDOW, LONGEST_WINDOW = 128, 1 << 20
TESTED_STEPS = 4  # of the network


def export_c(predictor: Predictor, path: PathLike, name: str, window: int | None) -> None:
    if predictor.head.extent is not None:
        raise ValueError("a model that writes sequences cannot be exported to C; use to_onnx")
    window = None if window is None else checks.integer("window", window, high=LONGEST_WINDOW)
    plain = in_float32(predictor)
    exported = predictor if predictor.options.precision == "int8" else plain
    lowering, raw = CLowering(window or (None if _streams(plain) else USUAL_WINDOW)), RawRow(predictor.inputs)
    example = exported.example()
    calls, outputs = traced(exported.outputs_for, example)
    raw.lower(lowering, example)
    lowering.lower(calls)
    logits = lowering.of(outputs)
    logits = lowering.marginals(exported.dense.crf, logits) if isinstance(exported.dense, CrfLayer) else logits
    stride = logits.stride
    if stride > 1 and not lowering.window:  # the answer lasts until the next
        logits = lowering.add("copy", state(logits.width), logits)
    result, scales, offsets = lower_answer(lowering, predictor.head, logits)
    lowering.add("restore", None, result, scales, offsets)

    header = Header(name, lowering)
    header.sizes(INPUTS=raw.width, OUTPUTS=result.width, **({"STRIDE": stride} if stride > 1 else {}))
    header.texts(label=output_labels(predictor.head), **_input_texts(raw))
    steps = min(TESTED_STEPS * header.period, lowering.window or LONGEST_WINDOW)
    rows, tensors = raw.made_up(steps, plain.dtype)
    if lowering.window:
        header.sizes(WINDOW=lowering.window)
        header.add("predict", rows=f"(steps + {stride - 1}) / {stride}" if stride else 1)
        run, expected = f"@predict(state, input, {steps}, output);", _answers(plain, tensors)
    else:
        is_text = isinstance(predictor.head, Words)  # which starts with the boundary token
        header.add("step", period=header.period)
        header.add("reset_text" if is_text else "reset", boundary=BOUNDARY)
        if is_text:
            tensors[UNNAMED].bags[0], rows = BOUNDARY, rows[1:]  # type: ignore[attr-defined]
        run = f"@reset(state);\n  for (int t = 0; t < {len(rows)}; ++t) @step(state, input + t * @INPUTS, output);"
        expected = _answers(plain, tensors)[-1]
    header.self_test(run, expected, predictor.options.precision, input=rows)
    header.save(path, "window" if lowering.window else "stream")


def in_float32[PredictorT: Predictor](predictor: PredictorT) -> PredictorT:
    twin = copy.deepcopy(predictor)
    twin.convert("float32")
    return twin


def _streams(predictor: Predictor) -> bool:
    try:
        with untaped(), Carry(predictor.network):
            predictor.network.forward(predictor.inputs.example(predictor.dtype, lengths=(1,)))
    except LookAheadError:
        return False
    return True


def _answers(predictor: Predictor, tensors: Tensors) -> Array:
    """pyrnn's own, a row at a time."""
    with untaped():
        outputs = predictor.outputs_for(tensors)
    if isinstance(predictor.dense, CrfLayer):
        return predictor.dense.marginals(outputs)
    head, values = predictor.head, outputs.values.copy()
    return np.reshape(
        head.restore(values) if isinstance(head, Numbers) else head.probabilities(values), (len(values), -1)
    )


def _input_texts(raw: RawRow) -> dict[str, Any]:
    """The name of each input's number; and if one vocabulary serves, what each row of its embedding stands for."""
    columns: list[str] = []
    for name, places in raw.columns.items():
        named = getattr(raw.inputs.codecs.get(name), "columns", None) or []
        columns += named if len(named) == len(places) else [name] * len(places)
    lexicons = {id(codec): codec for codec in raw.inputs.codecs.values() if isinstance(codec, Lexicon)}
    tokens: list[Any] = []
    if len(lexicons) == 1:
        (lexicon,) = lexicons.values()
        tokens = [None] * RESERVED + ([] if lexicon.subwords == "ngrams" else lexicon.words.tokens)
        tokens += [spelling for part in lexicon.parts for spelling in part.tokens]
    return {"column": columns if any(columns) else None, "token": tokens}
