import pytest

import pyrnn


@pytest.fixture(autouse=True)
def restore_threads():
    count = pyrnn.get_num_threads()
    yield
    pyrnn.set_num_threads(count)
