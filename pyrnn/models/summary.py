"""A fitted model's inputs and parts, as text."""

from pyrnn import nn
from pyrnn.inputs.fields import label_of
from pyrnn.nn.summary import tabulate
from pyrnn.nn.tape import untaped
from pyrnn.nn.trace import Call, tracing
from pyrnn.predictor import Predictor


class Summary(str):
    """Text that a console or a notebook shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def summarize(title: str, predictor: Predictor) -> Summary:
    lines = [title]
    for name, size in predictor.inputs.sizes().items():
        kind = predictor.inputs.kinds[name]
        lines.append(f"{label_of(name)}: {kind}, {size:,} {'ids' if kind in ('tokens', 'category') else 'features'}")
    if "reservoir" in predictor.options.cell:
        beside = "alone" if predictor.options.cell == "reservoir" else "beside a trained LSTM"
        lines.append(f"The model is a reservoir of fixed filters with a ridge head, {beside}.")
    return Summary("\n".join([*lines, tabulate(predictor, _outputs(predictor))]))


def _outputs(predictor: Predictor) -> dict[int, str]:
    """What each part gives, as far as a pass over a made-up batch reaches it."""
    calls: list[Call] = []
    with untaped(), tracing(calls):
        predictor.network.forward(predictor.example())
    outputs = {id(predictor.dense): f"({predictor.head.size},)"}
    for call in calls:
        module = call.arguments.get("self", call.arguments.get("layer"))
        result = (
            next(part for part in call.result if part is not None) if isinstance(call.result, tuple) else call.result
        )
        if isinstance(module, nn.Module) and isinstance(result, nn.Tensor):
            outputs[id(module)] = str(result.shape) + " a step" * (result.lengths is not None)
    return outputs
