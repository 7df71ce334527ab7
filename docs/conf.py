"""Builds the docs as a site: sphinx-build docs build/docs. The API reference comes from the imported package."""

import re
from importlib import import_module
from typing import Any

import pyrnn

PUBLIC_MODULES = ["pyrnn", "pyrnn.nn", "pyrnn.optim", "pyrnn.torch"]  # all that is in their `__all__`
RETURNED_CLASSES = [
    "pyrnn.stream.Stream",
    "pyrnn.models.streaming.ModelStream",
    "pyrnn.transcription.stream.TranscriptStream",
    "pyrnn.forecasting.backtest.Backtest",
    "pyrnn.training.history.History",
    "pyrnn.training.flow.GradientFlow",
]
# Methods that only pyrnn's own modules call on each other. The reference leaves them out, and they need no example.
INTERNAL_METHODS = {
    "CRF": "forward moves weighted_loss",
    "History": "record",
    "Layer": "on_tensor options pack parameters",
    "Linear": "pack parameters",
    "Mamba": "decay_rates",
    "Module": "assign convert",
    "Optimizer": "apply averages trained",
    "Parameter": "changed convert",
    "Tape": "backward record seed",
    "Tensor": "describe like",
}

project, release = "pyrnn", pyrnn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
templates_path = ["_templates"]
default_role = "literal"  # so that `name` in a docstring is code, as in Markdown
smartquotes = False  # the quotes in a docstring are mostly those of Python strings
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_member_order = "bysource"
autodoc_typehints = "signature"
autosummary_ignore_module_all = False
autosummary_imported_members = True


def is_internal(member: Any) -> bool:
    owner, _, name = getattr(member, "__qualname__", "").rpartition(".")
    return name in INTERNAL_METHODS.get(owner, "").split()


def escape_shapes(app: Any, what: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """In reStructuredText, the star in "(rows, *shape)" would start an emphasis."""
    lines[:] = [
        line if re.match(r" *(>>>|\.\.\.)", line) else re.sub(r", \*(?=\w+\))", r", \\*", line) for line in lines
    ]


def check_coverage(app: Any, environment: Any) -> None:
    """autosummary passes over a name that it cannot place without a word."""
    objects = environment.get_domain("py").objects
    shown = {name.rpartition(".")[2] for name in objects if name.rpartition(".")[0] in PUBLIC_MODULES}
    public = {name for module in PUBLIC_MODULES for name in import_module(module).__all__}
    if missing := public - shown - {"__version__"}:
        raise ValueError(f"the API reference lacks {sorted(missing)}")


def setup(app: Any) -> None:
    app.connect("env-check-consistency", check_coverage)
    app.connect("autodoc-process-docstring", escape_shapes)
    app.connect("autodoc-skip-member", lambda app, what, name, member, skip, options: is_internal(member) or None)
