import runpy
from pathlib import Path

import pytest

may_include = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "layering.py"))["may_include"]


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("ops/core/math.cpp", "loops/formula.h", True),
        ("loops/formula.h", "ops/registry.h", False),
        ("include/ndgraph/ndgraph.hpp", "libnd4j/error.h", False),
        ("ops/core/math.cpp", "../graph/runner.h", False),
        ("bindings/c/calls.cpp", "graph/eager/dispatch.h", True),
        ("bindings/python/native.cpp", "graph/eager/dispatch.h", False),
        ("cli/run.cpp", "ndgraph/ndgraph.hpp", True),
    ],
)
def test_a_folder_includes_only_those_below_it(source, header, allowed):
    assert may_include(source, header) == allowed
