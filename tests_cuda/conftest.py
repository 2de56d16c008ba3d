import pytest

import ndgraph


@pytest.fixture(autouse=True)
def gpu():
    try:
        ndgraph.asarray([0], device="cuda")
    except ndgraph.Error as error:
        if "not available" not in str(error):
            raise
        pytest.skip(str(error))
