from importlib.util import find_spec

import pytest

import pyrnn

# The check installs these. scripts/windows cannot.
NEEDED_BY = {"torch": ["against_pytorch", "interop_imports", "keras_models", "torch_modules"], "mpi4py": ["mpi"]}
collect_ignore = [f"test_{name}.py" for peer, names in NEEDED_BY.items() if not find_spec(peer) for name in names]


@pytest.fixture(autouse=True)
def restore_threads():
    count = pyrnn.get_num_threads()
    yield
    pyrnn.set_num_threads(count)
