"""Build the manual as a searchable site, with references that Sphinx, Doxygen and Javadoc make from the source."""

import itertools
import posixpath
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jvm
import packages
from builds import ROOT, run

FOLDER = ROOT / "build" / "manual"
# Breathe cannot read how later versions write a pointer to a function.
DOXYGEN_PACKAGES = ["doxygen 1.9.*"]
DOXYGEN_SETTINGS = """
INPUT = ndgraph.h
GENERATE_HTML = NO
GENERATE_LATEX = NO
GENERATE_XML = YES
XML_OUTPUT = doxygen
XML_PROGRAMLISTING = NO
EXTRACT_ALL = YES
OPTIMIZE_OUTPUT_FOR_C = YES
TYPEDEF_HIDES_STRUCT = YES
MACRO_EXPANSION = YES
EXPAND_ONLY_PREDEF = YES
PREDEFINED = NDG_API=
QUIET = YES
WARN_IF_UNDOCUMENTED = NO
"""


def _gather_pages(source: Path) -> None:
    """The pages keep their places, so that their links hold. A link to any other file becomes a download."""
    shutil.copytree(ROOT / "docs" / "site", source)
    shutil.copytree(ROOT / "docs", source / "docs", ignore=shutil.ignore_patterns("site"))
    for name in ("CHANGELOG.md", "CONTRIBUTING.md"):
        shutil.copy(ROOT / name, source)
    (source / "index.md").write_bytes((ROOT / "README.md").read_bytes() + (source / "contents.md").read_bytes())
    (source / "contents.md").unlink()
    for page in source.rglob("*.md"):
        text = page.read_text(encoding="utf-8").replace("README.md", "index.md")
        page.write_text(text, encoding="utf-8")
        for target in re.findall(r"\]\(([^):#]+)\)", text):
            relative = posixpath.normpath(page.parent.relative_to(source) / target)
            if (ROOT / relative).is_file() and not (source / relative).exists():
                (source / relative).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / relative, source / relative)


def _describe_c_header() -> None:
    """Doxygen reads only the comments that are marked for it, so a copy of the header gets the marks."""
    header = re.sub(r"/\* NOLINT.*\*/", "", (ROOT / "include" / "ndgraph" / "ndgraph.h").read_text())
    opening, declarations = header.removeprefix("/*").split("*/", 1)
    rules = re.sub(r"(?m)^ \* ?", "", opening).strip()
    marked = re.sub(r"(?m)^( *)/\* ", r"\1/** ", re.sub(r"([,;\w] +)/\* ", r"\1/**< ", declarations))
    (FOLDER / "ndgraph.h").write_text(f"/** @file\n@verbatim\n{rules}\n@endverbatim\n*/{marked}")
    doxygen = shutil.which("doxygen", path=packages.library_prefix(packages.from_conda(DOXYGEN_PACKAGES)) / "bin")
    subprocess.run([doxygen or "doxygen", "-"], input=DOXYGEN_SETTINGS, text=True, cwd=FOLDER, check=True)
    # Sphinx takes a name that starts with @ for an anonymous enum, and refuses an empty one.
    described, numbers = FOLDER / "doxygen" / "ndgraph_8h.xml", itertools.count()
    described.write_text(re.sub("<name></name>", lambda _: f"<name>@{next(numbers)}</name>", described.read_text()))


def build() -> None:
    """The Python package must have been built, and be on the path. A broken link is an error."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    _gather_pages(FOLDER / "source")
    _describe_c_header()
    run(sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", FOLDER / "source", FOLDER / "html")
    jvm.on_own_project("-DskipTests", "package", beside=jvm.ADAPTERS, with_documentation=True)
    for module in ("java", *jvm.ADAPTERS):
        (jar,) = (jvm.BUILD / module / "documentation").glob("*-javadoc.jar")
        shutil.unpack_archive(jar, FOLDER / "html" / "javadoc" / module, "zip")
    print(FOLDER / "html" / "index.html")
