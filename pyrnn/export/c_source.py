"""Puts a C header together: sizes, weights, the functions that its program uses, and the public ones."""

import math
import re
import textwrap
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from pyrnn.config import __version__
from pyrnn.export.c_lowering import CLowering
from pyrnn.export.c_memory import Memory
from pyrnn.export.c_statements import Statements
from pyrnn.native import Array
from pyrnn.storage import PathLike, write_atomically

C_TYPES = {"float32": "float", "int8": "signed char", "int16": "short", "int32": "long"}
TOLERANCES = {"int8": 0.1}  # of the self-test, as a share of the largest output
TOLERANCE = 1e-4


@cache
def parts() -> dict[str, Template]:
    """The pieces of C text, each after those that it uses."""
    _, *pieces = re.split(r"^== (\w+)\n", (files("pyrnn.export") / "parts.c.in").read_text("utf-8"), flags=re.MULTILINE)
    return {name: Template(text.strip() + "\n") for name, text in zip(pieces[::2], pieces[1::2], strict=True)}


class Header:
    def __init__(self, name: str, lowering: CLowering) -> None:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)):
            raise ValueError(f"name must be a C identifier of ASCII letters, digits and underscores, got {name!r}")
        self._name, self._sizes = name, dict[str, int]()
        self._arrays: dict[tuple[str, bytes], tuple[str, Array]] = {}
        self._variants: dict[str, str] = {}
        self._public: list[str] = []
        instructions = lowering.program.needed()
        self._memory = Memory(instructions, lowering.window)
        self._statements = Statements(self._memory, self._array, self._variant)
        self._body = "\n".join(self._statements.of(instructions))
        self.period = math.lcm(*(slot.stride or 1 for each in instructions for slot in each.slots))

    def sizes(self, **sizes: int) -> None:
        self._sizes |= sizes

    def texts(self, **lists: Sequence[Any] | None) -> None:
        """For each list, a function from a place in it to that text."""
        for name, texts in lists.items():
            if texts:
                literals = textwrap.indent(",\n".join(map(_quoted, texts)), "    ")
                self.add("texts", function=name, literals=literals, count=len(texts))

    def add(self, part: str, **values: Any) -> None:
        body = {"body": textwrap.indent(self._body, "  "), "inner_body": textwrap.indent(self._body, "    ")}
        self._public.append(parts()[part].substitute(values | body))

    def self_test(self, run: str, expected: Array, precision: str, **inputs: Array) -> None:
        """`run` must leave what is expected in `output`."""
        declared = "".join(_declaration(name, array) for name, array in (inputs | {"expected": expected}).items())
        allowed = TOLERANCES.get(precision, TOLERANCE) * max(np.abs(expected).max(), np.finfo(np.float32).tiny)
        self.add(
            "self_test", arrays=textwrap.indent(declared, "  "), run=run, count=expected.size, allowed=_number(allowed)
        )

    def save(self, path: PathLike, kind: str) -> None:
        sizes = {
            "memory": self._memory.size,
            "kept": self._memory.state_size,
            "totals": self._statements.total_count or 1,
        }
        constants = ", ".join(f"@{name} = {size}" for name, size in self._sizes.items())
        usage = parts()[f"usage_of_{kind}"].substitute().rstrip()
        opening = parts()["opening"].substitute(sizes, version=__version__, usage=usage, constants=constants)
        rest = "\n".join([*self._variants.values(), parts()["clear"].substitute(sizes), *self._public])
        for name, part in reversed(parts().items()):
            if f"@{name}(" in rest and "$" not in part.template and "@API" not in part.template:
                rest = f"{part.template}\n{rest}"
        weights = "".join(_declaration(name, array) for name, array in self._arrays.values())
        text = "\n".join([opening, weights, rest, "#endif\n"])
        write_atomically(path, text.replace("@", f"{self._name}_").encode("ascii"))

    def _array(self, array: Array) -> str:
        return self._arrays.setdefault((array.dtype.name, array.tobytes()), (f"@numbers{len(self._arrays)}", array))[0]

    def _variant(self, part: str, kind: str, **values: str) -> str:
        name = f"@{part}_{kind}"
        self._variants[name] = parts()[part].substitute(values, name=name)
        return name


def _declaration(name: str, array: Array) -> str:
    is_integer = array.dtype.kind == "i"
    numbers = list(map(str if is_integer else _number, array.ravel())) or ["0"]  # C has no empty array
    lines = (", ".join(numbers[first : first + 8]) for first in range(0, len(numbers), 8))
    kind = C_TYPES[array.dtype.name] if is_integer else "float"
    return f"static const {kind} {name}[{len(numbers)}] = {{\n  " + ",\n  ".join(lines) + "\n};\n"


def _number(value: Any) -> str:
    value = np.float32(value)
    if not np.isfinite(value):
        return "NAN" if np.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
    return np.format_float_scientific(value, trim="0") + "f"


def _quoted(text: Any) -> str:
    """All but plain characters become the octal codes of their UTF-8, so no text can end the literal or add to it."""
    if text is None:
        return "0"
    octets = str(text).encode("utf-8", "surrogatepass")
    return '"' + re.sub(rb"[^A-Za-z0-9 _.,:+<>()-]", lambda found: b"\\%03o" % found[0][0], octets).decode() + '"'
