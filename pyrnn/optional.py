"""Optional libraries."""

import importlib
from typing import Any


def require(name: str) -> Any:
    """Imports a module whose library has the same name on PyPI."""
    library = name.partition(".")[0]
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        raise ModuleNotFoundError(f"this needs {library}: pip install {library}", name=library) from None
