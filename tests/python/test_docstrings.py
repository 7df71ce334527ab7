"""Each example in a docstring runs, and prints what it says."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import pyrnn

MODULES = [pyrnn.__name__, *(module.name for module in pkgutil.walk_packages(pyrnn.__path__, "pyrnn."))]
EXAMPLES = {
    test.name: test
    for name in MODULES
    if "_pyrnn_core" not in name
    for test in doctest.DocTestFinder().find(importlib.import_module(name), extraglobs={})
    if test.examples
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test, report = EXAMPLES[name], []
    test.globs = {"np": np, "pyrnn": pyrnn, "nn": pyrnn.nn, "__name__": "example"}
    assert (
        doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        .run(test, out=report.append)
        .failed
        == 0
    ), "".join(report)
