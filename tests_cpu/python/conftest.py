import os

import pytest

import ndgraph


@pytest.fixture(autouse=True)
def seeded():
    ndgraph.seed(2026)


@pytest.fixture
def device():
    """Set NDGRAPH_TEST_DEVICE=cuda to hold the GPU to the same references."""
    return os.environ.get("NDGRAPH_TEST_DEVICE", "cpu")
