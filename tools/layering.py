"""Check that a folder includes only itself and the folders below it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

# From the bottom up. `ndgraph` is how include/ndgraph is included.
LAYERS = [
    "ndgraph",
    "libnd4j",
    "loops",
    "helpers",
    "ir",
    "ops",
    "graph",
    "formats",
    "checks",
    "bindings",
    "cli",
    "tests_cpu",
    "tests_cuda",
    "bench",
    "examples",
]
# These reach the engine through the C interface alone.
CLIENTS = ["bindings/python/", "bindings/java/", "cli/", "examples/"]
# This only mends a library that the clients use too.
FOR_ALL = "libnd4j/json.h"


def may_include(source: str, header: str) -> bool:
    layer = header.split("/")[0]
    for client in CLIENTS:
        if source.startswith(client):
            return layer == "ndgraph" or header == FOR_ALL or header.startswith(client)
    own = source.removeprefix("include/").split("/")[0]
    return layer in LAYERS and LAYERS.index(layer) <= LAYERS.index(own)


def violations(root: Path, sources: Iterable[str]) -> Iterator[str]:
    for source in sources:
        for quote, header in re.findall(r'^#\s*include\s*(["<])(.+?)[">]', (root / source).read_text(), re.MULTILINE):
            if (quote == '"' or header.split("/")[0] in LAYERS) and not may_include(source, header):
                yield f"{source} may not include {header}"
