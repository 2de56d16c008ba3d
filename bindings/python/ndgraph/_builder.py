"""Builds a graph in code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _calls, _native
from ._array import NDArray, asarray, built_in_function
from ._calls import one_or_all
from ._checks import checked_integer, checked_list, checked_text
from ._conversion import to_native
from ._dtypes import dtype_name, dtype_number, is_floating, numpy_dtype
from ._graph import Graph, load_options, native_graph
from ._methods import Methods
from ._native import Error
from ._operands import SymbolBase

NO_SYMBOL = -1


def as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [] if values is None else [values]


class Symbol(SymbolBase, Methods):
    """A value of a graph that is being built. Ops and operators take it as they take an array, and add a node."""

    __slots__ = ("_number", "builder")
    __array_ufunc__ = None  # This makes NumPy leave `array * symbol` to the symbol.
    _op_function = staticmethod(built_in_function)

    def __init__(self, builder: "Builder", number: int) -> None:
        self.builder = builder
        self._number = number

    def _add_node(self, op: str, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        return self.builder.call(op, *inputs, **keywords)

    def _info(self) -> _native.ValueInfo:
        return self.builder._builder.info(self._number)

    @property
    def name(self) -> str:
        return self._info().name

    @property
    def dtype(self) -> np.dtype[Any] | None:
        number = self.builder._builder.dtype(self._number)
        return numpy_dtype(number) if number else None

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """A size that may vary is None, and so is the whole if the rank is not known."""
        sizes = self._info().shape
        return None if sizes is None else tuple(size if isinstance(size, int) else None for size in sizes)

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def named(self, name: str) -> "Symbol":
        """Give the symbol the name that runs and files will know it by, and return it."""
        self.builder._builder.rename(self._number, checked_text(name, "name"))
        return self

    def __bool__(self) -> bool:
        raise Error(f"'{self.name}' has no value until the graph runs; use Builder.cond or Builder.while_loop")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise Error(f"'{self.name}' has no value until the graph runs, so it can only be an op's positional input")

    def __repr__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        dtype = self._info().dtype
        return f"Symbol({self.name!r}, {dtype_name(dtype) if dtype else '?'}[{sizes}])"


class Builder:
    """Builds a graph from nothing, or from a copy of another. A builder is for one thread at a time."""

    def __init__(self, start: Graph | None = None) -> None:
        self._builder = _native.Builder() if start is None else _native.Builder(native_graph(start, "start"))
        self._options = load_options() if start is None else start._options

    @classmethod
    def _around(cls, native: _native.Builder) -> "Builder":
        builder = cls()
        builder._builder = native
        return builder

    def placeholder(self, name: str, shape: Sequence[int | None] | None = None, dtype: Any = np.float32) -> Symbol:
        """Add an input. A size of None or -1 may vary, and with no shape so may the rank."""
        sizes = (
            None
            if shape is None
            else [-1 if size is None else checked_integer(size, "shape") for size in checked_list(shape, "shape")]
        )
        return Symbol(self, self._builder.placeholder(checked_text(name, "name"), dtype_number(dtype), sizes))

    def variable(self, name: str, value: Any, dtype: Any = None) -> Symbol:
        """Add a trainable weight, which starts as a copy of `value`."""
        return Symbol(self, self._builder.variable(checked_text(name, "name"), self._contents(value, dtype)))

    def constant(self, value: Any, dtype: Any = None, name: str | None = None) -> Symbol:
        return Symbol(
            self,
            self._builder.constant(None if name is None else checked_text(name, "name"), self._contents(value, dtype)),
        )

    @staticmethod
    def _contents(value: Any, dtype: Any) -> _native.Array:
        """Cast the value as a feed is cast. Python's own floats become float32, the default of placeholders."""
        array = asarray(value)
        if dtype is None and not hasattr(value, "dtype") and array.dtype == np.float64:
            dtype = np.float32
        try:
            return to_native(array) if dtype is None else to_native(array).convert_checked(dtype_number(dtype))
        except Error as error:
            raise Error(f"value: {error}") from None

    def __getitem__(self, name: str) -> Symbol:
        return Symbol(self, self._builder.find(checked_text(name, "name")))

    def _number(self, value: Any) -> int:
        symbol = value if isinstance(value, Symbol) else self.constant(value)
        if symbol.builder is not self:
            raise Error(f"'{symbol.name}' belongs to another builder")
        return symbol._number

    def _operand(self, value: Any) -> int:
        if value is None:
            return NO_SYMBOL
        if _calls.is_plain_number(value):
            return self._builder.number(_native.plain_number(value))
        return self._number(value if isinstance(value, Symbol) else asarray(value))

    def _numbers(self, values: Any) -> list[int]:
        return [self._number(self[each] if isinstance(each, str) else each) for each in as_list(values)]

    def _symbols(self, numbers: Sequence[int]) -> list[Symbol]:
        return [Symbol(self, number) for number in numbers]

    def call(self, op: str, /, *inputs: Any, name: str | None = None, **attributes: Any) -> Any:
        """Add a node. ndgraph.ops does this for any call that has a symbol among its inputs."""
        declaration = _calls.declaration(checked_text(op, "op"))
        call = _calls.with_attributes(declaration, attributes)
        operands = [self._operand(each) for each in _calls.with_lists_spread(declaration, inputs)]
        results = self._symbols(self._builder.call(call, operands))
        if name is not None:
            results[0].named(name)
        return one_or_all(results)

    def gradients(self, of: Any, wrt: Any, upstream: Any = None) -> Any:
        """Add the gradients of the sum of `of`, or with `upstream` its vector-Jacobian product. Each may be a list."""
        results, arriving = (
            self._numbers(of),
            [NO_SYMBOL if each is None else self._number(each) for each in as_list(upstream)],
        )
        if upstream is not None and len(arriving) != len(results):
            raise Error(f"upstream: expected {len(results)} gradients, got {len(arriving)}")
        found = self._symbols(self._builder.gradients(results, self._numbers(wrt), arriving))
        return found if isinstance(wrt, list | tuple) else found[0]

    def _body(self, function: Callable[..., Any], argument: str) -> Callable[[list[int]], list[int]]:
        if not callable(function):
            raise Error(f"{argument}: expected a function, got {function!r}")
        return lambda numbers: self._numbers(function(*self._symbols(numbers)))

    def cond(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """Add an If. Each function is called once, to add the nodes of its branch, and returns its results."""
        branches = self._body(if_true, "if_true"), self._body(if_false, "if_false")
        return one_or_all(self._symbols(self._builder.branch(self._number(condition), *branches)))

    def while_loop(self, condition: Callable[..., Any], body: Callable[..., Any], initial: Any) -> Any:
        """Add a While, and return its last values. Both functions take the carried values; `body` returns the next."""
        regions = self._body(condition, "condition"), self._body(body, "body")
        return one_or_all(self._symbols(self._builder.loop(self._numbers(initial), *regions)))

    def build(self, outputs: Any = None, losses: Any = None, **options: Any) -> Graph:
        """Return the graph so far. Each list holds symbols or names, or `outputs` maps new names to symbols.

        The options are those of load. With none, they are the starting graph's.
        """
        if isinstance(outputs, Mapping):
            outputs = [Symbol(self, self._number(value)).named(name) for name, value in outputs.items()]
        if unknown := sorted(options.keys() - {"device", "threads", "optimize", "precision", "tune"}):
            raise Error(f"unknown option '{unknown[0]}'; the options are device, threads, optimize, precision and tune")
        chosen = load_options(**options) if options else self._options
        return Graph(self._builder.finish(self._numbers(outputs), self._numbers(losses), chosen), chosen)


def vjp(
    function: Callable[..., Any], inputs: Sequence[Any], upstream: Any = None, **attributes: Any
) -> list[NDArray | None]:
    """Return the gradient of each input of an op, or of a function made of ops. One that is not floating gets None.

    `upstream` is the gradient of the result, or a list of those. By default they are ones.
    """
    builder = Builder()
    inputs = checked_list(inputs, "inputs")
    if getattr(function, "__module__", None) == "ndgraph.ops":
        inputs = _calls.with_lists_spread(_calls.declaration(function.__name__), inputs)
    arrays = [None if each is None else asarray(each) for each in inputs]
    feeds = {
        f"input {position}": each
        for position, each in enumerate(arrays)
        if each is not None and is_floating(each.dtype)
    }
    symbols = [
        builder.placeholder(f"input {position}", each.shape, each.dtype)
        if each is not None and f"input {position}" in feeds
        else each
        for position, each in enumerate(arrays)
    ]
    if not feeds:
        raise Error("inputs: expected a floating array among them")
    gradients = builder.gradients(function(*symbols, **attributes), list(feeds), upstream)
    device = next((each.device for each in feeds.values() if each.device != "cpu"), "cpu")
    found = dict(zip(feeds, builder.build(gradients, device=device).run(feeds).values(), strict=True))
    return [found.get(f"input {position}") for position in range(len(arrays))]
