"""The modules of the Python package form layers: none imports itself, however indirectly."""

import ast
import collections
import graphlib
from importlib.util import resolve_name

import pytest

from installed import PACKAGE


def names_imported(source, package):
    """Yield every name that a module imports, also in a function, under TYPE_CHECKING or through importlib."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                yield from (each.name for each in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                base = resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{each.name}" for each in aliases)
            case ast.Call(func=ast.Attribute(attr="import_module"), args=[ast.Constant(value=name), *_]):
                yield resolve_name(name, package)


def import_graph(folder):
    """Map each module of a package to the modules of that package that it imports."""
    imported = collections.defaultdict(set)
    for path in folder.rglob("*.py*"):
        if path.suffix in (".py", ".pyi"):
            package = ".".join(path.parent.relative_to(folder.parent).parts)
            module = package if path.stem == "__init__" else f"{package}.{path.stem}"
            imported[module].update(names_imported(path.read_text(), package))
    # A name that is not a module is an attribute of one, as in `from ._array import NDArray`.
    return {
        module: {name if name in imported else name.rpartition(".")[0] for name in names} & imported.keys()
        for module, names in imported.items()
    }


def test_the_package_has_no_import_cycle():
    graph = import_graph(PACKAGE)
    # The array API standard has an array give its namespace, whose functions make arrays.
    graph["ndgraph._array"].remove("ndgraph.array_api")
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert "ndgraph._array" in graph["ndgraph._graph"]
    assert order.index("ndgraph._operators") < order.index("ndgraph._array") < order.index("ndgraph.ops")


@pytest.mark.parametrize(
    "source",
    [
        "import sample.first",
        "def later():\n    from .first import thing",
        "if TYPE_CHECKING:\n    from . import first",
        "importlib.import_module('.first', __package__)",
    ],
)
def test_a_disguised_cycle_is_found(source, tmp_path):
    folder = tmp_path / "sample"
    folder.mkdir()
    (folder / "first.py").write_text("from . import second")
    (folder / "second.py").write_text(source)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(folder)).prepare()
