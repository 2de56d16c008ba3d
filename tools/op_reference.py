"""Write the op reference from the registry.

Usage: op_reference.py PROGRAM OUT.md
"""

import json
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

GROUPS = tomllib.loads(Path(__file__).with_name("op_groups.toml").read_text())["group"]
START = """\
# Ops

This page lists every op by family, with an example for each family. The examples are in Python, where an op is a
function of `ndgraph.ops`. In Java it is a method of `Ops`, in camel case. [Semantics](semantics.md) has the rules
that all ops share, and `ndgraph ops NAME` also gives an op's positions among ND4J's arguments.

```python
import numpy as np

from ndgraph import ops

x = np.array([[1, -2, 3], [4, 5, -6]], np.float32)
```

In the tables, an op of the `core` dialect is general, and the others have the meaning that ND4J or CNTK gives them.
Inputs come before the semicolon, and one in brackets is optional. An input takes the dtypes in that column, or those
after its name, where `numeric` is every dtype but text. Attributes follow the semicolon, with their defaults, and `?`
marks one that may be left unset. An op that runs on the host returns its results there, even in a graph on a GPU.

`python3 tools/dev.py reference` writes this page from the ops' declarations.
"""
SECTION = """
## {title}

{about}

```python
{example}```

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
    if lacking := {op["family"] for op in ops} - {family for group in GROUPS for family in group["families"]}:
        raise SystemExit(f"tools/op_groups.toml has no group for the families {sorted(lacking)}")
    ops.sort(key=lambda op: (op["name"].lower(), op["name"]))
    return START + "".join(
        SECTION.format_map(group) + "".join(row_of(op) for op in ops if op["family"] in group["families"])
        for group in GROUPS
    )


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(reference(sys.argv[1]))
