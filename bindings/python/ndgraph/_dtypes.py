"""Maps NumPy's dtypes to the engine's numbers for them, and back, by the engine's table of dtypes."""

from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._native import Error

# These are values of ndg_dtype_kind.
KIND_FLOATING, KIND_TEXT = 4, 5
NUMPY_TEXT_KINDS = "USTO"


class _Row(NamedTuple):
    name: str
    kind: int
    bits: int


_TABLE = {number: _Row(name, kind, bits) for number, name, kind, bits in _native.dtypes()}
UTF8 = next(number for number, row in _TABLE.items() if row.kind == KIND_TEXT)

_NUMPYS_OWN: dict[int, np.dtype[Any]] = {
    **{number: np.dtype(row.name) for number, row in _TABLE.items() if hasattr(np, row.name)},
    UTF8: np.dtype(np.str_),
}
NUMBERS = {dtype: number for number, dtype in _NUMPYS_OWN.items()}
_NAMES_THAT_NUMPY_LACKS = {row.name: number for number, row in _TABLE.items() if not hasattr(np, row.name)}

# The other dtypes come from ml_dtypes. The buffer protocol cannot describe them, so they cross it as unsigned integers.
BUFFER_DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(f"uint{row.bits}") for number, row in _TABLE.items() if number not in _NUMPYS_OWN
}


def dtype_name(number: int) -> str:
    return _TABLE[number].name


def numpy_dtype(number: int) -> np.dtype[Any]:
    if number in _NUMPYS_OWN:
        return _NUMPYS_OWN[number]
    import ml_dtypes  # This takes longer to import than the rest of the package, and few programs need it.

    extension: np.dtype[Any] = np.dtype(getattr(ml_dtypes, dtype_name(number)))
    return extension


def dtype_number(dtype: Any) -> int:
    """Accept the number itself, a name, or anything else that NumPy takes for a dtype."""
    if isinstance(dtype, int | np.integer) and int(dtype) in _TABLE:
        return int(dtype)
    if isinstance(dtype, str) and dtype in _NAMES_THAT_NUMPY_LACKS:
        return _NAMES_THAT_NUMPY_LACKS[dtype]
    try:
        described = np.dtype(dtype)
    except (TypeError, ValueError):
        raise Error(f"expected a dtype, got {dtype!r}") from None
    if described.kind in NUMPY_TEXT_KINDS:
        return UTF8
    native = described if described.isnative else described.newbyteorder("=")
    number = NUMBERS.get(native) or _NAMES_THAT_NUMPY_LACKS.get(described.type.__name__)
    if number is None:
        raise Error(f"the dtype {described} is not supported")
    return number


def is_floating(dtype: np.dtype[Any]) -> bool:
    return _TABLE[dtype_number(dtype)].kind == KIND_FLOATING
