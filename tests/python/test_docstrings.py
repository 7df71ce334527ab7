"""Each example in a docstring runs, and prints what it says; and every public name has one."""

import ast
import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from peers import has_torch

import pyrnn
from pyrnn.stream import Stream

ROOT = Path(__file__).parents[2]
REFERENCE = runpy.run_path(str(ROOT / "docs/conf.py"))  # which says what is public
ABSENT = () if has_torch else ("pyrnn.torch",)
MODULES = [pyrnn.__name__, *(module.name for module in pkgutil.walk_packages(pyrnn.__path__, "pyrnn."))]
EXAMPLES = {
    test.name: test
    for name in MODULES
    if "_pyrnn_core" not in name and not name.startswith(ABSENT)
    for test in doctest.DocTestFinder().find(importlib.import_module(name), extraglobs={})
    if test.examples
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("MPLBACKEND", "Agg")
    test, report = EXAMPLES[name], []
    if re.search(r"import (torch|keras)", test.docstring):
        pytest.importorskip("torch")
    test.globs = {"np": np, "pyrnn": pyrnn, "nn": pyrnn.nn, "__name__": "example"}
    assert (
        doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        .run(test, out=report.append)
        .failed
        == 0
    ), "".join(report)


def public_objects():
    modules = [importlib.import_module(name) for name in REFERENCE["PUBLIC_MODULES"] if name not in ABSENT]
    found = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    found |= {name: pkgutil.resolve_name(name) for name in REFERENCE["RETURNED_CLASSES"]}
    return {name: thing for name, thing in found.items() if callable(thing)}


PUBLIC = {name: thing for name, thing in public_objects().items() if thing is not Stream}  # which has its own test
WITHOUT_EXAMPLES = {"Module": "named_parameters named_modules", "Tensor": "numpy"}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example(name):
    thing = PUBLIC[name]
    assert ">>>" in (thing.__doc__ or "")
    lacking = []
    for owner in (kind for kind in getattr(thing, "__mro__", ()) if kind.__module__.startswith("pyrnn.")):
        for method in vars(owner):
            member, excused = getattr(owner, method), WITHOUT_EXAMPLES.get(owner.__name__, "").split()
            if method.startswith("_") or not inspect.isroutine(member) or REFERENCE["is_internal"](member):
                continue
            is_shown_by_class = method == "forward" or f".{method}(" in (owner.__doc__ or "")
            if not (">>>" in (inspect.getdoc(member) or "") or is_shown_by_class or method in excused):
                lacking.append(f"{owner.__name__}.{method}")
    assert not lacking


@pytest.mark.skipif(not (ROOT / "pyrnn").is_dir(), reason="needs the source, which a wheel lacks")
def test_the_streams_stub_has_the_examples_of_its_source():
    """`help` reads the compiled module, and an editor the stub."""
    source = (ROOT / "pyrnn/stream.pyx").read_text("utf-8")
    stream = ast.parse((ROOT / "pyrnn/stream.pyi").read_text("utf-8")).body[-1]
    methods = [node for node in stream.body if isinstance(node, ast.FunctionDef) and not node.decorator_list]
    for node in [stream, *(method for method in methods if not method.name.startswith("_"))]:
        docstring = ast.get_docstring(node, clean=False)
        assert ">>>" in docstring and docstring in source, node.name
