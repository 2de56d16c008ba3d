"""Each tutorial runs as it is written, in a folder of its own, and prints what it says that it prints."""

import os
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from installed import EXAMPLES, PACKAGE, PREFIX, ROOT, output_of, system_tool

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs" / "tutorials").glob("*.md"))]
# These commands install ndgraph and other packages, which the tests take as they find them.
SETTING_UP = ("pip install", "python3 tools/dev.py", "mvn ")
STATED = {"python": r"print\(.*  # (.*)", "java": r"println\(.*// (.*)", "text": r"(.+)"}
JAVA = Path(os.environ.get("JAVA_HOME", "")) / "bin" / "java"


def require_packages(text):
    for name in re.findall(r"[a-z][\w-]+", " ".join(re.findall(r"^pip install (.+)$", text, re.MULTILINE))):
        if find_spec(name.replace("scikit-learn", "sklearn").replace("-", "_")) is None:
            pytest.skip(f"{name} is not installed")


def class_path_for(source):
    """A program gets only the jars that it says it needs."""
    variables = {
        "org.ndgraph.": "NDGRAPH_TEST_JAR",
        "org.nd4j.": "NDGRAPH_ND4J_JARS",
        "langchain4j": "NDGRAPH_ADAPTERS",
    }
    wanted = [variable for prefix, variable in variables.items() if prefix in source]
    if missing := [each for each in wanted if each not in os.environ]:
        pytest.skip(f"it needs the jars of {', '.join(missing)}, which tools/dev.py sets")
    return os.pathsep.join(os.environ[each] + "/*" * (each == "NDGRAPH_ND4J_JARS") for each in wanted)


def as_python(language, source, folder):
    """Translate one block to the statements that a reader would carry out for it."""
    if language == "python":
        return source
    if language == "sh":
        script = "\n".join(line for line in source.splitlines() if not line.startswith(SETTING_UP))
        if "cmake" in script:
            system_tool("cmake"), system_tool("c++")
        return f"subprocess.run([{system_tool('sh')!r}, '-ec', {script!r}], check=True)" if script else ""
    if language == "java":
        name = re.search(r"public class (\w+)", source)[1] + ".java"
        (folder / name).write_text(source)
        return f"subprocess.run([{str(JAVA)!r}, '-cp', {class_path_for(source)!r}, {name!r}], check=True)"
    if language in ("cmake", "cpp"):
        (folder / source.split()[1]).write_text(source)
    return ""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_tutorial(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    require_packages(text)
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    steps = [as_python(language, source, tmp_path) for language, source in blocks]
    (tmp_path / "tutorial.py").write_text("\n".join(["import subprocess", *steps]), encoding="utf-8")
    settings = {
        "PATH": os.pathsep.join([str(PACKAGE), str(Path(sys.executable).parent), os.defpath]),
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    printed = output_of(sys.executable, "-u", "tutorial.py", cwd=tmp_path, **os.environ | settings)
    stated = [
        line for language, source in blocks if language in STATED for line in re.findall(STATED[language], source)
    ]
    # The commands print more than a page shows, so the stated lines need only come in order.
    lines = iter(printed.splitlines())
    assert stated
    assert all(each in lines for each in stated), printed
