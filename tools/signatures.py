"""Write a typed signature for each op of the registry: Python's stub, or Java's class.

Usage: signatures.py PROGRAM OUT.pyi|OUT.java
"""

import html
import json
import keyword
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Declaration = dict[str, Any]

# For each type of attribute, Python's and Java's.
TYPES = {
    "bool": ("bool", "boolean"),
    "int": ("int", "long"),
    "number": ("float", "double"),
    "list of int": ("int | Sequence[int]", "long..."),
    "list of number": ("Sequence[float]", "double..."),
    "dtype": ("DTypeLike", "DType"),
    "text": ("str", "String"),
}
JAVA_KEYWORDS = {"assert", "boolean", "case", "class", "default", "double", "float", "int", "long", "new", "switch"}

STUB_START = """\
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

def __getattr__(name: str) -> Callable[..., Any]: ...
"""
JAVA_START = """\
package org.ndgraph;

import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;

/** Every op. On arrays it runs, and on symbols it adds a node. Null leaves out an optional input. */
public final class Ops {
  private Ops() {}
"""


def is_python_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def python_parameters(op: Declaration) -> Iterator[str]:
    """An attribute that an input may give is never required."""
    for each in op["inputs"]:
        yield {"one": "{}: Any", "optional": "{}: Any = None", "variadic": "*{}: Any"}[each["arity"]].format(
            each["name"]
        )
    if all(each["arity"] != "variadic" for each in op["inputs"]):
        yield "*attributes: Any" if any(each["input"] is not None for each in op["attributes"]) else "*"
    for each in op["attributes"]:
        is_required = each["required"] and each["input"] is None
        yield f"{each['name']}: {TYPES[each['type']][0]}{'' if is_required else ' | None = ...'}"
    yield "out: Any = None, device: Any = None, name: str | None = None"


def python_stub(ops: list[Declaration]) -> str:
    lines = [STUB_START]
    for op in ops:
        for name in filter(is_python_name, (op["name"], *op["aliases"])):
            lines.append(f"def {name}({', '.join(python_parameters(op))}) -> Any:\n    {op['doc']!r}\n")
    return "".join(lines)


def camel_case(name: str) -> str:
    first, *others = name.split("_")
    joined = first + "".join(each[:1].upper() + each[1:] for each in others)
    return joined + "Op" if joined in JAVA_KEYWORDS else joined


def java_options(op: Declaration, name: str) -> str:
    setters = (
        f"    /** By default, {html.escape(json.dumps(each['default']))}. */\n"
        f"    public {name} {camel_case(each['name'])}({TYPES[each['type']][1]} value) {{\n"
        f'      with("{each["name"]}", value);\n      return this;\n    }}\n'
        for each in op["attributes"]
        if not each["required"]
    )
    return f"  public static final class {name} extends Settings {{\n    {name}() {{}}\n{''.join(setters)}  }}\n"


def java_method(op: Declaration, inputs: list[Declaration], options: str | None) -> str:
    required = [each for each in op["attributes"] if each["required"]]
    parameters = [f"{'List<T>' if each['arity'] == 'variadic' else 'T'} {camel_case(each['name'])}" for each in inputs]
    parameters += [f"{TYPES[each['type']][1].replace('...', '[]')} {camel_case(each['name'])}" for each in required]
    settings = "new Settings()"
    if options:
        parameters.append(f"Consumer<{options}> options")
        settings = f"Settings.chosen(new {options}(), options)"
    settings += "".join(f'.with("{each["name"]}", {camel_case(each["name"])})' for each in required)

    value = "T" if inputs else "NDArray"
    names = [camel_case(each["name"]) for each in inputs]
    is_variadic = bool(inputs) and inputs[-1]["arity"] == "variadic"
    arguments = f"Arrays.<{value}>asList({', '.join(names[:-1] if is_variadic else names)})"
    arguments = f"Calls.joined({arguments}, {names[-1]})" if is_variadic else arguments
    return (
        f"  /** {html.escape(op['doc']).replace('*/', '*&#47;')} */\n"
        f"  public static {'<T extends Value<T>> ' if inputs else ''}{value if op['one_result'] else f'List<{value}>'} "
        f"{camel_case(op['name'])}({', '.join(parameters)}) {{\n"
        f'    return Calls.{"one" if op["one_result"] else "all"}("{op["name"]}", {arguments}, {settings});\n  }}\n'
    )


def java_members(op: Declaration) -> Iterator[str]:
    options = None
    if not all(each["required"] for each in op["attributes"]):
        name = camel_case(op["name"])
        # Two ops may differ only in case, which file systems may not tell apart.
        options = name[0].upper() + name[1:] + ("Options" if name[0].islower() else "OpOptions")
        yield java_options(op, options)
    needed = [place + 1 for place, each in enumerate(op["inputs"]) if each["arity"] != "optional"]
    for count in range(max(needed, default=0), len(op["inputs"]) + 1):
        for chosen in dict.fromkeys((None, options)):
            yield java_method(op, op["inputs"][:count], chosen)


def java_class(ops: list[Declaration]) -> str:
    return "\n".join([JAVA_START, *(member for op in ops for member in java_members(op))]) + "}\n"


if __name__ == "__main__":
    program, target = map(Path, sys.argv[1:])
    declarations = json.loads(subprocess.check_output([program, "ops", "--json"]))
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text((python_stub if target.suffix == ".pyi" else java_class)(declarations))
