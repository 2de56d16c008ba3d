"""Between NumPy's dtypes and the engine's numbers for them, which are ND4J's."""

from typing import Any

import numpy as np

from ._native import Error

BFLOAT16 = 17
UTF8 = 50
_NUMPYS_OWN: dict[int, np.dtype[Any]] = {
    1: np.dtype(np.bool_),
    3: np.dtype(np.float16),
    5: np.dtype(np.float32),
    6: np.dtype(np.float64),
    7: np.dtype(np.int8),
    8: np.dtype(np.int16),
    9: np.dtype(np.int32),
    10: np.dtype(np.int64),
    11: np.dtype(np.uint8),
    12: np.dtype(np.uint16),
    13: np.dtype(np.uint32),
    14: np.dtype(np.uint64),
    UTF8: np.dtype(np.str_),
}
NUMBERS = {dtype: number for number, dtype in _NUMPYS_OWN.items()}
TEXT_KINDS = "USTO"
_NAMES_THAT_NUMPY_LACKS = {"bfloat16": BFLOAT16, "utf8": UTF8}


def numpy_dtype(number: int) -> np.dtype[Any]:
    if number != BFLOAT16:
        return _NUMPYS_OWN[number]
    import ml_dtypes  # It takes longer to import than the rest of the package, and few programs need it.

    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def _is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def dtype_number(dtype: Any) -> int:
    """From the number itself, a name, or anything else that NumPy takes for a dtype."""
    if isinstance(dtype, int | np.integer) and int(dtype) in (*_NUMPYS_OWN, BFLOAT16):
        return int(dtype)
    if isinstance(dtype, str) and dtype in _NAMES_THAT_NUMPY_LACKS:
        return _NAMES_THAT_NUMPY_LACKS[dtype]
    try:
        described = np.dtype(dtype)
    except (TypeError, ValueError):
        raise Error(f"expected a dtype, got {dtype!r}") from None
    if described.kind in TEXT_KINDS:
        return UTF8
    if _is_bfloat16(described):
        return BFLOAT16
    number = NUMBERS.get(described if described.isnative else described.newbyteorder("="))
    if number is None:
        raise Error(f"the dtype {described} is not supported")
    return number


def is_floating(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or _is_bfloat16(dtype)
