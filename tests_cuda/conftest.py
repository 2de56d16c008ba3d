import os
import re
import subprocess
import sys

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


@pytest.fixture(scope="session")
def architecture():
    """It is 90 for sm_90. A machine with no GPU gives 0."""
    report = subprocess.run([sys.executable, "-m", "ndgraph", "doctor"], capture_output=True, text=True, check=False)
    found = re.search(r"sm_(\d+)", os.environ.get("NDGRAPH_CUDA_ARCH") or report.stdout)
    return int(found[1]) if found else 0
