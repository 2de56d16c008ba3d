"""What the manual shows must work as it is written."""

import re
import shutil
import subprocess
import sys

import pytest

from installed import EXAMPLES, PACKAGE, ROOT, build_flags, output_of, system_tool


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def python(*arguments, cwd=ROOT):
    return subprocess.check_output([sys.executable, *arguments], cwd=cwd, text=True)


@pytest.mark.parametrize(
    "page", ["docs/arrays.md", "docs/custom-ops.md", "docs/ops.md", "docs/python.md", "docs/sparse.md"]
)
def test_python_snippets(page, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    source = "\n".join(each for each in snippets(page, "python") if "import torch" not in each)
    stated = re.findall(r"print\(.*# (.*)", source)
    assert python("-c", source, cwd=tmp_path).splitlines() == stated != []


def test_the_cpp_snippet(tmp_path):
    (tmp_path / "main.cpp").write_text(snippets("docs/c.md", "cpp")[0])
    output_of(system_tool("c++"), "-std=c++20", tmp_path / "main.cpp", "-o", tmp_path / "main", *build_flags())
    assert output_of(tmp_path / "main", cwd=ROOT) == "1\n"


def test_the_python_examples():
    assert python(EXAMPLES / "custom_op.py") == "passed\n[2.0, 18.0]\n[-2.0, 6.0]\n"
    assert "moon" in python(EXAMPLES / "moons.py")


def test_the_op_reference_is_that_of_the_registry(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "tools" / "op_reference.py", PACKAGE / "ndgraph", tmp_path / "ops.md"], check=True
    )
    assert (tmp_path / "ops.md").read_text() == (ROOT / "docs" / "ops.md").read_text(), "run tools/dev.py reference"
