"""A table of a network's parts, their shapes and their sizes."""

from collections.abc import Mapping
from typing import Any


def tabulate(module: Any, outputs: Mapping[int, str] | None = None) -> str:
    """`outputs` says what a part gives, by the part's id."""
    rows = [("part", "is", "weights", "shapes", "gives" if outputs else "")]
    modules = module.named_modules()
    for path, part in modules.items():
        owners = [other for other in modules if not other or path.startswith(f"{other}.")] if path else []
        name = path.removeprefix(f"{owners[-1]}.") if path else type(part).__name__
        parameters = set(part.named_parameters().values())
        own = [weights for _, weights in part._parts() if weights in parameters]
        frozen = " frozen" if own and not any(weights.tracked for weights in own) else ""
        call = repr(part) if path or own else ""
        shapes = " ".join(str(weights.shape) for weights in own[:4]) + " ..." * (len(own) > 4) + frozen
        size = f"{sum(weights.data.size for weights in parameters):,}"
        rows.append(("  " * len(owners) + name, call, size, shapes, (outputs or {}).get(id(part), "")))
    widths = [max(len(row[i]) for row in rows) for i in range(4)]
    return "\n".join(
        f"{name:{widths[0]}}  {call:{widths[1]}}   {size:>{widths[2]}}  {shapes:{widths[3]}}  {output}".rstrip()
        for name, call, size, shapes, output in rows
    )
