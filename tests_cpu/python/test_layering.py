import runpy
from pathlib import Path

import pytest

layering = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "layering.py"))


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("ops/core/math.cpp", "loops/formula.h", True),
        ("loops/formula.h", "ops/registry.h", False),
        ("include/ndgraph/ndgraph.hpp", "libnd4j/error.h", False),
        ("ops/core/math.cpp", "../graph/eager/dispatch.h", False),
        ("bindings/c/calls.cpp", "graph/eager/dispatch.h", True),
        ("bindings/python/native.cpp", "graph/eager/dispatch.h", False),
        ("cli/run.cpp", "ndgraph/ndgraph.hpp", True),
    ],
)
def test_a_folder_includes_only_those_below_it(source, header, allowed):
    assert layering["may_include"](source, header) == allowed


PASS, BACKEND = "graph/compiler/passes/new.cpp", "graph/backends/cuda/new.cpp"


@pytest.mark.parametrize(
    ("code", "refused_in", "allowed_in"),
    [
        ("if (device.is_cuda()) return;", PASS, BACKEND),
        ("if (options.device != Device::cpu()) return;", "graph/training/new.cpp", BACKEND),
        ('#include "helpers/cpu/gemm/sgemm.h"', PASS, BACKEND),
        ('#include "graph/backends/cuda/limits.h"', "graph/runtime/new.cpp", BACKEND),
        ('if (node.op->name == "add") return;', PASS, "formats/new.cpp"),
        ('if (call.op().name.ends_with("_pool")) return;', BACKEND, "formats/new.cpp"),
        ("auto found = functions.find(node.op->name);", PASS, "formats/new.cpp"),
        ('invoke("square", {x});', PASS, "ops/onnx/new.cpp"),
        ('invoke("lstmLayer", {x});', "ops/core/new.cpp", "ops/onnx/new.cpp"),
        ("#include <unistd.h>", "helpers/new.cpp", "libnd4j/platform/new.cpp"),
        ('std::getenv("HOME");', "libnd4j/new.cpp", "libnd4j/platform/new.cpp"),
        ("if (exists(path)) return;", "formats/new.cpp", "cli/new.cpp"),
    ],
)
def test_code_is_refused_only_where_a_rule_forbids_it(code, refused_in, allowed_in):
    [message] = layering["violations_in"]({refused_in: code})
    assert message.startswith(refused_in)
    assert not list(layering["violations_in"]({allowed_in: code, refused_in: f"// {code}"}))


def test_a_folder_has_at_most_25_cpp_files():
    files = {f"ops/core/{number}.cpp": "" for number in range(25)}
    assert not list(layering["violations_in"](files | {"ops/core/a.h": "", "ops/core/inner/a.cpp": ""}))
    assert len(list(layering["violations_in"](files | {"ops/core/a.cpp": ""}))) == 1
