"""Runs one op by ND4J's calling convention."""

from collections.abc import Sequence
from typing import Any

from . import _native
from ._array import NDArray
from ._calls import declaration, with_arrays, with_lists_spread
from ._checks import checked_device, checked_integer, checked_list, checked_number, checked_text
from ._dtypes import dtype_number
from ._native import Error


def execute(
    name: str,
    inputs: Sequence[Any] = (),
    iargs: Sequence[int] = (),
    targs: Sequence[float] = (),
    bargs: Sequence[bool] = (),
    dargs: Sequence[Any] = (),
    *,
    out: Any = None,
    device: Any = None,
) -> list[NDArray]:
    """Run an op with its arguments in ND4J's four positional lists, and return all its results."""
    if not isinstance(inputs, list | tuple):
        raise Error(f"inputs: expected a list of arrays, got {type(inputs).__name__}")
    call = with_arrays(_native.Call(checked_text(name, "name")), with_lists_spread(declaration(name), inputs), out)
    call.set_nd4j(
        [checked_integer(each, "iargs") for each in checked_list(iargs, "iargs")],
        [checked_number(each, "targs") for each in checked_list(targs, "targs")],
        [int(bool(each)) for each in checked_list(bargs, "bargs")],
        [dtype_number(each) for each in checked_list(dargs, "dargs")],
    )
    return [NDArray(result) for result in call.run(checked_device(device))]
