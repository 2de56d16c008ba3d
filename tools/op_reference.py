"""Write the op reference from the registry.

Usage: op_reference.py PROGRAM OUT.md
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

START = """\
# Ops

`python3 tools/dev.py reference` writes this page from the registry. `ndgraph ops NAME` also gives an op's positions
among ND4J's arguments. [Semantics](semantics.md) has the rules that all ops share. An op of the `core` dialect is
general, and the others have ND4J's or CNTK's meaning.

An input in brackets is optional. It takes the dtypes in that column, or those after its name: `numeric` is all but
text, booleans included. Attributes follow the semicolon, with their defaults; `?` marks one that may be unset. An op
that runs on the host gives its results there, and in a graph on CUDA it is a step that the profile shows.

| op | dialect | arguments | meaning | dtypes | runs on | gradient |
|---|---|---|---|---|---|---|
"""


def arguments_of(op: dict[str, Any]) -> str:
    forms = {"one": "{}", "optional": "[{}]", "variadic": "{}..."}
    inputs = [
        forms[each["arity"]].format(
            each["name"] + ("" if each["types"] == op["inputs"][0]["types"] else f": {each['types']}")
        )
        for each in op["inputs"]
    ]
    attributes = [
        each["name"]
        + ("" if each["required"] else "?" if each["default"] is None else f"={json.dumps(each['default'])}")
        for each in op["attributes"]
    ]
    text = ", ".join(inputs) + (f"; {', '.join(attributes)}" if attributes else "")
    return text and f"`{text}`"


def row_of(op: dict[str, Any]) -> str:
    cells = [
        ", ".join(f"`{name}`" for name in (op["name"], *op["aliases"])),
        op["dialect"],
        arguments_of(op),
        op["doc"].replace("|", "\\|").replace("<", "&lt;"),
        op["inputs"][0]["types"] if op["inputs"] else "",
        "both" if "cuda" in op["devices"] else "host",
        "yes" if op["differentiable"] else "",
    ]
    return f"| {' | '.join(cells)} |\n"


def reference(program: str | Path) -> str:
    ops = json.loads(subprocess.check_output([program, "ops", "--json"]))
    return START + "".join(map(row_of, sorted(ops, key=lambda op: (op["name"].lower(), op["name"]))))


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(reference(sys.argv[1]))
